package mysql

import (
	"fmt"
	"slices"

	"github.com/goccy/go-json"

	"cdc/internal/binlog"
	"cdc/internal/catalog"
	"cdc/internal/fault"
	"cdc/internal/scan"
	"cdc/internal/schema"
	"cdc/journal"
	"cdc/listen/internal/txn"
)

// state is this engine's part of what commits with the events.
type state struct {
	Base     binlog.Position // what the mark's position is packed against
	Began    binlog.Position // where the epoch began
	Forgiven binlog.Position // a reset has accepted the loss of what cannot be read up to here
	XA       binlog.XA

	Mirror   bool     `json:",omitempty"`
	Opening  opening  `json:",omitempty"`
	Names    names    // that the filters have matched
	Tables   []*table // those that pass them
	Numbered int      // how many identities tables have been given
	Cascades []binlog.Cascade
}

// opening says what becomes of the tables that the first look of an epoch finds.
type opening string

const (
	opened       opening = ""         // that look is over
	withoutCopy  opening = "changes"  // only their changes are sent
	withSnapshot opening = "snapshot" // they are copied
	withResync   opening = "resync"   // they are copied, and the consumer may have older rows of them
)

// table is a captured table as it is at the log's position.
type table struct {
	Look       *catalog.Table // with every column; Look.Name is its name
	Definition binlog.Definition
	Numbered   int      // how many identities its columns have been given
	Excluded   []string `json:",omitempty"` // these follow renames

	Unsettled bool  `json:",omitempty"` // Look has not been compared with the catalog since a statement changed it
	Borrowed  []int `json:",omitempty"` // the columns whose types are from a catalog that may have been ahead of the log

	Sent *catalog.Table `json:",omitempty"` // without the excluded columns, as the consumer's rows were last known to be right
	Met  *txn.Shape     `json:",omitempty"` // that of the last row, for --allow; not for a mirror

	Copy   *tableCopy       `json:",omitempty"`
	Stale  string           `json:",omitempty"` // why a capture that is no mirror needs a copy
	ReadAt *binlog.Position `json:",omitempty"` // rows were sent that were read ahead of the log, no later than this

	statements int // that have touched it; whoever reads ahead compares this before and after
	defaults   defaults
}

// tableCopy is a copy that is due or under way.
type tableCopy struct {
	Reason    string `json:",omitempty"` // empty for a first copy
	Holds     bool   `json:",omitempty"` // the table's changes are dropped until it begins
	Truncates bool   `json:",omitempty"` // a truncate event leads it
	Begun     bool   `json:",omitempty"`

	// These two are the Sequence of a transaction that set off a cascade, or zero.
	Cause uint64 `json:",omitempty"` // the first that calls for this copy
	Again uint64 `json:",omitempty"` // the first since it began, which calls for another

	After, UpTo    scan.Position `json:",omitempty"` // the last key copied, and the highest at the beginning
	Sorting        string        `json:",omitempty"` // what those two mean
	Rows, Expected int64
}

func (t *table) name() schema.Name { return t.Look.Name }

func (t *table) held() bool { return t.Copy != nil && t.Copy.Holds }

// decodeState reads both parts of a stored state. They are nil if there is none.
func decodeState(stored []byte) (*txn.State, *state, error) {
	if stored == nil {
		return nil, nil, nil
	}
	shared, err := txn.DecodeState(stored)
	if err != nil {
		return nil, nil, err
	}
	own := &state{}
	err = json.Unmarshal(shared.Engine, own)
	if err == nil && slices.ContainsFunc(own.Tables, func(t *table) bool { return t == nil || t.Look == nil }) {
		err = fmt.Errorf("one of its %d tables has no description", len(own.Tables))
	}
	if err != nil {
		return nil, nil, damaged(err)
	}
	return shared, own, nil
}

func damaged(cause error) error {
	return fault.New(fault.Continuity, "%w: the listener's state: %w", journal.ErrDamaged, cause)
}
