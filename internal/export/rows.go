package export

import (
	"fmt"
	"slices"

	"cdc/codec"
	"cdc/internal/console"
	"cdc/internal/destination"
	"cdc/internal/export/internal/datafile"
	"cdc/internal/fault"
	"cdc/internal/schema"
)

// ownFields follow a table's columns in every file.
var ownFields = []datafile.Field{
	{Name: "_op", Type: text, Searched: true},
	{Name: "_seq", Type: datafile.Type{Kind: datafile.Int64}},
	{Name: "_commit_time", Type: datafile.Type{Kind: datafile.Timestamptz}},
	{Name: "_event_id", Type: text},
	{Name: "_unchanged", Type: datafile.Type{Kind: datafile.Text, List: true}},
}

// add stores an event that is new to its folder. If a value does not fit, it stores nothing.
func (l *Lake) add(f *folder, e *destination.Event) error {
	l.touch()
	if e.Operation == codec.Schema {
		l.layoutChanged = true
		return l.describe(f, e)
	}
	if e.Operation.IsNotice() && f.holder == nil {
		return fault.New(fault.Refused, "no schema event has described its table").Hint("a filter must keep schema events, or drop copy-begin and copy-end with them")
	}
	if e.Operation == codec.Truncate && f.holder == nil {
		return nil // the lake has no rows of it, and does not know its columns
	}
	t, err := l.holderFor(f, e)
	if err != nil {
		return err
	}
	switch e.Operation {
	case codec.CopyBegin:
		l.beginCopy(t, f, e)
	case codec.CopyEnd:
		l.endCopy(t, f, e)
	case codec.Truncate:
		l.addMarker(t, e)
		t.Current.empty(l.state.LastSeq)
	default:
		return l.addChange(t, f, e)
	}
	l.layoutChanged = true
	return nil
}

// addChange writes an update that cannot be found by one key as a delete and an insert.
func (l *Lake) addChange(t *table, f *folder, e *destination.Event) (err error) {
	l.fit(t, e)
	if e.Snapshot && !t.Copying && !e.Key().Exists() {
		l.noteKeylessCopy(t, f, e)
	}
	before := e.KeyBefore
	if e.FullBefore {
		before = e.Before
	}
	rows := &l.fileOf(t).rows
	mark, size, seq := rows.Mark(), rows.Size(), l.state.LastSeq
	switch {
	case e.Operation == codec.Delete:
		err = l.addRow(t, e, codec.Delete, before)
	case e.ChangesKey() || e.Operation == codec.Update && !e.KeyAfter.Exists():
		if err = l.addRow(t, e, codec.Delete, before); err == nil {
			err = l.addRow(t, e, codec.Insert, e.After)
		}
	default:
		err = l.addRow(t, e, e.Operation, e.After)
	}
	if err != nil {
		rows.DropFrom(mark)
		l.state.LastSeq = seq
		return err
	}
	l.waiting += rows.Size() - size
	t.Current.HasRows, f.HasRows = true, true
	return nil
}

// noteKeylessCopy finds a second snapshot that no copy-begin or truncate comes before.
func (l *Lake) noteKeylessCopy(t *table, f *folder, e *destination.Event) {
	_, capture, _, _ := e.Locate()
	snapshot := fmt.Sprintf("%s %d", capture, e.CommitLSN)
	if t.Current.HasRows && t.Current.CopiedFrom != snapshot {
		t.doubt("it has no key, and was copied again on top of its rows")
		l.startPart(t, f, t.Current.last().Columns)
	}
	t.Current.CopiedFrom = snapshot
}

// addMarker writes a row that has an operation and no values.
func (l *Lake) addMarker(t *table, e *destination.Event) {
	rows := &l.fileOf(t).rows
	size := rows.Size()
	_ = l.addRow(t, e, e.Operation, destination.Row{}) // nulls always fit
	l.waiting += rows.Size() - size
}

func (l *Lake) addRow(t *table, e *destination.Event, operation codec.Operation, row destination.Row) error {
	file := t.file
	rows, columns := &file.rows, file.part.Columns
	var unchanged []string
	for i, place := range t.placesIn(row.Shape) {
		switch {
		case place < 0 || row.Values[place].State == codec.Null:
			rows.AddNull()
		case row.Values[place].State == codec.Unchanged:
			rows.AddNull()
			unchanged = append(unchanged, columns[i].Field)
		default:
			if err := rows.Add(columns[i].Type, row.Values[place].Text); err != nil {
				return misfit(t.Name, columns[i], row.Values[place].Text, err)
			}
		}
	}
	l.state.LastSeq++
	if file.written+rows.Len() == 0 {
		file.firstSeq = l.state.LastSeq
	}
	rows.AddText([]byte(operation.String()))
	rows.AddNumber(l.state.LastSeq)
	if e.Streamed {
		rows.AddNumber(e.CommitTime)
	} else {
		rows.AddNull()
	}
	rows.AddText(e.ID)
	if unchanged != nil {
		rows.AddTexts(unchanged)
	} else {
		rows.AddNull()
	}
	rows.EndRow()
	return nil
}

func misfit(table schema.Name, c column, value []byte, why error) error {
	return fault.New(fault.Destination, "column %s, of type %s, cannot hold %.100q: %w", c.Name, c.Type, value, why).
		Hint("nothing is lost, and the batch stays pending; to keep that column as text from here on, add --as-text %s", console.ShellWord(table.String()+"."+c.Name))
}

func (p part) fields() (fields []datafile.Field) {
	for _, c := range p.Columns {
		fields = append(fields, datafile.Field{Name: c.Field, Type: c.Type, Searched: c.InKey})
	}
	return slices.Concat(fields, ownFields)
}
