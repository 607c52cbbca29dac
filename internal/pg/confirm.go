package pg

import (
	"context"
	"time"

	"github.com/jackc/pglogrepl"

	"cdc/codec"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// advanceStep bounds the WAL that one call reads, so that a call can have a time limit.
const advanceStep = 512 << 20

// Identity is the server and database as events name them.
func (s Server) Identity() codec.Source {
	return codec.Source{Type: sqldb.Postgres.SourceType(), ID: s.SystemID, Database: s.Database}
}

// ReadState reads a slot, which is nil if missing, and then its server, so that the WAL's end is not before the slot.
func (s *Session) ReadState(ctx context.Context, slotName string) (server Server, slot *Slot, err error) {
	err = Ask(ctx, func(ctx context.Context) (err error) {
		if slot, err = ReadSlot(ctx, s.Conn, slotName); err == nil {
			server, err = ReadServer(ctx, s.Conn)
		}
		return err
	})
	return server, slot, err
}

// Confirm moves a slot that nobody is reading, and returns it as it then is. It checks continuity first,
// since advancing the slot of a server with another past would discard changes that were never read.
func Confirm(ctx context.Context, dsn sqldb.DSN, source codec.Source, anchor Anchor, to uint64) (*Slot, error) {
	session, err := Connect(ctx, dsn)
	if err != nil {
		return nil, err
	}
	defer session.End()
	server, slot, err := session.ReadState(ctx, anchor.Slot)
	switch {
	case err != nil:
		return nil, err
	case server.Identity() != source || server.InRecovery:
		return nil, fault.New(fault.Continuity, "%s is not the primary that the capture is bound to", dsn)
	}
	if err := anchor.CheckSlot(server, slot); err != nil || uint64(slot.ConfirmedLSN) >= to {
		return slot, err
	}
	if err := anchor.CheckPast(ctx, session, server, slot); err != nil {
		return nil, err
	}
	for from := uint64(slot.ConfirmedLSN); from < to; {
		if from, err = session.Advance(ctx, anchor.Slot, from, to); err != nil {
			return nil, err
		}
	}
	_, slot, err = session.ReadState(ctx, anchor.Slot)
	return slot, err
}

// Advance moves a slot from where it is towards to, and returns how far it got.
func (s *Session) Advance(ctx context.Context, slot string, from, to uint64) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	to = min(to, from+advanceStep)
	const query = `SELECT pg_replication_slot_advance(slot_name, $2::pg_lsn) FROM pg_catalog.pg_replication_slots
		WHERE slot_name::text = $1 AND confirmed_flush_lsn < $2::pg_lsn`
	// A slot stays in use for a moment after its reader has left.
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		_, err := s.Exec(ctx, query, oneTrip, slot, pglogrepl.LSN(to).String())
		if Code(err) != ObjectInUse || time.Since(start) > time.Second {
			return to, sqldb.Classify(err)
		}
	}
}
