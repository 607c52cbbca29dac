package pg

import (
	"context"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"

	"cdc/internal/fault"
)

// Mark is stored with a journal's position. It lets a later run prove that the server still has the same past.
type Mark struct {
	Timeline  uint32
	StartedAt int64  // of the server process whose past is proved, in Unix microseconds
	Last      Begin  // the last transaction with a change; before the first, only the time of the snapshot, if there was one
	LastEnd   uint64 // where it ends, or where capture began
}

// Begin is the body of pgoutput's message of that name.
type Begin struct {
	CommitLSN  uint64
	CommitTime int64 // in microseconds since 2000
	XID        uint32
}

// ParseBegin reads a Begin message, after its tag.
func ParseBegin(body []byte) (Begin, bool) {
	if len(body) != 8+8+4 {
		return Begin{}, false
	}
	return Begin{binary.BigEndian.Uint64(body), int64(binary.BigEndian.Uint64(body[8:])), binary.BigEndian.Uint32(body[16:])}, true
}

// StartAtSnapshot notes that capture begins at the point of a snapshot just taken, and that all before it had committed by now.
func (m *Mark) StartAtSnapshot(ctx context.Context, session *Session, point uint64) error {
	var now time.Time
	err := Ask(ctx, func(ctx context.Context) error {
		return session.QueryRow(ctx, "SELECT clock_timestamp()", oneTrip).Scan(&now)
	})
	m.Last, m.LastEnd = Begin{CommitTime: now.UnixMicro() - EpochMicros}, point
	return err
}

// Bytes is the mark as the journal stores it.
func (m Mark) Bytes() []byte {
	stored, _ := binary.Append(nil, binary.LittleEndian, m) // a Mark is of fixed size
	return stored
}

// Anchor is where a journal stands in a slot's stream.
type Anchor struct {
	Slot, Publication string
	Position          uint64
	Mark              Mark
}

// NewAnchor reads a stored mark.
func NewAnchor(slot, publication string, position uint64, mark []byte) (Anchor, error) {
	anchor := Anchor{Slot: slot, Publication: publication, Position: position}
	if _, err := binary.Decode(mark, binary.LittleEndian, &anchor.Mark); err != nil {
		return anchor, fault.New(fault.Continuity, "the journal's note on its position is malformed: %w", err)
	}
	return anchor, nil
}

func (a *Anchor) lost(format string, args ...any) *fault.Error {
	return fault.New(fault.Continuity, "continuity is lost: %s; the journal is at %s", fmt.Sprintf(format, args...), pglogrepl.LSN(a.Position))
}

// CheckSlot refuses a slot, nil if missing, that cannot go on from the anchor. One that is behind it can.
func (a *Anchor) CheckSlot(server Server, slot *Slot) error {
	switch {
	case slot == nil:
		return a.lost("slot %s is gone, as after a failover that did not keep it, and the server is at %s", a.Slot, server.FlushLSN).Hint("%s", server.CreateSlotSQL(a.Slot))
	case slot.Invalidated:
		return a.lost("slot %s was invalidated at %s, because %s", a.Slot, slot.ConfirmedLSN, slot.WhyInvalidated()).Hint("%s %s", DropSlotSQL(a.Slot), server.CreateSlotSQL(a.Slot))
	case uint64(slot.ConfirmedLSN) > a.Position:
		return a.lost("slot %s is ahead, at %s: it was re-created or advanced, or another program has read it", a.Slot, slot.ConfirmedLSN)
	}
	return nil
}

// CheckPast refuses a server that was restored or has forked, and else updates the mark. Either takes a restart
// or another server, so the proof, which needs the slot, is made only then.
func (a *Anchor) CheckPast(ctx context.Context, session *Session, server Server, slot *Slot) error {
	if uint64(server.FlushLSN) < a.Position {
		return a.lost("the server's WAL ends earlier, at %s: it was restored, or promoted before it had everything", server.FlushLSN)
	}
	if a.Mark.StartedAt == server.StartedAt.UnixMicro() {
		return nil
	}
	wire, err := session.OpenWire(ctx, true, nil)
	if err != nil {
		return err
	}
	defer wire.Close()
	var timeline uint32
	err = Ask(ctx, func(ctx context.Context) (err error) {
		timeline, err = a.checkTimeline(ctx, wire)
		return err
	})
	if err == nil && uint64(slot.ConfirmedLSN) < a.Position {
		err = a.checkLastTransaction(ctx, session, wire, uint64(slot.ConfirmedLSN))
	}
	if err == nil {
		a.Mark.Timeline, a.Mark.StartedAt = timeline, server.StartedAt.UnixMicro()
	}
	return err
}

