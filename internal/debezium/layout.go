package debezium

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"

	"cdc/codec"
)

// engine is what differs between Debezium's connectors.
type engine interface {
	// typeOf returns nil for a type that Debezium does not know.
	typeOf(s *Settings, column codec.Column, declared codec.DeclaredColumn) *connectType
	// defaultOf returns the text of the value that Debezium takes for the column's default.
	defaultOf(column codec.Column, declared codec.DeclaredColumn) (text string, has bool)
	// skipsKeyChangeAsUpdate reports whether skipped.operations takes a key change for an update, and not for a delete and a create.
	skipsKeyChangeAsUpdate() bool

	// These give the parts of the field "source".
	sourceSchema() string
	names(table *codec.Table) (database, names string)
	appendSequence(dst []byte, change *codec.Change) []byte
	appendPosition(dst []byte, change *codec.Change) []byte
}

// layout is the JSON that every record of a table repeats.
type layout struct {
	layoutKey
	engine      engine
	topic       string
	fields, key []field

	keySchema, valueSchema []byte // up to the payload; nil without schemas
	sourceOpening          []byte // up to the value of ts_ms
	database, names        []byte
}

type layoutKey struct {
	origin    *codec.Origin
	table     *codec.Table
	isMessage bool
}

// field is a column in a key or a row.
type field struct {
	*connectType
	name       string
	column     int
	identifies bool // it is part of the replica identity
	schema     string

	opening   []byte // up to its value
	null      []byte
	absent    []byte // for a value that the server did not send
	hidesNull bool   // null is the column's default, and nobody has been told
}

// maxLayouts bounds the memory that tables of the past take.
const maxLayouts = 2000

func (e *Encoder) layoutOf(change *codec.Change) *layout {
	key := layoutKey{change.Place.Origin, change.Table, change.Operation == codec.Message}
	if e.last != nil && e.last.layoutKey == key {
		return e.last
	}
	if e.last = e.layouts[key]; e.last == nil {
		if e.layouts == nil || len(e.layouts) >= maxLayouts {
			e.layouts = map[layoutKey]*layout{}
		}
		e.last = e.newLayout(key)
		e.layouts[key] = e.last
	}
	return e.last
}

func (e *Encoder) newLayout(key layoutKey) *layout {
	l := &layout{layoutKey: key, engine: postgres{key.origin.Database}}
	if key.origin.Type == "mysql" {
		l.engine = mysql{}
	}
	prefix := cmp.Or(e.settings.Prefix, key.origin.Database, key.table.Schema)
	database, names := l.engine.names(key.table)
	l.database, l.names = []byte(`,"db":`+quote(database)), []byte(names)
	l.sourceOpening = fmt.Appendf(nil, `,"source":{"version":"%s","connector":%s,"name":%s,"ts_ms":`, version, quote(key.origin.Type), quote(prefix))

	var keySchema, valueSchema string
	if key.isMessage {
		l.topic = topicName(prefix + ".message")
		keySchema, valueSchema = messageSchemas(&e.settings, l.engine)
	} else {
		l.topic = topicName(prefix + "." + key.table.Schema + "." + key.table.Name)
		e.layOutColumns(l)
		keySchema, valueSchema = l.schemas()
	}
	if e.settings.KeySchemas {
		l.keySchema = []byte(`{"schema":` + keySchema + `,"payload":`)
	}
	if e.settings.ValueSchemas {
		l.valueSchema = []byte(`{"schema":` + valueSchema + `,"payload":`)
	}
	return l
}

// topicName has an underscore for each of Java's characters that Kafka does not take.
func topicName(name string) string {
	var topic strings.Builder
	for _, char := range name {
		if strings.ContainsRune("._-", char) || '0' <= char && char <= '9' || 'a' <= char && char <= 'z' || 'A' <= char && char <= 'Z' {
			topic.WriteRune(char)
		} else {
			topic.WriteString(strings.Repeat("_", utf16.RuneLen(char)))
		}
	}
	return topic.String()
}

func (e *Encoder) layOutColumns(l *layout) {
	table := l.table
	if len(table.Columns) == 0 {
		return
	}
	key := keyOf(table)
	l.key = make([]field, len(key))
	for i, column := range table.Columns {
		declared, inKey := table.Declared.Columns[i], slices.Index(key, i)
		kind := l.engine.typeOf(&e.settings, column, declared)
		if kind == nil && (e.settings.UnknownTypes || inKey >= 0) { // without a part of their key, rows would pass for one another
			kind = unknownType(&e.settings, column.Array)
		}
		if kind == nil {
			e.warnings.Once(fmt.Sprintf("column %s of %s.%s is left out, since --format debezium has no spelling for %s", column.Name, table.Schema, table.Name, declared.Type),
				"to have its text as bytes: -o include.unknown.datatypes=true")
			continue
		}
		made := e.newField(l, kind, i)
		if l.fields = append(l.fields, made); inKey >= 0 {
			l.key[inKey] = made
		}
	}
	for _, fields := range [][]field{l.fields, l.key} {
		lead := "{"
		for i := range fields {
			fields[i].opening, lead = []byte(lead+quote(fields[i].name)+":"), ","
		}
	}
}

// keyOf prefers the primary key, and then a unique one without nulls, unless the server leaves a part of it out of deletes.
func keyOf(table *codec.Table) []int {
	declared := table.Declared
	key := declared.PrimaryKey
	if len(key) == 0 && !slices.ContainsFunc(declared.UniqueKey, func(column int) bool { return !declared.Columns[column].NotNull }) {
		key = declared.UniqueKey
	}
	unlogged := declared.Identity == 'i' && slices.ContainsFunc(key, func(column int) bool { return !slices.Contains(table.Key, column) })
	if len(key) == 0 || unlogged {
		return table.Key
	}
	return key
}

func (e *Encoder) newField(l *layout, kind *connectType, index int) field {
	column, declared := l.table.Columns[index], l.table.Declared.Columns[index]
	f := field{connectType: kind, name: column.Name, column: index, identifies: slices.Contains(l.table.Key, index), null: []byte("null")}
	var fallback []byte
	if text, has := l.engine.defaultOf(column, declared); has && !kind.isStruct() {
		var err error
		if fallback, err = kind.encode(nil, []byte(text)); err != nil {
			fallback = nil
		}
	}
	f.schema = kind.schema(!declared.NotNull || kind.alwaysOptional, string(fallback), column.Name)
	if fallback != nil && e.settings.NullAsDefault && !declared.NotNull {
		f.null, f.hidesNull = fallback, true
	}
	switch {
	case !declared.NotNull:
		f.absent = f.null
	case fallback != nil:
		f.absent = fallback
	default:
		f.absent = kind.zeroValue()
	}
	return f
}
