package postgres

import (
	"context"
	"time"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/pg"
	"cdc/internal/setup"
	"cdc/listen/internal/txn"
)

// Source is what the attempts of one run share. The zero value is ready.
type Source struct {
	onceGoal   uint64 // the end of the WAL when a --once run first reached the server
	wasReady   bool   // an attempt has passed validation
	streamOnly bool   // the SQL route has failed, or would cost the server too much
	wholeOnly  bool   // a large transaction could not be taken in parts
	confirmed  uint64 // the slot is known to be here or further
	warnings   console.Warnings
	copied     map[txn.ID]bool // the tables whose copies this run has finished
	surveyor   surveyor
	keeper     setup.Keeper

	// For the chores of a pause.
	lastRecorder    *capture.Recorder
	idleSlotTimeout time.Duration
	visitedAt       time.Time
}

// Attempt implements capture.Source.
func (s *Source) Attempt(ctx context.Context, recorder *capture.Recorder) error {
	if s.copied == nil {
		s.copied = map[txn.ID]bool{}
	}
	if err := checkForPlugin(recorder); err != nil {
		return err
	}
	opening, err := newOpening(s, recorder)
	if err != nil {
		return err
	}
	session, err := pg.Connect(ctx, opening.dsn)
	if err != nil {
		return err
	}
	defer s.keeper.UndoUnlessBound(recorder, opening.dsn)
	defer session.End()
	follower, rounds, err := opening.open(ctx, session)
	if err != nil {
		return err
	}
	s.wasReady, s.lastRecorder = true, recorder
	defer func() { s.visitedAt = time.Now() }()
	return s.record(ctx, recorder, follower, rounds)
}

// record takes turns between copying and following. With --once it returns when neither has anything left to do.
func (s *Source) record(ctx context.Context, recorder *capture.Recorder, follower *follower, rounds *rounds) error {
	for {
		if err := follower.inbox.takeRequests(ctx); err != nil {
			return err
		}
		if rounds.mayBegin(ctx) {
			recorder.Ready(capture.Snapshotting)
			if err := rounds.run(ctx); err != nil {
				return err
			}
			continue
		}
		recorder.Ready(capture.Streaming)
		if err := follower.follow(ctx, goal{at: s.onceGoal, until: rounds.mayBegin}); err != nil {
			return err
		}
		if recorder.Once && !rounds.due() && follower.reached >= s.onceGoal {
			return nil
		}
	}
}

func (s *Source) relayWarning(message string) { s.warnings.Once("the server warns: " + message) }
