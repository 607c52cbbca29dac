package apply

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strconv"
	"time"

	"cdc/internal/destination"
	"cdc/internal/fault"
)

const progressVersion = 1

// publicationDigits is how much of a streamed EventId's hash depends on source and publication alone.
const publicationDigits = 8

var errNeverApplied = errors.New("it is older than the first event of its stream that the table was given, so it can be neither skipped nor applied in order")

// progress is what one table of the destination has been given. It is stored as JSON.
type progress struct {
	Version   int
	UpdatedAt time.Time
	Existed   bool // the table was there at the time, so if it is missing now, its rows went with it
	Streams   []*stream

	Revision string `json:",omitempty"` // changes with the table's definition, and so tells another process to read that again

	// Progress stays with a name, since a replay brings the old events under the old name. These say where the name's table went.
	Parked  []name    `json:",omitempty"` // tables that had to make way, and wait for their own schema event
	MovedTo *name     `json:",omitempty"`
	MovedAt time.Time `json:",omitzero"`

	SequencesDue bool             `json:",omitempty"` // rows have come since the table's sequences were set
	Sequences    map[string]int64 `json:",omitempty"` // the value that each of the source's had then
}

func (p *progress) wellFormed() bool {
	return p.Version == progressVersion && !slices.ContainsFunc(p.Streams, func(s *stream) bool { return s == nil || len(s.Spans) == 0 })
}

// stream is a sequence of events for one source table that always comes in the same order:
// the changes that one publication sends, or the rows that one capture polls or copies.
type stream struct {
	origin
	Publication string `json:",omitempty"`
	Capture     string `json:",omitempty"` // a capture's unique id, since names repeat
	Spans       []span
	HasRows     bool   // it has written since the table was last emptied
	Described   bool   `json:",omitempty"` // a schema event has claimed the table for its source table
	CopiedAt    uint64 `json:",omitempty"` // the position of its latest snapshot

	// These tell of the batch in hand.
	beganInBatch bool               // all that it has brought is in that batch, and so from its capture
	rewoundBy    *destination.Event // showed that its capture has gone back
	emptiedBy    *destination.Event // truncated another source table, and took its rows along
}

type origin struct {
	SourceID string `json:"SourceId"`
	Database string
	Schema   string
	Table    string
}

func (o origin) name() name { return name{Schema: o.Schema, Name: o.Table} }

// sameTable passes over a change of server, since an upgrade gives one a new identity.
func (o origin) sameTable(other origin) bool {
	return o.Schema == other.Schema && o.Table == other.Table && (o.Database == other.Database || o.SourceID != other.SourceID)
}

// span is a stretch of applied events. A restored server uses positions again at later times, which starts another.
type span struct {
	First, Last place
	Latest      int64 `json:",omitempty"` // the highest stamp, since stamps are not quite in order
}

// place orders the events of a span: by commit and ordinal, or by a capture's event number.
type place struct {
	Commit uint64 `json:"LSN,omitempty"` // whatever the source counts its commits by: PostgreSQL's LSN, MySQL's number of transactions
	Number uint64
}

func (p place) before(other place) bool {
	return cmp.Or(cmp.Compare(p.Commit, other.Commit), cmp.Compare(p.Number, other.Number)) < 0
}

func originOf(table *destination.Table) origin {
	return origin{table.Source.ID, table.Source.Database, table.Schema, table.Name}
}

// locate reads from an event the id of its stream and its place there.
func locate(e *destination.Event) (publication, capture []byte, at place, err error) {
	head, rest, _ := bytes.Cut(e.ID, []byte("-"))
	if e.Streamed {
		if hash, _, ok := bytes.Cut(rest, []byte("-")); ok && len(hash) >= publicationDigits {
			return hash[:publicationDigits], nil, place{e.CommitLSN, e.Ordinal}, nil
		}
	} else if number, err := strconv.ParseUint(string(rest), 10, 64); err == nil && len(head) > 0 {
		return nil, head, place{Number: number}, nil
	}
	return nil, nil, place{}, fault.New(fault.Refused, "its EventId is not one that cdc gives").Hint("leave EventId as it is: it tells a replay from a new event")
}

