package batchline

import (
	"encoding/binary"
	"fmt"

	"cdc/codec"
	"cdc/internal/destination"
)

// row reads a key or an image. An object without columns counts as null.
func (p *parser) row() destination.Row {
	if p.null() {
		return destination.Row{}
	}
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
		return destination.Row{}
	}
	shape := p.shapes[string(p.signature)]
	if shape == nil {
		shape = p.newShape()
	}
	return destination.Row{Shape: shape, Values: p.values[start:len(p.values):len(p.values)]}
}

// newShape makes the shape that the signature spells.
func (p *parser) newShape() *destination.Shape {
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
	p.shapes[string(p.signature)] = shape
	return shape
}

// value reads a column's object, in few steps if it is spelt as cdc writes it.
func (p *parser) value(column []byte) (value codec.Value, typeID uint64) {
	start := p.pos
	if p.literal(`{"State":"Value","Value":"`) {
		p.pos--
		value = codec.Value{State: codec.Present, Text: p.text()}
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
