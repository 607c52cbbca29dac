package debezium

import (
	"encoding/base64"
	"encoding/hex"
	"strconv"
	"strings"

	"cdc/internal/jsontext"
)

// encoder appends a value's JSON, given the source's text for it.
type encoder func(dst, text []byte) ([]byte, error)

// connectType is one of Kafka Connect's types, with the way there from one of the source's.
type connectType struct {
	kind    string // int32, string, struct…
	inner   string // its schema's members for the parts of a struct, an array or a map
	logical string // those for its name, version and parameters

	alwaysOptional bool // even in a NOT NULL column

	encode       encoder
	encodeCopied encoder // for a row of a snapshot; nil if that is no different
	zero         string  // the source's text for what a NOT NULL column shows where it has no value
	zeroJSON     string  // the same as JSON, where no text gives it
	unavailable  []byte  // stands for a large value that did not change; nil if nothing can
}

func (t *connectType) isStruct() bool { return t.kind == "struct" }

// named makes it a logical type. The parameters are names and values in turn.
func (t *connectType) named(name string, parameters ...string) *connectType {
	t.logical = `,"name":` + quote(name) + `,"version":1`
	lead := `,"parameters":{`
	for i := 0; i < len(parameters); i += 2 {
		t.logical, lead = t.logical+lead+quote(parameters[i])+":"+quote(parameters[i+1]), ","
	}
	if len(parameters) > 0 {
		t.logical += "}"
	}
	return t
}

// schema leaves out a default or a field's name that is empty.
func (t *connectType) schema(optional bool, defaultJSON, field string) string {
	text := `{"type":"` + t.kind + `"` + t.inner + `,"optional":` + strconv.FormatBool(optional) + t.logical
	if defaultJSON != "" {
		text += `,"default":` + defaultJSON
	}
	if field != "" {
		text += `,"field":` + quote(field)
	}
	return text + "}"
}

func (t *connectType) zeroValue() []byte {
	if t.zeroJSON != "" {
		return []byte(t.zeroJSON)
	}
	value, _ := t.encode(nil, []byte(t.zero)) // a type's own zero always fits
	return value
}

func quote(text string) string { return string(jsontext.AppendString(nil, []byte(text))) }

func required(kind, name string) string { return (&connectType{kind: kind}).schema(false, "", name) }
func optional(kind, name string) string { return (&connectType{kind: kind}).schema(true, "", name) }

func structOf(fields ...string) *connectType {
	return &connectType{kind: "struct", inner: `,"fields":[` + strings.Join(fields, ",") + "]"}
}

// sourceSchema has the fields that every connector gives, and then its own.
func sourceSchema(connector string, own ...string) string {
	snapshot := (&connectType{kind: "string"}).named("io.debezium.data.Enum", "allowed", "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental")
	common := []string{
		required("string", "version"), required("string", "connector"), required("string", "name"), required("int64", "ts_ms"),
		snapshot.schema(true, `"false"`, "snapshot"), required("string", "db"), optional("string", "sequence"), optional("int64", "ts_us"), optional("int64", "ts_ns"),
	}
	return structOf(append(common, own...)...).named("io.debezium.connector."+connector+".Source").schema(false, "", "source")
}

var transactionSchema = structOf(required("string", "id"), required("int64", "total_order"), required("int64", "data_collection_order")).
	named("event.block").schema(true, "", "transaction")

func (l *layout) schemas() (key, value string) {
	rowOf := func(fields []field, suffix string) *connectType {
		var schemas []string
		for _, f := range fields {
			schemas = append(schemas, f.schema)
		}
		row := structOf(schemas...)
		row.logical = `,"name":` + quote(l.topic+suffix)
		return row
	}
	row := rowOf(l.fields, ".Value")
	envelope := structOf(row.schema(true, "", "before"), row.schema(true, "", "after"), l.engine.sourceSchema(), transactionSchema,
		required("string", "op"), optional("int64", "ts_ms"), optional("int64", "ts_us"), optional("int64", "ts_ns"))
	envelope.logical = `,"name":` + quote(l.topic+".Envelope") + `,"version":2`
	return rowOf(l.key, ".Key").schema(false, "", ""), envelope.schema(false, "", "")
}

