package listen

import (
	"fmt"
	"slices"

	"github.com/goccy/go-json"

	"cdc/internal/fault"
	"cdc/journal"
)

const stateVersion = 1

// state commits with the events, so it is never ahead of them or behind.
type state struct {
	Version     int
	Stream      string // the server, database, slot and publication
	Publication string // its version, as last accepted
	Tables      map[uint32]*knownTable
	Copies      []*tableCopy `json:",omitempty"` // while a snapshot is unfinished
	StopAt      uint64       `json:",omitempty"` // where capture stays until a change of the publication is allowed
}

// knownTable is a table that passes the filter.
type knownTable struct {
	Shape   shape
	Since   uint64   `json:",omitempty"` // a shape from the catalog says nothing of transactions before this
	Entries []uint32 `json:",omitempty"`
	LeftAt  uint64   `json:",omitempty"` // it is no longer published, but the slot may hold its changes up to here
}

// tableCopy is the progress of one table's snapshot.
type tableCopy struct {
	OID            uint32
	Schema, Name   string
	Started, Done  bool
	Rows, Expected int64
	OrderBy        []string   `json:",omitempty"`
	KeyIndex       uint32     `json:",omitempty"`
	After          [][]byte   `json:",omitempty"` // the key of the last row copied
	Again          [][][]byte `json:",omitempty"` // keys that a row took without all its values, perhaps from the uncopied range
}

func decodeState(stored []byte) (*state, error) {
	var decoded state
	err := json.Unmarshal(stored, &decoded)
	if decoded.Version > stateVersion {
		return nil, fault.New(fault.Usage, "the listener's state has format version %d, and this cdc reads version %d", decoded.Version, stateVersion).Hint("upgrade cdc")
	}
	if err == nil {
		err = decoded.check()
	}
	if err != nil {
		return nil, fault.New(fault.Continuity, "%w: the listener's state: %w", journal.ErrDamaged, err)
	}
	return &decoded, nil
}

func (s *state) check() error {
	if s.Version != stateVersion || s.Tables == nil {
		return fmt.Errorf("it has version %d and %d tables", s.Version, len(s.Tables))
	}
	for oid, known := range s.Tables {
		if known == nil {
			return fmt.Errorf("table %d has no shape", oid)
		}
	}
	for place, progress := range s.Copies {
		if progress == nil {
			return fmt.Errorf("copy %d is empty", place)
		}
		misfits := func(key [][]byte) bool { return len(key) != len(progress.OrderBy) }
		if progress.After != nil && misfits(progress.After) || slices.ContainsFunc(progress.Again, misfits) {
			return fmt.Errorf("copy %d has a key of the wrong length", place)
		}
	}
	return nil
}

func (s *state) copyOf(oid uint32) *tableCopy {
	for _, progress := range s.Copies {
		if progress.OID == oid {
			return progress
		}
	}
	return nil
}
