package engine

import (
	"bytes"
	"encoding/hex"
	"errors"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/sqldb"
)

// Form says how a cell's text is to be sent.
type Form byte

// The forms.
const (
	AsText Form = iota
	AsNull
	AsNumber // digits that are safe to write unquoted
	AsBytes  // not hex, but the bytes themselves
	AsBits
)

// Cell is a value spelt for its column.
type Cell struct {
	Column *Column
	Form   Form
	Text   []byte
}

var (
	errRounded = errors.New("it would be rounded")
	errCut     = errors.New("it would be cut")
)

// Convert respells the source's text for the column, by the source's type.
// It refuses what the server would round, cut or guess at without an error.
func (c *Column) Convert(text []byte, from SourceType) (Cell, error) {
	if c.TakesAsSent(from) {
		return Cell{c, AsText, text}, nil
	}
	if c.Rules.NoZeroByte && c.Kind != BytesKind && bytes.IndexByte(text, 0) >= 0 {
		return Cell{}, errors.New("PostgreSQL has no zero byte in text")
	}
	if c.Array {
		text, err := c.convertArray(text, from)
		return Cell{c, AsText, text}, err
	}
	return c.convertScalar(text, from.Scalar())
}

// TakesAsSent reports whether Convert leaves every value as it is.
func (c *Column) TakesAsSent(from SourceType) bool {
	return from.Same && c.Rules.TakesEvents && c.Kind != MoneyKind
}

func (c *Column) convertScalar(text []byte, typeID uint32) (Cell, error) {
	if isFlag := len(text) == 1 && (text[0] == 't' || text[0] == 'f'); isFlag && c.takesFlagsAsDigits(typeID) {
		text, typeID = flagDigits[text[0]], pgtype.BoolOID
	}
	switch c.Kind {
	case TextKind:
		if c.Length > 0 && c.cuts(text, typeID) {
			return Cell{}, errCut
		}
		if c.Padded && c.Rules.StripsPadding {
			text = bytes.TrimRight(text, " ") // as it will read back, so that it finds its row
		}
	case LabelKind:
		return Cell{c, AsText, text}, c.checkLabels(string(text))
	case BooleanKind:
		if _, known := flagSpellings[string(text)]; !known {
			return Cell{}, errors.New("it is no boolean")
		}
	case YearKind:
		if year, _ := strconv.ParseFloat(string(bytes.TrimSpace(text)), 64); year > 0 && year < 100 {
			return Cell{}, errors.New("it would be given a century")
		}
		return c.convertNumber(text, typeID)
	case ExactKind, Float32Kind, Float64Kind:
		return c.convertNumber(text, typeID)
	case MoneyKind:
		return c.convertMoney(text, typeID)
	case DateKind, TimeKind, TimestampKind:
		text, err := c.fitTime(text)
		return Cell{c, AsText, text}, err
	case IntervalKind:
		return Cell{c, AsText, text}, c.checkInterval(text)
	case BytesKind:
		converted := c.convertBytes(text, typeID)
		if c.Padded && len(converted.Text) < c.Length {
			return Cell{}, errors.New("zero bytes would be added")
		}
		return converted, nil
	case BitsKind:
		if len(bytes.Trim(text, "01")) == 0 && !isNumber(typeID) {
			return Cell{c, AsBits, text}, nil
		}
		return c.convertNumber(text, typeID)
	case BitStringKind:
		if isNumber(typeID) && len(text) > 1 {
			return Cell{}, errors.New("its decimal digits would be taken for bits")
		}
	case TextAffinity, NumericAffinity, RealAffinity, NoAffinity:
		return c.convertByAffinity(text, typeID)
	}
	return Cell{c, AsText, text}, nil
}

// checkLabels refuses what MySQL would take for another label. The server refuses the rest.
func (c *Column) checkLabels(text string) error {
	if c.Labels[text] {
		return nil
	}
	_, isNumber := parseDecimal([]byte(strings.TrimSpace(text)))
	for label := range strings.SplitSeq(text, ",") {
		switch {
		case c.Labels[label]:
		case isNumber:
			return errors.New("it is none of the labels, and would choose one by its place")
		case strings.Contains(strings.ToLower(c.Declared), strings.ToLower("'"+strings.TrimRight(label, " ")+"'")):
			return errors.New("it would be respelt as one of the labels")
		}
	}
	return nil
}

