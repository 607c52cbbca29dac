package postgres

import (
	"context"
	"time"

	"github.com/jackc/pglogrepl"

	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/listen/internal/txn"
)

const (
	checkInterval   = 5 * time.Second        // between readings of the server's figures, which also show that it is still there
	confirmInterval = 700 * time.Millisecond // between moves of the slot while it is not being streamed
	flushLimit      = 700 * time.Millisecond // in which the server flushes an asynchronous commit: three rounds of its WAL writer
)

// slotKeeper knows how the server and the slot stand, and moves the slot while nothing streams it.
type slotKeeper struct {
	session   *pg.Session
	recorder  *capture.Recorder
	state     *txn.State
	confirmed *uint64 // the run's

	// As last read.
	server pg.Server
	slot   *pg.Slot

	figuresDue, movedAt time.Time
	paceMark            uint64 // the WAL's end at the last check of the pace
}

// walEnd is where the server's WAL ended at the last reading.
func (k *slotKeeper) walEnd() uint64 { return uint64(k.server.FlushLSN) }

func (k *slotKeeper) figuresAreDue() bool { return time.Now().After(k.figuresDue) }

func (k *slotKeeper) readFigures(ctx context.Context) error {
	server, slot, err := k.session.ReadState(ctx, k.slot.Name)
	if err != nil {
		return err
	}
	if slot == nil || slot.Invalidated || uint64(slot.ConfirmedLSN) > max(k.recorder.LSN(), *k.confirmed) {
		return fault.Transient("slot %s has been dropped, moved or invalidated", k.slot.Name) // the next attempt says which
	}
	k.server, k.slot = server, slot
	reportSlot(k.recorder.Runner, slot, *k.confirmed)
	return nil
}

// checkPace reads the figures, and reports whether capture keeps up. On a busy server the journal never
// reaches the WAL's end, so it is enough to have reached the end as it was at the last check.
func (k *slotKeeper) checkPace(ctx context.Context) error {
	keepingUp := !k.state.CopiesDue() && k.recorder.LSN() >= k.paceMark
	k.recorder.Update(func(report *capture.Report) { report.CaughtUp = keepingUp })
	err := k.readFigures(ctx)
	if err == nil && (k.recorder.LSN() >= k.walEnd() || keepingUp && k.paceMark != 0) {
		k.noteProgress()
	}
	k.paceMark, k.figuresDue = k.walEnd(), time.Now().Add(checkInterval)
	if err != nil {
		return err
	}
	return k.server.AwaitedStandby(k.slot)
}

func (k *slotKeeper) noteProgress() {
	k.recorder.Update(func(report *capture.Report) { report.NoteProgress(time.Now()) })
}

func reportSlot(runner *capture.Runner, slot *pg.Slot, confirmed uint64) {
	runner.Update(func(report *capture.Report) {
		report.Slot = &capture.SlotReport{
			LastFeedbackPosition: pglogrepl.LSN(confirmed).String(), SourceConfirmedPosition: slot.ConfirmedLSN.String(), SourceMetricsAt: time.Now().UTC(),
			LagBytes: slot.LagBytes, RetainedWalBytes: slot.RetainedWalBytes, SafeWalBytes: slot.SafeWalBytes, WalStatus: slot.WalStatus,
		}
	})
}

// feedback returns how far the slot may be confirmed, and whether that is further than it has been.
func (k *slotKeeper) feedback() (lsn uint64, isNew bool, err error) {
	_, lsn, err = k.recorder.Capture.Feedback()
	return lsn, lsn > *k.confirmed, err
}

func (k *slotKeeper) noteConfirmed(lsn uint64) {
	*k.confirmed = lsn
	k.recorder.Update(func(report *capture.Report) { report.Slot.LastFeedbackPosition = pglogrepl.LSN(lsn).String() })
}

// runChores is for while the slot is not being streamed.
func (k *slotKeeper) runChores(ctx context.Context) error {
	if k.figuresAreDue() {
		if err := k.checkPace(ctx); err != nil {
			return err
		}
	}
	if time.Since(k.movedAt) < confirmInterval {
		return nil
	}
	feedback, isNew, err := k.feedback()
	if err != nil || !isNew {
		return err
	}
	slot, err := k.session.Move(ctx, k.server, k.slot, k.recorder.Settings().Publication, feedback)
	if err == nil && slot != nil {
		k.slot = slot
		k.noteConfirmed(min(feedback, uint64(slot.ConfirmedLSN)))
	}
	k.movedAt = time.Now()
	return err
}
