package apply

import (
	"context"
	"fmt"
	"slices"

	"cdc/codec"
	"cdc/internal/apply/internal/engine"
	"cdc/internal/destination"
	"cdc/internal/fault"
	"cdc/internal/schema"
)

// remedy alters a table so that an event can be written to it.
type remedy func(context.Context) error

// prepare leaves the tables locked, and ready for all of the events that are new.
// What it makes it commits first, since on MySQL that cannot be part of the rows' transaction.
// Other processes can step in at such a commit, so it goes over the events until a pass has needed none.
func (s *session) prepare(ctx context.Context, events []destination.Event, routes []route, tables []*table) error {
	for interrupted := true; interrupted; {
		interrupted = false
		for _, t := range tables {
			if err := s.books.hold(ctx, t); err != nil {
				return blame(&events[slices.IndexFunc(routes, func(r route) bool { return r.table == t })], err)
			}
		}
		alikeAreReady := false
		for i := range events {
			e, t := &events[i], routes[i].table
			if alikeAreReady && needTheSame(e, &events[i-1]) {
				continue
			}
			committed, fits, err := s.prepareFor(ctx, t, e)
			if err != nil {
				return blame(e, err)
			}
			interrupted = interrupted || committed
			alikeAreReady = fits && !t.watchesLabels(e.After) && !t.watchesLabels(e.Key()) && !t.watchesLabels(e.Before)
		}
	}
	return nil
}

// needTheSame reports whether remedyFor can tell two events apart by nothing but their labels.
func needTheSame(e, before *destination.Event) bool {
	return e.Table == before.Table && e.Operation == before.Operation && e.Snapshot == before.Snapshot &&
		e.After.Shape == before.After.Shape && e.Key().Shape == before.Key().Shape && e.Before.Shape == before.Before.Shape
}

func (t *table) watchesLabels(row destination.Row) bool {
	if !row.Exists() {
		return false
	}
	b := t.bindings[row.Shape]
	return b != nil && b.enums != nil
}

// prepareFor reports whether it has committed, and whether the table is now fit for the event, which it need not be for a replay.
func (s *session) prepareFor(ctx context.Context, t *table, e *destination.Event) (committed, fits bool, err error) {
	for ; ; committed = true {
		if err := s.books.hold(ctx, t); err != nil {
			return false, false, err
		}
		mend, err := s.remedyFor(t, e)
		if mend == nil && err == nil || !t.isUnsettled() && t.progress.covers(e) {
			return committed, mend == nil && err == nil, nil // a replay may be of a shape that the table has long left behind
		} else if err != nil {
			return false, false, err
		}
		if ended, err := s.books.lockSchema(ctx); err != nil {
			return false, false, err
		} else if ended {
			continue
		}
		if err := mend(ctx); err != nil {
			return false, false, err
		}
		if err := s.books.commit(ctx); err != nil {
			return false, false, err
		}
	}
}

func (t *table) isUnsettled() bool { return t.definition != nil && t.definition.Unsettled }

// remedyFor returns the first thing that must be done before the event can be written, or nil.
func (s *session) remedyFor(t *table, e *destination.Event) (remedy, error) {
	if t.isUnsettled() {
		return func(ctx context.Context) error { return s.settle(ctx, t) }, nil
	}
	written, _ := t.written()
	switch {
	case t.phase() == awaiting:
		return nil, nil
	case !written.Exists() && !s.create:
		return nil, missingTable(t.name, e.Table)
	case !written.Exists() && e.After.Exists():
		return func(ctx context.Context) error { return s.supplyTable(ctx, t, e) }, nil
	case !written.Exists():
		return nil, nil // it stays missing until an event shows a row to take its columns from
	case t.isLoading() && (!e.Snapshot || e.Operation != codec.Upsert):
		return func(ctx context.Context) error { return s.finishLoading(ctx, t) }, nil
	}
	key := e.Key()
	finder := key
	if !key.Exists() {
		finder = e.Before
	}
	for _, row := range [...]destination.Row{e.After, finder} {
		if !row.Exists() {
			continue
		}
		b := t.bindings[row.Shape]
		if b == nil {
			var err error
			if b, err = s.bind(t, e.Table.Source, row.Shape); err != nil {
				return nil, err
			} else if b == nil {
				return func(ctx context.Context) error { return s.supplyColumns(ctx, t, e, row.Shape) }, nil
			}
		}
		if mend := s.labelRemedy(t, b, row); mend != nil {
			return mend, nil
		}
	}
	if !key.Exists() || t.isLoading() || t.bindings[key.Shape].isIndexed {
		return nil, nil
	}
	b := t.bindings[key.Shape]
	err := s.db.checkKey(written, b.columns)
	b.isIndexed = err == nil
	return nil, err
}

