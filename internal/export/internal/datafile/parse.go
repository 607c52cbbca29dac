package datafile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"strconv"
	"time"
)

var (
	errSpelling   = errors.New("it is no such value")
	errRange      = errors.New("it is out of range")
	errRounded    = errors.New("it would be rounded")
	errDimensions = errors.New("a list has one dimension, which starts at 1")
)

const microsPerDay = 24 * 60 * 60 * 1_000_000

// Number gives the number that stands for text in a file. The type is an integer, a boolean, a date or a time.
// An infinite date or timestamp is the highest number of its width, or that negated, as DuckDB has it.
func (t Type) Number(text []byte) (int64, error) {
	switch t.Kind {
	case Int32:
		return parseInteger(text, 32)
	case Int64:
		return parseInteger(text, 64)
	case Boolean:
		switch string(text) {
		case "t":
			return 1, nil
		case "f":
			return 0, nil
		}
		return 0, errSpelling
	case Time:
		in := cursor{rest: text}
		micros := in.clock()
		return micros, in.end()
	default:
		return parseMoment(text, t.Kind)
	}
}

func parseInteger(text []byte, width int) (int64, error) {
	n, err := strconv.ParseInt(string(text), 10, width)
	if err == nil {
		return n, nil
	}
	return 0, numberError(err)
}

func parseFloat(text []byte, width int) (float64, error) {
	n, err := strconv.ParseFloat(string(text), width)
	if err != nil {
		return 0, numberError(err)
	}
	// SQLite can hold text in a column of floats, and Go would take some of it for a number.
	if bytes.ContainsAny(text, "xX_") {
		return 0, errSpelling
	}
	return n, nil
}

func numberError(err error) error {
	if errors.Is(err, strconv.ErrRange) {
		return errRange
	}
	return errSpelling
}

// wide is a signed number of 128 bits.
type wide struct{ high, low uint64 }

func (w wide) timesTenPlus(digit byte) wide {
	carry, low := bits.Mul64(w.low, 10)
	low, more := bits.Add64(low, uint64(digit), 0)
	return wide{w.high*10 + carry + more, low}
}

func (w wide) negated() wide {
	low, borrow := bits.Sub64(0, w.low, 0)
	return wide{-w.high - borrow, low}
}

func (w wide) append(dst []byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, w.high), w.low)
}

// parseDecimal gives the value in units of its last decimal.
func parseDecimal(text []byte, precision, scale int) (units wide, err error) {
	text, negative := bytes.CutPrefix(text, []byte("-"))
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	if len(whole) == 0 || !allDigits(whole) || !allDigits(fraction) {
		return units, errSpelling
	}
	whole, fraction = bytes.TrimLeft(whole, "0"), bytes.TrimRight(fraction, "0")
	if len(whole) > precision-scale {
		return units, errRange
	}
	if len(fraction) > scale {
		return units, errRounded
	}
	for _, digit := range whole {
		units = units.timesTenPlus(digit - '0')
	}
	for _, digit := range fraction {
		units = units.timesTenPlus(digit - '0')
	}
	for range scale - len(fraction) {
		units = units.timesTenPlus(0)
	}
	if negative {
		units = units.negated()
	}
	return units, nil
}

func allDigits(text []byte) bool {
	for _, char := range text {
		if char-'0' > 9 {
			return false
		}
	}
	return true
}

// parseMoment gives days since 1970 for a date, and microseconds for a timestamp.
func parseMoment(text []byte, kind Kind) (int64, error) {
	infinity := int64(math.MaxInt64)
	if kind == Date {
		infinity = math.MaxInt32
	}
	switch string(text) {
	case "infinity":
		return infinity, nil
	case "-infinity":
		return -infinity, nil
	}
	text, beforeChrist := bytes.CutSuffix(text, []byte(" BC"))
	in := cursor{rest: text}
	days := in.date(beforeChrist)
	if kind == Date {
		if days >= infinity || days <= -infinity {
			return 0, errRange
		}
		return days, in.end()
	}
	in.expect(' ')
	micros := in.clock()
	if kind == Timestamptz {
		in.rest = bytes.TrimPrefix(in.rest, []byte("+00")) // sources spell every moment in UTC
	}
	if days >= infinity/microsPerDay || days <= -infinity/microsPerDay {
		return 0, errRange
	}
	return days*microsPerDay + micros, in.end()
}

