package poll

import (
	"cdc/internal/capture"
	"cdc/internal/sqldb"
)

// report gives status the figures of the last commit.
func (p *poller) report() {
	state := p.state
	figures := &capture.PollReport{Position: state.Shown}
	if !p.polledAt.IsZero() {
		figures.LastPollAt = new(p.polledAt.UTC())
	}
	if !state.ReconciledAt.IsZero() {
		figures.LastReconcileAt = new(state.ReconciledAt.UTC())
	}
	if len(state.Spans) > 0 && state.Copy == nil {
		first := state.Spans[0]
		figures.OpenRange = &capture.OpenRange{From: p.showCursor(state.Floor), To: p.showCursor(state.Head), Since: first.OpenedAt.UTC()}
		for _, w := range first.Writers {
			figures.OpenRange.HeldBy = append(figures.OpenRange.HeldBy, w.OpenTransaction)
		}
	}
	p.recorder.Update(func(report *capture.Report) {
		if figures.LastPollAt == nil && report.Poll != nil {
			figures.LastPollAt = report.Poll.LastPollAt
		}
		if report.Poll = figures; state.Copy != nil {
			done, expected := state.Copy.Rows, state.Copy.Expected
			if expected < done {
				expected = 0
			}
			report.Copies = []capture.Copy{{Schema: p.settings.Schema, Table: p.settings.Table, RowsDone: done, RowsExpected: expected}}
			report.Task = &capture.Task{Name: "copying " + p.settings.Table, Done: done, Total: expected}
		}
	})
}

func (p *poller) showCursor(place position) string {
	switch {
	case place == nil:
		return ""
	case p.db.Driver == sqldb.SQLite:
		return string(place[0][min(1, len(place[0])):])
	}
	return string(place[0])
}
