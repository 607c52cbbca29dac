package mysql

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"cdc/internal/binlog"
	"cdc/internal/schema"
	"cdc/listen/internal/txn"
)

// migration follows one DDL statement. All that can stop the capture is in prepare, so that apply never leaves the state half changed.
type migration struct {
	tables  *tables
	gtid    binlog.GTID
	effects []binlog.Effect
	origins map[schema.Name]schema.Name // for each name that a renamed table has in the end, the one that it had at first
	looks   map[schema.Name]*look
}

func newMigration(ts *tables, gtid binlog.GTID, effects []binlog.Effect) *migration {
	m := &migration{tables: ts, gtid: gtid, effects: effects, origins: map[schema.Name]schema.Name{}, looks: map[schema.Name]*look{}}
	for _, effect := range effects {
		if effect.Kind != binlog.Renames {
			continue
		}
		origin, moved := m.origins[effect.Table]
		if !moved {
			origin = effect.Table
		}
		delete(m.origins, effect.Table)
		m.origins[effect.To] = origin
	}
	return m
}

// finalName returns what a table is called after the statement.
func (m *migration) finalName(origin schema.Name) schema.Name {
	for name, was := range m.origins {
		if was == origin {
			return name
		}
	}
	return origin
}

func (m *migration) dropped(effect binlog.Effect) []*table {
	return slices.DeleteFunc(slices.Clone(m.tables.state.Tables), func(t *table) bool {
		return t.name() != effect.Table && (effect.Kind != binlog.DropsDatabase || t.name().Schema != effect.Table.Schema)
	})
}

func (m *migration) prepare(ctx context.Context, catalog *catalogReader) (err error) {
	ts := m.tables
	for _, effect := range m.effects {
		switch effect.Kind {
		case binlog.Creates:
			if ts.filter.passes(effect.Table) {
				m.looks[effect.Table], err = catalog.look(ctx, effect.Table)
			}
		case binlog.Alters:
			if ts.byName[effect.Table] != nil && needsLook(effect.Columns) {
				m.looks[effect.Table], err = catalog.look(ctx, m.finalName(effect.Table))
			}
		case binlog.Drops, binlog.DropsDatabase:
			if gone := m.dropped(effect); len(gone) > 0 && !ts.allow.Has(txn.AllowSchema) {
				err = ts.allow.Stop(txn.AllowSchema, fmt.Sprintf("transaction %s drops table %s", m.gtid, gone[0].name()))
			}
		}
		if err != nil {
			return err
		}
	}
	for name, origin := range m.origins {
		if ts.byName[origin] != nil || !ts.filter.passes(name) {
			continue
		}
		seen, err := catalog.look(ctx, name)
		if replaced := ts.byName[name]; replaced != nil && seen != nil {
			err = ts.filter.check(replaced, columnNames(seen.table.Description.Columns), seen.table.Description.Key)
		}
		if m.looks[name] = seen; err != nil {
			return err
		}
	}
	return nil
}

func (m *migration) apply() (err error) {
	ts := m.tables
	for _, effect := range m.effects {
		if ts.filter.inScope(effect.Table) || ts.filter.inScope(effect.To) {
			ts.statements++
		}
		if ts.filter.noteAliases(effect) {
			ts.reshaped()
		}
		ts.followCascades(effect)
		switch t := ts.byName[effect.Table]; {
		case effect.Kind == binlog.Drops, effect.Kind == binlog.DropsDatabase:
			err = m.drop(effect)
		case effect.Kind == binlog.Creates && t == nil && ts.filter.passes(effect.Table):
			m.create(effect)
		case effect.Kind == binlog.Alters && t != nil:
			err = m.alter(t, effect)
		}
		if err != nil {
			return err
		}
	}
	return m.rename()
}

// touch notes a statement on a table. If rows were sent that were read after it, they came before their description.
func (m *migration) touch(t *table) {
	t.statements++
	t.Unsettled = true
	m.tables.reshaped()
	if t.ReadAt != nil && t.ReadAt.Has(m.gtid) {
		m.tables.doubt(t, "it was altered while its rows were being read")
	}
}

