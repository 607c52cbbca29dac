package status

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"cdc/internal/capture"
	"cdc/internal/console"
)

// family is a metric's name and its help. A name that ends in _total is a counter's; every other is a gauge's.
type family struct{ name, help string }

// exposition collects samples in Prometheus's text format, which wants each family's together.
// It writes no timestamps, which node_exporter's textfile collector refuses.
type exposition struct {
	families []family
	samples  map[family][]string
}

// labels are written out, without their braces.
type labels string

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func (l labels) with(name, value string) labels {
	return labels(strings.TrimPrefix(string(l)+","+name+`="`+labelEscapes.Replace(console.Printable(value))+`"`, ","))
}

func (e *exposition) add(name, help string, of labels, value float64) {
	key := family{name, help}
	if e.samples[key] == nil {
		e.families = append(e.families, key)
	}
	e.samples[key] = append(e.samples[key], name+"{"+string(of)+"} "+strconv.FormatFloat(value, 'f', -1, 64)+"\n")
}

func (e *exposition) addBool(name, help string, of labels, value bool) {
	number := 0.0
	if value {
		number = 1
	}
	e.add(name, help, of, number)
}

// addKnown and addTime leave out what is unknown, where a zero would read as healthy.
func (e *exposition) addKnown(name, help string, of labels, value *int64) {
	if value != nil {
		e.add(name, help, of, float64(*value))
	}
}

func (e *exposition) addTime(name, help string, of labels, value *time.Time) {
	if value != nil {
		e.add(name, help, of, float64(value.UnixMilli())/1000)
	}
}

func writeMetrics(out io.Writer, reports []*captureReport) error {
	e := exposition{samples: map[family][]string{}}
	for _, report := range reports {
		e.addCapture(report)
	}
	var text strings.Builder
	for _, one := range e.families {
		kind := "gauge"
		if strings.HasSuffix(one.name, "_total") {
			kind = "counter"
		}
		fmt.Fprintf(&text, "# HELP %s %s\n# TYPE %s %s\n%s", one.name, one.help, one.name, kind, strings.Join(e.samples[one], ""))
	}
	_, err := io.WriteString(out, text.String())
	return err
}

var states = []capture.State{capture.Snapshotting, capture.Streaming, capture.Polling, capture.Paused, capture.Reconnecting, capture.Stopped, capture.Failed}

func (e *exposition) addCapture(r *captureReport) {
	of := labels("").with("capture", r.CaptureID)
	e.add("cdc_capture_info", "What the capture reads.", of.with("source_type", r.SourceType).with("database", r.Database).with("table", r.Settings.Table), 1)
	e.addBool("cdc_capture_running", "Whether a listen or a poll is running.", of, r.running())
	for _, state := range states {
		e.addBool("cdc_capture_state", "1 for the state that the capture is in.", of.with("state", string(state)), r.State == state)
	}
	if r.unreadable != nil {
		return
	}
	e.addBool("cdc_capture_caught_up", "Whether the latest run had stored all that the source had.", of, r.Capture.CaughtUp)
	e.add("cdc_capture_events_total", "Events stored since the capture was made.", of, float64(r.Capture.Events))
	e.addTime("cdc_capture_last_event_timestamp_seconds", "When the newest event was stored.", of, r.Capture.LastEventAt)
	e.add("cdc_capture_backlog_bytes", "Journal that the slowest consumer has yet to acknowledge.", of, float64(r.Capture.BacklogBytes))
	e.add("cdc_capture_max_backlog_bytes", "The backlog at which capture pauses.", of, float64(r.Settings.MaxBacklog))
	e.addTime("cdc_capture_oldest_backlog_timestamp_seconds", "When the oldest event of the backlog was stored.", of, r.Capture.OldestBacklogAt)
	for _, consumer := range r.Delivery {
		of := of.with("consumer", consumer.Consumer)
		e.add("cdc_consumer_pending_events", "Events not acknowledged.", of, float64(consumer.PendingEvents))
		e.add("cdc_consumer_pending_batches", "Batches handed out and not acknowledged.", of, float64(consumer.PendingBatches))
		e.add("cdc_consumer_pending_bytes", "Journal not acknowledged.", of, float64(consumer.PendingBytes))
		e.addTime("cdc_consumer_oldest_pending_timestamp_seconds", "When the oldest pending event was stored.", of, consumer.OldestPendingAt)
		e.addTime("cdc_consumer_last_acknowledged_timestamp_seconds", "When the consumer last acknowledged a batch.", of, consumer.LastAcknowledgedAt)
	}
	for _, table := range r.Copies {
		of := of.with("schema", table.Schema).with("table", table.Table)
		e.add("cdc_copy_done_rows", "Rows of the table that have been copied.", of, float64(table.RowsDone))
		e.add("cdc_copy_expected_rows", "Rows that the table is estimated to have.", of, float64(table.RowsExpected))
	}
	if r.hasSlot() {
		e.addSlot(of.with("slot", r.Settings.Slot), r.Source)
	}
	if poll := r.Poll; poll != nil {
		e.addTime("cdc_poll_last_poll_timestamp_seconds", "When the table was last polled.", of, poll.LastPollAt)
		e.addTime("cdc_poll_last_reconcile_timestamp_seconds", "When the table was last reconciled.", of, poll.LastReconcileAt)
		if poll.OpenRange != nil {
			e.addTime("cdc_poll_open_range_timestamp_seconds", "Since when a range has been open to late rows.", of, &poll.OpenRange.Since)
		}
	}
}

func (e *exposition) addSlot(of labels, source sourceReport) {
	e.addTime("cdc_slot_measured_timestamp_seconds", "When the server reported the slot's figures.", of, source.SourceMetricsAt)
	e.addKnown("cdc_slot_lag_bytes", "WAL past the slot's confirmed position.", of, source.LagBytes)
	e.addKnown("cdc_slot_retained_wal_bytes", "WAL that the server keeps for the slot.", of, source.RetainedWalBytes)
	e.addKnown("cdc_slot_safe_wal_bytes", "WAL that may still be written before the slot is invalidated.", of, source.SafeWalBytes)
	if source.WalStatus != nil {
		e.addBool("cdc_slot_lost", "Whether the slot has been invalidated or dropped.", of, source.slotIsGone())
	}
}
