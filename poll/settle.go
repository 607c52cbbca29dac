package poll

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"cdc/internal/console"
	"cdc/internal/scan"
	"cdc/poll/internal/window"
)

// longTransaction is how long a transaction may keep a span open before it earns a warning, and how often that is repeated.
const longTransaction = time.Hour

// settler reads each span a second time, for the rows that were committed late, and raises the floor past it.
type settler struct {
	env    *environment
	shape  *shape
	window *window.Window
	sender *sender

	reading *secondRead // one that a deadline cut short
}

// secondRead is how far a span has been read again.
type secondRead struct {
	span        *window.Span
	bottom, top scan.Position
	final       bool // it began when nothing more could commit into the span

	walk *scan.Walk // nil between two stretches

	// The bulk of a copy is read in key order, a stretch for each chunk, and a last one up to the highest key.
	after, lastKey scan.Position
	chunk          int64 // zero in the last stretch
	copied         []uint64
}

// settle goes through the spans that are due. It is not done if the deadline came in the middle of one.
func (s *settler) settle(ctx context.Context, t top, deadline time.Time) (done bool, err error) {
	w := s.window
	for s.isRipe(0) {
		first := w.Spans[0]
		justListed := !first.Listed()
		for justListed && !first.Copied && s.isRipe(1) {
			w.Merge(0)
		}
		if err := s.updateWriters(ctx, first); err != nil {
			return false, err
		}
		if len(first.Writers) > 0 && justListed && !s.env.rules.once {
			return true, nil // most will be gone at the next poll
		}
		if len(first.Writers) > 0 || s.mayTie(first, t) {
			return s.rereadHeld(ctx, deadline)
		}
		if done, err := s.reread(ctx, 0, true, deadline); !done {
			return false, err
		}
		w.RaiseFloor()
		if first.Copied {
			s.sender.book.RemoveChunks()
		}
		if err := s.sender.forget(ctx, first.Number); err != nil {
			return false, err
		}
	}
	return true, nil
}

// isRipe reports whether there is an ith span that takes no more rows, and whose overlap has passed.
func (s *settler) isRipe(i int) bool {
	spans := s.window.Spans
	return i < len(spans) && spans[i] != s.window.FillingSpan() && s.isDue(spans[i])
}

func (s *settler) isDue(span *window.Span) bool { return span.Due(s.env.rules.overlap, time.Now()) }

// mayTie reports whether a writer that no reader can see may still hold a row with the span's highest cursor.
// There is one at a time, so a higher cursor proves that it has finished.
func (s *settler) mayTie(span *window.Span, t top) bool {
	return s.env.engine.traits().hidesItsWriter && len(s.shape.rows.ByCursor) > 1 && (t.newest == nil || s.shape.compare(t.newest[0], span.Top[0]) <= 0)
}

// updateWriters lists the open transactions for the first span, or strikes out those that have ended.
func (s *settler) updateWriters(ctx context.Context, span *window.Span) error {
	traits := s.env.engine.traits()
	if span.Listed() {
		isCostly := traits.countsForWriters && span.Copied
		if len(span.Writers) == 0 || isCostly && !elapsed(&span.ListedAt, s.env.rules.overlap) {
			return nil
		}
		if isCostly {
			span.ListedAt = time.Now()
		}
		return s.strikeWriters(ctx, span)
	}
	open, err := s.env.engine.writers(ctx, s.shape.rows, s.spanQuery(0))
	if err != nil {
		return err
	}
	span.List(open, time.Now())
	// A busy server always has some, and a moment's wait spares the span a third reading. Many tables would each wait in turn.
	waits := traits.listsEveryTransaction && (!s.env.rules.many || span.Copied)
	for try := 0; waits && try < 3 && len(span.Writers) > 0 && err == nil; try++ {
		sleep(ctx, 10*time.Millisecond)
		err = s.strikeWriters(ctx, span)
	}
	return err
}

func (s *settler) strikeWriters(ctx context.Context, span *window.Span) error {
	open, err := s.env.engine.writers(ctx, s.shape.rows, s.spanQuery(0))
	if err != nil {
		return err
	}
	span.Strike(open, time.Now())
	if writer, overdue := span.Overdue(longTransaction, time.Now()); overdue {
		s.warnOfWriter(writer)
	}
	return nil
}

