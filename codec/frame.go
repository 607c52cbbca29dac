package codec

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"unicode/utf8"
)

var errMalformed = errors.New("a frame is malformed")

// ErrNewerFrame is in the chain of the error for a frame of a version that this release does not know.
var ErrNewerFrame = errors.New("made by a newer cdc")

// Frame is a decoded frame. It points into the bytes that it was decoded from.
type Frame struct {
	origin *Origin
	tables []*Table
	groups []group
	events []entry
	data   []byte
	trail  []byte
}

// group is a transaction, or a run of polled or copied rows.
type group struct {
	Transaction
	endLSN   uint64
	streamed bool
	large    bool
	resumed  bool // it began in an earlier frame
}

// entry locates an event. It holds no pointer, so the collector passes over the many that a frame has.
type entry struct {
	number uint64 // the ordinal in a transaction, or the number of a row
	offset uint32 // of the values
	size   uint32
	group  uint32
	table  uint32
	tag    byte // zero for a message

	trailLeft uint32 // how much of the trail is left where it says more of the event than its LSN; else zero
	lsn       uint64
}

// Len returns the number of events.
func (f *Frame) Len() int { return len(f.events) }

// Size returns an event's row data in bytes.
func (f *Frame) Size(event int) int { return int(f.events[event].size) }

// Table returns an event's table.
func (f *Frame) Table(event int) *Table { return f.tables[f.events[event].table] }

// EachTable calls visit for every table whose rows the frame changes, until one returns an error.
func (f *Frame) EachTable(visit func(*Origin, *Table) error) error {
	seen := make([]bool, len(f.tables))
	for i := range f.events {
		event := &f.events[i]
		if seen[event.table] || event.tag == 0 || Operation(event.tag&operationBit).IsNotice() {
			continue
		}
		seen[event.table] = true
		if err := visit(f.origin, f.tables[event.table]); err != nil {
			return err
		}
	}
	return nil
}

// Values returns how many values an event's rows have, null or not.
func (f *Frame) Values(event int) int {
	entry := &f.events[event]
	return len(f.tables[entry.table].Columns) * bits.OnesCount8(entry.tag&(flagBefore|flagAfter))
}

// Ends reports whether nothing of an event's transaction follows it. The LSN is then where that transaction ends.
func (f *Frame) Ends(event int) (lsn uint64, ends bool) {
	index := f.events[event].group
	group := &f.groups[index]
	if !group.streamed {
		return group.endLSN, true
	}
	last := event+1 == len(f.events) || f.events[event+1].group != index
	return group.endLSN, last && group.endLSN != 0
}

// Divisible reports whether a batch may end after an event even inside its transaction.
func (f *Frame) Divisible(event int) bool { return f.groups[f.events[event].group].large }

// Decoder decodes frames. Frames that describe a table alike mostly share one *Table, so a reader may cache by it.
type Decoder struct {
	origins map[string]*Origin
	tables  map[string]*Table
	density float64 // events a byte in the last frame, by which room is made for those of the next
}

// Decode checks a frame whole, so that rendering it cannot fail.
func (d *Decoder) Decode(data []byte) (*Frame, error) {
	frame := new(Frame)
	if err := d.DecodeInto(frame, data); err != nil {
		return nil, err
	}
	return frame, nil
}

// DecodeInto is Decode into the memory of a frame that is done with. After an error that frame must not be read.
func (d *Decoder) DecodeInto(frame *Frame, data []byte) error {
	if len(data) == 0 || data[0] == 0 || len(data) > math.MaxUint32 {
		return errMalformed
	}
	if data[0] > secondVersion {
		return fmt.Errorf("%w: it has format version %d, and this cdc reads up to version %d", ErrNewerFrame, data[0], secondVersion)
	}
	in := scanner{rest: data[1:]}
	origin, trailData := splitOrigin(&in)
	*frame = Frame{
		origin: cached(&d.origins, origin, &in, parseOrigin), data: data, trail: trailData,
		tables: frame.tables[:0], groups: frame.groups[:0], events: frame.events[:0],
	}
	trail := newTrailReader(trailData)
	for count := in.below(len(data)); count > 0 && !in.bad; count-- {
		frame.tables = append(frame.tables, cached(&d.tables, in.sized(), &in, parseTable))
	}
	frame.events = slices.Grow(frame.events, int(1.1*d.density*float64(min(len(data), 1<<20))))
	var nextRow uint64
	for len(in.rest) > 0 {
		switch tag := in.rest[0]; {
		case tag == tagTransaction:
			frame.groups = append(frame.groups, parseTransaction(&in))
			trail.begin(&frame.groups[len(frame.groups)-1])
		case tag == tagMessage && data[0] >= secondVersion && len(frame.groups) > 0 && frame.groups[len(frame.groups)-1].streamed:
			frame.parseMessage(&in, &trail)
		case tag == tagGTID && data[0] >= secondVersion && len(frame.groups) > 0:
			in.take(1)
			frame.groups[len(frame.groups)-1].GTID = string(in.sized())
		case tag == tagRows:
			in.take(1)
			nextRow = in.uvarint()
			frame.groups = append(frame.groups, group{endLSN: in.uvarint()})
		case tag&tagEvent != 0 && (!Operation(tag&operationBit).IsNotice() || data[0] >= secondVersion) && len(frame.groups) > 0:
			frame.parseEvent(&in, &trail, nextRow)
			nextRow++
		default:
			in.fail()
		}
	}
	if in.bad || trail.bad {
		return errMalformed
	}
	d.density = float64(len(frame.events)) / float64(len(data))
	return nil
}

