package txn

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/goccy/go-json"

	"cdc/internal/fault"
	"cdc/journal"
)

const stateVersion = 1

// ID is a table's identity in its engine.
type ID string

// MarshalJSON writes a numeric identity as a number, which is how the first release stores and expects an OID.
func (id ID) MarshalJSON() ([]byte, error) {
	if number, err := strconv.ParseUint(string(id), 10, 32); err == nil && strconv.FormatUint(number, 10) == string(id) {
		return []byte(id), nil
	}
	return json.Marshal(string(id))
}

// UnmarshalJSON reads a number or a string.
func (id *ID) UnmarshalJSON(stored []byte) error {
	if _, err := strconv.ParseUint(string(stored), 10, 32); err == nil {
		*id = ID(stored)
		return nil
	}
	return json.Unmarshal(stored, (*string)(id))
}

// State is what a source must know to go on. It commits with the events, so it is never ahead of them or behind.
// It is written whole, and only after Touch.
type State struct {
	Version int
	Stream  string // names the log that is read, so that the run after a reset can tell whether it is the same one
	Tables  map[ID]*Table
	Copies  []*Copy    `json:",omitempty"` // not nil while any is unfinished
	Filter  *Remembers `json:",omitempty"`

	// These are the Watch's.
	Mirror  bool            `json:",omitempty"`
	Watched map[ID]*Watched `json:",omitempty"`
	Repairs []*Repair       `json:",omitempty"`

	// These three are the engine's.
	Publication string          // the version of the server's choice of tables, as last accepted
	StopAt      uint64          `json:",omitempty"` // where capture stays until a change of that choice is allowed
	Engine      json.RawMessage `json:",omitempty"`

	touched bool
}

// Table is a table that passes the filter.
type Table struct {
	Shape   Shape
	Since   uint64   `json:",omitempty"` // the shape is from the catalog, and says nothing of transactions before this
	Entries []uint32 `json:",omitempty"` // the engine's record of why the server sends the table
	LeftAt  uint64   `json:",omitempty"` // the server no longer sends it, but the log may hold its changes up to here
}

// NewState returns the state with which an epoch begins.
func NewState(stream string) *State {
	return &State{Version: stateVersion, Stream: stream, Tables: map[ID]*Table{}, touched: true}
}

// Touch has the state stored with the next commit.
func (s *State) Touch() { s.touched = true }

// DecodeState reads a stored state.
func DecodeState(stored []byte) (*State, error) {
	var decoded State
	err := json.Unmarshal(stored, &decoded)
	versioned := struct{ Version int }{decoded.Version}
	if err != nil {
		_ = json.Unmarshal(stored, &versioned) // a newer format may give other fields other types
	}
	if versioned.Version > stateVersion {
		return nil, fault.New(fault.Usage, "the listener's state was made by a newer cdc: it has format version %d, and this cdc reads version %d", versioned.Version, stateVersion).
			Hint("upgrade cdc")
	}
	if err == nil {
		err = decoded.check()
	}
	if err != nil {
		return nil, fault.New(fault.Continuity, "%w: the listener's state: %w", journal.ErrDamaged, err)
	}
	return &decoded, nil
}

func (s *State) check() error {
	if s.Version < 1 || s.Tables == nil {
		return fmt.Errorf("it has version %d and %d tables", s.Version, len(s.Tables))
	}
	for id, known := range s.Tables {
		if known == nil {
			return fmt.Errorf("table %s has no shape", id)
		}
	}
	for id, watched := range s.Watched {
		if !watched.isWhole() {
			return fmt.Errorf("table %s has no description", id)
		}
	}
	if slices.ContainsFunc(s.Repairs, func(repair *Repair) bool { return !repair.isWhole() }) {
		return errors.New("a repair has a key of the wrong length")
	}
	for place, progress := range s.Copies {
		if progress == nil {
			return fmt.Errorf("copy %d is empty", place)
		}
		if !progress.keysFit() {
			return fmt.Errorf("copy %d has a key of the wrong length", place)
		}
	}
	return nil
}
