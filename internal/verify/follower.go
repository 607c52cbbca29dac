package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
	"cdc/journal"
)

// follower watches changes on their way through the capture to the copy.
type follower struct {
	capture  *capture.Capture
	consumer string        // that feeds the copy; empty for the slowest
	patience time.Duration // with a capture that runs, and shows no progress

	standstill *standstill   // nil as long as every wait has ended well
	earlier    []*standstill // of tables that held up only themselves
}

// standstill is why the copy is not moving.
type standstill struct {
	reason, hint string
	isOfOneTable bool
}

const (
	lookEvery   = 10 * time.Millisecond
	noticeAfter = 3 * time.Second // a wait is explained
	farBehind   = 10_000          // events, which would make as many suspects
)

func newFollower(c *capture.Capture, consumer string, patience time.Duration) (*follower, error) {
	f := &follower{capture: c, consumer: consumer, patience: patience}
	_, err := f.acknowledged()
	if errors.Is(err, journal.ErrNoConsumer) {
		return nil, fault.New(fault.Usage, "capture %s has no consumer %s", c.Name, consumer).Hint("to list them: %s", c.Command("status"))
	}
	return f, err
}

// acknowledged counts the events that the copy has.
func (f *follower) acknowledged() (uint64, error) {
	if f.consumer == "" {
		progress, err := f.capture.Journal.Slowest()
		return progress.End.Event, err
	}
	progress, err := f.capture.Journal.Progress(f.consumer)
	return progress.End.Event, err
}

// storedEvents counts the events that the journal has ever had. An error shows at the next wait.
func (f *follower) storedEvents() uint64 {
	head, _ := f.capture.Journal.Head()
	return head.End.Event
}

// logIsStillAt reports whether the source has a log, which shows every change, and has stored no more than so many events.
func (f *follower) logIsStillAt(events uint64) bool {
	return f.capture.Config.Command == capture.Listen && f.storedEvents() == events
}

// mayMove reports whether it is worth waiting for the copy. If not, standstill says why.
func (f *follower) mayMove() bool {
	if f.standstill != nil {
		return false
	}
	if running, err := f.capture.Running(); running || err != nil {
		return true // an error shows at the next wait
	}
	f.standstill = &standstill{reason: "capture " + f.capture.Name + " is not running", hint: "let it catch up, or keep it running, and verify again"}
	if f.capture.Config.Settings.To != "" {
		f.standstill.hint = "verify again after: " + f.capture.Command("sync") + " --once"
	}
	return false
}

// beginTable lets a table be waited for after one that a poll cannot read, since the poll goes on with the others.
func (f *follower) beginTable() {
	if f.standstill != nil && f.standstill.isOfOneTable {
		f.earlier, f.standstill = append(f.earlier, f.standstill), nil
	}
}

// standstills lists why waits have failed.
func (f *follower) standstills() []*standstill {
	if f.standstill == nil {
		return f.earlier
	}
	return append(slices.Clone(f.earlier), f.standstill)
}

// isFarBehind reports whether much of a table is known to be on its way.
func (f *follower) isFarBehind(table capture.Covered) bool {
	report, _ := f.capture.Report()
	acknowledged, _ := f.acknowledged()
	return f.storedEvents() > acknowledged+farBehind || slices.ContainsFunc(report.Copies, func(one capture.Copy) bool {
		return !one.Finished && one.Schema == table.Schema && one.Table == table.Table
	})
}