func (s *settler) warnOfWriter(w window.Writer) {
	who, hint := strings.TrimSpace(w.User+" "+w.Application), "commit it or roll it back"
	if w.Pid != 0 {
		who, hint = fmt.Sprintf("pid %d, %s", w.Pid, who), fmt.Sprintf("to end it: SELECT pg_terminate_backend(%d);", w.Pid)
	}
	console.Warn(fmt.Sprintf("a transaction (%s) has been open for over %s; new rows of %s still arrive, but one that commits later than the overlap may wait for it",
		who, time.Since(w.SeenAt).Truncate(time.Minute), s.shape.name()), hint)
}

// rereadHeld reads once the spans that are due but cannot settle, so that one long transaction does not hold back the late rows of others.
// Those behind the first become one, and so stay few.
func (s *settler) rereadHeld(ctx context.Context, deadline time.Time) (done bool, err error) {
	w := s.window
	for i := 0; i < len(w.Spans) && s.isDue(w.Spans[i]); i++ {
		span := w.Spans[i]
		if span == w.FillingSpan() {
			w.CloseFilling()
		}
		if !span.Reread {
			if done, err := s.reread(ctx, i, false, deadline); !done {
				return false, err
			}
			span.Reread = true
		}
		if i >= 2 {
			i--
			w.Merge(i)
		}
	}
	return true, nil
}

func (s *settler) spanQuery(i int) scan.Query {
	span, rows := s.window.Spans[i], s.shape.rows
	if span.Copied {
		return scan.Query{Order: rows.ByKey, Ceiling: span.Top[0], Limit: s.env.rules.pageSize}
	}
	return scan.Query{Order: rows.ByCursor, After: s.window.Bottom(i), Through: span.Top, Limit: s.env.rules.pageSize}
}

// reread reads the ith span again, or goes on with that.
func (s *settler) reread(ctx context.Context, i int, final bool, deadline time.Time) (done bool, err error) {
	span, r := s.window.Spans[i], s.reading
	s.reading = nil
	if r == nil || r.span != span || r.final != final || !scan.SamePosition(r.top, span.Top) || !scan.SamePosition(r.bottom, s.window.Bottom(i)) {
		if r, err = s.beginReread(ctx, i, final); r == nil {
			return err == nil, err
		}
	}
	visit := func(page *scan.Page) error {
		return page.EachRow(func(row scan.Row) error { return s.sender.offerUnlessCopied(row, r.copied) })
	}
	for {
		if r.walk == nil {
			if err := s.nextStretch(r, i); err != nil {
				return false, err
			}
		}
		if done, err = s.sender.walk(ctx, r.walk, deadline, visit); err != nil || done && r.chunk == 0 {
			return done, err
		}
		if done {
			r.walk = nil
		}
		if isPast(deadline) {
			s.reading = r
			return false, nil
		}
	}
}

// beginReread returns nil if there is nothing to read.
func (s *settler) beginReread(ctx context.Context, i int, final bool) (r *secondRead, err error) {
	span, rows := s.window.Spans[i], s.shape.rows
	r = &secondRead{span: span, bottom: s.window.Bottom(i), top: span.Top, final: final}
	if !span.Copied {
		r.walk = rows.Walk(s.spanQuery(i))
		return r, nil
	}
	if r.lastKey, err = rows.Last(ctx, scan.Query{Order: rows.ByKey}); r.lastKey == nil {
		return nil, err
	}
	if err := s.env.outbox.commit(); err != nil { // chunks are read from the file
		return nil, err
	}
	return r, nil
}

func (s *settler) nextStretch(r *secondRead, i int) error {
	chunk, number, err := s.sender.book.ChunkAfter(r.chunk)
	if err != nil {
		return err
	}
	q := s.spanQuery(i)
	q.After, q.Through, q.Limit = r.after, chunk.Through, max(q.Limit, len(chunk.Fingerprints)+1)
	if number == 0 {
		q.Through = r.lastKey
	}
	slices.Sort(chunk.Fingerprints)
	r.walk, r.after, r.chunk, r.copied = s.shape.rows.Walk(q), q.Through, number, chunk.Fingerprints
	return nil
}
