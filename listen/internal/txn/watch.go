package txn

import (
	"cmp"
	"math"
	"slices"

	"cdc/internal/catalog"
	"cdc/internal/console"
	"cdc/internal/schema"
)

// Watch places looks at the catalog in the log, and acts on what lies between them.
//
// Where stored values may have changed outside the log, a mirror suspends the table: its changes are dropped
// until a fresh copy starts, which holds their outcome. Any other capture goes on, and calls the table stale.
type Watch struct {
	writer   *Writer
	state    *State
	filter   *Filter
	warnings *console.Warnings

	expected   map[ID]int64 // rows, at the last look
	nextAt     uint64       // no step is due before this
	generation int
}

// Sighting is one table at one look.
type Sighting struct {
	ID     ID
	View   *View
	Rows   int64 // an estimate
	Filled bool  // if the table is new to the capture, it may have rows that the log never had
}

// NewWatch works on the writer's state.
func NewWatch(writer *Writer, filter *Filter, warnings *console.Warnings) *Watch {
	return &Watch{writer: writer, state: writer.state, filter: filter, warnings: warnings, expected: map[ID]int64{}}
}

// Generation rises whenever what Meet has answered may no longer hold.
func (w *Watch) Generation() int { return w.generation }

// Settled returns the view in force, or nil if the table is not watched or a later look differs from it.
func (w *Watch) Settled(id ID) *View {
	if watched := w.state.Watched[id]; watched != nil && len(watched.Steps) == 0 {
		return watched.View
	}
	return nil
}

// Latest returns the table at the last look, or nil.
func (w *Watch) Latest(id ID) *View {
	if watched := w.state.Watched[id]; watched != nil {
		return watched.latest()
	}
	return nil
}

// See takes in a look at all the tables that pass the filter. Every migration that it shows committed before the position.
// opening says that an epoch begins with it.
func (w *Watch) See(at uint64, tables []Sighting, opening bool) {
	// A state of the first release has no looks, and nothing can be said of the time before this one.
	first := opening || w.state.Watched == nil && len(w.state.Tables) > 0
	if w.state.Watched == nil {
		w.state.Watched = map[ID]*Watched{}
	}
	w.nextAt = 0
	seen := make(map[ID]bool, len(tables))
	for _, table := range tables {
		seen[table.ID], w.expected[table.ID] = true, table.Rows
	}
	vacated := map[schema.Name]bool{}
	for id, watched := range w.state.Watched {
		for i := range watched.Steps {
			watched.Steps[i].At = min(watched.Steps[i].At, at) // after a failover the log may end earlier than it did
		}
		if !seen[id] {
			vacated[watched.View.Look.Name] = true
			w.addStep(watched, Step{At: at})
		}
	}
	for _, table := range tables {
		switch watched := w.state.Watched[table.ID]; {
		case watched != nil:
			w.seeAgain(watched, table, at)
		case vacated[table.View.Look.Name]:
			w.seeNew(table, "it was made again", opening)
		case w.state.Mirror || table.Filled && !first:
			w.seeNew(table, "it is new to the capture", opening)
		default:
			w.seeNew(table, "", opening)
		}
	}
	if w.state.Mirror {
		w.keepNamesShowing()
	}
	if orphaned := func(progress *Copy) bool { return w.state.Watched[progress.Table] == nil }; slices.ContainsFunc(w.state.Copies, orphaned) {
		w.state.DropCopies(orphaned)
	}
}

func (w *Watch) seeNew(table Sighting, reason string, opening bool) {
	w.state.Watched[table.ID] = &Watched{View: table.View}
	w.changed()
	switch {
	case w.state.Mirror && opening:
		w.state.Copies = append(w.state.Copies, w.newCopy(table.ID, ""))
	case w.state.Mirror:
		w.state.plan(w.newCopy(table.ID, reason))
	case reason != "" && !w.state.Snapshotting():
		w.Doubt(table.ID, reason)
	}
}

