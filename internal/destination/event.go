package destination

import (
	"fmt"
	"strings"

	"cdc/codec"
	"cdc/internal/schema"
)

// Table is where events come from. Events of one table share one pointer.
type Table struct {
	Source codec.Source
	Schema string
	Name   string
}

func (t *Table) String() string {
	if t.Schema == "" {
		return t.Name
	}
	return t.Schema + "." + t.Name
}

// Column describes one value of a row.
type Column struct {
	Name   string
	TypeID uint32
}

// Shape lists a row's columns in their order. Rows with the same columns share one pointer.
type Shape struct{ Columns []Column }

// Row is a key or an image. The zero Row stands for null.
type Row struct {
	Shape  *Shape
	Values []codec.Value
}

// Exists reports whether the event has the row.
func (r Row) Exists() bool { return r.Shape != nil }

// Complete reports whether no value is Unchanged.
func (r Row) Complete() bool {
	for i := range r.Values {
		if r.Values[i].State == codec.Unchanged {
			return false
		}
	}
	return true
}

// AppendIdentity appends bytes that are equal exactly for rows of one shape with equal values.
func (r Row) AppendIdentity(dst []byte) []byte {
	for _, value := range r.Values {
		// No text holds these bytes, since it is valid UTF-8.
		dst = append(append(dst, value.Text...), 0xfd+byte(value.State))
	}
	return dst
}

// Event is one change.
type Event struct {
	JSON      []byte // the event as it stands in a batch line; nil if it came straight from a journal
	ID        []byte
	Table     *Table
	Operation codec.Operation

	KeyBefore, KeyAfter Row
	Before, After       Row
	FullBefore          bool
	Snapshot            bool

	Streamed   bool   // it belongs to a transaction, so it has an Ordinal and a CommitTime
	CommitLSN  uint64 // for a row of a snapshot, the point that it was read at
	Ordinal    uint64
	CommitTime int64  // microseconds since 1970
	Cursor     []byte // for a polled row, as JSON

	// Description is set for a schema event. Unlike the rest of an event, it may be kept.
	Description *schema.Description

	// Message is set for a message, which has a Table without a name, and is never Streamed.
	Message *codec.LogicalMessage
}

// Key is the key that the row has after the event, or else had before it.
func (e *Event) Key() Row {
	if e.KeyAfter.Exists() {
		return e.KeyAfter
	}
	return e.KeyBefore
}

// ChangesKey reports whether the event moves a row to another key.
func (e *Event) ChangesKey() bool {
	if !e.KeyBefore.Exists() || !e.KeyAfter.Exists() {
		return false
	}
	for i, before := range e.KeyBefore.Values {
		if after := e.KeyAfter.Values[i]; before.State != after.State || string(before.Text) != string(after.Text) {
			return true
		}
	}
	return false
}

// String names the event, its table and its key, for a message.
func (e *Event) String() string {
	if e.Message != nil {
		return fmt.Sprintf("event %s (message, prefix %.100q)", e.ID, e.Message.Prefix)
	}
	var name strings.Builder
	fmt.Fprintf(&name, "event %s (%s, table %s", e.ID, e.Operation, e.Table)
	separator := ", key "
	key := e.Key()
	for i, value := range key.Values {
		text := string(value.Text)
		if value.State != codec.Present {
			text = "null"
		}
		fmt.Fprintf(&name, "%s%s=%.100s", separator, key.Shape.Columns[i].Name, text)
		separator = " "
	}
	return name.String() + ")"
}
