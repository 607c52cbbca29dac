package scan

import (
	"cmp"
	"context"
	"time"
)

// DefaultLimit is the rows of a page, where a walk's query does not say.
const DefaultLimit = 1000

// slowPage is the time from which a page that the server must sort is worth doubling.
const slowPage = 50 * time.Millisecond

// Walk is the reading of a query a page at a time, which can be put aside between two pages.
type Walk struct {
	table  *Table
	query  Query // for the next page
	wanted int   // the rows of a page, as the caller gave them
	done   bool
}

// Walk begins a reading in ascending order. The query's Limit is the rows of a page.
func (t *Table) Walk(q Query) *Walk {
	q.Limit = cmp.Or(q.Limit, DefaultLimit)
	return &Walk{table: t, query: q, wanted: q.Limit}
}

// Each visits all of a query's rows, as Walk and Run do.
func (t *Table) Each(ctx context.Context, q Query, visit func(*Page) error) error {
	_, err := t.Walk(q).Run(ctx, time.Time{}, visit)
	return err
}

// Run visits pages until there is none left, or until the deadline, if that is not zero. It reads at least one, and visits no empty one.
//
// The next page is read while visit handles the last, so visit must not use the session. None is kept over a return:
// it would be older than whatever the caller reads before it goes on. After an error the walk is of no more use.
func (w *Walk) Run(ctx context.Context, deadline time.Time, visit func(*Page) error) (done bool, err error) {
	if w.done {
		return true, nil
	}
	pages := w.table.session.borrowPages()
	defer w.table.session.returnPages(pages)
	current, next := &pages[0], &pages[1]
	if err := w.readPage(ctx, current); err != nil {
		return false, err
	}
	for current.more && (deadline.IsZero() || time.Now().Before(deadline)) {
		if err := w.visitAndRead(ctx, visit, current, next); err != nil {
			return false, err
		}
		current, next = next, current
	}
	if current.Len() > 0 {
		err = visit(current)
	}
	w.done = !current.more && err == nil
	return w.done, err
}

// visitAndRead does both at once, unless that would hold a large value beside the next.
func (w *Walk) visitAndRead(ctx context.Context, visit func(*Page) error, current, next *Page) error {
	if current.swollen() {
		if err := visit(current); err != nil {
			return err
		}
		current.shrink()
		return w.readPage(ctx, next)
	}
	fetched := make(chan error, 1)
	go func() { fetched <- w.readPage(ctx, next) }()
	visitErr := visit(current)
	return cmp.Or(visitErr, <-fetched)
}

func (w *Walk) readPage(ctx context.Context, into *Page) error {
	start := time.Now()
	if err := w.table.Read(ctx, w.query, into); err != nil || !into.more {
		return err
	}
	w.query.After = into.Last().PositionIn(w.query.Order)
	w.query.Limit = w.nextLimit(into, time.Since(start))
	return nil
}

// nextLimit shrinks pages of wide rows. It grows slow pages that no index puts in order, for each of which the server sorts the same rows again.
func (w *Walk) nextLimit(last *Page, took time.Duration) int {
	limit := w.query.Limit
	switch {
	case last.full():
		return last.Len()
	case took > slowPage && w.wanted >= DefaultLimit && !w.table.isIndexed(w.query.Order):
		return min(2*limit, max(w.wanted, 32*DefaultLimit))
	}
	return max(limit, min(2*limit, w.wanted))
}
