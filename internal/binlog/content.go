package binlog

import (
	"bytes"
	"cmp"
	"fmt"

	"cdc/codec"
	"cdc/internal/schema"
)

// content reads the events inside a transaction.
type content struct {
	mariaDB  bool
	fold     func(string) string
	charsets *charsets

	maps     map[uint64]*TableMap // by the number that the server has for a table just now
	opened   uint64               // where the transaction starts in its file
	rows     Rows
	inflater inflater
	inflated []byte
}

// TableMap describes the table of the rows that follow it. The same description keeps the same address while it is in use.
type TableMap struct {
	Name schema.Name

	raw      []byte
	columns  []byte // the part of raw after the name
	mariaDB  bool
	charsets *charsets
}

// forgetOldMaps is called between transactions, each of which sends its maps again.
func (c *content) forgetOldMaps() {
	if c.maps == nil || len(c.maps) > 4096 {
		c.maps = map[uint64]*TableMap{}
	}
}

func (c *content) deliver(h Handler, e event) error {
	switch e.kind() {
	case tableMapEvent:
		return c.noteMap(e)
	case insertEvent, insertEventV1, compressedInsertEventV1:
		return c.deliverRows(h, e, codec.Insert)
	case updateEvent, updateEventV1, compressedUpdateEventV1, partialUpdateEvent:
		return c.deliverRows(h, e, codec.Update)
	case deleteEvent, deleteEventV1, compressedDeleteEventV1:
		return c.deliverRows(h, e, codec.Delete)
	case queryEvent, compressedQueryEvent, loadQueryEvent:
		return c.deliverStatement(h, e)
	case incidentEvent:
		return h.Gap(errIncident)
	}
	return h.Gap(&Gap{What: fmt.Sprintf("the binary log holds an event of kind %d, which this cdc does not know", e.kind()), Cure: "upgrade cdc"})
}

func (c *content) noteMap(e event) error {
	in := e.body()
	id := in.little(6)
	in.take(2)
	if known := c.maps[id]; known != nil && bytes.Equal(known.raw, in.rest) {
		return nil
	}
	m := &TableMap{raw: bytes.Clone(in.rest), mariaDB: c.mariaDB, charsets: c.charsets}
	in.rest = m.raw
	for _, name := range []*string{&m.Name.Schema, &m.Name.Name} {
		*name = c.fold(string(in.sized()))
		in.take(1)
	}
	m.columns, c.maps[id] = in.rest, m
	return in.err()
}

func (c *content) deliverRows(h Handler, e event, operation codec.Operation) (err error) {
	const noForeignKeyChecks = 2
	in, rows := e.body(), &c.rows
	rows.Map, rows.Operation = c.maps[in.little(6)], operation
	rows.Offset, rows.Cascades = c.offsetOf(e), in.little(2)&noForeignKeyChecks == 0
	if kind := e.kind(); kind >= insertEvent && kind <= partialUpdateEvent {
		in.take(int(in.little(2)) - 2)
	}
	rows.partial, rows.width = e.kind() == partialUpdateEvent, in.below(maxColumns)
	rows.whole = allSet(in.take(bitmapSize(rows.width)), rows.width)
	if operation == codec.Update {
		rows.whole = allSet(in.take(bitmapSize(rows.width)), rows.width) && rows.whole
	}
	if in.bad || len(in.rest) == 0 { // a statement may end with an event that has no table and no rows
		return in.err()
	}
	if rows.Map == nil {
		return errMalformed
	}
	if e.kind() >= compressedInsertEventV1 {
		if in.rest, err = c.inflate(in.rest); err != nil {
			return err
		}
	}
	rows.in = in
	return h.Rows(rows)
}

// offsetOf falls back on the transaction's start for an event that does not say where it is, such as a compressed one.
func (c *content) offsetOf(e event) uint64 { return cmp.Or(e.start(), c.opened) }

func allSet(bitmap []byte, bits int) bool {
	for i := range min(bits, 8*len(bitmap)) {
		if !bitAt(bitmap, i) {
			return false
		}
	}
	return true
}

func (c *content) inflate(packed []byte) (_ []byte, err error) {
	if cap(c.inflated) > 1<<20 {
		c.inflated = nil
	}
	c.inflated, err = c.inflater.append(c.inflated[:0], packed)
	return c.inflated, err
}

// query is a statement with the settings of its session.
type query struct {
	text     []byte
	database []byte
	settings []byte
	thread   uint32
}

func (c *content) parseQuery(e event) (q query, err error) {
	in := e.body()
	q.thread = uint32(in.little(4))
	in.take(4) // how long it took
	databaseSize := int(in.byte())
	in.take(2)
	settingsSize := int(in.little(2))
	if e.kind() == loadQueryEvent {
		in.take(13)
	}
	q.settings, q.database = in.take(settingsSize), in.take(databaseSize)
	in.take(1)
	if q.text = in.rest; e.kind() == compressedQueryEvent && !in.bad {
		q.text, err = c.inflate(in.rest)
		return q, err
	}
	return q, in.err()
}

// session reads the two settings that decide how a statement's text is split. Both servers write them among the first.
func (q query) session() (sqlMode uint64, collation int) {
	const flags, mode, autoIncrement, charset, catalog = 0, 1, 3, 4, 6
	for in := (cursor{rest: q.settings}); len(in.rest) > 0; {
		switch in.byte() {
		case flags, autoIncrement:
			in.take(4)
		case mode:
			sqlMode = in.little(8)
		case catalog:
			in.prefixed(1)
		case charset:
			return sqlMode, int(in.little(2))
		default:
			return sqlMode, 0
		}
	}
	return sqlMode, 0
}

func (c *content) deliverStatement(h Handler, e event) error {
	q, err := c.parseQuery(e)
	if err != nil {
		return err
	}
	sqlMode, collation := q.session()
	if collation != 0 && !isASCII(q.text) {
		charset, err := c.charsets.of(collation)
		if err == nil && charset.converts() {
			q.text, err = charset.appendUTF8(nil, q.text)
		}
		if err != nil {
			return err
		}
	}
	statement := parseStatement(string(q.text), string(q.database), sqlMode, c.fold)
	statement.Offset = c.offsetOf(e)
	return h.Statement(statement)
}
