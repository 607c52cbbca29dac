package pgoutput

import (
	"slices"
	"strings"

	"cdc/codec"
	"cdc/internal/pg"
)

// Prefixes choose among the messages of pg_logical_emit_message. Each is a whole prefix, a list of them with commas, or * for all.
type Prefixes []string

// NewPrefixes reads the values of --messages. A prefix may hold a comma, so a value with one is taken both ways.
func NewPrefixes(values []string) Prefixes {
	prefixes := slices.Clone(values)
	for _, value := range values {
		for part := range strings.SplitSeq(value, ",") {
			if part = strings.TrimSpace(part); part != "" {
				prefixes = append(prefixes, part)
			}
		}
	}
	return prefixes
}

// Has reports whether the messages with that prefix are wanted.
func (p Prefixes) Has(prefix string) bool {
	return slices.Contains(p, prefix) || slices.Contains(p, "*")
}

// noTable is the table of every message.
var noTable = &Table{Output: &codec.Table{}}

// logical reads the fields of a message of pg_logical_emit_message. Its LSN is where its record ends.
func (m *message) logical() (read codec.LogicalMessage, lsn uint64) {
	read.Transactional, lsn, read.Prefix = m.byte()&1 != 0, m.uint64(), m.string()
	read.Content = m.take(m.uint32())
	return read, lsn
}

// decodeLogical makes an event of a message that is wanted.
//
// One that is not transactional comes between transactions, and is made a transaction of its own. That ends where the
// message's record ends, and commits inside the record. So it sorts among the others, and is known when it is sent again.
func (r *Reader) decodeLogical(in *message) (Step, error) {
	var lsn uint64
	r.logical, lsn = in.logical()
	switch {
	case in.bad || r.logical.Transactional != r.InTransaction:
		return Nothing, ErrMalformed
	case !r.Prefixes.Has(r.logical.Prefix):
		return Nothing, nil
	}
	r.Table, r.Event = noTable, codec.Event{Table: noTable.Output, Operation: codec.Message, LSN: lsn, Message: &r.logical}
	if r.InTransaction {
		return Event, nil
	}
	r.Begin, r.InTransaction, r.owed = pg.Begin{CommitLSN: lsn - 1, CommitTime: -pg.EpochMicros}, true, Event
	return Begin, nil
}

// nextOwed takes the steps that follow the Begin of a message that is not transactional.
func (r *Reader) nextOwed() Step {
	if r.owed == Event {
		r.owed = Commit
		return Event
	}
	r.LSN, r.InTransaction, r.owed = r.Event.LSN, false, Nothing
	return Commit
}
