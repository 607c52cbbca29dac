package postgres

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/pgoutput"
	"cdc/listen/internal/txn"
)

// firstPatience is how long a snapshot waits for open transactions before it says so, and lets the stream go on.
// It doubles each time, so that a server on which long transactions always overlap gets its snapshot in the end.
const firstPatience = time.Second

const (
	beginReading = "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ"
	// A policy then fails the copy instead of emptying it, and an index gives the order without temporary files.
	readingSettings = "SET LOCAL row_security = off; SET LOCAL enable_sort = off; SET LOCAL max_parallel_workers_per_gather = 0"
)

// takeSnapshot leaves the wire in a transaction that sees the database at the position returned.
func (r *rounds) takeSnapshot(ctx context.Context, wire *pg.Wire) (uint64, error) {
	f, name := r.follower, wire.TemporarySlotName("snapshot")
	f.recorder.Update(func(report *capture.Report) {
		report.Task = &capture.Task{Name: "waiting for open transactions to end"}
	})
	began, told := time.Now(), false
	whileWaiting := func() error {
		if !told && time.Since(began) > r.patience {
			told = true
			if err := r.tellOfWait(ctx); err != nil {
				return err
			}
		}
		return f.slot.runChores(ctx)
	}
	var created []string
	for _, command := range []string{
		beginReading + ";" + f.slot.server.SpillAllSQL("LOCAL"),
		"CREATE_REPLICATION_SLOT " + name + " TEMPORARY LOGICAL pgoutput USE_SNAPSHOT",
		"DROP_REPLICATION_SLOT " + name,
		readingSettings,
	} {
		row, err := wire.Run(ctx, command, whileWaiting)
		if pg.Code(err) == noSlotIsFree {
			return 0, fault.Transient("a copy needs a replication slot for a moment, and none is free").
				Hint("ALTER SYSTEM SET max_replication_slots = %d; -- then restart the server", f.slot.server.MaxSlots+10)
		}
		if err != nil {
			return 0, err
		}
		created = append(created, row...)
	}
	if len(created) < 2 {
		return 0, pgoutput.ErrMalformed
	}
	r.patience = firstPatience
	point, err := pglogrepl.ParseLSN(created[1])
	return uint64(point), err
}

// tellOfWait names the transactions that a new slot waits for, which may be in any database, and postpones the round if it may.
func (r *rounds) tellOfWait(ctx context.Context) error {
	if r.follower.slot.server.InRecovery {
		console.Note("the copy can begin when the primary has told this standby of its open transactions, and they have ended", pg.IdleStandbyHint)
		return nil
	}
	open, err := r.follower.session.OpenWrites(ctx)
	if err != nil || len(open) == 0 {
		return err
	}
	var oldest []string
	for _, write := range open[:min(len(open), 3)] {
		oldest = append(oldest, write.String())
	}
	noun := "transactions"
	if len(open) == 1 {
		noun = "transaction"
	}
	console.Note(fmt.Sprintf("waiting for %d open %s (%s) before the copy can begin", len(open), noun, strings.Join(oldest, "; ")))
	if !r.mayPostpone() {
		return nil
	}
	r.blockers = open
	r.patience *= 2
	return errPostponed
}

// beginEpoch starts an epoch at the snapshot's position, in place of what waited in the slot.
func (r *rounds) beginEpoch(ctx context.Context, point uint64) error {
	f := r.follower
	if f.state.StopAt != 0 {
		return fault.Transient("%s while the snapshot was being taken", f.lookout.reviewer.stopReason)
	}
	if err := f.mark.StartAtSnapshot(ctx, f.session, point); err != nil {
		return err
	}
	if err := f.slot.awaitStandbys(ctx, point); err != nil {
		return err
	}
	f.writer.Advance(point)
	if err := f.watch.Pass(point); err != nil {
		return err
	}
	switch {
	case f.recorder.Restart() == capture.First || f.state.Mirror:
	case !r.allow.Has(txn.AllowTruncate):
		f.source.warnings.Once("the tables are copied again, but rows that were deleted in the gap remain in your destination",
			fmt.Sprintf(`for a "truncate" event before the copy: %s --resync, then listen with --allow truncate`, f.recorder.Capture.Command("reset")))
	default:
		if err := r.truncateAll(ctx); err != nil {
			return err
		}
	}
	return f.writer.Commit()
}

func (r *rounds) truncateAll(ctx context.Context) error {
	f := r.follower
	for _, progress := range f.state.Copies {
		view := f.watch.Latest(progress.Table)
		if view == nil {
			continue
		}
		table, err := declaredTable(ctx, f.describer.catalog, relationOf(oidOf(progress.Table), view.Shape()), view.ExcludedNames(), pg.Begin{})
		if err == nil {
			err = f.recorder.AddRow(&codec.Event{Table: table.Output, Operation: codec.Truncate})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
