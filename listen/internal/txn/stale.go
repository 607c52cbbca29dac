package txn

import (
	"fmt"
	"maps"
	"slices"

	"cdc/internal/capture"
	"cdc/internal/catalog"
	"cdc/internal/console"
)

// Doubt says that a table's stored values may have changed outside the log.
func (w *Watch) Doubt(id ID, reason string) {
	watched := w.state.Watched[id]
	if watched == nil {
		return
	}
	if w.state.Mirror {
		w.suspend(id, reason)
		return
	}
	if progress := w.state.CopyOf(id); progress != nil && !progress.Done {
		if progress.After == nil {
			return // all its rows are still to be read
		}
		progress.Outdated = true
	}
	watched.Stale = reason
	w.state.Touch()
	name := w.nameOf(id).String()
	w.warnings.Once(fmt.Sprintf("stored values of table %s may have changed outside the stream: %s", name, reason), w.SnapshotHint(name))
	w.ReportStale()
}

// SnapshotHint says how to have a table copied again.
func (w *Watch) SnapshotHint(table string) string {
	return fmt.Sprintf("to copy it again: %s --table %s", w.writer.recorder.Capture.Command("snapshot"), console.ShellWord(table))
}

// staleReason is for a consumer that gets no schema event, and so never learns what an added column holds in old rows.
func staleReason(change catalog.Change) string {
	for _, column := range change.Description.Columns {
		if change.CopyBecause == "" && column.OldValue != nil {
			return "its column " + column.Name + " was added with a value for the rows that were there"
		}
	}
	return change.CopyBecause
}

// ReportStale puts the stale tables into the run's report.
func (w *Watch) ReportStale() {
	var stale []capture.Stale
	for _, id := range slices.Sorted(maps.Keys(w.state.Watched)) {
		if reason := w.state.Watched[id].Stale; reason != "" {
			name := w.nameOf(id)
			stale = append(stale, capture.Stale{Schema: name.Schema, Table: name.Name, Reason: reason})
		}
	}
	w.writer.recorder.Update(func(report *capture.Report) { report.Stale = stale })
}
