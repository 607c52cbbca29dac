package capture

import (
	"errors"

	"cdc/internal/mask"
	"cdc/journal"
)

// Covered is what a capture sends of one table: what a copy of it should hold. Names are the source's, as they are now.
type Covered struct {
	Schema  string
	Table   string
	Columns []string // those that events carry
	Key     []string // empty for a table without a key
	Filter  string   // a condition in SQL that a row must meet; may be empty
	Only    bool     // the tables that inherit from it have events of their own

	Masked []string // columns that events carry masked; only cdc verify sets it, as it takes them out of Columns

	SoftDelete string                 // the column that marks a row as deleted; may be empty
	IsDeleted  func(text []byte) bool `json:"-"` // judges that column's text, which is nil for a null

	// LeftOut, if not empty, says why the capture cannot follow a table that it is meant to. Only the name is then set.
	LeftOut string
}

// SourceState returns the source's state as of its last commit, or nil. Any process may call it.
func (c *Capture) SourceState() ([]byte, error) {
	stored, err := c.storedState()
	if err != nil || !mask.IsSealed(stored) {
		return stored, err
	}
	masks, err := c.ReadMasks()
	if err != nil {
		return nil, err
	}
	return unsealState(masks, stored)
}

func (c *Capture) storedState() ([]byte, error) {
	// A running source overwrites a state two commits later, which looks like damage. Real damage stays as the head does.
	for {
		head, err := c.Journal.Head()
		if err != nil {
			return nil, err
		}
		state, err := c.Journal.State(head)
		if !errors.Is(err, journal.ErrDamaged) {
			return state, err
		}
		again, headErr := c.Journal.Head()
		if headErr != nil || again.End == head.End && again.Position == head.Position {
			return c.Journal.State(again)
		}
	}
}
