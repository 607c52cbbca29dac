package status

import (
	"fmt"
	"time"

	"cdc/internal/console"
)

// usualStall is how long a running capture may go without progress before the table says so, unasked.
const usualStall = time.Minute

// stalled explains why the capture has made no progress within the limit, or returns nothing if it has.
// To learn that an idle source has nothing new is progress too.
func (r *captureReport) stalled(limit time.Duration, now time.Time) string {
	last := r.Capture.LastProgressAt
	if last != nil && now.Sub(*last) <= limit {
		return ""
	}
	text := "no run has yet got anything from the source"
	if last != nil {
		text = "for " + console.Age(now.Sub(*last)) + " the source has neither sent a change nor shown that it has none"
	}
	return fmt.Sprintf("%s (state: %s)", text, r.State)
}

// hiddenStall is a stall that the state does not explain.
func (r *captureReport) hiddenStall(now time.Time) string {
	if !r.following() || r.Capture.LastProgressAt == nil {
		return ""
	}
	return r.stalled(usualStall+time.Duration(r.Settings.Interval), now)
}
