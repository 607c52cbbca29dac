package binlog

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"
)

// The kinds of value in MySQL's binary JSON.
const (
	jsonSmallObject = iota
	jsonLargeObject
	jsonSmallArray
	jsonLargeArray
	jsonLiteral
	jsonInt16
	jsonUint16
	jsonInt32
	jsonUint32
	jsonInt64
	jsonUint64
	jsonDouble
	jsonString
	jsonOpaque = 15
)

// jsonDepth is the server's own limit.
const jsonDepth = 100

// jsonWriter spells a binary document as the server does in a SELECT.
type jsonWriter struct {
	text []byte
	room int // how many more values and bytes the document can hold; offsets that point to one part twice use it up
	bad  bool
}

func (w *jsonWriter) append(dst, document []byte) ([]byte, error) {
	if len(document) == 0 { // what a NOT NULL column is left with when it is given nothing
		return append(dst, "null"...), nil
	}
	*w = jsonWriter{text: dst, room: 2 * len(document)}
	w.value(document[0], document[1:], 0)
	dst, w.text = w.text, nil
	if w.bad {
		return nil, errMalformed
	}
	return dst, nil
}

func (w *jsonWriter) use(size int) bool {
	w.room -= size
	w.bad = w.bad || w.room < 0
	return !w.bad
}

func (w *jsonWriter) value(kind byte, data []byte, depth int) {
	in := cursor{rest: data}
	if !w.use(1) {
		return
	}
	switch kind {
	case jsonSmallObject, jsonLargeObject, jsonSmallArray, jsonLargeArray:
		w.container(kind, data, depth+1)
	case jsonLiteral:
		w.text = append(w.text, [...]string{"null", "true", "false"}[in.byte()%3]...)
	case jsonInt16:
		w.text = strconv.AppendInt(w.text, int64(int16(in.little(2))), 10)
	case jsonInt32:
		w.text = strconv.AppendInt(w.text, int64(int32(in.little(4))), 10)
	case jsonInt64:
		w.text = strconv.AppendInt(w.text, int64(in.little(8)), 10)
	case jsonUint16, jsonUint32, jsonUint64:
		w.text = strconv.AppendUint(w.text, in.little(2<<((kind-jsonUint16)/2)), 10)
	case jsonDouble:
		w.text = appendJSONDouble(w.text, math.Float64frombits(in.little(8)))
	case jsonString:
		w.string(takeVarying(&in))
	case jsonOpaque:
		w.opaque(in.byte(), takeVarying(&in))
	default:
		in.fail()
	}
	w.bad = w.bad || in.bad
}

func takeVarying(in *cursor) []byte {
	length, size := binary.Uvarint(in.rest)
	if size <= 0 {
		in.fail()
	}
	in.take(max(size, 0))
	return in.take(int(length))
}

// container reads a count and a size, an entry for each key, an entry for each value, and then what the entries point to.
func (w *jsonWriter) container(kind byte, data []byte, depth int) {
	word, isObject, brackets := 2, kind <= jsonLargeObject, "[]"
	if kind == jsonLargeObject || kind == jsonLargeArray {
		word = 4
	}
	in := cursor{rest: data}
	count := int(in.little(word))
	in.take(word)
	var keys cursor
	if isObject {
		keys.rest, brackets = in.take(count*(word+2)), "{}"
	}
	w.bad = w.bad || depth > jsonDepth
	at := func(offset uint64) []byte { return data[min(offset, uint64(len(data))):] }
	w.text = append(w.text, brackets[0])
	for i := 0; i < count && !in.bad && !w.bad; i++ {
		if i > 0 {
			w.text = append(w.text, ", "...)
		}
		if isObject {
			key := cursor{rest: at(keys.little(word))}
			w.string(key.take(int(keys.little(2))))
			w.text, w.bad = append(w.text, ": "...), w.bad || key.bad
		}
		kind := in.byte()
		if inline := kind >= jsonLiteral && kind <= jsonUint16 || word == 4 && (kind == jsonInt32 || kind == jsonUint32); inline {
			w.value(kind, in.take(word), depth)
		} else {
			w.value(kind, at(in.little(word)), depth)
		}
	}
	w.text, w.bad = append(w.text, brackets[1]), w.bad || in.bad
}

