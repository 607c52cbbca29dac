package txn

import (
	"fmt"
	"maps"
	"slices"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/schema"
)

// maxRepairKeys bounds the state. For more keys than that, the whole table is copied.
const maxRepairKeys = 100_000

// Requested is the Reason of a copy that a user has asked for.
const Requested = "it was asked for"

// Repair is some rows of a table that are to be sent again.
type Repair struct {
	Table   ID
	Columns []string
	Keys    []Key // spelt as in events
}

func (r *Repair) isWhole() bool {
	return r != nil && !slices.ContainsFunc(r.Keys, func(key Key) bool { return len(key) != len(r.Columns) })
}

// DropRepair forgets a repair that has been made.
func (s *State) DropRepair(repair *Repair) {
	s.Repairs = slices.DeleteFunc(s.Repairs, func(other *Repair) bool { return other == repair })
	s.Touch()
}

// TakeRequests moves the capture's requests into the state. A request may name a table that is newer than the last look,
// so look is called first if there is any. It must not be called while a snapshot of the source is open, which would be older than they are.
func (w *Watch) TakeRequests(look func() error) error {
	if w.writer.Spooled() {
		return nil
	}
	owner := w.writer.recorder.Capture
	requests, err := owner.Resends()
	if err != nil || len(requests) == 0 {
		return err
	}
	if err := look(); err != nil {
		return err
	}
	for _, request := range requests {
		w.take(request)
	}
	// A crash between the commit and the removal repeats the work, and never loses it.
	if err := w.writer.Commit(); err != nil {
		return err
	}
	for _, request := range requests {
		if err := owner.RemoveResend(request.ID); err != nil {
			return err
		}
	}
	return nil
}

func (w *Watch) take(request capture.Resend) {
	name, found := schema.Name{Schema: request.Schema, Name: request.Table}, false
	for _, id := range slices.Sorted(maps.Keys(w.state.Watched)) {
		view := w.Latest(id)
		if view == nil || request.Table != "" && view.Look.Name != name {
			continue
		}
		found = true
		if len(request.Keys) == 0 || len(request.Keys) > maxRepairKeys {
			w.CopyAgain(id)
		} else {
			w.planRepair(id, request)
		}
	}
	if !found && request.Table != "" {
		w.warnings.Once(fmt.Sprintf("table %s was asked for again, but this capture does not have it", name))
	}
}

func (w *Watch) planRepair(id ID, request capture.Resend) {
	repair := &Repair{Table: id, Columns: request.KeyColumns}
	for _, values := range request.Keys {
		var key Key
		for _, value := range values {
			if value.State == codec.Present {
				key = append(key, append([]byte{}, value.Text...))
			}
		}
		if len(key) != len(repair.Columns) {
			w.CopyAgain(id) // no key of the source holds a null, so no event can name the row that has one
			return
		}
		repair.Keys = append(repair.Keys, key)
	}
	w.state.Repairs = append(w.state.Repairs, repair)
	w.state.Touch()
}

// CopyAgain plans a copy of a whole table, at a user's request.
func (w *Watch) CopyAgain(id ID) {
	if w.state.Mirror {
		w.suspend(id, Requested)
		return
	}
	if w.state.waiting(id) != nil {
		return
	}
	// Without notices to bracket the copy, the table's changes go on being delivered.
	planned := w.newCopy(id, Requested)
	planned.Started, planned.Lead = true, w.writer.allow.Has(AllowTruncate)
	w.state.plan(planned)
	if planned.Lead {
		return
	}
	remains := "rows that it no longer has remain in your destination"
	if len(w.Latest(id).Look.Description.Key) == 0 {
		remains = "it has no key, so your destination gets its rows a second time"
	}
	w.warnings.Once(fmt.Sprintf("table %s is copied again, but %s", w.nameOf(id), remains),
		`for a "truncate" event before the copy, listen with --allow truncate and ask again`)
}
