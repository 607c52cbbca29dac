package postgres

import (
	"context"
	"errors"
	"time"

	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/pgoutput"
	"cdc/listen/internal/txn"
)

// behindBy is how many bytes of WAL make a backlog.
const behindBy = 1 << 20

// recording puts the steps of either route into the journal.
type recording struct {
	ctx      context.Context //nolint:containedctx // it lives for one call of follow
	follower *follower
	writer   *txn.Writer
	reader   *pgoutput.Reader
	goal     goal

	reached    uint64 // the server has sent all that commits before this
	leaving    bool   // goal.until has held
	hasChange  bool   // the open transaction has
	choresDue  time.Time
	generation int // of the watch, when the reader's tables were described
}

func newRecording(ctx context.Context, f *follower, goal goal) *recording {
	reader := pgoutput.NewReader(f.describer.catalog, func(described pgoutput.Relation, tx pg.Begin) (*pgoutput.Table, error) {
		return f.describer.describe(ctx, described, tx)
	})
	f.describer.catalog.Published = func() []pgoutput.Relation { return f.lookout.survey.relations() }
	reader.Prefixes = pgoutput.NewPrefixes(f.recorder.Settings().Messages)
	return &recording{ctx: ctx, follower: f, writer: f.writer, reader: reader, goal: goal, reached: f.writer.Position()}
}

// end is the position at which the recording is to end, or zero.
func (r *recording) end() uint64 {
	if stopAt := r.follower.state.StopAt; stopAt != 0 {
		return stopAt
	}
	return r.goal.at
}

func (r *recording) ended() bool {
	end := r.end()
	return end != 0 && r.reached >= end || r.leaving && !r.reader.InTransaction
}

// read records until the goal, the end of a call or an error. It runs the route's chores about ten times a second, and
// keepalive, which may be nil, at each of those. All that is whole is committed when it returns.
func (r *recording) read(wire *pg.Wire, chores, keepalive func() error) error {
	r.choresDue = time.Now().Add(pg.Tick)
	wire.SetDeadline(r.choresDue)
	err := r.checkRoom()
	for step := pgoutput.Nothing; err == nil && step != pgoutput.Done && !r.ended(); {
		if generation := r.follower.watch.Generation(); generation != r.generation {
			r.generation = generation
			r.reader.Forget()
		}
		if step, err = r.reader.Next(wire); err != nil {
			break
		}
		switch step {
		case pgoutput.Begin:
			err = r.beginTransaction()
		case pgoutput.Event:
			err = r.addEvent()
		case pgoutput.Commit:
			err = r.endTransaction()
			wire.SetDeadline(r.wakeAt())
		case pgoutput.Keepalive:
			err = r.reach(r.reader.LSN)
			if err == nil && keepalive != nil {
				err = keepalive()
			}
		case pgoutput.Idle:
			err = r.idle(chores)
			wire.SetDeadline(r.wakeAt())
		}
	}
	if failed := r.writer.Stop(); failed != nil {
		return failed
	}
	if errors.Is(err, pgoutput.ErrNotSpooled) {
		r.follower.source.wholeOnly = true
		return fault.Transient("%w", err)
	}
	return r.follower.explain(r.ctx, err)
}

func (r *recording) behind() bool { return r.reached+behindBy < r.follower.slot.walEnd() }

func (r *recording) wakeAt() time.Time {
	if due := r.writer.CommitDue(r.behind()); r.writer.Unstored() && due.Before(r.choresDue) {
		return due
	}
	return r.choresDue
}

func (r *recording) idle(chores func() error) error {
	if err := r.writer.CommitIfDue(r.behind()); err != nil {
		return err
	}
	if time.Now().Before(r.choresDue) {
		return nil
	}
	defer func() { r.choresDue = time.Now().Add(pg.Tick) }()
	if err := r.ctx.Err(); err != nil {
		return err
	}
	f := r.follower
	f.reportProgress(r.reached)
	if err := chores(); err != nil {
		return err
	}
	if err := f.lookout.lookIfDue(r.ctx); err != nil {
		return err
	}
	if r.goal.exact {
		return nil // a snapshot is open, and would be older than any request that was taken now
	}
	if err := f.inbox.check(r.ctx, r.reached); err != nil {
		return err
	}
	// On an idle server the stream stands at the position of a new look already.
	if err := r.pass(); err != nil {
		return err
	}
	r.leaving = r.goal.until != nil && r.goal.until(r.ctx)
	return nil
}

// reach takes in a position up to which the server has nothing more.
func (r *recording) reach(lsn uint64) error {
	if r.reader.InTransaction {
		return nil
	}
	r.reached = max(r.reached, lsn)
	// Short of a stop the journal keeps to its last transaction, since the change of the publication may lie anywhere after it.
	if r.follower.state.StopAt == 0 {
		r.writer.Advance(r.withinGoal(lsn))
	}
	return r.pass()
}

// pass brings into force the looks at the catalog that the stream has passed.
func (r *recording) pass() error {
	if r.reader.InTransaction {
		return nil
	}
	return r.follower.watch.Pass(r.withinGoal(r.reached))
}

func (r *recording) withinGoal(lsn uint64) uint64 {
	if r.goal.exact {
		return min(lsn, r.goal.at)
	}
	return lsn
}

func (r *recording) checkRoom() error {
	if r.ended() {
		return nil
	}
	return r.writer.CheckRoom()
}

func (r *recording) beginTransaction() error {
	r.reached, r.hasChange = max(r.reached, r.reader.Begin.CommitLSN), false
	err := r.follower.watch.Pass(r.withinGoal(r.reached))
	tx := r.reader.Transaction()
	tx.PriorEnd = r.follower.mark.LastEnd
	r.writer.Begin(tx)
	return err
}

func (r *recording) addEvent() error {
	table, event := r.reader.Table, &r.reader.Event
	if event.Message != nil {
		r.hasChange = r.hasChange || event.Message.Transactional // the other kind has no commit that a later run could look for
		return r.writer.Add("", event)
	}
	r.hasChange = true
	if event.Table == nil || r.writer.Resent() {
		return nil
	}
	if admitted, err := r.follower.describer.admit(r.ctx, table, event, r.reader.Begin); !admitted {
		return err
	}
	return r.writer.Add(txn.ID(table.Identity), event)
}

func (r *recording) endTransaction() error {
	endLSN, isNews := r.reader.LSN, r.hasChange && !r.writer.Resent()
	if err := r.writer.End(endLSN); err != nil {
		return err
	}
	if isNews {
		r.follower.mark.Last, r.follower.mark.LastEnd = r.reader.Begin, endLSN
	}
	r.reached = max(r.reached, endLSN)
	if err := r.pass(); err != nil {
		return err
	}
	return r.checkRoom()
}
