package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/setup"
	"cdc/internal/sqldb"
)

// slotReport is a slot, and why it holds WAL.
type slotReport struct {
	Name              string
	Type              string // logical or physical
	Plugin, Database  *string
	Temporary         bool
	Reader            *reader
	RestartPosition   *string
	ConfirmedPosition *string
	LagBytes          int64
	RetainedWalBytes  int64
	SafeWalBytes      *int64
	WalStatus         *string
	Reason            reason
	Explanation       string
	Transaction       *transaction // the one that Explanation names
	Failover          *pg.Failover // null for a physical slot
	Capture           *string      // the one in this directory that reads it
	Command           *string      // null unless listen could read the slot
}

// reader is the session that holds a slot.
type reader struct {
	Pid               int
	Role, Application string
	Address           *string
	UnsentBytes       *int64 // WAL that the server has yet to send it; null if hidden
}

// transaction is an open transaction that has written.
type transaction struct {
	ID                          int64 `json:"TransactionId"`
	Pid                         *int  // null if prepared
	PreparedAs                  *string
	Role, Application, Database string
	State                       *string // null if hidden, as is AgeSeconds
	AgeSeconds                  *int64
}

const readersQuery = `
SELECT a.pid, COALESCE(a.usename, ''), COALESCE(a.application_name, ''), host(a.client_addr),
	CASE WHEN r.sent_lsn IS NOT NULL THEN GREATEST($1::text::pg_lsn - r.sent_lsn, 0)::int8 END
FROM pg_catalog.pg_stat_activity a LEFT JOIN pg_catalog.pg_stat_replication r USING (pid)
WHERE a.pid IN (SELECT active_pid FROM pg_catalog.pg_replication_slots)`

// transactionsQuery lists the oldest first. Those of every database hold back every logical slot,
// and any role may see a session's transaction id, though not its start.
const transactionsQuery = `
SELECT id::text::int8, pid, gid, COALESCE(role, ''), COALESCE(application, ''), COALESCE(database, ''), state, extract(epoch FROM clock_timestamp() - since)::int8
FROM (
	SELECT backend_xid, pid, NULL, usename, application_name, datname, state, xact_start FROM pg_catalog.pg_stat_activity WHERE backend_xid IS NOT NULL
	UNION ALL
	SELECT transaction, NULL, gid, owner, NULL, database, 'prepared', prepared FROM pg_catalog.pg_prepared_xacts
) open(id, pid, gid, role, application, database, state, since) ORDER BY age(id) DESC`

// secondLook parts the two readings that tell what is stuck from what is only busy.
const secondLook = 250 * time.Millisecond

// observe reads what bears on each slot, or on the one named.
func observe(ctx context.Context, conn *pgx.Conn, server pg.Server, only string) ([]evidence, error) {
	slots, err := pg.ReadSlots(ctx, conn)
	if err != nil {
		return nil, err
	}
	every := slices.Clone(slots)
	slots = slices.DeleteFunc(slots, func(slot pg.Slot) bool { return only != "" && slot.Name != only })
	readers, err := pg.Collect[reader](ctx, conn, readersQuery, server.FlushLSN.String())
	if err != nil {
		return nil, err
	}
	var oldest *transaction
	var later []pg.Slot
	if slices.ContainsFunc(slots, func(slot pg.Slot) bool { return slot.RetainedWalBytes >= noticeableWal || beingCreated(slot) }) {
		if oldest, err = lastingTransaction(ctx, conn); err != nil {
			return nil, err
		}
		if later, err = pg.ReadSlots(ctx, conn); err != nil {
			return nil, err
		}
	}
	all := make([]evidence, len(slots))
	for i, slot := range slots {
		all[i] = evidence{slot: slot, oldest: oldest}
		all[i].advancing = slices.ContainsFunc(later, func(now pg.Slot) bool { return now.Name == slot.Name && now.ConfirmedLSN > slot.ConfirmedLSN })
		pid := slot.ActivePID
		if c := slices.IndexFunc(every, func(other pg.Slot) bool { return other.CatchesUp(slot) }); c >= 0 && pid == 0 {
			pid, all[i].throughCopy = every[c].ActivePID, true
		}
		all[i].throughCopy = all[i].throughCopy || slices.ContainsFunc(every, slot.CatchesUp)
		if r := slices.IndexFunc(readers, func(r reader) bool { return r.Pid == pid }); r >= 0 {
			all[i].reader = &readers[r]
		} else if pid != 0 {
			all[i].reader = &reader{Pid: pid}
		}
	}
	return all, nil
}

