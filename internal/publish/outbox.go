package publish

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-json"
	"github.com/jackc/pgx/v5/pgtype"

	"cdc/codec"
	"cdc/internal/console"
	"cdc/internal/destination"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// outbox sends the new rows of some tables as the messages that they hold, as Debezium's outbox event router does.
type outbox struct {
	composer // for every other table
	outboxSettings

	isOutbox map[*destination.Table]bool
	warned   map[*destination.Table]bool
}

// withOutbox returns the composer as it is if no table is an outbox.
func withOutbox(others composer, settings outboxSettings) composer {
	if len(settings.tables) == 0 {
		return others
	}
	return &outbox{others, settings, map[*destination.Table]bool{}, map[*destination.Table]bool{}}
}

func (o *outbox) compose(dst []message, batch *destination.Batch, event *destination.Event) ([]message, error) {
	isOutbox, err := o.takes(event)
	switch {
	case err != nil:
		return nil, err
	case !isOutbox:
		return o.composer.compose(dst, batch, event)
	case event.Operation == codec.Update:
		return dst, o.passOverUpdate(event)
	case event.Operation != codec.Insert && event.Operation != codec.Upsert:
		return dst, nil // the application is clearing up
	}
	m, err := o.route(event)
	return append(dst, m), err
}

// takes reports whether the event is of an outbox. A table that only looks like one stops the run:
// after a typing mistake or a rename, its messages would be acknowledged without having reached their readers.
func (o *outbox) takes(event *destination.Event) (bool, error) {
	table := event.Table
	if isOutbox, known := o.isOutbox[table]; known || event.Message != nil {
		return isOutbox, nil
	}
	switch {
	case namesTable(o.notTables, table):
	case namesTable(o.tables, table):
		o.isOutbox[table] = true
		return true, nil
	case !event.After.Exists():
		return false, nil // a later event will show its columns
	case o.routedBy.placeIn(event.After) >= 0 && o.key.placeIn(event.After) >= 0 && o.payload.placeIn(event.After) >= 0:
		name := console.ShellWord(table.String())
		return false, fault.New(fault.Usage, "table %s has the columns of an outbox, and --outbox does not name it", table).
			Hint("if it is one: --outbox %s", name).Hint("to send its changes like any other table's: --not-outbox %s", name)
	}
	o.isOutbox[table] = false
	return false, nil
}

func namesTable(typed []string, table *destination.Table) bool {
	named, _ := sqldb.MatchLists(typed, []sqldb.Name{{Schema: table.Schema, Table: table.Name}})
	return len(named) > 0
}

func (o *outbox) passOverUpdate(event *destination.Event) error {
	if o.refusesUpdates {
		return fault.New(fault.Refused, "%s is an update of an outbox", event).Hint("to pass over it: -o table.op.invalid.behavior=warn")
	}
	if !o.warned[event.Table] {
		o.warned[event.Table] = true
		console.Warn(fmt.Sprintf("updates of the outbox %s are not sent, beginning with %s", event.Table, event))
	}
	return nil
}

// route makes the message of a new row.
func (o *outbox) route(event *destination.Event) (m message, err error) {
	read := func(column outboxColumn) cell {
		found, failure := column.read(event)
		err = cmp.Or(err, failure)
		return found
	}
	routedBy, key, payload := read(o.routedBy), read(o.key), read(o.payload)
	m = message{event: event, subject: strings.ReplaceAll(o.topic, routedByValue, topicWords(string(routedBy.text)))}
	m.key, m.value = key.spelt(o.keyAsJSON), payload.spelt(o.valueAsJSON)
	switch {
	case o.emptyIsTombstone && len(payload.text) == 0:
		m.value = nil
	case o.expandsPayload && json.Valid(payload.text):
		m.value = payload.text
	}
	for _, h := range o.headers {
		m.headers = append(m.headers, header{h.name, read(h.column).text})
	}
	return m, err
}

var plainWords = regexp.MustCompile(`^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$`)

// topicWords leaves a value as it is where every broker takes that. A row that could never be sent would hold up all behind it.
func topicWords(value string) string {
	if plainWords.MatchString(value) && len(value) <= longestValue {
		return value
	}
	return escapeName(abridged(value))
}

// outboxColumn is a column that a message is made from, with the option that names it.
type outboxColumn struct{ name, option string }

func (c outboxColumn) placeIn(row destination.Row) int {
	if at := slices.IndexFunc(row.Shape.Columns, func(column destination.Column) bool { return column.Name == c.name }); at >= 0 {
		return at
	}
	return slices.IndexFunc(row.Shape.Columns, func(column destination.Column) bool { return strings.EqualFold(column.Name, c.name) })
}

// cell is a value of an outbox's row.
type cell struct {
	text   []byte // nil for a null; of a binary column, its bytes
	typeID uint32
}

func (c outboxColumn) read(event *destination.Event) (cell, error) {
	at := c.placeIn(event.After)
	if at < 0 {
		return cell{}, fault.New(fault.Usage, "the outbox %s has no column %s, in %s", event.Table, c.name, event).Hint("name its own with -o %s=COLUMN", c.option)
	}
	value, found := event.After.Values[at], cell{typeID: event.After.Shape.Columns[at].TypeID}
	switch {
	case value.State == codec.Null:
	case value.State != codec.Present:
		return cell{}, fault.New(fault.Refused, "%s has no value for %s", event, c.name)
	case found.typeID == pgtype.ByteaOID:
		var err error
		if found.text, err = hex.AppendDecode([]byte{}, []byte(strings.TrimPrefix(string(value.Text), `\x`))); err != nil {
			return cell{}, fault.New(fault.Refused, "column %s of %s is not bytes in hex", c.name, event)
		}
	case len(value.Text) == 0:
		found.text = []byte{}
	default:
		found.text = value.Text
	}
	return found, nil
}

// spelt returns the value as it is, or as Kafka Connect's JsonConverter writes it without a schema.
func (c cell) spelt(asJSON bool) []byte {
	switch {
	case !asJSON || c.text == nil || c.typeID == pgtype.Int2OID || c.typeID == pgtype.Int4OID || c.typeID == pgtype.Int8OID:
		return c.text
	case c.typeID == pgtype.ByteaOID:
		quoted, _ := json.Marshal(c.text) // bytes always encode
		return quoted
	}
	return appendString(nil, string(c.text))
}