// splitOrigin reads a frame's origin, and parts what many frames share from the trail.
func splitOrigin(in *scanner) (origin, trail []byte) {
	const texts = 5
	origin = in.sized()
	inner := scanner{rest: origin}
	for range texts {
		inner.sized()
	}
	return origin[:len(origin)-len(inner.rest)], inner.rest
}

// cached parses a description that was read from in, unless it has been seen lately.
func cached[T any](cache *map[string]*T, description []byte, in *scanner, parse func(*scanner) *T) *T {
	if known := (*cache)[string(description)]; known != nil {
		return known
	}
	inner := scanner{rest: description}
	parsed := parse(&inner)
	if inner.bad {
		in.fail()
		return nil
	}
	if *cache == nil || len(*cache) >= 2000 {
		*cache = map[string]*T{}
	}
	(*cache)[string(description)] = parsed
	return parsed
}

func parseOrigin(in *scanner) *Origin {
	text := func() string { return string(in.sized()) }
	return &Origin{Source{text(), text(), text()}, text(), text()}
}

func parseTable(in *scanner) *Table {
	table := &Table{Schema: string(in.sized()), Name: string(in.sized())}
	for count := in.below(len(in.rest)); count > 0 && !in.bad; count-- {
		table.Columns = append(table.Columns, Column{string(in.sized()), uint32(in.uvarint()), uint32(in.uvarint()), in.uvarint() != 0})
	}
	table.Key, table.Cursor = in.indexes(nil, len(table.Columns)), in.indexes(nil, len(table.Columns))
	if len(in.rest) > 0 {
		table.Declared = parseDeclaration(in, len(table.Columns))
	}
	return table
}

func parseTransaction(in *scanner) group {
	record := in.take(transactionSize)
	if record == nil {
		return group{}
	}
	order := binary.LittleEndian
	tx := Transaction{CommitLSN: order.Uint64(record[1:]), CommittedAt: int64(order.Uint64(record[offsetEndLSN+8:])), XID: order.Uint32(record[offsetEndLSN+16:])}
	return group{Transaction: tx, endLSN: order.Uint64(record[offsetEndLSN:]), streamed: true, large: record[offsetLarge] != 0}
}

func (f *Frame) parseMessage(in *scanner, trail *trailReader) {
	in.take(1)
	event := entry{table: uint32(in.below(len(f.tables))), group: uint32(len(f.groups) - 1)}
	event.offset = uint32(len(f.data) - len(in.rest))
	event.size = uint32(len(in.message().Content))
	trail.locate(&event, 0)
	f.events = append(f.events, event)
}

func (f *Frame) parseEvent(in *scanner, trail *trailReader, row uint64) {
	event := entry{tag: in.take(1)[0], table: uint32(in.below(len(f.tables))), number: in.uvarint(), group: uint32(len(f.groups) - 1)}
	if in.bad {
		return
	}
	if !f.groups[event.group].streamed {
		event.number = row
	} else if !Operation(event.tag & operationBit).IsNotice() {
		trail.locate(&event, len(f.tables[event.table].Columns))
	}
	event.offset = uint32(len(f.data) - len(in.rest))
	event.size = uint32(in.skipValues(len(f.tables[event.table].Columns) * bits.OnesCount8(event.tag&(flagBefore|flagAfter))))
	if Operation(event.tag&operationBit) == Schema {
		description := in.sized()
		if !isObjectOnOneLine(description) {
			in.fail()
		}
		event.size += uint32(len(description))
	}
	f.events = append(f.events, event)
}

func isObjectOnOneLine(text []byte) bool {
	return bytes.HasPrefix(text, []byte("{")) && !bytes.ContainsAny(text, "\r\n") && utf8.Valid(text) && json.Valid(text)
}
