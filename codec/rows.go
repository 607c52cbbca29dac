package codec

import "bytes"

func (r *Renderer) appendRowsEvent(dst []byte, event *image) []byte {
	table := event.table
	dst = r.appendEventID(append(dst, `{"EventId":`...), event)
	dst = append(append(append(dst, `,"Operation":"`...), event.operation().String()...), '"')
	dst = append(dst, table.names...)

	if keyed := event.latest(); keyed == nil || len(table.key) == 0 {
		dst = append(dst, `,"Id":null,"Key":null`...)
	} else {
		dst = table.appendID(append(dst, `,"Id":`...), keyed)
		dst = table.appendPlainRow(append(dst, `,"Key":`...), keyed, table.key)
	}
	if event.keyChanged() {
		dst = table.appendID(append(dst, `,"OldId":`...), event.before)
		dst = table.appendPlainRow(append(dst, `,"OldKey":`...), event.before, table.key)
	}
	before := event.before
	if event.tag&flagKeyOnly != 0 {
		before = nil
	}
	dst = table.appendPlainRow(append(dst, `,"Before":`...), before, table.all)
	dst = table.appendPlainRow(append(dst, `,"After":`...), event.after, table.all)
	dst = table.appendUnchanged(dst, event.after)
	dst = append(append(dst, `,"CommitTimestamp":`...), r.timestamp...)
	return append(closeEvent(dst, event), '\n')
}

func (i *image) keyChanged() bool {
	if i.before == nil || i.after == nil {
		return false
	}
	for _, index := range i.table.key {
		if was, is := i.before[index], i.after[index]; was.State != is.State || !bytes.Equal(was.Text, is.Text) {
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
		return appendString(dst, only.Text)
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
			dst = appendEscaped(append(appendEscaped(dst, text[:at]), `\\`...), text[at:at+1])
			text = text[at+1:]
		}
		dst = appendEscaped(dst, text)
	}
	return append(dst, '"')
}

// appendPlainRow leaves out unchanged values, so that merging the row keeps them.
func (l *layout) appendPlainRow(dst []byte, row []Value, shown []int) []byte {
	if row == nil {
		return append(dst, "null"...)
	}
	dst = append(dst, '{')
	empty := len(dst)
	for _, index := range shown {
		if row[index].State == Unchanged {
			continue
		}
		if len(dst) > empty {
			dst = append(dst, ',')
		}
		column := &l.columns[index]
		dst = column.appendPlain(append(append(dst, column.name...), ':'), row[index])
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
