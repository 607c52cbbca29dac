package mysql

import (
	"context"
	"slices"
	"time"

	"cdc/internal/binlog"
	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/schema"
)

// source is what the attempts of one run share.
type source struct {
	goal     *binlog.Position // the end of the log when a --once run first reached the server
	swept    bool             // every table has been compared with the catalog
	memory   binlog.Memory
	history  history
	warnings console.Warnings
}

// Source returns the source of one run of cdc listen on MySQL or MariaDB.
func Source() capture.Source {
	return &source{history: history{finished: map[schema.Name]capture.Copy{}, restUntil: map[schema.Name]time.Time{}, spoiled: map[schema.Name]int{}}}
}

// Attempt implements capture.Source.
func (s *source) Attempt(ctx context.Context, recorder *capture.Recorder) error {
	a, err := s.start(ctx, recorder)
	if err != nil {
		return hintReset(recorder, err)
	}
	defer a.close()
	err = a.follow(ctx)
	if !a.copier.partial {
		if failed := a.stream.writer.Stop(); failed != nil {
			return failed
		}
	}
	a.report()
	return hintReset(recorder, err)
}

func hintReset(recorder *capture.Recorder, err error) error {
	if fault.StatusOf(err) != fault.Continuity || !recorder.Exists() || isDamage(err) {
		return err
	}
	return recorder.Capture.HintReset(err)
}

// attempt is one connection's worth of capture.
type attempt struct {
	run      *source
	recorder *capture.Recorder
	tables   *tables
	stream   *stream
	settler  *settler
	copier   *copier
	requests *requests
	close    func()

	atConnect binlog.Position // the end of the log then
	phase     capture.State

	firstHeardAt time.Time
}

// follow takes turns between the log and all else, until ctx ends or a --once run has caught up.
func (a *attempt) follow(ctx context.Context) (err error) {
	var requestsDue time.Time
	for ctx.Err() == nil {
		if err := a.lookAtCatalog(ctx); err != nil {
			return err
		}
		if a.report(); a.run.swept && (time.Now().After(requestsDue) || a.arrived()) {
			if err := a.requests.take(ctx); err != nil {
				return err
			}
			requestsDue = time.Now().Add(tick / 2)
		}
		if err := a.requests.answer(); err != nil {
			return err
		}
		switch t := a.copier.next(a.wantsCopy, a.awaitsCopy); {
		case t != nil:
			err = a.copier.step(ctx, t)
		case a.arrived():
			return nil
		default:
			err = a.readLog(ctx)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (a *attempt) lookAtCatalog(ctx context.Context) (err error) {
	if !a.run.swept {
		opening := a.tables.state.Opening != opened
		if !opening {
			a.report() // delivery need not wait for the backlog to be read
		}
		if a.run.swept, err = a.settler.sweep(ctx); err != nil {
			return err
		}
		// A mirror copes with them, so it says so once and not at each run from cron.
		if a.run.swept && !a.stream.server.LogsCascades && (opening || !a.tables.state.Mirror) {
			a.tables.nameCascades()
		}
		return a.stream.writer.Commit()
	}
	unsettled := slices.DeleteFunc(slices.Clone(a.tables.state.Tables), func(t *table) bool { return !t.Unsettled })
	if len(unsettled) == 0 {
		return nil
	}
	if err := a.settler.settle(ctx, unsettled); err != nil {
		return err
	}
	return a.stream.writer.Commit()
}

// readLog reads for a tick, unless a statement or the goal comes first.
func (a *attempt) readLog(ctx context.Context) error {
	statements, goal := a.tables.statements, a.run.goal
	waitsForGoal := goal != nil && !a.stream.has(*goal)
	return a.stream.read(ctx, time.Now().Add(tick/2), func() bool {
		return a.tables.statements != statements || waitsForGoal && a.stream.has(*goal)
	})
}

// wantsCopy leaves to the next run the cascades that came after a --once run began.
func (a *attempt) wantsCopy(t *table) bool {
	return a.run.goal == nil || owes(t, a.stream.reader.Mark.SequenceOf(*a.run.goal)) || a.requests.awaits(t)
}

func (a *attempt) awaitsCopy(t *table) bool { return a.run.goal != nil || a.requests.awaits(t) }

// arrived reports whether a --once run has stored all that was committed before it began.
func (a *attempt) arrived() bool {
	return a.run.goal != nil && a.run.swept && a.stream.has(*a.run.goal) && !slices.ContainsFunc(a.tables.state.Tables, a.wantsCopy)
}

// report tells status what the capture is doing.
func (a *attempt) report() {
	caughtUp := a.stream.has(a.atConnect) && !a.stream.reader.Behind()
	a.reportContact()
	if !a.tables.unreported {
		a.recorder.Update(func(report *capture.Report) { report.CaughtUp = caughtUp && a.phase == capture.Streaming })
		return
	}
	a.tables.unreported = false
	var (
		copies []capture.Copy
		stale  []capture.Stale
		task   *capture.Task
		phase  = capture.Streaming
	)
	for _, t := range a.tables.state.Tables {
		name, reason := t.name(), t.Stale
		if progress := t.Copy; progress != nil {
			copies = append(copies, capture.Copy{Schema: name.Schema, Table: name.Name, RowsDone: progress.Rows, RowsExpected: max(progress.Expected, progress.Rows), Reason: progress.Reason})
			if progress.Cause == 0 {
				phase = capture.Snapshotting
			}
			if progress.Begun {
				task = &capture.Task{Name: "copying " + name.String(), Done: progress.Rows, Total: progress.Expected}
			}
		} else if finished, has := a.run.history.finished[name]; has {
			copies = append(copies, finished)
		}
		if reason != "" {
			stale = append(stale, capture.Stale{Schema: name.Schema, Table: name.Name, Reason: reason})
		}
	}
	a.recorder.Update(func(report *capture.Report) {
		report.Copies, report.Stale, report.Task, report.CaughtUp = copies, stale, task, caughtUp && phase == capture.Streaming
	})
	if phase != a.phase {
		a.phase = phase
		a.recorder.Ready(phase)
	}
}

// reportContact takes whatever the server sends for progress, its heartbeats too. The first second
// does not count: a new connection always brings something, even if it then fails where the last one did.
func (a *attempt) reportContact() {
	switch heardAt := a.stream.reader.HeardAt(); {
	case a.firstHeardAt.IsZero():
		a.firstHeardAt = heardAt
	case heardAt.Sub(a.firstHeardAt) > time.Second:
		a.recorder.Update(func(report *capture.Report) { report.NoteProgress(heardAt) })
	}
}
