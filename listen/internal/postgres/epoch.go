package postgres

import (
	"context"
	"fmt"
	"strings"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/listen/internal/txn"
)

// start is where an attempt begins. An epoch begins with a capture's first run, and with the first run after each reset.
type start int

const (
	resuming   start = iota // the epoch has begun, and the journal has its position
	atSlot                  // a new epoch takes all that waits in the slot
	atSnapshot              // a new epoch copies the tables, in place of what waits in the slot
	atJournal               // a gap was accepted and there is none, so a new epoch goes on from the last one's position
)

// epoch is where an attempt begins, and with what state.
type epoch struct {
	start   start
	anchor  pg.Anchor
	state   *txn.State
	earlier *txn.State // the state before a reset, if it can be read
}

func loadEpoch(recorder *capture.Recorder, settings capture.Settings, server pg.Server, slot *pg.Slot) (e epoch, err error) {
	stored, err := recorder.State()
	restart := recorder.Restart()
	if restart == "" {
		if err == nil {
			e.state, err = txn.DecodeState(stored)
		}
		if err == nil {
			e.anchor, err = journalAnchor(recorder, settings.Slot, settings.Publication)
		}
		return e, err
	}

	if err == nil {
		e.earlier, _ = txn.DecodeState(stored) // a state that cannot be read may be why there was a reset
	}
	unfinished := e.earlier != nil && e.earlier.Copies != nil // a gap is no reason to give up a copy
	e.start = atSlot
	if settings.Mirror || unfinished || restart == capture.Resync || restart == capture.First && settings.Snapshot {
		e.start = atSnapshot
	}
	e.state = txn.NewState(fmt.Sprintf("%q", []string{server.SystemID, server.Database, settings.Slot, settings.Publication}))
	e.state.Mirror = settings.Mirror
	if e.earlier != nil && sameDatabase(e.earlier, server) {
		e.state.Inherit(e.earlier, e.start == atSnapshot)
	}
	e.anchor = pg.Anchor{Slot: settings.Slot, Publication: settings.Publication}
	if slot != nil {
		e.anchor.Position, e.anchor.Mark.LastEnd = uint64(slot.ConfirmedLSN), uint64(slot.ConfirmedLSN)
	}
	return e, nil
}

// sameDatabase reports whether the OIDs in a state are this server's.
func sameDatabase(state *txn.State, server pg.Server) bool {
	return strings.HasPrefix(state.Stream, fmt.Sprintf("[%q %q ", server.SystemID, server.Database))
}

func journalAnchor(recorder *capture.Recorder, slot, publication string) (pg.Anchor, error) {
	head, err := recorder.Capture.Journal.Head()
	if err != nil {
		return pg.Anchor{}, err
	}
	return pg.NewAnchor(slot, publication, head.Position.LSN, head.Mark)
}

// copies reports whether a new epoch has tables to copy.
func (e *epoch) copies() bool {
	return e.start == atSnapshot || e.start == atJournal && e.earlier.Copies != nil
}

// skipNoGap goes on from the journal's position if a gap was accepted and there is none,
// so that what is pending, acknowledged or discarded does not come again. A mirror takes no chance, and copies.
func (e *epoch) skipNoGap(ctx context.Context, recorder *capture.Recorder, session *pg.Session, server pg.Server, slot *pg.Slot) error {
	sameStream := e.earlier != nil && e.earlier.Stream == e.state.Stream
	if recorder.Restart() != capture.AcceptGap || recorder.Capture.Config.Reread || !sameStream || e.state.Mirror || e.earlier.Mirror {
		return nil
	}
	old, err := journalAnchor(recorder, e.anchor.Slot, e.anchor.Publication)
	if err == nil {
		err = old.CheckSlot(server, slot)
	}
	if err == nil {
		err = old.CheckPast(ctx, session, server, slot)
	}
	if fault.StatusOf(err) == fault.Continuity {
		return nil
	}
	e.start, e.anchor = atJournal, old
	return err
}

// resumeCopies goes on with the copies that the reset interrupted. New ones would skip the deletes that wait in the slot.
func (e *epoch) resumeCopies() {
	for i, planned := range e.state.Copies {
		planned.Started = e.earlier.Tables[planned.Table] != nil
		if earlier := e.earlier.CopyOf(planned.Table); earlier != nil {
			e.state.Copies[i] = earlier
		} else if !e.earlier.Snapshotting() {
			planned.Finish()
		}
	}
}

// greet tells a run what to expect.
func (o *opening) greet() {
	for _, caution := range o.server.Cautions() {
		console.Warn(caution.Error(), fault.HintsOf(caution)...)
	}
	o.warnOfFailover()
	if o.recorder.Restart() != capture.First {
		return
	}
	if len(o.epoch.state.Tables) == 0 {
		console.Warn("publication " + o.settings.Publication + " has no tables yet")
	}
	if o.server.Encoding == "SQL_ASCII" {
		console.Warn("the database's encoding is SQL_ASCII, so a byte that is not UTF-8 is printed as U+FFFD")
	}
	if stops := o.allow.Lacking(); len(stops) > 0 {
		console.Note("capture will stop, with nothing lost, at: "+strings.Join(stops, ", "), "name those that your consumer handles with --allow")
	}
	if !o.settings.Snapshot {
		console.Note("rows that exist already are not sent: they need --snapshot on a new capture")
	}
}
