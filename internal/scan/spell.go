package scan

import (
	"bytes"
	"database/sql/driver"
	"encoding/hex"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/buffer"
	"cdc/internal/sqldb"
)

// AppendFloat spells a float as PostgreSQL does: the shortest exact digits, with an exponent only if they are far from the point.
func AppendFloat(dst []byte, number float64, bits int) []byte {
	if math.IsInf(number, 0) {
		return append(dst, strings.TrimPrefix(strconv.FormatFloat(number, 'f', 0, bits), "+")+"inity"...)
	}
	low, high := 1e-4, 1e15
	if bits == 32 {
		low, high = float64(float32(low)), 1e6
	}
	if size := math.Abs(number); size != 0 && (size < low || size >= high) {
		return strconv.AppendFloat(dst, number, 'e', -1, bits)
	}
	return strconv.AppendFloat(dst, number, 'f', -1, bits)
}

// AppendBytea spells bytes as PostgreSQL does.
func AppendBytea(dst, data []byte) []byte {
	return hex.AppendEncode(buffer.Grow(append(dst, `\x`...), hex.EncodedLen(len(data))), data)
}

// TrimFraction drops the zeros that pad a time's fraction.
func TrimFraction(text []byte) []byte {
	if bytes.IndexByte(text, '.') < 0 {
		return text
	}
	return bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
}

// AppendMySQL spells a value that MySQL sends as bytes: text in UTF-8, a decimal, a time in UTC, or the bytes of a blob or a BIT.
// Integers are spelt in decimal, and floats by AppendFloat with their own width.
func AppendMySQL(dst []byte, column *sqldb.Column, text []byte) []byte {
	switch column.BaseID {
	case pgtype.ByteaOID:
		return AppendBytea(dst, text)
	case pgtype.TimestampOID, pgtype.TimeOID:
		return append(dst, TrimFraction(text)...)
	case pgtype.TimestamptzOID:
		if dst = append(dst, TrimFraction(text)...); !bytes.HasPrefix(text, []byte("0000")) {
			dst = append(dst, "+00"...)
		}
		return dst
	case pgtype.NumericOID:
		for len(text) > 1 && text[0] == '0' && text[1] != '.' { // ZEROFILL
			text = text[1:]
		}
	case pgtype.BitOID:
		width, _ := strconv.Atoi(strings.Trim(column.Type, "bit()"))
		for bit := min(width, 8*len(text)) - 1; bit >= 0; bit-- {
			dst = append(dst, '0'+text[len(text)-1-bit/8]>>(bit%8)&1)
		}
		return dst
	}
	return buffer.Append(dst, text)
}

// AppendSQLite spells a value as SQLite stores it. asStored leaves a time's text as it is, which a key needs: two spellings of one time are two rows.
func AppendSQLite(dst []byte, typeID uint32, asStored bool, value driver.Value) []byte {
	switch value := value.(type) {
	case int64:
		if typeID == pgtype.BoolOID && value&^1 == 0 {
			return append(dst, "ft"[value])
		}
		return strconv.AppendInt(dst, value, 10)
	case float64:
		if typeID == pgtype.NumericOID && !math.IsInf(value, 0) {
			return strconv.AppendFloat(dst, value, 'f', -1, 64)
		}
		return AppendFloat(dst, value, 64)
	case []byte:
		return AppendBytea(dst, value)
	case string:
		switch {
		case typeID == pgtype.ByteaOID:
			return AppendBytea(dst, []byte(value))
		case !asStored && (typeID == pgtype.TimestampOID || typeID == pgtype.TimestamptzOID):
			return AppendStoredTime(dst, value, typeID == pgtype.TimestamptzOID)
		}
		return buffer.Append(dst, value)
	}
	return dst
}

// AppendStoredTime respells a time that SQLite holds as text. One that does not fit its column's type stays as it is.
func AppendStoredTime(dst []byte, text string, zoned bool) []byte {
	if len(text) < len(time.DateTime) || text[4] != '-' || text[10] != ' ' && text[10] != 'T' || text[16] != ':' {
		return append(dst, text...)
	}
	start, fraction := len(dst), text[len(time.DateTime):]
	zone := strings.TrimLeft(strings.TrimPrefix(fraction, "."), "0123456789")
	if zone != "" {
		for _, layout := range []string{"Z07:00", "Z07", "Z0700"} {
			if instant, err := time.Parse(time.DateTime+layout, text[:10]+" "+text[11:]); zoned && err == nil {
				return instant.UTC().AppendFormat(dst, time.DateTime+".999999999+00")
			}
		}
		return append(dst, text...)
	}
	dst = append(dst, text...)
	dst[start+10] = ' '
	return dst[:start+len(TrimFraction(dst[start:]))]
}
