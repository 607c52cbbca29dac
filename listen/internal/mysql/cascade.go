package mysql

import (
	"fmt"
	"slices"
	"strings"

	"cdc/codec"
	"cdc/internal/binlog"
	"cdc/internal/console"
	"cdc/internal/schema"
)

// followCascades keeps the foreign keys in step with a statement. One that it drops stays until the next look, which only costs a copy.
func (ts *tables) followCascades(effect binlog.Effect) {
	cascades := ts.state.Cascades
	isParent := slices.ContainsFunc(cascades, func(c binlog.Cascade) bool { return c.Parent == effect.Table })
	if !isParent && !ts.filter.inScope(effect.Table) && !slices.ContainsFunc(cascades, func(c binlog.Cascade) bool { return c.Table == effect.Table }) {
		return
	}
	follow := func(table *schema.Name, columns *[]string) {
		if *table != effect.Table {
			return
		}
		*columns = slices.Clone(*columns)
		for i, name := range *columns {
			(*columns)[i] = newName(effect.Columns, name)
		}
		if effect.Kind == binlog.Renames {
			*table = effect.To
		}
	}
	for i := range cascades {
		follow(&cascades[i].Table, &cascades[i].Columns)
		follow(&cascades[i].Parent, &cascades[i].ParentColumns)
	}
	if effect.Kind == binlog.Drops {
		cascades = slices.DeleteFunc(cascades, func(c binlog.Cascade) bool { return c.Table == effect.Table })
	}
	ts.state.Cascades = append(cascades, effect.Cascades...)
	if len(ts.state.Cascades) > 0 {
		ts.reshaped()
	}
}

// trigger is a way in which a change to a table reaches captured ones.
type trigger struct {
	onDelete bool  // else on an update
	columns  []int // of which an update must change one; empty for any
	reaches  []*table
}

// triggersOf takes the table's columns as its rows have them, or none if those cannot be read.
func (ts *tables) triggersOf(name schema.Name, columns []binlog.Column) (triggers []trigger) {
	for _, c := range ts.state.Cascades {
		if c.Parent != name {
			continue
		}
		if reached := ts.reach(c, c.OnDelete == binlog.Follows); c.OnDelete != "" && len(reached) > 0 {
			triggers = append(triggers, trigger{onDelete: true, reaches: reached})
		}
		if reached := ts.reach(c, false); c.OnUpdate != "" && len(reached) > 0 {
			triggers = append(triggers, trigger{columns: placesOf(c.ParentColumns, columns), reaches: reached})
		}
	}
	return triggers
}

func placesOf(names []string, columns []binlog.Column) (places []int) {
	for _, name := range names {
		at := slices.IndexFunc(columns, func(column binlog.Column) bool { return strings.EqualFold(column.Name, name) })
		if at < 0 {
			return nil
		}
		places = append(places, at)
	}
	return places
}

// reach returns the captured tables that change when a foreign key deletes or updates rows, through any chain of others.
func (ts *tables) reach(first binlog.Cascade, deletes bool) (reached []*table) {
	type step struct {
		cascade *binlog.Cascade
		deletes bool
	}
	steps := []step{{&first, deletes}}
	for i := 0; i < len(steps); i++ {
		from := steps[i]
		if t := ts.byName[from.cascade.Table]; t != nil && !slices.Contains(reached, t) {
			reached = append(reached, t)
		}
		for j := range ts.state.Cascades {
			next := &ts.state.Cascades[j]
			if next.Parent != from.cascade.Table {
				continue
			}
			fires := from.deletes && next.OnDelete != "" || !from.deletes && next.OnUpdate != "" && mayOverlap(from.cascade.Columns, next.ParentColumns)
			if to := (step{next, from.deletes && next.OnDelete == binlog.Follows}); fires && !slices.Contains(steps, to) {
				steps = append(steps, to)
			}
		}
	}
	return reached
}

func mayOverlap(a, b []string) bool {
	return len(a) == 0 || len(b) == 0 || slices.ContainsFunc(a, func(name string) bool { return containsFold(b, name) })
}

// firedBy takes a change without rows for one whose rows could not be read.
func (t trigger) firedBy(change *binlog.Change) bool {
	if t.onDelete || change.Operation != codec.Update {
		return t.onDelete && change.Operation == codec.Delete
	}
	return len(t.columns) == 0 || change.Before == nil || slices.ContainsFunc(t.columns, func(at int) bool {
		old, now := change.Before[at], change.After[at]
		return old.State != now.State || string(old.Text) != string(now.Text)
	})
}

const cascaded = "a foreign key may have changed its rows, which the binary log does not show"

// cascade notes that a transaction may have changed the table's rows through a foreign key.
func (ts *tables) cascade(t *table, sequence uint64) {
	switch {
	case !ts.state.Mirror:
		ts.doubt(t, cascaded)
	case t.Copy == nil:
		// A table with a key goes on following meanwhile. Without one, a later change would name a row that the consumer lacks.
		t.Copy = &tableCopy{Reason: cascaded, Cause: sequence, Holds: len(t.Look.Description.Key) == 0}
		ts.touch()
	case t.Copy.Begun && t.Copy.Again == 0:
		t.Copy.Again = sequence
		ts.touch()
	}
}

// nameCascades tells at the start which tables can change outside the log.
func (ts *tables) nameCascades() {
	const most = 10
	var lines []string
	for _, c := range ts.state.Cascades {
		if ts.byName[c.Table] != nil {
			lines = append(lines, c.String())
		}
	}
	if len(lines) > most {
		lines = append(lines[:most], fmt.Sprintf("and %d more, which cdc inspect lists", len(lines)-most))
	}
	switch what := "the binary log does not show what these foreign keys do to their tables: " + strings.Join(lines, "; "); {
	case lines == nil:
	case ts.state.Mirror:
		console.Note(what, "such a table is copied again whenever one may have changed it")
	default:
		console.Warn(what, "--mirror, and cdc sync, copy such a table again whenever one may have changed it")
	}
}
