package codec

import (
	"encoding/binary"
	"slices"

	"cdc/internal/buffer"
)

// A frame is: the version, the origin, a count of tables, their descriptions, and then records.
// A record is an event, or the start of a group of events. docs/journal.md has the bytes.
const (
	// A frame has the oldest version that can hold it, so that a capture stays open to as many releases as it can.
	firstVersion  = 1
	secondVersion = 2

	tagTransaction = 'X'
	tagGTID        = 'G' // follows its transaction's record
	tagRows        = 'R'
	tagMessage     = 'M'

	// An event's tag has the top bit, these flags, and the operation in its lowest three bits.
	tagEvent     = 0x80
	flagBefore   = 0x40
	flagAfter    = 0x20
	flagKeyOnly  = 0x10
	flagSnapshot = 0x08
	operationBit = 0x07

	// A transaction's record is of fixed size, so that what is learnt at its end can be filled in.
	offsetEndLSN    = 1 + 8
	offsetLarge     = offsetEndLSN + 8 + 8 + 4
	transactionSize = offsetLarge + 1
)

// Origin is what all events of a frame have in common.
type Origin struct {
	Source
	Publication string // part of a streamed event's id
	CaptureUID  string // part of the id of a polled or copied row
}

// Transaction is what is known of a transaction at its beginning.
type Transaction struct {
	CommitLSN   uint64
	CommittedAt int64 // in Unix microseconds
	XID         uint32
	GTID        string // MySQL's or MariaDB's; empty on PostgreSQL
	PriorEnd    uint64 // on PostgreSQL, where the last transaction with a change ended, or else where capture began
	Binlog      Binlog
}

// Binlog is where MySQL or MariaDB logged a transaction. It is zero on PostgreSQL.
type Binlog struct {
	File             string
	ServerID, Thread uint32
}

// Builder packs events into frames.
type Builder struct {
	origin       []byte
	descriptions []byte
	tables       map[*Table]uint64
	lastTable    *Table
	lastIndex    uint64

	records []byte
	trail   trailWriter
	events  int
	frame   []byte

	inRows      bool
	rowsLSN     uint64 // of the run of rows in hand
	newer       []int  // where each record starts that needs the second version
	open        int    // where the open transaction starts in records, or -1
	openingSize int    // of its records before the first event
	closedCount int    // the events before it
}

// NewBuilder returns an empty Builder.
func NewBuilder(origin Origin) *Builder {
	var packed []byte
	for _, text := range []string{origin.Type, origin.ID, origin.Database, origin.Publication, origin.CaptureUID} {
		packed = appendSized(packed, text)
	}
	return &Builder{origin: packed, tables: map[*Table]uint64{}, open: -1}
}

// Len returns how many events and bytes wait to be taken.
func (b *Builder) Len() (events, bytes int) {
	return b.events, len(b.records) + len(b.descriptions) + len(b.trail.data)
}

// Begin opens a transaction.
func (b *Builder) Begin(tx Transaction) {
	b.open, b.closedCount, b.inRows = len(b.records), b.events, false
	b.records = append(b.records, tagTransaction)
	b.records = binary.LittleEndian.AppendUint64(b.records, tx.CommitLSN)
	b.records = binary.LittleEndian.AppendUint64(b.records, 0)
	b.records = binary.LittleEndian.AppendUint64(b.records, uint64(tx.CommittedAt))
	b.records = binary.LittleEndian.AppendUint32(b.records, tx.XID)
	b.records = append(b.records, 0)
	if tx.GTID != "" {
		b.newer = append(b.newer, len(b.records))
		b.records = appendSized(append(b.records, tagGTID), tx.GTID)
	}
	b.openingSize = len(b.records) - b.open
	b.trail.begin(&tx)
}

// Add adds an event to the open transaction, and returns the transaction's size as stored in this frame.
// The Ordinal of a notice is a number as for AddRow, so that it takes no place among the transaction's changes.
func (b *Builder) Add(event *Event) int {
	if event.Operation == Message {
		b.appendMessage(event)
	} else {
		b.appendEvent(event, event.Ordinal)
	}
	if !event.Operation.IsNotice() {
		b.trail.add(event)
	}
	return len(b.records) - b.open
}

// MarkLarge lets the open transaction span frames and batches.
func (b *Builder) MarkLarge() { b.records[b.open+offsetLarge] = 1 }

// End closes the open transaction.
func (b *Builder) End(endLSN uint64) {
	if b.events == b.closedCount {
		b.Abort()
		return
	}
	binary.LittleEndian.PutUint64(b.records[b.open+offsetEndLSN:], endLSN)
	b.open = -1
}

// Abort drops the open transaction, if there is one.
func (b *Builder) Abort() {
	if b.open >= 0 {
		b.newer = b.newer[:b.newerBefore(b.open)]
		b.records, b.events, b.open = b.records[:b.open], b.closedCount, -1
		b.trail.abort()
	}
}

// AddRow adds a polled or copied row, outside any transaction. The number makes its id;
// lsn is where it was copied, and zero for a polled row.
func (b *Builder) AddRow(event *Event, number, lsn uint64) {
	if !b.inRows || lsn != b.rowsLSN {
		b.records = binary.AppendUvarint(binary.AppendUvarint(append(b.records, tagRows), number), lsn)
		b.inRows, b.rowsLSN = true, lsn
	}
	b.appendEvent(event, 0)
}