// cursor reads the parts of a date or a time, and remembers the first fault.
type cursor struct {
	rest []byte
	err  error
}

func (c *cursor) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

func (c *cursor) end() error {
	if len(c.rest) > 0 {
		c.fail(errSpelling)
	}
	return c.err
}

func (c *cursor) expect(char byte) {
	if len(c.rest) == 0 || c.rest[0] != char {
		c.fail(errSpelling)
		return
	}
	c.rest = c.rest[1:]
}

func (c *cursor) digits(least, most int) (n, count int) {
	for count < most && count < len(c.rest) && c.rest[count]-'0' <= 9 {
		n = n*10 + int(c.rest[count]-'0')
		count++
	}
	if count < least {
		c.fail(errSpelling)
	}
	c.rest = c.rest[count:]
	return n, count
}

func (c *cursor) pairAfter(separator byte) int {
	c.expect(separator)
	n, _ := c.digits(2, 2)
	return n
}

func (c *cursor) date(beforeChrist bool) (days int64) {
	year, _ := c.digits(4, 7)
	month, day := c.pairAfter('-'), c.pairAfter('-')
	if beforeChrist {
		year = 1 - year
	}
	midnight := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	if month < 1 || month > 12 || day < 1 || day > 28 && midnight.Day() != day {
		c.fail(errSpelling)
	}
	return midnight.Unix() / (24 * 60 * 60)
}

func (c *cursor) clock() (micros int64) {
	hour, _ := c.digits(2, 2)
	minute, second := c.pairAfter(':'), c.pairAfter(':')
	if hour > 23 || minute > 59 || second > 59 {
		c.fail(errRange)
	}
	fraction := 0
	if len(c.rest) > 0 && c.rest[0] == '.' {
		c.rest = c.rest[1:]
		var count int
		fraction, count = c.digits(1, 6)
		for range 6 - count {
			fraction *= 10
		}
	}
	return int64(hour*3600+minute*60+second)*1_000_000 + int64(fraction)
}

// EachElement calls visit with the elements of an array as PostgreSQL spells it, and with nil for a null.
// An element is valid during its call.
func EachElement(text []byte, visit func(element []byte) error) error {
	if bytes.HasPrefix(text, []byte("{{")) || bytes.HasPrefix(text, []byte("[")) {
		return errDimensions
	}
	rest, isArray := bytes.CutPrefix(text, []byte("{"))
	if !isArray {
		return errSpelling
	}
	if string(rest) == "}" {
		return nil
	}
	for unquoted := []byte{}; ; rest = rest[1:] {
		var element []byte
		if bytes.HasPrefix(rest, []byte(`"`)) {
			unquoted, rest = cutQuoted(unquoted[:0], rest[1:])
			element = unquoted
		} else if end := bytes.IndexAny(rest, ",}"); end > 0 {
			element, rest = rest[:end], rest[end:]
			if string(element) == "NULL" {
				element = nil
			}
		} else {
			return errSpelling
		}
		isLast := string(rest) == "}"
		if !isLast && !bytes.HasPrefix(rest, []byte(",")) {
			return errSpelling
		}
		if err := visit(element); err != nil || isLast {
			return err
		}
	}
}

// cutQuoted appends what comes before the closing quote, and returns what follows it.
func cutQuoted(dst, text []byte) (element, rest []byte) {
	for i := 0; i < len(text); i++ {
		if text[i] == '"' {
			return dst, text[i+1:]
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		dst = append(dst, text[i])
	}
	return dst, nil
}
