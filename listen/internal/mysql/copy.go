package mysql

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/catalog"
	"cdc/internal/fault"
	"cdc/internal/scan"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

const (
	pageRows = 10_000

	// Cascades may call for one copy after another. A table rests between two, so that they take a fifth of the time at most.
	shortestRest = 500 * time.Millisecond
	restFactor   = 4
)

// copier copies tables, a step at a time, on a connection of its own.
type copier struct {
	dsn     sqldb.DSN
	tables  *tables
	catalog *catalogReader
	stream  *stream
	history *history

	session *scan.Session // nil until it is needed
	current *reading
	page    scan.Page
	partial bool // rows have been added that must not be committed without the rest
}

// reading is a table that is open for copying.
type reading struct {
	table      *table
	statements int // the table's, when it was opened
	rows       *scan.Table
	expected   int64
	limit      int
	since      time.Time
}

// history is what the copies of a run leave behind.
type history struct {
	finished  map[schema.Name]capture.Copy
	restUntil map[schema.Name]time.Time
	spoiled   map[schema.Name]int // views of a table without a key, in a row
}

func (c *copier) close() {
	if c.session != nil {
		c.session.Close()
	}
}

// next chooses among the copies that can go on. A rest is cut short for a table that somebody waits for.
func (c *copier) next(wanted, awaited func(*table) bool) (chosen *table) {
	rank := func(t *table) int {
		switch {
		case t.Copy.Begun:
			return 0
		case t.Copy.Cause == 0:
			return 1
		}
		return 2
	}
	now := time.Now()
	for _, t := range c.tables.state.Tables {
		if t.Copy == nil || t.Unsettled || !wanted(t) {
			continue
		}
		paced := t.Copy.Cause != 0 && !t.Copy.Begun && !awaited(t) || c.history.spoiled[t.name()] > 0
		if paced && now.Before(c.history.restUntil[t.name()]) {
			continue
		}
		if chosen == nil || cmp.Or(rank(t)-rank(chosen), cmp.Compare(t.Copy.Cause, chosen.Copy.Cause)) < 0 {
			chosen = t
		}
	}
	return chosen
}

// open returns nil if the catalog no longer shows the table as the log has it.
func (c *copier) open(ctx context.Context, t *table) (_ *reading, err error) {
	if c.current != nil && c.current.table == t && c.current.statements == t.statements {
		return c.current, nil
	}
	if c.session == nil {
		if c.session, err = scan.Connect(ctx, c.dsn); err != nil {
			return nil, err
		}
		if own, err := c.catalog.db.Identity(ctx); err != nil || own != c.session.Identity {
			return nil, cmp.Or[error](err, fault.Transient("two connections to %s reached different servers", c.dsn))
		}
	}
	seen, err := c.catalog.look(ctx, t.name())
	if err != nil {
		return nil, err
	}
	if seen == nil || !seen.shows(t) {
		t.Unsettled = true
		return nil, nil
	}
	rows, err := c.session.Open(ctx, scan.Spec{Table: seen.described, Key: seen.described.Key, Exclude: t.Excluded})
	if err != nil {
		return nil, c.unlessAltered(ctx, t, t.statements, err)
	}
	if err := c.catalog.readDefaults(ctx, t); err != nil {
		return nil, err
	}
	rows.Event.Schema, rows.Event.Name, rows.Event.Declared = t.name().Schema, t.name().Name, t.declare(rows.Event)
	c.current = &reading{table: t, statements: t.statements, rows: rows, expected: max(seen.described.Rows, 0), limit: pageRows, since: time.Now()}
	return c.current, nil
}

// unlessAltered forgives an error that a statement explains which the log had yet to bring.
func (c *copier) unlessAltered(ctx context.Context, t *table, statements int, failure error) error {
	if fault.IsTransient(failure) || !sqldb.FromServer(failure) {
		return failure
	}
	if err := c.stream.catchUp(ctx); err != nil || t.statements != statements {
		return err
	}
	return fmt.Errorf("copying %s: %w", t.name(), failure)
}

// step copies a page of the table, or all of one without a key. It may also do nothing, and is then asked again.
func (c *copier) step(ctx context.Context, t *table) error {
	if err := c.stream.writer.CheckRoom(); err != nil {
		return err
	}
	progress := t.Copy
	if err := c.stream.catchUp(ctx); err != nil || t.Copy != progress || t.Unsettled {
		return err
	}
	r, err := c.open(ctx, t)
	if r == nil {
		return err
	}
	if err := c.stream.reader.AwaitVisible(ctx); err != nil {
		return err
	}
	if len(r.rows.ByKey) == 0 {
		return c.copyWhole(ctx, r)
	}
	return c.copyPage(ctx, r)
}

