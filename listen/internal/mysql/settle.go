package mysql

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"cdc/internal/binlog"
	"cdc/internal/fault"
	"cdc/internal/schema"
)

// settler compares tables with the catalog.
//
// A look shows the present. So after one, the log is read up to the present too. If it had no statement
// on a table meanwhile, the look shows that table as it is at the log's position.
type settler struct {
	tables  *tables
	catalog *catalogReader
	stream  *stream
}

// settle looks at these tables. One that a statement touches meanwhile stays unsettled.
func (s *settler) settle(ctx context.Context, some []*table) (err error) {
	if err := s.stream.catchUp(ctx); err != nil {
		return err
	}
	looks, counts := map[schema.Name]*look{}, countStatements(some)
	for _, t := range some {
		if looks[t.name()], err = s.catalog.look(ctx, t.name()); err != nil {
			return err
		}
	}
	if err := s.stream.catchUp(ctx); err != nil {
		return err
	}
	return s.takeLooks(ctx, counts, looks)
}

// sweep looks at every table, and so finds those that no statement has brought: the first ones, and
// those that a filter or a grant has since let in. It reports whether it has, which a statement meanwhile prevents.
func (s *settler) sweep(ctx context.Context) (done bool, err error) {
	ts := s.tables
	if err := s.stream.catchUp(ctx); err != nil {
		return false, err
	}
	statements, counts := ts.statements, countStatements(ts.state.Tables)
	databases := ts.databases()
	looks, err := s.catalog.lookAtAll(ctx, databases, func(name schema.Name) bool { return ts.filter.passes(name) || ts.byName[name] != nil })
	if err != nil {
		return false, err
	}
	cascades, err := s.catalog.server.Cascades(ctx, databases)
	if err != nil {
		return false, err
	}
	if err := s.stream.catchUp(ctx); err != nil {
		return false, err
	}
	if done = ts.statements == statements; done {
		for _, name := range slices.SortedFunc(maps.Keys(looks), compareNames) {
			if ts.byName[name] != nil {
				continue
			}
			if err := ts.checkStranger(ctx, s.catalog, name, looks[name]); err != nil {
				return false, err
			}
			counts[ts.adopt(name, looks[name], newToCapture)] = 0
		}
		ts.replaceCascades(func(binlog.Cascade) bool { return true }, cascades)
		ts.state.Opening = opened
	}
	return done, s.takeLooks(ctx, counts, looks)
}

func countStatements(some []*table) map[*table]int {
	counts := make(map[*table]int, len(some))
	for _, t := range some {
		counts[t] = t.statements
	}
	return counts
}

func (s *settler) takeLooks(ctx context.Context, counts map[*table]int, looks map[schema.Name]*look) error {
	for _, t := range slices.Clone(s.tables.state.Tables) {
		if count, lookedAt := counts[t]; !lookedAt || count != t.statements {
			continue
		}
		if err := s.take(ctx, t, looks[t.name()]); err != nil {
			return err
		}
	}
	return nil
}

func (s *settler) take(ctx context.Context, t *table, seen *look) error {
	ts := s.tables
	if seen == nil {
		return s.lose(ctx, t)
	}
	if err := ts.filter.check(t, columnNames(seen.table.Description.Columns), seen.table.Description.Key); err != nil {
		return err
	}
	ancestry, err := s.ancestry(ctx, t, seen.definition)
	if err != nil {
		return err
	}
	if t.Unsettled || !seen.shows(t) {
		ts.reshaped()
	}
	t.take(seen)
	t.Unsettled, t.Borrowed = false, nil
	ts.filter.noteExcluded(t)
	ts.replaceCascades(func(c binlog.Cascade) bool { return c.Table == t.name() }, seen.definition.Cascades)
	ts.replaceCascades(func(binlog.Cascade) bool { return false }, unknownOf(ancestry, ts.state.Cascades))
	if t.Met == nil && !ts.state.Mirror {
		t.Met = new(shapeOf(t.name(), t.Look.Description))
	}
	return ts.announce(t, nil)
}

// lose handles a table that the catalog does not show, though the log has not dropped it.
func (s *settler) lose(ctx context.Context, t *table) error {
	ts, server := s.tables, s.catalog.server
	hint := "if it exists: " + server.SelectSQL(t.name()) + " and start the capture again"
	if ts.state.Mirror && t.Sent != nil && ts.filter.inScope(t.name()) {
		// The consumer has this table, and it would go stale. One that was moved to another database has left the capture.
		if dropped, err := server.Lacks(ctx, t.name()); err != nil || !dropped {
			return cmp.Or[error](err, fault.New(fault.Usage, "the user may no longer read table %s, which is mirrored", t.name()).
				Hint("%s", server.SelectSQL(t.name())).Hint("or name the other tables with --table"))
		}
	}
	s.stream.changes.router.unseen[t.name()] = true
	if ts.state.Mirror {
		ts.warnings.Once(fmt.Sprintf("table %s is not mirrored: it is gone, or the user may not read it", t.name()), hint)
		return ts.remove(t)
	}
	if t.Copy != nil {
		ts.warnings.Once(fmt.Sprintf("table %s is not copied: it is gone, or the user may not read it", t.name()), hint)
	}
	t.Unsettled, t.Borrowed, t.Copy = false, nil, nil
	ts.touch()
	return nil
}
