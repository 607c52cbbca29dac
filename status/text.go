package status

import (
	"fmt"
	"strings"
	"time"

	"cdc/internal/capture"
	"cdc/internal/console"
)

var stateStyles = map[capture.State]console.Style{
	capture.Snapshotting: console.Good, capture.Streaming: console.Good, capture.Polling: console.Good,
	capture.Paused: console.Caution, capture.Reconnecting: console.Caution, capture.Failed: console.Bad,
}

// sheet prints captures as they stood at one moment.
type sheet struct {
	*console.Page
	now time.Time
}

// printCaptures prints a row for each consumer. Under the table a lone capture gets all its details, and one of many only its troubles.
func printCaptures(page *console.Page, reports []*captureReport, now time.Time) {
	if len(reports) == 0 {
		return
	}
	s := sheet{page, now}
	var rows [][]console.Cell
	for _, report := range reports {
		rows = append(rows, s.rows(report)...)
	}
	s.Table([]console.Column{
		{Title: "CAPTURE"}, {Title: "STATE"}, {Title: "CONSUMER"},
		{Title: "PENDING", Figure: true}, {Title: "OLDEST", Figure: true}, {Title: "LAG", Figure: true}, {Title: "RETAINED", Figure: true},
	}, rows)
	for _, report := range reports {
		details := s.troubles(report)
		if len(reports) == 1 && report.unreadable == nil {
			details = append(details, s.details(report)...)
		}
		s.printDetails(report, details)
	}
}

func (s sheet) printDetails(r *captureReport, details []detail) {
	if len(details) > 0 {
		s.Heading(r.CaptureID)
	}
	for _, one := range details {
		s.Prose(one.style, fmt.Sprintf("  %-10s", one.label), one.text)
	}
}

func (s sheet) rows(r *captureReport) [][]console.Cell {
	lag, retained := s.logCells(r.Source)
	var rows [][]console.Cell
	for _, consumer := range r.consumers() {
		pending := s.Count(int64(consumer.PendingEvents))
		if r.unreadable != nil {
			pending = ""
		}
		rows = append(rows, []console.Cell{
			{Text: r.CaptureID}, {Text: string(r.State), Style: stateStyles[r.State]}, {Text: consumer.Consumer},
			{Text: pending}, {Text: console.IfKnown(consumer.OldestPendingAt, s.age)}, lag, retained,
		})
	}
	return rows
}

// logCells show a slot in bytes, and a binary log in time: how old its first unread change is, and how long that is still kept.
func (s sheet) logCells(source sourceReport) (lag, retained console.Cell) {
	switch log := source.Binlog; {
	case log != nil && log.Lost != nil:
		return lag, console.Cell{Text: "lost", Style: console.Bad}
	case log != nil:
		retained.Text = console.IfKnown(log.PurgeInSeconds, func(count int64) string { return s.Age(seconds(count)) })
		return console.Cell{Text: s.Age(seconds(log.LagSeconds))}, retained
	case source.slotIsGone():
		retained = console.Cell{Text: *source.WalStatus, Style: console.Bad}
	default:
		retained.Text = console.IfKnown(source.RetainedWalBytes, s.Size)
	}
	return console.Cell{Text: console.IfKnown(source.LagBytes, s.Size)}, retained
}

func (s sheet) age(since time.Time) string { return s.Age(s.now.Sub(since)) }

func (s sheet) ago(since *time.Time) string {
	if since == nil {
		return "never"
	}
	return s.age(*since) + " ago"
}

type detail struct {
	label string
	style console.Style
	text  string
}

func note(label, format string, args ...any) detail {
	return detail{label, console.Faint, fmt.Sprintf(format, args...)}
}