// MissingLabel returns a label in a value that the column's enum lacks.
func (c *Column) MissingLabel(text []byte) (label string, missing bool) {
	if !c.Array {
		if c.Labels[string(text)] {
			return "", false
		}
		return string(text), true
	}
	array, _ := parseArray(text)
	for _, element := range array.Elements {
		if element.Valid && !c.Labels[element.String] {
			return element.String, true
		}
	}
	return "", false
}

// cuts reports whether a column of limited length would lose the end of the text.
func (c *Column) cuts(text []byte, typeID uint32) bool {
	if c.Padded && (typeID == pgtype.BPCharOID || typeID >= FirstCustomType) {
		text = bytes.TrimRight(text, " ") // the source's own padding
	}
	endsInSpace := bytes.HasSuffix(text, []byte(" "))
	switch {
	case c.Padded && c.Rules.StripsPadding && endsInSpace:
		return true
	case len(text) <= c.Length, typeID == c.Holds && typeID != 0:
		return false
	case c.InBytes:
		// MySQL counts in the column's character set, and itself refuses to cut anything but spaces.
		return c.Rules.CutsToBytes || endsInSpace
	}
	return utf8.RuneCount(text) > c.Length
}

var (
	flagDigits    = map[byte][]byte{'f': []byte("0"), 't': []byte("1")}
	flagSpellings = map[string]string{"t": "1", "true": "1", "1": "1", "f": "0", "false": "0", "0": "0"}
)

// takesFlagsAsDigits reports whether t and f are to be stored as 1 and 0.
// Under a type of the user's they may as well be labels, so there only a column that is declared a boolean counts.
func (c *Column) takesFlagsAsDigits(typeID uint32) bool {
	if typeID >= FirstCustomType {
		return c.Flag
	}
	return typeID == pgtype.BoolOID && (c.Kind == ExactKind || c.Kind == BitsKind || c.Kind == NumericAffinity || c.Kind == NoAffinity)
}

func (c *Column) convertBytes(text []byte, typeID uint32) Cell {
	digits, isHex := bytes.CutPrefix(text, []byte(`\x`))
	isHex = isHex && (typeID == pgtype.ByteaOID || typeID >= FirstCustomType)
	if c.Rules.BytesAsHex {
		if !isHex {
			text = hex.AppendEncode([]byte(`\x`), text)
		}
		return Cell{c, AsText, text}
	}
	if isHex {
		if decoded, err := hex.AppendDecode([]byte{}, digits); err == nil {
			text = decoded
		}
	}
	return Cell{c, AsBytes, text}
}

func parseArray(text []byte) (array pgtype.Array[pgtype.Text], ok bool) {
	types := typeMaps.Get().(*pgtype.Map)
	defer typeMaps.Put(types)
	err := types.Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, text, &array)
	return array, err == nil
}

// typeMaps has a map for each goroutine that parses arrays, since one caches its plans without a lock.
var typeMaps = sync.Pool{New: func() any { return pgtype.NewMap() }}

// convertArray checks each element, unless the column is sure to hold them, and respells the array if one of them changes.
func (c *Column) convertArray(text []byte, from SourceType) ([]byte, error) {
	holdsAll := from.Array && from.ID == c.Holds && from.ID != sqldb.MoneyOID
	if holdsAll || c.Kind == OtherKind || c.Kind == JSONKind || c.Kind == BytesKind || c.Kind == TextKind && c.Length == 0 {
		return text, nil
	}
	array, ok := parseArray(text)
	if !ok {
		return text, nil // the server says what is wrong with it
	}
	respelt := false
	for i, element := range array.Elements {
		if !element.Valid {
			continue
		}
		converted, err := c.convertScalar([]byte(element.String), from.ID)
		if err != nil {
			return nil, err
		}
		respelt = respelt || string(converted.Text) != element.String
		array.Elements[i].String = string(converted.Text)
	}
	if !respelt {
		return text, nil
	}
	return spellArray(nil, array)
}

func spellArray(dst []byte, array pgtype.Array[pgtype.Text]) ([]byte, error) {
	types := typeMaps.Get().(*pgtype.Map)
	defer typeMaps.Put(types)
	return types.Encode(pgtype.TextArrayOID, pgtype.TextFormatCode, array, dst)
}
