// Package listen captures a PostgreSQL slot's changes into a journal, and peeks at a slot without moving it.
//
// # Invariants
//
//  1. The journal's position is the end of a whole transaction or a keepalive outside one; all before it is stored.
//  2. The slot is confirmed no further than the journal's durable position.
//  3. Table shapes and a snapshot's progress commit with the events that they describe.
//
// An attempt is one goroutine. It reads its wire against a deadline, and does its chores each time that passes.
package listen

import (
	"context"
	"errors"
	"time"

	"github.com/goccy/go-json"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
)

// listener is what the attempts of one run share.
type listener struct {
	onceGoal   uint64 // the end of the WAL when a --once run first reached the server
	wasReady   bool
	streamOnly bool   // the SQL route has failed, or would cost the server too much
	confirmed  uint64 // the slot is known to be here or further
	warnings
}

// Source returns the source of one run of cdc listen.
func Source() capture.Source { return &listener{warnings: warnings{}} }

// warnings are those that a run has given.
type warnings map[string]bool

func (w warnings) warnOnce(message string, hints ...string) {
	if !w[message] {
		w[message] = true
		console.Warn(message, hints...)
	}
}

// attempt is one connection's worth of capture.
type attempt struct {
	*listener
	recorder *capture.Recorder
	settings capture.Settings
	session  *pg.Session
	catalog  *catalog
	filter   *filter

	// As last read.
	server      pg.Server
	slot        *pg.Slot
	publication *pg.Publication

	mark         pg.Mark
	state        *state
	stateChanged bool
	entries      []uint32 // the publication's, as accepted
	stopReason   string   // why state.StopAt is set
	committedAt  time.Time
	beforeReset  *state // nil unless this attempt begins the epoch after a reset
	noGap        bool   // and the slot can go on from where the journal stood
	chores       chores
}

// Attempt implements capture.Source.
func (l *listener) Attempt(ctx context.Context, recorder *capture.Recorder) error {
	a := &attempt{listener: l, recorder: recorder, settings: recorder.Settings()}
	dsn, err := a.checkFlags()
	if err != nil {
		return err
	}
	if a.session, err = pg.Connect(ctx, dsn); err != nil {
		return err
	}
	defer a.session.End()
	a.catalog = newCatalog(a.session)
	if err := a.prepare(ctx, dsn); err != nil {
		return err
	}
	l.wasReady = true

	if a.state.Copies != nil && a.state.StopAt == 0 {
		recorder.Ready(capture.Snapshotting)
		if err := a.snapshot(ctx); err != nil {
			return err
		}
	}
	recorder.Ready(capture.Streaming)
	if err := a.follow(ctx, l.onceGoal); err != nil {
		return err
	}
	return a.pendingStop()
}

// follow records by the quicker route, up to the goal or, if that is zero, for ever.
func (a *attempt) follow(ctx context.Context, goal uint64) error {
	for {
		r := a.newRecording(ctx, goal)
		err := r.catchUp()
		if err == nil && !r.arrived() {
			err = r.stream()
		}
		if !errors.Is(err, errFarBehind) {
			return err
		}
	}
}

// commit stores all that is whole, with the position, its mark and the state.
func (a *attempt) commit() (err error) {
	var stored []byte
	if a.stateChanged {
		if stored, err = json.Marshal(a.state); err != nil {
			return err
		}
	}
	err = a.recorder.Commit(a.mark.Bytes(), stored)
	a.stateChanged, a.committedAt = false, time.Now()
	return err
}

// Confirm moves the slot while no attempt is reading it.
func (l *listener) Confirm(ctx context.Context, runner *capture.Runner) error {
	head, feedback, err := runner.Feedback()
	if err != nil || feedback <= l.confirmed {
		return err
	}
	dsn, err := sqldb.ParseDSN(runner.DSN())
	if err != nil {
		return err
	}
	settings := runner.Config.Settings
	anchor, err := pg.NewAnchor(settings.Slot, settings.Publication, head.Position.LSN, head.Mark)
	if err != nil {
		return err
	}
	slot, err := pg.Confirm(ctx, dsn, runner.Config.Source, anchor, feedback)
	if err == nil && slot != nil {
		l.confirmed = feedback
		l.reportSlot(runner, slot)
	}
	return err
}
