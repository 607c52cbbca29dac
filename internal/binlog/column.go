package binlog

import (
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/schema"
)

// The server's numbers for types.
const (
	tinyType         = 1
	shortType        = 2
	longType         = 3
	floatType        = 4
	doubleType       = 5
	oldTimestampType = 7
	longLongType     = 8
	mediumType       = 9
	dateType         = 10
	oldTimeType      = 11
	oldDatetimeType  = 12
	yearType         = 13
	varcharType      = 15
	bitType          = 16
	timestampType    = 17
	datetimeType     = 18
	timeType         = 19
	compressedBlob   = 140
	compressedChars  = 141
	vectorType       = 242
	jsonType         = 245
	decimalType      = 246
	enumType         = 247
	setType          = 248
	blobType         = 252
	charType         = 254
	geometryType     = 255
)

// spelling is how a string's bytes become an event's text.
type spelling byte

const (
	asIs spelling = iota
	asConverted
	asBytea
	asUUID
	asInet4
	asInet6
	asJSON
)

// Column is a column of a table map.
type Column struct {
	Name     string
	TypeID   uint32 // the nearest of PostgreSQL's, as a poll gives it
	Type     string // such as varchar(20) or int unsigned; of an enum, with only the count of its labels
	Nullable bool
	Hidden   bool // the server keeps it for itself

	kind       byte
	size       int // in a row: of a value, or of its length if that varies
	varies     bool
	length     int // the most bytes of a string, or the bits or digits of a number
	scale      int // the digits after the point
	unsigned   bool
	compressed bool
	collation  int
	labels     [][]byte
	charset    *charset
	spelling   spelling
}

var fixedSizes = map[byte]int{
	tinyType: 1, shortType: 2, mediumType: 3, longType: 4, longLongType: 8, yearType: 1,
	dateType: 3, oldTimeType: 3, oldTimestampType: 4, oldDatetimeType: 8,
}

// readType works out how much a value takes. It reports whether the type is known and its modifiers make sense.
func (c *Column) readType(kind byte, in *cursor) bool {
	c.kind = kind
	switch kind {
	case floatType, doubleType:
		in.take(1)
		c.size = 4 * int(kind-floatType+1)
	case decimalType:
		c.length, c.scale = int(in.byte()), int(in.byte())
		if c.length == 0 || c.scale > c.length {
			return false
		}
		c.size = decimalSize(c.length, c.scale)
	case bitType:
		c.length = int(in.byte()) + 8*int(in.byte())
		c.size = bitmapSize(c.length)
		return c.length <= 64
	case timeType, timestampType, datetimeType:
		c.scale = int(in.byte())
		c.size = map[byte]int{timeType: 3, timestampType: 4, datetimeType: 5}[kind] + (c.scale+1)/2
		return c.scale <= 6
	case varcharType, compressedChars:
		c.setLength(int(in.little(2)))
		if c.kind = varcharType; kind == compressedChars {
			c.compressed, c.length = true, c.length-1
		}
	case blobType, compressedBlob, jsonType, geometryType, vectorType:
		c.size, c.varies = int(in.byte()), true
		if kind == compressedBlob {
			c.kind, c.compressed = blobType, true
		}
		return c.size >= 1 && c.size <= 4
	case charType:
		return c.readCharType(in.byte(), in.byte())
	default:
		c.size = fixedSizes[kind]
		return c.size > 0
	}
	return true
}

// readCharType tells CHAR from ENUM and SET. Two bits of the real type, inverted, are the top of a long CHAR's length.
func (c *Column) readCharType(real, length byte) bool {
	const lengthBits = 0x30
	if real == enumType || real == setType {
		c.kind, c.size = real, int(length)
		return length >= 1 && length <= 8
	}
	c.setLength(int(real&lengthBits^lengthBits)<<4 | int(length))
	return real|lengthBits == charType
}

func (c *Column) setLength(length int) {
	c.length, c.size, c.varies = length, 1, true
	if length > 255 {
		c.size = 2
	}
}

func (c *Column) hasSign() bool {
	return slices.Contains([]byte{tinyType, shortType, mediumType, longType, longLongType, floatType, doubleType, decimalType, yearType}, c.kind)
}

func (c *Column) holdsString() bool {
	return c.kind == charType || c.kind == varcharType || c.kind == blobType || c.kind == vectorType
}

// plainType is a type whose name and id follow from its number.
type plainType struct {
	name             string
	signed, unsigned uint32
}

var plainTypes = map[byte]plainType{
	tinyType:         {"tinyint", pgtype.Int2OID, pgtype.Int2OID},
	shortType:        {"smallint", pgtype.Int2OID, pgtype.Int4OID},
	mediumType:       {"mediumint", pgtype.Int4OID, pgtype.Int4OID},
	longType:         {"int", pgtype.Int4OID, pgtype.Int8OID},
	longLongType:     {"bigint", pgtype.Int8OID, pgtype.NumericOID},
	floatType:        {name: "float", signed: pgtype.Float4OID},
	doubleType:       {name: "double", signed: pgtype.Float8OID},
	decimalType:      {name: "decimal", signed: pgtype.NumericOID},
	yearType:         {name: "year", signed: pgtype.Int2OID},
	bitType:          {name: "bit", signed: pgtype.BitOID},
	dateType:         {name: "date", signed: pgtype.DateOID},
	timeType:         {name: "time", signed: pgtype.TimeOID},
	oldTimeType:      {name: "time", signed: pgtype.TimeOID},
	datetimeType:     {name: "datetime", signed: pgtype.TimestampOID},
	oldDatetimeType:  {name: "datetime", signed: pgtype.TimestampOID},
	timestampType:    {name: "timestamp", signed: pgtype.TimestamptzOID},
	oldTimestampType: {name: "timestamp", signed: pgtype.TimestamptzOID},
	jsonType:         {name: "json", signed: pgtype.JSONBOID},
	enumType:         {name: "enum", signed: pgtype.TextOID},
	setType:          {name: "set", signed: pgtype.TextOID},
	geometryType:     {name: bytesType, signed: pgtype.ByteaOID},
	vectorType:       {name: bytesType, signed: pgtype.ByteaOID},
}

