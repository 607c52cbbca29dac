// Package datafile turns rows of PostgreSQL's text into typed Parquet files.
//
// A row is checked and packed into Rows when it arrives, so a value that does not fit is found at its event.
// Only a Writer costs much memory, and none is needed until a row group is full.
package datafile

import (
	"fmt"

	"github.com/parquet-go/parquet-go"
)

// Kind is what a value is. The names are stored in a lake's state.
type Kind string

// The kinds.
const (
	Boolean     Kind = "boolean"
	Int32       Kind = "int32"
	Int64       Kind = "int64"
	Float       Kind = "float"
	Double      Kind = "double"
	Decimal     Kind = "decimal"
	Date        Kind = "date"
	Time        Kind = "time"
	Timestamp   Kind = "timestamp"
	Timestamptz Kind = "timestamptz"
	UUID        Kind = "uuid"
	JSON        Kind = "json"
	Bytes       Kind = "bytes"
	Text        Kind = "text"
)

// MaxPrecision is the widest decimal that readers agree on. DuckDB reads a wider one as a wrong double.
const MaxPrecision = 38

// Type is a column's type in a file.
type Type struct {
	Kind      Kind
	Precision int  `json:",omitempty"` // of a decimal
	Scale     int  `json:",omitempty"`
	List      bool `json:",omitempty"` // of Kind
}

func (t Type) String() string {
	name := string(t.Kind)
	if t.Kind == Decimal {
		name = fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	}
	if t.List {
		return "list of " + name
	}
	return name
}

// Field is a column of a file. Any may hold null.
type Field struct {
	Name string
	Type Type
	// Searched asks for the lowest and highest text to be recorded. For other text they are not, since they may be very long.
	Searched bool
}

// leaf is the type of a value, or of a list's element.
func (t Type) leaf() parquet.Node {
	switch t.Kind {
	case Boolean:
		return parquet.Leaf(parquet.BooleanType)
	case Int32:
		return parquet.Int(32)
	case Int64:
		return parquet.Int(64)
	case Float:
		return parquet.Leaf(parquet.FloatType)
	case Double:
		return parquet.Leaf(parquet.DoubleType)
	case Decimal:
		return parquet.Decimal(t.Scale, t.Precision, t.decimalStorage())
	case Date:
		return parquet.Date()
	case Time:
		return parquet.TimeAdjusted(parquet.Microsecond, false)
	case Timestamp, Timestamptz:
		return parquet.TimestampAdjusted(parquet.Microsecond, t.Kind == Timestamptz)
	case UUID:
		return parquet.UUID()
	case JSON:
		return parquet.JSON()
	case Bytes:
		return parquet.Leaf(parquet.ByteArrayType)
	default:
		return parquet.String()
	}
}

func (t Type) decimalStorage() parquet.Type {
	switch {
	case t.Precision <= 9:
		return parquet.Int32Type
	case t.Precision <= 18:
		return parquet.Int64Type
	}
	return parquet.FixedLenByteArrayType(16)
}

// hasBounds says whether a file records the field's lowest and highest value.
// Those of a float would leave out NaN, and a reader that trusted them would miss that row.
func (f Field) hasBounds() bool {
	switch f.Type.Kind {
	case Float, Double, JSON, Bytes:
		return false
	case Text:
		return f.Searched
	default:
		return true
	}
}
