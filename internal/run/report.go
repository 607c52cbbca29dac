package run

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/journal"
)

const (
	reportInterval = 200 * time.Millisecond
	// shownBacklog is how many events a destination must be behind for that to be worth a bar.
	shownBacklog = 50_000
)

// startReporting stores the report, and shows it on a terminal, until the function returned is called.
func (s *session) startReporting() (stop func()) {
	var copies copyWatch
	s.runner.Update(copies.passOver)
	reached := reachOf(s.head())
	ctx, cancel := context.WithCancel(context.Background())
	var reporter sync.WaitGroup
	reporter.Go(func() {
		var display progress
		defer display.close()
		var writing *capture.Task
		for more := true; more; {
			more = sleep(ctx, reportInterval)
			var task *capture.Task
			var finished []string
			head := s.head()
			s.runner.Update(func(report *capture.Report) {
				reached = reached.moveTo(head, report, s.options.Delivery.Once)
				finished = copies.look(report, time.Now())
				if report.Task != nil {
					task = new(*report.Task)
				}
			})
			s.runner.StoreReport()
			for _, message := range finished {
				console.Info(message)
			}
			if writing = s.writingTask(writing); task == nil {
				task = writing
			}
			if more {
				display.show(task)
			}
		}
	})
	return func() {
		cancel()
		reporter.Wait()
	}
}

// reach is how far a run has come, by every measure that moves while it works.
type reach struct {
	events, lsn uint64
	done        int64 // of its task
	finished    bool  // a --once run has caught up
}

func reachOf(head journal.Head) reach { return reach{events: head.End.Event, lsn: head.Position.LSN} }

// moveTo notes progress if there was any. Only a source can tell that it is idle, and notes that itself.
func (r reach) moveTo(head journal.Head, report *capture.Report, once bool) reach {
	next := reachOf(head)
	next.finished = once && report.CaughtUp
	if report.Task != nil {
		next.done = report.Task.Done
	}
	if next.events > r.events || next.lsn > r.lsn || next.done > r.done || next.finished && !r.finished {
		report.NoteProgress(time.Now())
	}
	return next
}

// writingTask is how far a destination has come with the journal, from when it falls well behind until it has caught up.
func (s *session) writingTask(last *capture.Task) *capture.Task {
	if s.options.Delivery.Destination == nil || !s.runner.Exists() {
		return nil
	}
	progress, err := s.runner.Journal.Progress(s.options.Delivery.Consumer)
	pending := int64(s.head().End.Event) - int64(progress.End.Event)
	if err != nil || pending <= 0 || last == nil && pending < shownBacklog {
		return nil
	}
	if last == nil {
		s.writingFrom = progress.End.Event
	}
	done := int64(progress.End.Event - s.writingFrom)
	return &capture.Task{Name: "writing the copy", Done: done, Total: done + pending}
}

type tableName struct{ schema, table string }

// copyWatch follows the copies in a run's report.
type copyWatch struct {
	meter meter
	told  map[tableName]bool // those that were finished at the last look
}

// passOver takes in the copies that earlier runs have finished.
func (w *copyWatch) passOver(report *capture.Report) { w.look(report, time.Now()) }

// look sets the report's rate, and returns a message for each table that has been finished since the last look.
func (w *copyWatch) look(report *capture.Report, now time.Time) (messages []string) {
	var rows int64
	finished := map[tableName]bool{}
	for _, table := range report.Copies {
		rows += table.RowsDone
		if !table.Finished {
			continue
		}
		name := tableName{table.Schema, table.Table}
		finished[name] = true
		if !w.told[name] {
			messages = append(messages, fmt.Sprintf("read %s.%s: %s %s (table %d of %d)", table.Schema, table.Table,
				humanize.Comma(table.RowsDone), english.PluralWord(int(table.RowsDone), "row", ""), len(finished), len(report.Copies)))
		}
	}
	w.told, report.CopyRate = finished, 0
	if slices.ContainsFunc(report.Copies, func(table capture.Copy) bool { return !table.Finished }) {
		report.CopyRate = w.meter.rate(sample{now, rows})
	}
	return messages
}
