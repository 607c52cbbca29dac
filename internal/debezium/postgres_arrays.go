package debezium

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"unicode/utf16"

	"cdc/internal/jsontext"
)

type arrayForm struct {
	delimiter byte
	hasNulls  bool // its schema lets an element be null
}

// errBreaksSchema is for what JSON can hold and Kafka Connect would refuse to read.
var errBreaksSchema = &unfit{"is an array with several dimensions, or with a null that its schema forbids", "-o value.converter.schemas.enable=false"}

func arrayType(s *Settings, element *connectType, form arrayForm) *connectType {
	t := &connectType{kind: "array", inner: `,"items":` + element.schema(form.hasNulls, "", ""), zero: "{}"}
	switch element.kind {
	case "int16", "int32", "int64", "float", "double":
		lead := byte('[')
		for _, char := range []byte(s.Placeholder) {
			t.unavailable, lead = appendInteger(append(t.unavailable, lead), uint64(char)), ','
		}
		t.unavailable = append(t.unavailable, ']')
	default:
		if element.unavailable != nil {
			t.unavailable = []byte("[" + string(element.unavailable) + "]")
		} else if element.kind == "string" {
			t.unavailable = []byte("[" + quote(s.Placeholder) + "]")
		}
	}
	reader := &arrayReader{arrayForm: form, element: element.encode, strict: s.ValueSchemas}
	t.encode = reader.append
	return t
}

type arrayReader struct {
	arrayForm
	element  encoder
	strict   bool
	unquoted []byte
}

// append drops the bounds that an array may have of its own, as Debezium does.
func (r *arrayReader) append(dst, text []byte) (_ []byte, err error) {
	if bytes.HasPrefix(text, []byte("[")) {
		_, text, _ = bytes.Cut(text, []byte("="))
	}
	// An element or a list may begin only after an opening brace or a delimiter.
	depth, open, last := 0, true, byte(0)
	for len(text) > 0 && (depth > 0 || last == 0) {
		char := text[0]
		switch {
		case char == '{' && open:
			if depth++; depth > 1 && r.strict {
				return nil, errBreaksSchema
			}
			dst, text = append(dst, '['), text[1:]
		case depth == 0:
			return nil, errMalformed
		case char == '}' && (!open || last == '{'):
			dst, text, depth, open = append(dst, ']'), text[1:], depth-1, false
		case char == r.delimiter && !open:
			dst, text, open = append(dst, ','), text[1:], true
		case !open:
			return nil, errMalformed
		default:
			if dst, text, err = r.appendElement(dst, text); err != nil {
				return nil, err
			}
			open = false
		}
		last = char
	}
	if depth > 0 || last == 0 || len(text) > 0 {
		return nil, errMalformed
	}
	return dst, nil
}

func (r *arrayReader) appendElement(dst, text []byte) (_, rest []byte, err error) {
	if text[0] == '"' {
		if r.unquoted, rest, err = cutQuoted(small(r.unquoted), text); err == nil {
			dst, err = r.element(dst, r.unquoted)
		}
		return dst, rest, err
	}
	end := 0
	for end < len(text) && text[end] != r.delimiter && text[end] != '}' {
		end++
	}
	switch {
	case end == 0:
		err = errMalformed
	case string(text[:end]) != "NULL":
		dst, err = r.element(dst, text[:end])
	case r.strict && !r.hasNulls:
		err = errBreaksSchema
	default:
		dst = append(dst, "null"...)
	}
	return dst, text[end:], err
}

// cutQuoted appends what stands between the double quotes that text begins with.
func cutQuoted(dst, text []byte) (_, rest []byte, err error) {
	for at := 1; at < len(text) && text[0] == '"'; at++ {
		if text[at] == '"' {
			return dst, text[at+1:], nil
		}
		if text[at] == '\\' && at+1 < len(text) {
			at++
		}
		dst = append(dst, text[at])
	}
	return nil, nil, errMalformed
}

// hstoreType gives an object's JSON as a string. Its members come in the order of Java's HashMap.
func hstoreType(s *Settings) *connectType {
	type member struct {
		hash uint32
		json string
	}
	t := stringType(s).named("io.debezium.data.Json")
	t.unavailable = []byte(quote("{" + quote(s.Placeholder) + ":" + quote(s.Placeholder) + "}"))
	t.encode = func(dst, text []byte) ([]byte, error) {
		var members []member
		for len(text) > 0 {
			key, rest, err := cutQuoted(nil, text)
			if err != nil {
				return nil, err
			}
			value := "null"
			if text = bytes.TrimPrefix(rest, []byte("=>")); bytes.HasPrefix(text, []byte("NULL")) {
				text = text[len("NULL"):]
			} else {
				var unquoted []byte
				if unquoted, text, err = cutQuoted(nil, text); err != nil {
					return nil, err
				}
				value = quote(string(unquoted))
			}
			members, text = append(members, member{javaHash(string(key)), quote(string(key)) + ":" + value}), bytes.TrimPrefix(text, []byte(", "))
		}
		buckets := uint32(16)
		for len(members) > int(buckets/4*3) {
			buckets *= 2
		}
		slices.SortStableFunc(members, func(a, b member) int { return cmp.Compare(a.hash%buckets, b.hash%buckets) })
		texts := make([]string, len(members))
		for i, m := range members {
			texts[i] = m.json
		}
		return jsontext.AppendString(dst, []byte("{"+strings.Join(texts, ",")+"}")), nil
	}
	return t
}

func javaHash(text string) (hash uint32) {
	for _, unit := range utf16.Encode([]rune(text)) {
		hash = 31*hash + uint32(unit)
	}
	return hash ^ hash>>16
}
