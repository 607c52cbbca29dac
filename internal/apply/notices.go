package apply

import (
	"context"
	"fmt"
	"slices"

	"github.com/goccy/go-json"

	"cdc/codec"
	"cdc/internal/apply/internal/engine"
	"cdc/internal/destination"
	"cdc/internal/fault"
	"cdc/internal/schema"
)

// follow applies a schema, copy-begin or copy-end event.
func (s *session) follow(ctx context.Context, e *destination.Event, r route) error {
	t := r.table
	if _, err := s.books.lockSchema(ctx); err != nil {
		return err
	}
	if err := s.holdSettled(ctx, r.former, t); err != nil || t.progress.covers(e) {
		return err
	}
	switch {
	case e.Operation == codec.Schema && e.Description.Gone:
		return s.followGone(ctx, e, r)
	case e.Operation == codec.Schema:
		return s.followDescription(ctx, e, r)
	case t.definition == nil || !t.definition.Described:
		return fault.New(fault.Refused, "no schema event has described %s", t.name).Hint("a filter must keep schema events, or drop copy-begin and copy-end with them")
	}
	stream, _, err := t.admit(e, r.mapped)
	switch {
	case err != nil:
		return err
	case t.progress.otherOwner(stream) != nil && e.Operation == codec.CopyEnd && t.phase() == following:
		return nil
	case t.progress.otherOwner(stream) != nil:
		return s.checkSharedCopy(t, stream)
	case e.Operation == codec.CopyBegin:
		stream.CopiedAt = e.CommitLSN
		return s.beginCopy(ctx, t, e)
	}
	return s.endCopy(ctx, t)
}

// holdSettled locks the tables that are not nil, and finishes what an earlier process has left half done.
func (s *session) holdSettled(ctx context.Context, tables ...*table) error {
	tables = slices.DeleteFunc(slices.Clone(tables), func(t *table) bool { return t == nil })
	for _, t := range tables {
		if err := s.books.hold(ctx, t); err != nil {
			return err
		}
		if t.isUnsettled() {
			if err := s.settle(ctx, t); err != nil {
				return err
			}
		}
	}
	return s.books.hold(ctx, tables...)
}

func checkDescription(d *schema.Description) error {
	refuse := func(format string, args ...any) error {
		return fault.New(fault.Refused, "its Description "+format, args...).Hint("a filter that drops a column must keep the key's, and drop it from Description.Columns too")
	}
	seen := map[string]bool{}
	for _, c := range d.Columns {
		if c.Name == "" || seen[c.Name] {
			return refuse("has a column without a name of its own")
		}
		seen[c.Name] = true
	}
	for _, part := range d.Key {
		if !seen[part] {
			return refuse("lacks the key column %s", part)
		}
	}
	return nil
}

func (s *session) followDescription(ctx context.Context, e *destination.Event, r route) error {
	t, described := r.table, e.Description
	if err := checkDescription(described); err != nil {
		return err
	}
	if s.create {
		mustCommit, err := s.db.engine.PrepareTypes(ctx, s.design(t, described, e.Table.Source, e.Table.Schema))
		if err == nil && mustCommit {
			err = s.commitTypes(ctx)
		}
		if err != nil {
			return err
		}
		if err := s.holdSettled(ctx, r.former, t); err != nil || t.progress.covers(e) {
			return err
		}
	}
	if described.Was != nil {
		if err := s.followRename(ctx, e, r.former, t); err != nil {
			return err
		}
	}
	// A source without identities tells of a rename from users to Users as one table gone and one new. Where both lead here, the new one takes over.
	if d := t.definition; d != nil && d.Gone && d.Source.differsOnlyInCase(originOf(e.Table)) {
		t.progress.passClaim(d.Source)
	}
	stream, _, err := t.admit(e, r.mapped)
	if err != nil {
		return err
	}
	stream.Described = true
	if !t.shown.Exists() && !s.create {
		return missingTable(t.name, e.Table)
	}
	if other := t.progress.otherOwner(stream); other != nil {
		return s.followShared(ctx, e, r, stream, other)
	}
	if t.isLoading() && t.phase() != awaiting && !described.CopyFollows {
		if err := s.finishLoading(ctx, t); err != nil {
			return err
		}
	}
	if err := t.redefine(e); err != nil {
		return err
	}
	if described.Was != nil && !t.shown.Exists() && t.phase() == following {
		if err := s.reportLoss(t, fmt.Sprintf("%s was %s, which the destination lacks, so it has none of the older rows", t.name, described.Was)); err != nil {
			return err
		}
	}
	if err := s.settle(ctx, t); err != nil {
		return err
	}
	s.noteSequencesDue(t)
	return nil
}

// commitTypes makes changed types usable. Any table may have a column of one, so each is read again when it is next needed.
func (s *session) commitTypes(ctx context.Context) error {
	if err := s.books.commit(ctx); err != nil {
		return err
	}
	for _, t := range s.tables {
		if t.shown != nil && slices.ContainsFunc(t.shown.Columns, func(c *engine.Column) bool { return c.IsNamedType }) || t.stage != nil {
			t.shown = nil
		}
	}
	return nil
}

// redefine records what a schema event says.
func (t *table) redefine(e *destination.Event) error {
	if t.definition == nil {
		t.definition = newDefinition()
	}
	d, described := t.definition, e.Description
	if !d.isOf(described.Identity) && !d.Gone && d.Phase == following {
		// The predecessor must not change along with d.
		saved, err := json.Marshal(d)
		if err != nil {
			return err
		}
		if err := json.Unmarshal(saved, &d.Predecessor); err != nil {
			return err
		}
	}
	if described.CopyFollows {
		d.Phase, d.Stage = awaiting, nil
	}
	d.follow(described, d.isOf(described.Identity) && d.Source.SourceID == e.Table.Source.ID)
	d.Source, d.SourceType, d.Described, d.Gone = originOf(e.Table), e.Table.Source.Type, true, false
	return nil
}

func (s *session) design(t *table, described *schema.Description, source codec.Source, sourceSchema string) engine.Design {
	return engine.Design{Description: described, Source: source, SourceSchema: sourceSchema, Schema: t.name.Schema, SameDatabase: isSameDatabase(source, s.db.identity)}
}

// followGone keeps the table as it is.
func (s *session) followGone(ctx context.Context, e *destination.Event, r route) error {
	t, err := s.findParked(ctx, r.table, e.Description.Identity)
	if err != nil {
		return err
	}
	if t == nil {
		t = r.table
	}
	if err := s.books.hold(ctx, r.table); err != nil {
		return err
	}
	if _, _, err := r.table.admit(e, true); err != nil {
		return err
	}
	r.table.progress.Parked = slices.DeleteFunc(r.table.progress.Parked, func(n name) bool { return n == t.name })
	d := t.definition
	if d != nil && !d.isOf(e.Description.Identity) {
		d.Predecessor, t.edited = nil, true
		return nil // another table has taken its name, and its place
	}
	if !t.shown.Exists() {
		return nil
	}
	s.warn("gone "+t.name.String(), fmt.Sprintf("%s is gone from the source or is no longer captured; %s keeps the rows that it had", e.Table, t.name),
		"if you do not need them: DROP TABLE "+t.shown.Quoted)
	if d == nil || d.Source.name() != nameOf(e.Table) {
		return nil
	}
	if d.Phase == filling && d.Shown.Loading {
		if err := s.finishLoading(ctx, t); err != nil {
			return err
		}
	}
	d.Gone, d.Phase = true, following
	return s.settle(ctx, t)
}
