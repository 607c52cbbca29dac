package apply

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"cdc/codec"
	"cdc/internal/batchline"
	"cdc/internal/fault"
)

const progressVersion = 1

// publicationDigits is how much of a streamed EventId's hash depends on source and publication alone.
const publicationDigits = 8

var (
	errNeverApplied = errors.New("it is older than the first event of its stream that the table was given, so it can be neither skipped nor applied in order")
	errCopiedTwice  = errors.New("it starts a new copy of a table without a key, and the destination holds rows that the copy may repeat")
)

// progress is what one table of the destination has been given. It is stored as JSON.
type progress struct {
	Version   int
	UpdatedAt time.Time
	Existed   bool // the table was there at the time, so if it is missing now, its rows went with it
	Streams   []*stream
}

// stream is a sequence of events for one source table that always comes in the same order:
// the changes that one publication sends, or the rows that one capture polls or copies.
type stream struct {
	origin
	Publication string `json:",omitempty"`
	Capture     string `json:",omitempty"` // a capture's unique id, since names repeat
	Spans       []span
	HasRows     bool   // it has written since the table was last emptied
	CopiedAt    uint64 `json:",omitempty"` // the LSN of its latest snapshot

	// These tell of the batch in hand.
	beganInBatch bool             // all that it has brought is in that batch, and so from its capture
	rewoundBy    *batchline.Event // showed that its capture has gone back
	emptiedBy    *batchline.Event // truncated another source table, and took its rows along
}

type origin struct {
	SourceID string `json:"SourceId"`
	Database string
	Schema   string
	Table    string
}

// sameTable passes over a change of server, since an upgrade gives one a new identity.
func (o origin) sameTable(other origin) bool {
	return o.Schema == other.Schema && o.Table == other.Table && (o.Database == other.Database || o.SourceID != other.SourceID)
}

// span is a stretch of applied events. A restored server uses LSNs again at later times, which starts another.
type span struct {
	First, Last place
	Latest      int64 `json:",omitempty"` // the highest stamp, since stamps are not quite in order
}

// place orders the events of a span: by commit LSN and ordinal, or by a capture's event number.
type place struct {
	LSN    uint64 `json:",omitempty"`
	Number uint64
}

func (p place) before(other place) bool {
	return cmp.Or(cmp.Compare(p.LSN, other.LSN), cmp.Compare(p.Number, other.Number)) < 0
}

func originOf(table *batchline.Table) origin {
	return origin{table.Source.ID, table.Source.Database, table.Schema, table.Name}
}

// locate reads from an event the id of its stream and its place there.
func locate(e *batchline.Event) (publication, capture []byte, at place, err error) {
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
func stamp(e *batchline.Event) (n int64) {
	if e.Cursor == nil {
		return e.CommitTime
	}
	text, isTime := bytes.CutPrefix(e.Cursor, []byte(`"`))
	if !isTime {
		whole, _ := leadingDigits(text)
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

// advance records the event and returns its stream, or returns nil if the table already has it.
func (p *progress) advance(e *batchline.Event) (*stream, error) {
	publication, capture, at, err := locate(e)
	if err != nil {
		return nil, err
	}
	from, stamped := originOf(e.Table), stamp(e)
	index := slices.IndexFunc(p.Streams, func(s *stream) bool {
		return s.Publication == string(publication) && s.Capture == string(capture) && s.origin == from
	})
	if index < 0 {
		s := &stream{origin: from, Publication: string(publication), Capture: string(capture), Spans: []span{{at, at, stamped}}, beganInBatch: true}
		p.Streams = append(p.Streams, s)
		return s, nil
	}
	s := p.Streams[index]
	// A capture that is restored from a backup gives its numbers again, to other rows. No replay has a higher cursor than all that was applied.
	if only := &s.Spans[0]; !e.Streamed && only.Latest != 0 && stamped > only.Latest && !only.Last.before(at) && !at.before(only.First) {
		only.Last, only.Latest, s.rewoundBy = at, stamped, e
		return s, nil
	}
	tooEarly := false
	for _, applied := range s.Spans {
		if !applied.Last.before(at) && (!e.Streamed || stamped <= applied.Latest) {
			if tooEarly = at.before(applied.First); !tooEarly {
				return nil, nil
			}
		}
	}
	switch current := &s.Spans[len(s.Spans)-1]; {
	case tooEarly && e.Streamed && p.copiedAfter(from, at.LSN):
		return nil, nil
	case tooEarly:
		return nil, errNeverApplied
	case current.Last.before(at):
		current.Last, current.Latest = at, max(current.Latest, stamped)
	default:
		s.Spans = append(s.Spans, span{at, at, stamped})
	}
	return s, nil
}

// copiedAfter reports whether a snapshot has brought the table past lsn.
func (p *progress) copiedAfter(from origin, lsn uint64) bool {
	return slices.ContainsFunc(p.Streams, func(s *stream) bool { return s.origin == from && s.CopiedAt > lsn })
}

// hasCopy reports whether a snapshot feeds the table, and so brings the rows that it lacks.
func (p *progress) hasCopy() bool {
	return slices.ContainsFunc(p.Streams, func(s *stream) bool { return s.CopiedAt > 0 })
}

// outdated is what an event puts out of date, beyond its own row.
type outdated int

const (
	nothing      outdated = iota
	plannedRows           // what the same batch has brought of its source table
	everyRowHeld          // the whole table
)

// noteRows records whose rows the table holds after a new event of s.
// A second copy of a table without a key, as after a reset, would repeat its rows. It replaces them where
// they are known to be its capture's, and is refused where they may be: another capture may read other rows of that table.
func (p *progress) noteRows(s *stream, e *batchline.Event) (outdated, error) {
	if e.Operation == codec.Truncate {
		for _, each := range p.Streams {
			if each.sameTable(s.origin) {
				each.emptiedBy = nil
			} else if each.HasRows {
				each.emptiedBy = e
			}
			each.HasRows = false
		}
		return everyRowHeld, nil
	}
	hadRows, startsCopy := s.HasRows, e.Snapshot && e.CommitLSN != s.CopiedAt
	if s.HasRows = true; startsCopy {
		s.CopiedAt = e.CommitLSN
	}
	if !startsCopy || e.Key().Exists() {
		return nothing, nil
	}
	for _, other := range p.Streams {
		// A capture outlives its source's identity, which an upgrade changes.
		sameTable := other.origin == s.origin || (other.Capture == s.Capture || other.beganInBatch) && other.sameTable(s.origin)
		switch {
		case other == s:
		case sameTable && other.beganInBatch:
			other.HasRows = false
		case other.HasRows && (sameTable || hadRows):
			return nothing, errCopiedTwice
		}
	}
	if hadRows {
		return everyRowHeld, nil
	}
	return plannedRows, nil
}

// checkMerge refuses to mix tables of one source that only the loss of their schema or letter case gave one name.
func (p *progress) checkMerge(source *batchline.Table) error {
	for _, s := range p.Streams {
		if s.SourceID == source.Source.ID && s.HasRows && (s.Schema != source.Schema || s.Table != source.Name) {
			return fmt.Errorf("its destination already holds the rows of %s", name{s.Schema, s.Table})
		}
	}
	return nil
}
