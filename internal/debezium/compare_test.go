package debezium_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cdc/internal/dbtest"
)

// object is JSON with its members in their order. Its values are objects, []any, json.Number, strings, booleans and nil.
type object []member

type member struct {
	name  string
	value any
}

func decode(t *testing.T, text string) object {
	in := json.NewDecoder(strings.NewReader(text))
	in.UseNumber()
	var read func() any
	read = func() any {
		token, err := in.Token()
		dbtest.Must(t, err)
		switch token {
		case json.Delim('{'):
			members := object{}
			for in.More() {
				members = append(members, member{read().(string), read()})
			}
			read()
			return members
		case json.Delim('['):
			elements := []any{}
			for in.More() {
				elements = append(elements, read())
			}
			read()
			return elements
		}
		return token
	}
	return read().(object)
}

// at follows names, and gives nil where one is missing.
func (o object) at(names ...string) any {
	for _, m := range o {
		if m.name == names[0] {
			if inner, _ := m.value.(object); len(names) > 1 {
				return inner.at(names[1:]...)
			}
			return m.value
		}
	}
	return nil
}

func (o object) object(names ...string) object {
	inner, _ := o.at(names...).(object)
	return inner
}

// blot hides the values of members, and keeps their places.
func (o object) blot(names ...string) {
	for i := range o {
		if slices.Contains(names, o[i].name) {
			o[i].value = "*"
		}
	}
}

// spell gives JSON without quotes around names. Java 17 does not always print a float's shortest digits, so those are read and printed again.
func spell(value any, bits int) string {
	switch value := value.(type) {
	case object:
		if value == nil {
			return "null"
		}
		return "{" + join(value, ",", func(_ int, m member) string { return m.name + ":" + spell(m.value, bits) }) + "}"
	case []any:
		return "[" + join(value, ",", func(_ int, element any) string { return spell(element, bits) }) + "]"
	case string:
		return strconv.Quote(value)
	case json.Number:
		if strings.Contains(string(value), ".") {
			number, _ := strconv.ParseFloat(string(value), bits)
			format := byte('f')
			if strings.Contains(string(value), "E") {
				format = 'E'
			}
			return strconv.FormatFloat(number, format, -1, bits) + "f"
		}
	case nil:
		return "null"
	}
	return fmt.Sprint(value)
}

// decoded is a message without what is bound to differ: the version, the time of processing, and the moment of a snapshot.
type decoded struct {
	key, value object // their payloads

	keySchema, valueSchema, headers string
}

// byTable groups messages, with a table's copied rows in the order of their keys.
func byTable(t *testing.T, db *dbtest.Database, messages []message) map[string][]decoded {
	tables := map[string][]decoded{}
	// A name such as db4 may also stand inside a UUID.
	rename := strings.NewReplacer("."+db.Name+".", ".shop.", `"`+db.Name+`"`, `"shop"`, `"`+db.Name+".", `"shop.`).Replace
	for _, m := range messages {
		unwrap := func(text *string) (schema string, payload object) {
			if text == nil {
				return "", nil
			}
			inner, opens := strings.CutPrefix(rename(*text), `{"schema":`)
			inner, closes := strings.CutSuffix(inner, "}")
			schema, rest, parted := strings.Cut(inner, `,"payload":`)
			if !opens || !closes || !parted {
				t.Fatal("no schema and payload in", *text)
			}
			return schema, decode(t, rest)
		}
		var d decoded
		d.keySchema, d.key = unwrap(m.Key)
		d.valueSchema, d.value = unwrap(m.Value)
		headers := maps.Clone(m.Headers)
		delete(headers, "EventId")
		if id, has := headers["__debezium.context.runId"]; has {
			headers["__debezium.context.runId"] = fmt.Sprint(len(id), " characters")
		}
		d.headers = fmt.Sprint(headers)
		payload := d.value
		payload.blot("ts_ms", "ts_us", "ts_ns")
		if payload.object("source").blot("version"); payload.at("op") == "r" {
			payload.object("source").blot("snapshot", "ts_ms", "ts_us", "ts_ns", "sequence", "txId", "lsn", "file", "pos")
		}
		if payload.at("after", "what") == "first" { // Debezium has yet to see a commit
			payload.object("source").blot("sequence")
		}
		if payload.at("op") == "t" && db.Engine != dbtest.PostgreSQL { // Debezium cuts these to milliseconds
			payload.object("source").blot("ts_us", "ts_ns")
		}
		topic := rename(m.Topic)
		tables[topic] = append(tables[topic], d)
	}
	for _, own := range tables {
		copied := 0
		for copied < len(own) && own[copied].value.at("op") == "r" {
			copied++
		}
		slices.SortFunc(own[:copied], func(a, b decoded) int {
			return cmp.Compare(spell(a.key, 64), spell(b.key, 64))
		})
	}
	return tables
}

