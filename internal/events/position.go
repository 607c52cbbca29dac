package events

import "cdc/internal/jsontext"

// Position returns a polled row's position as the output shows it.
func (t *Table) Position(row []Value) []byte { return AppendRowPosition(nil, t, row) }

// AppendRowPosition appends a polled row's position as JSON. The row is nil for an event that has none.
func AppendRowPosition(dst []byte, table *Table, row []Value) []byte {
	dst = AppendCursor(append(dst, `{"cursor":`...), table, row)
	dst = append(dst, `,"pk":[`...)
	for place, index := range table.Key {
		if row == nil {
			break
		}
		if place > 0 {
			dst = append(dst, ',')
		}
		dst = AppendPlain(dst, &table.Columns[index], row[index])
	}
	return append(dst, "]}"...)
}

// AppendCursor appends the value of a polled row's cursor as JSON.
func AppendCursor(dst []byte, table *Table, row []Value) []byte {
	if row == nil || len(table.Cursor) == 0 {
		return append(dst, "null"...)
	}
	return AppendPlain(dst, &table.Columns[table.Cursor[0]], row[table.Cursor[0]])
}

// AppendPlain appends a value as plain JSON, by its column's type.
func AppendPlain(dst []byte, column *Column, value Value) []byte {
	if value.State != Present {
		return append(dst, "null"...)
	}
	return jsontext.AppendPlain(dst, column.BaseID, column.Array, value.Text)
}
