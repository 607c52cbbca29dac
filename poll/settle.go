package poll

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"cdc/internal/console"
	"cdc/internal/sqldb"
)

// longTransaction is how long a transaction may keep a span open before it earns a warning, and how often that is repeated.
const longTransaction = time.Hour

// settle reads each span again once nothing more can commit into it, and raises the floor past it.
func (p *poller) settle(ctx context.Context, v view) error {
	// A span that grows during a long reading waits for the next poll, which first looks at the catalog and at the highest key.
	state, filling := p.state, p.state.Filling
	ripe := func(i int) bool {
		return i < len(state.Spans) && state.Spans[i].Number < filling && p.due(state.Spans[i])
	}
	for ripe(0) {
		first := state.Spans[0]
		justListed := first.ListedAt.IsZero()
		for justListed && !first.Copied && ripe(1) {
			p.merge(0)
		}
		if err := p.updateWriters(ctx, first); err != nil {
			return err
		}
		if len(first.Writers) > 0 && justListed && !p.recorder.Once {
			return nil // most will be gone at the next poll
		}
		if len(first.Writers) > 0 || p.mayTie(first, v) {
			return p.rereadHeld(ctx)
		}
		if err := p.reread(ctx, 0); err != nil {
			return err
		}
		if state.Floor, state.Spans = first.Top, state.Spans[1:]; first.Copied {
			p.ledger.removeChunks()
		}
		if err := p.forget(ctx, first.Number); err != nil {
			return err
		}
	}
	return nil
}

func (p *poller) due(s *span) bool { return elapsed(&s.SeenAt, p.overlap()) }

// merge joins the span after the ith to it.
func (p *poller) merge(i int) {
	kept, next := p.state.Spans[i], p.state.Spans[i+1]
	kept.Number, kept.Top, kept.SeenAt, kept.Reread = next.Number, next.Top, next.SeenAt, kept.Reread && next.Reread
	p.state.Spans = slices.Delete(p.state.Spans, i+1, i+2)
}

// mayTie reports whether SQLite's one writer, which no reader can see, may still hold a row with the span's highest cursor.
// A higher cursor proves that it has finished.
func (p *poller) mayTie(s *span, v view) bool {
	return p.db.Driver == sqldb.SQLite && len(p.shape.byCursor) > 1 && (v.newest == nil || p.compare(v.newest[0], s.Top[0]) <= 0)
}

// updateWriters lists the open transactions for the first span, or strikes out those that have ended.
func (p *poller) updateWriters(ctx context.Context, s *span) error {
	if !s.ListedAt.IsZero() {
		// MySQL's answer costs a count of the span.
		if len(s.Writers) == 0 || p.db.Driver == sqldb.MySQL && s.Copied && !elapsed(&s.ListedAt, p.overlap()) {
			return nil
		}
		return p.strikeWriters(ctx, s)
	}
	open, err := p.engine.writers(ctx, p.session, p.spanQuery(0))
	if err != nil {
		return err
	}
	s.Writers, s.ListedAt = open, time.Now()
	for i := range open {
		open[i].SeenAt = s.ListedAt
	}
	// A busy server always has some, and a moment's wait spares the span a third reading.
	for try := 0; try < 3 && len(s.Writers) > 0 && err == nil && p.db.Driver == sqldb.Postgres; try++ {
		sleep(ctx, 10*time.Millisecond)
		err = p.strikeWriters(ctx, s)
	}
	return err
}

func (p *poller) strikeWriters(ctx context.Context, s *span) error {
	open, err := p.engine.writers(ctx, p.session, p.spanQuery(0))
	if err != nil {
		return err
	}
	among := func(writers []writer, w writer) bool {
		return slices.ContainsFunc(writers, func(other writer) bool { return other.ID == w.ID })
	}
	// A transaction that seems to have ended may have been prepared, under another name.
	mayBePrepared := slices.ContainsFunc(s.Writers, func(w writer) bool { return !w.Prepared && !among(open, w) })
	s.Writers = slices.DeleteFunc(s.Writers, func(w writer) bool { return !among(open, w) })
	for _, w := range open {
		if w.SeenAt = time.Now(); mayBePrepared && w.Prepared && !among(s.Writers, w) {
			s.Writers = append(s.Writers, w)
		}
	}
	if p.db.Driver == sqldb.MySQL && s.Copied {
		s.ListedAt = time.Now()
	}
	if len(s.Writers) > 0 && elapsed(&s.Writers[0].SeenAt, longTransaction) && elapsed(&s.WarnedAt, longTransaction) {
		s.WarnedAt = time.Now()
		p.warnOfWriter(s.Writers[0])
	}
	return nil
}

