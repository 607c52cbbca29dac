package batchline

import (
	"encoding/binary"
	"fmt"

	"cdc/codec"
	"cdc/internal/destination"
)

// spelling is the text around the values of a row, as cdc writes those of one shape.
type spelling struct {
	shape   *destination.Shape
	columns []columnSpelling
}

type columnSpelling struct{ beforeText, afterText, null string }

// spellingOf has no columns, and so fits no row, if a name needs an escape.
func spellingOf(shape *destination.Shape) *spelling {
	spelt, lead := &spelling{shape: shape}, "{"
	for _, column := range shape.Columns {
		if plainLength([]byte(column.Name)) < len(column.Name) {
			return &spelling{shape: shape}
		}
		opening, closing := lead+`"`+column.Name+`":{"State":`, fmt.Sprintf(`,"TypeId":%d}`, column.TypeID)
		spelt.columns, lead = append(spelt.columns, columnSpelling{opening + `"Value","Value":"`, closing, opening + `"Null","Value":null` + closing}), ","
	}
	return spelt
}

// row reads a key or an image, and first tries the spelling of the last one in its place.
func (p *parser) row(last **spelling) destination.Row {
	if p.null() {
		return destination.Row{}
	}
	if row := p.rowSpeltAs(*last); row.Exists() || p.err != nil {
		return row
	}
	row, spelt := p.anyRow()
	*last = spelt
	return row
}

// rowSpeltAs consumes nothing, and returns no row, unless the text has that spelling.
func (p *parser) rowSpeltAs(spelt *spelling) destination.Row {
	if spelt == nil || spelt.columns == nil {
		return destination.Row{}
	}
	pos, start, fits := p.pos, len(p.values), true
	for i := 0; i < len(spelt.columns) && fits; i++ {
		if column := &spelt.columns[i]; p.literal(column.beforeText) {
			p.values = append(p.values, codec.Value{State: codec.Present, Text: p.restOfText()})
			fits = p.literal(column.afterText)
		} else {
			p.values = append(p.values, codec.Value{State: codec.Null})
			fits = p.literal(column.null)
		}
	}
	if fits && p.literal("}") {
		return destination.Row{Shape: spelt.shape, Values: p.values[start:len(p.values):len(p.values)]}
	}
	if p.values = p.values[:start]; p.err == nil {
		p.pos = pos
	}
	return destination.Row{}
}

// anyRow takes an object without columns for null.
func (p *parser) anyRow() (destination.Row, *spelling) {
	start := len(p.values)
	p.signature = p.signature[:0]
	for more := p.open('{', '}'); more; more = p.more('}') {
		name := p.name()
		value, typeID := p.value(name)
		p.values = append(p.values, value)
		p.sign(name)
		p.signature = binary.LittleEndian.AppendUint32(p.signature, uint32(typeID))
	}
	if p.err != nil || len(p.values) == start {
		return destination.Row{}, nil
	}
	spelt := p.shapes[string(p.signature)]
	if spelt == nil {
		if spelt = p.newShape(); spelt == nil {
			return destination.Row{}, nil
		}
	}
	return destination.Row{Shape: spelt.shape, Values: p.values[start:len(p.values):len(p.values)]}, spelt
}

// newShape makes the shape that the signature spells.
func (p *parser) newShape() *spelling {
	shape := &destination.Shape{}
	seen := map[string]bool{}
	for rest := p.signature; len(rest) > 0; {
		end := 4 + int(binary.LittleEndian.Uint32(rest))
		name := string(rest[4:end])
		if seen[name] {
			p.fail(fmt.Errorf("a row has the column %q twice", name))
			return nil
		}
		seen[name] = true
		shape.Columns = append(shape.Columns, destination.Column{Name: name, TypeID: binary.LittleEndian.Uint32(rest[end:])})
		rest = rest[end+4:]
	}
	spelt := spellingOf(shape)
	p.shapes[string(p.signature)] = spelt
	return spelt
}

// value reads a column's object, in few steps if it is spelt as cdc writes it.
func (p *parser) value(column []byte) (value codec.Value, typeID uint64) {
	start := p.pos
	if p.literal(`{"State":"Value","Value":"`) {
		value = codec.Value{State: codec.Present, Text: p.restOfText()}
	} else if !p.literal(`{"State":"Null","Value":null`) {
		return p.anyValue(column)
	}
	if p.literal(`,"TypeId":`) {
		if typeID = p.number(); p.literal("}") {
			return value, typeID
		}
	}
	if p.err == nil {
		p.pos = start
	}
	return p.anyValue(column)
}

func (p *parser) anyValue(column []byte) (value codec.Value, typeID uint64) {
	var state []byte
	var hasText bool
	for more := p.open('{', '}'); more; more = p.more('}') {
		switch string(p.name()) {
		case "State":
			state = p.text()
		case "Value":
			if hasText = !p.null(); hasText {
				value.Text = p.text()
			}
		case "TypeId":
			typeID = p.number()
		default:
			p.skip(0)
		}
	}
	switch {
	case string(state) == "Value" && hasText:
		value.State = codec.Present
	case string(state) == "Null" && !hasText:
		value.State = codec.Null
	case string(state) == "Unchanged" && !hasText:
		value.State = codec.Unchanged
	default:
		p.fail(fmt.Errorf("column %.64q has the State %.20q, which is unknown or does not go with its Value", column, state))
	}
	return value, typeID
}
