package pg

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pglogrepl"

	"cdc/codec"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// There are two ways to move a slot. Advancing it makes the server read the WAL again from the slot's restart position,
// which then moves up and frees WAL. A status message on a short stream is instant, but frees none.
const (
	advanceStep = 512 << 20 // bounds the WAL that one call adds, so that a call can have a time limit
	cheapToRead = 16 << 20
	maxUnfreed  = 768 << 20
)

// inUseFor is how long a slot may stay in use after its reader has left.
const inUseFor = time.Second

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
	case server.Identity() != source || server.InRecovery && (slot == nil || slot.Synced):
		return nil, fault.New(fault.Continuity, "%s is not the server that the capture is bound to", dsn)
	}
	if err := anchor.CheckSlot(server, slot); err != nil || uint64(slot.ConfirmedLSN) >= to {
		return slot, err
	}
	if err := server.NotReplayed(anchor.Position); err != nil {
		return nil, err
	}
	if err := anchor.CheckPast(ctx, session, server, slot); err != nil {
		return nil, err
	}
	for movedAt := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		before := slot.ConfirmedLSN
		switch slot, err = session.Move(ctx, server, slot, anchor.Publication, to); {
		case slot == nil || err != nil || uint64(slot.ConfirmedLSN) >= to:
			return slot, err
		case slot.ConfirmedLSN > before:
			movedAt = time.Now()
		case time.Since(movedAt) > inUseFor:
			return nil, cmp.Or[error](fault.Join(server.Faults()...), fault.Transient("slot %s takes no confirmation; it may be in use", slot.Name))
		}
	}
}

// CanAdvanceSlots is false before the releases of May 2025. There, advancing a slot lets VACUUM remove
// catalog rows that an open transaction is to be decoded with, which loses its changes or blocks the slot for good.
func (s Server) CanAdvanceSlots() bool {
	return s.Version%10000 >= map[int]int{14: 18, 15: 13, 16: 9, 17: 5}[s.Major()]
}

// Move confirms a slot that nobody is reading up to to, or as far towards it as it can. It returns the slot as it then is, nil if gone.
func (s *Session) Move(ctx context.Context, server Server, slot *Slot, publication string, to uint64) (*Slot, error) {
	if !worthAdvancing(slot, to) || !server.CanAdvanceSlots() {
		if len(server.Faults()) == 0 {
			s.sendConfirmation(ctx, slot.Name, publication, to)
		}
		if _, moved, err := s.ReadState(ctx, slot.Name); err != nil || moved == nil || uint64(moved.ConfirmedLSN) >= to || !server.CanAdvanceSlots() {
			return moved, err
		}
	}
	return s.advance(ctx, slot.Name, min(to, uint64(slot.ConfirmedLSN)+advanceStep))
}

// worthAdvancing lets a long read happen once a step, since an old open transaction can keep it from freeing anything.
func worthAdvancing(slot *Slot, to uint64) bool {
	unread := to - uint64(slot.RestartLSN)
	return unread <= cheapToRead || unread >= maxUnfreed && to/advanceStep > uint64(slot.ConfirmedLSN)/advanceStep
}

// Release frees the WAL that a slot holds behind its confirmed position, if that is worth reading it. It returns the slot as it then is.
// It is only for a server that CanAdvanceSlots.
func (s *Session) Release(ctx context.Context, slot *Slot) (*Slot, error) {
	if held := slot.ConfirmedLSN - slot.RestartLSN; held <= cheapToRead || held >= maxUnfreed {
		return slot, nil
	}
	return s.advance(ctx, slot.Name, uint64(slot.ConfirmedLSN))
}

// sendConfirmation reports no failure: the slot shows whether it has worked.
func (s *Session) sendConfirmation(ctx context.Context, slot, publication string, to uint64) {
	wire, err := s.OpenWire(ctx, true, nil)
	if err != nil {
		return
	}
	defer wire.Close()
	if wire.StartReplication(ctx, slot, to, publication) == nil && wire.SendStatus(to, to, false) == nil {
		wire.EndReplication()
	}
}

func (s *Session) advance(ctx context.Context, name string, to uint64) (*Slot, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	const query = `SELECT pg_replication_slot_advance(slot_name, $2::pg_lsn) FROM pg_catalog.pg_replication_slots
		WHERE slot_name::text = $1 AND confirmed_flush_lsn <= $2::pg_lsn`
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		_, err := s.Exec(ctx, query, oneTrip, name, pglogrepl.LSN(to).String())
		if err == nil {
			return ReadSlot(ctx, s.Conn, name)
		}
		if Code(err) != ObjectInUse || time.Since(start) > inUseFor {
			return nil, sqldb.Classify(err)
		}
	}
}
