// Package window keeps track of how far a table has been read in the order of its cursor, and of where late rows may still appear.
//
//	settled           open spans          not yet read
//	─────────────┤─────────┬──────────┼───────────────────
//	           floor                 head
//
// The spans cover all that lies between the floor and the head, without a gap. The package has no SQL and no clock:
// its callers read the rows, and say what time it is. Its types are stored as JSON, so their fields keep their names.
package window

import (
	"slices"
	"time"
)

// Position is a place in the cursor's order: the cursor, and then all or none of the key. nil is the beginning.
type Position = [][]byte

// Compare orders two values of the cursor.
type Compare func(a, b []byte) int

// Window is one table's progress. The zero value has read nothing.
type Window struct {
	Floor   Position // no row can appear at or below it any more
	Spans   []*Span
	Filling uint64   // the number of the span that takes new rows, which may not exist yet
	Head    Position // the last row read
	Given   bool     // the head is one that the user named, and no row has reached it
}

// Span is a stretch in which late rows may still appear. It starts where the one before it ends.
type Span struct {
	Number   uint64
	Top      Position
	Copied   bool // it is the bulk of a copy: every row up to Top's cursor, known to the ledger only by chunks
	OpenedAt time.Time
	SeenAt   time.Time // when Top was read
	ListedAt time.Time // when its writers were listed; zero before that
	Writers  []Writer  `json:",omitempty"`
	Reread   bool      // it was read again while it could not settle
	WarnedAt time.Time
}

// Elapsed reports whether the duration has passed. A time in the future means that this machine's clock was set back,
// so the wait begins again from now: it would else last until the clock has caught up.
func Elapsed(since *time.Time, duration time.Duration, now time.Time) bool {
	if since.After(now) {
		*since = now
	}
	return now.Sub(*since) >= duration
}

// Due reports whether the overlap has passed since the span's last row was read.
func (s *Span) Due(overlap time.Duration, now time.Time) bool {
	return Elapsed(&s.SeenAt, overlap, now)
}

// FillingSpan returns the span that takes new rows, or nil if the next row opens one.
func (w *Window) FillingSpan() *Span {
	if len(w.Spans) > 0 && w.Spans[len(w.Spans)-1].Number == w.Filling {
		return w.Spans[len(w.Spans)-1]
	}
	return nil
}

// CloseFilling has the next row open a new span.
func (w *Window) CloseFilling() { w.Filling++ }

// CloseFillingIfOld keeps spans short, so that a late row waits little longer than the overlap.
// The bulk of a copy never takes more rows, since the ledger knows its own in another way.
func (w *Window) CloseFillingIfOld(overlap time.Duration, now time.Time) {
	if last := w.FillingSpan(); last != nil && (last.Copied || Elapsed(&last.OpenedAt, overlap/4, now)) {
		w.CloseFilling()
	}
}

// Advance moves the head up to a row that has just been read.
func (w *Window) Advance(head Position, now time.Time) {
	w.Head, w.Given = head, false
	span := w.FillingSpan()
	if span == nil {
		span = &Span{Number: w.Filling, OpenedAt: now}
		w.Spans = append(w.Spans, span)
	}
	span.Top, span.SeenAt = head, now
}

// Reopen makes everything up to head unsettled again, for a copy. The rows up to bulk form a span of their own; nil means none.
func (w *Window) Reopen(bulk, head Position) {
	w.Floor, w.Spans, w.Head, w.Given = nil, nil, head, false
	if bulk != nil {
		w.open(bulk, true)
	}
	if head != nil && !slices.EqualFunc(bulk, head, slices.Equal) {
		w.open(head, false)
	}
}

func (w *Window) open(top Position, copied bool) {
	w.Filling++
	w.Spans = append(w.Spans, &Span{Number: w.Filling, Top: top, Copied: copied})
}

// StartOverlap counts every span's overlap from now, when a copy has read their rows.
func (w *Window) StartOverlap(now time.Time) {
	for _, span := range w.Spans {
		span.OpenedAt, span.SeenAt = now, now
	}
}

// Bottom returns where the ith span starts.
func (w *Window) Bottom(i int) Position {
	if i == 0 {
		return w.Floor
	}
	return w.Spans[i-1].Top
}

// Merge joins the span after the ith to it.
func (w *Window) Merge(i int) {
	kept, next := w.Spans[i], w.Spans[i+1]
	kept.Number, kept.Top, kept.SeenAt = next.Number, next.Top, next.SeenAt
	kept.Reread = kept.Reread && next.Reread
	w.Spans = slices.Delete(w.Spans, i+1, i+2)
}

// RaiseFloor settles the first span.
func (w *Window) RaiseFloor() {
	w.Floor = w.Spans[0].Top
	w.Spans = w.Spans[1:]
}

// Lower brings everything down to the table's newest row, after the rows above it were deleted; nil means that none is left.
// Rows that take their place, as under a reused rowid, then lie beyond the head.
func (w *Window) Lower(newest Position, compare Compare) {
	w.Head = newest
	if newest == nil {
		w.Floor, w.Spans = nil, nil
		w.CloseFilling()
		return
	}
	if w.Floor != nil && compare(w.Floor[0], newest[0]) > 0 {
		w.Floor = newest
	}
	for _, span := range w.Spans {
		if compare(span.Top[0], newest[0]) > 0 {
			span.Top = newest
		}
	}
}

// Fits reports whether a stored window is whole, and has no position longer than an order of so many terms.
func (w *Window) Fits(terms int) bool {
	if w.Head == nil && (len(w.Spans) > 0 || w.Floor != nil) {
		return false
	}
	isBroken := func(span *Span) bool { return span == nil || span.Top == nil || !Within(terms, span.Top) }
	return Within(terms, w.Floor, w.Head) && !slices.ContainsFunc(w.Spans, isBroken)
}

// Within reports whether each position is the beginning, or has from one to so many values.
func Within(terms int, places ...Position) bool {
	return !slices.ContainsFunc(places, func(place Position) bool { return place != nil && (len(place) == 0 || len(place) > terms) })
}
