package txn

import (
	"fmt"
	"maps"
	"math"

	"cdc/internal/console"
)

// Tables decides what becomes of each table's changes, and keeps the shapes in the state.
type Tables struct {
	writer   *Writer
	state    *State
	filter   *Filter
	allow    Allow
	warnings *console.Warnings
}

// NewTables works on the writer's state.
func NewTables(writer *Writer, filter *Filter, warnings *console.Warnings) *Tables {
	return &Tables{writer: writer, state: writer.state, filter: filter, allow: writer.allow, warnings: warnings}
}

// Wants reports whether the table's changes are to be recorded. They are not if it is filtered out,
// or if a copy that has yet to start will hold their outcome.
func (t *Tables) Wants(id ID, shape Shape) bool {
	if !t.filter.Passes(Candidate{ID: id, Shape: shape}) {
		return false
	}
	progress := t.state.CopyOf(id)
	return progress == nil || progress.Started
}

// EarlierKey returns the key that the table is known to have had before the open transaction.
func (t *Tables) EarlierKey(id ID) (key []string, known bool) {
	last := t.lastShape(id)
	return last.Shape.Key, t.writer.open.CommitLSN >= last.Since
}

// lastShape includes what the open transaction has shown. Of a table that was dropped before any look at the catalog, nothing is known.
func (t *Tables) lastShape(id ID) *Table {
	if met := t.writer.open.shapes[id]; met != nil {
		return met
	}
	if known := t.state.Tables[id]; known != nil {
		return known
	}
	return &Table{Since: math.MaxUint64}
}

// Meet takes in the shape with which the log describes a table in the open transaction, and returns the columns to leave out.
// It stops at a change that is not allowed, or that may let an excluded column out.
// lookedAt is the position of the last look at the catalog, by which a table that the state lacks was gone.
func (t *Tables) Meet(id ID, shape Shape, lookedAt uint64) (excluded []string, err error) {
	if err := t.filter.check(Candidate{ID: id, Shape: shape}); err != nil {
		return nil, err
	}
	open, last := &t.writer.open, t.lastShape(id)
	if last.Since == math.MaxUint64 {
		t.filter.excludeNamesakes(id, shape)
	}
	if open.CommitLSN >= last.Since {
		err = t.CheckChange(id, last.Shape, shape, fmt.Sprintf("transaction %d meets a change to", open.XID))
	} else {
		// The transaction is older than the first look at the table, and an excluded column may have had another name then.
		err = t.filter.CheckRenames(id, last.Shape, shape)
	}
	if err != nil {
		return nil, err
	}
	if last.Since != 0 || !shape.equal(last.Shape) {
		if open.shapes == nil {
			open.shapes = map[ID]*Table{}
		}
		open.shapes[id] = &Table{Shape: shape, LeftAt: lookedAt}
	}
	return t.filter.Excluded(id), nil
}

// learn takes in a shape that a whole transaction has shown.
func (s *State) learn(id ID, met *Table) {
	known := s.Tables[id]
	if known == nil {
		s.Tables[id] = met
		s.Touch()
		return
	}
	// That the log agrees with the catalog is not worth writing the state for, which has every table in it.
	if !met.Shape.equal(known.Shape) {
		s.Touch()
	}
	known.Shape, known.Since = met.Shape, 0
}

// CheckChange stops at a change of a table's shape, or warns of it if that is allowed. finder begins the message.
func (t *Tables) CheckChange(id ID, old, current Shape, finder string) error {
	if err := t.filter.CheckRenames(id, old, current); err != nil {
		return err
	}
	excluded := t.filter.Excluded(id)
	change := current.without(excluded).changeFrom(old.without(excluded))
	if change == "" {
		return nil
	}
	if !t.allow.Has(AllowSchema) {
		return t.allow.Stop(AllowSchema, fmt.Sprintf("%s the schema of %s: %s", finder, current, change))
	}
	t.warnings.Once(fmt.Sprintf("the schema of %s has changed: %s", current, change))
	return nil
}

// Adopt takes a table that the catalog shows into the state, and into the snapshot if one is unfinished.
func (t *Tables) Adopt(id ID, table *Table, expectedRows int64) {
	// One that comes back is copied anew. If some of it went out before, its changes must go on doing so.
	started := t.state.Tables[id] != nil
	t.state.Tables[id] = table
	t.state.Touch()
	if !t.state.Snapshotting() || t.state.Mirror { // a mirror's copies are the Watch's to plan
		return
	}
	if earlier := t.state.CopyOf(id); earlier != nil {
		started = earlier.Started
	}
	t.state.plan(&Copy{Table: id, Schema: table.Shape.Schema, Name: table.Shape.Name, Expected: expectedRows, Started: started})
}

// Forget drops the tables that no longer pass the filter, and those that have left and can have no more changes in the log.
func (t *Tables) Forget() {
	maps.DeleteFunc(t.state.Tables, func(id ID, known *Table) bool {
		forget := !t.filter.passed[id] || known.LeftAt != 0 && known.LeftAt < t.writer.Position()
		if forget {
			t.state.Touch()
		}
		return forget
	})
}
