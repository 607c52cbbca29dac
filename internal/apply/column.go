package apply

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math"
	"regexp"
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
	exactKind // integers and decimals
	float32Kind
	float64Kind
	dateKind
	timeKind
	timestampKind
	zonedKind // PostgreSQL's types that take any zone, and intervals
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

	kind   kind
	scale  int  // the decimals that it keeps
	length int  // the characters that it keeps; zero for all
	array  bool // the limits are those of its elements

	cast  string // PostgreSQL: its type without limits, since a cast to a limited type cuts silently
	fixed bool   // PostgreSQL: an identity that UPDATE may not set
}

func (c *column) sql() string { return c.quoted }

var typeKinds = map[string]kind{
	"tinyint": exactKind, "smallint": exactKind, "mediumint": exactKind, "int": exactKind, "integer": exactKind, "bigint": exactKind,
	"numeric": exactKind, "decimal": exactKind, "money": exactKind, "real": float32Kind, "float": float32Kind, "double": float64Kind,
	"date": dateKind, "time": timeKind, "timestamp": timestampKind, "datetime": timestampKind, "interval": zonedKind,
	"character": textKind, "char": textKind, "varchar": textKind, "tinytext": textKind, "text": textKind, "mediumtext": textKind, "longtext": textKind,
	"bytea": bytesKind, "binary": bytesKind, "varbinary": bytesKind, "tinyblob": bytesKind, "blob": bytesKind, "mediumblob": bytesKind, "longblob": bytesKind,
	"geometry": bytesKind, "point": bytesKind, "linestring": bytesKind, "polygon": bytesKind, "multipoint": bytesKind, "multilinestring": bytesKind,
	"multipolygon": bytesKind, "geometrycollection": bytesKind, "geomcollection": bytesKind, "vector": bytesKind, "bit": bitsKind,
}

var typePattern = regexp.MustCompile(`^([\w.]*)[^(]*(?:\((\d+)(?:,(-?\d+))?\))?`)

// setLimits reads a type as PostgreSQL or MySQL shows it, such as numeric(12,2).
func (c *column) setLimits(declared string) {
	parts := typePattern.FindStringSubmatch(declared)
	word := parts[1]
	size, sizeErr := strconv.Atoi(parts[2])
	decimals, decimalsErr := strconv.Atoi(parts[3])
	c.kind, c.scale, c.array = typeKinds[word], anyScale, strings.HasSuffix(declared, "[]")
	switch {
	case c.driver == sqldb.Postgres && (c.kind == bitsKind || c.kind == bytesKind && declared != "bytea"):
		c.kind = otherKind
	case c.kind == textKind:
		if word == "varchar" || strings.Contains(declared, "varying") {
			c.length = size
		}
	case decimalsErr == nil:
		c.scale = decimals
	case word == "money":
		c.scale = 2
	case c.kind == exactKind && word != "numeric":
		c.scale = 0
	case c.kind >= dateKind && c.kind <= zonedKind:
		if c.scale = size; sizeErr != nil && c.driver == sqldb.Postgres {
			c.scale = 6
		}
		if strings.Contains(declared, "with time zone") {
			c.kind = zonedKind
		}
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
		if c.length > 0 && len(text) > c.length && utf8.RuneCount(text) > c.length {
			return cell{}, errCut
		}
	case exactKind, float32Kind, float64Kind:
		return c.convertNumber(text, typeID)
	case dateKind, timeKind, timestampKind, zonedKind:
		text, err := c.fitTime(text)
		return cell{c, asText, text}, err
	case bytesKind:
		return c.convertBytes(text, typeID), nil
	case bitsKind:
		if len(bytes.Trim(text, "01")) == 0 && typeID != pgtype.Int2OID && typeID != pgtype.Int4OID && typeID != pgtype.Int8OID {
			return cell{c, asBits, text}, nil
		}
		return c.convertNumber(text, typeID)
	}
	if c.driver == sqldb.SQLite {
		return c.convertForSQLite(text, typeID)
	}
	return cell{c, asText, text}, nil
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

// checkElements passes over an array whose type sets no limit of its own.
func (c *column) checkElements(array []byte, typeID uint32) error {
	isFloat := c.kind == float32Kind && typeID != pgtype.Float4ArrayOID || c.kind == float64Kind && typeID != pgtype.Float8ArrayOID
	isLimited := c.length > 0 || c.scale != anyScale && c.declared != c.cast
	if !isFloat && !isLimited {
		return nil
	}
	var elements pgtype.Array[pgtype.Text]
	if arrayReader.Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, array, &elements) != nil {
		return nil // the server says what is wrong with it
	}
	scalar := *c
	scalar.array = false
	for _, element := range elements.Elements {
		if _, err := scalar.convert([]byte(element.String), pgtype.TextOID); err != nil {
			return err
		}
	}
	return nil
}
