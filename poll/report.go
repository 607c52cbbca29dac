package poll

import (
	"cmp"
	"time"

	"cdc/internal/capture"
	"cdc/internal/scan"
)

// report gives status the figures of the last commit.
func (a *attempt) report(report *capture.Report) {
	figures := &capture.PollReport{}
	var copies []capture.Copy
	report.Task, report.Stale = nil, nil
	for _, f := range a.roster.followers {
		table := f.figures()
		if a.env.rules.many {
			figures.Tables = append(figures.Tables, table)
		} else {
			figures.Position = table.Position
		}
		if f.state.Stale != "" {
			report.Stale = append(report.Stale, capture.Stale{Schema: table.Schema, Table: table.Table, Reason: f.state.Stale})
		}
		if f.shape == nil {
			continue
		}
		if progress, has := f.copyProgress(); has {
			copies = append(copies, progress)
		}
		report.Task = cmp.Or(report.Task, f.task())
		figures.OpenRange = moreTelling(figures.OpenRange, f.openRange())
	}
	for _, gone := range a.roster.absent {
		figures.Tables = append(figures.Tables, capture.PollTable{Schema: gone.name.Schema, Table: gone.name.Table, Error: gone.reason.Error()})
	}
	figures.LastReconcileAt = a.oldestReconcile()
	if figures.LastPollAt = a.lastPoll(); figures.LastPollAt == nil && report.Poll != nil {
		figures.LastPollAt = report.Poll.LastPollAt
	}
	if report.Poll = figures; copies != nil {
		report.Copies = copies
	}
}

func orNil(moment time.Time) *time.Time {
	if moment.IsZero() {
		return nil
	}
	return new(moment.UTC())
}

func (a *attempt) lastPoll() *time.Time {
	var last time.Time
	for _, f := range a.roster.followers {
		if f.pollBegan.After(last) {
			last = f.pollBegan
		}
	}
	return orNil(last)
}

// oldestReconcile is the time since which every table has been compared.
func (a *attempt) oldestReconcile() *time.Time {
	var oldest time.Time
	for _, f := range a.roster.followers {
		switch at := f.reconciledAt(); {
		case f.shape == nil:
		case at.IsZero():
			return nil
		case oldest.IsZero() || at.Before(oldest):
			oldest = at
		}
	}
	return orNil(oldest)
}

func (f *follower) reconciledAt() time.Time {
	if f.env.rules.mirror && f.env.rules.reconcile == nil {
		return f.memory.pace.comparedAt
	}
	return f.state.ReconciledAt
}

func (f *follower) figures() capture.PollTable {
	table := capture.PollTable{Schema: f.name.Schema, Table: f.name.Table, Position: f.state.Shown, LastReconcileAt: orNil(f.reconciledAt())}
	if f.shape != nil {
		table.Key, table.Cursor, table.Only = f.shape.method.key, f.shape.method.cursor, f.shape.method.only
	}
	if f.health.trouble != nil {
		table.Error = f.health.trouble.Error()
	}
	return table
}

func (f *follower) copyProgress() (progress capture.Copy, has bool) {
	progress = capture.Copy{Schema: f.name.Schema, Table: f.name.Table}
	switch state := f.state; {
	case state.phase() == planning:
		progress.Reason, progress.RowsExpected = state.Owed.Reason, max(f.shape.look.table.Rows, 0)
	case state.phase() == copying:
		progress.Reason, progress.RowsDone = state.Copy.Reason, state.Copy.Rows
		if state.Copy.Expected >= state.Copy.Rows {
			progress.RowsExpected = state.Copy.Expected
		}
	case f.memory.copiedRows != nil:
		progress.RowsDone, progress.RowsExpected, progress.Finished = *f.memory.copiedRows, *f.memory.copiedRows, true
	default:
		return progress, false
	}
	return progress, true
}

func (f *follower) task() *capture.Task {
	if progress, _ := f.copyProgress(); f.state.phase() == copying {
		return &capture.Task{Name: "copying " + f.name.Table, Done: progress.RowsDone, Total: progress.RowsExpected}
	}
	c := f.memory.comparison
	if c == nil {
		return nil
	}
	task := &capture.Task{Name: "reconciling", Done: c.rows, Total: c.expected}
	if f.env.rules.many {
		task.Name += " " + f.name.Table
	}
	return task
}

func (f *follower) openRange() *capture.OpenRange {
	state := f.state
	if len(state.Spans) == 0 || state.phase() != following {
		return nil
	}
	show := func(place scan.Position) string {
		if place == nil {
			return ""
		}
		return f.env.engine.showCursor(place[0])
	}
	first := state.Spans[0]
	open := &capture.OpenRange{From: show(state.Floor), To: show(state.Head), Since: first.OpenedAt.UTC()}
	for _, w := range first.Writers {
		open.HeldBy = append(open.HeldBy, capture.OpenTransaction{Pid: w.Pid, User: w.User, Application: w.Application, SeenAt: w.SeenAt})
	}
	return open
}

// moreTelling picks the range to show of two tables': one that a transaction holds, and else the older.
func moreTelling(a, b *capture.OpenRange) *capture.OpenRange {
	switch {
	case a == nil || b == nil:
		return cmp.Or(a, b)
	case (a.HeldBy == nil) != (b.HeldBy == nil) && a.HeldBy == nil, (a.HeldBy == nil) == (b.HeldBy == nil) && b.Since.Before(a.Since):
		return b
	}
	return a
}