var jsonEscapes = [256]string{'"': `\"`, '\\': `\\`, '\b': `\b`, '\f': `\f`, '\n': `\n`, '\r': `\r`, '\t': `\t`}

func (w *jsonWriter) string(text []byte) {
	if !w.use(len(text)) {
		return
	}
	const digits = "0123456789abcdef"
	dst, copied := append(w.text, '"'), 0
	for at, char := range text {
		if char >= ' ' && char != '"' && char != '\\' {
			continue
		}
		dst, copied = append(dst, text[copied:at]...), at+1
		if escape := jsonEscapes[char]; escape != "" {
			dst = append(dst, escape...)
		} else {
			dst = append(dst, '\\', 'u', '0', '0', digits[char>>4], digits[char&15])
		}
	}
	w.text = append(append(dst, text[copied:]...), '"')
}

// opaque spells a value of an SQL type that JSON lacks.
func (w *jsonWriter) opaque(sqlType byte, data []byte) {
	if !w.use(len(data)) {
		return
	}
	in := cursor{rest: data}
	switch sqlType {
	case decimalType:
		precision, scale := int(in.byte()), int(in.byte())
		if precision == 0 || scale > precision || len(in.rest) < decimalSize(precision, scale) {
			w.bad = true
			return
		}
		w.text = appendDecimal(w.text, in.rest, precision, scale)
	case dateType:
		w.text = append(appendPackedDate(append(w.text, '"'), in.little(8)>>microsBits), '"')
	case oldTimeType:
		text, micros := appendTime(append(w.text, '"'), int64(in.little(8)))
		w.text = append(appendPadded(append(text, '.'), micros, 6), '"')
	case oldDatetimeType, oldTimestampType:
		packed := in.little(8)
		text := appendDatetime(append(w.text, '"'), packed>>microsBits)
		w.text = append(appendPadded(append(text, '.'), packed&(1<<microsBits-1), 6), '"')
	case varStringType:
		w.string(data)
	default:
		w.text = appendOpaqueBytes(w.text, sqlType, data)
	}
	w.bad = w.bad || in.bad
}

// varStringType appears only inside JSON.
const varStringType = 253

// appendOpaqueBytes breaks its lines as TO_BASE64 does.
func appendOpaqueBytes(dst []byte, sqlType byte, data []byte) []byte {
	const lineBytes = 57
	dst = append(strconv.AppendUint(append(dst, `"base64:type`...), uint64(sqlType), 10), ':')
	for ; len(data) > lineBytes; data = data[lineBytes:] {
		dst = append(base64.StdEncoding.AppendEncode(dst, data[:lineBytes]), `\n`...)
	}
	return append(base64.StdEncoding.AppendEncode(dst, data), '"')
}

// appendJSONDouble gives the shortest exact digits, with an exponent if the point is over fifteen places from them.
func appendJSONDouble(dst []byte, number float64) []byte {
	var scratch [32]byte
	mantissa, exponentText, _ := bytes.Cut(strconv.AppendFloat(scratch[:0], number, 'e', -1, 64), []byte("e"))
	exponent, _ := strconv.Atoi(string(exponentText))
	decimals := 0
	if point := bytes.IndexByte(mantissa, '.'); point >= 0 {
		decimals = len(mantissa) - point - 1
	}
	switch {
	case exponent < -15 || exponent >= 15 && decimals <= exponent:
		return strconv.AppendInt(append(append(dst, mantissa...), 'e'), int64(exponent), 10)
	case decimals <= exponent:
		return append(strconv.AppendFloat(dst, number, 'f', -1, 64), ".0"...)
	}
	return strconv.AppendFloat(dst, number, 'f', -1, 64)
}
