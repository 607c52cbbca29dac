package listen

import (
	"fmt"

	"cdc/codec"
	"cdc/internal/pg"
)

// step is what the stream has come to.
type step int

const (
	stepNothing   step = iota // a message that only prepares for others
	stepIdle                  // the wire's deadline has passed
	stepKeepalive             // the server has sent all before lsn
	stepBegin
	stepEvent
	stepCommit // the transaction ends at lsn
	stepDone   // a call of the SQL route has ended
)

// changes turns pgoutput's messages, by either route, into steps. listen and peek both read through it.
type changes struct {
	// describe makes a table of a Relation message. It is called at the table's next change,
	// which may be under another transaction than the message came in.
	describe func(oid uint32, described shape) (*table, error)
	builtins map[uint32]string // the built-in type behind a domain, as Type messages name it

	packet               pg.Packet
	inTransaction        bool
	begin                pg.Begin
	lsn                  uint64
	table                *table
	event                codec.Event // valid until the next step; unset for a table that is filtered out
	messages, keepalives int         // so far
	bytes                uint64      // of those messages

	described     map[uint32]shape
	tables        map[uint32]*table
	ordinal       uint64
	truncated     message // the tables of a TRUNCATE that are still to come
	before, after []codec.Value
}

func newChanges(builtins map[uint32]string, describe func(uint32, shape) (*table, error)) *changes {
	return &changes{
		describe: describe, builtins: builtins, described: map[uint32]shape{}, tables: map[uint32]*table{},
		before: []codec.Value{}, after: []codec.Value{},
	}
}

func (c *changes) transaction() codec.Transaction {
	return codec.Transaction{CommitLSN: c.begin.CommitLSN, CommittedAt: c.begin.CommitTime + pg.EpochMicros, XID: c.begin.XID}
}

func (c *changes) next(wire *pg.Wire) (step, error) {
	if len(c.truncated.rest) > 0 {
		return c.nextTruncated()
	}
	if err := wire.Next(&c.packet); err != nil {
		return stepNothing, err
	}
	switch packet := &c.packet; {
	case packet.Kind == pg.Change:
		return c.decode(packet.Data)
	case packet.Kind == pg.Row && len(packet.Values) == 1:
		return c.decode(packet.Values[0])
	case packet.Kind == pg.Keepalive:
		c.lsn, c.keepalives = packet.LSN, c.keepalives+1
		return stepKeepalive, nil
	case packet.Kind == pg.Idle:
		return stepIdle, nil
	case packet.Kind == pg.Done && !c.inTransaction:
		return stepDone, nil
	}
	return stepNothing, errMalformed
}

func (c *changes) decode(data []byte) (taken step, err error) {
	c.messages, c.bytes = c.messages+1, c.bytes+uint64(len(data))
	in := message{rest: data}
	tag := in.byte()
	if (tag == 'B') == c.inTransaction {
		return stepNothing, errMalformed
	}
	switch tag {
	case 'B':
		c.begin, c.inTransaction = pg.ParseBegin(in.rest)
		c.ordinal, taken, in.bad = 0, stepBegin, !c.inTransaction
	case 'C':
		in.take(1 + 8)
		c.lsn, c.inTransaction, taken = in.uint64(), false, stepCommit
		in.take(8)
	case 'R':
		oid, described := in.relation()
		c.described[oid] = described
		delete(c.tables, oid)
	case 'Y':
		if oid, namespace, name := in.uint32(), in.namespace(), in.string(); namespace == "pg_catalog" {
			c.builtins[oid] = name
		}
	case 'I', 'U', 'D':
		taken, err = stepEvent, c.decodeRow(tag, &in)
	case 'T':
		count := in.uint32()
		if in.byte(); uint64(len(in.rest)) != 4*uint64(count) {
			return stepNothing, errMalformed
		}
		c.truncated = in
	case 'O':
	default:
		return stepNothing, fmt.Errorf("the server sent a replication message of the unknown kind %q", tag)
	}
	if in.bad {
		return stepNothing, errMalformed
	}
	return taken, err
}

func (c *changes) nextTruncated() (step, error) {
	return stepEvent, c.startEvent(c.truncated.uint32(), codec.Truncate)
}

func (c *changes) startEvent(oid uint32, operation codec.Operation) (err error) {
	if c.table == nil || c.table.oid != oid || c.tables[oid] == nil {
		if c.table, err = c.lookUp(oid); err != nil {
			return err
		}
	}
	c.event = codec.Event{Table: c.table.output, Operation: operation, Ordinal: c.ordinal}
	c.ordinal++
	return nil
}

func (c *changes) lookUp(oid uint32) (found *table, err error) {
	if found = c.tables[oid]; found != nil {
		return found, nil
	}
	described, ok := c.described[oid]
	if !ok {
		return nil, fmt.Errorf("the server sent a change to table %d without describing it", oid)
	}
	if found, err = c.describe(oid, described); err == nil {
		c.tables[oid] = found
	}
	return found, err
}

func (c *changes) decodeRow(tag byte, in *message) error {
	operation := codec.Insert
	switch tag {
	case 'U':
		operation = codec.Update
	case 'D':
		operation = codec.Delete
	}
	if err := c.startEvent(in.uint32(), operation); err != nil || c.table.output == nil {
		return err
	}
	image := in.byte()
	if operation != codec.Insert && (image == 'K' || image == 'O') {
		c.before = in.tuple(c.before, c.table.kept)
		c.event.Before, c.event.KeyOnly = c.before, image == 'K' || c.table.padded
		if operation == codec.Delete {
			return nil
		}
		image = in.byte()
	}
	if image != 'N' || operation == codec.Delete {
		return errMalformed
	}
	c.after = in.tuple(c.after, c.table.kept)
	c.event.After = c.after
	for i, old := range c.event.Before {
		if c.after[i].State == codec.Unchanged && old.State == codec.Present {
			c.after[i] = old
		}
	}
	return nil
}
