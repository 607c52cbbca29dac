package scan

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"strings"

	"cdc/internal/buffer"
)

// Read fills the page with the query's rows, up to its Limit. Wide rows make it shorter.
func (t *Table) Read(ctx context.Context, q Query, into *Page) error {
	into.reset(t.width)
	if t.session.metLargeValue { // this may be that row again, or one like it
		buffer.Collect()
	}
	defer func() { t.session.metLargeValue = len(into.text) >= buffer.Large }()
	wantsMore := func() bool { return into.Len() < q.Limit && !into.full() }
	return t.session.Raw(ctx, func(ctx context.Context, conn driver.Conn) error {
		for _, stmt := range t.statements(q) {
			if err := t.engine.read(ctx, conn, t, stmt, into, wantsMore); err != nil {
				return err
			}
			if into.more = !wantsMore(); into.more {
				break
			}
		}
		return nil
	})
}

// Peek is Read into a page of the session's, which is valid until its next Peek, First, Last or Find.
func (t *Table) Peek(ctx context.Context, q Query) (*Page, error) {
	scratch := &t.session.scratch
	err := t.Read(ctx, q, scratch)
	if scratch.swollen() { // the caller alone keeps it
		page := *scratch
		scratch.shrink()
		return &page, err
	}
	return scratch, err
}

// First returns the position of a query's first row, or nil.
func (t *Table) First(ctx context.Context, q Query) (Position, error) {
	q.Limit, q.PositionsOnly = 1, true
	page, err := t.Peek(ctx, q)
	if err != nil || page.Len() == 0 {
		return nil, err
	}
	return page.Row(0).PositionIn(q.Order), nil
}

// Last returns the position of a query's last row, or nil.
func (t *Table) Last(ctx context.Context, q Query) (Position, error) {
	q.Descending = true
	return t.First(ctx, q)
}

// Find returns the row at this position in ByKey, or nil. The row is valid as long as a page of Peek.
func (t *Table) Find(ctx context.Context, key Position) (Row, error) {
	page, err := t.Peek(ctx, Query{Order: t.ByKey, Equal: key, Limit: 1})
	if err != nil || page.Len() == 0 {
		return nil, err
	}
	return page.Row(0), nil
}

// Count returns how many rows the query has, whatever its Limit.
func (t *Table) Count(ctx context.Context, q Query) (count int64, err error) {
	stmt := t.restrict(q).selecting("COUNT(*)")
	err = t.session.Watch(ctx, func(ctx context.Context) error {
		return t.session.DB.QueryRowContext(ctx, stmt.text, stmt.args...).Scan(&count)
	})
	return count, err
}

// Finds reports whether "SELECT 1 FROM table", with these clauses after it, returns a row.
func (t *Table) Finds(ctx context.Context, clauses string) (bool, error) {
	err := t.session.QueryRow(ctx, "SELECT 1 FROM "+t.from+" "+clauses+" LIMIT 1", new(int))
	if errors.Is(err, sql.ErrNoRows) {
		return false, nil
	}
	return err == nil, err
}

// Stream reads the whole table in one statement, in no order. It is for a table without a key, which cannot be resumed.
//
// The statement stays open while visit runs, so visit must not use the session, nor wait for long.
// If it fails, the connection may be lost.
func (t *Table) Stream(ctx context.Context, visit func(*Page) error) error {
	return t.stream(ctx, t.newBuilder().selecting(t.selected...), visit)
}

// keysAtOnce bounds a statement of Lookup, well below what SQLite allows an expression.
const keysAtOnce = 100

// Lookup visits the rows that have these keys, in no order. Each key has a text for each column of ByKey, spelt as in events.
// The server compares them, so under a collation that ignores letter case a row may come with another spelling.
// visit is bound by the same rules as that of Stream.
func (t *Table) Lookup(ctx context.Context, keys [][][]byte, visit func(*Page) error) error {
	return t.engine.withAlternatives(ctx, t.session, func() error { return t.lookUp(ctx, keys, visit) })
}

func (t *Table) lookUp(ctx context.Context, keys [][][]byte, visit func(*Page) error) error {
	for some := range slices.Chunk(keys, keysAtOnce) {
		b := t.newBuilder()
		var alternatives []string
		for _, key := range some {
			if condition := b.matching(key); condition != "" {
				alternatives = append(alternatives, condition)
			}
		}
		if alternatives == nil {
			continue
		}
		b.where.add("(" + strings.Join(alternatives, " OR ") + ")")
		if err := t.stream(ctx, b.selecting(t.selected...), visit); err != nil {
			return err
		}
	}
	return nil
}

// matching returns the condition for a key's texts, or nothing if no row can have them.
func (b *builder) matching(key [][]byte) string {
	order := b.table.ByKey
	readings := make([][][]byte, len(order))
	for i, term := range order {
		if readings[i] = b.table.engine.readings(term.Column, string(key[i])); len(readings[i]) == 0 {
			return ""
		}
	}
	columns := make([]string, len(order))
	for i, term := range order {
		var tests []string
		for _, value := range readings[i] {
			tests = append(tests, b.where.test(term, term.operators.equal, value))
		}
		columns[i] = "(" + strings.Join(tests, " OR ") + ")"
	}
	return strings.Join(columns, " AND ")
}

func (t *Table) stream(ctx context.Context, stmt statement, visit func(*Page) error) error {
	pages := t.session.borrowPages()
	defer t.session.returnPages(pages)
	page := &pages[0]
	page.reset(t.width)

	// A driver would read the rest of the table before it gave the connection back.
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	var visitErr error
	wantsMore := func() bool {
		if visitErr != nil || page.Len() < DefaultLimit && !page.full() {
			return visitErr == nil
		}
		t.session.visiting.Store(true)
		defer t.session.visiting.Store(false)
		if visitErr = visit(page); visitErr != nil {
			abandon()
		}
		page.reset(t.width)
		return visitErr == nil
	}
	err := t.session.Raw(ctx, func(ctx context.Context, conn driver.Conn) error {
		return t.engine.read(ctx, conn, t, stmt, page, wantsMore)
	})
	switch {
	case visitErr != nil:
		return visitErr
	case err != nil || page.Len() == 0:
		return err
	}
	return visit(page)
}