// catchUp waits until the copy has all that the source has now. It returns false if the copy is not moving.
func (f *follower) catchUp(ctx context.Context, question capture.CatchUp) (bool, error) {
	if !f.mayMove() {
		return false, nil
	}
	id, err := f.capture.AskCatchUp(question)
	if err != nil {
		return false, err
	}
	defer func() { _ = f.capture.RemoveCatchUp(id) }() // one that stays is answered in vain

	w := wait{follower: f, question: id, table: sqldb.Name{Schema: question.Schema, Table: question.Table}}
	var last signOfLife
	notice := time.AfterFunc(noticeAfter, func() {
		console.Info(fmt.Sprintf("waiting for the copy of %s.%s to catch up", question.Schema, question.Table))
	})
	defer notice.Stop()
	for movedAt := time.Now(); ; {
		// Seen before the look, since a run that ends may have done all that was asked.
		mayMove, _ := f.capture.Running()
		sign, done, err := w.look()
		if done || err != nil {
			return done, err
		}
		if sign != last {
			last, movedAt = sign, time.Now()
		}
		if !mayMove && !f.mayMove() {
			return false, nil
		}
		if time.Since(movedAt) > f.patience {
			f.standstill = w.explain()
			return false, nil
		}
		if err := sleep(ctx, lookEvery); err != nil {
			return false, err
		}
	}
}

// wait is one question: first the source answers it, and then the consumer acknowledges what the journal had by then.
type wait struct {
	follower *follower
	question string
	table    sqldb.Name
	trouble  string // why the source cannot read the table, at the last look
	phase    capture.CatchUpPhase
	goal     uint64 // in events, from the answer on
}

// signOfLife changes while whoever is waited for makes progress.
type signOfLife struct {
	phase                       capture.CatchUpPhase
	worked                      int64
	acknowledged, stored, point uint64
}

func (w *wait) look() (sign signOfLife, done bool, err error) {
	c := w.follower.capture
	if sign.phase, err = c.CatchUpPhase(w.question); err != nil {
		return sign, false, err
	}
	head, err := c.Journal.Head()
	if err != nil {
		return sign, false, err
	}
	acknowledged, err := w.follower.acknowledged()
	if err != nil {
		return sign, false, err
	}
	if w.phase != capture.CatchUpAnswered {
		w.phase, w.goal = sign.phase, head.End.Event
	}
	if w.phase == capture.CatchUpAnswered {
		sign.acknowledged = acknowledged
		return sign, acknowledged >= w.goal, nil
	}

	report, err := c.Report()
	if w.trouble = troubleWith(report, w.table); w.trouble != "" {
		return sign, false, err // the other tables may move for ever, and bring no answer
	}
	if report.Task != nil {
		sign.worked = report.Task.Done
	}
	// A source that streams along and never takes the question, as the first release would, must not be waited for without end.
	if w.phase == capture.CatchUpTaken || report.State == capture.Paused {
		sign.acknowledged, sign.stored, sign.point = acknowledged, head.End.Event, head.Position.LSN
	}
	return sign, false, err
}

func (w *wait) explain() *standstill {
	f := w.follower
	hint := "see " + f.capture.Command("status") + "; to wait longer, raise --wait"
	if w.phase != capture.CatchUpAnswered {
		if w.trouble != "" {
			reason := fmt.Sprintf("capture %s cannot read table %s: %s", f.capture.Name, w.table, w.trouble)
			return &standstill{reason: reason, hint: hint, isOfOneTable: true}
		}
		return &standstill{reason: fmt.Sprintf("capture %s has not caught up with its source in %s", f.capture.Name, f.patience), hint: hint}
	}
	if consumers, _ := f.capture.Journal.Consumers(); f.consumer == "" && len(consumers) > 1 {
		hint = "name the consumer that feeds this copy with --consumer, or " + hint
	}
	return &standstill{reason: fmt.Sprintf("events of capture %s have not been acknowledged for %s", f.capture.Name, f.patience), hint: hint}
}

// troubleWith returns why a poll of many tables does not follow this one now, or nothing.
func troubleWith(report capture.Report, name sqldb.Name) string {
	if report.Poll == nil {
		return ""
	}
	for _, table := range report.Poll.Tables {
		if table.Schema == name.Schema && table.Table == name.Table {
			return table.Error
		}
	}
	return ""
}
