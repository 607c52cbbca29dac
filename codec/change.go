package codec

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"iter"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"cdc/internal/jsontext"
)

// Change is an event as it reads back from a frame, with where it came from.
// It borrows the frame's bytes and its Reader's buffers, and is valid until that Reader's next change.
type Change struct {
	Event // unless it is streamed, its Ordinal is its number in the capture
	Place Place

	// Opens and Closes mark the first and the last event that is stored of a transaction, which may be a notice.
	Opens, Closes bool

	idPrefix []byte
}

// Place is where in the source a change was made. Those of one transaction have equal places.
type Place struct {
	Origin *Origin

	// Streamed is false for a polled or copied row and for a notice. Transaction then has only the CommitLSN,
	// which like EndLSN is the point of the log that the event stands at, or zero for a poll.
	Streamed    bool
	Transaction Transaction
	EndLSN      uint64
}

// Polled reports whether the source has no log, so that a row's position is its own cursor and key.
func (p *Place) Polled() bool { return !p.Streamed && p.EndLSN == 0 }

// AppendID appends the EventId, which needs no escape in JSON.
func (c *Change) AppendID(dst []byte) []byte {
	if c.Operation == Message { // it has no ordinal, so that the changes around it have the same ids with it as without
		return strconv.AppendUint(append(append(dst, c.idPrefix...), 'm'), c.LSN, 16)
	}
	return strconv.AppendUint(append(dst, c.idPrefix...), c.Ordinal, 10)
}

// AppendCursor appends the value of a polled row's cursor as JSON.
func (c *Change) AppendCursor(dst []byte) []byte { return appendCursor(dst, c.Table, c.Latest()) }

// KeyBefore returns the row that holds the old key. An update that sent no old row kept its key.
func (c *Change) KeyBefore() []Value {
	if c.Before == nil && c.Operation == Update {
		return c.After
	}
	return c.Before
}

// Latest returns the row that the change leaves behind, or that it deletes.
func (c *Change) Latest() []Value {
	if c.After != nil {
		return c.After
	}
	return c.Before
}

// Reader reads frames as changes, without allocating for each. The zero value is ready.
type Reader struct {
	change   Change
	values   []Value
	refilled []int
	message  LogicalMessage

	placed placing // what change.Place was worked out from
	stream []byte  // the digest of change.Place.Origin
}

type placing struct {
	group    *group
	laterEnd uint64
	isNotice bool
}

// Changes yields a frame's events from one index up to another.
// laterEnd is where the frame's last transaction ends, if that is in a later frame.
func (r *Reader) Changes(frame *Frame, from, to int, laterEnd uint64) iter.Seq[*Change] {
	return func(yield func(*Change) bool) {
		defer r.release()
		for index := from; index < to; index++ {
			if !yield(r.at(frame, index, laterEnd)) {
				return
			}
		}
	}
}

func (r *Reader) at(frame *Frame, index int, laterEnd uint64) *Change {
	entry, change := &frame.events[index], &r.change
	change.Table, change.Operation, change.Ordinal = frame.tables[entry.table], Operation(entry.tag&operationBit), entry.number
	change.KeyOnly, change.Snapshot = entry.tag&flagKeyOnly != 0, entry.tag&flagSnapshot != 0
	r.readContent(entry.tag, frame.data[entry.offset:])

	change.LSN, change.Row, change.Refilled = entry.lsn, 0, nil
	if entry.trailLeft != 0 {
		r.readTrail(frame.trail[len(frame.trail)-int(entry.trailLeft):])
	}
	group := &frame.groups[entry.group]
	change.Opens = group.streamed && !group.resumed && (index == 0 || frame.events[index-1].group != entry.group)
	_, ends := frame.Ends(index)
	change.Closes = group.streamed && ends

	if placed := (placing{group, laterEnd, change.Operation.IsNotice()}); placed != r.placed {
		r.enter(frame.origin, placed)
	}
	return change
}

func (r *Reader) enter(origin *Origin, placed placing) {
	change := &r.change
	if origin != change.Place.Origin {
		r.stream = appendDigest(r.stream[:0], appendSized(appendSized(appendSized(nil, origin.ID), origin.Database), origin.Publication))
	}
	r.placed, change.Place = placed, placed.in(origin)
	change.idPrefix = appendIDPrefix(change.idPrefix[:0], &change.Place, r.stream)
}

// release lets go of the frame last read.
func (r *Reader) release() {
	clear(r.values)
	r.change.Description, r.message, r.placed = nil, LogicalMessage{}, placing{}
}

func (r *Reader) readContent(tag byte, data []byte) {
	change, in := &r.change, scanner{rest: data}
	width := len(change.Table.Columns)
	if len(r.values) <= 2*width { // one more, so that a row without columns is not nil
		r.values = make([]Value, 2*width+1)
	}
	change.Before, change.After, change.Description, change.Message = nil, nil, nil, nil
	if tag == 0 {
		r.message = in.message()
		change.Operation, change.Message = Message, &r.message
	}
	if tag&flagBefore != 0 {
		change.Before = in.row(r.values[:width])
	}
	if tag&flagAfter != 0 {
		change.After = in.row(r.values[width : 2*width])
	}
	if change.Operation == Schema {
		change.Description = in.sized()
	}
}

func (p placing) in(origin *Origin) Place {
	point := p.group.endLSN
	switch {
	case !p.group.streamed:
	case p.isNotice:
		point = p.group.CommitLSN // it reads like one between transactions
	default:
		return Place{origin, true, p.group.Transaction, cmp.Or(point, p.laterEnd)}
	}
	return Place{Origin: origin, Transaction: Transaction{CommitLSN: point}, EndLSN: point}
}

// appendIDPrefix gives all of an id but its number. That of a streamed change depends on nothing in the journal,
// so it survives the journal's loss. apply keeps its progress under the digest of source and publication,
// and the commit time sets apart the transactions of a restored server, which reuses LSNs.
func appendIDPrefix(dst []byte, place *Place, stream []byte) []byte {
	if !place.Streamed {
		return append(jsontext.AppendEscaped(dst, []byte(place.Origin.CaptureUID)), '-')
	}
	var scratch [8]byte
	dst = append(strconv.AppendUint(dst, place.Transaction.CommitLSN, 16), '-')
	dst = appendDigest(append(dst, stream...), binary.BigEndian.AppendUint64(scratch[:0], uint64(place.Transaction.CommittedAt)))
	return append(dst, '-')
}

// appendDigest gives eight hex digits.
func appendDigest(dst, data []byte) []byte {
	var digest [4]byte
	binary.BigEndian.PutUint32(digest[:], uint32(xxhash.Sum64(data)))
	return hex.AppendEncode(dst, digest[:])
}
