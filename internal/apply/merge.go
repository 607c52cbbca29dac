package apply

import (
	"context"
	"fmt"
	"slices"

	"cdc/internal/apply/internal/engine"
	"cdc/internal/sqldb"
)

// merge makes a table equal to its complete stage. The table itself stays, and with it the user's indexes, grants, triggers and views.
// Its rows change in one transaction, so a reader sees the old ones or the new.
func (s *session) merge(ctx context.Context, t *table) error {
	d := t.definition
	d.Predecessor = nil
	if d.Shown.Loading {
		d.Shown.Loading, d.Shown.Rekey = false, true
	}
	r, err := s.reshaper(ctx, t, d.Shown)
	if err != nil {
		return err
	}
	if err := r.bringColumns(ctx); err != nil {
		return err
	}
	m := merger{r}
	if err := m.mergeRows(ctx); err != nil {
		return fmt.Errorf("cannot bring the fresh copy into %s: %w", t.name, err)
	}
	if err := r.changeKey(ctx); err != nil {
		return err
	}
	if err := r.dropColumns(ctx); err != nil {
		return err
	}
	d.Phase = following
	return nil
}

// merger writes the rows of a stage to a table that has its columns.
type merger struct{ shape *reshaper }

func (m merger) mergeRows(ctx context.Context) error {
	r := m.shape
	keyChanges := r.layout.Rekey && r.ownsKey() && !slices.Equal(r.target().Key(), r.key())
	hasOwnColumns := slices.ContainsFunc(r.target().Columns, func(c *engine.Column) bool { return !c.Generated && r.layout.linkNamed(c.Name) == nil })
	if keyChanges {
		carried := false
		if hasOwnColumns {
			var err error
			if carried, err = m.carryNewKey(ctx); err != nil {
				return err
			}
		}
		if !carried {
			if err := r.dropKey(ctx); err != nil {
				return err
			}
			return m.replace(ctx, hasOwnColumns)
		}
		if err := r.changeKey(ctx); err != nil {
			return err
		}
	}
	if len(r.described.Key) == 0 {
		return m.replace(ctx, hasOwnColumns)
	}
	if err := r.db.checkKey(r.target(), r.key()); err != nil {
		return err
	}
	// Two rows may have swapped a value, which a unique index refuses row by row. But a delete cascades wherever foreign keys are on.
	hasOtherUnique := slices.ContainsFunc(r.target().Catalog.Indexes, func(index sqldb.Index) bool { return index.Unique && !isUniqueOn(index, r.key()) })
	if hasOtherUnique && !hasOwnColumns && !r.books.traits.ChecksForeignKeys {
		return m.replace(ctx, false)
	}
	return m.mergeByKey(ctx)
}

// pairs lists the columns that take the source's values and meet a condition.
func (m merger) pairs(wanted func(*link, *engine.Column) bool) (pairs []engine.Pair) {
	r := m.shape
	for _, l := range r.layout.Links {
		if c := r.column(l); l.Source != "" && wanted(l, c) {
			pairs = append(pairs, engine.Pair{Shown: c, Staged: r.table.stage.Column(r.table.definition.Stage.linkOf(l.Source).Name)})
		}
	}
	return pairs
}

func (m merger) deletingUnmatched(match []engine.Pair) string {
	t := m.shape.table
	return "DELETE FROM " + t.shown.Alone + " WHERE NOT EXISTS (SELECT 1 FROM " + t.stage.Quoted + " staged WHERE " + engine.Matching(t.shown, match) + ")"
}

func (m merger) insertingStaged() string {
	t := m.shape.table
	pairs := m.pairs(func(_ *link, c *engine.Column) bool { return !c.Generated })
	return "INSERT INTO " + t.shown.Quoted + " (" + engine.Joined(pairs, ", ", func(p engine.Pair) string { return p.Shown.Quoted }) + ")" + m.shape.books.traits.Overriding +
		" SELECT " + engine.Joined(pairs, ", ", func(p engine.Pair) string { return "staged." + p.Staged.Quoted }) + " FROM " + t.stage.Quoted + " staged"
}

func (m merger) replace(ctx context.Context, losesOwnValues bool) error {
	r := m.shape
	if losesOwnValues {
		r.warn("own "+r.table.name.String(), fmt.Sprintf("no key ties the rows of the fresh copy to those that %s had, so your own columns there have their defaults again", r.table.name))
	}
	return r.db.engine.Scanning(ctx, "DELETE FROM "+r.target().Alone, m.insertingStaged())
}

func (m merger) mergeByKey(ctx context.Context) error {
	r := m.shape
	t, write := r.table, r.db.engine
	key := m.pairs(func(l *link, _ *engine.Column) bool { return l.InKey })
	// A row whose identity column has changed must go and come again, since no update may set that.
	if err := write.Scanning(ctx, m.deletingUnmatched(m.pairs(func(l *link, c *engine.Column) bool { return l.InKey || c.Fixed }))); err != nil {
		return err
	}
	// A key is set too wherever two that differ may be equal, as 1.0 and 1.00 or under a collation.
	set := m.pairs(func(l *link, c *engine.Column) bool { return !c.Generated && !c.Fixed && (!l.InKey || c.Scale != 0) })
	if len(set) > 0 {
		if err := write.UpdateFrom(ctx, t.shown, t.stage, set, key); err != nil {
			return err
		}
	}
	return write.Scanning(ctx, m.insertingStaged()+" WHERE NOT EXISTS (SELECT 1 FROM "+t.shown.Alone+" WHERE "+engine.Matching(t.shown, key)+")")
}

// carryNewKey gives the old rows their new key by way of the old one, so that they keep the values of the user's own columns.
// It reports false if there is no such way.
func (m merger) carryNewKey(ctx context.Context) (bool, error) {
	r := m.shape
	t := r.table
	wasKey := func(c *engine.Column) bool { return slices.Contains(t.shown.Catalog.Key, c.Name) }
	oldKey := m.pairs(func(_ *link, c *engine.Column) bool { return wasKey(c) })
	if len(oldKey) == 0 || len(oldKey) < len(t.shown.Catalog.Key) || len(r.described.Key) == 0 {
		return false, nil
	}
	if added := m.pairs(func(l *link, c *engine.Column) bool { return l.InKey && !wasKey(c) }); len(added) > 0 {
		if err := r.db.engine.UpdateFrom(ctx, t.shown, t.stage, added, oldKey); err != nil {
			return false, err
		}
	}
	return true, r.db.engine.Scanning(ctx, m.deletingUnmatched(m.pairs(func(l *link, c *engine.Column) bool { return l.InKey || wasKey(c) })))
}
