package codec

import "strings"

// These answer a search's questions from a frame's bytes, at a fraction of the cost of reading a Change.

// CommittedAt returns when an event's transaction committed, in Unix microseconds, and whether it has a transaction.
func (f *Frame) CommittedAt(event int) (at int64, streamed bool) {
	group := &f.groups[f.events[event].group]
	return group.CommittedAt, group.streamed
}

// Truncates reports whether an event empties its table.
func (f *Frame) Truncates(event int) bool {
	return Operation(f.events[event].tag&operationBit) == Truncate
}

// ID is a row's key, as the Id of the format rows spells it.
type ID struct {
	whole Value   // for a key of one column
	parts []Value // for a longer one
}

// ParseID reads an Id. Any text is one.
func ParseID(text string) *ID {
	id := &ID{whole: Value{Present, []byte(text)}, parts: []Value{{State: Present}}}
	for at := 0; at < len(text); at++ {
		part := &id.parts[len(id.parts)-1]
		switch {
		case text[at] == ',':
			id.parts = append(id.parts, Value{State: Present})
		case len(part.Text) == 0 && (text[at:] == `\N` || strings.HasPrefix(text[at:], `\N,`)):
			part.State = Null
			at++
		case text[at] == '\\' && at+1 < len(text):
			at++
			fallthrough
		default:
			part.Text = append(part.Text, text[at])
		}
	}
	return id
}

// Width returns how many columns a key may have for the id to be one of its values, beside a single one.
func (id *ID) Width() int { return len(id.parts) }

// HasID reports whether an event's row has that key, before the event or after it.
func (f *Frame) HasID(event int, id *ID) bool {
	entry := &f.events[event]
	table, in := f.tables[entry.table], scanner{rest: f.data[entry.offset:]}
	if entry.tag&flagBefore != 0 {
		if id.isKeyOf(in, table.Key) {
			return true
		}
		in.skipValues(len(table.Columns))
	}
	return entry.tag&flagAfter != 0 && id.isKeyOf(in, table.Key)
}

func (id *ID) isKeyOf(row scanner, key []int) bool {
	if len(key) == 1 {
		return row.hasAt(key[0], &id.whole)
	}
	if len(key) != len(id.parts) {
		return false
	}
	for place, index := range key {
		if !row.hasAt(index, &id.parts[place]) {
			return false
		}
	}
	return true
}

// hasAt reports whether the row that comes next has that value in a column. It does not move the caller's scanner.
func (s scanner) hasAt(column int, wanted *Value) bool {
	if column > 0 {
		s.skipValues(column)
	}
	value := s.value()
	return value.State == wanted.State && string(value.Text) == string(wanted.Text)
}
