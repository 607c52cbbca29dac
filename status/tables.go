package status

import (
	"cmp"
	"strings"

	"cdc/internal/capture"
	"cdc/internal/console"
)

// copyReport is the progress of one table's copy.
type copyReport struct {
	capture.Copy
	SecondsLeft *int64 // once it is this table's turn; null if unknown
}

func copyReports(run capture.Report) []copyReport {
	var copies []copyReport
	for _, table := range run.Copies {
		report := copyReport{Copy: table}
		if left, known := run.TimeLeft(table); known {
			report.SecondsLeft = new(int64(left.Seconds()))
		}
		copies = append(copies, report)
	}
	return copies
}

// skippedTables lists the tables that the capture should follow and does not, whichever source has said so.
func skippedTables(run capture.Report) []capture.Stale {
	skipped := run.Skipped
	if run.Poll == nil {
		return skipped
	}
	listed := map[[2]string]bool{}
	for _, table := range skipped {
		listed[[2]string{table.Schema, table.Table}] = true
	}
	for _, table := range run.Poll.Tables {
		if table.Error != "" && !listed[[2]string{table.Schema, table.Table}] {
			skipped = append(skipped, capture.Stale{Schema: table.Schema, Table: table.Table, Reason: table.Error})
		}
	}
	return skipped
}

func tableName(schema, table string) string { return strings.TrimPrefix(schema+"."+table, ".") }

// tableTroubles explain each table that a consumer does not have right.
func (s sheet) tableTroubles(r *captureReport) []detail {
	var found []detail
	for _, table := range r.Stale {
		name := tableName(table.Schema, table.Table)
		cure := r.snapshotCommand + " --table " + console.VisibleShellWord(name)
		found = append(found, detail{"stale", console.Caution, name + ": " + table.Reason + "; to copy it again: " + cure})
	}
	for _, table := range r.Skipped {
		found = append(found, detail{"skipped", console.Caution, tableName(table.Schema, table.Table) + ": " + table.Reason})
	}
	for _, table := range r.Copies {
		if !table.Finished {
			found = append(found, s.copyNote(table))
		}
	}
	if r.Requests > 0 {
		found = append(found, note("requests", "waiting for the source to take them up: %d", r.Requests))
	}
	return found
}

func (s sheet) copyNote(table copyReport) detail {
	name := tableName(table.Schema, table.Table)
	if table.Finished {
		return note("copied", "%s; rows: %s", name, s.Count(table.RowsDone))
	}
	left := console.IfKnown(table.SecondsLeft, func(count int64) string { return "; " + s.Age(seconds(count)) + " left" })
	rows := s.Count(table.RowsDone) + " so far" // the server had no estimate, or too low a one
	if table.RowsExpected > table.RowsDone {
		rows = s.Count(table.RowsDone) + " of about " + s.Count(table.RowsExpected)
	}
	return note("copying", "%s; rows: %s%s%s", name, rows, left, console.Labelled("; again, since ", table.Reason))
}

// pollDetails say how a poll is doing, and how each of many tables is followed.
func (s sheet) pollDetails(poll *capture.PollReport) []detail {
	found := []detail{note("polled", "%s; reconciled %s", s.ago(poll.LastPollAt), s.ago(poll.LastReconcileAt))}
	if open := poll.OpenRange; open != nil {
		found = append(found, note("range", "open to late rows for %s: from %s to %s", s.age(open.Since), cmp.Or(open.From, "the beginning"), open.To))
	}
	for _, table := range poll.Tables {
		if table.Error != "" {
			continue // it is among the troubles
		}
		way := "no cursor"
		if table.Cursor != "" {
			way = "cursor " + table.Cursor + console.Labelled(" at ", string(table.Position))
		}
		found = append(found, note("table", "%s: %s; reconciled %s", tableName(table.Schema, table.Table), way, s.ago(table.LastReconcileAt)))
	}
	return found
}