func (a *Anchor) checkTimeline(ctx context.Context, wire *Wire) (uint32, error) {
	system, err := pglogrepl.IdentifySystem(ctx, wire.conn)
	current := uint32(system.Timeline)
	if err != nil || a.Mark.Timeline == 0 || current == a.Mark.Timeline {
		return current, err
	}
	var history pglogrepl.TimelineHistoryResult
	if current > a.Mark.Timeline {
		if history, err = pglogrepl.TimelineHistory(ctx, wire.conn, system.Timeline); err != nil {
			return 0, err
		}
	}
	for line := range strings.Lines(string(history.Content)) {
		if fields := strings.Fields(line); len(fields) >= 2 && fields[0] == strconv.Itoa(int(a.Mark.Timeline)) {
			fork, err := pglogrepl.ParseLSN(fields[1])
			if err == nil && uint64(fork) < a.Position {
				err = a.lost("the server's timeline %d forked from the journal's, %d, at %s", current, a.Mark.Timeline, fork)
			}
			return current, err
		}
	}
	return 0, a.lost("the server is at %s on timeline %d, which does not descend from the journal's, %d", system.XLogPos, current, a.Mark.Timeline)
}

// checkLastTransaction reads the slot up to the anchor without moving it. A server restored from a disk snapshot keeps
// its identity and reuses LSNs; it shows as a last transaction that is missing, or as one that the journal never saw.
func (a *Anchor) checkLastTransaction(ctx context.Context, session *Session, wire *Wire, confirmed uint64) error {
	from, expected := a.Mark.LastEnd, a.Mark.Last.CommitLSN >= confirmed
	if expected {
		from = a.Mark.Last.CommitLSN
	}
	// What a snapshot took the place of is known only to be older than it.
	afterSnapshot := a.Mark.Last.CommitLSN == 0 && a.Mark.Last.CommitTime != 0
	if afterSnapshot {
		from = confirmed
	}
	wire.Messages = true // the last transaction may have had nothing else
	if err := wire.StartReplication(ctx, a.Slot, from, a.Publication); err != nil {
		return err
	}
	defer wire.EndReplication()
	var packet Packet
	var open Begin
	for reached := uint64(0); reached < a.Position; {
		if err := wire.Next(&packet); afterSnapshot && Code(err) == UndefinedObject {
			return nil // it is older than the publication too, and cannot be read
		} else if err != nil {
			return err
		}
		switch {
		case packet.Kind == Idle:
			if err := fault.Join(Ask(ctx, session.Ping), wire.SendStatus(0, 0, true)); err != nil {
				return fault.Split(err)[0]
			}
			wire.SetDeadline(time.Now().Add(Tick))
		case packet.Kind == Keepalive:
			reached = packet.LSN
		case packet.Kind == Change && packet.Data[0] == 'B':
			open, _ = ParseBegin(packet.Data[1:])
			reached = open.CommitLSN
		case afterSnapshot && open.CommitLSN < a.Mark.LastEnd && open.CommitTime <= a.Mark.Last.CommitTime:
		case packet.Kind == Change && packet.Data[0] == 'M' && open == a.Mark.Last:
			expected, reached = false, a.Mark.LastEnd
		case packet.Kind == Change && strings.IndexByte("IUDT", packet.Data[0]) >= 0:
			if open != a.Mark.Last {
				return a.lost("the server was restored: it has a transaction at %s that the journal never saw", pglogrepl.LSN(open.CommitLSN))
			}
			expected, reached = false, a.Mark.LastEnd
		}
	}
	if expected {
		return a.explainMissingLast(ctx, session)
	}
	return nil
}

// explainMissingLast is for a slot that has not sent the last transaction. An ack may have moved it past that
// since we looked, and has then made the proof itself.
func (a *Anchor) explainMissingLast(ctx context.Context, session *Session) error {
	server, slot, err := session.ReadState(ctx, a.Slot)
	if err != nil {
		return err
	}
	if err := a.CheckSlot(server, slot); err != nil || uint64(slot.ConfirmedLSN) > a.Mark.Last.CommitLSN {
		return err
	}
	return a.lost("the server was restored: it lacks transaction %d, which committed at %s", a.Mark.Last.XID, pglogrepl.LSN(a.Mark.Last.CommitLSN))
}
