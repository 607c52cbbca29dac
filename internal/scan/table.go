package scan

import (
	"context"
	"fmt"
	"slices"

	"cdc/codec"
	"cdc/internal/sqldb"
)

// Spec says what to read of a table. Names are spelt as the catalog has them.
type Spec struct {
	Table   *sqldb.Table
	Exclude []string // columns that are never selected; not the key or the cursor
	Key     []string // unique and never null; empty for a table that is only read by Stream
	Cursor  string   // a time or a number that leads ByCursor; may be empty
	Filter  string   // a condition in SQL that every row must meet; may be empty
	Only    bool     // on PostgreSQL, leave out the tables that inherit from this one; not for a partitioned table

	// TimesAsStored keeps the text of SQLite's times without a zone, such as a T or a fraction's last zeros.
	// A mirror needs that, since its copy holds them as text.
	TimesAsStored bool
}

// Table is a table that is ready to be read. It holds until the table is altered.
type Table struct {
	Described *sqldb.Table
	Name      string          // quoted, with its schema
	Event     *codec.Table    // for events whose values are Values(row)
	Columns   []*sqldb.Column // those of Event

	ByKey    Order
	ByCursor Order // the cursor and then the key; empty without a cursor

	session     *Session
	engine      engine
	from        string // what follows FROM
	filter      string
	isKey       []bool
	selected    []string // an expression for each column, and for the sort values that the server works out
	sortedApart []int    // the columns whose sort values follow the others in a row
	width       int      // of a row

	timesAsStored bool
}

// Order is the columns by which rows are sorted.
type Order []Term

// Term is a column in an order.
type Term struct {
	Column    *sqldb.Column
	Name      string // quoted
	Index     int    // of its text in a row
	SortIndex int    // of its sort value

	// Sorting is empty if the column sorts as its type usually does. Else it tells one way of sorting from another:
	// a position that was stored under another Sorting means nothing.
	Sorting string

	operators operators
}

// Open prepares a table for reading. It may ask the server how the key is ordered.
func (s *Session) Open(ctx context.Context, spec Spec) (*Table, error) {
	t, err := layOut(s.DB.Driver, s.engine, spec)
	if err != nil {
		return nil, err
	}
	t.session = s
	err = s.Watch(ctx, func(ctx context.Context) error { return s.engine.prepare(ctx, s, t, spec) })
	return t, err
}

// Offline lays a table out with no connection. It cannot be read, but it can make and compare positions.
func Offline(driver sqldb.Driver, spec Spec) (*Table, error) {
	return layOut(driver, newEngine(driver), spec)
}

func layOut(driver sqldb.Driver, engine engine, spec Spec) (*Table, error) {
	described := spec.Table
	t := &Table{Described: described, Name: driver.Quote(described.Schema, described.Name), engine: engine, filter: spec.Filter}
	t.from, t.timesAsStored = t.Name, spec.TimesAsStored
	t.Event = &codec.Table{Schema: described.Schema, Name: described.Name}
	terms := map[string]Term{}
	for i := range described.Columns {
		column := &described.Columns[i]
		if slices.Contains(spec.Exclude, column.Name) {
			continue
		}
		name, index := driver.Quote(column.Name), len(t.Columns)
		terms[column.Name] = Term{Column: column, Name: name, Index: index, SortIndex: index, operators: usualOperators(name)}
		t.Columns = append(t.Columns, column)
		t.Event.Columns = append(t.Event.Columns, column.Column)
		t.selected = append(t.selected, name)
		t.isKey = append(t.isKey, slices.Contains(spec.Key, column.Name))
	}
	if len(t.Columns) == 0 {
		return nil, fmt.Errorf("table %s has no column to read", described.Name)
	}
	for _, name := range append(slices.Clone(spec.Key), spec.Cursor) {
		if _, found := terms[name]; !found && name != "" {
			return nil, fmt.Errorf("table %s is ordered by column %s, which is not read", described.Name, name)
		}
	}
	if spec.Cursor != "" {
		t.ByCursor = Order{terms[spec.Cursor]}
		t.Event.Cursor = []int{terms[spec.Cursor].Index}
	}
	for _, name := range spec.Key {
		t.ByKey = append(t.ByKey, terms[name])
		t.Event.Key = append(t.Event.Key, terms[name].Index)
		if spec.Cursor != "" && name != spec.Cursor {
			t.ByCursor = append(t.ByCursor, terms[name])
		}
	}
	t.width = len(t.Columns)
	return t, nil
}

// eachTerm lets change alter the terms of both orders.
func (t *Table) eachTerm(change func(*Term)) {
	for _, order := range []Order{t.ByKey, t.ByCursor} {
		for i := range order {
			change(&order[i])
		}
	}
}

// sortApart gives a term a sort value of its own. Without an expression to select, the engine adds the value to each row.
func (t *Table) sortApart(term *Term, expression string) {
	if !slices.Contains(t.sortedApart, term.Index) {
		t.sortedApart = append(t.sortedApart, term.Index)
		t.width++
		if expression != "" {
			t.selected = append(t.selected, expression)
		}
	}
	term.SortIndex = len(t.Columns) + slices.Index(t.sortedApart, term.Index)
}

// Values returns a row as an event holds it.
func (t *Table) Values(row Row) []codec.Value { return row[:len(t.Columns)] }

// IsKey reports whether the column at this index is part of the key.
func (t *Table) IsKey(index int) bool { return t.isKey[index] }

// KeyIn returns the key of a whole position in ByCursor.
func (t *Table) KeyIn(place Position) Position {
	key := make(Position, len(t.ByKey))
	for i, term := range t.ByKey {
		key[i] = place[slices.Index(t.ByCursor, term)]
	}
	return key
}

// SortValue turns a column's text into a value for a position. quoted says that the text is not a number.
func (t *Table) SortValue(term Term, text string, quoted bool) ([]byte, error) {
	return t.engine.sortValue(term.Column, text, quoted)
}

// CompareCursors orders two sort values of the cursor as the server does.
func (t *Table) CompareCursors(a, b []byte) int { return t.engine.compare(t.ByCursor[0].Column, a, b) }

// isIndexed reports whether an index has the rows in this order.
func (t *Table) isIndexed(order Order) bool {
	return slices.ContainsFunc(t.Described.Indexes, func(index sqldb.Index) bool {
		leading := index.Columns[:min(len(order), len(index.Columns))]
		return slices.EqualFunc(leading, order, func(name string, term Term) bool { return name == term.Column.Name })
	})
}
