package poll

import (
	"context"
	"fmt"
	"time"

	"cdc/internal/sqldb"
)

// view is the top of the table at one moment.
type view struct {
	highest position // of any row
	ceiling []byte   // nil if there is none
	newest  position // the highest that is not above the ceiling
}

// survey reads the clock after the highest row, so that only a row that is truly dated ahead lies above it.
func (p *poller) survey(ctx context.Context) (v view, err error) {
	if v.highest, err = p.last(ctx, query{order: p.shape.byCursor}); err != nil || v.highest == nil {
		return v, err
	}
	if v.ceiling, err = p.epochCeiling(ctx, v.highest[0]); v.ceiling == nil && err == nil {
		v.ceiling, err = p.engine.ceiling(ctx, p.session, v.highest[0], []position{p.state.Floor, p.state.Head})
	}
	if err != nil {
		return v, err
	}
	if v.newest = v.highest; v.ceiling != nil && p.compare(v.highest[0], v.ceiling) > 0 {
		v.newest, err = p.last(ctx, query{order: p.shape.byCursor, ceiling: v.ceiling})
	}
	return v, err
}

// tick is one poll.
func (p *poller) tick(ctx context.Context) error {
	p.polledAt = time.Now()
	if err := p.refresh(ctx); err != nil {
		return err
	}
	if !p.shape.hasCursor() {
		return p.commit()
	}
	v, err := p.survey(ctx)
	if err != nil {
		return err
	}
	p.closeFilling()
	for _, step := range []func(context.Context, view) error{p.checkDirection, p.findStragglers, p.settle, p.glance, p.readNew} {
		if err := step(ctx, v); err != nil {
			return err
		}
	}
	return p.commit()
}

// keepUp is the part of a poll that can run in the middle of reading a span again.
func (p *poller) keepUp(ctx context.Context) error {
	v, err := p.survey(ctx)
	if err == nil {
		p.closeFilling()
		err = p.readNew(ctx, v)
	}
	if p.polledAt = time.Now(); err != nil {
		return err
	}
	return p.commit()
}

// closeFilling keeps spans short, so that a late row waits little longer than the overlap.
func (p *poller) closeFilling() {
	if last := p.filling(); last != nil && elapsed(&last.OpenedAt, p.overlap()/4) {
		p.state.Filling++
	}
}

func (p *poller) filling() *span {
	if spans := p.state.Spans; len(spans) > 0 && spans[len(spans)-1].Number == p.state.Filling {
		return spans[len(spans)-1]
	}
	return nil
}

// withinGoal keeps a --once run that was paused or cut off from chasing rows written since it began.
func (p *poller) withinGoal(through position) position {
	if goal := p.run.goal; goal != nil && through != nil && p.compare(through[0], goal[0]) >= 0 {
		return goal
	}
	return through
}

func (p *poller) readNew(ctx context.Context, v view) error {
	if p.recorder.Once && p.run.goal == nil {
		p.run.goal = v.highest
	}
	state := p.state
	if last := p.filling(); last != nil && last.Copied {
		state.Filling++
	}
	if v.newest != nil && !v.newest.equal(state.Head) {
		offerRows := eachRow(func(r row) error { return p.offer(r, state.Filling) })
		err := p.scan(ctx, query{order: p.shape.byCursor, after: state.Head, through: p.withinGoal(v.newest)}, nil, func(rows *page) error {
			// A pause within the page would leave rows beyond the head with entries that a span's settling removes.
			if err := p.pauseIfFull(); err != nil {
				return err
			}
			if err := offerRows(rows); err != nil {
				return err
			}
			state.Head, state.Given = rows.last().positionIn(p.shape.byCursor), false
			if p.filling() == nil {
				state.Spans = append(state.Spans, &span{Number: state.Filling, OpenedAt: time.Now()})
			}
			p.filling().Top, p.filling().SeenAt = state.Head, time.Now()
			for i := max(rows.len()-landmarksKept, 0); i < rows.len(); i++ {
				p.addLandmark(rows.row(i))
			}
			state.Shown = p.shape.table.Position(rows.last())
			return nil
		})
		if err != nil {
			return err
		}
	}
	return p.readAhead(ctx, v)
}

// readAhead delivers the rows above the ceiling. A write can land anywhere among them, so all are read each time;
// if they are many, only once in an overlap, and in between those beyond the highest.
func (p *poller) readAhead(ctx context.Context, v view) error {
	state := &p.state.Ahead
	if v.highest.equal(v.newest) {
		*state = ahead{}
		return nil
	}
	q := query{order: p.shape.byCursor, after: p.state.Head, through: p.withinGoal(v.highest)}
	whole := !state.Many || p.recorder.Once || elapsed(&state.ReadAt, p.overlap())
	if !whole {
		q.after = state.Top
	}
	count := 0
	err := p.scan(ctx, q, nil, eachRow(func(r row) error {
		count++
		return p.offer(r, spanAhead)
	}))
	if state.Top = q.through; err != nil || !whole {
		return err
	}
	many := count > recentRows
	if many && !state.Many {
		p.warnOfAhead()
	}
	if state.Many = many; many {
		state.ReadAt = time.Now()
	}
	return nil
}

func (p *poller) warnOfAhead() {
	cause := "ahead of the source's clock"
	if p.db.Driver == sqldb.SQLite {
		cause += ", or of another type or spelling than the rest"
	}
	p.warnOnce(fmt.Sprintf("over %d rows of %s have a cursor that is %s; none is missed, but they are read again and again", recentRows, p.shape.name(), cause),
		"stamp "+p.settings.Cursor+" with the time in UTC, in one form")
}
