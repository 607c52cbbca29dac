package mysql

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"cdc/internal/binlog"
	"cdc/internal/fault"
	"cdc/internal/schema"
)

// ancestry returns the foreign keys of the tables outside the capture through which a cascade can reach this one.
func (s *settler) ancestry(ctx context.Context, t *table, own binlog.Definition) ([]binlog.Cascade, error) {
	server := s.catalog.server
	if server.LogsCascades {
		return nil, nil
	}
	if own.Denied {
		return nil, s.refuseUnread(t, t.name())
	}
	chain := slices.Clone(own.Cascades)
	visited := map[schema.Name]bool{}
	for i := 0; i < len(chain); i++ {
		parent := chain[i].Parent
		if visited[parent] || s.tables.byName[parent] != nil && !s.stream.changes.router.unseen[parent] {
			continue
		}
		visited[parent] = true
		definition, err := server.Definition(ctx, parent)
		if err == nil && definition.Denied {
			err = s.refuseUnread(t, parent)
		}
		if err != nil {
			return nil, err
		}
		chain = append(chain, definition.Cascades...)
	}
	return chain[len(own.Cascades):], nil
}

// refuseUnread stops a mirror, and warns any other capture, since a cascade into that table would change t unnoticed.
func (s *settler) refuseUnread(t *table, unread schema.Name) error {
	what := fmt.Sprintf("the user may not read the foreign keys of %s, so a cascade could change %s unnoticed", unread, t.name())
	grant := s.catalog.server.SelectSQL(unread)
	if s.tables.state.Mirror {
		return fault.New(fault.Usage, "%s", what).Hint("%s", grant)
	}
	s.tables.warnings.Once(what, grant)
	return nil
}

// replaceCascades takes in foreign keys from the catalog. One that no statement has brought may have been at work already.
func (ts *tables) replaceCascades(replaced func(binlog.Cascade) bool, with []binlog.Cascade) {
	old := slices.DeleteFunc(slices.Clone(ts.state.Cascades), func(c binlog.Cascade) bool { return !replaced(c) })
	if len(old)+len(with) == 0 || reflect.DeepEqual(old, with) {
		return
	}
	unknown := unknownOf(with, ts.state.Cascades)
	ts.state.Cascades = append(slices.DeleteFunc(ts.state.Cascades, replaced), with...)
	ts.reshaped()
	if ts.state.Opening != opened {
		return
	}
	for _, c := range unknown {
		for _, t := range ts.reachInAnyWay(c) {
			ts.doubt(t, cascaded)
		}
	}
}

// unknownOf passes over the columns, which a statement need not list.
func unknownOf(cascades, known []binlog.Cascade) []binlog.Cascade {
	return slices.DeleteFunc(slices.Clone(cascades), func(c binlog.Cascade) bool {
		return slices.ContainsFunc(known, func(other binlog.Cascade) bool {
			return c.Table == other.Table && c.Parent == other.Parent && c.OnDelete == other.OnDelete && c.OnUpdate == other.OnUpdate
		})
	})
}

// reachInAnyWay is reach for a change to the parent of which nothing is known. A table may be there twice.
func (ts *tables) reachInAnyWay(c binlog.Cascade) []*table {
	return append(ts.reach(c, c.OnDelete == binlog.Follows), ts.reach(c, false)...)
}
