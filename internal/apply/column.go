package apply

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/sqldb"
)

// kind says how a column reads a value, as far as that can change it without an error.
type kind byte

const (
	otherKind kind = iota
	textKind
	labelKind // MySQL's ENUM and SET
	exactKind // integers and decimals
	yearKind
	float32Kind
	float64Kind
	dateKind
	timeKind
	timestampKind
	intervalKind
	bytesKind
	bitsKind
	numericAffinity // SQLite's columns that turn text into a number where they can
	realAffinity
	noAffinity
)

const anyScale = math.MaxInt

// column is a column of the destination.
type column struct {
	name, quoted string
	declared     string
	driver       sqldb.Driver
	generated    bool
	fillsNull    bool // the server would put the time or a new number in a null's place

	kind    kind
	scale   int    // the decimals that it keeps
	length  int    // the characters or bytes that it keeps; zero for all
	inBytes bool   // its length does not count characters
	padded  bool   // it fills up a shorter value
	zoned   bool   // it takes a time in any zone
	finest  string // the last field that an interval keeps, if not seconds
	array   bool   // the limits are those of its elements

	plainType uint32 // PostgreSQL: its type, if it holds every value of that type
	cast      string // PostgreSQL: its type without limits, since a cast to a limited type cuts silently
	fixed     bool   // PostgreSQL: an identity that UPDATE may not set
}

func (c *column) sql() string { return c.quoted }

var typeKinds = map[string]kind{
	"tinyint": exactKind, "smallint": exactKind, "mediumint": exactKind, "int": exactKind, "integer": exactKind, "bigint": exactKind,
	"numeric": exactKind, "decimal": exactKind, "money": exactKind, "real": float32Kind, "float": float32Kind, "double": float64Kind,
	"date": dateKind, "time": timeKind, "timestamp": timestampKind, "datetime": timestampKind, "interval": intervalKind,
	"character": textKind, "char": textKind, "varchar": textKind, "tinytext": textKind, "text": textKind, "mediumtext": textKind, "longtext": textKind,
	"bytea": bytesKind, "binary": bytesKind, "varbinary": bytesKind, "tinyblob": bytesKind, "blob": bytesKind, "mediumblob": bytesKind, "longblob": bytesKind,
	"geometry": bytesKind, "point": bytesKind, "linestring": bytesKind, "polygon": bytesKind, "multipoint": bytesKind, "multilinestring": bytesKind,
	"multipolygon": bytesKind, "geometrycollection": bytesKind, "geomcollection": bytesKind, "vector": bytesKind, "bit": bitsKind,
	"year": yearKind, "enum": labelKind, "set": labelKind,
}

// textBytes are the limits that a type's name implies, and that a server may cut to without an error.
var textBytes = map[sqldb.Driver]map[string]int{
	sqldb.Postgres: {"name": 63, `"char"`: 1},
	sqldb.MySQL:    {"tinytext": 1<<8 - 1, "text": 1<<16 - 1, "mediumtext": 1<<24 - 1},
}

var typePattern = regexp.MustCompile(`^([\w."]*)[^(]*(?:\((\d+)(?:,(-?\d+))?\))?`)

var finestField = regexp.MustCompile(`(year|month|day|hour|minute)$`)

// setLimits reads a type as PostgreSQL or MySQL shows it, such as numeric(12,2).
func (c *column) setLimits(declared string) {
	parts := typePattern.FindStringSubmatch(declared)
	word := parts[1]
	size, sizeErr := strconv.Atoi(parts[2])
	decimals, decimalsErr := strconv.Atoi(parts[3])
	c.kind, c.scale, c.array = typeKinds[word], anyScale, strings.HasSuffix(declared, "[]")
	switch {
	case c.driver == sqldb.Postgres && (c.kind == bitsKind || c.kind == labelKind || c.kind == yearKind || c.kind == bytesKind && declared != "bytea"):
		c.kind = otherKind
	case textBytes[c.driver][word] > 0:
		c.kind, c.length, c.inBytes = textKind, textBytes[c.driver][word], true
	case c.kind == textKind, word == "binary":
		c.length, c.padded = size, sizeErr == nil && !strings.Contains(declared, "var")
	case c.kind == labelKind:
	case decimalsErr == nil:
		c.scale = decimals
	case word == "money":
		c.scale = 2
	case c.kind == exactKind && word != "numeric", c.kind == yearKind:
		c.scale = 0
	case c.kind >= dateKind && c.kind <= intervalKind:
		if c.scale = size; sizeErr != nil && c.driver == sqldb.Postgres {
			c.scale = 6
		}
		c.zoned, c.finest = strings.Contains(declared, "with time zone"), finestField.FindString(strings.TrimSuffix(declared, "[]"))
	}
}

// form says how a cell's text is to be sent.
type form byte

const (
	asText form = iota
	asNull
	asNumber // digits that are safe to write unquoted
	asBytes  // not hex, but the bytes themselves
	asBits
)

// cell is a value spelt for its column.
type cell struct {
	column *column
	form   form
	text   []byte
}

var (
	errRounded = errors.New("it would be rounded")
	errCut     = errors.New("it would be cut")
)

