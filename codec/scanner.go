package codec

import "encoding/binary"

// scanner reads a frame's fields. After a read past the end it is bad, and gives zeros.
type scanner struct {
	rest []byte
	bad  bool
}

func (s *scanner) fail() { s.rest, s.bad = nil, true }

func (s *scanner) uvarint() uint64 {
	if len(s.rest) > 0 && s.rest[0] < 0x80 {
		number := s.rest[0]
		s.rest = s.rest[1:]
		return uint64(number)
	}
	number, size := binary.Uvarint(s.rest)
	if size <= 0 {
		s.fail()
		return 0
	}
	s.rest = s.rest[size:]
	return number
}

func (s *scanner) varint() int64 {
	folded := s.uvarint()
	return int64(folded>>1) ^ -int64(folded&1)
}

// indexes appends a list of columns, of a table that has width of them.
func (s *scanner) indexes(dst []int, width int) []int {
	for count := s.below(width + 1); count > 0 && !s.bad; count-- {
		dst = append(dst, s.below(width))
	}
	return dst
}

// below reads a count or an index, and bounds it before it is trusted.
func (s *scanner) below(limit int) int {
	number := s.uvarint()
	if number >= uint64(limit) {
		s.fail()
		return 0
	}
	return int(number)
}

func (s *scanner) take(size uint64) []byte {
	if size > uint64(len(s.rest)) {
		s.fail()
		return nil
	}
	taken := s.rest[:size:size]
	s.rest = s.rest[size:]
	return taken
}

func (s *scanner) sized() []byte { return s.take(s.uvarint()) }

func (s *scanner) value() Value {
	lead := s.uvarint()
	if lead < uint64(Present) {
		return Value{State: State(lead)}
	}
	return Value{Present, s.take(lead - uint64(Present))}
}

// row fills a row with the next values.
func (s *scanner) row(row []Value) []Value {
	rest, at := s.rest, 0
	for i := range row {
		// Most values are present, and short enough for a length of one byte.
		if at < len(rest) && rest[at] >= byte(Present) && rest[at] < 0x80 {
			if start, end := at+1, at+1+int(rest[at]-byte(Present)); end <= len(rest) {
				row[i], at = Value{Present, rest[start:end:end]}, end
				continue
			}
		}
		s.rest = rest[at:]
		row[i] = s.value()
		rest, at = s.rest, 0
	}
	s.rest = rest[at:]
	return row
}

// skipValues passes over so many values, and returns the size of their texts. Every reading of a frame spends most of its time here.
func (s *scanner) skipValues(count int) (size int) {
	rest, at := s.rest, 0
	for range count {
		if uint(at) >= uint(len(rest)) {
			s.fail()
			return 0
		}
		if lead := int(rest[at]); lead < 0x80 {
			length := max(lead-int(Present), 0)
			at, size = at+1+length, size+length
			continue
		}
		s.rest = rest[at:]
		size += len(s.value().Text)
		rest, at = s.rest, 0
	}
	if at > len(rest) {
		s.fail()
		return 0
	}
	s.rest = rest[at:]
	return size
}
