package status

import (
	"fmt"
	"time"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
)

// freshFor is how long a check trusts a running listener's figures when the source itself was not heard.
const freshFor = time.Minute

// check returns one fault for each breach. What cannot be measured is a breach, so that a check never passes by seeing nothing.
func (o Options) check(dir string, reports []*captureReport, now time.Time) error {
	if len(reports) == 0 {
		return fault.New(fault.CheckFailed, "there is no capture in %s to check", dir)
	}
	var faults []error
	for _, report := range reports {
		for _, breach := range o.breaches(report, now) {
			faults = append(faults, fault.New(fault.CheckFailed, "capture %s: %s", report.CaptureID, breach))
		}
	}
	return fault.Join(faults...)
}

func (o Options) breaches(r *captureReport, now time.Time) []string {
	if r.unreadable != nil {
		return []string{"cannot be read: " + fault.Message(r.unreadable)}
	}
	var found []string
	if o.RequireRunning && !r.running() {
		breach := "not running"
		if r.State == capture.Failed && r.LastError != nil {
			breach += "; it failed: " + *r.LastError
		}
		found = append(found, breach)
	}
	if o.MaxPendingAge != nil {
		found = append(found, r.overdue(*o.MaxPendingAge, now)...)
	}
	if o.MaxRetainedWal > 0 && r.hasSlot() {
		if breach := r.overRetained(o.MaxRetainedWal, now); breach != "" {
			found = append(found, breach)
		}
	}
	return found
}

func (r *captureReport) overdue(limit time.Duration, now time.Time) []string {
	var found []string
	weigh := func(awaited string, since *time.Time) {
		if since != nil && now.Sub(*since) > limit {
			found = append(found, fmt.Sprintf("events have waited %s for %s, over --max-pending-age %s", console.Age(now.Sub(*since)), awaited, limit))
		}
	}
	for _, consumer := range r.Delivery {
		weigh("consumer "+consumer.Consumer, consumer.OldestPendingAt)
	}
	if len(r.Delivery) == 0 {
		weigh("a first consumer", r.Capture.OldestBacklogAt)
	}
	return found
}

func (r *captureReport) overRetained(limit int64, now time.Time) string {
	source, slot := r.Source, r.Settings.Slot
	fresh := source.SourceMetricsAt != nil && now.Sub(*source.SourceMetricsAt) < freshFor && r.running() && r.State != capture.Reconnecting
	switch {
	case !source.answered && !fresh:
		cause := "--offline was given, and no listener has fresh figures"
		if source.Error != nil {
			cause = *source.Error
		}
		return fmt.Sprintf("the WAL that slot %s retains is unknown: %s", slot, cause)
	case source.slotIsGone():
		return fmt.Sprintf("slot %s is %s", slot, *source.WalStatus)
	case *source.RetainedWalBytes > limit:
		return fmt.Sprintf("slot %s retains %s of WAL, over --max-retained-wal %s", slot, console.Size(*source.RetainedWalBytes), console.Size(limit))
	}
	return ""
}
