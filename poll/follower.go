package poll

import (
	"context"
	"fmt"
	"time"

	"cdc/codec"
	"cdc/internal/console"
	"cdc/internal/scan"
	"cdc/internal/sqldb"
)

// environment is what the tables of one attempt share.
type environment struct {
	rules    policy
	session  *scan.Session
	engine   engine
	finder   *finder
	outbox   *outbox
	advice   advisor
	warnings *console.Warnings

	// These are renewed in each round.
	clock       clock
	changeMark  string
	markedAt    time.Time
	totalWeight float64 // see pace.weight
}

func (e *environment) surveyor(of *shape) surveyor { return surveyor{of, e.engine, &e.clock} }

// readChangeMark is of use to a mirror that keeps its own pace, and wherever a write can hide behind the highest cursor.
func (e *environment) readChangeMark(ctx context.Context) (err error) {
	if e.rules.mirror && e.rules.reconcile == nil || e.engine.traits().hidesItsWriter {
		e.markedAt = time.Now()
		e.changeMark, err = e.engine.changeMark(ctx)
	}
	return err
}

// follower takes one table through its phases.
type follower struct {
	env    *environment
	name   sqldb.Name
	state  *state
	memory *memory
	health health

	// These are made anew whenever the table's shape or its book changes. All are nil while it cannot be read.
	shape      *shape
	sender     *sender
	copier     *copier
	reconciler *reconciler
	tail       *tail // nil without a cursor

	wantsPoll      bool // it is not to wait for the interval
	wantsOpenRange bool // that poll is to read the whole open range again
	isBehind       bool // the last poll ran out of time
	pollBegan      time.Time
	polledAt       time.Time // when the last poll began that ran to its end
	markAtStart    string    // the database's change mark from before the copy or the reconcile under way
}

// assemble makes the parts that work on the table.
func (f *follower) assemble(shape *shape) {
	f.shape, f.name = shape, shape.fullName()
	f.sender = newSender(shape, f.state, f.memory, f.env.outbox)
	f.copier = &copier{env: f.env, shape: shape, state: f.state, sender: f.sender}
	f.reconciler = &reconciler{env: f.env, shape: shape, sender: f.sender}
	f.tail = nil
	if shape.hasCursor() {
		f.tail = newTail(f.env, f.sender)
	}
	f.wantsPoll, f.markAtStart = true, ""
}

// isBusy reports whether the table has work that does not wait for the next poll.
func (f *follower) isBusy() bool {
	return f.state.phase() != following || f.wantsPoll || f.memory.comparison != nil || f.state.Complete && f.memory.pace.isDemanded()
}

// takeTurn does the work of the table's phase, or a slice of it.
func (f *follower) takeTurn(ctx context.Context, slice timeSlice) error {
	if !f.shape.hasKey() && f.state.phase() != following {
		return f.copyKeyless(ctx)
	}
	switch f.state.phase() {
	case planning:
		if err := f.planCopy(ctx); err != nil {
			return err
		}
		return f.copy(ctx, slice)
	case copying:
		return f.copy(ctx, slice)
	}
	return f.follow(ctx, slice)
}

func (f *follower) planCopy(ctx context.Context) error {
	began := time.Now()
	if err := f.copier.plan(ctx); err != nil {
		return err
	}
	f.memory.goal, f.memory.comparison, f.memory.copyBegan, f.markAtStart = nil, nil, began, f.env.changeMark
	if f.state.Mirror == nil || !f.state.Copy.Snapshot {
		return nil
	}
	f.state.Copy.Bracketed = true
	return f.beginBracket()
}

func (f *follower) copy(ctx context.Context, slice timeSlice) error {
	if done, err := f.copier.copyRows(ctx, slice.deadline()); !done {
		return err
	}
	state, plan := f.state, f.state.Copy
	state.Copy, state.ReconciledAt, f.wantsPoll = nil, time.Time{}, true
	f.memory.copiedRows = new(plan.Rows)
	if !plan.Outdated {
		state.Stale = ""
	}
	// A copy into an empty ledger is as good as a reconcile that began with it. Any other must be followed by one, to find what is gone.
	if plan.Again || plan.Outdated {
		f.memory.pace.demand()
	} else if state.Complete {
		state.ReconciledAt = time.Now()
		f.memory.pace.finish(f.memory.copyBegan, 0, f.markAtStart)
	}
	if plan.Bracketed && f.env.rules.mirror {
		return f.notify(codec.CopyEnd)
	}
	return nil
}

