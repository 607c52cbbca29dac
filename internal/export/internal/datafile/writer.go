package datafile

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress/zstd"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// The library ends a page only between calls, so it is given few rows and bytes at a time.
const (
	rowsAtOnce  = 128
	bytesAtOnce = 256 << 10
)

var compression = &zstd.Codec{Level: zstd.SpeedFastest}

// Writer writes one file. It keeps to what every reader knows: plain values in pages of the first version.
type Writer struct {
	out     *redirected
	parquet *parquet.GenericWriter[any] // it gets columns, never a Go value for a row
	columns []column
}

type redirected struct{ io.Writer }

// column holds one field's values on their way to the library.
type column struct {
	kind   parquet.Kind
	values []parquet.Value
}

// orderedGroup keeps the order of its fields, which a parquet.Group sorts by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

// NewWriter starts a file. The fields have different names.
func NewWriter(out io.Writer, fields []Field) *Writer {
	w := &Writer{out: &redirected{out}}
	root := orderedGroup{Group: parquet.Group{}}
	options := []parquet.WriterOption{
		parquet.Compression(compression), parquet.DefaultEncoding(&parquet.Plain), parquet.DataPageVersion(1), parquet.DataPageStatistics(false),
	}
	for _, field := range fields {
		node, path := field.Type.leaf(), []string{field.Name}
		w.columns = append(w.columns, column{kind: node.Type().Kind()})
		if field.Type.List {
			node, path = parquet.List(parquet.Optional(node)), append(path, "list", "element")
		}
		root.Group[field.Name] = parquet.Optional(node)
		root.fields = append(root.fields, parquet.Group{field.Name: root.Group[field.Name]}.Fields()...)
		if !field.hasBounds() {
			options = append(options, parquet.SkipPageBounds(path...))
		}
	}
	w.parquet = parquet.NewGenericWriter[any](w.out, append(options, parquet.NewSchema("row", root))...)
	return w
}

// WriteGroup writes rows as one row group.
func (w *Writer) WriteGroup(rows *Rows) error {
	for packed := rows.packed; len(packed) > 0; {
		limit := max(0, len(packed)-bytesAtOnce)
		for count := 0; count < rowsAtOnce && len(packed) > limit; count++ {
			for i := range w.columns {
				packed = w.columns[i].unpack(packed, i)
			}
		}
		for i, to := range w.parquet.ColumnWriters() {
			c := &w.columns[i]
			if _, err := to.WriteRowValues(c.values); err != nil {
				return err
			}
			c.values = c.values[:0]
		}
	}
	return w.parquet.Flush()
}

// Size is about how long the file is so far.
func (w *Writer) Size() int64 { return w.parquet.Size() }

// unpack takes one cell. Parquet's definition level counts how much of a value is there:
// 1 for a value or an empty list, 2 for a list's null element, and 3 for any other element.
func (c *column) unpack(packed []byte, index int) (rest []byte) {
	if packed[0] != listStart {
		return c.unpackValue(packed, 0, 0, index)
	}
	rest = packed[1:]
	if rest[0] == listEnd {
		c.values = append(c.values, parquet.NullValue().Level(0, 1, index))
	}
	for repeated := 0; rest[0] != listEnd; repeated = 1 {
		rest = c.unpackValue(rest, repeated, 2, index)
	}
	return rest[1:]
}

func (c *column) unpackValue(packed []byte, repeated, definedIfNull, index int) (rest []byte) {
	var value parquet.Value
	switch packed[0] {
	case null:
		c.values = append(c.values, value.Level(repeated, definedIfNull, index))
		return packed[1:]
	case number:
		n, width := binary.Varint(packed[1:])
		value, rest = numberValue(c.kind, n), packed[1+width:]
	default:
		size, width := binary.Uvarint(packed[1:])
		content := packed[1+width:][:size]
		value, rest = parquet.ByteArrayValue(content), packed[1+width+len(content):]
		if c.kind == parquet.FixedLenByteArray {
			value = parquet.FixedLenByteArrayValue(content)
		}
	}
	c.values = append(c.values, value.Level(repeated, definedIfNull+1, index))
	return rest
}

func numberValue(kind parquet.Kind, n int64) parquet.Value {
	switch kind {
	case parquet.Boolean:
		return parquet.BooleanValue(n != 0)
	case parquet.Int32:
		return parquet.Int32Value(int32(n))
	case parquet.Float:
		return parquet.FloatValue(math.Float32frombits(uint32(n)))
	case parquet.Double:
		return parquet.DoubleValue(math.Float64frombits(uint64(n)))
	default:
		return parquet.Int64Value(n)
	}
}

// Close ends the file.
//
// For a column without bounds the library still writes an index of its pages, which says that each holds only zero.
// A reader that trusts the index, as Spark does, would skip rows. So the footer is written without its pointers to the indexes.
func (w *Writer) Close() error {
	var tail bytes.Buffer
	out := w.out.Writer
	w.out.Writer = &tail
	if err := w.parquet.Close(); err != nil {
		return err
	}
	// A file ends with its footer, the footer's length in four bytes, and four more that name the format.
	end := tail.Len() - 8
	start := end - int(binary.LittleEndian.Uint32(tail.Bytes()[end:]))
	var metadata format.FileMetaData
	if err := thrift.Unmarshal(new(thrift.CompactProtocol), tail.Bytes()[start:end], &metadata); err != nil {
		return err
	}
	for _, group := range metadata.RowGroups {
		for i := range group.Columns {
			chunk := &group.Columns[i]
			chunk.ColumnIndexOffset, chunk.ColumnIndexLength, chunk.OffsetIndexOffset, chunk.OffsetIndexLength = 0, 0, 0, 0
		}
	}
	footer, err := thrift.Marshal(new(thrift.CompactProtocol), &metadata)
	if err != nil {
		return err
	}
	length := binary.LittleEndian.AppendUint32(nil, uint32(len(footer)))
	_, err = out.Write(slices.Concat(tail.Bytes()[:start], footer, length, tail.Bytes()[end+4:]))
	return err
}
