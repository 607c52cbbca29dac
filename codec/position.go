package codec

import "cdc/internal/jsontext"

// Position returns a polled row's position as the output shows it.
func (t *Table) Position(row []Value) []byte { return appendRowPosition(nil, t, row) }

// appendRowPosition appends a polled row's position as JSON. The row is nil for an event that has none.
func appendRowPosition(dst []byte, table *Table, row []Value) []byte {
	dst = appendCursor(append(dst, `{"cursor":`...), table, row)
	dst = append(dst, `,"pk":[`...)
	for place, index := range table.Key {
		if row == nil {
			break
		}
		if place > 0 {
			dst = append(dst, ',')
		}
		dst = appendPlain(dst, &table.Columns[index], row[index])
	}
	return append(dst, "]}"...)
}

// appendCursor appends the value of a polled row's cursor as JSON.
func appendCursor(dst []byte, table *Table, row []Value) []byte {
	if row == nil || len(table.Cursor) == 0 {
		return append(dst, "null"...)
	}
	return appendPlain(dst, &table.Columns[table.Cursor[0]], row[table.Cursor[0]])
}

// appendPlain appends a value as plain JSON, by its column's type.
func appendPlain(dst []byte, column *Column, value Value) []byte {
	if value.State != Present {
		return append(dst, "null"...)
	}
	return jsontext.AppendPlain(dst, column.BaseID, column.Array, value.Text)
}
