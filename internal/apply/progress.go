package apply

import (
	"errors"
	"slices"
	"time"

	"cdc/internal/destination"
)

const progressVersion = 1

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
	Spans       destination.History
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

func originOf(table *destination.Table) origin {
	return origin{table.Source.ID, table.Source.Database, table.Schema, table.Name}
}

// judge finds an event's stream, which is not among p.Streams if the event is its first. It records nothing.
func (p *progress) judge(e *destination.Event) (*stream, destination.Place, destination.Verdict, error) {
	publication, capture, at, err := e.Locate()
	if err != nil {
		return nil, at, destination.Replayed, err
	}
	from := originOf(e.Table)
	index := slices.IndexFunc(p.Streams, func(s *stream) bool {
		return s.Publication == string(publication) && s.Capture == string(capture) && s.origin == from
	})
	if index < 0 {
		return &stream{origin: from, Publication: string(publication), Capture: string(capture), beganInBatch: true}, at, destination.FirstOfAll, nil
	}
	s := p.Streams[index]
	switch found := s.Spans.Judge(e, at); {
	case found != destination.TooEarly:
		return s, at, found, nil
	case e.Streamed && p.copiedAfter(from, at.Commit):
		return s, at, destination.Replayed, nil
	}
	return s, at, destination.Replayed, errNeverApplied
}

// covers reports whether the table has had the event.
func (p *progress) covers(e *destination.Event) bool {
	_, _, found, err := p.judge(e)
	return err == nil && found == destination.Replayed
}

// advance records the event and returns its stream, or returns nil if the table already has it.
func (p *progress) advance(e *destination.Event) (*stream, error) {
	s, at, found, err := p.judge(e)
	if err != nil || found == destination.Replayed {
		return nil, err
	}
	s.Spans.Record(e, at, found)
	if found == destination.FirstOfAll {
		p.Streams = append(p.Streams, s)
	}
	if found == destination.AfterRewind {
		s.rewoundBy = e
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
