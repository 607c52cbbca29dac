package pg

import (
	"context"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"cdc/internal/sqldb"
)

// Slot is a replication slot as the server reports it.
type Slot struct {
	Name      string
	Physical  bool
	Plugin    string // empty if physical
	Database  string // empty if physical
	Temporary bool
	TwoPhase  bool
	Failover  bool // kept in step on standbys, from PostgreSQL 17 on
	Synced    bool // it is, or was until a promotion, a standby's copy of such a slot

	ActivePID     int        // 0 without a reader
	InactiveSince *time.Time // known from PostgreSQL 17 on

	RestartLSN       pglogrepl.LSN // 0 if the slot holds no WAL
	ConfirmedLSN     pglogrepl.LSN // 0 if physical, or still being created
	LagBytes         int64         // WAL past ConfirmedLSN; for a physical slot, past RestartLSN
	RetainedWalBytes int64         // WAL past RestartLSN
	SafeWalBytes     *int64        // what may still be written before the slot is lost; nil without a limit, or once it is lost
	WalStatus        string        // reserved, extended, unreserved or lost; empty if it has never held WAL

	Invalidated       bool
	InvalidatedReason string // wal_removed, rows_removed, wal_level_insufficient, idle_timeout, or recovery_conflict
}

// slotsQuery reads the columns that only later versions have through JSON, where a missing one is null.
// PostgreSQL 16 calls every invalidated slot conflicting, but one whose WAL was removed has no restart position.
const slotsQuery = `
SELECT slot_name, slot_type = 'physical', COALESCE(plugin, ''), COALESCE(database, ''), temporary, COALESCE((later->>'two_phase')::bool, false),
	COALESCE((later->>'failover')::bool, false), COALESCE((later->>'synced')::bool, false), COALESCE(active_pid, 0), (later->>'inactive_since')::timestamptz,
	COALESCE(restart_lsn, '0/0')::text, COALESCE(confirmed_flush_lsn, '0/0')::text,
	GREATEST(wal_end - COALESCE(confirmed_flush_lsn, restart_lsn), 0)::int8, GREATEST(wal_end - restart_lsn, 0)::int8,
	(later->>'safe_wal_size')::int8, COALESCE(later->>'wal_status', ''),
	COALESCE(later->>'invalidation_reason',
		CASE WHEN (later->>'conflicting')::bool AND restart_lsn IS NOT NULL THEN 'recovery_conflict' WHEN later->>'wal_status' = 'lost' THEN 'wal_removed' ELSE '' END)
FROM pg_catalog.pg_replication_slots s, to_jsonb(s) later,
	(SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END) now(wal_end)`

// ReadSlots returns the slots of every database, ordered by name.
func ReadSlots(ctx context.Context, conn *pgx.Conn) ([]Slot, error) {
	return querySlots(ctx, conn, slotsQuery+" ORDER BY slot_name", oneTrip)
}

// ReadSlot returns nil if there is no such slot.
func ReadSlot(ctx context.Context, conn *pgx.Conn, name string) (*Slot, error) {
	slots, err := querySlots(ctx, conn, slotsQuery+" WHERE slot_name::text = $1", oneTrip, name)
	if err != nil || len(slots) == 0 {
		return nil, err
	}
	return &slots[0], nil
}

func querySlots(ctx context.Context, conn *pgx.Conn, query string, args ...any) ([]Slot, error) {
	rows, _ := conn.Query(ctx, query, args...) // the rows carry the error
	slots, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (Slot, error) {
		var s Slot
		err := row.Scan(&s.Name, &s.Physical, &s.Plugin, &s.Database, &s.Temporary, &s.TwoPhase, &s.Failover, &s.Synced, &s.ActivePID, &s.InactiveSince,
			&s.RestartLSN, &s.ConfirmedLSN, &s.LagBytes, &s.RetainedWalBytes, &s.SafeWalBytes, &s.WalStatus, &s.InvalidatedReason)
		s.Invalidated = s.InvalidatedReason != ""
		return s, err
	})
	return slots, sqldb.Classify(err)
}

var invalidations = map[string]string{
	"wal_removed":            "the WAL that it needed was removed, as max_slot_wal_keep_size allows",
	"rows_removed":           "the primary removed catalog rows that it needed",
	"wal_level_insufficient": "the primary's wal_level fell below logical",
	"idle_timeout":           "it had no reader for longer than idle_replication_slot_timeout",
	"recovery_conflict":      "it conflicted with recovery",
}

// WhyInvalidated puts InvalidatedReason into words.
func (s *Slot) WhyInvalidated() string {
	if words, known := invalidations[s.InvalidatedReason]; known {
		return words
	}
	return s.InvalidatedReason
}

func temporaryPrefix(purpose string) string { return "cdc_" + purpose + "_" }

// CatchUpPurpose marks the temporary copies through which a slot is read. It is a hash, since a name has no room for another.
func CatchUpPurpose(slot string) string {
	return fmt.Sprintf("catch_up_%08x", crc32.ChecksumIEEE([]byte(slot)))
}

// CatchesUp reports whether this is such a copy of the other slot.
func (s Slot) CatchesUp(other Slot) bool {
	return s.Temporary && strings.HasPrefix(s.Name, temporaryPrefix(CatchUpPurpose(other.Name)))
}

// KeepSlotInUse restarts the clock of idle_replication_slot_timeout for a slot that nobody is reading. It does not move the slot.
func (s *Session) KeepSlotInUse(ctx context.Context, slot *Slot, publication string) {
	s.sendConfirmation(ctx, slot.Name, publication, uint64(slot.ConfirmedLSN))
}
