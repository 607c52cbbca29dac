package destination

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"unicode/utf8"

	"cdc/codec"
	"cdc/internal/schema"
)

// Converter turns a journal's changes into exactly the events that their batch line would give, without the line.
// The zero value is ready.
type Converter struct {
	tables map[Table]*Table
	shapes map[string]*Shape
	forms  map[formKey]*form
	last   *form
}

// Buffer holds one converted batch. Its events point into it and into their frames.
type Buffer struct {
	Batch  Batch
	values []codec.Value
	text   []byte // ids and cursors
}

// Reset empties the buffer, and makes room for that many events and values.
func (b *Buffer) Reset(count, values int) {
	clear(b.values) // they would keep old frames alive
	if b.values = b.values[:0]; cap(b.values) < values {
		b.values = make([]codec.Value, 0, values)
	}
	b.Batch.Events, b.text = slices.Grow(b.Batch.Events[:0], count), b.text[:0]
}

type formKey struct {
	origin *codec.Origin
	table  *codec.Table
}

// form is what the events of one table share. A shape without columns is nil, and its rows are null.
type form struct {
	formKey
	name     *Table
	all, key *Shape
}

// maxForms bounds the memory that descriptions of the past take.
const maxForms = 10_000

// Append adds a change to the buffer's batch.
func (c *Converter) Append(to *Buffer, change *codec.Change) error {
	form, place := c.formOf(formKey{change.Place.Origin, change.Table}), &change.Place
	e := Event{Table: form.name, Operation: change.Operation, Snapshot: change.Snapshot, Streamed: place.Streamed, CommitLSN: place.Transaction.CommitLSN}
	e.ID = to.keep(change.AppendID(to.text))
	if place.Streamed {
		e.Ordinal, e.CommitTime = change.Ordinal, place.Transaction.CommittedAt
	}
	if change.Message != nil {
		e.Message, e.Streamed, e.Ordinal = new(*change.Message), false, 0
	}
	if place.Polled() {
		e.Cursor = to.keep(change.AppendCursor(to.text))
	}
	e.KeyBefore = to.key(form, change.KeyBefore())
	e.KeyAfter = to.key(form, change.After)
	e.After = to.row(form.all, change.After)
	if change.KeyOnly {
		e.Before = to.key(form, change.Before)
	} else {
		e.Before = to.row(form.all, change.Before)
		e.FullBefore = e.Before.Exists()
	}
	if change.Operation == codec.Schema {
		var described *schema.Description // not the event's own field, which would put every event on the heap
		if err := json.Unmarshal(change.Description, &described); err != nil {
			return fmt.Errorf("the description in event %s: %w", e.ID, err)
		}
		e.Description = described
	}
	to.Batch.Events = append(to.Batch.Events, e)
	return nil
}

// keep takes the buffer's text with something appended, and returns what was.
func (b *Buffer) keep(grown []byte) []byte {
	start := len(b.text)
	b.text = grown
	return grown[start:len(grown):len(grown)]
}

func (b *Buffer) row(shape *Shape, values []codec.Value) Row {
	if shape == nil || values == nil {
		return Row{}
	}
	start := len(b.values)
	b.values = append(b.values, values...)
	return b.rowFrom(start, shape)
}

func (b *Buffer) key(form *form, values []codec.Value) Row {
	if form.key == nil || values == nil {
		return Row{}
	}
	start := len(b.values)
	for _, index := range form.table.Key {
		b.values = append(b.values, values[index])
	}
	return b.rowFrom(start, form.key)
}

func (b *Buffer) rowFrom(start int, shape *Shape) Row {
	values := b.values[start:len(b.values):len(b.values)]
	for i := range values {
		if text := values[i].Text; !utf8.Valid(text) {
			values[i].Text = []byte(string(bytes.Runes(text))) // each bad byte becomes U+FFFD
		}
	}
	return Row{Shape: shape, Values: values}
}

func (c *Converter) formOf(key formKey) *form {
	if c.last != nil && c.last.formKey == key {
		return c.last
	}
	if c.last = c.forms[key]; c.last != nil {
		return c.last
	}
	if c.forms == nil || len(c.forms) >= maxForms {
		c.forms = map[formKey]*form{}
	}
	var all, keyColumns []Column
	for _, column := range key.table.Columns {
		all = append(all, Column{validText(column.Name), column.TypeID})
	}
	for _, index := range key.table.Key {
		keyColumns = append(keyColumns, all[index])
	}
	name := Table{key.origin.Source, validText(key.table.Schema), validText(key.table.Name)}
	c.last = &form{key, c.sharedTable(name), c.sharedShape(all), c.sharedShape(keyColumns)}
	c.forms[key] = c.last
	return c.last
}

func (c *Converter) sharedTable(name Table) *Table {
	if c.tables == nil {
		c.tables = map[Table]*Table{}
	}
	if c.tables[name] == nil {
		c.tables[name] = &name
	}
	return c.tables[name]
}

func (c *Converter) sharedShape(columns []Column) *Shape {
	if len(columns) == 0 {
		return nil
	}
	if c.shapes == nil {
		c.shapes = map[string]*Shape{}
	}
	signature := fmt.Sprintf("%#v", columns)
	if c.shapes[signature] == nil {
		c.shapes[signature] = &Shape{columns}
	}
	return c.shapes[signature]
}

func validText(text string) string { return string([]rune(text)) }
