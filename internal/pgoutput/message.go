package pgoutput

import (
	"bytes"
	"encoding/binary"
	"errors"

	"cdc/codec"
)

// ErrMalformed is the error for an answer that no server should give.
var ErrMalformed = errors.New("the server sent a malformed replication message")

// message reads the fields of one pgoutput message. After a read past its end it is bad, and gives zeros.
// pglogrepl's parser allocates for every column, and panics on short input.
type message struct {
	rest []byte
	bad  bool
}

func (m *message) fail() { m.rest, m.bad = nil, true }

func (m *message) take(size uint32) []byte {
	if uint64(size) > uint64(len(m.rest)) {
		m.fail()
		return nil
	}
	taken := m.rest[:size:size]
	m.rest = m.rest[size:]
	return taken
}

func (m *message) byte() byte {
	if field := m.take(1); field != nil {
		return field[0]
	}
	return 0
}

func (m *message) uint16() uint16 {
	if field := m.take(2); field != nil {
		return binary.BigEndian.Uint16(field)
	}
	return 0
}

func (m *message) uint32() uint32 {
	if field := m.take(4); field != nil {
		return binary.BigEndian.Uint32(field)
	}
	return 0
}

func (m *message) uint64() uint64 { return uint64(m.uint32())<<32 | uint64(m.uint32()) }

func (m *message) string() string {
	text, rest, ended := bytes.Cut(m.rest, []byte{0})
	if m.rest = rest; !ended {
		m.fail()
	}
	return string(text)
}

// namespace is empty on the wire for pg_catalog.
func (m *message) namespace() string {
	if name := m.string(); name != "" {
		return name
	}
	return "pg_catalog"
}

// relation reads a Relation message. Under FULL every column has the key flag, so it then names no key.
func (m *message) relation() Relation {
	described := Relation{OID: m.uint32(), Schema: m.namespace(), Name: m.string(), Identity: m.byte()}
	described.Full = described.Identity == 'f'
	for count := m.uint16(); count > 0 && !m.bad; count-- {
		inKey := m.byte()&1 != 0
		column := Column{Name: m.string(), TypeID: m.uint32(), Modifier: int32(m.uint32())}
		described.Columns = append(described.Columns, column)
		if inKey && !described.Full {
			described.Key = append(described.Key, column.Name)
		}
	}
	return described
}

// tuple reads a row into row[:0], with only the columns kept. The values point into the message.
func (m *message) tuple(row []codec.Value, kept []bool) []codec.Value {
	if int(m.uint16()) != len(kept) {
		m.fail()
	}
	// This runs for every value, so it keeps its place in a local index.
	data, at := m.rest, 0
	row = row[:0]
	for _, keep := range kept {
		var value codec.Value
		switch left := len(data) - at; {
		case left >= 1+4 && data[at] == 't' && uint64(binary.BigEndian.Uint32(data[at+1:])) <= uint64(left-1-4):
			start := at + 1 + 4
			at = start + int(binary.BigEndian.Uint32(data[at+1:]))
			value = codec.Value{State: codec.Present, Text: data[start:at:at]}
		case left > 0 && data[at] == 'u':
			value.State = codec.Unchanged
			at++
		case left > 0 && data[at] == 'n':
			at++
		default:
			m.fail()
			data, at = nil, 0
		}
		if keep {
			row = append(row, value)
		}
	}
	m.rest = data[at:]
	return row
}