func (w *Watch) seeAgain(watched *Watched, table Sighting, at uint64) {
	switch latest := watched.latest(); {
	case latest == nil:
		watched.Steps[len(watched.Steps)-1] = Step{at, table.View}
		w.changed()
		w.Doubt(table.ID, "it was not captured for a while")
	case !latest.Same(table.View):
		w.addStep(watched, Step{at, table.View})
		// The log does not show where between the two looks the migration lies, and rows from after it may not fit the old copy.
		if reason := certainCopyReason(latest, table.View); w.state.Mirror && reason != "" {
			w.suspend(table.ID, reason)
		}
	case len(watched.Steps) == 0:
		watched.View = table.View // the next look is then likely to be the very same, and quick to compare
	}
}

// certainCopyReason returns a reason to copy that no truncate which is still to come in the log can take away.
func certainCopyReason(old, now *View) string {
	var truncates []catalog.Truncate
	for _, part := range now.Look.Parts {
		if part.TruncatedBy != 0 {
			truncates = union(truncates, []catalog.Truncate{{XID: part.TruncatedBy}})
		}
	}
	return catalog.Compare(old.Look, now.Look, truncates).CopyBecause
}

func (w *Watch) addStep(watched *Watched, step Step) {
	if watched.latest() != nil {
		watched.Steps = append(watched.Steps, step)
		w.changed()
	}
}

func (w *Watch) changed() {
	w.state.Touch()
	if w.state.Mirror {
		w.generation++
	}
}

// Pass brings into force the looks that were taken up to a position. It is for between transactions.
func (w *Watch) Pass(position uint64) error {
	for w.nextAt <= position {
		due := w.earliestSteps()
		if w.nextAt > position {
			break
		}
		for _, id := range due {
			// Making room for another table's name may have taken the step already.
			if watched := w.state.Watched[id]; watched != nil && len(watched.Steps) > 0 && watched.Steps[0].At <= position {
				if err := w.takeStep(id); err != nil {
					return err
				}
			}
		}
		w.ReportStale()
	}
	return nil
}

// Passed reports whether every look up to a position is known to be in force.
func (w *Watch) Passed(position uint64) bool { return w.nextAt > position }

// earliestSteps sets nextAt, and returns the tables that have a step there.
func (w *Watch) earliestSteps() (due []ID) {
	w.nextAt = math.MaxUint64
	for id, watched := range w.state.Watched {
		if len(watched.Steps) == 0 || watched.Steps[0].At > w.nextAt {
			continue
		}
		if at := watched.Steps[0].At; at < w.nextAt {
			w.nextAt, due = at, nil
		}
		due = append(due, id)
	}
	slices.Sort(due)
	return due
}

func (w *Watch) takeStep(id ID) error {
	if w.state.Mirror {
		return w.mirrorStep(id)
	}
	reason := ""
	if w.state.Watched[id].Steps[0].View != nil {
		reason = staleReason(w.nextChange(id))
	}
	w.state.stepSilently(id)
	if reason != "" {
		w.Doubt(id, reason)
	}
	return nil
}

// nextChange compares the view in force with the next, which must not be gone.
func (w *Watch) nextChange(id ID) catalog.Change {
	watched := w.state.Watched[id]
	truncates := watched.Truncates
	if _, truncated := w.writer.open.truncated[id]; truncated {
		truncates = append(slices.Clone(truncates), catalog.Truncate{XID: w.writer.open.XID, Refilled: true})
	}
	return catalog.Compare(watched.View.Look, watched.Steps[0].View.Look, truncates)
}

// HasPart reports whether any look from the one in force on has a partition among the table's.
func (w *Watch) HasPart(id ID, part uint32) bool {
	watched := w.state.Watched[id]
	if watched == nil {
		return false
	}
	has := func(step Step) bool { return step.View != nil && step.View.Look.HasPart(part) }
	return watched.View.Look.HasPart(part) || slices.ContainsFunc(watched.Steps, has)
}

// nameOf returns a watched table's name at the last look that had it.
func (w *Watch) nameOf(id ID) schema.Name {
	watched := w.state.Watched[id]
	return cmp.Or(watched.latest(), watched.View).Look.Name
}

func (w *Watch) newCopy(id ID, reason string) *Copy {
	name := w.nameOf(id)
	return &Copy{Table: id, Schema: name.Schema, Name: name.Name, Expected: w.expected[id], Reason: reason}
}
