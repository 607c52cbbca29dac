package postgres

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/apply/internal/engine"
)

// encoder appends the binary form of a value that is spelt as the server itself would spell it.
// It declines any other text, valid or not, and leaves that to the server.
type encoder func(dst, text []byte) (_ []byte, ok bool)

var encoders = map[uint32]encoder{
	pgtype.TextOID: appendAsIs, pgtype.VarcharOID: appendAsIs, pgtype.BPCharOID: appendAsIs, pgtype.JSONOID: appendAsIs,
	pgtype.JSONBOID: appendJSONB, pgtype.BoolOID: appendBool, pgtype.ByteaOID: appendBytea, pgtype.UUIDOID: appendUUID,
	pgtype.Int2OID: appendInt16, pgtype.Int4OID: appendInt32, pgtype.Int8OID: appendInt64,
	pgtype.Float4OID: appendFloat32, pgtype.Float8OID: appendFloat64, pgtype.NumericOID: appendNumeric,
	pgtype.DateOID: appendDate, pgtype.TimestampOID: appendTimestamp, pgtype.TimestamptzOID: appendTimestamptz,
}

// binaryFormatOf returns nil if one of the row's columns has a type without an encoder.
//
// The server cannot tell bytes of one type from those of another, and the user may have altered the table since it was read
// from the catalog. So the types are asked for each time, by preparing a query, whose lock keeps them until the commit.
func (p *Engine) binaryFormatOf(ctx context.Context, row *engine.Change) (*copyFormat, error) {
	var columns []encoder
	err := p.withConn(func(conn *pgconn.PgConn) error {
		described, err := conn.Prepare(ctx, "", "SELECT "+engine.ColumnList(row.Set)+" FROM "+row.Table.Alone, nil)
		for i := 0; err == nil && i < len(described.Fields) && encoders[described.Fields[i].DataTypeOID] != nil; i++ {
			columns = append(columns, encoders[described.Fields[i].DataTypeOID]) // a domain shows as its base type
		}
		return err
	})
	if len(columns) < len(row.Set) {
		return nil, err
	}
	const signature, noFlags, noExtension = "PGCOPY\n\xff\r\n\x00", "\x00\x00\x00\x00", "\x00\x00\x00\x00"
	appendRow := func(dst []byte, row []engine.Cell) ([]byte, bool) { return appendBinaryRow(dst, row, columns) }
	return &copyFormat{" (FORMAT binary)", signature + noFlags + noExtension, appendRow}, nil
}

func appendBinaryRow(dst []byte, row []engine.Cell, columns []encoder) (_ []byte, ok bool) {
	dst = binary.BigEndian.AppendUint16(dst, uint16(len(row)))
	for i := range row {
		if dst = append(dst, 0xff, 0xff, 0xff, 0xff); row[i].Form == engine.AsNull {
			continue
		}
		start := len(dst)
		if dst, ok = columns[i](dst, row[i].Text); !ok {
			return nil, false
		}
		binary.BigEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
	}
	return dst, true
}

func appendAsIs(dst, text []byte) ([]byte, bool) { return append(dst, text...), true }

func appendJSONB(dst, text []byte) ([]byte, bool) {
	const version = 1
	return append(append(dst, version), text...), true
}

func appendBool(dst, text []byte) ([]byte, bool) {
	if string(text) == "t" {
		return append(dst, 1), true
	}
	return append(dst, 0), string(text) == "f"
}

func appendBytea(dst, text []byte) ([]byte, bool) {
	digits, isHex := bytes.CutPrefix(text, []byte(`\x`))
	dst, err := hex.AppendDecode(dst, digits)
	return dst, isHex && err == nil
}

func appendUUID(dst, text []byte) (_ []byte, ok bool) {
	if len(text) != 36 || text[8] != '-' || text[13] != '-' || text[18] != '-' || text[23] != '-' {
		return nil, false
	}
	for _, group := range [...][]byte{text[:8], text[9:13], text[14:18], text[19:23], text[24:]} {
		var err error
		if dst, err = hex.AppendDecode(dst, group); err != nil {
			return nil, false
		}
	}
	return dst, true
}

// digitsOf reads up to 18 digits, and returns -1 for any other text.
func digitsOf(text []byte) (number int64) {
	if len(text) == 0 || len(text) > 18 {
		return -1
	}
	for _, char := range text {
		if char-'0' > 9 {
			return -1
		}
		number = number*10 + int64(char-'0')
	}
	return number
}

func parseInteger(text []byte) (number int64, ok bool) {
	if number = digitsOf(text); number >= 0 {
		return number, true
	}
	number, err := strconv.ParseInt(string(text), 10, 64)
	return number, err == nil
}

