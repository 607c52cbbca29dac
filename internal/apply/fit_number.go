package apply

import (
	"bytes"
	"errors"
	"math"
	"regexp"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/sqldb"
)

// decimal is a number reduced to what matters: digits × 10^-decimals, with no zero at either end of the digits.
type decimal struct {
	whole, fraction []byte // the digits on either side of the point
	decimals        int
}

func parseDecimal(text []byte) (d decimal, ok bool) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		text = text[1:]
	}
	d.whole, text = leadingDigits(text)
	if len(text) > 0 && text[0] == '.' {
		d.fraction, text = leadingDigits(text[1:])
	}
	if len(d.whole)+len(d.fraction) == 0 {
		return d, false
	}
	if len(text) > 0 {
		exponent, err := strconv.ParseInt(string(text[1:]), 10, 32)
		if err != nil || text[0] != 'e' && text[0] != 'E' {
			return d, false
		}
		d.decimals = -int(exponent)
	}
	d.fraction = bytes.TrimRight(d.fraction, "0")
	if d.decimals += len(d.fraction); len(d.fraction) == 0 {
		trimmed := bytes.TrimRight(d.whole, "0")
		d.whole, d.decimals = trimmed, d.decimals-(len(d.whole)-len(trimmed))
	}
	if d.whole = bytes.TrimLeft(d.whole, "0"); len(d.whole) == 0 {
		if d.fraction = bytes.TrimLeft(d.fraction, "0"); len(d.fraction) == 0 {
			d.decimals = math.MinInt
		}
	}
	return d, true
}

func leadingDigits(text []byte) (digits, rest []byte) {
	end := 0
	for end < len(text) && text[end]-'0' <= 9 {
		end++
	}
	return text[:end], text[end:]
}

// survivesAsFloat reports whether a float of that many bits reads back as the same number.
func survivesAsFloat(text []byte, typeID uint32, bits int) bool {
	if typeID == pgtype.Float4OID || typeID == pgtype.Float8OID && bits == 64 {
		return true
	}
	float, err := strconv.ParseFloat(string(text), bits)
	sent, _ := parseDecimal(text)
	format, precision := byte('e'), -1
	if sent.decimals <= 0 && !bytes.ContainsAny(text, "eE") {
		format, precision = 'f', 0 // the zeros that end a whole number are digits too
	}
	kept, _ := parseDecimal(strconv.AppendFloat(nil, float, format, precision, bits))
	return err == nil && sent.decimals == kept.decimals && string(sent.whole)+string(sent.fraction) == string(kept.whole)+string(kept.fraction)
}

var (
	plainNumber   = regexp.MustCompile(`^(0|-?[1-9]\d*|-?(0|[1-9]\d*)\.\d+)$`)
	errTextNumber = errors.New("it is text, and would not read back the same from a number")
)

// respells reports whether text such as a postcode would lose a zero, a sign or a space as a number.
func (c *column) respells(text []byte, typeID uint32) bool {
	if typeID != pgtype.TextOID && typeID != pgtype.VarcharOID && typeID != pgtype.BPCharOID {
		return false
	}
	if typeID == pgtype.BPCharOID {
		text = bytes.TrimRight(text, " ") // the source's own padding
	}
	keepsZeros := c.kind == exactKind && c.scale > 0
	return !plainNumber.Match(text) || !keepsZeros && bytes.Contains(text, []byte(".")) && bytes.HasSuffix(text, []byte("0"))
}

func (c *column) convertNumber(text []byte, typeID uint32) (cell, error) {
	trimmed := bytes.TrimSpace(text)
	number, ok := parseDecimal(trimmed)
	switch {
	case !ok && c.driver == sqldb.MySQL:
		return cell{}, errors.New("MySQL has no such number")
	case !ok:
		return cell{c, asText, text}, nil // NaN, an amount of money, or something that the server refuses
	case c.respells(text, typeID):
		return cell{}, errTextNumber
	case number.decimals > c.scale, c.kind == bitsKind && number.decimals > 0,
		c.kind == float32Kind && !survivesAsFloat(trimmed, typeID, 32), c.kind == float64Kind && !survivesAsFloat(trimmed, typeID, 64):
		return cell{}, errRounded
	}
	return cell{c, asNumber, trimmed}, nil
}

// convertForSQLite stores a number as a number wherever the column would, or the source's type says so.
func (c *column) convertForSQLite(text []byte, typeID uint32) (cell, error) {
	wantsNumber := c.kind == numericAffinity || c.kind == realAffinity
	isFloat := typeID == pgtype.Float4OID || typeID == pgtype.Float8OID
	switch typeID {
	case pgtype.ByteaOID:
		if bytes.HasPrefix(text, []byte(`\x`)) && c.kind != textKind {
			return c.convertBytes(text, typeID), nil
		}
	case pgtype.TimestamptzOID:
		// SQLite's date functions need the offset's minutes.
		if bytes.HasSuffix(text, []byte("+00")) {
			return cell{c, asText, append(text[:len(text):len(text)], ":00"...)}, nil
		}
	case pgtype.BoolOID, pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID:
		wantsNumber = c.kind != textKind
	}
	if !wantsNumber {
		return cell{c, asText, text}, nil
	}
	trimmed := bytes.TrimSpace(text)
	if _, ok := parseDecimal(trimmed); !ok {
		if isFloat && string(bytes.TrimPrefix(text, []byte("-"))) == "Infinity" {
			return cell{c, asNumber, text}, nil
		}
		return cell{c, asText, text}, nil
	}
	if c.respells(text, typeID) {
		return cell{}, errTextNumber
	}
	if _, err := strconv.ParseInt(string(trimmed), 10, 64); (err != nil || c.kind == realAffinity) && !survivesAsFloat(trimmed, typeID, 64) {
		return cell{}, errRounded
	}
	return cell{c, asNumber, trimmed}, nil
}