// stamp is an event's commit time, or for a polled row a number that grows with its cursor. It is zero if there is neither.
func stamp(e *destination.Event) (n int64) {
	if e.Cursor == nil {
		return e.CommitTime
	}
	text, isTime := bytes.CutPrefix(e.Cursor, []byte(`"`))
	if !isTime {
		whole := text[:len(text)-len(bytes.TrimLeft(text, "0123456789"))]
		n, _ = strconv.ParseInt(string(whole), 10, 64)
		return n
	}
	for range 18 { // as many digits as fit: a time's reach to a tenth of a millisecond
		for len(text) > 0 && text[0]-'0' > 9 {
			text = text[1:]
		}
		if n *= 10; len(text) > 0 {
			n, text = n+int64(text[0]-'0'), text[1:]
		}
	}
	return n
}

// verdict is how an event stands to what its stream has brought.
type verdict int

const (
	replayed     verdict = iota
	firstOfAll           // of its stream
	next                 // it comes after the latest span
	afterRestore         // it starts a span: the server gives its positions again
	afterRewind          // the capture gives its numbers again
)

// judge finds an event's stream, which is not among p.Streams if the event is its first. It records nothing.
func (p *progress) judge(e *destination.Event) (*stream, place, verdict, error) {
	publication, capture, at, err := locate(e)
	if err != nil {
		return nil, at, replayed, err
	}
	from, stamped := originOf(e.Table), stamp(e)
	index := slices.IndexFunc(p.Streams, func(s *stream) bool {
		return s.Publication == string(publication) && s.Capture == string(capture) && s.origin == from
	})
	if index < 0 {
		return &stream{origin: from, Publication: string(publication), Capture: string(capture), beganInBatch: true}, at, firstOfAll, nil
	}
	s := p.Streams[index]
	// A capture that is restored from a backup gives its numbers again, to other rows. No replay has a higher cursor than all that was applied.
	if only := &s.Spans[0]; !e.Streamed && only.Latest != 0 && stamped > only.Latest && !only.Last.before(at) && !at.before(only.First) {
		return s, at, afterRewind, nil
	}
	tooEarly := false
	for _, applied := range s.Spans {
		if applied.Last.before(at) || e.Streamed && stamped > applied.Latest {
			continue
		}
		if !at.before(applied.First) {
			return s, at, replayed, nil
		}
		tooEarly = true
	}
	switch {
	case tooEarly && e.Streamed && p.copiedAfter(from, at.Commit):
		return s, at, replayed, nil
	case tooEarly:
		return s, at, replayed, errNeverApplied
	case s.Spans[len(s.Spans)-1].Last.before(at):
		return s, at, next, nil
	}
	return s, at, afterRestore, nil
}

// covers reports whether the table has had the event.
func (p *progress) covers(e *destination.Event) bool {
	_, _, found, err := p.judge(e)
	return err == nil && found == replayed
}

// advance records the event and returns its stream, or returns nil if the table already has it.
func (p *progress) advance(e *destination.Event) (*stream, error) {
	s, at, found, err := p.judge(e)
	if err != nil || found == replayed {
		return nil, err
	}
	switch stamped := stamp(e); found {
	case firstOfAll:
		s.Spans = []span{{at, at, stamped}}
		p.Streams = append(p.Streams, s)
	case next:
		current := &s.Spans[len(s.Spans)-1]
		current.Last, current.Latest = at, max(current.Latest, stamped)
	case afterRestore:
		s.Spans = append(s.Spans, span{at, at, stamped})
	case afterRewind:
		s.Spans[0].Last, s.Spans[0].Latest, s.rewoundBy = at, stamped, e
	}
	return s, nil
}

// copiedAfter reports whether a snapshot has brought the table past a commit.
func (p *progress) copiedAfter(from origin, commit uint64) bool {
	return slices.ContainsFunc(p.Streams, func(s *stream) bool { return s.origin == from && s.CopiedAt > commit })
}

// hasCopy reports whether a snapshot feeds the table, and so brings the rows that it lacks.
func (p *progress) hasCopy() bool {
	return slices.ContainsFunc(p.Streams, func(s *stream) bool { return s.CopiedAt > 0 })
}
