package binlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
)

// Mark is where a reader stands: between two transactions.
type Mark struct {
	Position Position
	Offset   uint64 // keeps Sequence rising when the position's count falls, as it does when a log is reset
	Last     Witness
}

// Witness is the last transaction that was read. A log that was reset, or a server that was restored, gives its GTID
// to another transaction and reports no error, so a reader that comes back reads this one again and compares.
type Witness struct {
	GTID     GTID   // its Number is zero if there is no witness
	Previous GTID   // on MariaDB, the one before it in its domain
	Time     int64  // of its commit, in Unix microseconds; zero until it has been read
	Sum      uint32 // of its first events, which only the server that sent them has byte for byte
	SentBy   uint32 // that server's id
}

// Sequence orders the places of a log, where GTID sets have no order that fits a number.
// It is one more than the count of transactions before the place, so it is the same on a replica and never zero.
func (m Mark) Sequence() uint64 { return m.SequenceOf(m.Position) }

// SequenceOf returns the Sequence that the reader has when it has come to a later position.
func (m Mark) SequenceOf(p Position) uint64 { return m.Offset + p.Count() + 1 }

// Clone returns a mark that stays where it is while its reader goes on.
func (m Mark) Clone() Mark {
	m.Position = m.Position.Clone()
	return m
}

const (
	markVersion = 1

	// positionRoom is what a position may take of the few hundred bytes that a journal keeps for a mark.
	positionRoom = 240
)

var errBadMark = errors.New("the mark of the position in the binary log is malformed")

// Encode packs the mark. A position names every server that was ever a primary, which may be too many for it.
// So it holds only what differs from base, which the caller keeps elsewhere, and which starts empty.
// If even that is too long, fits is false: the caller takes the mark's position for its base, and asks again.
func (m Mark) Encode(base Position) (packed []byte, fits bool) {
	changes, last := m.Position.changedSince(base).String(), m.Last
	packed = []byte{markVersion}
	for _, number := range []uint64{m.Offset, uint64(last.Time), uint64(last.Sum), uint64(last.SentBy),
		uint64(last.GTID.Server), last.GTID.Number, uint64(last.Previous.Server), last.Previous.Number} {
		packed = binary.AppendUvarint(packed, number)
	}
	return append(packed, last.GTID.Source+" "+changes...), len(changes) <= positionRoom
}

// DecodeMark undoes Encode. With an empty base, the position may lack servers that have long been silent.
func DecodeMark(packed []byte, base Position) (Mark, error) {
	if len(packed) == 0 || packed[0] != markVersion {
		return Mark{}, errBadMark
	}
	packed = packed[1:]
	var numbers [8]uint64
	for i := range numbers {
		number, size := binary.Uvarint(packed)
		if size <= 0 {
			return Mark{}, errBadMark
		}
		numbers[i], packed = number, packed[size:]
	}
	source, text, _ := strings.Cut(string(packed), " ")
	changes, err := ParsePosition(text)
	if err != nil {
		return Mark{}, fmt.Errorf("%w: %w", errBadMark, err)
	}
	return Mark{Position: base.overlaid(changes), Offset: numbers[0], Last: Witness{
		Time: int64(numbers[1]), Sum: uint32(numbers[2]), SentBy: uint32(numbers[3]),
		GTID: GTID{source, uint32(numbers[4]), numbers[5]}, Previous: GTID{source, uint32(numbers[6]), numbers[7]},
	}}, nil
}

// Spell returns the position of a packed mark for people, or nothing if there is none.
func Spell(packed []byte) string {
	mark, _ := DecodeMark(packed, Position{})
	return mark.Position.String()
}
