package listen

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/pg"
)

// A snapshot goes in rounds. A round makes a temporary slot, whose snapshot shows the database at a
// point L, and records the real slot up to L; the first round just starts there. Changes to tables not yet begun are
// dropped. Then it copies on from where the last round stopped, as of L. So every row, old or new, stands at L.

func (a *attempt) snapshot(ctx context.Context) (err error) {
	for err == nil && a.state.Copies != nil {
		err = a.round(ctx)
	}
	return err
}

func (a *attempt) round(ctx context.Context) error {
	// A table that joins the publication after L has changes that neither the copy nor the slot holds, so it waits for the next round.
	due := slices.Clone(a.state.Copies)
	a.reportCopies(nil)
	if full, err := a.recorder.Full(); err != nil {
		return err
	} else if full {
		return capture.ErrBacklogFull
	}
	wire, err := a.session.OpenWire(ctx, true, a.relayWarning)
	if err != nil {
		return err
	}
	defer wire.Close()
	point, err := a.takeSnapshot(ctx, wire)
	if err != nil {
		return err
	}
	if err := a.recheckPublication(ctx); err != nil {
		return err
	}
	if a.recorder.Restart() != "" {
		err = a.beginCopy(ctx, point)
	} else if err = a.follow(ctx, point); err == nil {
		err = a.pendingStop()
	}
	if err != nil {
		return err
	}
	a.recorder.Advance(point)

	unfinished := a.unfinishedCopies()
	for _, progress := range due {
		if published := unfinished[progress]; published != nil {
			if err := a.copyTable(ctx, wire, published, progress); err != nil {
				return err
			}
		}
	}
	a.reportCopies(nil)
	if err := a.commit(); err != nil {
		return err
	}
	if err := a.recheckPublication(ctx); err != nil || len(a.unfinishedCopies()) > 0 {
		return err
	}
	a.state.Copies, a.stateChanged = nil, true
	return a.commit()
}

// unfinishedCopies returns the copies that are still to do, each with its table. One whose table has gone is not among them.
func (a *attempt) unfinishedCopies() map[*tableCopy]*pg.PublishedTable {
	unfinished := map[*tableCopy]*pg.PublishedTable{}
	for _, published := range a.passingTables() {
		if progress := a.state.copyOf(published.OID); progress != nil && !progress.Done {
			unfinished[progress] = published
		}
	}
	return unfinished
}

// takeSnapshot leaves the wire in a transaction that sees the database at the point returned.
func (a *attempt) takeSnapshot(ctx context.Context, wire *pg.Wire) (uint64, error) {
	name := wire.TemporarySlotName("snapshot")
	// Making the slot waits for the write transactions that are open.
	a.recorder.Update(func(report *capture.Report) {
		report.Task = &capture.Task{Name: "waiting for open transactions to end"}
	})
	var created []string
	for _, command := range []string{
		"BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ",
		"CREATE_REPLICATION_SLOT " + name + " TEMPORARY LOGICAL pgoutput USE_SNAPSHOT",
		"DROP_REPLICATION_SLOT " + name,
		// A policy then fails the copy instead of emptying it, and an index gives the order without temporary files.
		"SET LOCAL row_security = off; SET LOCAL enable_sort = off; SET LOCAL max_parallel_workers_per_gather = 0",
	} {
		row, err := wire.Run(ctx, command, func() error { return a.tendSlot(ctx) })
		if err != nil {
			return 0, err
		}
		created = append(created, row...)
	}
	if len(created) < 2 {
		return 0, errMalformed
	}
	point, err := pglogrepl.ParseLSN(created[1])
	return uint64(point), err
}

// beginCopy starts an epoch at the snapshot's point, in place of what waited in the slot.
func (a *attempt) beginCopy(ctx context.Context, point uint64) error {
	if a.state.StopAt != 0 {
		return fault.Transient("%s while the snapshot was being taken", a.stopReason)
	}
	if err := a.mark.StartAtSnapshot(ctx, a.session, point); err != nil {
		return err
	}
	a.recorder.Advance(point)
	switch {
	case a.recorder.Restart() == capture.First:
	case !a.allows(allowTruncate):
		a.warnOnce("the tables are copied again, but rows that were deleted in the gap remain in your destination",
			fmt.Sprintf(`for a "truncate" event before the copy: %s --resync, then listen with --allow truncate`, a.recorder.Command("reset")))
	default:
		for _, published := range a.passingTables() {
			made, err := a.catalog.table(ctx, published.OID, shapeOf(published), a.filter.excluded[published.OID])
			if err == nil {
				err = a.recorder.AddRow(&codec.Event{Table: made.output, Operation: codec.Truncate})
			}
			if err != nil {
				return err
			}
		}
	}
	return a.commit()
}

// reportCopies shows every table's progress, and that of the one in hand as the task.
func (a *attempt) reportCopies(current *tableCopy) {
	copies := make([]capture.Copy, len(a.state.Copies))
	for i, progress := range a.state.Copies {
		copies[i] = capture.Copy{Schema: progress.Schema, Table: progress.Name, RowsDone: progress.Rows, RowsExpected: max(progress.Expected, progress.Rows), Finished: progress.Done}
	}
	var task *capture.Task
	if current != nil {
		task = &capture.Task{Name: "copying " + current.Schema + "." + current.Name, Done: current.Rows, Total: current.Expected}
	}
	a.recorder.Update(func(report *capture.Report) { report.Copies, report.Task = copies, task })
}

// maxReadAgain bounds the state; past it, the table's copy starts over.
const maxReadAgain = 10_000

// noteIncompleteRow has a row read again if it comes to a key without all its values,
// for it may have moved out of the range that is still to be copied.
func (a *attempt) noteIncompleteRow(oid uint32, event *codec.Event) {
	isUnchanged := func(value codec.Value) bool { return value.State == codec.Unchanged }
	if event.Before == nil && event.Operation == codec.Update || !slices.ContainsFunc(event.After, isUnchanged) {
		return
	}
	progress := a.state.copyOf(oid)
	if progress == nil || progress.Done || progress.After == nil {
		return
	}
	key := keyOf(event.Table, event.After, progress.OrderBy)
	if progress.Again, a.stateChanged = append(progress.Again, key), true; key == nil || len(progress.Again) > maxReadAgain {
		progress.startOver()
	}
}
