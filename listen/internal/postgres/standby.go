package postgres

import (
	"context"
	"slices"
	"time"

	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/pg"
)

// onStandby reports whether the capture's slot is a standby's own. That is settled when it binds, and holds through a promotion.
func (o *opening) onStandby() bool {
	if config := o.recorder.Capture.Config; config.Bound {
		return config.OnStandby
	}
	return o.server.InRecovery
}

// checkStandby refuses a standby to a capture that was not bound to one, and makes a run that had the primary wait.
//
// After a switchover the old primary may come back as a standby that still has the slot. To read on there would leave
// the slot's copy on the new primary without a reader, holding WAL.
func (o *opening) checkStandby() error {
	if !o.server.InRecovery || o.onStandby() {
		return nil
	}
	if o.source.wasReady {
		return fault.Transient("the server is a standby, and the capture reads the primary") // a failover is under way
	}
	return fault.New(fault.Usage, "the server is a standby, and capture %s reads the primary", o.recorder.Capture.Name).
		Hint("name the primary in the DSN, or list both hosts")
}

// forgetTimeline leaves a standby's timeline out of the mark. It changes in the middle of a stream, at a promotion
// here or upstream, and the next run would take that for a fork. The slot and the last transaction still prove the past.
func (o *opening) forgetTimeline() {
	if o.server.InRecovery {
		o.epoch.anchor.Mark.Timeline = 0
	}
}

// warnOfFailover tells of a failover slot that the server lets run ahead of its standbys.
func (o *opening) warnOfFailover() {
	if o.slot.Failover && !o.server.InRecovery && len(o.server.Standbys) == 0 {
		judged := o.server.JudgeFailover(o.slot)
		console.Warn("slot "+o.slot.Name+" "+judged.Verdict(), judged.Hints...)
	}
}

// awaitStandbys returns when the standbys that the slot waits for have a position. A snapshot's own slot waits for
// none of them, and a journal that began ahead of the one that is promoted could not go on.
func (k *slotKeeper) awaitStandbys(ctx context.Context, position uint64) error {
	behind := func(standby pg.Standby) bool { return uint64(standby.Reached) < position }
	for k.slot.Failover && slices.ContainsFunc(k.server.Standbys, behind) {
		if err := k.server.AwaitedStandby(k.slot); err != nil {
			return err
		}
		time.Sleep(pg.Tick)
		if err := k.readFigures(ctx); err != nil {
			return err
		}
	}
	return nil
}
