package poll

import (
	"context"
	"errors"
	"time"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/scan"
	"cdc/internal/sqldb"
	"cdc/poll/internal/ledger"
	"cdc/poll/internal/window"
)

// Options are what a run is told beside its capture's settings.
type Options struct {
	IncludeColumns []string // excluded columns to let out from now on
	ForgetExcluded bool     // only the columns that this run names stay excluded
}

// New returns the source for one run. Its settings are the capture's.
func New() capture.Source { return With(Options{}) }

// With is New with options.
func With(options Options) capture.Source {
	return &source{options: options, memories: map[sqldb.Name]*memory{}, keysServed: map[string]int{}}
}

// source holds what outlasts an attempt, but not the process.
type source struct {
	options    Options
	warnings   console.Warnings
	memories   map[sqldb.Name]*memory
	keysServed map[string]int // of each request that a pause cut short
}

// memory is what a run knows of a table beside its stored state.
type memory struct {
	goal       scan.Position // with --once, the last row at the start
	copyBegan  time.Time     // zero unless this run planned the copy
	copiedRows *int64        // of a copy that this run finished
	comparison *comparison   // the reconcile under way
	pace       pace
}

// Attempt implements capture.Source.
func (s *source) Attempt(ctx context.Context, recorder *capture.Recorder) error {
	if settings := recorder.Settings(); settings.Table == "" && !namesMany(settings) && !settings.Mirror {
		return fault.New(fault.Usage, "capture %s is new, and needs --table or --all-tables", recorder.Capture.Name).
			Hint("to list a database's tables: cdc inspect --dsn DSN")
	}
	dsn, err := sqldb.ParseDSN(recorder.DSN())
	if err != nil {
		return err
	}
	session, err := scan.Connect(ctx, dsn)
	if err != nil {
		return err
	}
	defer session.Close()

	a, err := s.newAttempt(ctx, session, recorder)
	if err != nil {
		return err
	}
	defer a.close()
	if err = a.begin(ctx); err == nil {
		// The options are about the columns of this moment. They must not let out one that takes such a name later in the run.
		s.options, a.roster.options = Options{}, Options{}
		err = a.run(ctx)
	}
	s.remember(a.roster.followers, errors.Is(err, capture.ErrBacklogFull))
	if stored := a.env.outbox.store; errors.Is(err, ledger.ErrLost) && stored.ledger != nil {
		return fault.Join(stored.ledger.Discard(), fault.Transient("%w", err))
	}
	return err
}

// remember keeps what the next attempt may rely on. Only a pause commits all that was found:
// after any other end, a reconcile would take rows for seen whose events are lost.
func (s *source) remember(followers []*follower, paused bool) {
	if !paused {
		clear(s.keysServed)
	}
	for _, f := range followers {
		s.memories[f.name] = f.memory
		if !paused {
			s.memories[f.name] = &memory{goal: f.memory.goal}
		}
	}
}

// elapsed is window.Elapsed by this machine's clock.
func elapsed(since *time.Time, duration time.Duration) bool {
	return window.Elapsed(since, duration, time.Now())
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}

// isPast reports whether a deadline has come. The zero one never does.
func isPast(deadline time.Time) bool { return !deadline.IsZero() && time.Now().After(deadline) }
