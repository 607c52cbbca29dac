// Package debezium spells changes as Debezium 3.7 does through Kafka Connect's JsonConverter.
//
// A change becomes up to three records (this file). A record is an envelope (envelope.go) around rows, whose columns
// each engine maps to Kafka Connect's types (postgres.go, mysql.go). Where Debezium would give a wrong value,
// this gives the right one or an error; docs/debezium.md lists those places.
//
// There is no clock here, so a change reads the same on every replay.
package debezium

import (
	"bytes"
	"fmt"
	"strings"

	"cdc/codec"
	"cdc/internal/console"
	"cdc/internal/fault"
)

// Settings are the connector's and the converter's. Each mode is one of Debezium's words for it.
type Settings struct {
	Prefix                   string // of topics; empty for the database's name
	KeySchemas, ValueSchemas bool
	NullAsDefault            bool   // a null in a column that has a default is given as the default
	Skipped                  string // the letters of operations
	Tombstones               bool
	UnknownTypes             bool // they are given as bytes, and not left out
	Placeholder              string

	Decimals, Times, Intervals, Binaries, UnsignedBigints string
}

// The operations of a record.
const (
	opCreate    = 'c'
	opUpdate    = 'u'
	opDelete    = 'd'
	opRead      = 'r'
	opTruncate  = 't'
	opMessage   = 'm'
	opTombstone = 0
)

// Encoder turns changes into values or messages. It is for one goroutine.
type Encoder struct {
	settings Settings
	layouts  map[layoutKey]*layout
	last     *layout
	source   sourceBlock
	records  []record
	warnings console.Warnings
}

// NewEncoder returns an Encoder with those settings.
func NewEncoder(settings Settings) *Encoder { return &Encoder{settings: settings} }

// record is what becomes one message.
type record struct {
	op            byte
	before, after []codec.Value
	key           []codec.Value // the row that holds it

	// Either half of a key change names the other's key in a header.
	header   string
	otherKey []codec.Value
}

// split returns the records of a change, which are valid until the next call.
func (e *Encoder) split(table *layout, change *codec.Change) []record {
	e.records = e.records[:0]
	before, after := change.Before, change.After
	switch change.Operation {
	case codec.Insert:
		e.add(record{op: opCreate, after: after, key: after})
	case codec.Upsert:
		e.add(record{op: opRead, after: after, key: after})
	case codec.Delete:
		e.add(record{op: opDelete, before: before, key: before})
	case codec.Truncate:
		if e.skips(opTruncate) {
			e.warnings.Once(fmt.Sprintf("a truncate of %s.%s is skipped, so consumers keep its old rows", change.Table.Schema, change.Table.Name),
				"to send truncates: -o skipped.operations=none")
		}
		e.add(record{op: opTruncate})
	case codec.Message:
		e.add(record{op: opMessage})
	case codec.Update:
		if !table.changesKey(before, after) {
			e.add(record{op: opUpdate, before: before, after: after, key: after})
			break
		}
		add := e.add
		if table.engine.skipsKeyChangeAsUpdate() {
			if add = e.addAlways; e.skips(opUpdate) {
				break
			}
		}
		add(record{op: opDelete, before: before, key: before, header: "__debezium.newkey", otherKey: after})
		add(record{op: opCreate, after: after, key: after, header: "__debezium.oldkey", otherKey: before})
	}
	return e.records
}

func (e *Encoder) skips(op byte) bool { return strings.IndexByte(e.settings.Skipped, op) >= 0 }

func (e *Encoder) add(r record) {
	if !e.skips(r.op) {
		e.addAlways(r)
	}
}

func (e *Encoder) addAlways(r record) {
	e.records = append(e.records, r)
	if r.op == opDelete && e.settings.Tombstones {
		r.op = opTombstone
		e.records = append(e.records, r)
	}
}

func (l *layout) changesKey(before, after []codec.Value) bool {
	if before == nil {
		return false
	}
	for _, key := range l.key {
		if was, is := before[key.column], after[key.column]; was.State != is.State || !key.spellsAlike(was.Text, is.Text) {
			return true
		}
	}
	return false
}

// spellsAlike reports whether two texts give the same JSON, as the numbers 1.0 and 1.00 do.
func (t *connectType) spellsAlike(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	first, firstErr := t.encode(nil, a)
	second, secondErr := t.encode(nil, b)
	return firstErr == nil && secondErr == nil && bytes.Equal(first, second)
}

// checkNotice stops at a mirror's copy. It stands in for changes that were left out, and no record could tell of the deletes among them.
func checkNotice(notice *codec.Change) error {
	if notice.Operation != codec.CopyBegin {
		return nil
	}
	return fault.New(fault.Refused, "--format debezium cannot say that a copy replaces the table %s.%s, as it does under --mirror", notice.Table.Schema, notice.Table.Name).
		Hint("make a capture with --snapshot --allow all in place of --mirror, or %s", takeAnotherFormat)
}

// AppendLines appends the change's values, one a line. A tombstone has none. After an error dst is as it was.
func (e *Encoder) AppendLines(dst []byte, change *codec.Change) (_ []byte, err error) {
	if change.Operation.IsNotice() {
		return dst, checkNotice(change)
	}
	table, lines := e.layoutOf(change), dst
	for _, r := range e.split(table, change) {
		if r.op == opTombstone {
			continue
		}
		if lines, err = e.appendValue(lines, table, change, &r); err != nil {
			return dst, err
		}
		lines = append(lines, '\n')
	}
	return lines, nil
}

// Message is a record as a broker gets it.
type Message struct {
	Topic      string
	Key, Value []byte // nil for a table without a key, and for a tombstone

	// A half of a key change has a header of that name, with the other half's key.
	Header      string
	HeaderValue []byte
}

// AppendMessages appends the change's messages to dst, and their bytes to text.
func (e *Encoder) AppendMessages(dst []Message, text []byte, change *codec.Change) (_ []Message, _ []byte, err error) {
	if change.Operation.IsNotice() {
		return dst, text, checkNotice(change)
	}
	// keep takes the text with something appended, and returns what was.
	keep := func(grown []byte, failure error) []byte {
		if failure != nil {
			err = failure
			return nil
		}
		start := len(text)
		text = grown
		return grown[start:len(grown):len(grown)]
	}
	table := e.layoutOf(change)
	for _, r := range e.split(table, change) {
		m := Message{Topic: table.topic, Header: r.header}
		if r.op == opMessage || r.key != nil && len(table.key) > 0 {
			m.Key = keep(e.appendKey(text, table, change, r.key))
		}
		if r.op != opTombstone {
			m.Value = keep(e.appendValue(text, table, change, &r))
		}
		if r.header != "" {
			m.HeaderValue = keep(e.appendRow(text, table.key, change, r.otherKey, false))
		}
		dst = append(dst, m)
	}
	return dst, text, err
}