func appendInt16(dst, text []byte) ([]byte, bool) {
	number, ok := parseInteger(text)
	return binary.BigEndian.AppendUint16(dst, uint16(number)), ok && number == int64(int16(number))
}

func appendInt32(dst, text []byte) ([]byte, bool) {
	number, ok := parseInteger(text)
	return binary.BigEndian.AppendUint32(dst, uint32(number)), ok && number == int64(int32(number))
}

func appendInt64(dst, text []byte) ([]byte, bool) {
	number, ok := parseInteger(text)
	return binary.BigEndian.AppendUint64(dst, uint64(number)), ok
}

// parseFloat declines what is not finite, and a number so small that it reads as zero, which the server refuses.
func parseFloat(text []byte, bits int) (number float64, ok bool) {
	number, err := strconv.ParseFloat(string(text), bits)
	return number, err == nil && len(bytes.TrimLeft(text, "0123456789.e+-")) == 0 && (number != 0 || string(text) == "0")
}

func appendFloat32(dst, text []byte) ([]byte, bool) {
	number, ok := parseFloat(text, 32)
	return binary.BigEndian.AppendUint32(dst, math.Float32bits(float32(number))), ok
}

func appendFloat64(dst, text []byte) ([]byte, bool) {
	number, ok := parseFloat(text, 64)
	return binary.BigEndian.AppendUint64(dst, math.Float64bits(number)), ok
}

// appendNumeric gives the digits in groups of four, counted from the point. The server strips groups of zeros at either end.
func appendNumeric(dst, text []byte) ([]byte, bool) {
	const negative, longest = 0x4000, 1000
	text, isNegative := bytes.CutPrefix(text, []byte("-"))
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	if len(whole) == 0 || len(text) > longest {
		return nil, false
	}
	wholeGroups, sign := (len(whole)+3)/4, 0
	if isNegative {
		sign = negative
	}
	for _, word := range [...]int{wholeGroups + (len(fraction)+3)/4, wholeGroups - 1, sign, len(fraction)} {
		dst = binary.BigEndian.AppendUint16(dst, uint16(word))
	}
	for length := (len(whole)-1)%4 + 1; len(whole) > 0; whole, length = whole[length:], 4 {
		group := digitsOf(whole[:length])
		if dst = binary.BigEndian.AppendUint16(dst, uint16(group)); group < 0 {
			return nil, false
		}
	}
	for len(fraction) > 0 {
		length := min(len(fraction), 4)
		group := digitsOf(fraction[:length])
		if dst = binary.BigEndian.AppendUint16(dst, uint16(group*powersOfTen[4-length])); group < 0 {
			return nil, false
		}
		fraction = fraction[length:]
	}
	return dst, true
}

var powersOfTen = [...]int64{1, 10, 100, 1000, 10_000, 100_000}

const (
	secondsInDay = 24 * 60 * 60
	daysTo2000   = 10957 // from 1970
)

// parseDate counts days from the year 2000, as the server does.
func parseDate(text []byte) (days int64, ok bool) {
	if len(text) != len(time.DateOnly) || text[4] != '-' || text[7] != '-' {
		return 0, false
	}
	year, month, day := digitsOf(text[:4]), digitsOf(text[5:7]), digitsOf(text[8:])
	date := time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC)
	return date.Unix()/secondsInDay - daysTo2000, year >= 1 && month >= 1 && month <= 12 && day >= 1 && (day <= 28 || date.Day() == int(day))
}

func appendDate(dst, text []byte) ([]byte, bool) {
	days, ok := parseDate(text)
	return binary.BigEndian.AppendUint32(dst, uint32(days)), ok
}

func appendTimestamp(dst, text []byte) ([]byte, bool) {
	if len(text) < len(time.DateTime) || text[10] != ' ' || text[13] != ':' || text[16] != ':' {
		return nil, false
	}
	days, ok := parseDate(text[:10])
	hour, minute, second, micros := digitsOf(text[11:13]), digitsOf(text[14:16]), digitsOf(text[17:19]), int64(0)
	if fraction := text[19:]; len(fraction) > 0 {
		if fraction[0] != '.' || len(fraction) < 2 || len(fraction) > 7 {
			return nil, false
		}
		micros = digitsOf(fraction[1:]) * powersOfTen[7-len(fraction)]
	}
	ok = ok && min(hour, minute, second, micros) >= 0 && hour < 24 && minute < 60 && second < 60
	return binary.BigEndian.AppendUint64(dst, uint64((days*secondsInDay+hour*3600+minute*60+second)*1e6+micros)), ok
}

func appendTimestamptz(dst, text []byte) ([]byte, bool) {
	text, inUTC := bytes.CutSuffix(text, []byte("+00"))
	dst, ok := appendTimestamp(dst, text)
	return dst, ok && inUTC
}
