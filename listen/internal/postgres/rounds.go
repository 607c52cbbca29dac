package postgres

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"cdc/internal/pg"
	"cdc/listen/internal/txn"
)

// Tables are copied in rounds. A round makes a temporary slot, whose snapshot shows the database at a position L,
// and follows the real slot up to L; the first round of an epoch just starts there. Changes to tables not yet begun
// are dropped. Then it copies on from where the last round stopped, as of L. So every row, old or new, stands at L.
//
// Nothing is followed while rows are copied. So a round beside a live stream is short, and the next brings the other tables up to date.
const (
	shortestRound = time.Second
	longestRound  = 5 * time.Second
	roundShare    = 3 // times what it took to get to the first row

	farFromSnapshot = 16 << 20 // bytes of WAL that are followed before a snapshot is taken, rather than while it is open
)

// errPostponed ends a round that would keep the other tables waiting for someone else's transaction.
var errPostponed = errors.New("the copy is postponed")

// errRoundOver ends a round whose time is up.
var errRoundOver = errors.New("the round is over")

// rounds makes the copies and the repairs that the state has.
type rounds struct {
	follower *follower
	tables   *txn.Tables
	filter   *txn.Filter
	allow    txn.Allow

	patience  time.Duration  // with open transactions, before a round is postponed
	blockers  []pg.OpenWrite // for which one was
	notBefore time.Time
}

func (r *rounds) due() bool {
	f := r.follower
	if f.recorder.Restart() != "" || len(f.state.Repairs) > 0 {
		return true
	}
	unfinished := slices.DeleteFunc(slices.Clone(f.state.Copies), func(progress *txn.Copy) bool { return progress.Done })
	if len(unfinished) == 0 || !f.recorder.Once {
		return f.state.Copies != nil
	}
	// A table that this run has copied is as new as --once promises. If it keeps needing copies, the run must still end.
	return slices.ContainsFunc(unfinished, func(progress *txn.Copy) bool {
		return progress.Started || progress.Reason == txn.Requested || !f.source.copied[progress.Table]
	})
}

// mayBegin reports whether a round is due, and what the last one was postponed for has ended.
func (r *rounds) mayBegin(ctx context.Context) bool {
	if !r.due() || r.follower.state.StopAt != 0 || time.Now().Before(r.notBefore) {
		return false
	}
	if r.blockers == nil {
		return true
	}
	open, _ := r.follower.session.OpenWrites(ctx) // the round will meet the same error
	r.blockers = slices.DeleteFunc(r.blockers, func(blocker pg.OpenWrite) bool {
		return !slices.ContainsFunc(open, func(write pg.OpenWrite) bool { return write.XID == blocker.XID })
	})
	if len(r.blockers) > 0 {
		r.notBefore = time.Now().Add(3 * pg.Tick)
		return false
	}
	r.blockers = nil
	return true
}

// mayPostpone reports whether there is a stream to go back to. A --once run has nothing better to do than wait.
func (r *rounds) mayPostpone() bool {
	return !r.follower.recorder.Once && r.follower.recorder.Restart() == ""
}

func (r *rounds) run(ctx context.Context) error {
	err := r.round(ctx)
	if errors.Is(err, errPostponed) || errors.Is(err, errRoundOver) {
		return nil
	}
	return err
}

func (r *rounds) round(ctx context.Context) error {
	f := r.follower
	f.writer.ReportCopies(nil)
	if err := f.writer.CheckRoom(); err != nil {
		return err
	}
	if f.recorder.Restart() == "" && !f.state.Snapshotting() && f.writer.Position()+farFromSnapshot < f.slot.walEnd() {
		if err := f.follow(ctx, goal{at: f.slot.walEnd()}); err != nil {
			return err
		}
	}

	began, work := time.Now(), r.plan()
	wire, err := f.session.OpenWire(ctx, true, f.source.relayWarning)
	if err != nil {
		return err
	}
	defer wire.Close()
	point, err := r.takeSnapshot(ctx, wire)
	if err != nil {
		return err
	}
	if err := f.lookout.look(ctx); err != nil {
		return err
	}
	if f.recorder.Restart() != "" {
		err = r.beginEpoch(ctx, point)
	} else {
		err = f.follow(ctx, goal{at: point, exact: true})
	}
	if err != nil {
		return err
	}
	f.writer.Advance(point)

	clock := &roundClock{since: began, bounded: slices.ContainsFunc(work.copies, func(progress *txn.Copy) bool { return progress.Reason != "" })}
	if f.slot.server.InRecovery {
		clock.bounded = false // each snapshot waits for the primary, which may be idle
	}
	if err := r.serve(ctx, wire, work, clock); err != nil {
		return err
	}
	return r.finish(ctx)
}

