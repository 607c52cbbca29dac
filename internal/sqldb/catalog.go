package sqldb

import (
	"context"
	"slices"
	"strings"

	"cdc/codec"
)

// Table is a table or a view as the catalog describes it.
type Table struct {
	Schema  string // on MySQL the database, on SQLite "main"
	Name    string
	View    bool
	Rows    int64 // the server's estimate; -1 if it has none
	Columns []Column
	Key     []string // the primary key's columns, in its order
	Indexes []Index  // those that order all rows by plain columns, the primary key's included
}

// Column is a column as the catalog describes it.
type Column struct {
	codec.Column
	Type      string // as declared
	Nullable  bool
	Default   string // the expression; empty if there is none
	Generated bool   // computed from other columns
	Serial    bool   // filled from a sequence, or as AUTO_INCREMENT or a rowid
	OnUpdate  bool   // MySQL stamps it with the time of each update
	Collation string // of MySQL's text; it starts with the character set and an underscore
}

// Index is an index over Columns. One that goes on with an expression lists only the columns before it, and is not Unique.
type Index struct {
	Name    string
	Columns []string
	Unique  bool
}

// Tables describes every table and view that the user can see, ordered by schema and name, but not the system's.
// On MySQL these are the ones in the DSN's database, if it names one.
func (db *DB) Tables(ctx context.Context) ([]*Table, error) {
	tables, err := engines[db.Driver].describe(ctx, db, "", "")
	slices.SortFunc(tables, func(a, b *Table) int {
		return strings.Compare(a.Schema+"\x00"+a.Name, b.Schema+"\x00"+b.Name)
	})
	return tables, err
}

// Table describes the table or view of exactly this name, or returns nil if there is none.
// An empty schema means the one where the server would look.
func (db *DB) Table(ctx context.Context, schema, name string) (*Table, error) {
	if name == "" {
		return nil, nil
	}
	tables, err := engines[db.Driver].describe(ctx, db, schema, name)
	if err != nil || len(tables) == 0 {
		return nil, err
	}
	return tables[0], nil
}

// Column finds a column by its exact name, else by the only one that differs in letter case. It returns nil if there is none.
func (t *Table) Column(name string) *Column {
	var alike []*Column
	for i := range t.Columns {
		if column := &t.Columns[i]; column.Name == name {
			return column
		} else if strings.EqualFold(column.Name, name) {
			alike = append(alike, column)
		}
	}
	if len(alike) == 1 {
		return alike[0]
	}
	return nil
}

// Indexed reports whether an index starts with the column.
func (t *Table) Indexed(column string) bool {
	return slices.ContainsFunc(t.Indexes, func(index Index) bool { return index.Columns[0] == column })
}

// indexPart is one column of an index. An expression has no column.
type indexPart struct {
	index, column   string
	position        int // from 1
	unique, primary bool
}

// addIndexPart takes the parts of each index in their order.
func (t *Table) addIndexPart(part indexPart) {
	if part.primary {
		t.Key = append(t.Key, part.column)
	}
	if part.position == 1 && part.column != "" {
		t.Indexes = append(t.Indexes, Index{Name: part.index, Unique: part.unique})
	}
	if len(t.Indexes) == 0 {
		return
	}
	switch index := &t.Indexes[len(t.Indexes)-1]; {
	case index.Name != part.index:
	case part.column == "":
		index.Unique = false
	case len(index.Columns) == part.position-1:
		index.Columns = append(index.Columns, part.column)
	}
}