// lastingTransaction returns the oldest transaction that is open both now and at a second look, or nil.
func lastingTransaction(ctx context.Context, conn *pgx.Conn) (*transaction, error) {
	before, err := pg.Collect[transaction](ctx, conn, transactionsQuery)
	if err != nil {
		return nil, err
	}
	select {
	case <-time.After(secondLook):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	after, err := pg.Collect[transaction](ctx, conn, transactionsQuery)
	for _, open := range after {
		if slices.ContainsFunc(before, func(earlier transaction) bool { return earlier.ID == open.ID }) {
			return &open, nil
		}
	}
	return nil, err
}

// addSlots puts the slot that holds the most WAL first.
func (found *inspection) addSlots(ctx context.Context, conn *pgx.Conn, dsn sqldb.DSN, server pg.Server, opts Options) error {
	only, captures := opts.Slot, slotCaptures(opts.Dir, server)
	all, err := observe(ctx, conn, server, only)
	if err != nil {
		return err
	}
	if only != "" && len(all) == 0 {
		return fault.New(fault.Usage, "slot %s does not exist", only).Hint("%s", setup.Command("inspect", dsn))
	}
	slices.SortStableFunc(all, func(a, b evidence) int { return cmp.Compare(b.slot.RetainedWalBytes, a.slot.RetainedWalBytes) })
	hidden := false
	for _, seen := range all {
		seen.capture, seen.server = captures[seen.slot.Name], server
		slot, verdict := seen.slot, seen.diagnose()
		report := slotReport{
			Name: slot.Name, Type: "logical", Plugin: console.NullIfZero(slot.Plugin), Database: console.NullIfZero(slot.Database), Temporary: slot.Temporary, Reader: seen.reader,
			RestartPosition: position(slot.RestartLSN), ConfirmedPosition: position(slot.ConfirmedLSN),
			LagBytes: slot.LagBytes, RetainedWalBytes: slot.RetainedWalBytes, SafeWalBytes: slot.SafeWalBytes, WalStatus: console.NullIfZero(slot.WalStatus),
			Reason: verdict.reason, Explanation: verdict.explanation, Transaction: verdict.transaction,
		}
		if slot.Physical {
			report.Type = "physical"
		} else {
			report.Failover = new(server.JudgeFailover(&slot))
			found.Problems = append(found.Problems, failoverProblems(slot, *report.Failover)...)
		}
		if seen.capture != nil {
			report.Capture = &seen.capture.Name
		}
		if seen.reader == nil && !slot.Invalidated && len(pg.SlotFaults(server, slot.Name, &slot)) == 0 && len(found.Publications) > 0 {
			report.Command = new(setup.Command("listen", dsn, "--slot", slot.Name, "--publication", found.publicationFor(slot.Name)))
			if seen.capture != nil {
				report.Command = new(seen.capture.Command("listen"))
			}
		}
		found.Slots = append(found.Slots, report)
		if trouble, wrong := seen.problem(verdict); wrong {
			if slot.Database == server.Database && !slot.Invalidated && verdict.reason != openTransaction {
				trouble.Hints = slices.Insert(trouble.Hints, 0, "see what waits: "+setup.Command("peek", dsn, "--slot", slot.Name, "--summary"))
			}
			found.Problems = append(found.Problems, trouble)
		}
		hidden = hidden || seen.reader != nil || verdict.transaction != nil
	}
	if !hidden {
		return nil
	}
	if err := conn.QueryRow(ctx, "SELECT NOT pg_has_role('pg_read_all_stats', 'USAGE')").Scan(&hidden); err != nil || !hidden {
		return sqldb.Classify(err)
	}
	found.Hidden = append(found.Hidden, problem{
		Message: fmt.Sprintf("role %s cannot see how far a reader has been served, nor the age, state and address of other roles' sessions", server.Role),
		Hints:   []string{"GRANT pg_read_all_stats TO " + setup.QuoteVisibly(server.Role) + ";"},
	})
	return nil
}

// publicationFor guesses, since a slot does not record which publication its reader asks for.
func (found *inspection) publicationFor(slot string) string {
	switch {
	case slices.ContainsFunc(found.Publications, func(p pg.PublicationSummary) bool { return p.Name == slot }):
		return slot
	case len(found.Publications) == 1:
		return found.Publications[0].Name
	}
	return "PUBLICATION"
}

func position(lsn pglogrepl.LSN) *string {
	if lsn == 0 {
		return nil
	}
	return new(lsn.String())
}
