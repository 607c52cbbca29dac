package binlog

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"

	"cdc/internal/fault"
)

// The kinds of event that mean something here.
const (
	queryEvent         = 2
	rotateEvent        = 4
	formatEvent        = 15
	xidEvent           = 16
	loadQueryEvent     = 18
	tableMapEvent      = 19
	insertEventV1      = 23
	updateEventV1      = 24
	deleteEventV1      = 25
	incidentEvent      = 26
	heartbeatEvent     = 27
	insertEvent        = 30
	updateEvent        = 31
	deleteEvent        = 32
	gtidEvent          = 33
	anonymousGTIDEvent = 34
	xaPrepareEvent     = 38
	partialUpdateEvent = 39
	payloadEvent       = 40
	taggedGTIDEvent    = 42

	mariaDBGTIDEvent        = 162
	mariaDBGTIDListEvent    = 163
	compressedQueryEvent    = 165
	compressedInsertEventV1 = 166
	compressedUpdateEventV1 = 167
	compressedDeleteEventV1 = 168
)

// carriesNoChange lists the other kinds that are known: a stop, the parts of a statement that come before its SQL,
// heartbeats, comments on rows, checkpoints, and the bookkeeping of group replication and of encryption.
var carriesNoChange = [256]bool{3: true, 5: true, 9: true, 11: true, 13: true, 14: true, 17: true, 27: true, 28: true, 29: true,
	35: true, 36: true, 37: true, 41: true, 160: true, 161: true, 164: true}

const (
	headerSize    = 19
	checksumSize  = 4
	ignorableFlag = 0x80

	// maxEvent is the most that max_allowed_packet can be, twice for an update's two rows.
	maxEvent = 2<<30 + 1<<20
)

// event is a header and a body, without a checksum.
type event []byte

func (e event) seconds() uint32 { return binary.LittleEndian.Uint32(e) }
func (e event) kind() byte      { return e[4] }
func (e event) server() uint32  { return binary.LittleEndian.Uint32(e[5:]) }
func (e event) size() int       { return int(binary.LittleEndian.Uint32(e[9:])) }
func (e event) end() uint32     { return binary.LittleEndian.Uint32(e[13:]) }
func (e event) body() cursor    { return cursor{rest: e[headerSize:]} }

// start is zero if the header does not give the event's place.
func (e event) start() uint64 {
	if e.end() == 0 {
		return 0
	}
	return uint64(e.end() - uint32(e.size()))
}

func (e event) ignorable() bool { return carriesNoChange[e.kind()] || e[17]&ignorableFlag != 0 }

// events gives the events of a dump, checked and with compressed transactions unpacked.
type events struct {
	wire  *wire
	close func()

	checksummed bool // as the current file's first event says
	file        string
	payload     payload
}

var errChecksum = fault.Transient("an event of the binary log fails its checksum")

// next returns an event that is valid until the next call.
func (l *events) next() (event, error) {
	for {
		if l.payload.open {
			return l.payload.next()
		}
		e, err := l.receive()
		switch {
		case err != nil:
			return nil, err
		case e != nil && e.kind() == heartbeatEvent:
			return e, nil
		case e == nil || e.ignorable():
		case e.kind() == formatEvent:
			l.checksummed = len(e) > headerSize+checksumSize && e[len(e)-checksumSize-1] == 1
		default:
			if e, err = l.check(e); err != nil || e.kind() != rotateEvent {
				return e, err
			}
			l.file = string(e[min(len(e), headerSize+8):])
		}
	}
}

// receive returns the next event as it was sent, or nil if it has opened a payload.
func (l *events) receive() (event, error) {
	message, whole, err := l.wire.next()
	switch {
	case err != nil:
		return nil, err
	case len(message) == 0 || message[0] != 0:
		return nil, serverError(message)
	case len(message) <= headerSize:
		return nil, errMalformed
	}
	e := event(message[1:])
	if whole && e.kind() != payloadEvent {
		return e, nil
	}
	var in io.Reader = l.wire
	if whole {
		in = bytes.NewReader(message)
	}
	kind, size := e.kind(), e.size()
	if _, err := io.CopyN(io.Discard, in, 1); err != nil {
		return nil, err
	}
	if kind == payloadEvent {
		return nil, l.payload.begin(in, size, l.checksummed)
	}
	if size < headerSize || size > maxEvent {
		return nil, errMalformed
	}
	e = make(event, size)
	if _, err := io.ReadFull(in, e); err != nil {
		return nil, err
	}
	_, err = io.Copy(io.Discard, in) // an empty packet follows one of the greatest size
	return e, err
}

func (l *events) check(e event) (event, error) {
	if !l.checksummed {
		return e, nil
	}
	end := len(e) - checksumSize
	if end < headerSize || crc32.ChecksumIEEE(e[:end]) != binary.LittleEndian.Uint32(e[end:]) {
		return nil, errChecksum
	}
	return e[:end], nil
}
