package export

import (
	"github.com/jackc/pgx/v5/pgtype"

	"cdc/codec"
	"cdc/internal/export/internal/datafile"
	"cdc/internal/schema"
)

// kinds has the types that a file holds as other than text, but for decimals.
// PostgreSQL's json is text: it takes escapes, such as half a surrogate pair, at which readers of JSON fail.
var kinds = map[uint32]datafile.Kind{
	pgtype.BoolOID: datafile.Boolean, pgtype.Int2OID: datafile.Int32, pgtype.Int4OID: datafile.Int32, pgtype.Int8OID: datafile.Int64,
	pgtype.OIDOID: datafile.Int64, pgtype.Float4OID: datafile.Float, pgtype.Float8OID: datafile.Double, pgtype.ByteaOID: datafile.Bytes,
	pgtype.DateOID: datafile.Date, pgtype.TimeOID: datafile.Time, pgtype.TimestampOID: datafile.Timestamp, pgtype.TimestamptzOID: datafile.Timestamptz,
	pgtype.UUIDOID: datafile.UUID, pgtype.JSONBOID: datafile.JSON,
}

// elements has the arrays that are known as such without a schema event.
var elements = map[uint32]uint32{
	pgtype.BoolArrayOID: pgtype.BoolOID, pgtype.Int2ArrayOID: pgtype.Int2OID, pgtype.Int4ArrayOID: pgtype.Int4OID, pgtype.Int8ArrayOID: pgtype.Int8OID,
	pgtype.Float4ArrayOID: pgtype.Float4OID, pgtype.Float8ArrayOID: pgtype.Float8OID, pgtype.NumericArrayOID: pgtype.NumericOID,
	pgtype.TextArrayOID: pgtype.TextOID, pgtype.VarcharArrayOID: pgtype.VarcharOID, pgtype.BPCharArrayOID: pgtype.BPCharOID, pgtype.ByteaArrayOID: pgtype.ByteaOID,
	pgtype.DateArrayOID: pgtype.DateOID, pgtype.TimeArrayOID: pgtype.TimeOID, pgtype.TimestampArrayOID: pgtype.TimestampOID,
	pgtype.TimestamptzArrayOID: pgtype.TimestamptzOID, pgtype.UUIDArrayOID: pgtype.UUIDOID, pgtype.JSONArrayOID: pgtype.JSONOID, pgtype.JSONBArrayOID: pgtype.JSONBOID,
}

var text = datafile.Type{Kind: datafile.Text}

// undescribed says all that a row tells of a column.
func undescribed(typeID uint32) schema.Column {
	if element, isArray := elements[typeID]; isArray {
		return schema.Column{Base: schema.Base{TypeID: element}, Array: true}
	}
	return schema.Column{Base: schema.Base{TypeID: typeID}}
}

// typeFor chooses the type of a column in the files.
func typeFor(source codec.Source, c schema.Column, forDelta bool) datafile.Type {
	if c.Base.TypeID == pgtype.BoxOID { // its arrays are parted by semicolons
		return text
	}
	t := text
	if kind, known := kinds[c.Base.TypeID]; known {
		t.Kind = kind
	} else if c.Base.TypeID == pgtype.NumericOID {
		t = decimalFor(c.Base)
	}
	if !promises(source, t.Kind) || forDelta && deltaTypes[t.Kind] == "" {
		t = text
	}
	t.List = c.Array
	return t
}

func decimalFor(base schema.Base) datafile.Type {
	if base.Name == "bigint" && base.Unsigned {
		return datafile.Type{Kind: datafile.Decimal, Precision: 20}
	}
	if base.Precision == nil {
		return text
	}
	t := datafile.Type{Kind: datafile.Decimal, Precision: *base.Precision}
	if base.Scale != nil {
		t.Scale = *base.Scale
	}
	if t.Precision < 1 || t.Precision > datafile.MaxPrecision || t.Scale < 0 || t.Scale > t.Precision {
		return text
	}
	return t
}

// promises reports whether an engine's columns of a kind usually hold only values of that kind.
func promises(source codec.Source, kind datafile.Kind) bool {
	switch source.Type {
	case "sqlite": // all else is a name that it gives to text
		return kind == datafile.Int64 || kind == datafile.Double || kind == datafile.Boolean || kind == datafile.Bytes
	case "mysql": // its TIME is a duration
		return kind != datafile.Time
	}
	return true
}
