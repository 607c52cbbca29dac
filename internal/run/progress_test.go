package run

import (
	"testing"
	"time"

	"cdc/internal/capture"
)

func TestProgressFigures(t *testing.T) {
	start := time.Now()
	display := progress{started: start}
	for second, step := range []struct {
		task    capture.Task
		share   float64
		figures string
	}{
		{capture.Task{}, -1, "0s"},
		{capture.Task{Done: 50_000, Total: 100_000}, 0.5, "50,000 rows"}, // a resumed copy has no rate yet
		{capture.Task{Done: 60_000, Total: 100_000}, 0.6, "60,000 rows  10,000/s  4s left"},
		{capture.Task{Done: 110_000, Total: 100_000}, -1, "110,000 rows  30,000/s"},
		{capture.Task{Done: 0, Total: 400 << 20, InBytes: true}, 0, "0 B"},
		{capture.Task{Done: 100 << 20, Total: 400 << 20, InBytes: true}, 0.25, "100 MiB  100 MiB/s  3s left"},
	} {
		if share, figures := display.measure(&step.task, start.Add(time.Duration(second)*time.Second)); share != step.share || figures != step.figures {
			t.Errorf("%+v: got %v %q, want %v %q", step.task, share, figures, step.share, step.figures)
		}
	}
}

func TestEachTableHasItsTimeLeftAndIsToldOnceWhenFinished(t *testing.T) {
	start := time.Now()
	report := &capture.Report{Copies: []capture.Copy{{Table: "old", Finished: true}, {Schema: "s", Table: "a", RowsExpected: 3000}, {Table: "b", RowsExpected: 9000}}}
	var watch copyWatch
	watch.look(report, start)
	report.Copies[1].RowsDone = 1000
	told := watch.look(report, start.Add(time.Second))
	for i, want := range []time.Duration{0, 2 * time.Second, 9 * time.Second} {
		if left, known := report.TimeLeft(report.Copies[i]); left != want || known != (want > 0) || told != nil {
			t.Errorf("table %d has %s left, and %q was told", i, left, told)
		}
	}
	report.Copies[1].Finished = true
	told = append(watch.look(report, start), watch.look(report, start)...)
	if len(told) != 1 || told[0] != "read s.a: 1,000 rows (table 2 of 3)" {
		t.Errorf("%q", told)
	}
}