// facts spells every part of a table's messages, with a name for each: a column's schema, its values in turn, and so on.
// Without positions it leaves out what differs from one run to the next.
func facts(t *testing.T, messages []decoded, positions bool) map[string][]string {
	found := map[string][]string{}
	note := func(name, text string) { found[name] = append(found[name], text) }
	noteOnce := func(name, text string) {
		if !slices.Contains(found[name], text) {
			note(name, text)
		}
	}
	bits, noted := map[string]int{}, map[string]bool{"": true}
	for _, m := range messages {
		payload, source := slices.Clone(m.value), slices.Clone(m.value.object("source"))
		note("records", fmt.Sprint(cmp.Or(payload.at("op"), "tombstone"), spell(m.key, 64)))
		if positions {
			note("headers", m.headers)
		} else {
			noteOnce("headers", m.headers)
		}
		if m.key != nil {
			noteOnce("key schema", m.keySchema)
		}
		if !noted[m.valueSchema] {
			noted[m.valueSchema], bits = true, noteSchema(decode(t, m.valueSchema), noteOnce)
		}
		if m.value == nil {
			continue
		}
		for _, name := range []string{"before", "after"} {
			row := payload.object(name)
			if row != nil {
				noteOnce("columns", join(row, ",", func(_ int, m member) string { return m.name }))
				payload.blot(name)
			}
			for _, column := range row {
				note(column.name, spell(column.value, cmp.Or(bits[column.name], 64)))
			}
		}
		if payload.blot("source"); positions {
			note("envelope", spell(payload, 64))
			note("source", spell(source, 64))
		} else {
			source.blot("ts_ms", "ts_us", "ts_ns", "sequence", "txId", "lsn", "server_id", "gtid", "file", "pos", "thread")
			noteOnce("envelope", spell(payload, 64))
			noteOnce("source", spell(source, 64))
		}
	}
	return found
}

// noteSchema notes each part of an envelope's schema, and returns the size of the columns that are 32-bit floats.
func noteSchema(envelope object, note func(name, text string)) (bits map[string]int) {
	bits = map[string]int{}
	for _, part := range envelope.at("fields").([]any) {
		part := part.(object)
		if name := part.at("field"); name == "before" || name == "after" {
			note("columns", join(part.at("fields").([]any), ",", func(_ int, column any) string {
				name, schema := column.(object).at("field").(string), spell(column, 64)
				if note(name+" schema", schema); strings.Contains(schema, `type:"float"`) {
					bits[name] = 32
				}
				return name
			}))
			part.blot("fields")
		}
		note(fmt.Sprint("schema of ", part.at("field")), spell(part, 64))
	}
	envelope.blot("fields")
	note("schema", spell(envelope, 64))
	return bits
}

// wantSame names the first difference in each fact.
func wantSame(t *testing.T, ours, theirs map[string][]decoded) {
	t.Helper()
	if got, want := slices.Sorted(maps.Keys(ours)), slices.Sorted(maps.Keys(theirs)); !slices.Equal(got, want) {
		t.Errorf("our topics are %q, and Debezium's %q", got, want)
	}
	for _, topic := range slices.Sorted(maps.Keys(theirs)) {
		got, want := facts(t, ours[topic], true), facts(t, theirs[topic], true)
		names := maps.Clone(got)
		maps.Copy(names, want)
		for _, name := range slices.Sorted(maps.Keys(names)) {
			if slices.Equal(got[name], want[name]) {
				continue
			}
			own, other, at := append(got[name], "(the end)"), append(want[name], "(the end)"), 0
			for own[at] == other[at] {
				at++
			}
			t.Errorf("%s, %s, number %d:\n     cdc %.700s\nDebezium %.700s", topic, name, at, own[at], other[at])
		}
	}
}