func (p *poller) warnOfWriter(w writer) {
	who, hint := strings.TrimSpace(w.User+" "+w.Application), "commit it or roll it back"
	if w.Pid != 0 {
		who, hint = fmt.Sprintf("pid %d, %s", w.Pid, who), fmt.Sprintf("to end it: SELECT pg_terminate_backend(%d);", w.Pid)
	}
	console.Warn(fmt.Sprintf("a transaction (%s) has been open for over %s; new rows of %s still arrive, but one that commits later than the overlap may wait for it",
		who, time.Since(w.SeenAt).Truncate(time.Minute), p.shape.name()), hint)
}

// rereadHeld reads once the spans that are due but cannot settle, so that one long transaction does not hold back the late rows of others.
// Those behind the first become one, and so stay few.
func (p *poller) rereadHeld(ctx context.Context) error {
	for i := 0; i < len(p.state.Spans) && p.due(p.state.Spans[i]); i++ {
		s := p.state.Spans[i]
		if s == p.filling() {
			p.state.Filling++
		}
		if !s.Reread {
			if err := p.reread(ctx, i); err != nil {
				return err
			}
			s.Reread = true
		}
		if i >= 2 {
			i--
			p.merge(i)
		}
	}
	return nil
}

func (p *poller) spanQuery(i int) query {
	s := p.state.Spans[i]
	if s.Copied {
		return query{order: p.shape.byKey, ceiling: s.Top[0]}
	}
	q := query{order: p.shape.byCursor, after: p.state.Floor, through: s.Top}
	if i > 0 {
		q.after = p.state.Spans[i-1].Top
	}
	return q
}

func (p *poller) reread(ctx context.Context, i int) error {
	q := p.spanQuery(i)
	var copied chunk
	visit := eachRow(func(r row) error { return p.offerAgain(r, copied.fingerprints) })
	if !p.state.Spans[i].Copied {
		return p.scan(ctx, q, p.keepUp, visit)
	}
	top, err := p.last(ctx, query{order: p.shape.byKey})
	if err != nil || top == nil {
		return err
	}
	if err := p.commit(); err != nil { // chunks are read from the file
		return err
	}
	for number := int64(0); ; q.after = q.through {
		if copied, number, err = p.ledger.chunkAfter(number); err != nil {
			return err
		}
		if q.through, q.limit = copied.through, max(p.settings.PageSize, len(copied.fingerprints)+1); number == 0 {
			q.through = top
		}
		slices.Sort(copied.fingerprints)
		if err := p.scan(ctx, q, p.keepUp, visit); err != nil || number == 0 {
			return err
		}
	}
}

// forget removes the entries that no open span needs.
func (p *poller) forget(ctx context.Context, settled uint64) (err error) {
	if p.state.Complete {
		return nil
	}
	for from := []byte{}; from != nil; {
		from, err = p.ledger.sweep(from, sweepEntries, func(key []byte, e entry) {
			if e.span <= settled {
				p.ledger.remove(key)
			}
		})
		if err == nil {
			err = p.endPage()
		}
		if err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
	}
	if err := p.commit(); err != nil {
		return err
	}
	return p.ledger.shrink()
}

// glance reads the newest rows again before their span is due, which only gets late rows out sooner.
// A --once run does, since the next may be far off. On SQLite a write that did not move the head probably ties with it.
func (p *poller) glance(ctx context.Context, v view) error {
	spans := p.state.Spans
	if len(spans) == 0 || spans[len(spans)-1].Copied {
		return nil
	}
	q := query{order: p.shape.byCursor, after: p.state.Floor, through: p.state.Head}
	if spans[0].Copied {
		q.after = spans[0].Top
	}
	if !p.recorder.Once {
		if p.db.Driver != sqldb.SQLite {
			return nil
		}
		before := p.fileVersion
		err := p.queryRow(ctx, statement{text: "PRAGMA data_version"}, &p.fileVersion)
		if err != nil || p.fileVersion == before || v.newest == nil || p.compare(v.newest[0], p.state.Head[0]) != 0 {
			return err
		}
		q.equal = p.state.Head[:1]
	}
	bound := q
	bound.offset = recentRows
	if older, err := p.last(ctx, bound); err != nil {
		return err
	} else if older != nil {
		q.after = older
	}
	return p.scan(ctx, q, nil, eachRow(func(r row) error { return p.offerAgain(r, nil) }))
}
