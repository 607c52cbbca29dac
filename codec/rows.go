package codec

import (
	"bytes"

	"cdc/internal/jsontext"
)

// rowsFormat is one event a line, with values as plain JSON.
type rowsFormat struct {
	layouts   layouts
	place     Place
	timestamp []byte // of that place
}

func (r *rowsFormat) append(dst []byte, change *Change, drain drainer) []byte {
	if change.Place != r.place {
		r.place, r.timestamp = change.Place, appendTimestamp(r.timestamp[:0], change)
		// watch prints a huge transaction of PostgreSQL before it learns the time. A MySQL session can set its clock to zero.
		if tx := &r.place.Transaction; tx.CommittedAt == 0 && tx.GTID == "" {
			r.timestamp = append(r.timestamp[:0], "null"...)
		}
	}
	table := r.layouts.of(change.Table)
	dst = change.AppendID(append(dst, `{"EventId":"`...))
	dst = append(append(append(dst, `","Operation":"`...), change.Operation.String()...), '"')
	dst = append(dst, table.names...)

	if keyed := change.Latest(); keyed == nil || len(table.key) == 0 {
		dst = append(dst, `,"Id":null,"Key":null`...)
	} else {
		dst = table.appendID(append(dst, `,"Id":`...), keyed)
		dst = table.appendPlainRow(append(dst, `,"Key":`...), keyed, table.key, drain)
	}
	if keyChanged(change) {
		dst = table.appendID(append(dst, `,"OldId":`...), change.Before)
		dst = table.appendPlainRow(append(dst, `,"OldKey":`...), change.Before, table.key, drain)
	}
	before := change.Before
	if change.KeyOnly {
		before = nil
	}
	dst = table.appendPlainRow(append(dst, `,"Before":`...), before, table.all, drain)
	dst = table.appendPlainRow(append(dst, `,"After":`...), change.After, table.all, drain)
	dst = table.appendUnchanged(dst, change.After)
	dst = append(append(dst, `,"CommitTimestamp":`...), r.timestamp...)
	return append(closeEvent(dst, change), '\n')
}

func keyChanged(change *Change) bool {
	if change.Before == nil || change.After == nil {
		return false
	}
	for _, index := range change.Table.Key {
		if was, is := change.Before[index], change.After[index]; was.State != is.State || !bytes.Equal(was.Text, is.Text) {
			return true
		}
	}
	return false
}

// appendID gives a key of one column as its text, and a longer one with commas between the values.
// A comma or backslash inside them gets a backslash, and a null is \N.
func (l *layout) appendID(dst []byte, row []Value) []byte {
	if only := row[l.key[0]]; len(l.key) == 1 {
		if only.State != Present {
			return append(dst, "null"...)
		}
		return jsontext.AppendString(dst, only.Text)
	}
	dst = append(dst, '"')
	for place, index := range l.key {
		if place > 0 {
			dst = append(dst, ',')
		}
		if row[index].State != Present {
			dst = append(dst, `\\N`...)
		}
		text := row[index].Text
		for at := bytes.IndexAny(text, `,\`); at >= 0; at = bytes.IndexAny(text, `,\`) {
			dst = jsontext.AppendEscaped(append(jsontext.AppendEscaped(dst, text[:at]), `\\`...), text[at:at+1])
			text = text[at+1:]
		}
		dst = jsontext.AppendEscaped(dst, text)
	}
	return append(dst, '"')
}

// appendPlainRow leaves out unchanged values, so that merging the row keeps them.
func (l *layout) appendPlainRow(dst []byte, row []Value, shown []int, drain drainer) []byte {
	if row == nil {
		return append(dst, "null"...)
	}
	dst = append(dst, '{')
	empty := true
	for _, index := range shown {
		if row[index].State == Unchanged {
			continue
		}
		if !empty {
			dst = append(dst, ',')
		}
		dst, empty = append(append(dst, l.columns[index].name...), ':'), false
		if column := &l.table.Columns[index]; len(row[index].Text) > longValue {
			dst = drain.appendPlain(dst, column, row[index])
		} else {
			dst = appendPlain(dst, column, row[index])
		}
	}
	return append(dst, '}')
}

func (l *layout) appendUnchanged(dst []byte, row []Value) []byte {
	lead := `,"Unchanged":[`
	for index := range row {
		if row[index].State == Unchanged {
			dst, lead = append(append(dst, lead...), l.columns[index].name...), ","
		}
	}
	if lead == "," {
		dst = append(dst, ']')
	}
	return dst
}
