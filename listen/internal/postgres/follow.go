package postgres

import (
	"context"
	"errors"

	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/listen/internal/txn"
)

// goal says how far to follow the slot.
type goal struct {
	at    uint64                     // zero for no end
	exact bool                       // it is a snapshot's position, which the journal must not pass
	until func(context.Context) bool // if not nil, following also ends, between two transactions, once this holds
}

// follower reads the slot into the journal, by the quicker route.
type follower struct {
	source    *Source
	recorder  *capture.Recorder
	session   *pg.Session
	state     *txn.State
	mark      *pg.Mark
	writer    *txn.Writer
	watch     *txn.Watch
	slot      *slotKeeper
	lookout   *lookout
	describer *describer
	inbox     *inbox

	reached     uint64 // when following last ended, the server had sent all that commits before this
	backlogFrom uint64 // where the catch-up that is shown as a task began
}

// follow returns with all that it has read committed, or with the stop that a change of the publication calls for.
func (f *follower) follow(ctx context.Context, goal goal) error {
	err := errFarBehind
	for errors.Is(err, errFarBehind) {
		r := newRecording(ctx, f, goal)
		err = r.reach(r.reached)
		if err == nil {
			err = catchUp(r)
		}
		if err == nil && !r.ended() {
			err = stream(r)
		}
		f.reached = max(f.reached, r.reached)
	}
	if err != nil {
		return err
	}
	if err := f.writer.Commit(); err != nil {
		return err
	}
	if f.reached < f.state.StopAt {
		return nil
	}
	return f.lookout.reviewer.pendingStop()
}

// explain names the cause of the one failure that no retry gets past.
func (f *follower) explain(ctx context.Context, err error) error {
	if pg.Code(err) != pg.UndefinedObject {
		return err
	}
	settings := f.recorder.Settings()
	if made, failed := f.source.surveyor.survey(ctx, f.session, f.slot.server, settings); made == nil && failed == nil {
		return pg.MissingPublication(settings.Publication)
	}
	return fault.New(fault.Usage, "slot %s holds changes that are older than publication %s, and the server cannot send them or get past them: %w", settings.Slot, settings.Publication, err).
		Hint("%s %s", pg.DropSlotSQL(settings.Slot), f.slot.server.CreateSlotSQL(settings.Slot)).
		Hint("then: %s --resync (or --accept-gap)", f.recorder.Capture.Command("reset"))
}

// reportProgress shows a long way to the WAL's end as a task.
func (f *follower) reportProgress(reached uint64) {
	end := max(f.slot.walEnd(), reached)
	var task *capture.Task
	switch {
	case end-reached < behindBy:
		f.backlogFrom = 0
	case f.backlogFrom == 0:
		f.backlogFrom = reached
	default:
		task = &capture.Task{Name: "catching up", InBytes: true, Done: int64(reached - f.backlogFrom), Total: int64(end - f.backlogFrom)}
	}
	copying := f.state.CopiesDue()
	caughtUp := reached == end && !f.writer.Unstored()
	f.recorder.Update(func(report *capture.Report) {
		report.Task, report.CaughtUp = task, !copying && (report.CaughtUp || caughtUp)
	})
}