func (c *Column) settle(charsets *charsets, declared *schema.Column) (err error) {
	plain := plainTypes[c.kind]
	c.Type, c.TypeID = plain.name, plain.signed
	switch c.kind {
	case charType, varcharType, blobType:
		if c.charset, err = charsets.of(c.collation); err == nil {
			c.settleString(declared)
		}
	case enumType, setType:
		err = c.settleLabels(charsets)
	case jsonType:
		c.spelling = asJSON
	case geometryType, vectorType:
		c.spelling = asBytea
	case decimalType:
		c.Type = fmt.Sprintf("decimal(%d,%d)", c.length, c.scale)
	case bitType:
		c.Type = fmt.Sprintf("bit(%d)", c.length)
	case timeType, datetimeType, timestampType:
		if c.scale > 0 {
			c.Type = fmt.Sprintf("%s(%d)", c.Type, c.scale)
		}
	case oldTimeType, oldDatetimeType, oldTimestampType:
		if declared == nil || declared.Base.Precision != nil && *declared.Base.Precision > 0 {
			return &Gap{
				What: "is stored in MariaDB's old format for times, whose size the binary log does not give",
				Cure: "SET GLOBAL mysql56_temporal_format = ON; then ALTER TABLE … FORCE;",
			}
		}
	}
	if c.unsigned && plain.unsigned != 0 {
		c.Type, c.TypeID = c.Type+" unsigned", plain.unsigned
	}
	return err
}

func (c *Column) settleLabels(charsets *charsets) (err error) {
	if c.charset, err = charsets.of(c.collation); err != nil {
		return err
	}
	for i := 0; i < len(c.labels) && c.charset.converts() && err == nil; i++ {
		c.labels[i], err = c.charset.appendUTF8(nil, c.labels[i])
	}
	c.Type = fmt.Sprintf("%s(%d)", c.Type, len(c.labels))
	return err
}

// fixedBinary is one of MariaDB's types that the log shows as a BINARY.
type fixedBinary struct {
	length   int
	typeID   uint32
	spelling spelling
}

var fixedBinaries = map[string]fixedBinary{"uuid": {16, pgtype.UUIDOID, asUUID}, "inet4": {4, pgtype.InetOID, asInet4}, "inet6": {16, pgtype.InetOID, asInet6}}

func (c *Column) settleString(declared *schema.Column) {
	if c.charset.binary() {
		c.settleBytes(declared)
		return
	}
	if c.charset.converts() {
		c.spelling = asConverted
	}
	switch c.kind {
	case charType:
		c.Type, c.TypeID = fmt.Sprintf("char(%d)", c.length/c.charset.widest), pgtype.VarcharOID
	case varcharType:
		c.Type, c.TypeID = fmt.Sprintf("varchar(%d)", c.length/c.charset.widest), pgtype.VarcharOID
	default:
		c.Type, c.TypeID = [...]string{"tinytext", "text", "mediumtext", "longtext"}[c.size-1], pgtype.TextOID
	}
	if c.Type == "longtext" && declared != nil && declared.TypeID == pgtype.JSONOID {
		c.TypeID = pgtype.JSONOID
	}
}

func (c *Column) settleBytes(declared *schema.Column) {
	var name string
	if declared != nil {
		name = declared.Base.Name
	}
	c.Type, c.TypeID, c.spelling = bytesType, pgtype.ByteaOID, asBytea
	switch fixed, isFixed := fixedBinaries[name]; {
	case c.kind == charType && isFixed && c.length == fixed.length:
		c.Type, c.TypeID, c.spelling = name, fixed.typeID, fixed.spelling
	case c.kind == charType:
		c.Type = fmt.Sprintf("binary(%d)", c.length)
	case c.kind == varcharType && name != "vector": // MariaDB logs a vector as a VARBINARY
		c.Type = fmt.Sprintf("varbinary(%d)", c.length)
	}
}

// bytesType stands for blobs, geometry and vectors, which the catalog has many names for.
const bytesType = "bytes"

// TypeOf returns the Column.Type that the log has for a column of the catalog.
func TypeOf(declared schema.Column) string {
	base := declared.Base
	switch base.Name {
	case "tinyint", "smallint", "mediumint", "int", "bigint":
		if base.Unsigned {
			return base.Name + " unsigned"
		}
	case "char", "varchar", "binary", "varbinary", "bit":
		return fmt.Sprintf("%s(%d)", base.Name, base.Length)
	case "enum", "set":
		return fmt.Sprintf("%s(%d)", base.Name, len(declared.Labels))
	}
	switch {
	case base.Precision != nil && base.Scale != nil:
		return fmt.Sprintf("%s(%d,%d)", base.Name, *base.Precision, *base.Scale)
	case base.Precision != nil && *base.Precision > 0:
		return fmt.Sprintf("%s(%d)", base.Name, *base.Precision)
	case declared.TypeID == pgtype.ByteaOID:
		return bytesType
	}
	return base.Name
}
