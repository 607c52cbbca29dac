package codec

import (
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"
)

// Format is a way to print a batch.
type Format string

// The formats.
const (
	Batch Format = "batch" // one batch a line, values as exact text
	Rows  Format = "rows"  // one event a line, values as plain JSON
)

// Heading is what a batch says of itself.
type Heading struct {
	CaptureID string
	BatchID   string
	Receipt   string
	Partial   bool
}

// Renderer prints batches: Open, then Event for each event, then Close.
type Renderer struct {
	Format Format

	first  bool
	values []Value

	// What the events of a group share, worked out once.
	group     group
	origin    *origin
	idPrefix  []byte
	timestamp []byte
	position  []byte
}

// image is an event with its rows decoded.
type image struct {
	entry
	table         *layout
	before, after []Value
	description   []byte
}

func (i *image) operation() Operation { return Operation(i.tag & operationBit) }

// Open starts a batch.
func (r *Renderer) Open(dst []byte, heading Heading) []byte {
	if r.first = true; r.Format == Rows {
		return dst
	}
	return appendHeading(dst, heading)
}

// Close ends a batch.
func (r *Renderer) Close(dst []byte) []byte {
	clear(r.values[:cap(r.values)]) // they would keep a frame alive
	if r.Format == Rows {
		return dst
	}
	return append(dst, "]}\n"...)
}

// Event appends one event. laterEnd is where the frame's last transaction ends, if that is in a later frame.
func (r *Renderer) Event(dst []byte, frame *Frame, index int, laterEnd uint64) []byte {
	event := image{entry: frame.events[index]}
	event.table = frame.tables[event.entry.table]
	r.decodeRows(&event, frame.data[event.offset:])

	group := frame.groups[event.group]
	if group.streamed && group.endLSN == 0 {
		group.endLSN = laterEnd
	}
	if event.operation().IsNotice() && group.streamed {
		group = noticeGroup(group)
	}
	if group != r.group || frame.origin != r.origin {
		r.enter(group, frame.origin)
	}
	if r.Format == Rows {
		return r.appendRowsEvent(dst, &event)
	}
	if !r.first {
		dst = append(dst, ',')
	}
	r.first = false
	return r.appendBatchEvent(dst, &event)
}

func (r *Renderer) decodeRows(event *image, data []byte) {
	width := len(event.table.columns)
	if cap(r.values) <= 2*width {
		r.values = make([]Value, 2*width+1)
	}
	in := scanner{rest: data}
	fill := func(row []Value) []Value {
		for i := range row {
			row[i] = in.value()
		}
		return row
	}
	if event.tag&flagBefore != 0 {
		event.before = fill(r.values[:width])
	}
	if event.tag&flagAfter != 0 {
		event.after = fill(r.values[width : 2*width])
	}
	if event.operation() == Schema {
		event.description = in.sized()
	}
}

// noticeGroup makes a notice inside a transaction read like one between transactions.
func noticeGroup(tx group) group { return group{endLSN: tx.CommitLSN} }

func (r *Renderer) enter(group group, origin *origin) {
	r.group, r.origin = group, origin
	commitLSN := group.CommitLSN
	if group.streamed {
		r.idPrefix = appendTransactionID(append(r.idPrefix[:0], '"'), origin, group.Transaction)
		r.timestamp = time.UnixMicro(group.CommittedAt).UTC().AppendFormat(append(r.timestamp[:0], '"'), "2006-01-02T15:04:05.000000")
		r.timestamp = append(r.timestamp, `Z"`...)
	} else {
		commitLSN = group.endLSN
		r.idPrefix = appendEscaped(append(r.idPrefix[:0], '"'), []byte(origin.CaptureUID))
		r.timestamp = append(r.timestamp[:0], "null"...)
	}
	r.idPrefix = append(r.idPrefix, '-')
	r.position = appendLSN(append(r.position[:0], `{"CommitLsn":"`...), commitLSN)
	r.position = append(appendLSN(append(r.position, `","EndLsn":"`...), group.endLSN), '"')
	if group.GTID != "" {
		r.position = appendString(append(r.position, `,"Gtid":`...), []byte(group.GTID))
	}
	r.position = append(r.position, '}')
}

// appendTransactionID depends on nothing in the journal, so it survives the journal's loss.
// The commit time sets apart the transactions of a restored server, which reuses LSNs.
func appendTransactionID(dst []byte, origin *origin, tx Transaction) []byte {
	var moment [8]byte
	binary.BigEndian.PutUint64(moment[:], uint64(tx.CommittedAt))
	dst = append(append(strconv.AppendUint(dst, tx.CommitLSN, 16), '-'), origin.stream...)
	return appendDigest(dst, moment[:])
}

// appendDigest gives eight hex digits.
func appendDigest(dst, data []byte) []byte {
	var digest [4]byte
	binary.BigEndian.PutUint32(digest[:], uint32(xxhash.Sum64(data)))
	return hex.AppendEncode(dst, digest[:])
}

func (r *Renderer) appendEventID(dst []byte, event *image) []byte {
	return append(strconv.AppendUint(append(dst, r.idPrefix...), event.number, 10), '"')
}

func appendLSN(dst []byte, lsn uint64) []byte {
	start := len(dst)
	dst = strconv.AppendUint(append(strconv.AppendUint(dst, lsn>>32, 16), '/'), lsn&0xFFFFFFFF, 16)
	for i := start; i < len(dst); i++ {
		if dst[i] >= 'a' {
			dst[i] -= 'a' - 'A'
		}
	}
	return dst
}

// keyBefore returns the row that holds an event's old key. An update that sent no old row kept its key.
func (i *image) keyBefore() []Value {
	if i.before == nil && i.operation() == Update {
		return i.after
	}
	return i.before
}

// latest returns the row that an event leaves behind, or that it deletes.
func (i *image) latest() []Value {
	if i.after != nil {
		return i.after
	}
	return i.before
}
