package poll

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/goccy/go-json"

	"cdc/internal/capture"
	"cdc/internal/catalog"
	"cdc/internal/fault"
	"cdc/internal/scan"
	"cdc/internal/sqldb"
	"cdc/poll/internal/ledger"
	"cdc/poll/internal/window"
)

// What a poll stores with each commit is a version byte, a line of JSON, and the ledger's changes.
const (
	// oneTableVersion has the header and the table's state in that line.
	oneTableVersion = 1
	// manyTablesVersion has the header alone. Each table's state is the record of its book in the ledger,
	// so a commit writes only those that have changed.
	manyTablesVersion = 2
)

// header is what is stored of the capture as a whole.
type header struct {
	Ledger  ledger.Stamp
	Books   uint64         `json:",omitempty"` // the highest number given to a book
	Paused  uint64         `json:",omitempty"` // one more than the book of the table that last filled the backlog
	Guarded []guardedTable `json:",omitempty"`
}

// state is what is stored of one table.
type state struct {
	Book uint64 `json:",omitempty"` // its part of the ledger

	Basis      string // see shape.basis; empty for a table that is new
	Keys       string // see shape.keySpelling
	Signature  uint64 // see shape.signature
	Storage    string // see look.storage
	PrimaryKey bool   // the key is the table's primary key
	Filtered   bool   `json:",omitempty"` // see look.filtered
	Inherited  bool   `json:",omitempty"` // see shape.inherited

	Look    *catalog.Table `json:",omitempty"` // the table as the rows that were sent have it
	Version string         `json:",omitempty"` // see facts.version; Look is of that version
	Stale   string         `json:",omitempty"` // why rows may have changed unseen, until a copy or a reconcile
	Absent  bool           `json:",omitempty"` // the table is gone or left out, and the user has been told
	Mirror  *mirrored      `json:",omitempty"`

	// These wait for the table to be readable.
	Reset  capture.Restart `json:",omitempty"` // how cdc reset has it begin again
	Wanted string          `json:",omitempty"` // why a copy was asked for

	Complete bool   // the ledger keeps every row, for reconciling
	Salt     uint64 // part of every fingerprint; a new one sends every row again
	Slots    uint64 // how many the ledger has given out

	Owed *copyOrder `json:",omitempty"`
	Copy *copyPlan  `json:",omitempty"`

	window.Window
	Shown        []byte // the head as the output spells it
	Ahead        ahead
	Landmarks    []landmark    // the rows just below the head, oldest first
	TopKey       scan.Position // the highest key at the last poll
	ReconciledAt time.Time
}

// mirrored is what only a mirror stores of a table.
type mirrored struct {
	Announced bool           `json:",omitempty"` // the last notice was a schema event that promises a copy
	OldValues map[int]string `json:",omitempty"` // by column identity: what a schema event gave to the rows that were there
	Digest    digest         // of a table without a key, as it was last copied
}

// copyOrder is a copy that is due.
type copyOrder struct {
	Snapshot bool   // its rows are marked as copied
	Again    bool   // the ledger may know some rows, or lack some
	Reason   string `json:",omitempty"` // empty for a first copy
}

// copyPlan is a copy that is not finished.
type copyPlan struct {
	copyOrder
	After, Through scan.Position // keys
	Recent         scan.Position // a row with a higher cursor than this gets an entry in the ledger; nil for every row
	Rows, Expected int64
	Bracketed      bool `json:",omitempty"` // a copy-begin has gone out, and a copy-end must
	Outdated       bool `json:",omitempty"` // the table went stale after the copy began
}

// ahead tracks the rows above the ceiling.
type ahead struct {
	Top    scan.Position
	Many   bool
	ReadAt time.Time
}

// landmark is a delivered row by which to tell that the table has gone back.
type landmark struct {
	At          scan.Position
	Fingerprint uint64 // zero if the table's columns have changed since
}

// stored is the journal's copy of all that.
type stored struct {
	header
	only *state // in the version for one table
}

// oneTableLine has the fields of both side by side.
type oneTableLine struct {
	header
	state
}

func (s stored) encode() ([]byte, error) {
	if s.only == nil {
		text, err := json.Marshal(s.header)
		return slices.Concat([]byte{manyTablesVersion}, text, []byte{'\n'}), err
	}
	text, err := json.Marshal(&oneTableLine{s.header, *s.only})
	return slices.Concat([]byte{oneTableVersion}, text, []byte{'\n'}), err
}

func decodeStored(blob []byte) (s stored, changes []byte, err error) {
	if len(blob) == 0 {
		return s, nil, errors.New("it is empty")
	}
	text, changes, found := bytes.Cut(blob[1:], []byte{'\n'})
	if !found || !json.Valid(text) {
		return s, nil, errors.New("it is not JSON")
	}
	if blob[0] > manyTablesVersion {
		return s, nil, fault.New(fault.Usage, "the capture's position was made by a newer cdc: it has format version %d, and this cdc reads up to version %d",
			blob[0], manyTablesVersion).Hint("upgrade cdc")
	}
	if err := json.Unmarshal(text, &s.header); err != nil {
		return stored{}, nil, fmt.Errorf("it is malformed: %w", err)
	}
	if blob[0] != manyTablesVersion {
		s.only, err = decodeState(text)
	}
	return s, changes, err
}

func decodeState(text []byte) (*state, error) {
	s := &state{}
	if err := json.Unmarshal(text, s); err != nil {
		return nil, fmt.Errorf("it is malformed: %w", err)
	}
	if s.Basis == "" || slices.Contains(s.Spans, nil) {
		return nil, errors.New("a field is missing")
	}
	return s, nil
}

// fits reports whether every position has a length that the table's orders allow.
func (s *state) fits(table *scan.Table) bool {
	byCursor, byKey := len(table.ByCursor), len(table.ByKey)
	if s.Copy != nil && (!window.Within(byKey, s.Copy.After, s.Copy.Through) || !window.Within(byCursor, s.Copy.Recent)) {
		return false
	}
	isMisplaced := func(mark landmark) bool { return byCursor == 0 || len(mark.At) != byCursor }
	return s.Fits(byCursor) && window.Within(byCursor, s.Ahead.Top) && window.Within(byKey, s.TopKey) && !slices.ContainsFunc(s.Landmarks, isMisplaced)
}

// name is empty in a state that the first release stored.
func (s *state) name() sqldb.Name {
	if s.Look == nil {
		return sqldb.Name{}
	}
	return sqldb.Name{Schema: s.Look.Name.Schema, Table: s.Look.Name.Name}
}

// phase is what a table is doing.
type phase int

const (
	planning  phase = iota // a copy is due, and its bounds have yet to be read
	copying                // its rows go out in key order
	following              // by its cursor, by reconciling, or both
)

func (s *state) phase() phase {
	switch {
	case s.Owed != nil:
		return planning
	case s.Copy != nil:
		return copying
	}
	return following
}