// bind returns nil if the table lacks one of the row's columns.
func (s *session) bind(t *table, source codec.Source, shape *destination.Shape) (*binding, error) {
	written, l := t.written()
	b := &binding{}
	for i, sent := range shape.Columns {
		c := s.db.columnFor(written, sent.Name, func(name string) bool { return hasColumn(shape, name) })
		if c == nil {
			return nil, nil
		}
		if other := slices.Index(b.columns, c); other >= 0 {
			return nil, s.oneColumnForTwo(t, shape.Columns[other].Name, sent.Name)
		}
		sourceType := engine.TypeOfRow(sent.TypeID)
		if described := t.described(sent); described != nil {
			sourceType = engine.TypeOf(described)
			sourceType.Same = source.Type == s.db.identity.Type && described.Type == c.Declared && !c.IsNamedType
			linked := l.linkOf(sent.Name)
			mayAlter := linked != nil && linked.Made && c.Enum == "" || c.Enum != "" && !isSameDatabase(source, s.db.identity)
			if described.Base.Name == string(schema.Enum) && c.Labels != nil && s.create && mayAlter {
				b.enums = append(b.enums, i)
			}
		}
		b.columns, b.types = append(b.columns, c), append(b.types, sourceType)
	}
	t.bindings[shape] = b
	return b, nil
}

func (s *session) oneColumnForTwo(t *table, first, second string) error {
	cause := "differ only in letter case"
	if limit := s.db.naming.MaxBytes; limit > 0 && max(len(first), len(second)) > limit {
		cause = fmt.Sprintf("are the same in their first %d bytes, which is the destination's limit for a name", limit)
	}
	return fault.New(fault.Destination, "the columns %s and %s would be one in %s: their names %s", first, second, t.name, cause).
		Hint("rename one of them at the source, or leave it out of the capture with --exclude-column")
}

// labelRemedy is for a row with a new label of an enum. The stream does not tell of one, so its schema event may come later.
func (s *session) labelRemedy(t *table, b *binding, row destination.Row) remedy {
	for _, i := range b.enums {
		if row.Values[i].State != codec.Present {
			continue
		}
		if label, missing := b.columns[i].MissingLabel(row.Values[i].Text); missing {
			return func(ctx context.Context) error {
				return s.supplyLabel(ctx, t, row.Shape.Columns[i].Name, b.columns[i], label)
			}
		}
	}
	return nil
}

func (s *session) supplyLabel(ctx context.Context, t *table, source string, c *engine.Column, label string) error {
	described := t.definition.Description.Column(source)
	if !slices.Contains(described.Labels, label) {
		described.Labels = append(slices.Clip(described.Labels), label)
	}
	if err := s.books.alter(ctx, t, func() error { return s.db.engine.AddLabel(ctx, c, label) }); err != nil {
		return fmt.Errorf("cannot add the label %q for the column %s: %w", label, c.Name, err)
	}
	if err := s.settle(ctx, t); err != nil {
		return err
	}
	if written, _ := t.written(); written.Column(c.Name).Labels != nil && !written.Column(c.Name).Labels[label] {
		return misfit(s.db.engine, t, c, fmt.Errorf("column %s, of type %s, lacks the label %q", c.Name, c.Declared, label))
	}
	return nil
}

// supplyTable makes a missing table: from its description if it has had one, and else for the row that e leaves.
func (s *session) supplyTable(ctx context.Context, t *table, e *destination.Event) error {
	if t.definition != nil && t.definition.Described {
		t.definition.Gone = false
		return s.settle(ctx, t)
	}
	described := &schema.Description{}
	if key := e.Key(); key.Exists() {
		for _, c := range key.Shape.Columns {
			described.Key = append(described.Key, c.Name)
		}
	}
	for _, c := range e.After.Shape.Columns {
		described.Columns = append(described.Columns, schema.Column{Name: c.Name, TypeID: c.TypeID})
	}
	for _, part := range described.Key {
		if described.Column(part) == nil {
			return lacksKeyColumn(part)
		}
	}
	t.definition = newDefinition()
	t.definition.Source, t.definition.SourceType = originOf(e.Table), e.Table.Source.Type
	t.definition.follow(described, true)
	return s.settle(ctx, t)
}

// supplyColumns adds the columns that a row has and its table lacks.
func (s *session) supplyColumns(ctx context.Context, t *table, e *destination.Event, shape *destination.Shape) error {
	if t.definition == nil {
		t.definition = newDefinition()
	}
	d := t.definition
	written, _ := t.written()
	lacks := func(column string) bool {
		return s.db.columnFor(written, column, func(name string) bool { return hasColumn(shape, name) }) == nil
	}
	described := withoutDifferences(d.Description)
	if !d.Described {
		// Nothing says that a column which the user has since dropped or renamed is still wanted.
		d.Source, d.SourceType = originOf(e.Table), e.Table.Source.Type
		described.Columns = slices.DeleteFunc(described.Columns, func(c schema.Column) bool { return lacks(c.Name) })
	}
	for _, c := range shape.Columns {
		if lacks(c.Name) && described.Column(c.Name) == nil {
			described.Columns = append(described.Columns, schema.Column{Name: c.Name, TypeID: c.TypeID})
		}
	}
	d.Gone = false
	d.follow(described, true)
	if err := s.settle(ctx, t); err != nil {
		return err
	}
	written, _ = t.written()
	if i := slices.IndexFunc(shape.Columns, func(c destination.Column) bool { return lacks(c.Name) }); i >= 0 {
		return fault.New(fault.Destination, "%s has no column %s", t.name, shape.Columns[i].Name)
	}
	return nil
}
