package engine

import (
	"bytes"
	"errors"
	"math"
	"math/big"
	"regexp"
	"slices"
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
	serverNumber  = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?(e[+-]\d\d+)?$`)
	errTextNumber = errors.New("it is text, and would not read back the same from a number")
)

func isNumber(typeID uint32) bool {
	switch typeID {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.NumericOID, pgtype.Float4OID, pgtype.Float8OID, pgtype.OIDOID:
		return true
	}
	return false
}

// numberOf spells money as its amount and bits as their value, and returns any other value as it is.
func numberOf(text []byte, typeID uint32) ([]byte, uint32) {
	switch typeID {
	case sqldb.MoneyOID:
		return slices.DeleteFunc(slices.Clone(text), func(char byte) bool { return char == '$' || char == ',' }), pgtype.NumericOID
	case pgtype.BitOID:
		if value, ok := new(big.Int).SetString(string(text), 2); ok {
			return value.Append(nil, 10), pgtype.NumericOID
		}
	}
	return text, typeID
}

// respells reports whether text such as a postcode would lose a zero, a sign or a space as a number.
func (c *Column) respells(text []byte, typeID uint32) bool {
	switch {
	case isNumber(typeID), typeID == pgtype.BoolOID:
		return false
	case typeID >= FirstCustomType && c.Numeric:
		// It may be a domain over a number, so only a spelling that no number has tells against it.
		return !serverNumber.Match(text)
	case typeID == pgtype.BPCharOID:
		text = bytes.TrimRight(text, " ") // the source's own padding
	}
	keepsZeros := (c.Kind == ExactKind || c.Kind == MoneyKind) && c.Scale > 0
	return !plainNumber.Match(text) || !keepsZeros && bytes.Contains(text, []byte(".")) && bytes.HasSuffix(text, []byte("0"))
}

func (c *Column) convertNumber(text []byte, typeID uint32) (Cell, error) {
	text, typeID = numberOf(text, typeID)
	trimmed := bytes.TrimSpace(text)
	number, ok := parseDecimal(trimmed)
	switch {
	case !ok && c.Rules.OnlyFinite:
		return Cell{}, errors.New("MySQL has no such number")
	case !ok && !isNumber(typeID) && typeID < FirstCustomType:
		return Cell{}, errTextNumber // PostgreSQL reads 0x1F and 1_000
	case !ok:
		return Cell{c, AsText, text}, nil // NaN, or something that the server refuses
	case c.respells(text, typeID):
		return Cell{}, errTextNumber
	case number.decimals > c.Scale, c.Kind == BitsKind && number.decimals > 0,
		c.Kind == Float32Kind && !survivesAsFloat(trimmed, typeID, 32), c.Kind == Float64Kind && !survivesAsFloat(trimmed, typeID, 64):
		return Cell{}, errRounded
	}
	return Cell{c, AsNumber, trimmed}, nil
}

// convertMoney spells an amount for the session, which has two decimals whatever the database's currency has.
func (c *Column) convertMoney(text []byte, typeID uint32) (Cell, error) {
	if typeID >= FirstCustomType && bytes.Contains(text, []byte("$")) {
		typeID = sqldb.MoneyOID // a domain over it
	}
	amount, err := c.convertNumber(text, typeID)
	if err != nil {
		return Cell{}, err
	}
	spelt, err := c.Rules.Money.SessionText(string(amount.Text))
	return Cell{c, AsText, []byte(spelt)}, err
}

// MaxFloatDigits is how many digits of any decimal a float keeps.
const MaxFloatDigits = 15

// convertByAffinity stores a number as a number wherever the column would, or the source's type says so.
func (c *Column) convertByAffinity(text []byte, typeID uint32) (Cell, error) {
	wantsNumber := c.Kind == NumericAffinity || c.Kind == RealAffinity || c.Mixed
	isFloat := typeID == pgtype.Float4OID || typeID == pgtype.Float8OID
	switch typeID {
	case pgtype.ByteaOID:
		if bytes.HasPrefix(text, []byte(`\x`)) && c.Kind != TextAffinity {
			return c.convertBytes(text, typeID), nil
		}
	case pgtype.TimestamptzOID:
		// SQLite's date functions need the offset's minutes.
		if bytes.HasSuffix(text, []byte("+00")) {
			return Cell{c, AsText, append(text[:len(text):len(text)], ":00"...)}, nil
		}
	case pgtype.BoolOID, pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID:
		wantsNumber = c.Kind != TextAffinity
	}
	if !wantsNumber {
		return Cell{c, AsText, text}, nil
	}
	text, typeID = numberOf(text, typeID)
	trimmed := bytes.TrimSpace(text)
	number, ok := parseDecimal(trimmed)
	switch {
	case !ok && isFloat && string(bytes.TrimPrefix(text, []byte("-"))) == "Infinity":
		return Cell{c, AsNumber, text}, nil
	case !ok:
		return Cell{c, AsText, text}, nil
	case c.respells(text, typeID):
		return Cell{}, errTextNumber
	case c.Kind != RealAffinity && isInteger(trimmed):
		return Cell{c, AsNumber, trimmed}, nil
	case !isFloat && number.hasShortDigits():
		return Cell{c, AsNumber, trimmed}, nil
	case c.Mixed && !isFloat:
		return Cell{c, AsText, text}, nil
	case !survivesAsFloat(trimmed, typeID, 64):
		return Cell{}, errRounded
	}
	return Cell{c, AsNumber, trimmed}, nil
}

func isInteger(text []byte) bool {
	if bytes.IndexByte(text, '.') >= 0 {
		return false // the parser's error would allocate
	}
	_, err := strconv.ParseInt(string(text), 10, 64)
	return err == nil
}

// hasShortDigits reports whether a float is sure to keep the number.
func (d decimal) hasShortDigits() bool {
	const maxExponent = 300
	digits := len(d.whole) + len(d.fraction)
	return digits == 0 || digits+max(0, -d.decimals) <= MaxFloatDigits && d.decimals <= maxExponent
}