// convert respells the source's text for the column, and refuses what the server would round or cut without an error.
func (c *column) convert(text []byte, typeID uint32) (cell, error) {
	if c.driver == sqldb.Postgres && c.kind != bytesKind && bytes.IndexByte(text, 0) >= 0 {
		return cell{}, errors.New("PostgreSQL has no zero byte in text")
	}
	if c.array {
		return cell{c, asText, text}, c.checkElements(text, typeID)
	}
	if isFlag := len(text) == 1 && (text[0] == 't' || text[0] == 'f'); isFlag && c.takesFlagsAsDigits(typeID) {
		text = flagDigits[text[0]]
	}
	switch c.kind {
	case textKind:
		if c.length > 0 && c.cuts(text, typeID) {
			return cell{}, errCut
		}
	case labelKind:
		return cell{c, asText, text}, c.checkLabels(string(text))
	case yearKind:
		if year, _ := strconv.ParseFloat(string(bytes.TrimSpace(text)), 64); year > 0 && year < 100 {
			return cell{}, errors.New("it would be given a century")
		}
		return c.convertNumber(text, typeID)
	case exactKind, float32Kind, float64Kind:
		return c.convertNumber(text, typeID)
	case dateKind, timeKind, timestampKind:
		text, err := c.fitTime(text)
		return cell{c, asText, text}, err
	case intervalKind:
		return cell{c, asText, text}, c.checkInterval(text)
	case bytesKind:
		converted := c.convertBytes(text, typeID)
		if c.padded && len(converted.text) < c.length {
			return cell{}, errors.New("zero bytes would be added")
		}
		return converted, nil
	case bitsKind:
		if len(bytes.Trim(text, "01")) == 0 && !slices.Contains(numberTypes, typeID) {
			return cell{c, asBits, text}, nil
		}
		return c.convertNumber(text, typeID)
	}
	if c.driver == sqldb.SQLite {
		return c.convertForSQLite(text, typeID)
	}
	return cell{c, asText, text}, nil
}

// checkLabels refuses what MySQL would take for another label. The server refuses the rest.
func (c *column) checkLabels(text string) error {
	_, isNumber := parseDecimal([]byte(strings.TrimSpace(text)))
	for label := range strings.SplitSeq(text, ",") {
		switch {
		case strings.Contains(c.declared, "'"+label+"'"):
		case isNumber:
			return errors.New("it is none of the labels, and would choose one by its place")
		case strings.Contains(strings.ToLower(c.declared), strings.ToLower("'"+strings.TrimRight(label, " ")+"'")):
			return errors.New("it would be respelt as one of the labels")
		}
	}
	return nil
}

var numberTypes = []uint32{pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.NumericOID, pgtype.Float4OID, pgtype.Float8OID}

// cuts reports whether a column of limited length would lose the end of the text.
func (c *column) cuts(text []byte, typeID uint32) bool {
	if c.padded && (typeID == pgtype.BPCharOID || typeID >= firstCustomType) {
		text = bytes.TrimRight(text, " ") // the source's own padding
	}
	endsInSpace := bytes.HasSuffix(text, []byte(" "))
	switch {
	case c.padded && c.driver == sqldb.MySQL && endsInSpace:
		return true
	case len(text) <= c.length, typeID == c.plainType && typeID != 0:
		return false
	case c.inBytes:
		// MySQL counts in the column's character set, and itself refuses to cut anything but spaces.
		return c.driver == sqldb.Postgres || endsInSpace
	}
	return utf8.RuneCount(text) > c.length
}

var flagDigits = map[byte][]byte{'f': []byte("0"), 't': []byte("1")}

// firstCustomType is the lowest OID of an enum or a domain, whose base type an event does not name.
const firstCustomType = 10000

func (c *column) takesFlagsAsDigits(typeID uint32) bool {
	if typeID != pgtype.BoolOID && typeID < firstCustomType {
		return false
	}
	return c.kind == exactKind || c.kind == bitsKind || c.kind == numericAffinity || c.kind == noAffinity && typeID == pgtype.BoolOID
}

func (c *column) convertBytes(text []byte, typeID uint32) cell {
	digits, isHex := bytes.CutPrefix(text, []byte(`\x`))
	isHex = isHex && (typeID == pgtype.ByteaOID || typeID >= firstCustomType)
	if c.driver == sqldb.Postgres {
		if !isHex {
			text = hex.AppendEncode([]byte(`\x`), text)
		}
		return cell{c, asText, text}
	}
	if isHex {
		if decoded, err := hex.AppendDecode([]byte{}, digits); err == nil {
			text = decoded
		}
	}
	return cell{c, asBytes, text}
}

var arrayReader = pgtype.NewMap()

// checkElements passes over an array that the column is sure to hold.
func (c *column) checkElements(array []byte, typeID uint32) error {
	if typeID == c.plainType && typeID != 0 || c.kind == otherKind || c.kind == textKind && c.length == 0 {
		return nil
	}
	var elements pgtype.Array[pgtype.Text]
	if arrayReader.Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, array, &elements) != nil {
		return nil // the server says what is wrong with it
	}
	scalar := *c
	scalar.array = false
	elementType := uint32(pgtype.UnknownOID)
	if typeID == pgtype.TextArrayOID || typeID == pgtype.VarcharArrayOID {
		elementType = pgtype.TextOID
	}
	for _, element := range elements.Elements {
		if _, err := scalar.convert([]byte(element.String), elementType); err != nil && element.Valid {
			return err
		}
	}
	return nil
}