func messageSchemas(s *Settings, source engine) (key, value string) {
	const name = "io.debezium.connector.postgresql.Message"
	message := structOf(optional("string", "prefix"), optional(binaryType(s).kind, "content")).named(name)
	envelope := structOf(required("string", "op"), optional("int64", "ts_ms"), source.sourceSchema(), transactionSchema, message.schema(false, "", "message"))
	return structOf(optional("string", "prefix")).named(name+"Key").schema(false, "", ""), envelope.named(name+"Value").schema(false, "", "")
}

func stringType(s *Settings) *connectType {
	return &connectType{kind: "string", unavailable: []byte(quote(s.Placeholder)), encode: func(dst, text []byte) ([]byte, error) {
		return jsontext.AppendString(dst, text), nil
	}}
}

func booleanType() *connectType {
	return &connectType{kind: "boolean", zero: "f", encode: func(dst, text []byte) ([]byte, error) {
		switch string(text) {
		case "t", "1", "true":
			return append(dst, "true"...), nil
		case "f", "0", "false", "":
			return append(dst, "false"...), nil
		}
		return nil, errMalformed
	}}
}

func binaryType(s *Settings) *connectType {
	var raw []byte
	t := &connectType{kind: "string", zero: `\x`, unavailable: []byte(quote(s.Placeholder))}
	if s.Binaries == "bytes" {
		t.kind, t.unavailable = "bytes", appendBase64(nil, []byte(s.Placeholder))
	}
	t.encode = func(dst, text []byte) (_ []byte, err error) {
		if raw, err = appendBytea(small(raw), text); err != nil {
			return nil, err
		}
		return appendBinary(dst, raw, s.Binaries), nil
	}
	return t
}

// small empties a buffer, and lets go of one that a large value has swollen.
func small(buffer []byte) []byte {
	if cap(buffer) > 4<<10 {
		return nil
	}
	return buffer[:0]
}

func appendBytea(dst, text []byte) ([]byte, error) {
	if len(text) < 2 || string(text[:2]) != `\x` {
		return nil, errMalformed
	}
	return hex.AppendDecode(dst, text[2:])
}

func appendBinary(dst, raw []byte, mode string) []byte {
	switch dst = append(dst, '"'); mode {
	case "hex":
		dst = hex.AppendEncode(dst, raw)
	case "base64-url-safe":
		dst = base64.URLEncoding.AppendEncode(dst, raw)
	default:
		dst = base64.StdEncoding.AppendEncode(dst, raw)
	}
	return append(dst, '"')
}

func appendBase64(dst, raw []byte) []byte { return appendBinary(dst, raw, "bytes") }

// unknownType gives a value's text as bytes.
func unknownType(s *Settings, isArray bool) *connectType {
	t := binaryType(s)
	t.zero, t.encode = "", func(dst, text []byte) ([]byte, error) { return appendBinary(dst, text, s.Binaries), nil }
	if isArray {
		return arrayType(s, t, arrayForm{delimiter: ','})
	}
	return t
}

// bitsType gives bits as a number's bytes, the lowest first. PostgreSQL's connector drops those that lead with zero.
func bitsType(s *Settings, length int, trimmed bool) *connectType {
	if length == 1 {
		return booleanType()
	}
	t := &connectType{kind: "bytes", unavailable: appendBase64(nil, []byte(s.Placeholder)), encode: func(dst, text []byte) ([]byte, error) {
		size := len(text)
		if !trimmed {
			size = max(size, length)
		}
		raw := make([]byte, (size+7)/8)
		for i, digit := range text {
			if digit != '0' && digit != '1' {
				return nil, errMalformed
			}
			bit := len(text) - 1 - i
			raw[bit/8] |= (digit - '0') << (bit % 8)
		}
		for trimmed && len(raw) > 0 && raw[len(raw)-1] == 0 {
			raw = raw[:len(raw)-1]
		}
		return appendBase64(dst, raw), nil
	}}
	return t.named("io.debezium.data.Bits", "length", strconv.Itoa(length))
}
