package watch

import (
	"bytes"
	"errors"
	"strconv"
	"time"

	"cdc/codec"
	"cdc/internal/sqldb"
)

// The test_decoding plugin sends a line of text for each step:
//
//	BEGIN 741
//	table public.t: INSERT: id[integer]:1 "Note"[text]:'it''s' n[numeric]:null
//	table public.t: UPDATE: old-key: id[integer]:1 new-tuple: id[integer]:2 "Note"[text]:unchanged-toast-datum n[numeric]:1.5
//	table public.t: DELETE: (no-tuple-data)
//	table public.t, public.u: TRUNCATE: (no-flags)
//	COMMIT 741 (at 2026-10-26 10:00:00.123456+00)
//
// A new row has every column. An old one, whether it is a key or whole, leaves out its nulls.

// The lines hold users' rows, so the error does not quote one.
var errMalformed = errors.New("the server's test_decoding plugin sent a line that cdc cannot read")

// field is one column of a row. It borrows from its line.
type field struct {
	name, typeName []byte
	value          codec.Value
}

// change is a line that starts with "table".
type change struct {
	tables    []sqldb.Name // several only for a truncate
	operation codec.Operation
	old, new  []field
	hasOld    bool
	hasNew    bool
}

// scanner takes a line apart. It undoes quoting in place, so a line can be read only once.
type scanner struct {
	rest []byte
	bad  bool
}

func (s *scanner) accept(prefix string) (found bool) {
	if found = len(s.rest) >= len(prefix) && string(s.rest[:len(prefix)]) == prefix; found {
		s.rest = s.rest[len(prefix):]
	}
	return found
}

func (s *scanner) expect(prefix string) {
	if !s.accept(prefix) {
		s.fail()
	}
}

func (s *scanner) fail() { s.rest, s.bad = nil, true }

// until takes all before the first of the stops, or all that is left.
func (s *scanner) until(stops string) (taken []byte) {
	end := bytes.IndexAny(s.rest, stops)
	if end < 0 {
		end = len(s.rest)
	}
	taken, s.rest = s.rest[:end], s.rest[end:]
	return taken
}

// quoted takes text up to its closing quote, inside which that quote is doubled.
func (s *scanner) quoted(quote byte) []byte {
	text := s.rest[:0]
	for {
		end := bytes.IndexByte(s.rest, quote)
		if end < 0 {
			s.fail()
			return nil
		}
		text, s.rest = append(text, s.rest[:end]...), s.rest[end+1:]
		if len(s.rest) == 0 || s.rest[0] != quote {
			return text
		}
		text, s.rest = append(text, quote), s.rest[1:]
	}
}

func (s *scanner) identifier() []byte {
	if s.accept(`"`) {
		return s.quoted('"')
	}
	return s.until(".,:[")
}

// typeName keeps the quotes, as format_type does. A name may hold "]:" only inside them.
func (s *scanner) typeName() (name []byte) {
	inQuotes := false
	for end, char := range s.rest {
		if inQuotes = inQuotes != (char == '"'); !inQuotes && char == ':' && end > 0 && s.rest[end-1] == ']' {
			name, s.rest = s.rest[:end-1], s.rest[end+1:]
			return name
		}
	}
	s.fail()
	return nil
}

// value gives PostgreSQL's own text, from which the plugin departs for booleans and bits.
func (s *scanner) value() codec.Value {
	if s.accept("'") || s.accept("B'") {
		return codec.Value{State: codec.Present, Text: s.quoted('\'')}
	}
	text := s.until(" ")
	switch string(text) {
	case "null":
		return codec.Value{State: codec.Null}
	case "unchanged-toast-datum":
		return codec.Value{State: codec.Unchanged}
	case "true", "false":
		text = text[:1]
	}
	return codec.Value{State: codec.Present, Text: text}
}

// row takes fields up to the end of the line, or past the mark between an old row and a new one.
func (s *scanner) row(into []field) (fields []field, sent bool) {
	if s.accept(" (no-tuple-data)") {
		return into, false
	}
	for len(s.rest) > 0 && !s.accept(" new-tuple:") {
		s.expect(" ")
		name := s.identifier()
		s.expect("[")
		typeName := s.typeName()
		into = append(into, field{name, typeName, s.value()})
	}
	return into, true
}

// parse reads a line into c, whose buffers it uses again.
func (c *change) parse(line []byte) error {
	s := scanner{rest: line}
	*c = change{tables: c.tables[:0], old: c.old[:0], new: c.new[:0]}
	s.expect("table ")
	for more := true; more; more = s.accept(", ") {
		schema := string(s.identifier())
		s.expect(".")
		c.tables = append(c.tables, sqldb.Name{Schema: schema, Table: string(s.identifier())})
	}
	switch {
	case s.accept(": INSERT:"):
		c.operation = codec.Insert
		c.new, c.hasNew = s.row(c.new)
	case s.accept(": UPDATE:"):
		c.operation = codec.Update
		if s.accept(" old-key:") {
			c.old, c.hasOld = s.row(c.old)
		}
		c.new, c.hasNew = s.row(c.new)
	case s.accept(": DELETE:"):
		c.operation = codec.Delete
		c.old, c.hasOld = s.row(c.old)
	case s.accept(": TRUNCATE:"):
		c.operation, s.rest = codec.Truncate, nil
	default:
		s.fail()
	}
	if s.bad || len(s.rest) > 0 {
		return errMalformed
	}
	return nil
}

func parseXID(text []byte) (uint32, error) {
	xid, err := strconv.ParseUint(string(text), 10, 32)
	if err != nil {
		return 0, errMalformed
	}
	return uint32(xid), nil
}

// parseCommitTime returns Unix microseconds. The session's zone is UTC.
func parseCommitTime(line []byte) (int64, error) {
	_, text, _ := bytes.Cut(line, []byte(" (at "))
	at, err := time.Parse("2006-01-02 15:04:05.999999-07)", string(text))
	if err != nil {
		return 0, errMalformed
	}
	return at.UnixMicro(), nil
}