// troubles are what explains a capture that is not simply keeping up.
func (s sheet) troubles(r *captureReport) []detail {
	var found []detail
	if r.LastError != nil && (r.State == capture.Failed || r.State == capture.Reconnecting) {
		found = append(found, detail{"error", console.Bad, *r.LastError})
	}
	if stall := r.hiddenStall(s.now); stall != "" {
		found = append(found, detail{"stalled", console.Bad, stall})
	}
	if r.State == capture.Paused {
		found = append(found, detail{"paused", console.Caution, fmt.Sprintf("%s of journal is unacknowledged, and --max-backlog is %s", s.Size(r.Capture.BacklogBytes), s.Size(r.Settings.MaxBacklog))})
	}
	switch source := r.Source; {
	case source.slotIsGone():
		found = append(found, detail{"slot", console.Bad, fmt.Sprintf("%s is %s, and the changes that it held are gone; see cdc reset --help", r.Settings.Slot, *source.WalStatus)})
	case source.Error != nil && r.hasSlot():
		found = append(found, detail{"source", console.Caution, fmt.Sprintf("%s; the slot was last measured %s", *source.Error, s.ago(source.SourceMetricsAt))})
	case source.Error != nil:
		found = append(found, detail{"source", console.Caution, *source.Error})
	case source.Binlog != nil && source.Binlog.Lost != nil:
		found = append(found, detail{"binlog", console.Bad, *source.Binlog.Lost + "; see cdc reset --help"})
	case source.Binlog.nearsPurge():
		found = append(found, detail{"binlog", console.Caution, s.binlogNote(source.Binlog).text})
	}
	if failover := r.Source.Failover; failover != nil && failover.Holdup != "" {
		found = append(found, detail{"held up", console.Bad, failover.Holdup + "; " + strings.Join(failover.HoldupHints, "; ")})
	}
	found = append(found, s.tableTroubles(r)...)
	if r.Verification != nil && !r.Verification.Equal {
		found = append(found, s.verification(r.Verification))
	}
	if r.Poll != nil && r.Poll.OpenRange != nil {
		for _, open := range r.Poll.OpenRange.HeldBy {
			found = append(found, detail{"held by", console.Caution, fmt.Sprintf("the transaction of pid %d%s, first seen %s, keeps a range open",
				open.Pid, console.InBrackets(open.Application, console.Labelled("role ", open.User)), s.ago(&open.SeenAt))})
		}
	}
	return found
}

func (s sheet) verification(last *capture.Verification) detail {
	scope := fmt.Sprintf("tables: %d, rows: %s", last.Tables, s.Count(last.Rows))
	if last.Partial {
		scope += "; not all tables"
	}
	if !last.Equal {
		return detail{"verified", console.Bad, fmt.Sprintf("%s: the copy differs; differences: %s (%s)", s.ago(&last.At), s.Count(last.Differences), scope)}
	}
	return note("verified", "%s: equal (%s)", s.ago(&last.At), scope)
}

func (s sheet) binlogNote(log *binlogReport) detail {
	purge := "the server keeps its log, or does not say for how long"
	if log.PurgeInSeconds != nil {
		purge = "unread changes may be purged in " + s.Age(seconds(*log.PurgeInSeconds))
	}
	return note("binlog", "transactions to read: %s; %s", s.Count(log.LagTransactions), purge)
}

func (s sheet) details(r *captureReport) []detail {
	found := []detail{note("source", "%s", r.config.DSN)}
	if r.Destination != nil {
		found = append(found, note("copy", "%s", *r.Destination))
	}
	found = append(found, note("settings", "%s", settingsAsFlags(r.Settings)))
	if r.Pid != nil {
		found = append(found, note("pid", "%d", *r.Pid))
	}
	pace := "caught up"
	if !r.Capture.CaughtUp {
		pace = "not caught up"
	}
	if !r.running() {
		pace += " when it stopped"
	}
	found = append(found, note("journal", "events stored: %s, the last %s; %s", s.Count(int64(r.Capture.Events)), s.ago(r.Capture.LastEventAt), pace))
	if at := string(r.Capture.Position); at != string(jsonNull) {
		found = append(found, note("position", "%s", strings.Trim(at, `"`)))
	}
	if source := r.Source; source.SourceConfirmedPosition != nil && !source.slotIsGone() {
		room := console.IfKnown(source.SafeWalBytes, func(bytes int64) string { return "; room for " + s.Size(bytes) + " more WAL" })
		found = append(found, note("slot", "confirmed to %s%s; measured %s", *source.SourceConfirmedPosition, room, s.ago(source.SourceMetricsAt)))
	}
	if failover := r.Source.Failover; failover != nil && !r.Source.slotIsGone() {
		found = append(found, note("failover", "the slot %s", failover.Verdict()))
	}
	for _, table := range r.Copies {
		if table.Finished {
			found = append(found, s.copyNote(table))
		}
	}
	if log := r.Source.Binlog; log != nil && log.Lost == nil && !log.nearsPurge() {
		found = append(found, s.binlogNote(log))
	}
	if r.Poll != nil {
		found = append(found, s.pollDetails(r.Poll)...)
	}
	switch last := r.Verification; {
	case last != nil && last.Equal:
		found = append(found, s.verification(last))
	case last == nil && r.Destination != nil:
		found = append(found, note("verified", "never"))
	}
	for _, consumer := range r.Delivery {
		found = append(found, note("consumer", "%s: %s pending; batches out: %d; acknowledged %s",
			consumer.Consumer, s.Size(consumer.PendingBytes), consumer.PendingBatches, s.ago(consumer.LastAcknowledgedAt)))
		if consumer.NextReceipt != nil {
			found = append(found, note("", "next receipt %s", *consumer.NextReceipt))
		}
	}
	return found
}
