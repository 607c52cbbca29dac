package apply

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"cdc/internal/console"
	"cdc/internal/destination"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// maxAlterations bounds the DDL of one transaction, since PostgreSQL has room for only so many locks.
const maxAlterations = 100

// session is one connection to the destination, and what is known of its tables. After an error it is of no further use.
type session struct {
	pool      *sqldb.DB
	db        *database
	books     *books
	writer    *writer
	create    bool
	copyAgain func(name) error // may be nil
	warnings  *console.Warnings

	routes       map[*destination.Table]route
	tables       map[name]*table
	metDescribed bool // a table that has had a schema event
}

func newSession(ctx context.Context, pool *sqldb.DB, names mapping, opts Options, hadRows map[name]bool, warnings *console.Warnings) (*session, error) {
	db, err := openDatabase(ctx, pool, names)
	if err != nil {
		return nil, err
	}
	traits, err := db.engine.Begin(ctx)
	if err != nil {
		db.close()
		return nil, err
	}
	return &session{
		pool: pool, db: db, create: opts.Create, copyAgain: opts.CopyAgain, warnings: warnings,
		books:  &books{db: db, traits: traits, create: opts.Create, kept: map[string]bool{}},
		writer: newWriter(db.engine, hadRows, !traits.ChecksForeignKeys),
		routes: map[*destination.Table]route{}, tables: map[name]*table{},
	}, nil
}

// close rolls back what is not committed.
func (s *session) close() {
	s.db.close()
	_ = s.pool.Close()
}

// warn gives a warning once for each topic, when what it tells of has been committed.
func (s *session) warn(topic, message string, hints ...string) {
	s.books.say(func() { s.warnings.OnceAbout(topic, message, hints...) })
}

// reportLoss tells that a table lacks rows which only a fresh copy can bring. If it can, it asks for one, before the loss is committed.
func (s *session) reportLoss(t *table, message string) error {
	if s.copyAgain == nil {
		s.warn("lost "+t.name.String(), message, copyAgainHint(t))
		return nil
	}
	s.warn("lost "+t.name.String(), message+"; it will be copied again")
	return s.copyAgain(t.definition.Source.name())
}

// apply makes one attempt at a batch.
func (s *session) apply(ctx context.Context, batch *destination.Batch, pace pace) (err error) {
	var spanSchema string
	if batch.Span.Capture != "" {
		if spanSchema, err = s.books.checkSpan(ctx, batch.Span); err != nil {
			return err
		}
	}
	if err := s.applyEvents(ctx, withoutMessages(batch.Events), pace); err != nil {
		return err
	}
	if batch.Span.Capture != "" {
		if err := s.books.noteSpan(ctx, spanSchema, batch.Span); err != nil {
			return err
		}
	}
	return s.books.finish(ctx)
}

// withoutMessages leaves the batch as it is, for another attempt.
func withoutMessages(events []destination.Event) []destination.Event {
	for i := range events {
		if events[i].Message != nil {
			return slices.DeleteFunc(slices.Clone(events), func(e destination.Event) bool { return e.Message != nil })
		}
	}
	return events
}

func (s *session) applyEvents(ctx context.Context, events []destination.Event, pace pace) error {
	routes := make([]route, len(events))
	for i := range events {
		if e := &events[i]; i > 0 && e.Table == events[i-1].Table && e.Description == nil {
			routes[i] = route{table: routes[i-1].table, mapped: routes[i-1].mapped}
			continue
		}
		var err error
		if routes[i], err = s.route(ctx, &events[i]); err != nil {
			return blame(&events[i], err)
		}
	}
	for len(events) > 0 {
		length := 0
		for length < len(events) && !events[length].Operation.IsNotice() {
			length++
		}
		var err error
		if length == 0 {
			length, err = 1, s.applyNotice(ctx, &events[0], routes[0], pace)
		} else {
			err = s.applyRows(ctx, events[:length], routes[:length], pace)
		}
		if err != nil {
			return err
		}
		events, routes = events[length:], routes[length:]
	}
	return nil
}

func (s *session) applyNotice(ctx context.Context, e *destination.Event, r route, pace pace) error {
	// If the event is refused, the user alters the table by hand, and the rows before it would no longer fit. So they are committed first.
	if pace == oneByOne || s.books.alterations >= maxAlterations {
		if err := s.books.commit(ctx); err != nil {
			return err
		}
	}
	if err := s.follow(ctx, e, r); err != nil {
		return blame(e, err)
	}
	return nil
}

// route finds an event's table. It runs outside a transaction, since it may have to make a progressTable.
func (s *session) route(ctx context.Context, e *destination.Event) (r route, err error) {
	r, known := s.routes[e.Table]
	if !known {
		if r, err = s.findRoute(ctx, e.Table); err != nil {
			return r, err
		}
		s.routes[e.Table] = r
	}
	if e.Description != nil && e.Description.Was != nil {
		r.former, err = s.findFormer(ctx, formerTable(e))
	}
	return r, err
}

func formerTable(e *destination.Event) *destination.Table {
	return &destination.Table{Source: e.Table.Source, Schema: e.Description.Was.Schema, Name: e.Description.Was.Name}
}

func (s *session) findRoute(ctx context.Context, source *destination.Table) (route, error) {
	target, mapped, exists, err := s.db.target(ctx, source)
	if err != nil {
		return route{}, err
	}
	hasBooks, err := s.books.exist(ctx, target.Schema)
	switch lower := strings.ToLower(target.Name); {
	case err != nil:
		return route{}, err
	case s.db.engine.IsSource(s.db.identity, target, source):
		return route{}, fault.New(fault.Usage, "%s is the table that the event came from", target).Hint("choose another database with --to, or %s", remapHint(source))
	case lower == progressTable, strings.HasPrefix(lower, definitionPrefix), strings.HasPrefix(lower, capturePrefix):
		return route{}, fault.New(fault.Usage, "apply keeps its own records in %s", target).Hint("%s", remapHint(source))
	case !exists && !hasBooks && !s.create:
		return route{}, missingTable(target, source)
	}
	return route{table: s.tableNamed(target), mapped: mapped}, s.books.ensure(ctx, target.Schema)
}

// findFormer returns nil if apply cannot have written the table.
func (s *session) findFormer(ctx context.Context, source *destination.Table) (*table, error) {
	target, _, _, err := s.db.target(ctx, source)
	if err != nil || s.db.engine.IsSource(s.db.identity, target, source) {
		return nil, err
	}
	if hasBooks, err := s.books.exist(ctx, target.Schema); err != nil || !hasBooks {
		return nil, err
	}
	return s.tableNamed(target), nil
}

func missingTable(target name, source *destination.Table) error {
	return fault.New(fault.Destination, "the destination has no table %s", target).Hint("add --create, or %s", remapHint(source))
}

func (s *session) tableNamed(n name) *table {
	key := s.db.fold(n)
	if s.tables[key] == nil {
		s.tables[key] = &table{name: n, forgetProgress: s.books.deletion(n.Schema, n.Name)}
	}
	return s.tables[key]
}

// tablesOf lists the routes' tables in the one order in which all processes lock them, which keeps them from deadlock.
func tablesOf(routes []route) (tables []*table) {
	for i, r := range routes {
		if i == 0 || r.table != routes[i-1].table {
			tables = append(tables, r.table)
		}
	}
	slices.SortFunc(tables, compareTables)
	return slices.Compact(tables)
}

func compareTables(a, b *table) int {
	if a == b {
		return 0
	}
	return cmp.Or(cmp.Compare(a.name.Schema, b.name.Schema), cmp.Compare(a.name.Name, b.name.Name))
}
