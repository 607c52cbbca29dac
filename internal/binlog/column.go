package binlog

import "slices"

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
