package jsontext

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"

	"github.com/jackc/pgx/v5/pgtype"
)

// AppendPlain gives a value of that type, or an array of them, as plain JSON. Whatever does not fit its type stays its exact text.
func AppendPlain(dst []byte, typeID uint32, isArray bool, text []byte) []byte {
	if !isArray {
		return appendScalar(dst, typeID, text)
	}
	if plain, fits := appendArray(dst, typeID, text); fits {
		return plain
	}
	return AppendString(dst, text)
}

// IsText reports whether a type is one of those for strings, whose plain form is AppendString's.
func IsText(typeID uint32) bool {
	return typeID == pgtype.TextOID || typeID == pgtype.VarcharOID || typeID == pgtype.BPCharOID || typeID == pgtype.XMLOID
}

func appendScalar(dst []byte, typeID uint32, text []byte) []byte {
	var plain []byte
	var fits bool
	switch typeID {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID:
		if size := numberLength(text); size > 0 && size == len(text) {
			return append(dst, text...)
		}
	case pgtype.BoolOID:
		switch string(text) {
		case "t":
			return append(dst, "true"...)
		case "f":
			return append(dst, "false"...)
		}
	case pgtype.JSONOID, pgtype.JSONBOID:
		plain, fits = appendDocument(dst, text)
	case pgtype.ByteaOID:
		plain, fits = appendBase64(dst, text)
	case pgtype.TimestampOID:
		plain, fits = appendTime(dst, text, "")
	case pgtype.TimestamptzOID:
		if local, isUTC := bytes.CutSuffix(text, []byte("+00")); isUTC {
			plain, fits = appendTime(dst, local, "Z")
		}
	}
	if fits {
		return plain
	}
	return AppendString(dst, text)
}

// numberLength returns the length of the JSON number that text starts with, or 0.
func numberLength(text []byte) int {
	at := 0
	next := func(a, b byte) bool {
		found := at < len(text) && (text[at] == a || text[at] == b)
		if found {
			at++
		}
		return found
	}
	digits := func() bool {
		start := at
		for at < len(text) && text[at]-'0' <= 9 {
			at++
		}
		return at > start
	}
	next('-', '-')
	if !next('0', '0') && !digits() || next('.', '.') && !digits() {
		return 0
	}
	if next('e', 'E') {
		if next('+', '-'); !digits() {
			return 0
		}
	}
	return at
}

func appendBase64(dst, text []byte) ([]byte, bool) {
	digits, isHex := bytes.CutPrefix(text, []byte(`\x`))
	if !isHex {
		return nil, false
	}
	dst = append(dst, '"')
	var chunk [3 * 128]byte // a multiple of three, so that only the last is padded
	for len(digits) > 0 {
		size, err := hex.Decode(chunk[:], digits[:min(len(digits), 2*len(chunk))])
		if err != nil {
			return nil, false
		}
		dst, digits = base64.StdEncoding.AppendEncode(dst, chunk[:size]), digits[2*size:]
	}
	return append(dst, '"'), true
}

// appendTime refuses what RFC 3339 cannot say: infinity, years BC or past 9999, and MySQL's zero dates.
func appendTime(dst, text []byte, zone string) ([]byte, bool) {
	const shape = "0000-00-00 00:00:00.000000000"
	if len(text) < len("0000-00-00 00:00:00") || len(text) > len(shape) || text[len(text)-1] == '.' {
		return nil, false
	}
	for at, char := range text {
		if char != shape[at] && (shape[at] != '0' || char-'0' > 9) {
			return nil, false
		}
	}
	if string(text[:4]) == "0000" || string(text[5:7]) == "00" || string(text[8:10]) == "00" {
		return nil, false
	}
	dst = append(append(append(append(dst, '"'), text[:10]...), 'T'), text[11:]...)
	return append(append(dst, zone...), '"'), true
}
