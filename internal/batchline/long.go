package batchline

import (
	"bytes"
	"errors"
	"slices"
	"unicode/utf8"
	"unsafe"

	"cdc/codec"
	"cdc/internal/destination"
	"cdc/internal/lines"
)

// parseLong fills batch from a line that is too long to hold. It keeps the values, and not the names around them.
func (p *parser) parseLong(line *lines.Line, batch *destination.Batch) error {
	p.scanner, p.values, p.long = scanner{data: line.Bytes()}, nil, line
	defer func() { p.scanner, p.values, p.long = scanner{}, nil, nil }()
	return p.batch(batch)
}

// ReceiptOfLong reads a long line to its end in constant memory, and returns its Receipt. Its events may be any JSON.
// An error with an exit status is the input's, not the JSON's.
func ReceiptOfLong(line *lines.Line) (string, error) {
	p := &parser{scanner: scanner{data: line.Bytes()}, long: line}
	found := p.object(func() { p.skip(0) }, func() {})
	return found.receipt, p.err
}

// piece reads a part of the line that has to be in the window whole, such as one event.
// If the window ends first, it slides on to the piece's start and the piece is read again.
func (p *parser) piece(read func()) {
	for p.err == nil {
		start := p.pos
		if p.long != nil {
			p.values, p.unescaped, p.timeText, p.lsnText = p.values[:0], p.unescaped[:0], nil, nil
		}
		read()
		ranOut := errors.Is(p.err, errCutShort) || p.err == nil && p.pos == len(p.data)
		if !ranOut || p.long == nil || p.long.Complete() {
			if p.err == nil && !utf8.Valid(p.data[start:p.pos]) {
				p.fail(errors.New("it is not valid UTF-8"))
			}
			return
		}
		p.err = p.long.Slide(start)
		p.data, p.pos, p.passed = p.long.Bytes(), 0, p.passed+start
	}
}

// detach copies what an event borrows from the window and from the parser, which the next event overwrites.
func (p *parser) detach(e *destination.Event) {
	if !p.keepJSON {
		e.JSON = nil
	}
	e.JSON, e.ID, e.Cursor = bytes.Clone(e.JSON), bytes.Clone(e.ID), bytes.Clone(e.Cursor)
	size := int(unsafe.Sizeof(*e)) + len(e.JSON) + len(e.ID) + len(e.Cursor)
	if e.Message != nil {
		size += len(e.Message.Prefix) + len(e.Message.Content)
	}
	for _, row := range [...]*destination.Row{&e.KeyBefore, &e.KeyAfter, &e.Before, &e.After} {
		row.Values = slices.Clone(row.Values)
		for i := range row.Values {
			value := &row.Values[i]
			value.Text = bytes.Clone(value.Text)
			size += int(unsafe.Sizeof(codec.Value{})) + len(value.Text)
		}
	}
	if err := p.long.Hold(size); err != nil {
		p.fail(err)
	}
}
