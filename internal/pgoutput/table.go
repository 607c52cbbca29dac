package pgoutput

import (
	"slices"

	"cdc/codec"
	"cdc/internal/catalog"
	"cdc/internal/sqldb"
)

// Relation is a table as the server describes it in the stream.
type Relation struct {
	OID          uint32
	Schema, Name string
	Columns      []Column
	Key          []string // of the replica identity, in the order of the columns; empty under FULL, or without one
	Full         bool     // the replica identity is the whole row
	Identity     byte     // its kind, as pg_class has it; zero unless the stream has described the table

	Fresh bool   // the server has described it anew since its last change, as it does after any ALTER
	Part  uint32 // the partition that was described with it; else zero

	// An old row has the tag of the root's replica identity, and the content of the partition's.
	padded, whole bool
	keyDueAfter   uint32 // the catalog has a key for the transactions after this one
}

// Column is a column as the server describes it in the stream.
type Column struct {
	Name     string
	TypeID   uint32
	Modifier int32
}

// Table is a relation made ready for rows.
type Table struct {
	Relation Relation
	Identity string       // its OID, as a catalog.Table spells it
	Output   *codec.Table // nil if its changes are dropped
	Enums    []Enum       // to check in each row, for a reader that cares
	Nested   []uint32     // likewise, the types that may change without a word from the stream

	kept       []bool // for each column that the server sends
	money      []int  // the columns of Output that must be respelt
	moneyScale sqldb.MoneyScale
}

// Enum is a column of Output, with the labels that its type is known to have.
type Enum struct {
	Column int
	Labels *catalog.Labels
}

// KnowsLabels reports whether a new row, which may be nil, holds only known labels.
func (t *Table) KnowsLabels(row []codec.Value) bool {
	for _, enum := range t.Enums {
		if row != nil && row[enum.Column].State == codec.Present && !enum.Labels.Knows(row[enum.Column].Text) {
			return false
		}
	}
	return true
}

// Dropped returns a table whose changes are passed over.
func Dropped(described Relation) *Table { return &Table{Relation: described} }

// Respell turns a row of the session's texts into that of an event.
func (t *Table) Respell(row []codec.Value) {
	for _, column := range t.money {
		if row[column].State == codec.Present {
			row[column].Text = t.moneyScale.AppendSpelling(nil, row[column].Text)
		}
	}
}

// SessionText is the reverse of Respell, for one value of a column of Output.
func (t *Table) SessionText(column int, text []byte) ([]byte, error) {
	if !slices.Contains(t.money, column) {
		return text, nil
	}
	session, err := t.moneyScale.SessionText(string(text))
	return []byte(session), err
}

// readOldRow reports whether only an old row's key means anything. The server pads what it has not logged with nulls.
// Where no key tells those from true nulls, they are all marked as not sent.
func (t *Table) readOldRow(row []codec.Value, taggedAsKey bool) (keyOnly bool) {
	key := t.Output.Key
	if !t.Relation.padded {
		return taggedAsKey && (len(key) > 0 || !t.Relation.whole)
	}
	if len(key) > 0 && !slices.ContainsFunc(key, func(column int) bool { return row[column].State == codec.Null }) {
		return true
	}
	for i := range row {
		if row[i].State == codec.Null {
			row[i].State = codec.Unchanged
		}
	}
	return false
}

// Identifies reports whether an event of the table says which row it is about.
// It may not where partitions log a key that their root lacks.
func (t *Table) Identifies(event *codec.Event) bool {
	if !t.Relation.padded || event.Operation != codec.Update && event.Operation != codec.Delete {
		return true
	}
	return len(t.Output.Key) > 0 && (event.Before == nil || event.KeyOnly)
}
