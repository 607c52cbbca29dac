package apply

import (
	"context"
	"slices"

	"cdc/internal/console"
	"cdc/internal/destination"
	"cdc/internal/fault"
	"cdc/internal/schema"
)

// A table that several tables of the source are merged into cannot tell their rows apart.
// So it takes each one's first copy and new columns, and refuses what would touch the rows of the others.

func (s *session) followShared(ctx context.Context, e *destination.Event, r route, own, other *stream) error {
	t, described := r.table, e.Description
	if !r.mapped {
		return fault.New(fault.Destination, "%s holds the rows of %s in %s on the server %s, which a copy would remove", t.name, other.name(), other.Database, other.SourceID).
			Hint("to replace them: %s", t.forgetProgress).
			Hint("to keep them and merge the two, or to give this table another name: --map %s", console.ShellWord(e.Table.String()+"="+t.name.Name))
	}
	if described.CopyFollows {
		if err := s.checkSharedCopy(t, own); err != nil {
			return err
		}
	}
	if t.definition == nil {
		t.definition = newDefinition()
		t.definition.Source, t.definition.SourceType = originOf(e.Table), e.Table.Source.Type
	}
	d := t.definition
	merged := withoutDifferences(d.Description)
	for _, c := range described.Columns {
		if c.Was != "" || c.OldValue != nil {
			return sharedRefusal(t, "the change to the column "+c.Name+" would touch the rows of them all")
		}
		if merged.Column(c.Name) == nil {
			c.Identity, c.Added = 0, false
			merged.Columns = append(merged.Columns, c)
		}
	}
	for _, named := range described.Types {
		if !slices.ContainsFunc(merged.Types, func(known schema.UserType) bool { return known.Schema == named.Schema && known.Name == named.Name }) {
			merged.Types = append(slices.Clip(merged.Types), named)
		}
	}
	if d.Shown.Loading {
		if err := s.finishLoading(ctx, t); err != nil {
			return err
		}
	}
	d.follow(merged, true)
	d.Phase, d.Described, d.Gone = following, true, false
	return s.settle(ctx, t)
}

func (s *session) checkSharedCopy(t *table, own *stream) error {
	if t.progress.hasRowsOf(own.origin) || t.phase() == staging {
		return sharedRefusal(t, "a fresh copy cannot tell which rows to replace")
	}
	return nil
}

func sharedRefusal(t *table, cause string) error {
	return fault.New(fault.Destination, "%s holds the rows of several tables, and %s", t.name, cause).
		Hint("to start it over, run this, and then cdc snapshot -c NAME --table TABLE for each of the others: DELETE FROM %s; %s", t.shown.Quoted, t.forgetProgress)
}