func (m *migration) drop(effect binlog.Effect) error {
	for _, t := range m.dropped(effect) {
		if !m.tables.state.Mirror {
			m.tables.warnings.Once(fmt.Sprintf("table %s was dropped; no event tells of that", t.name()))
		}
		if err := m.tables.remove(t); err != nil {
			return err
		}
	}
	return nil
}

func (m *migration) create(effect binlog.Effect) {
	seen := m.looks[effect.Table]
	if len(effect.Columns) == 0 { // CREATE TABLE … LIKE
		m.tables.adopt(effect.Table, seen, "")
		return
	}
	t := m.tables.adopt(effect.Table, nil, "")
	t.project(effect.Columns, seen)
	if seen != nil {
		t.Definition = seen.definition
	}
	m.tables.filter.noteExcluded(t)
}

func (m *migration) alter(t *table, effect binlog.Effect) error {
	ts := m.tables
	m.touch(t)
	fills, doubt := t.project(effect.Columns, m.looks[effect.Table])
	ts.filter.noteExcluded(t)
	for _, reason := range []string{effect.Doubt, doubt} {
		// Of a table that the log has just made, nothing is known yet that could be outdated.
		if reason != "" && (t.Sent != nil || reason == effect.Doubt) {
			ts.doubt(t, reason)
		}
	}
	if t.Sent == nil {
		return nil
	}
	return ts.announce(t, fills)
}

// rename moves all the statement's tables at once, since it may pass them through names that they do not keep.
func (m *migration) rename() error {
	ts := m.tables
	var moved []*table
	arrived := map[schema.Name]bool{}
	for _, name := range slices.SortedFunc(maps.Keys(m.origins), compareNames) {
		switch origin, t := m.origins[name], ts.byName[m.origins[name]]; {
		case t == nil:
			arrived[name] = ts.filter.passes(name)
		case name == origin, m.isReplaced(origin) && !ts.filter.passes(name):
		default:
			moved = append(moved, t)
		}
	}
	for _, t := range moved {
		m.move(t)
	}
	if len(moved) > 0 {
		ts.index()
	}
	for _, t := range moved {
		if t.Sent == nil {
			continue
		}
		if err := ts.announce(t, nil); err != nil {
			return err
		}
	}
	for _, name := range slices.SortedFunc(maps.Keys(arrived), compareNames) {
		if arrived[name] {
			m.arrive(name)
		}
	}
	return nil
}

// isReplaced reports whether a table that is not captured takes this name, as the shadow table of an online migration does.
// The capture then follows the name, and not the table that had it.
func (m *migration) isReplaced(name schema.Name) bool {
	taker, taken := m.origins[name]
	return taken && m.tables.byName[taker] == nil
}

const nameTaken = "another table has taken its name"

func (m *migration) move(t *table) {
	ts, next := m.tables, *t.Look
	next.Name = m.finalName(t.name())
	// Unless this very statement borrowed them, the types were read under a name that another table may have had by then.
	if _, borrowedNow := m.looks[t.name()]; len(t.Borrowed) > 0 && !borrowedNow && t.Sent != nil {
		ts.doubt(t, "it was altered and renamed before the catalog could be read")
	}
	t.Look = &next
	m.touch(t)
	ts.filter.noteExcluded(t)
	if former := ts.byName[next.Name]; former != nil && !ts.state.Mirror {
		if former.Met != nil {
			t.Met = new(*former.Met)
		}
		ts.doubt(t, nameTaken)
	}
}

func (m *migration) arrive(name schema.Name) {
	ts, seen := m.tables, m.looks[name]
	t := ts.byName[name]
	if t == nil {
		ts.adopt(name, seen, "it was renamed into the capture, with the rows that it had")
		return
	}
	m.touch(t)
	next := *t.Look
	next.Description.Identity = ts.newIdentity()
	if t.Look = &next; seen != nil {
		t.take(seen)
		ts.filter.noteExcluded(t)
	}
	ts.doubt(t, nameTaken)
	if !ts.state.Mirror {
		t.Sent = nil
	}
}

func compareNames(a, b schema.Name) int {
	return slices.Compare([]string{a.Schema, a.Name}, []string{b.Schema, b.Name})
}
