package poll

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/goccy/go-json"

	"cdc/internal/capture"
	"cdc/internal/fault"
)

const stateVersion = 1

// state is what a poll stores with each commit.
type state struct {
	Basis      string // see shape.basis
	Keys       string // see shape.keySpelling
	Signature  uint64 // see shape.signature
	Storage    string // see shape.storage
	PrimaryKey bool   // the key is the table's primary key
	Filtered   bool   `json:",omitempty"` // see shape.filtered

	Ledger   stamp
	Complete bool   // the ledger keeps every row, for --reconcile
	Salt     uint64 // part of every fingerprint; a new one sends every row again
	Slots    uint64 // how many the ledger has given out

	Copy    *copyPlan `json:",omitempty"`
	Floor   position
	Spans   []*span // from the floor to the head
	Filling uint64  // the number of the span that takes new rows
	Head    position
	Given   bool   // the head is that of --from, and no row has reached it
	Shown   []byte // the head as the output spells it
	Ahead   ahead

	Landmarks    []landmark // the rows just below the head, oldest first
	TopKey       position
	ReconciledAt time.Time
}

// copyPlan is a copy that is not finished.
type copyPlan struct {
	After, Through position // keys
	Recent         position // a row with a higher cursor than this gets an entry in the ledger; nil for every row
	Snapshot       bool
	Again          bool // the ledger may know some rows, or lack some
	Rows, Expected int64
}

// span is a stretch of the cursor's order in which late rows may still appear. It starts where the one before it ends.
type span struct {
	Number   uint64
	Top      position
	Copied   bool // it is the bulk of a copy: every row up to Top's cursor, known to the ledger only by chunks
	OpenedAt time.Time
	SeenAt   time.Time // when Top was read
	ListedAt time.Time // when its writers were listed; zero before that
	Writers  []writer  `json:",omitempty"`
	Reread   bool      // it was read again while it could not settle
	WarnedAt time.Time
}

// writer is an open transaction of the source.
type writer struct {
	capture.OpenTransaction
	ID       string
	Prepared bool
}

// ahead tracks the rows above the ceiling.
type ahead struct {
	Top    position
	Many   bool
	ReadAt time.Time
}

// landmark is a delivered row by which to tell that the table has gone back.
type landmark struct {
	At          position
	Fingerprint uint64 // zero if the table's columns have changed since
}

// encode returns a version byte and a line of JSON. In a commit, the ledger's changes follow.
func (s *state) encode() ([]byte, error) {
	text, err := json.Marshal(s)
	return slices.Concat([]byte{stateVersion}, text, []byte{'\n'}), err
}

func decodeState(blob []byte) (s *state, changes []byte, err error) {
	if len(blob) == 0 {
		return nil, nil, errors.New("it is empty")
	}
	text, changes, found := bytes.Cut(blob[1:], []byte{'\n'})
	if !found || !json.Valid(text) {
		return nil, nil, errors.New("it is not JSON")
	}
	if blob[0] > stateVersion {
		return nil, nil, fault.New(fault.Usage, "the capture's position has format version %d, and this cdc reads version %d", blob[0], stateVersion).Hint("upgrade cdc")
	}
	s = &state{}
	if err := json.Unmarshal(text, s); err != nil {
		return nil, nil, fmt.Errorf("it is malformed: %w", err)
	}
	if s.Basis == "" || slices.Contains(s.Spans, nil) {
		return nil, nil, errors.New("a field is missing")
	}
	return s, changes, nil
}

// fits reports whether every position has a length that the shape's orders allow.
func (s *state) fits(shape *shape) bool {
	within := func(order []term, places ...position) bool {
		return !slices.ContainsFunc(places, func(place position) bool { return place != nil && (len(place) == 0 || len(place) > len(order)) })
	}
	fits := within(shape.byCursor, s.Floor, s.Head, s.Ahead.Top) && within(shape.byKey, s.TopKey) && (s.Head != nil || len(s.Spans) == 0 && s.Floor == nil)
	if s.Copy != nil {
		fits = fits && within(shape.byKey, s.Copy.After, s.Copy.Through) && within(shape.byCursor, s.Copy.Recent)
	}
	for _, span := range s.Spans {
		fits = fits && span.Top != nil && within(shape.byCursor, span.Top)
	}
	for _, mark := range s.Landmarks {
		fits = fits && shape.hasCursor() && len(mark.At) == len(shape.byCursor)
	}
	return fits
}
