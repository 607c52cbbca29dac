package txn

import (
	"maps"
	"slices"
	"strings"

	"cdc/internal/catalog"
)

// keptTruncates is enough, since only the last one that a look has seen can explain a table's file.
const keptTruncates = 4

// Watched is what the catalog has shown of a table.
//
// The catalog is read as it is now, and the log may be days behind. So a look that differs from the last is
// kept as a step, with the position at which it was taken. It comes into force when the log passes that position,
// or earlier, at the first row that has its shape.
type Watched struct {
	View      *View              // in force where the journal stands
	Steps     []Step             `json:",omitempty"` // oldest first
	Truncates []catalog.Truncate `json:",omitempty"` // the last that the log has brought
	Stale     string             `json:",omitempty"` // outside a mirror: why stored values may have changed outside the log
}

// Step is a later look.
type Step struct {
	At   uint64
	View *View // nil if the table is no longer captured; only the last step may say so
}

// latest returns the view at the last look, which is nil if the table was gone.
func (w *Watched) latest() *View {
	if len(w.Steps) == 0 {
		return w.View
	}
	return w.Steps[len(w.Steps)-1].View
}

func (w *Watched) isWhole() bool {
	if w == nil || !w.View.isWhole() {
		return false
	}
	for i, step := range w.Steps {
		gone := step.View == nil && i == len(w.Steps)-1
		if !gone && !step.View.isWhole() {
			return false
		}
	}
	return true
}

func (s *State) noteTruncate(id ID, truncate catalog.Truncate) {
	if watched := s.Watched[id]; watched != nil {
		watched.Truncates = append(watched.Truncates[max(0, len(watched.Truncates)-keptTruncates+1):], truncate)
		s.Touch()
	}
}

// step brings a table's next look into force, after its consumer has been told.
func (s *State) step(id ID) {
	watched := s.Watched[id]
	if view := watched.Steps[0].View; view != nil && s.waiting(id) != nil {
		s.CopyOf(id).Was = view.Look // the transaction that told of the look went on to need a copy
	}
	s.stepSilently(id)
}

// stepSilently brings a table's next look into force.
func (s *State) stepSilently(id ID) {
	s.Touch()
	watched := s.Watched[id]
	watched.View, watched.Steps = watched.Steps[0].View, watched.Steps[1:]
	if watched.View != nil {
		return
	}
	delete(s.Watched, id)
	s.DropCopies(func(progress *Copy) bool { return progress.Table == id })
	s.Repairs = slices.DeleteFunc(s.Repairs, func(repair *Repair) bool { return repair.Table == id })
}

// waiting returns the table's copy if that has yet to start.
func (s *State) waiting(id ID) *Copy {
	if progress := s.CopyOf(id); progress != nil && !progress.Started {
		return progress
	}
	return nil
}

// Inherit takes over, at the start of an epoch, what the state before the reset knew of the same database.
// With a new copy only a mirror needs the old looks, to tell its consumer how the tables have changed.
func (s *State) Inherit(earlier *State, withCopy bool) {
	s.Filter = earlier.Filter
	if s.Filter != nil {
		s.Filter.passedBeforeReset = slices.Collect(maps.Keys(earlier.Tables))
	}
	if withCopy && (!s.Mirror || !earlier.Mirror) {
		return
	}
	s.Watched = map[ID]*Watched{}
	for id, watched := range earlier.Watched {
		s.Watched[id] = &Watched{View: watched.View, Stale: watched.Stale}
		if !s.Mirror {
			continue
		}
		planned := &Copy{Table: id, Schema: watched.View.Look.Name.Schema, Name: watched.View.Look.Name.Name, Was: watched.View.Look}
		if waiting := earlier.waiting(id); waiting != nil {
			planned.Was = waiting.Was
		}
		s.Copies = append(s.Copies, planned)
	}
	slices.SortFunc(s.Copies, func(a, b *Copy) int { return strings.Compare(a.Schema+"."+a.Name, b.Schema+"."+b.Name) })
}
