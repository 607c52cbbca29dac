package batchline

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maxDepth bounds the nesting of values that are only skipped.
const maxDepth = 64

var errCutShort = errors.New("it is cut short")

// scanner reads JSON tokens. Its first error sticks and moves it to the end, so that callers check once.
type scanner struct {
	data      []byte
	pos       int
	passed    int    // bytes of the line before data
	unescaped []byte // holds the strings that cannot be slices of data
	err       error
}

func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
	s.pos = len(s.data)
}

func (s *scanner) unexpected(want string) {
	if s.pos >= len(s.data) {
		s.fail(errCutShort)
		return
	}
	s.fail(fmt.Errorf("want %s at byte %d, got %.20q", want, s.passed+s.pos+1, s.data[s.pos:]))
}

// peek returns the first byte of the next token, or zero at the end.
func (s *scanner) peek() byte {
	for ; s.pos < len(s.data); s.pos++ {
		if char := s.data[s.pos]; char > ' ' || char != ' ' && char != '\t' && char != '\r' {
			return char
		}
	}
	return 0
}

// literal consumes text if exactly that comes next.
func (s *scanner) literal(text string) bool {
	if end := s.pos + len(text); end <= len(s.data) && string(s.data[s.pos:end]) == text {
		s.pos = end
		return true
	}
	return false
}

func (s *scanner) accept(char byte) bool {
	if s.peek() != char {
		return false
	}
	s.pos++
	return true
}

func (s *scanner) expect(char byte) {
	if !s.accept(char) {
		s.unexpected(fmt.Sprintf("%q", char))
	}
}

// word consumes true, false or null.
func (s *scanner) word(word string) bool {
	if s.peek() != word[0] {
		return false
	}
	if rest := s.data[s.pos:]; len(rest) < len(word) && word[:len(rest)] == string(rest) {
		s.fail(errCutShort)
	}
	return s.literal(word)
}

func (s *scanner) null() bool { return s.word("null") }

func (s *scanner) boolean() bool {
	if s.word("true") {
		return true
	}
	if !s.word("false") {
		s.unexpected("true or false")
	}
	return false
}

// open enters an object or an array, and reports whether it has a member.
func (s *scanner) open(opening, closing byte) bool {
	s.expect(opening)
	return !s.accept(closing) && s.err == nil
}

// more follows a member, and reports whether there is another.
func (s *scanner) more(closing byte) bool {
	if s.accept(',') {
		return true
	}
	s.expect(closing)
	return false
}

func (s *scanner) name() []byte {
	name := s.text()
	s.expect(':')
	return name
}

func (s *scanner) number() uint64 {
	if char := s.peek(); char < '0' || char > '9' {
		s.unexpected("a whole number")
		return 0
	}
	if s.literal("0") {
		return 0
	}
	var number uint64
	for ; s.pos < len(s.data) && s.data[s.pos]-'0' <= 9; s.pos++ {
		if number > math.MaxInt64/10 {
			s.unexpected("a shorter number")
			return 0
		}
		number = number*10 + uint64(s.data[s.pos]-'0')
	}
	return number
}

// plainLength counts the leading bytes that stand for themselves in a string, eight at a time.
func plainLength(text []byte) (length int) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; length+8 <= len(text); length += 8 {
		word := binary.LittleEndian.Uint64(text[length:])
		// A byte below 0x80 that borrows is a control character, a quote or a backslash. Borrows spoil only later bytes.
		if ends := ((word - ' '*ones) | ((word ^ '"'*ones) - ones) | ((word ^ '\\'*ones) - ones)) &^ word & highs; ends != 0 {
			return length + bits.TrailingZeros64(ends)/8
		}
	}
	for length < len(text) && text[length] >= ' ' && text[length] != '"' && text[length] != '\\' {
		length++
	}
	return length
}

// plain consumes the part of a string that stands for itself.
func (s *scanner) plain() []byte {
	rest := s.data[s.pos:]
	length := plainLength(rest)
	if length == len(rest) {
		s.fail(errCutShort)
		return nil
	}
	s.pos += length
	return rest[:length:length]
}

// text reads a string.
func (s *scanner) text() []byte {
	if !s.accept('"') {
		s.unexpected("a string")
		return nil
	}
	return s.restOfText()
}

// restOfText reads a string from after its opening quote.
func (s *scanner) restOfText() []byte {
	part := s.plain()
	if s.pos < len(s.data) && s.data[s.pos] == '"' {
		s.pos++
		return part
	}
	start := len(s.unescaped)
	s.unescaped = append(s.unescaped, part...)
	for s.literal(`\`) {
		s.unescaped = append(utf8.AppendRune(s.unescaped, s.escape()), s.plain()...)
	}
	if !s.literal(`"`) {
		s.unexpected("an escaped control character")
	}
	return s.unescaped[start:len(s.unescaped):len(s.unescaped)]
}

func (s *scanner) optionalText() []byte {
	if s.null() {
		return nil
	}
	return s.text()
}

// escape reads what follows a backslash.
func (s *scanner) escape() rune {
	if s.pos < len(s.data) {
		if i := strings.IndexByte(`"\/bfnrt`, s.data[s.pos]); i >= 0 {
			s.pos++
			return rune("\"\\/\b\f\n\r\t"[i])
		}
	}
	char := s.codeUnit()
	if !utf16.IsSurrogate(char) {
		return char
	}
	if s.literal(`\`) && (s.pos == len(s.data) || s.data[s.pos] == 'u') {
		if char = utf16.DecodeRune(char, s.codeUnit()); char != utf8.RuneError {
			return char
		}
	}
	s.unexpected("both halves of a surrogate pair")
	return 0
}

func (s *scanner) codeUnit() rune {
	var unit [2]byte
	if !s.literal("u") {
		s.unexpected("an escape sequence")
	} else if s.pos+4 > len(s.data) {
		s.fail(errCutShort)
	} else if _, err := hex.Decode(unit[:], s.data[s.pos:s.pos+4]); err != nil {
		s.unexpected("four hex digits")
	} else {
		s.pos += 4
	}
	return rune(unit[0])<<8 | rune(unit[1])
}

// skip passes over any value and checks it, since events are published as they stand.
func (s *scanner) skip(depth int) {
	switch char := s.peek(); {
	case depth > maxDepth:
		s.fail(fmt.Errorf("it nests more than %d levels deep", maxDepth))
	case char == '"':
		s.text()
	case char == '{':
		for more := s.open('{', '}'); more; more = s.more('}') {
			s.name()
			s.skip(depth + 1)
		}
	case char == '[':
		for more := s.open('[', ']'); more; more = s.more(']') {
			s.skip(depth + 1)
		}
	case s.null() || s.word("true") || s.word("false"):
	default:
		s.skipNumber()
	}
}

func (s *scanner) skipNumber() {
	s.literal("-")
	valid := s.literal("0") || s.digits()
	if s.literal(".") {
		valid = s.digits() && valid
	}
	if s.literal("e") || s.literal("E") {
		_ = s.literal("+") || s.literal("-")
		valid = s.digits() && valid
	}
	if !valid {
		s.unexpected("a JSON value")
	}
}

func (s *scanner) digits() bool {
	start := s.pos
	for s.pos < len(s.data) && s.data[s.pos]-'0' <= 9 {
		s.pos++
	}
	return s.pos > start
}
