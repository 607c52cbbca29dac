package listen

import (
	"context"
	"time"

	"github.com/jackc/pglogrepl"

	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/pg"
)

// checkInterval is how often the server is asked for its figures, which also shows that it is still there.
const checkInterval = 5 * time.Second

// confirmInterval is how often the slot is moved while it is not being streamed.
const confirmInterval = 700 * time.Millisecond

// chores says when each job beside reading is next due.
type chores struct {
	figuresDue, publicationDue time.Time
	confirmedAt                time.Time
	backlogFrom                uint64 // where the catch-up shown as a task began
}

func (a *attempt) readFigures(ctx context.Context) error {
	server, slot, err := a.session.ReadState(ctx, a.settings.Slot)
	if err != nil {
		return err
	}
	if slot == nil || slot.Invalidated || uint64(slot.ConfirmedLSN) > max(a.recorder.LSN(), a.confirmed) {
		return fault.Transient("slot %s has been dropped, moved or invalidated", a.settings.Slot) // the next attempt says which
	}
	// On a busy server the journal never reaches the WAL's end; reaching its end of a moment ago is keeping up.
	keepingUp := a.state.Copies == nil && a.recorder.LSN() >= uint64(a.server.FlushLSN)
	a.recorder.Update(func(report *capture.Report) { report.CaughtUp = keepingUp })
	a.server, a.slot, a.chores.figuresDue = server, slot, time.Now().Add(checkInterval)
	a.reportSlot(a.recorder.Runner, slot)
	return nil
}

func (a *attempt) figuresAreDue() bool {
	if a.chores.figuresDue.IsZero() {
		a.chores.figuresDue = time.Now().Add(checkInterval)
	}
	return time.Now().After(a.chores.figuresDue)
}

func (l *listener) reportSlot(runner *capture.Runner, slot *pg.Slot) {
	runner.Update(func(report *capture.Report) {
		report.Slot = &capture.SlotReport{
			LastFeedbackPosition: pglogrepl.LSN(l.confirmed).String(), SourceConfirmedPosition: slot.ConfirmedLSN.String(), SourceMetricsAt: time.Now().UTC(),
			LagBytes: slot.LagBytes, RetainedWalBytes: slot.RetainedWalBytes, SafeWalBytes: slot.SafeWalBytes, WalStatus: slot.WalStatus,
		}
	})
}

func (a *attempt) noteFeedback(lsn uint64) {
	a.confirmed = lsn
	a.recorder.Update(func(report *capture.Report) { report.Slot.LastFeedbackPosition = pglogrepl.LSN(lsn).String() })
}

// tendSlot is the chores while the slot is not being streamed.
func (a *attempt) tendSlot(ctx context.Context) error {
	if a.figuresAreDue() {
		if err := a.readFigures(ctx); err != nil {
			return err
		}
	}
	if time.Since(a.chores.confirmedAt) < confirmInterval {
		return nil
	}
	_, feedback, err := a.recorder.Feedback()
	if err != nil || feedback <= a.confirmed {
		return err
	}
	slot, err := a.session.Move(ctx, a.server, a.slot, a.settings.Publication, feedback)
	if err == nil && slot != nil {
		a.slot = slot
		a.noteFeedback(min(feedback, uint64(slot.ConfirmedLSN)))
	}
	a.chores.confirmedAt = time.Now()
	return err
}

// reportProgress shows a long way to the WAL's end as a task.
func (r *recording) reportProgress() {
	end := max(uint64(r.server.FlushLSN), r.reached)
	var task *capture.Task
	switch from := &r.chores.backlogFrom; {
	case end-r.reached < behindBy:
		*from = 0
	case *from == 0:
		*from = r.reached
	default:
		task = &capture.Task{Name: "catching up", InBytes: true, Done: int64(r.reached - *from), Total: int64(end - *from)}
	}
	caughtUp := r.reached == end && r.state.Copies == nil && !r.unstored
	r.recorder.Update(func(report *capture.Report) { report.Task, report.CaughtUp = task, report.CaughtUp || caughtUp })
}
