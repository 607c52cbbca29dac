package engine

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"math"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/sqldb"
)

// Side says whose a value is, in a comparison of a copy with its source.
type Side bool

// The sides.
const (
	OfSource Side = false
	OfCopy   Side = true
)

// AppendCanonical appends a form that is equal for a source's value and the column's exactly if the column holds that value.
// It shares no decision with Convert but the refusal of text that a number would respell, so it also checks Convert.
func (c *Column) AppendCanonical(dst, text []byte, from SourceType, side Side) []byte {
	if !c.Array {
		return c.appendCanonicalScalar(dst, text, from.Scalar(), side)
	}
	if from.Array && from.ID == c.Holds && from.ID != sqldb.MoneyOID {
		return append(dst, text...)
	}
	array, ok := parseArray(text)
	for i, element := range array.Elements {
		array.Elements[i].String = string(c.appendCanonicalScalar(nil, []byte(element.String), from.ID, side))
	}
	if spelt, err := spellArray(dst, array); ok && err == nil {
		return spelt
	}
	return append(dst, text...)
}

func (c *Column) holdsNumbers() bool {
	switch c.Kind {
	case ExactKind, MoneyKind, YearKind, Float32Kind, Float64Kind, BitsKind, NumericAffinity, RealAffinity:
		return true
	}
	return c.Mixed
}

func isTime(typeID uint32) bool {
	return typeID == pgtype.DateOID || typeID == pgtype.TimeOID || typeID == pgtype.TimestampOID || typeID == pgtype.TimestamptzOID
}

func (c *Column) appendCanonicalScalar(dst, text []byte, typeID uint32, side Side) []byte {
	if digit, isFlag := flagSpellings[string(text)]; isFlag && (typeID == pgtype.BoolOID || c.Kind == BooleanKind || c.Flag && side == OfCopy) {
		text = []byte(digit)
	}
	switch {
	case c.Kind == BytesKind && side == OfSource && typeID != pgtype.ByteaOID:
		return hex.AppendEncode(append(dst, `\x`...), text)
	case c.Kind == BytesKind, typeID == pgtype.ByteaOID:
		return append(dst, text...)
	case c.Kind == JSONKind:
		return appendCanonicalJSON(dst, text)
	case isTime(typeID), c.Kind >= DateKind && c.Kind <= IntervalKind:
		return appendCanonicalTime(dst, text)
	case isNumber(typeID), typeID == sqldb.MoneyOID, c.holdsNumbers():
		return c.appendCanonicalNumber(dst, text, typeID, side)
	case c.Padded:
		return append(dst, bytes.TrimRight(text, " ")...)
	}
	return append(dst, text...)
}

func (c *Column) appendCanonicalNumber(dst, text []byte, typeID uint32, side Side) []byte {
	switch {
	case c.Kind == BitsKind && (side == OfCopy || !isNumber(typeID)):
		text, typeID = numberOf(text, pgtype.BitOID)
	case typeID == sqldb.MoneyOID, c.Kind == MoneyKind && side == OfCopy:
		text, typeID = numberOf(text, sqldb.MoneyOID)
	case side == OfSource:
		text, typeID = numberOf(text, typeID)
	}
	if side == OfSource && c.respells(text, typeID) {
		if _, isNumber := parseDecimal(text); isNumber {
			dst = append(dst, '"') // no number is this text
		}
		return append(dst, text...)
	}
	// A float shows a whole number that it holds exactly with fewer digits.
	if (c.Kind == Float64Kind || c.Kind == RealAffinity) && side == OfSource && len(text) > MaxFloatDigits && survivesAsFloat(text, typeID, 64) {
		if float, err := strconv.ParseFloat(string(text), 64); err == nil && !math.IsInf(float, 0) {
			text = strconv.AppendFloat(nil, float, 'e', -1, 64)
		}
	}
	return appendDecimal(dst, text)
}

// appendDecimal appends a number as its digits and their power of ten, and anything else as it is.
func appendDecimal(dst, text []byte) []byte {
	number, ok := parseDecimal(text)
	switch {
	case !ok:
		return append(dst, text...)
	case len(number.whole)+len(number.fraction) == 0:
		return append(dst, '0')
	case text[0] == '-':
		dst = append(dst, '-')
	}
	dst = append(append(append(dst, number.whole...), number.fraction...), 'e')
	return strconv.AppendInt(dst, int64(-number.decimals), 10)
}

// appendCanonicalTime leaves out what says nothing: zeros that end a fraction, the zone UTC, and the time of day at midnight.
func appendCanonicalTime(dst, text []byte) []byte {
	m := parseMoment(text)
	if m.date == nil && m.clock == nil {
		return append(dst, text...)
	}
	dst = append(dst, m.date...)
	fraction := bytes.TrimRight(m.fraction, "0")
	if m.date == nil || len(bytes.Trim(m.clock, "0:"))+len(fraction) > 0 {
		dst = append(dst, ' ')
		if text[0] == '-' {
			dst = append(dst, '-')
		}
		dst = append(dst, m.clock...)
		if bytes.Count(m.clock, []byte(":")) == 1 {
			dst = append(dst, ":00"...)
		}
		dst = append(append(dst, '.'), fraction...)
	}
	zone, beforeChrist := bytes.CutSuffix(m.rest, []byte(" BC"))
	if len(zone) > 0 && string(zone) != "+00" && string(zone) != "+00:00" && !utcZone.Match(zone) {
		dst = append(dst, zone...)
	}
	if beforeChrist {
		dst = append(dst, " BC"...)
	}
	return dst
}

// appendCanonicalJSON sorts keys, drops space and repeated keys, and spells numbers alike, as a column that parses JSON does.
func appendCanonicalJSON(dst, text []byte) []byte {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var document any
	if !json.Valid(text) || decoder.Decode(&document) != nil {
		return append(dst, text...)
	}
	spelt, _ := json.Marshal(withCanonicalNumbers(document)) // what was decoded can be encoded
	return append(dst, spelt...)
}

func withCanonicalNumbers(value any) any {
	switch value := value.(type) {
	case json.Number:
		digits := appendDecimal(nil, []byte(value))
		return json.Number(digits)
	case []any:
		for i := range value {
			value[i] = withCanonicalNumbers(value[i])
		}
	case map[string]any:
		for key := range value {
			value[key] = withCanonicalNumbers(value[key])
		}
	}
	return value
}
