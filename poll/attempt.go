package poll

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"cdc/internal/capture"
	"cdc/internal/fault"
)

const (
	// A round gives its busy tables about one interval between them, within these bounds.
	shortestRound = 250 * time.Millisecond
	longestRound  = 2 * time.Second

	// requestCheck is how often an idle run looks for requests.
	requestCheck = 100 * time.Millisecond
	// oncePatience is how long a --once run goes on trying a table that fails for a passing reason.
	oncePatience = 30 * time.Second
)

// attempt is the work of one session, round after round.
type attempt struct {
	recorder *capture.Recorder
	env      *environment
	roster   *roster
	desk     *desk

	polledAt  time.Time
	reviewDue bool // the catalog is to be read before the interval has passed
	announced capture.State
}

// run goes on until ctx ends or, with --once, every table has caught up.
func (a *attempt) run(ctx context.Context) error {
	for {
		if err := a.round(ctx); err != nil {
			return err
		}
		if a.isBusy() {
			continue
		}
		a.env.outbox.store.header.Paused = 0
		if !a.env.rules.once {
			a.recorder.Update(func(report *capture.Report) {
				report.CaughtUp = true
				report.NoteProgress(time.Now())
			})
		}
		if more, err := a.rest(ctx); !more {
			return err
		}
	}
}

func (a *attempt) isBusy() bool {
	return a.reviewDue || slices.ContainsFunc(a.roster.followers, func(f *follower) bool { return f.health.trouble == nil && f.isBusy() })
}

func (a *attempt) round(ctx context.Context) error {
	hasNews, err := a.desk.collect()
	if err != nil {
		return err
	}
	pollDue := !a.env.rules.once && time.Since(a.polledAt) >= a.env.rules.interval
	if pollDue {
		a.polledAt = time.Now()
	}
	if pollDue || hasNews || a.reviewDue {
		if err := a.reviewCatalog(ctx); err != nil {
			return err
		}
	}
	a.env.clock.forget()
	a.env.totalWeight = 0
	for _, f := range a.roster.followers {
		f.wantsPoll = f.wantsPoll || pollDue
		a.env.totalWeight += f.memory.pace.weight()
	}
	a.announce()
	if err := a.desk.serve(ctx, a.isolate); err != nil {
		return err
	}
	if err := a.takeTurns(ctx); err != nil {
		return err
	}
	if err := a.env.outbox.commit(); err != nil {
		return err
	}
	a.announce()
	a.warnOfTrouble()
	return a.desk.answer(ctx, a.isolate)
}

func (a *attempt) reviewCatalog(ctx context.Context) error {
	a.reviewDue = false
	found, err := a.env.finder.find(ctx, a.roster.in.settings, a.roster.store.names())
	if err != nil {
		return err
	}
	v, err := a.roster.review(ctx, found)
	if errors.Is(err, errAltered) {
		return fault.Transient("%w", err)
	}
	if err != nil {
		return err
	}
	if len(v.suspects) > 0 {
		if err := a.recorder.Remember(a.roster.in.settings); err != nil {
			return err
		}
	}
	if err := a.roster.apply(v); err != nil {
		return err
	}
	return a.env.readChangeMark(ctx)
}

