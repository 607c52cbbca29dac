package binlog

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"cdc/internal/schema"
)

// maxColumns is above either server's limit.
const maxColumns = 1 << 13

// Table is a table map, read.
type Table struct {
	Name    schema.Name
	Columns []Column // as rows hold them, the hidden ones too
	Key     []int    // the primary key, or else a unique index without nulls

	rowEnd int // the column that ends a row's life in a system-versioned table, or -1
}

// The kinds of the fields that binlog_row_metadata adds to a map.
const (
	signsField           = 1
	usualCollationField  = 2
	collationsField      = 3
	namesField           = 4
	setLabelsField       = 5
	enumLabelsField      = 6
	keyField             = 8
	prefixKeyField       = 9
	usualLabelsCollation = 10
	labelsCollations     = 11
)

// Parse reads the map. It returns a *Gap if the map does not say enough to read rows by.
//
// MariaDB's map leaves a few things open, which declared settles: a UUID or an address looks like a BINARY, JSON like
// a LONGTEXT, and a column that the server added like any other. It returns nil for a name that the table does not have.
func (m *TableMap) Parse(declared func(column string) *schema.Column) (*Table, error) {
	t := &Table{Name: m.Name, rowEnd: -1}
	in := cursor{rest: m.columns}
	types := in.take(in.below(maxColumns))
	modifiers := cursor{rest: in.sized()}
	nullable := in.take(bitmapSize(len(types)))
	if in.bad || len(types) == 0 {
		return nil, errMalformed
	}
	t.Columns = make([]Column, len(types))
	for i := range t.Columns {
		t.Columns[i].Nullable = bitAt(nullable, i)
		if !t.Columns[i].readType(types[i], &modifiers) && !modifiers.bad {
			return nil, &Gap{What: fmt.Sprintf("table %s has a column of type %d, which this cdc does not know", t.Name, types[i]), Cure: "upgrade cdc"}
		}
	}
	for len(in.rest) > 0 {
		kind, field := in.byte(), cursor{rest: in.sized()}
		if t.readField(kind, &field, m.mariaDB); field.bad {
			in.fail()
		}
	}
	if in.bad || modifiers.bad {
		return nil, errMalformed
	}
	if t.Columns[0].Name == "" {
		return nil, &Gap{
			What: fmt.Sprintf("the binary log has rows of %s without their columns' names, which the catalog cannot safely supply", t.Name),
			Cure: "SET GLOBAL binlog_row_metadata = FULL;",
		}
	}
	return t, t.settle(m.charsets, declared)
}

func (t *Table) readField(kind byte, in *cursor, mariaDB bool) {
	hasCollation := func(c *Column) bool { return c.holdsString() || mariaDB && c.kind == geometryType }
	hasLabels := func(c *Column) bool { return c.kind == enumType || c.kind == setType }
	switch kind {
	case signsField:
		numbers := t.those((*Column).hasSign)
		signs := in.take(bitmapSize(len(numbers)))
		for i := 0; i < len(numbers) && !in.bad; i++ {
			numbers[i].unsigned = signs[i/8]<<(i%8)&0x80 != 0
		}
	case usualCollationField:
		readUsualCollation(t.those(hasCollation), in)
	case usualLabelsCollation:
		readUsualCollation(t.those(hasLabels), in)
	case collationsField:
		readCollations(t.those(hasCollation), in)
	case labelsCollations:
		readCollations(t.those(hasLabels), in)
	case namesField:
		for i := range t.Columns {
			t.Columns[i].Name = string(in.sized())
		}
	case setLabelsField:
		readLabels(t.those(func(c *Column) bool { return c.kind == setType }), in)
	case enumLabelsField:
		readLabels(t.those(func(c *Column) bool { return c.kind == enumType }), in)
	case keyField, prefixKeyField:
		for len(in.rest) > 0 {
			if t.Key = append(t.Key, in.below(len(t.Columns))); kind == prefixKeyField {
				in.packed()
			}
		}
	}
}

func (t *Table) those(test func(*Column) bool) (columns []*Column) {
	for i := range t.Columns {
		if test(&t.Columns[i]) {
			columns = append(columns, &t.Columns[i])
		}
	}
	return columns
}

func readCollations(columns []*Column, in *cursor) {
	for _, column := range columns {
		column.collation = in.below(1 << 16)
	}
}

// readUsualCollation reads the one that most columns have, and then the exceptions.
func readUsualCollation(columns []*Column, in *cursor) {
	usual := in.below(1 << 16)
	for _, column := range columns {
		column.collation = usual
	}
	for len(in.rest) > 0 {
		if index, collation := in.below(len(columns)), in.below(1<<16); !in.bad {
			columns[index].collation = collation
		}
	}
}

func readLabels(columns []*Column, in *cursor) {
	for _, column := range columns {
		for count := in.below(len(in.rest) + 1); count > 0 && !in.bad; count-- {
			column.labels = append(column.labels, bytes.Clone(in.sized()))
		}
	}
}

// settle finds each column's character set and type, and hides those that a SELECT does not show.
func (t *Table) settle(charsets *charsets, declared func(string) *schema.Column) error {
	for i := range t.Columns {
		column := &t.Columns[i]
		hint := declared(column.Name)
		if err := column.settle(charsets, hint); err != nil {
			if gap, ok := errors.AsType[*Gap](err); ok {
				gap.What = fmt.Sprintf("column %s of %s %s", column.Name, t.Name, gap.What)
			}
			return err
		}
		column.Hidden = hint == nil && (strings.HasPrefix(column.Name, "DB_ROW_HASH_") || strings.HasPrefix(column.Name, "!hidden!"))
	}
	return nil
}

// SetVersioned says that the table is one of MariaDB's with system versioning, whose log has the old versions of rows
// beside the current ones. end names the column that tells them apart; it is empty if the server added that itself.
func (t *Table) SetVersioned(end string) {
	for i := range t.Columns {
		column := &t.Columns[i]
		if end == "" && (column.Name == "row_start" || column.Name == "row_end") {
			column.Hidden = true
		}
		if column.kind == timestampType && (column.Name == end || end == "" && column.Name == "row_end") {
			t.rowEnd = i
		}
	}
	if last := len(t.Key) - 1; last >= 0 && t.Columns[t.Key[last]].Hidden {
		t.Key = t.Key[:last]
	}
}
