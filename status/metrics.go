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
	written  map[string]bool
}

// labels are written out, without their braces.
type labels string

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func (l labels) with(name, value string) labels {
	return labels(strings.TrimPrefix(string(l)+","+name+`="`+labelEscapes.Replace(console.Printable(value))+`"`, ","))
}

func (l labels) withTable(schema, table string) labels {
	return l.with("schema", schema).with("table", table)
}

func (e *exposition) add(name, help string, of labels, value float64) {
	key := family{name, help}
	if e.samples[key] == nil {
		e.families = append(e.families, key)
	}
	// A scraper refuses the whole file over one repeated series, as when a table is stale for two reasons.
	series := name + "{" + string(of) + "}"
	if e.written[series] {
		return
	}
	e.written[series] = true
	e.samples[key] = append(e.samples[key], series+" "+strconv.FormatFloat(value, 'f', -1, 64)+"\n")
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
	e := exposition{samples: map[family][]string{}, written: map[string]bool{}}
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
	if r.Destination != nil {
		e.add("cdc_sync_info", "Where cdc sync keeps the copy.", of.with("destination", *r.Destination), 1)
	}
	e.addBool("cdc_capture_running", "Whether a sync, a listen or a poll is running.", of, r.running())
	for _, state := range states {
		e.addBool("cdc_capture_state", "1 for the state that the capture is in.", of.with("state", string(state)), r.State == state)
	}
	if r.unreadable != nil {
		return
	}
	e.addBool("cdc_capture_caught_up", "Whether the latest run had stored all that the source had.", of, r.Capture.CaughtUp)
	e.add("cdc_capture_events_total", "Events stored since the capture was made.", of, float64(r.Capture.Events))
	e.addTime("cdc_capture_last_event_timestamp_seconds", "When the newest event was stored.", of, r.Capture.LastEventAt)
	e.addTime("cdc_capture_last_progress_timestamp_seconds", "When the source last sent something, or showed that it had nothing.", of, r.Capture.LastProgressAt)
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
	e.addTables(of, r)
	e.addVerification(of, r.Verification)
	if r.hasBinlog() {
		e.addBinlog(of, r.Source)
	}
	if r.hasSlot() {
		e.addSlot(of.with("slot", r.Settings.Slot), r.Source)
	}
	if poll := r.Poll; poll != nil {
		e.addTime("cdc_poll_last_poll_timestamp_seconds", "When the table was last polled.", of, poll.LastPollAt)
		e.addTime("cdc_poll_last_reconcile_timestamp_seconds", "When the table was last reconciled.", of, poll.LastReconcileAt)
		for _, table := range poll.Tables {
			e.addTime("cdc_poll_table_last_reconcile_timestamp_seconds", "When one of many tables was last reconciled.", of.withTable(table.Schema, table.Table), table.LastReconcileAt)
		}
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

func (e *exposition) addBinlog(of labels, source sourceReport) {
	log := source.Binlog
	e.addBool("cdc_binlog_measured", "Whether the server answered for the figures of its binary log.", of, log != nil)
	if log == nil {
		return
	}
	e.addBool("cdc_binlog_lost", "Whether the server no longer has the log that the capture needs.", of, log.Lost != nil)
	if log.Lost == nil {
		e.add("cdc_binlog_lag_transactions", "Transactions that the capture has yet to read.", of, float64(log.LagTransactions))
		e.add("cdc_binlog_lag_seconds", "The age of the oldest transaction that is not read yet.", of, float64(log.LagSeconds))
		e.addKnown("cdc_binlog_purge_in_seconds", "How soon the server may purge what is not read yet.", of, log.PurgeInSeconds)
	}
}

func (e *exposition) addTables(of labels, r *captureReport) {
	for _, table := range r.Copies {
		of := of.withTable(table.Schema, table.Table)
		e.add("cdc_copy_done_rows", "Rows of the table that have been copied.", of, float64(table.RowsDone))
		e.add("cdc_copy_expected_rows", "Rows that the table is estimated to have.", of, float64(table.RowsExpected))
		e.addKnown("cdc_copy_left_seconds", "The time that the rest of the table's copy is estimated to take.", of, table.SecondsLeft)
	}
	for _, table := range r.Stale {
		e.add("cdc_table_stale", "1 for a table whose stored values may have changed outside the stream.", of.withTable(table.Schema, table.Table), 1)
	}
	for _, table := range r.Skipped {
		e.add("cdc_table_skipped", "1 for a table that the capture should follow and cannot.", of.withTable(table.Schema, table.Table), 1)
	}
}

func (e *exposition) addVerification(of labels, last *capture.Verification) {
	if last == nil {
		return
	}
	e.addTime("cdc_verify_last_timestamp_seconds", "When cdc verify last ran to its end.", of, &last.At)
	e.addBool("cdc_verify_equal", "Whether it found the copy equal to the source.", of, last.Equal)
	e.addBool("cdc_verify_partial", "Whether it compared only some tables.", of, last.Partial)
	e.add("cdc_verify_differences", "The differences that it found.", of, float64(last.Differences))
}