// work is what was due before a round's snapshot, with each table as it was then.
// What falls due later, such as a table that joins the publication, has changes that neither this snapshot nor the slot may hold.
type work struct {
	copies  []*txn.Copy
	repairs []*txn.Repair
	views   map[txn.ID]*txn.View
}

func (r *rounds) plan() work {
	state, watch := r.follower.state, r.follower.watch
	planned := work{repairs: slices.Clone(state.Repairs), views: map[txn.ID]*txn.View{}}
	for _, progress := range state.Copies {
		if !progress.Done {
			planned.copies = append(planned.copies, progress)
			planned.views[progress.Table] = watch.Latest(progress.Table)
		}
	}
	for _, repair := range planned.repairs {
		planned.views[repair.Table] = watch.Latest(repair.Table)
	}
	// A small table that is suspended need not wait for the end of a large one's copy.
	if !state.Snapshotting() {
		slices.SortStableFunc(planned.copies, func(a, b *txn.Copy) int { return cmp.Compare(a.Expected-a.Rows, b.Expected-b.Rows) })
	}
	displaced := slices.DeleteFunc(slices.Clone(planned.copies), func(progress *txn.Copy) bool { return !progress.Displaced })
	planned.copies = append(slices.DeleteFunc(planned.copies, func(progress *txn.Copy) bool { return progress.Displaced }), displaced...)
	return planned
}

func (r *rounds) serve(ctx context.Context, wire *pg.Wire, planned work, clock *roundClock) error {
	state := r.follower.state
	ahead := &readAhead{rounds: r, planned: planned, started: map[*txn.Copy]*wholeTable{}}
	if jobs := r.follower.recorder.Settings().Jobs; jobs > 1 && len(planned.copies) > 0 {
		crew, err := r.newCrew(ctx, wire, jobs)
		if err != nil {
			return err
		}
		defer crew.close()
		ahead.crew = crew
	}
	ctx, endReadings := context.WithCancel(ctx)
	defer endReadings()

	for _, repair := range planned.repairs {
		if reader := r.readerOf(wire, planned, repair.Table); reader != nil && slices.Contains(state.Repairs, repair) {
			if err := r.postponeIfLocked(reader.explain(ctx, r.repair(ctx, reader, repair))); err != nil {
				return err
			}
		}
	}
	for turn, progress := range planned.copies {
		if reader := r.readerOf(wire, planned, progress.Table); reader != nil && state.CopyOf(progress.Table) == progress {
			err := r.postponeIfLocked(reader.explain(ctx, r.copy(ctx, reader, ahead, turn, clock)))
			if progress.Done {
				r.follower.source.copied[progress.Table] = true
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// readerOf returns nil unless the looks before and after the snapshot agree on the table, which proves how the snapshot has it.
func (r *rounds) readerOf(wire *pg.Wire, planned work, id txn.ID) *tableReader {
	f := r.follower
	view, table := f.watch.Settled(id), f.lookout.survey.byOID[oidOf(id)]
	if view == nil || table == nil || !view.Same(planned.views[id]) {
		return nil
	}
	return &tableReader{wire: wire, slot: f.slot, filter: r.filter, table: table, view: view, impatient: r.mayPostpone()}
}

// postponeIfLocked lets the other tables go on while a migration has one locked. The next round waits for that migration.
func (r *rounds) postponeIfLocked(err error) error {
	if pg.Code(err) != lockNotAvailable {
		return err
	}
	r.notBefore = time.Now().Add(shortestRound)
	return cmp.Or(r.follower.writer.Commit(), errPostponed)
}

// finish forgets the copies that are whole. Those of an epoch's snapshot stay until the last, so that a table which has joined meanwhile is copied too.
func (r *rounds) finish(ctx context.Context) error {
	f := r.follower
	f.writer.ReportCopies(nil)
	if err := f.writer.Commit(); err != nil {
		return err
	}
	if f.state.Snapshotting() {
		if err := f.lookout.look(ctx); err != nil || f.state.StopAt != 0 {
			return err
		}
	}
	f.state.DropCopies(func(*txn.Copy) bool { return false })
	return f.writer.Commit()
}

// roundClock bounds the time for which a round keeps the other tables waiting.
type roundClock struct {
	bounded bool
	since   time.Time
	endsAt  time.Time // zero until the first row
}

// over is asked between rows. The time runs from the first asking, so that every round gets somewhere, however slow its start.
func (c *roundClock) over() bool {
	if c.endsAt.IsZero() {
		c.endsAt = time.Now().Add(min(max(roundShare*time.Since(c.since), shortestRound), longestRound))
	}
	return c.bounded && time.Now().After(c.endsAt)
}
