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
