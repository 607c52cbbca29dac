// Package pgoutput reads what PostgreSQL's output plugin of that name sends, as a stream or through SQL, and makes events of it.
// listen and peek both read through it.
package pgoutput

import (
	"encoding/binary"
	"fmt"
	"maps"

	"cdc/codec"
	"cdc/internal/pg"
)

// Step is what the stream has come to.
type Step int

// The steps.
const (
	Nothing   Step = iota // a message that only prepares for others
	Idle                  // the wire's deadline has passed
	Keepalive             // the server has sent all before LSN
	Begin
	Event
	Commit // the transaction ends at LSN
	Done   // a call through SQL has ended
)

// Describe makes a Table of the server's description. It is called at the table's next change, in the transaction given,
// which may be a later one than the description came in.
type Describe func(described Relation, tx pg.Begin) (*Table, error)

// Reader turns messages into steps.
type Reader struct {
	// These describe the last step.
	InTransaction bool
	Begin         pg.Begin
	LSN           uint64
	ReplyWanted   bool        // by a Keepalive
	Table         *Table      // of an Event
	Event         codec.Event // valid until the next step; without a Table if its changes are dropped

	Messages int // so far
	Bytes    uint64

	Prefixes Prefixes // of the messages that are to be events, if the wire has asked for messages
	Spool    *Spool   // nil unless the server was asked to send large transactions in parts

	catalog    *Catalog
	describe   Describe
	packet     pg.Packet
	keepalives int

	relations     map[uint32]Relation
	lastDescribed uint32                     // since the last change
	paddingParts  map[uint32]map[uint32]bool // for each partitioned table, the partitions seen to log less than whole old rows
	tables        map[uint32]*Table
	provisional   bool // one of them has a KeyDueAfter

	ordinal       uint64
	changeLSN     uint64 // of the last message
	refilled      []int
	truncated     message // the tables of a TRUNCATE that are still to come
	before, after []codec.Value
	logical       codec.LogicalMessage
	owed          Step // by the transaction that a message stands in; else Nothing
}

// NewReader returns a reader for one stream, or for calls that follow one another.
func NewReader(catalog *Catalog, describe Describe) *Reader {
	return &Reader{
		catalog: catalog, describe: describe,
		relations: map[uint32]Relation{}, paddingParts: map[uint32]map[uint32]bool{}, tables: map[uint32]*Table{},
		before: []codec.Value{}, after: []codec.Value{},
	}
}

// Transaction returns the open transaction, or the last one.
func (r *Reader) Transaction() codec.Transaction {
	return codec.Transaction{CommitLSN: r.Begin.CommitLSN, CommittedAt: r.Begin.CommitTime + pg.EpochMicros, XID: r.Begin.XID}
}

// Forget has every table described again at its next change.
func (r *Reader) Forget() { clear(r.tables) }

// Next takes one step.
func (r *Reader) Next(wire *pg.Wire) (Step, error) {
	if r.owed != Nothing {
		return r.nextOwed(), nil
	}
	if len(r.truncated.rest) > 0 {
		return r.nextTruncated()
	}
	if r.Spool != nil && r.Spool.replaying != nil {
		return r.replay(wire)
	}
	packet := &r.packet
	if err := wire.Next(packet); err != nil {
		return Nothing, err
	}
	if packet.Kind == pg.Row && len(packet.Values) == 2 && len(packet.Values[0]) == 8 { // of a call
		packet = &pg.Packet{Kind: pg.Change, LSN: binary.BigEndian.Uint64(packet.Values[0]), Data: packet.Values[1]}
	}
	switch {
	case packet.Kind == pg.Change && r.Spool != nil && r.Spool.holds(packet.Data):
		return r.spool(packet, wire)
	case packet.Kind == pg.Change:
		return r.decode(packet.Data, packet.LSN)
	case packet.Kind == pg.Keepalive:
		r.LSN, r.ReplyWanted = packet.LSN, packet.ReplyWanted
		r.keepalives++
		return Keepalive, nil
	case packet.Kind == pg.Idle:
		return Idle, nil
	case packet.Kind == pg.Done && !r.InTransaction:
		return Done, nil
	}
	return Nothing, ErrMalformed
}

