package binlog

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/schema"
)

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

// BaseType is Type without its modifiers. It tells geometry from other bytes, but not one shape from another.
func (c *Column) BaseType() string {
	if c.kind == geometryType {
		return "geometry"
	}
	name, _, _ := strings.Cut(strings.TrimSuffix(c.Type, " unsigned"), "(")
	return name
}

// Labels returns those of an enum or a set.
func (c *Column) Labels() (labels []string) {
	for _, label := range c.labels {
		labels = append(labels, string(label))
	}
	return labels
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