func (f *follower) copyKeyless(ctx context.Context) error {
	if err := f.env.outbox.pauseIfFull(); err != nil {
		return err
	}
	began := time.Now()
	// The table is tried first, so that one that stays unreadable does not add notices at every try.
	if _, err := f.shape.rows.Finds(ctx, ""); err != nil {
		return err
	}
	if err := f.beginBracket(); err != nil {
		return err
	}
	sum, err := copyKeyless(ctx, f.sender)
	if err != nil {
		return err
	}
	f.state.Owed, f.state.Mirror.Digest, f.memory.copiedRows = nil, sum, new(sum.Rows)
	f.finishComparison(began, time.Since(began), f.env.changeMark)
	return f.notify(codec.CopyEnd)
}

func (f *follower) follow(ctx context.Context, slice timeSlice) error {
	polls := f.wantsPoll
	if polls {
		if err := f.poll(ctx, slice); err != nil || f.state.phase() != following {
			return err
		}
	}
	switch {
	case f.memory.comparison == nil && !f.isComparisonDue(polls):
		return nil
	case f.memory.comparison == nil && f.isKnownUnchanged():
		f.memory.pace.comparedAt = f.env.markedAt
		return nil
	case f.shape.hasKey():
		return f.reconcile(ctx, slice)
	}
	return f.compareKeyless(ctx)
}

func (f *follower) poll(ctx context.Context, slice timeSlice) (err error) {
	f.pollBegan = time.Now()
	var result outcome
	if f.tail != nil {
		if result, err = f.tail.poll(ctx, slice, f.wantsOpenRange); err != nil {
			return err
		}
	}
	if result.wentBack != "" {
		console.Warn(fmt.Sprintf("reading all of %s again: %s", f.shape.name(), result.wentBack))
		f.state.Owed = &copyOrder{Again: true, Reason: result.wentBack}
		return f.planCopy(ctx)
	}
	f.wantsPoll, f.isBehind, f.wantsOpenRange = result.unfinished, result.unfinished, false
	if !result.unfinished {
		f.polledAt = f.pollBegan
	}
	return nil
}

func (f *follower) isComparisonDue(polls bool) bool {
	rules, pace := f.env.rules, &f.memory.pace
	switch {
	case !f.state.Complete:
		return false
	case pace.isDemanded():
		return true
	case !polls || rules.once && !pace.comparedAt.IsZero():
		return false
	case rules.reconcile != nil:
		return elapsed(&f.state.ReconciledAt, time.Duration(*rules.reconcile))
	}
	return pace.isRested(f.env.totalWeight) || f.isKnownUnchanged()
}

// isKnownUnchanged reports whether nothing has been written to the database since a mirror's last comparison began.
// A view, a foreign table and a policy can show other rows without a write.
func (f *follower) isKnownUnchanged() bool {
	seen, pace := f.shape.look, &f.memory.pace
	if f.env.rules.reconcile != nil || seen.table.View || seen.foreign || seen.filtered || f.env.markedAt.Before(pace.neededFrom) {
		return false
	}
	return pace.mark != "" && pace.mark == f.env.changeMark
}

func (f *follower) reconcile(ctx context.Context, slice timeSlice) (err error) {
	resumed := time.Now()
	if f.memory.comparison == nil {
		if f.memory.comparison, err = f.reconciler.begin(ctx); err != nil {
			return err
		}
		f.markAtStart = f.env.changeMark
	}
	c := f.memory.comparison
	done, err := f.reconciler.run(ctx, c, slice.deadline())
	c.cost += time.Since(resumed)
	if done {
		f.finishComparison(c.startedAt, c.cost, f.markAtStart)
	}
	return err
}

func (f *follower) compareKeyless(ctx context.Context) error {
	began := time.Now()
	sum, err := readKeyless(ctx, f.sender, nil)
	if err != nil {
		return err
	}
	if sum != f.state.Mirror.Digest {
		return f.mirrorAgain("it has no key, and its rows have changed")
	}
	f.finishComparison(began, time.Since(began), f.env.changeMark)
	return nil
}

func (f *follower) finishComparison(began time.Time, cost time.Duration, mark string) {
	f.memory.comparison, f.state.Stale = nil, ""
	f.memory.pace.finish(began, cost, mark)
	// A mirror that keeps its own pace compares in every run. Storing the time would only cost it a commit at every poll.
	if f.env.rules.reconcile != nil {
		f.state.ReconciledAt = began
	}
}

// compareSoon has the whole table compared, whatever its pace, after something that may have changed its rows unseen.
func (f *follower) compareSoon() {
	f.memory.comparison, f.memory.pace.mark, f.state.ReconciledAt = nil, "", time.Time{}
	f.memory.pace.demand()
	if f.state.Copy != nil {
		f.state.Copy.Outdated = true
	}
}