func (r *Reader) decode(data []byte, lsn uint64) (taken Step, err error) {
	r.changeLSN = lsn
	r.Messages++
	r.Bytes += uint64(len(data))
	in := message{rest: data}
	tag := in.byte()
	if tag == 'M' {
		return r.decodeLogical(&in)
	}
	// PostgreSQL 18 can announce the rollback of parts to a reader that has asked for none. Nothing of them was sent.
	if tag == 'A' && !r.InTransaction {
		return Nothing, nil
	}
	if (tag == 'B') == r.InTransaction {
		return Nothing, ErrMalformed
	}
	switch tag {
	case 'B':
		taken = Begin
		r.decodeBegin(&in)
	case 'C':
		taken = Commit
		in.take(1 + 8) // flags, and where the commit starts
		r.LSN, r.InTransaction = in.uint64(), false
		in.take(8) // its time
		// They would keep the last row's message in memory, however large.
		clear(r.before[:cap(r.before)])
		clear(r.after[:cap(r.after)])
	case 'R':
		described := in.relation()
		described.Fresh = true
		r.relations[described.OID], r.lastDescribed = described, described.OID
		delete(r.tables, described.OID)
	case 'Y':
		oid, namespace, name := in.uint32(), in.namespace(), in.string()
		r.catalog.typeNames[oid] = name
		if namespace == "pg_catalog" {
			r.catalog.builtins[oid] = name
		}
	case 'I', 'U', 'D':
		taken = Event
		err = r.decodeRow(tag, &in)
	case 'T':
		count := in.uint32()
		in.byte() // options
		if uint64(len(in.rest)) != 4*uint64(count) {
			return Nothing, ErrMalformed
		}
		r.truncated, r.lastDescribed = in, 0
	case 'O': // the transaction's origin
	default:
		return Nothing, fmt.Errorf("the server sent a replication message of the unknown kind %q", tag)
	}
	if in.bad {
		return Nothing, ErrMalformed
	}
	return taken, err
}

func (r *Reader) decodeBegin(in *message) {
	r.Begin, r.InTransaction = pg.ParseBegin(in.rest)
	r.ordinal, in.bad = 0, !r.InTransaction
	if !r.provisional {
		return
	}
	r.provisional = false
	maps.DeleteFunc(r.tables, func(_ uint32, table *Table) bool {
		waiting := table.Relation.keyDueAfter != 0
		due := waiting && follows(r.Begin.XID, table.Relation.keyDueAfter)
		r.provisional = r.provisional || waiting && !due
		return due
	})
}

func (r *Reader) nextTruncated() (Step, error) {
	return Event, r.startEvent(r.truncated.uint32(), codec.Truncate)
}

func (r *Reader) startEvent(oid uint32, operation codec.Operation) (err error) {
	table := r.tables[oid]
	if table == nil || r.lastDescribed != 0 {
		if table, err = r.prepare(oid); err != nil {
			return err
		}
	}
	r.Table = table
	r.Event = codec.Event{Table: table.Output, Operation: operation, Ordinal: r.ordinal, LSN: r.changeLSN}
	r.ordinal++
	return nil
}

// prepare has a table described. A partition's changes may come under the name of its root.
// The server then describes the root, and after it the partition, before the first of them.
func (r *Reader) prepare(oid uint32) (*Table, error) {
	described, known := r.relations[oid]
	if !known {
		return nil, fmt.Errorf("the server sent a change to table %d without describing it", oid)
	}
	seen := described
	seen.Fresh = false
	r.relations[oid] = seen

	if part := r.lastDescribed; part != 0 && part != oid {
		described.Part, described.Fresh = part, true
		r.notePart(oid, part)
	}
	r.lastDescribed = 0
	if padding, partitioned := r.paddingParts[oid]; partitioned {
		described.padded, described.whole = len(padding) > 0, len(padding) == 0
	}
	table, err := r.describe(described, r.Begin)
	if err != nil {
		return nil, err
	}
	r.tables[oid] = table
	r.provisional = r.provisional || table.Relation.keyDueAfter != 0
	return table, nil
}

func (r *Reader) notePart(root, part uint32) {
	if r.paddingParts[root] == nil {
		r.paddingParts[root] = map[uint32]bool{}
	}
	r.paddingParts[root][part] = true
	if r.relations[part].Full {
		delete(r.paddingParts[root], part)
	}
}

func (r *Reader) decodeRow(tag byte, in *message) error {
	operation := codec.Insert
	switch tag {
	case 'U':
		operation = codec.Update
	case 'D':
		operation = codec.Delete
	}
	if err := r.startEvent(in.uint32(), operation); err != nil || r.Table.Output == nil {
		return err
	}
	table, event := r.Table, &r.Event
	image := in.byte()
	if operation != codec.Insert && (image == 'K' || image == 'O') {
		r.before = in.tuple(r.before, table.kept)
		table.Respell(r.before)
		event.Before, event.KeyOnly = r.before, table.readOldRow(r.before, image == 'K')
		if operation == codec.Delete {
			return nil
		}
		image = in.byte()
	}
	if image != 'N' || operation == codec.Delete {
		return ErrMalformed
	}
	r.after = in.tuple(r.after, table.kept)
	table.Respell(r.after)
	event.After, r.refilled = r.after, r.refilled[:0]
	for i, old := range event.Before {
		if r.after[i].State == codec.Unchanged && old.State == codec.Present {
			r.after[i], r.refilled = old, append(r.refilled, i)
			event.Refilled = r.refilled
		}
	}
	return nil
}
