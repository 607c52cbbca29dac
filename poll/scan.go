package poll

import (
	"context"
	"slices"
	"time"
)

const (
	// stepRows is how many rows are handled between two chances to commit, however large a page is.
	stepRows = 1000
	// slowPage is the time from which a page that the server must sort is worth doubling.
	slowPage = 50 * time.Millisecond
)

// scan reads a query a page at a time, the next while visit handles the last.
// If interlude is not nil, it runs between pages whenever a poll is due, so that a long scan starves nothing.
func (p *poller) scan(ctx context.Context, q query, interlude func(context.Context) error, visit func(*page) error) error {
	if q.limit == 0 {
		q.limit = p.settings.PageSize
	}
	wanted := q.limit
	pages := p.borrowPages()
	defer func() { p.sparePages = append(p.sparePages, pages) }()
	current, next := &pages[0], &pages[1]
	if err := p.read(ctx, q, current); err != nil {
		return err
	}
	for {
		// A page that was read before an interlude would be older than what that delivers.
		pause := interlude != nil && p.pollDue()
		fetched := make(chan error, 1)
		if current.more {
			q.after, q.limit = current.last().positionIn(q.order), p.nextLimit(q, current, wanted)
		}
		if current.more && !pause {
			go func() { fetched <- p.read(ctx, q, next) }()
		} else {
			fetched <- nil
		}
		err := p.visitInSteps(current, visit)
		if readErr := <-fetched; err == nil {
			err = readErr
		}
		if err == nil && pause {
			if err = interlude(ctx); err == nil && current.more {
				err = p.read(ctx, q, next)
			}
		}
		if err != nil || !current.more {
			return err
		}
		current, next = next, current
	}
}

func (p *poller) pollDue() bool { return !p.recorder.Once && time.Since(p.polledAt) >= p.interval() }

// nextLimit shrinks pages of wide rows. It grows slow pages that no index puts in order, for each of which the server sorts the same rows again.
func (p *poller) nextLimit(q query, last *page, wanted int) int {
	switch {
	case last.full():
		return last.len()
	case last.took > slowPage && wanted >= stepRows && !p.shape.isIndexed(q.order):
		return min(2*q.limit, max(wanted, 32*stepRows))
	}
	return max(q.limit, min(2*q.limit, wanted))
}

func (p *poller) visitInSteps(rows *page, visit func(*page) error) error {
	for values := range slices.Chunk(rows.values, stepRows*rows.width) {
		if err := visit(&page{width: rows.width, values: values}); err != nil {
			return err
		}
		if err := p.endPage(); err != nil {
			return err
		}
	}
	return nil
}

func (p *poller) borrowPages() *[2]page {
	if len(p.sparePages) == 0 {
		return new([2]page)
	}
	pages := p.sparePages[len(p.sparePages)-1]
	p.sparePages = p.sparePages[:len(p.sparePages)-1]
	return pages
}

// eachRow makes a visitor of pages from one of rows.
func eachRow(visit func(row) error) func(*page) error {
	return func(rows *page) error {
		for i := range rows.len() {
			if err := visit(rows.row(i)); err != nil {
				return err
			}
		}
		return nil
	}
}
