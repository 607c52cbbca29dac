package binlog

import (
	"fmt"

	"cdc/codec"
)

// Rows is the changes that one statement made to one table, or some of them.
type Rows struct {
	Map       *TableMap
	Operation codec.Operation
	Cascades  bool   // the session had foreign keys switched on
	Offset    uint64 // of the event in its file

	in      cursor
	width   int
	whole   bool // no column is left out
	partial bool // a JSON value may be a list of changes

	text     []byte // what had to be spelt of the current row
	unpacked []byte
	inflater inflater
	json     jsonWriter
	err      error
}

// Change is one row's change. Before and After have a value for each column of the Table, or are nil.
type Change struct {
	Operation     codec.Operation
	Before, After []codec.Value

	values []codec.Value
}

// Next reads a change, which is valid until the next call. It spells only the columns that are wanted, and leaves
// the others' values without text. It returns false at the end, and a *Gap if the log does not hold the whole row.
func (r *Rows) Next(t *Table, wanted []bool, change *Change) (bool, error) {
	switch {
	case r.width != len(t.Columns):
		return false, errMalformed
	case !r.whole:
		return false, &Gap{
			What: fmt.Sprintf("the binary log has rows of %s without some of their columns", t.Name),
			Cure: "SET GLOBAL binlog_row_image = FULL; and have the sessions that are open connect again",
		}
	}
	if len(change.values) < 2*r.width {
		change.values = make([]codec.Value, 2*r.width)
	}
	for len(r.in.rest) > 0 {
		r.readChange(t, wanted, change)
		if r.err != nil {
			err := r.err
			r.err = nil
			return false, err
		}
		if !r.in.bad && (change.Before != nil || change.After != nil) {
			return true, nil
		}
	}
	return false, r.in.err()
}

func (r *Rows) readChange(t *Table, wanted []bool, change *Change) {
	if r.text = r.text[:0]; cap(r.text) > 1<<20 {
		r.text, r.unpacked = nil, nil
	}
	change.Before, change.After = nil, nil
	if r.Operation != codec.Insert {
		change.Before = r.readRow(t, wanted, change.values[:r.width])
	}
	if r.partial && r.hasPartialJSON(t) {
		r.err = &Gap{
			What: fmt.Sprintf("the binary log has an update of %s with only the changed parts of a JSON value", t.Name),
			Cure: "SET GLOBAL binlog_row_value_options = ''; and have the sessions that are open connect again",
		}
		return
	}
	if r.Operation != codec.Delete {
		change.After = r.readRow(t, wanted, change.values[r.width:2*r.width])
	}
	switch {
	case change.Before == nil:
		change.Operation = codec.Insert
	case change.After == nil:
		change.Operation = codec.Delete
	default:
		change.Operation = codec.Update
	}
}

func (r *Rows) hasPartialJSON(t *Table) bool {
	if r.in.packed()&1 == 0 {
		return false
	}
	count := len(t.those(func(c *Column) bool { return c.kind == jsonType }))
	bitmap := r.in.take(bitmapSize(count))
	for i := range min(count, 8*len(bitmap)) {
		if bitAt(bitmap, i) {
			return true
		}
	}
	return false
}

// readRow returns nil for a row of a versioned table's history, which no SELECT shows.
func (r *Rows) readRow(t *Table, wanted []bool, row []codec.Value) []codec.Value {
	nulls := r.in.take(bitmapSize(len(row)))
	current := true
	for i := 0; i < len(row) && !r.in.bad; i++ {
		if bitAt(nulls, i) {
			row[i] = codec.Value{}
			continue
		}
		column := &t.Columns[i]
		size := column.size
		if column.varies {
			size = int(r.in.little(size))
		}
		stored := r.in.take(size)
		row[i] = codec.Value{State: codec.Present}
		if wanted[i] && !r.in.bad {
			row[i].Text = r.spell(column, stored)
		}
		if i == t.rowEnd {
			current = isEndOfTime(stored)
		}
	}
	if !current {
		return nil
	}
	return row
}