// takeTurns begins after the table that last filled the backlog, which would else take all the room each time.
func (a *attempt) takeTurns(ctx context.Context) error {
	all := a.roster.followers
	next := 1 + slices.IndexFunc(all, func(f *follower) bool { return f.state.Book+1 == a.env.outbox.store.header.Paused })
	slice := a.slice()
	for _, f := range slices.Concat(all[next:], all[:next]) {
		if f.shape == nil || !f.isBusy() || !f.health.mayTry() {
			continue
		}
		if err := a.isolate(ctx, f, func() error { return f.takeTurn(ctx, slice) }); err != nil {
			return err
		}
		if err := a.env.outbox.endPage(); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// slice shares a round among the tables that have a long job. A --once run has no later poll to be in time for.
func (a *attempt) slice() timeSlice {
	if a.env.rules.once {
		return 0
	}
	long := 0
	for _, f := range a.roster.followers {
		if f.state.phase() != following || f.memory.comparison != nil || f.isBehind {
			long++
		}
	}
	return timeSlice(min(max(a.env.rules.interval, shortestRound), longestRound) / time.Duration(max(long, 1)))
}

// isolate runs work on a table. It returns only an error that ends the attempt; one that concerns this table alone is noted there.
func (a *attempt) isolate(ctx context.Context, f *follower, work func() error) error {
	began := time.Now()
	a.env.outbox.store.touch(f.state)
	err := work()
	switch {
	case err == nil:
		f.health = health{}
		return nil
	case a.env.outbox.failure != nil || errors.Is(err, capture.ErrBacklogFull):
		return err
	}
	switch err = f.explain(ctx, f.shape.look, err); {
	case errors.Is(err, errAltered):
		a.reviewDue = true
	case a.env.concernsOneTable(ctx, err):
		f.health.fail(err, time.Since(began))
	default:
		return err
	}
	f.memory.comparison = nil
	f.assemble(f.shape)
	return nil
}

// announce sets the capture's state, which also lets delivery begin.
func (a *attempt) announce() {
	state := capture.Polling
	if slices.ContainsFunc(a.roster.followers, func(f *follower) bool { return f.health.trouble == nil && f.state.phase() != following }) {
		state = capture.Snapshotting
		a.recorder.Update(func(report *capture.Report) { report.CaughtUp = false })
	}
	if state != a.announced {
		a.announced = state
		a.recorder.Ready(state)
	}
}

// rest waits for the next round, and reports whether there is to be one.
func (a *attempt) rest(ctx context.Context) (more bool, err error) {
	for ctx.Err() == nil {
		if hasNews, err := a.desk.collect(); hasNews || err != nil {
			a.reviewDue = true
			return err == nil, err
		}
		wakeAt := a.polledAt.Add(a.env.rules.interval)
		if a.env.rules.once {
			if wakeAt = a.nextRetry(); wakeAt.IsZero() {
				return false, a.failures()
			}
		}
		if !time.Now().Before(wakeAt) {
			a.reviewDue = a.env.rules.once
			return true, nil
		}
		sleep(ctx, min(time.Until(wakeAt), requestCheck))
	}
	return false, ctx.Err()
}

// nextRetry returns when a --once run is to try a table again, or zero if it has none to wait for.
func (a *attempt) nextRetry() (at time.Time) {
	for _, f := range a.roster.followers {
		h := f.health
		if fault.IsTransient(h.trouble) && h.retryAt.Sub(h.since) < oncePatience && (at.IsZero() || h.retryAt.Before(at)) {
			at = h.retryAt
		}
	}
	return at
}

// warnOfTrouble names the tables that are not being followed, but for those with which a --once run is about to fail.
func (a *attempt) warnOfTrouble() {
	for _, f := range a.roster.followers {
		if !a.env.rules.once || !a.roster.failsTheRun(f.health.trouble) {
			f.health.warn()
		}
	}
	for _, gone := range a.roster.absent {
		if gone.exists && (!a.env.rules.once || !a.roster.failsTheRun(gone.reason)) {
			a.env.warnings.Once(gone.reason.Error(), fault.HintsOf(gone.reason)...)
		}
	}
}

// failures is how a --once run ends when the other tables have caught up.
func (a *attempt) failures() error {
	var errs []error
	for _, f := range a.roster.followers {
		switch err := f.health.trouble; {
		case fault.IsTransient(err):
			errs = append(errs, fmt.Errorf("gave up after %s: %s", oncePatience, err.Error())) // not wrapped, or the whole run would be tried again
		case a.roster.failsTheRun(err):
			errs = append(errs, err)
		}
	}
	for _, gone := range a.roster.absent {
		if (gone.exists || !a.env.rules.mirror) && a.roster.failsTheRun(gone.reason) {
			errs = append(errs, gone.reason)
		}
	}
	return fault.Join(errs...)
}
