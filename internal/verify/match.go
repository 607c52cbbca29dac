package verify

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"cdc/internal/scan"
)

// The indexes of whatever there is one of for each side.
const (
	sourceSide = iota
	copySide
)

// onBothSides runs work for the two sides at once. The first error ends the other.
func onBothSides(ctx context.Context, work func(ctx context.Context, which int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return work(ctx, sourceSide) })
	group.Go(func() error { return work(ctx, copySide) })
	return group.Wait()
}

// printedPage is the fingerprints and keys of a page's rows.
type printedPage struct {
	prints  []fingerprint
	keys    []byte
	keyEnds []int
}

func (s *side) print(page *scan.Page) *printedPage {
	printed := &printedPage{prints: make([]fingerprint, 0, page.Len()), keyEnds: make([]int, 0, page.Len())}
	for i := range page.Len() {
		if row := page.Row(i); s.holds(row) {
			printed.prints = append(printed.prints, s.fingerprint(row))
			printed.keys = s.appendKey(printed.keys, row)
			printed.keyEnds = append(printed.keyEnds, len(printed.keys))
		}
	}
	return printed
}

// match reads both sides into a tally, and counts the source's rows.
func match(ctx context.Context, sides [2]*side, into *tally, sourceRows *atomic.Int64) error {
	pages := [2]chan *printedPage{make(chan *printedPage, 2), make(chan *printedPage, 2)}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return onBothSides(ctx, func(ctx context.Context, which int) error {
			defer close(pages[which])
			return sides[which].read(ctx, func(page *scan.Page) error {
				select {
				case pages[which] <- sides[which].print(page):
					return nil
				case <-ctx.Done():
					return ctx.Err()
				}
			})
		})
	})
	group.Go(func() error { return tallyInStep(pages, into, sourceRows) })
	return group.Wait()
}

// tallyInStep takes from the side that has given fewer rows. Where both sort alike, a row then meets its twin within a page or two.
func tallyInStep(pages [2]chan *printedPage, into *tally, sourceRows *atomic.Int64) error {
	var taken [2]int
	for pages[sourceSide] != nil || pages[copySide] != nil {
		which, count := sourceSide, int64(1)
		if pages[sourceSide] == nil || pages[copySide] != nil && taken[copySide] < taken[sourceSide] {
			which, count = copySide, -1
		}
		page, more := <-pages[which]
		if !more {
			pages[which] = nil
			continue
		}
		start := 0
		for i, end := range page.keyEnds {
			if err := into.add(page.prints[i], count, page.keys[start:end]); err != nil {
				return err
			}
			start = end
		}
		taken[which] += len(page.prints)
		sourceRows.Store(int64(taken[sourceSide]))
	}
	return nil
}
