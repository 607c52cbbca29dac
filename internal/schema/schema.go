// Package schema is the description of a table that a schema event carries. Sources fill it in,
// destinations follow it, and its JSON is part of the output, so a field is never renamed or removed.
//
// A description is read from the catalog as it is now, and rows that follow it in the stream may be older.
// They always have its columns and types, but may still hold a null where it says that none can be.
package schema

import "slices"

// Name is a table's or a type's name.
type Name struct {
	Schema string
	Name   string
}

func (n Name) String() string {
	if n.Schema == "" {
		return n.Name
	}
	return n.Schema + "." + n.Name
}

// Description is a table's whole shape, and how it differs from the last one sent. The event has the table's name.
type Description struct {
	Identity string `json:",omitempty"` // outlasts a rename; empty where the engine has none
	Columns  []Column
	Key      []string   // in the order of its index; empty for a table without a key
	Types    []UserType `json:",omitempty"` // PostgreSQL's that the columns need, each after those that it needs

	Was         *Name    `json:",omitempty"` // the table's former name
	Dropped     []string `json:",omitempty"` // columns that are gone, by their former names, which others may now have
	CopyFollows bool     `json:",omitempty"` // a fresh copy will replace the rows, so they need not be converted
	Gone        bool     `json:",omitempty"` // the table is no longer captured; the rest is its last shape
}

// Column describes one column.
type Column struct {
	Name     string
	Identity int    `json:",omitempty"` // outlasts a rename, and is never used again in its table; zero where the engine has none
	TypeID   uint32 `json:"TypeId"`     // as in the table's rows
	Type     string // as the source declares it, with modifiers: numeric(12,2), public.mood[], int(10) unsigned
	Base     Base
	Array    bool     `json:",omitempty"` // of Base
	Labels   []string `json:",omitempty"` // of an enum, or of MySQL's SET, in their order
	Nullable bool

	Collation string `json:",omitempty"` // MySQL's; PostgreSQL's only if it is not the type's own, qualified and quoted
	Serial    bool   `json:",omitempty"` // filled from a sequence, or as AUTO_INCREMENT or a rowid
	Sequence  *Name  `json:",omitempty"` // that sequence, on PostgreSQL
	Generated bool   `json:",omitempty"` // the source computes it from other columns

	Was      string  `json:",omitempty"` // its former name
	Added    bool    `json:",omitempty"`
	OldValue *string `json:",omitempty"` // what an added column holds in the rows that were there; absent for null
}

// Base is the type behind any domains; for an array, that of its elements.
type Base struct {
	Name      string // the engine's, in lower case and bare: varchar, numeric, timestamptz, mediumint; enum for any enum
	TypeID    uint32 `json:"TypeId"`     // PostgreSQL's OID, or the nearest one
	Length    int    `json:",omitempty"` // in characters, bytes or bits; zero for no limit
	Precision *int   `json:",omitempty"` // a decimal's digits, or those of a time's fraction
	Scale     *int   `json:",omitempty"` // a decimal's, or that of PostgreSQL's money
	Unsigned  bool   `json:",omitempty"`
}

// Kind is a kind of UserType.
type Kind string

// The kinds.
const (
	Enum      Kind = "enum"
	Domain    Kind = "domain"
	Composite Kind = "composite"
	Range     Kind = "range"
	Other     Kind = "other"
)

// UserType is a type that PostgreSQL does not come with. A domain's constraints are left to the source.
type UserType struct {
	Schema    string
	Name      string
	TypeID    uint32 `json:"TypeId"` // outlasts a rename
	Kind      Kind
	Extension string   `json:",omitempty"` // that brings it
	Labels    []string `json:",omitempty"` // of an enum
	Over      string   `json:",omitempty"` // a domain's or a range's underlying type, spelt like Column.Type
	Fields    []Field  `json:",omitempty"` // of a composite
}

// Field is a part of a composite type.
type Field struct {
	Name string
	Type string
}

// Column returns the column of exactly this name, or nil.
func (d *Description) Column(name string) *Column {
	if index := slices.IndexFunc(d.Columns, func(column Column) bool { return column.Name == name }); index >= 0 {
		return &d.Columns[index]
	}
	return nil
}
