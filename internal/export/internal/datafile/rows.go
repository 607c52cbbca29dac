package datafile

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"math"
)

// A packed cell starts with one of these. A number then has a varint, and any other value a length and its bytes.
// A list is a cell for each element between listStart and listEnd.
const (
	null byte = iota
	number
	sized
	listStart
	listEnd
)

// Rows holds rows that wait to be written, packed one after another. The zero value is empty.
// Its user adds a cell for each field, in their order, and then ends the row or drops it.
type Rows struct {
	packed []byte
	ended  Mark
}

// Mark is a place between two rows.
type Mark struct{ size, count int }

// Len is the number of rows.
func (r *Rows) Len() int { return r.ended.count }

// Size is the number of bytes that the rows take.
func (r *Rows) Size() int { return r.ended.size }

// Mark returns the place after the last row.
func (r *Rows) Mark() Mark { return r.ended }

// DropFrom removes all that was added after a mark.
func (r *Rows) DropFrom(mark Mark) { r.packed, r.ended = r.packed[:mark.size], mark }

// EndRow completes a row.
func (r *Rows) EndRow() { r.ended = Mark{len(r.packed), r.ended.count + 1} }

// AddNull adds a null to a field of any type.
func (r *Rows) AddNull() { r.packed = append(r.packed, null) }

// AddNumber adds an integer, or a timestamp's microseconds.
func (r *Rows) AddNumber(n int64) { r.packed = binary.AppendVarint(append(r.packed, number), n) }

// AddText adds text as it is.
func (r *Rows) AddText(text []byte) {
	r.startSized(len(text))
	r.packed = append(r.packed, text...)
}

// AddTexts adds a list of text.
func (r *Rows) AddTexts(texts []string) {
	r.packed = append(r.packed, listStart)
	for _, text := range texts {
		r.AddText([]byte(text))
	}
	r.packed = append(r.packed, listEnd)
}

func (r *Rows) startSized(size int) {
	r.packed = binary.AppendUvarint(append(r.packed, sized), uint64(size))
}

// Add adds a value that is spelt as PostgreSQL spells it, or says why the type cannot hold it. The row must then be dropped.
func (r *Rows) Add(t Type, text []byte) error {
	if !t.List {
		return r.addScalar(t, text)
	}
	r.packed = append(r.packed, listStart)
	err := EachElement(text, func(element []byte) error {
		if element == nil {
			r.AddNull()
			return nil
		}
		return r.addScalar(t, element)
	})
	r.packed = append(r.packed, listEnd)
	return err
}

func (r *Rows) addScalar(t Type, text []byte) error {
	switch t.Kind {
	case Text:
		r.AddText(text)
	case JSON:
		if !json.Valid(text) { // one such value would fail every query of its file
			return errSpelling
		}
		r.AddText(text)
	case Float:
		n, err := parseFloat(text, 32)
		r.AddNumber(int64(math.Float32bits(float32(n))))
		return err
	case Double:
		n, err := parseFloat(text, 64)
		r.AddNumber(int64(math.Float64bits(n)))
		return err
	case Decimal:
		return r.addDecimal(t, text)
	case Bytes:
		digits, isHex := bytes.CutPrefix(text, []byte(`\x`))
		if !isHex {
			return errSpelling
		}
		return r.addHex(digits)
	case UUID:
		digits := bytes.ReplaceAll(text, []byte("-"), nil)
		if len(digits) != 32 {
			return errSpelling
		}
		return r.addHex(digits)
	default:
		n, err := t.Number(text)
		r.AddNumber(n)
		return err
	}
	return nil
}

func (r *Rows) addDecimal(t Type, text []byte) error {
	units, err := parseDecimal(text, t.Precision, t.Scale)
	if t.Precision <= 18 {
		r.AddNumber(int64(units.low))
		return err
	}
	r.startSized(16)
	r.packed = units.append(r.packed)
	return err
}

func (r *Rows) addHex(digits []byte) (err error) {
	r.startSized(len(digits) / 2)
	if r.packed, err = hex.AppendDecode(r.packed, digits); err != nil {
		return errSpelling
	}
	return nil
}
