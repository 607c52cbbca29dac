package poll

import (
	"context"
	"fmt"
	"time"

	"cdc/internal/scan"
	"cdc/poll/internal/ledger"
)

// recentRows is how many of the newest rows are cheap enough to read again in every --once run.
const recentRows = 2000

// tail follows a table by its cursor.
type tail struct {
	env    *environment
	shape  *shape
	state  *state
	memory *memory
	sender *sender

	direction directionCheck
	settler   settler

	mark string // the database's change mark at the last poll
}

func newTail(env *environment, sender *sender) *tail {
	shape, state := sender.shape, sender.state
	return &tail{
		env: env, shape: shape, state: state, memory: sender.memory, sender: sender,
		direction: directionCheck{env: env, shape: shape, state: state, sender: sender},
		settler:   settler{env: env, shape: shape, window: &state.Window, sender: sender},
	}
}

// outcome is how a poll ended.
type outcome struct {
	unfinished bool   // its time ran out
	wentBack   string // why the whole table must be read again
}

// poll is one look for changes. Reading spans again and reading new rows each get the whole slice of time, so neither starves the other.
func (t *tail) poll(ctx context.Context, slice timeSlice, wholeOpenRange bool) (outcome, error) {
	now, err := t.env.surveyor(t.shape).survey(ctx, &t.state.Window)
	if err != nil {
		return outcome{}, err
	}
	t.state.CloseFillingIfOld(t.env.rules.overlap, time.Now())
	if cause, err := t.direction.check(ctx, now); cause != "" || err != nil {
		return outcome{wentBack: cause}, err
	}
	if err := t.direction.findStragglers(ctx); err != nil {
		return outcome{}, err
	}
	settled, err := t.settler.settle(ctx, now, slice.deadline())
	if err != nil {
		return outcome{}, err
	}
	if err := t.rereadRecent(ctx, now, wholeOpenRange); err != nil {
		return outcome{}, err
	}
	caughtUp, err := t.readNew(ctx, now, slice.deadline())
	if caughtUp {
		err = t.readAhead(ctx, now)
	}
	return outcome{unfinished: !settled || !caughtUp}, err
}

// rereadRecent looks at the newest rows before their span is due.
//
// A late row is certain to be found when its span is read again, after --overlap. That can be a long wait, so three cases look early:
//   - a --once run, because the next run may be hours away;
//   - a question from cdc verify, which needs the whole open range;
//   - SQLite, when the file has changed but the highest cursor has not: the
//     write probably has the same cursor as the row that we delivered last.
func (t *tail) rereadRecent(ctx context.Context, now top, whole bool) error {
	rows, spans, head := t.shape.rows, t.state.Spans, t.state.Head
	written := t.mark != t.env.changeMark
	t.mark = t.env.changeMark
	if len(spans) == 0 || spans[len(spans)-1].Copied {
		return nil
	}
	q := scan.Query{Order: rows.ByCursor, After: t.state.Floor, Through: head, Limit: t.env.rules.pageSize}
	if spans[0].Copied {
		q.After = spans[0].Top
	}
	switch {
	case whole:
		return t.sender.walkRows(ctx, q, t.sender.offerAgain)
	case t.env.rules.once:
	case t.env.engine.traits().hidesItsWriter && written && now.newest != nil && t.shape.compare(now.newest[0], head[0]) == 0:
		q.Equal = head[:1]
	default:
		return nil
	}
	bound := q
	bound.Offset = recentRows
	older, err := rows.Last(ctx, bound)
	if err != nil {
		return err
	}
	if older != nil {
		q.After = older
	}
	return t.sender.walkRows(ctx, q, t.sender.offerAgain)
}

// withinGoal keeps a --once run that was paused or cut off from chasing rows written since it began.
func (t *tail) withinGoal(through scan.Position) scan.Position {
	if goal := t.memory.goal; goal != nil && through != nil && t.shape.compare(through[0], goal[0]) >= 0 {
		return goal
	}
	return through
}

// readNew delivers the rows between the head and the ceiling.
func (t *tail) readNew(ctx context.Context, now top, deadline time.Time) (done bool, err error) {
	if t.env.rules.once && t.memory.goal == nil {
		t.memory.goal = now.highest
	}
	if now.newest == nil || scan.SamePosition(now.newest, t.state.Head) {
		return true, nil
	}
	rows := t.shape.rows
	q := scan.Query{Order: rows.ByCursor, After: t.state.Head, Through: t.withinGoal(now.newest), Limit: t.env.rules.pageSize}
	return t.sender.walk(ctx, rows.Walk(q), deadline, t.takeNew)
}

func (t *tail) takeNew(page *scan.Page) error {
	rows, state := t.shape.rows, t.state
	// A pause within the page would leave rows beyond the head with entries that a span's settling removes.
	if err := t.env.outbox.pauseIfFull(); err != nil {
		return err
	}
	if err := page.EachRow(func(row scan.Row) error { return t.sender.offerNew(row, state.Filling) }); err != nil {
		return err
	}
	state.Advance(page.Last().PositionIn(rows.ByCursor), time.Now())
	for i := max(page.Len()-landmarksKept, 0); i < page.Len(); i++ {
		state.addLandmark(t.shape, page.Row(i), t.sender.fingerprint(page.Row(i)))
	}
	state.Shown = t.shape.shownPosition(page.Last())
	return nil
}

// readAhead delivers the rows above the ceiling. A write can land anywhere among them, so all are read each time;
// if they are many, only once in an overlap, and in between those beyond the highest.
func (t *tail) readAhead(ctx context.Context, now top) error {
	known, rules := &t.state.Ahead, t.env.rules
	if scan.SamePosition(now.highest, now.newest) {
		*known = ahead{}
		return nil
	}
	q := scan.Query{Order: t.shape.rows.ByCursor, After: t.state.Head, Through: t.withinGoal(now.highest), Limit: rules.pageSize}
	whole := !known.Many || rules.once || elapsed(&known.ReadAt, rules.overlap)
	if !whole {
		q.After = known.Top
	}
	count := 0
	err := t.sender.walkRows(ctx, q, func(row scan.Row) error {
		count++
		return t.sender.offerNew(row, ledger.SpanAhead)
	})
	if err != nil {
		return err
	}
	known.Top = q.Through
	if !whole {
		return nil
	}
	wereMany := known.Many
	if known.Many = count > recentRows; known.Many {
		known.ReadAt = time.Now()
	}
	if known.Many && !wereMany {
		t.warnOfAhead()
	}
	return nil
}

func (t *tail) warnOfAhead() {
	cause := "ahead of the source's clock"
	if t.env.engine.traits().mixesKinds {
		cause += ", or of another type or spelling than the rest"
	}
	t.env.warnings.Once(fmt.Sprintf("over %d rows of %s have a cursor that is %s; none is missed, but they are read again and again", recentRows, t.shape.name(), cause),
		"stamp "+t.shape.method.cursor+" with the time in UTC, in one form")
}
