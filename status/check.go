package status

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
)

// freshFor is how long a check trusts a running listener's figures when the source itself was not heard.
const freshFor = time.Minute

func (o Options) checks() bool {
	return o.MaxPendingAge != nil || o.MaxStall != nil || o.MaxRetainedWal > 0 || o.MinPurgeTime != nil || o.MaxVerifyAge != nil || o.RequireRunning || o.RequireFresh
}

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
	if o.MaxStall != nil {
		found = append(found, console.Labelled("stalled: ", r.stalled(*o.MaxStall, now)))
	}
	if o.MaxRetainedWal > 0 && r.hasSlot() {
		found = append(found, r.overRetained(o.MaxRetainedWal, now))
	}
	if o.MinPurgeTime != nil && r.hasBinlog() {
		found = append(found, r.nearPurge(*o.MinPurgeTime))
	}
	if o.MaxVerifyAge != nil {
		found = append(found, r.unverified(*o.MaxVerifyAge, now))
	}
	if o.RequireFresh {
		found = append(found, r.staleTables()...)
	}
	return slices.DeleteFunc(found, func(breach string) bool { return breach == "" })
}

func (r *captureReport) staleTables() (found []string) {
	for _, table := range r.Stale {
		found = append(found, fmt.Sprintf("table %s is stale: %s", tableName(table.Schema, table.Table), table.Reason))
	}
	for _, table := range r.Skipped {
		found = append(found, fmt.Sprintf("table %s is not followed: %s", tableName(table.Schema, table.Table), table.Reason))
	}
	return found
}

func (r *captureReport) nearPurge(limit time.Duration) string {
	switch log := r.Source.Binlog; {
	case log == nil:
		cause := cmp.Or(r.Source.Error, new("--offline was given"))
		return "the time until the binary log is purged is unknown: " + *cause
	case log.Lost != nil:
		return *log.Lost
	case log.PurgeInSeconds != nil && seconds(*log.PurgeInSeconds) < limit:
		return fmt.Sprintf("the server may purge unread changes in %s, under --min-purge-time %s", console.Age(seconds(*log.PurgeInSeconds)), limit)
	}
	return ""
}

func (r *captureReport) unverified(limit time.Duration, now time.Time) string {
	switch last := r.Verification; {
	case last == nil:
		return "its copy has never been verified"
	case !last.Equal:
		return fmt.Sprintf("the last verification found differences: %d", last.Differences)
	case last.Partial:
		return "the last verification compared only some tables"
	case now.Sub(last.At) > limit:
		return fmt.Sprintf("its copy was last verified %s ago, over --max-verify-age %s", console.Age(now.Sub(last.At)), limit)
	}
	return ""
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
