package poll

import (
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/jackc/pgx/v5/pgtype"

	"cdc/codec"
	"cdc/internal/sqldb"
)

// shape is the table as it is polled.
type shape struct {
	described  *sqldb.Table
	quotedName string
	storage    string // changes when the server gives the table a new file; empty if unknown
	filtered   bool   // row-level security may hide rows from this user

	table      *codec.Table
	columns    []*sqldb.Column // those that events carry
	nameHashes []uint32
	isKey      []bool
	softDelete int // the index of that column, or -1

	byKey    []term
	byCursor []term // the cursor and then the key; empty for --cursor none

	selected    []string // an expression for each column, and for the sort values that the server works out
	sortedApart []int    // the columns whose sort values follow the others in a row
	width       int      // of a row
}

// term is a column in an order.
type term struct {
	column    *sqldb.Column
	name      string // quoted
	index     int    // of its text in a row
	sortIndex int    // of its sort value
}

// newShape takes names as the table spells them. Only the cursor and the soft-delete column may be empty.
func newShape(driver sqldb.Driver, described *sqldb.Table, key []string, cursor, softDelete string, excluded []string) *shape {
	s := &shape{described: described, quotedName: driver.Quote(described.Schema, described.Name), softDelete: -1}
	s.table = &codec.Table{Schema: described.Schema, Name: described.Name}
	terms := map[string]term{}
	for i := range described.Columns {
		column, index := &described.Columns[i], len(s.columns)
		if slices.Contains(excluded, column.Name) {
			continue
		}
		terms[column.Name] = term{column, driver.Quote(column.Name), index, index}
		s.columns, s.table.Columns = append(s.columns, column), append(s.table.Columns, column.Column)
		s.selected = append(s.selected, driver.Quote(column.Name))
		s.nameHashes = append(s.nameHashes, uint32(xxhash.Sum64String(column.Name)))
		s.isKey = append(s.isKey, slices.Contains(key, column.Name))
	}
	if softDelete != "" {
		s.softDelete = terms[softDelete].index
	}
	if cursor != "" {
		s.byCursor, s.table.Cursor = []term{terms[cursor]}, []int{terms[cursor].index}
	}
	for _, name := range key {
		s.byKey, s.table.Key = append(s.byKey, terms[name]), append(s.table.Key, terms[name].index)
		if cursor != "" && name != cursor {
			s.byCursor = append(s.byCursor, terms[name])
		}
	}
	s.width = len(s.columns)
	return s
}

func (s *shape) hasCursor() bool { return len(s.byCursor) > 0 }
func (s *shape) cursor() term    { return s.byCursor[0] }

// sortApart gives the chosen columns of both orders a sort value of their own. Without an expression, the engine adds it to each row.
func (s *shape) sortApart(chosen func(*sqldb.Column) bool, expression func(term) string) {
	for _, order := range [][]term{s.byKey, s.byCursor} {
		for i, t := range order {
			if !chosen(t.column) {
				continue
			}
			if !slices.Contains(s.sortedApart, t.index) {
				s.sortedApart, s.width = append(s.sortedApart, t.index), s.width+1
				if expression != nil {
					s.selected = append(s.selected, expression(t))
				}
			}
			order[i].sortIndex = len(s.columns) + slices.Index(s.sortedApart, t.index)
		}
	}
}

// keyIn returns the key of a position in the cursor's order.
func (s *shape) keyIn(place position) position {
	key := make(position, len(s.byKey))
	for i, t := range s.byKey {
		key[i] = place[slices.Index(s.byCursor, t)]
	}
	return key
}

// isUnique reports whether an index keeps any two rows from agreeing in all these columns.
func isUnique(table *sqldb.Table, columns ...string) bool {
	return slices.ContainsFunc(table.Indexes, func(index sqldb.Index) bool {
		return index.Unique && !slices.ContainsFunc(index.Columns, func(name string) bool { return !slices.Contains(columns, name) })
	})
}

// isIndexed reports whether an index has the rows in this order.
func (s *shape) isIndexed(order []term) bool {
	return slices.ContainsFunc(s.described.Indexes, func(index sqldb.Index) bool {
		return slices.EqualFunc(index.Columns[:min(len(order), len(index.Columns))], order, func(name string, t term) bool { return name == t.column.Name })
	})
}

// kind is the column's type, with all integers as one.
func (t term) kind() uint32 {
	if t.column.IsInteger() {
		return 0
	}
	return t.column.BaseID
}

// keySpelling describes all that gives the ledger's keys their meaning.
func (s *shape) keySpelling() string {
	text := s.quotedName
	for _, t := range s.byKey {
		kind := t.kind()
		if kind == pgtype.VarcharOID {
			kind = pgtype.TextOID
		}
		text += fmt.Sprintf(" %s:%d", t.name, kind)
	}
	return text
}

// basis describes all that gives positions their meaning. Widening an integer does not change it.
func (s *shape) basis() string {
	text := s.quotedName
	for _, t := range slices.Concat(s.byKey, s.byCursor) {
		text += fmt.Sprintf(" %s:%d", t.name, t.kind())
		if sortsByNumber(t.column) {
			text += t.column.Type
		} else if sortsByBytes(t.column) {
			text += t.column.Collation
		}
	}
	if s.softDelete >= 0 {
		text += " deleted by " + s.columns[s.softDelete].Name
	}
	return text
}

// signature changes with any column.
func (s *shape) signature() uint64 {
	return xxhash.Sum64(fmt.Append(nil, s.table.Columns))
}

func (s *shape) name() string { return s.described.Name }
