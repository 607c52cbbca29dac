package status

import (
	"testing"
	"time"

	"cdc/internal/capture"
	"cdc/internal/console"
)

func TestRatesAndTheTimeToCatchUp(t *testing.T) {
	now := time.Now()
	type figures struct {
		stored, pending uint64
		lag             int64
	}
	report := func(state capture.State, f figures) *captureReport {
		r := &captureReport{CaptureID: "c", State: state, Pid: new(1), Source: sourceReport{LagBytes: &f.lag}}
		r.Capture.Events, r.Capture.BacklogEvents, r.Capture.CaughtUp = f.stored, f.pending, f.lag == 0
		if f.pending > 0 {
			r.Capture.OldestBacklogAt = new(now.Add(-time.Minute))
		}
		return r
	}
	for _, test := range []struct {
		name, want string
		state      capture.State
		was, is    figures // ten seconds apart
	}{
		{"idle", "0 0 done", capture.Streaming, figures{5, 0, 0}, figures{5, 0, 0}},
		{"a trickle", "<1 <1 done", capture.Streaming, figures{5, 0, 0}, figures{6, 0, 0}},
		{"a consumer gains", "100 500 60s", capture.Streaming, figures{30000, 28000, 0}, figures{31000, 24000, 0}},
		{"a consumer loses", "100 50 never", capture.Streaming, figures{1000, 1000, 0}, figures{2000, 1500, 0}},
		{"the source is the slower", "0 10 90s", capture.Streaming, figures{500, 200, 1000}, figures{500, 100, 900}},
		{"the source runs away", "10 10 never", capture.Streaming, figures{0, 0, 900}, figures{100, 0, 1000}},
		{"stopped", "0 0 ", capture.Stopped, figures{5, 0, 0}, figures{5, 0, 0}},
		{"made again", "  done", capture.Streaming, figures{500, 0, 0}, figures{5, 0, 0}},
	} {
		var past history
		past.add(now.Add(-time.Hour), []*captureReport{report(test.state, figures{})})
		past.add(now.Add(-10*time.Second), []*captureReport{report(test.state, test.was)})
		r, s := report(test.state, test.is), sheet{console.NewPage(nil), now}
		p := past.add(now, []*captureReport{r}).paceOf(r, r.consumers()[0], now)
		if got := s.rate(p.stored) + " " + s.rate(p.acknowledged) + " " + s.catchUp(p).Text; got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

func TestAStallShowsUnaskedOnlyWhereNothingElseExplainsIt(t *testing.T) {
	now := time.Now()
	r := &captureReport{State: capture.Polling, Capture: journalReport{LastProgressAt: new(now.Add(-5 * time.Minute))}}
	if troubles := (sheet{console.NewPage(nil), now}).troubles(r); len(troubles) != 1 || troubles[0].label != "stalled" {
		t.Errorf("troubles: %v", troubles)
	}
	if r.Settings.Interval = capture.Duration(time.Hour); r.hiddenStall(now) != "" {
		t.Error("a poll that waits for its interval is called stalled")
	}
}
