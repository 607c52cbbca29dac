// Package catalog looks at a source's tables, and says what a migration has done to a copy of them.
//
// A log carries rows and no DDL, and a poll sees only rows whose cursor moved. So a migration can change
// stored values without a single event. Two looks at the catalog, one before and one after, tell the rest:
//
//	Where they prove that no stored value changed, a schema event is enough.
//	In every other case, and in any doubt, the table is copied again.
//
// A needless copy costs time; a missed one is a wrong result. [Compare] is that rule, and has no SQL.
package catalog

import (
	"slices"

	"cdc/internal/schema"
)

// Table is one look at a table. Sources store it as JSON in their state. It is never changed once made.
type Table struct {
	Name        schema.Name
	Description schema.Description // with nothing said of an earlier look
	Scope       string             `json:",omitempty"` // whatever else decides which rows and values are read, such as a row filter

	// The evidence below is PostgreSQL's. Without it, any change to a column or the key means a copy.
	Numbered      int            `json:",omitempty"` // how many columns it has ever had
	Modifiers     map[int]int32  `json:",omitempty"` // by column identity, packed as the stream has them, where the type has one
	Evidence      []ColumnFacts  `json:",omitempty"` // of those columns that have any
	Parts         []Part         `json:",omitempty"` // the table itself, or its leaf partitions
	Partitioned   bool           `json:",omitempty"`
	KeyConstraint uint32         `json:",omitempty"` // only under REPLICA IDENTITY FULL, where the stream does not show the key
	DroppedIDs    []int          `json:",omitempty"` // the identities of dropped columns
	EnumLabels    map[uint32]int `json:",omitempty"` // for each label that a column can hold, the transaction that last named it
}

// ColumnFacts is what decides how a column's stored bytes read, beyond its type's name.
type ColumnFacts struct {
	Identity int
	Spelling string   `json:",omitempty"` // a composite's fields, or a generated column's expression
	Labels   []uint32 `json:",omitempty"` // keys of Table.EnumLabels
	Nested   bool     `json:",omitempty"` // some of them lie inside a composite or a range
}

// Part is a file of rows.
type Part struct {
	OID      uint32
	File     uint32 // another after any rewrite or truncate
	Attached string `json:",omitempty"` // the transactions that put it in its place among the partitions

	CameEmpty   bool           `json:",omitempty"` // it joined its parent without rows, and has kept its file
	TruncatedBy uint32         `json:",omitempty"` // the transaction whose TRUNCATE made File, where that can be shown
	OldValues   map[int]string `json:",omitempty"` // by column identity: what rows older than that column hold
}

// Narrow returns the look as a capture sees it: with only the columns that keep accepts, and through scope.
// The table has no key if one of the key's columns is left out.
func (t *Table) Narrow(scope string, keep func(schema.Column) bool) *Table {
	narrow := *t
	narrow.Scope += scope
	described := &narrow.Description
	described.Columns = slices.DeleteFunc(slices.Clone(described.Columns), func(column schema.Column) bool { return !keep(column) })
	if len(described.Columns) == len(t.Description.Columns) {
		return &narrow
	}
	if slices.ContainsFunc(described.Key, func(name string) bool { return described.Column(name) == nil }) {
		described.Key = nil
	}
	described.Types = schema.NeededTypes(described.Types, described.Columns)

	// The value that an excluded column has in old rows is a value of that column, and must not reach the state.
	narrow.Parts = slices.Clone(t.Parts)
	for i, part := range t.Parts {
		narrow.Parts[i].OldValues = nil
		for _, column := range described.Columns {
			if value, has := part.OldValues[column.Identity]; has {
				narrow.Parts[i].noteOldValue(column.Identity, value)
			}
		}
	}
	return &narrow
}

func (p *Part) noteOldValue(identity int, value string) {
	if p.OldValues == nil {
		p.OldValues = map[int]string{}
	}
	p.OldValues[identity] = value
}

func (t *Table) hasEvidence() bool { return t.Numbered > 0 }

// HasPart reports whether the rows of this relation are among the table's.
func (t *Table) HasPart(oid uint32) bool { return t.part(oid) != nil }

// part relies on the parts being in the order of their OIDs.
func (t *Table) part(oid uint32) *Part {
	index, found := slices.BinarySearchFunc(t.Parts, oid, func(part Part, oid uint32) int { return int(int64(part.OID) - int64(oid)) })
	if !found {
		return nil
	}
	return &t.Parts[index]
}

func (t *Table) facts(identity int) ColumnFacts {
	if index := slices.IndexFunc(t.Evidence, func(facts ColumnFacts) bool { return facts.Identity == identity }); index >= 0 {
		return t.Evidence[index]
	}
	return ColumnFacts{}
}

// counterpart finds a column of another look in this one: by identity where the engine has one, else by name.
func (t *Table) counterpart(other schema.Column) *schema.Column {
	if other.Identity == 0 {
		return t.Description.Column(other.Name)
	}
	index := slices.IndexFunc(t.Description.Columns, func(column schema.Column) bool { return column.Identity == other.Identity })
	if index < 0 {
		return nil
	}
	return &t.Description.Columns[index]
}