// Take returns a frame of all that is whole, and keeps the open transaction. The frame is valid until the next Take.
func (b *Builder) Take() (frame []byte, events int) {
	if b.open < 0 {
		frame, events = b.take(len(b.records), len(b.trail.data), b.events, nil)
		b.trail.keep(nil)
	} else {
		frame, events = b.take(b.open, b.trail.open, b.closedCount, b.records[b.open:])
		b.trail.keep(b.trail.data[b.trail.open:])
	}
	b.trail.resumed = b.trail.resumed && events == 0
	return frame, events
}

// TakePart returns a frame of everything, with the first part of the open transaction, which goes on in the next.
func (b *Builder) TakePart() (frame []byte, events int) {
	frame, events = b.take(len(b.records), len(b.trail.data), b.events, b.records[b.open:b.open+b.openingSize])
	b.trail.keep(b.trail.data[b.trail.open:][:b.trail.openingSize])
	b.trail.resumed, b.trail.last = true, b.trail.commitLSN
	if b.openingSize > transactionSize {
		b.newer = append(b.newer, transactionSize)
	}
	return frame, events
}

func (b *Builder) take(length, trailLength, events int, kept []byte) ([]byte, int) {
	version, taken := byte(firstVersion), b.newerBefore(length)
	if taken > 0 {
		version = secondVersion
	}
	b.newer = slices.Delete(b.newer, 0, taken)
	for i := range b.newer {
		b.newer[i] -= length
	}

	b.frame = b.trail.appendOrigin(append(shrunk(b.frame), version), b.origin, trailLength)
	b.frame = binary.AppendUvarint(b.frame, uint64(len(b.tables)))
	b.frame = append(b.frame, b.descriptions...)
	frame := b.moveRecords(length, kept)
	b.events, b.closedCount, b.open, b.inRows = b.events-events, 0, min(b.open, 0), false
	if b.events == 0 {
		b.descriptions, b.lastTable = b.descriptions[:0], nil
		clear(b.tables)
	}
	return frame, events
}

// moveRecords completes the frame with the first records, and leaves only those to be kept. A large value stays in its buffer.
func (b *Builder) moveRecords(length int, kept []byte) []byte {
	taken := b.records[:length]
	if length >= buffer.Large {
		b.records = slices.Clone(kept) // first, since the frame's start pushes the records over it
		return slices.Insert(taken, 0, b.frame...)
	}
	b.frame = append(b.frame, taken...)
	if len(kept) < buffer.Large {
		b.records = shrunk(b.records)
	}
	b.records = append(b.records[:0], kept...)
	return b.frame
}

func (b *Builder) newerBefore(offset int) int {
	count, _ := slices.BinarySearch(b.newer, offset)
	return count
}

// shrunk empties a buffer, and lets go of one that a large value or transaction has swollen.
func shrunk(used []byte) []byte {
	if cap(used) > 2<<20 {
		return nil
	}
	return used[:0]
}

func (b *Builder) appendEvent(event *Event, ordinal uint64) {
	if event.Operation.IsNotice() {
		b.newer = append(b.newer, len(b.records))
	}
	tag := tagEvent | byte(event.Operation) |
		flagIf(event.Before != nil, flagBefore) | flagIf(event.After != nil, flagAfter) |
		flagIf(event.KeyOnly, flagKeyOnly) | flagIf(event.Snapshot, flagSnapshot)
	records := buffer.Grow(b.records, event.Size()+5*(len(event.Before)+len(event.After))+32)
	records = binary.AppendUvarint(binary.AppendUvarint(append(records, tag), b.tableIndex(event.Table)), ordinal)
	b.records = appendRow(appendRow(records, event.Before), event.After)
	if event.Operation == Schema {
		b.records = appendSized(b.records, event.Description)
	}
	b.events++
}

func (b *Builder) appendMessage(event *Event) {
	b.newer = append(b.newer, len(b.records))
	b.records = event.Message.appendTo(binary.AppendUvarint(append(b.records, tagMessage), b.tableIndex(event.Table)))
	b.events++
}

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

// appendRow leads each value with its state, or with its length plus Present.
func appendRow(dst []byte, row []Value) []byte {
	for i := range row {
		if value := &row[i]; value.State == Present {
			dst = append(binary.AppendUvarint(dst, uint64(len(value.Text))+uint64(Present)), value.Text...)
		} else {
			dst = append(dst, byte(value.State))
		}
	}
	return dst
}

func (b *Builder) tableIndex(table *Table) uint64 {
	if table != b.lastTable {
		index, known := b.tables[table]
		if !known {
			index = uint64(len(b.tables))
			b.tables[table] = index
			b.descriptions = appendSized(b.descriptions, describe(table))
		}
		b.lastTable, b.lastIndex = table, index
	}
	return b.lastIndex
}

func describe(table *Table) []byte {
	dst := appendSized(appendSized(nil, table.Schema), table.Name)
	dst = binary.AppendUvarint(dst, uint64(len(table.Columns)))
	for _, column := range table.Columns {
		dst = binary.AppendUvarint(appendSized(dst, column.Name), uint64(column.TypeID))
		dst = append(binary.AppendUvarint(dst, uint64(column.BaseID)), flagIf(column.Array, 1))
	}
	dst = appendIndexes(appendIndexes(dst, table.Key), table.Cursor)
	if table.Declared != nil {
		dst = table.Declared.appendTo(dst)
	}
	return dst
}

func appendIndexes(dst []byte, indexes []int) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(indexes)))
	for _, index := range indexes {
		dst = binary.AppendUvarint(dst, uint64(index))
	}
	return dst
}

func appendSized[Text string | []byte](dst []byte, text Text) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}