func (c *copier) copyPage(ctx context.Context, r *reading) (err error) {
	t, progress, order := r.table, r.table.Copy, r.rows.ByKey
	if sorting := sortingOf(order); !progress.Begun || progress.Sorting != sorting {
		upTo, err := r.rows.Last(ctx, scan.Query{Order: order})
		if err != nil {
			return c.unlessAltered(ctx, t, r.statements, err)
		}
		progress.After, progress.UpTo, progress.Sorting, progress.Rows = nil, upTo, sorting, 0
		if err := c.begin(r); err != nil {
			return err
		}
	}
	if err := r.rows.Read(ctx, scan.Query{Order: order, After: progress.After, Through: progress.UpTo, Limit: r.limit}, &c.page); err != nil {
		return c.unlessAltered(ctx, t, r.statements, err)
	}
	watch := &window{table: t, rows: r.rows, page: &c.page}
	if err := c.watching(watch, func() error { return c.stream.catchUp(ctx) }); err != nil {
		return err
	}
	if watch.spoiled || t.statements != r.statements || t.Copy != progress {
		return nil
	}
	if err := c.addRows(r, &c.page, watch.keeps); err != nil {
		return err
	}
	if !c.page.More() {
		return c.finish(r)
	}
	// Wide rows cut a page short, and the server sends the rest of it all the same.
	progress.After, r.limit = c.page.Last().PositionIn(order), min(pageRows, c.page.Len()+c.page.Len()/8+1)
	return c.checkpoint()
}

// sortingOf tells one order of keys from another, under which a stored position would mean nothing.
func sortingOf(order scan.Order) (sorting string) {
	for _, term := range order {
		sorting += fmt.Sprintln(term.Column.Name, term.Column.Type, term.Column.Collation, term.Sorting)
	}
	return sorting
}

func (c *copier) watching(w *window, read func() error) error {
	c.stream.changes.window = w
	defer func() { c.stream.changes.window = nil }()
	return read()
}

// begin sends what goes before the first row. From here on the table's changes are delivered.
func (c *copier) begin(r *reading) error {
	ts, t, progress := c.tables, r.table, r.table.Copy
	ts.touch()
	if progress.Begun {
		return nil
	}
	if !ts.state.Mirror {
		if err := c.stream.changes.meet(t, shapeOf(t.name(), t.Look.Description), "a copy meets a change to"); err != nil {
			return err
		}
	}
	progress.Begun, progress.Holds, progress.Expected = true, false, r.expected
	progress.Reason, t.Stale = cmp.Or(t.Stale, progress.Reason), ""
	r.since = time.Now()
	ts.reshaped()
	if progress.Truncates {
		return ts.notify(&codec.Event{Table: r.rows.Event, Operation: codec.Truncate})
	}
	if !ts.state.Mirror {
		return nil
	}
	now := ts.narrow(t)
	described := catalog.Compare(t.Sent, now, nil).Description
	described.CopyFollows, t.Sent = true, now
	if err := ts.describe(t.name(), described); err != nil {
		return err
	}
	return ts.notify(&codec.Event{Table: r.rows.Event, Operation: codec.CopyBegin})
}

func (c *copier) addRows(r *reading, page *scan.Page, keeps func(row int) bool) error {
	event := codec.Event{Table: r.rows.Event, Operation: codec.Upsert, Snapshot: true}
	for i := range page.Len() {
		if event.After = r.rows.Values(page.Row(i)); keeps(i) {
			if err := c.tables.recorder.AddRow(&event); err != nil {
				return err
			}
		}
	}
	r.table.Copy.Rows += int64(page.Len())
	c.tables.touch()
	return nil
}

func (c *copier) finish(r *reading) error {
	ts, t, done := c.tables, r.table, r.table.Copy
	t.Copy, c.current = nil, nil
	if done.Again != 0 {
		ts.cascade(t, done.Again)
	}
	ts.touch()
	c.history.restUntil[t.name()] = time.Now().Add(max(shortestRest, restFactor*time.Since(r.since)))
	c.history.finished[t.name()] = capture.Copy{Schema: t.name().Schema, Table: t.name().Name, RowsDone: done.Rows, RowsExpected: done.Rows, Finished: true, Reason: done.Reason}
	if ts.state.Mirror {
		if err := ts.notify(&codec.Event{Table: r.rows.Event, Operation: codec.CopyEnd}); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(ts.state.Tables, func(other *table) bool { return other.Copy != nil && other.Copy.Cause == 0 }) {
		return c.checkpoint()
	}
	return c.stream.writer.Commit()
}

func (c *copier) checkpoint() error {
	if !c.stream.writer.CheckpointDue() {
		return nil
	}
	return c.stream.writer.Commit()
}
