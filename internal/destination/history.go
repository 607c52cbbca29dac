package destination

import (
	"bytes"
	"cmp"
	"strconv"

	"cdc/internal/fault"
)

// publicationDigits is how much of a streamed EventId's hash depends on source and publication alone.
const publicationDigits = 8

// Place orders the events of a stretch: by commit and ordinal, or by a capture's event number.
type Place struct {
	Commit uint64 `json:"LSN,omitempty"` // whatever the source counts its commits by: PostgreSQL's LSN, MySQL's number of transactions
	Number uint64
}

func (p Place) before(other Place) bool {
	return cmp.Or(cmp.Compare(p.Commit, other.Commit), cmp.Compare(p.Number, other.Number)) < 0
}

// Locate reads from an event the id of its stream and its place there.
// A stream always comes in the same order: the changes that one publication sends, or the rows that one capture polls or copies.
func (e *Event) Locate() (publication, capture []byte, at Place, err error) {
	head, rest, _ := bytes.Cut(e.ID, []byte("-"))
	if e.Streamed {
		if hash, _, ok := bytes.Cut(rest, []byte("-")); ok && len(hash) >= publicationDigits {
			return hash[:publicationDigits], nil, Place{e.CommitLSN, e.Ordinal}, nil
		}
	} else if number, err := strconv.ParseUint(string(rest), 10, 64); err == nil && len(head) > 0 {
		return nil, head, Place{Number: number}, nil
	}
	return nil, nil, Place{}, fault.New(fault.Refused, "its EventId is not one that cdc gives").Hint("leave EventId as it is: it tells a replay from a new event")
}

// stamp is an event's commit time, or for a polled row a number that grows with its cursor. It is zero if there is neither.
func (e *Event) stamp() (n int64) {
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

// History is what a destination has stored of one table's events in one stream. Destinations keep it as JSON.
type History []Stretch

// Stretch is a run of stored events. A restored server uses positions again at later times, which starts another.
type Stretch struct {
	First, Last Place
	Latest      int64 `json:",omitempty"` // the highest stamp, since stamps are not quite in order
}

// Verdict is how an event stands to a history.
type Verdict int

// The verdicts.
const (
	Replayed     Verdict = iota
	FirstOfAll           // of its stream
	Next                 // it comes after the latest stretch
	AfterRestore         // it starts a stretch: the server gives its positions again
	AfterRewind          // the capture gives its numbers again
	TooEarly             // it is older than the first event that was stored, so it is no replay, and out of order
)

// Judge tells a replay from a new event. at is the event's place.
func (h History) Judge(e *Event, at Place) Verdict {
	if len(h) == 0 {
		return FirstOfAll
	}
	stamped := e.stamp()
	// A capture that is restored from a backup gives its numbers again, to other rows. No replay has a higher cursor than all that was stored.
	if only := &h[0]; !e.Streamed && only.Latest != 0 && stamped > only.Latest && !only.Last.before(at) && !at.before(only.First) {
		return AfterRewind
	}
	tooEarly := false
	for _, stored := range h {
		if stored.Last.before(at) || e.Streamed && stamped > stored.Latest {
			continue
		}
		if !at.before(stored.First) {
			return Replayed
		}
		tooEarly = true
	}
	switch {
	case tooEarly:
		return TooEarly
	case h[len(h)-1].Last.before(at):
		return Next
	}
	return AfterRestore
}

// Record adds an event that was judged to be new.
func (h *History) Record(e *Event, at Place, found Verdict) {
	switch stamped := e.stamp(); found {
	case FirstOfAll, AfterRestore:
		*h = append(*h, Stretch{at, at, stamped})
	case Next:
		current := &(*h)[len(*h)-1]
		current.Last, current.Latest = at, max(current.Latest, stamped)
	case AfterRewind:
		(*h)[0].Last, (*h)[0].Latest = at, stamped
	case Replayed, TooEarly:
	}
}
