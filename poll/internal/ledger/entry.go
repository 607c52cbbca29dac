package ledger

import (
	"encoding/binary"
	"hash/crc32"
	"math"
)

// Entry is what the ledger knows of a key.
type Entry struct {
	Fingerprint uint64 // of the version last delivered
	Slot        uint64 // a small number of its own, so that a reconcile can tick it off in memory
	Span        uint64 // it is needed until this span has settled
	Deleted     bool   // it went out as a soft delete
}

// SpanAhead marks the entry of a row above the ceiling, which is in no span yet.
const SpanAhead = math.MaxUint64

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// seal appends a checksum of a key and of the value that starts at start, since bbolt checks only its own header.
func seal(dst []byte, start int, key []byte) []byte {
	return binary.LittleEndian.AppendUint32(dst, crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, dst[start:]))
}

func unseal(key, sealed []byte) (value []byte, intact bool) {
	if len(sealed) < 4 {
		return nil, false
	}
	value = sealed[:len(sealed)-4]
	return value, crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value) == binary.LittleEndian.Uint32(sealed[len(value):])
}

func (e Entry) append(dst []byte) []byte {
	slot := e.Slot << 1
	if e.Deleted {
		slot |= 1
	}
	return binary.AppendUvarint(binary.AppendUvarint(binary.LittleEndian.AppendUint64(dst, e.Fingerprint), slot), e.Span)
}

func decodeEntry(key, sealed []byte) (Entry, bool) {
	value, intact := unseal(key, sealed)
	if !intact || len(value) < 8 {
		return Entry{}, false
	}
	slot, size := binary.Uvarint(value[8:])
	if size <= 0 {
		return Entry{}, false
	}
	span, size := binary.Uvarint(value[8+size:])
	return Entry{binary.LittleEndian.Uint64(value), slot >> 1, span, slot&1 == 1}, size > 0
}

// Chunk stands for a page of a copy, at eight bytes a row. Its keys lie after the last chunk's, up to Through.
type Chunk struct {
	Through      [][]byte
	Fingerprints []uint64
}

func (c Chunk) append(dst []byte) []byte {
	var key []byte
	for _, value := range c.Through {
		key = AppendSized(key, value)
	}
	dst = AppendSized(dst, key)
	for _, fingerprint := range c.Fingerprints {
		dst = binary.LittleEndian.AppendUint64(dst, fingerprint)
	}
	return dst
}

func decodeChunk(key, sealed []byte) (c Chunk, ok bool) {
	value, intact := unseal(key, sealed)
	through, value, ok := cutSized(value)
	if !intact || !ok || len(value)%8 != 0 {
		return c, false
	}
	for ; len(value) > 0; value = value[8:] {
		c.Fingerprints = append(c.Fingerprints, binary.LittleEndian.Uint64(value))
	}
	c.Through, ok = SplitSized(append([]byte{}, through...))
	return c, ok
}

// AppendSized leads text with its length, which also makes whole numbers sort in their own order.
func AppendSized(dst, text []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

func cutSized(data []byte) (text, rest []byte, ok bool) {
	length, size := binary.Uvarint(data)
	if size <= 0 || length > uint64(len(data)-size) {
		return nil, nil, false
	}
	return data[size : size+int(length)], data[size+int(length):], true
}

// SplitSized undoes a series of AppendSized.
func SplitSized(data []byte) (texts [][]byte, ok bool) {
	for len(data) > 0 {
		var text []byte
		if text, data, ok = cutSized(data); !ok {
			return nil, false
		}
		texts = append(texts, text)
	}
	return texts, true
}

// SlotSet takes a bit for each slot, in the stretches where there are any.
type SlotSet map[uint64]*[64]uint64

// Add puts a slot in the set.
func (s SlotSet) Add(slot uint64) {
	block := s[slot>>12]
	if block == nil {
		block = new([64]uint64)
		s[slot>>12] = block
	}
	block[slot>>6&63] |= 1 << (slot & 63)
}

// Has reports whether a slot is in the set.
func (s SlotSet) Has(slot uint64) bool {
	block := s[slot>>12]
	return block != nil && block[slot>>6&63]&(1<<(slot&63)) != 0
}
