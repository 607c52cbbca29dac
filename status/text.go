package status

import (
	"cmp"
	"fmt"
	"reflect"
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
		if len(details) > 0 {
			s.Heading(report.CaptureID)
		}
		for _, one := range details {
			s.Prose(one.style, fmt.Sprintf("  %-10s", one.label), one.text)
		}
	}
}

func (s sheet) rows(r *captureReport) [][]console.Cell {
	consumers := r.Delivery
	if len(consumers) == 0 {
		consumers = []consumerReport{{PendingEvents: r.Capture.BacklogEvents, OldestPendingAt: r.Capture.OldestBacklogAt}}
	}
	retained := console.Cell{Text: console.IfKnown(r.Source.RetainedWalBytes, s.Size)}
	if r.Source.slotIsGone() {
		retained = console.Cell{Text: *r.Source.WalStatus, Style: console.Bad}
	}
	var rows [][]console.Cell
	for _, consumer := range consumers {
		pending := s.Count(int64(consumer.PendingEvents))
		if r.unreadable != nil {
			pending = ""
		}
		rows = append(rows, []console.Cell{
			{Text: r.CaptureID}, {Text: string(r.State), Style: stateStyles[r.State]}, {Text: consumer.Consumer},
			{Text: pending}, {Text: console.IfKnown(consumer.OldestPendingAt, s.age)}, {Text: console.IfKnown(r.Source.LagBytes, s.Size)}, retained,
		})
	}
	return rows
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
	if r.State == capture.Paused {
		found = append(found, detail{"paused", console.Caution, fmt.Sprintf("%s of journal is unacknowledged, and --max-backlog is %s", s.Size(r.Capture.BacklogBytes), s.Size(r.Settings.MaxBacklog))})
	}
	switch source := r.Source; {
	case source.slotIsGone():
		found = append(found, detail{"slot", console.Bad, fmt.Sprintf("%s is %s, and the changes that it held are gone; see cdc reset --help", r.Settings.Slot, *source.WalStatus)})
	case source.Error != nil:
		found = append(found, detail{"source", console.Caution, fmt.Sprintf("%s; the slot was last measured %s", *source.Error, s.ago(source.SourceMetricsAt))})
	}
	for _, table := range r.Copies {
		if !table.Finished {
			found = append(found, s.copyNote(table))
		}
	}
	if r.Poll != nil && r.Poll.OpenRange != nil {
		for _, open := range r.Poll.OpenRange.HeldBy {
			found = append(found, detail{"held by", console.Caution, fmt.Sprintf("the transaction of pid %d%s, first seen %s, keeps a range open",
				open.Pid, console.InBrackets(open.Application, console.Labelled("role ", open.User)), s.ago(&open.SeenAt))})
		}
	}
	return found
}

func (s sheet) copyNote(table capture.Copy) detail {
	name := strings.TrimPrefix(table.Schema+"."+table.Table, ".")
	if table.Finished {
		return note("copied", "%s; rows: %s", name, s.Count(table.RowsDone))
	}
	return note("copying", "%s; rows: %s of about %s", name, s.Count(table.RowsDone), s.Count(table.RowsExpected))
}

func (s sheet) details(r *captureReport) []detail {
	found := []detail{note("source", "%s", r.config.DSN), note("settings", "%s", settingsAsFlags(r.Settings))}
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
	for _, table := range r.Copies {
		if table.Finished {
			found = append(found, s.copyNote(table))
		}
	}
	if poll := r.Poll; poll != nil {
		found = append(found, note("polled", "%s; reconciled %s", s.ago(poll.LastPollAt), s.ago(poll.LastReconcileAt)))
		if open := poll.OpenRange; open != nil {
			found = append(found, note("range", "open to late rows for %s: from %s to %s", s.age(open.Since), cmp.Or(open.From, "the beginning"), open.To))
		}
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

// settingsAsFlags writes the settings as a command line would give them.
func settingsAsFlags(settings capture.Settings) string {
	var words []string
	for field, value := range reflect.ValueOf(settings).Fields() {
		flag := "--" + field.Tag.Get("flag")
		if value.IsZero() || flag == "--" {
			continue
		}
		switch setting := reflect.Indirect(value).Interface().(type) {
		case bool:
			words = append(words, flag)
		case []string:
			if flag == "--allow" || flag == "--key" {
				setting = []string{strings.Join(setting, ",")}
			}
			for _, item := range setting {
				words = append(words, flag+"="+console.VisibleShellWord(item))
			}
		case capture.Duration:
			words = append(words, flag+"="+time.Duration(setting).String())
		case int64:
			words = append(words, flag+"="+strings.NewReplacer(".0 ", "", " ", "").Replace(console.Size(setting)))
		default:
			words = append(words, flag+"="+console.VisibleShellWord(fmt.Sprint(setting)))
		}
	}
	return strings.Join(words, " ")
}
