package deliver

import (
	"io"
	"slices"

	"cdc/codec"
	"cdc/internal/buffer"
	"cdc/internal/format"
	"cdc/internal/jsontext"
)

const pieceSize = 256 << 10

// printer writes batches in pieces, so that memory does not grow with the size of a line.
type printer struct {
	format format.Format
	reader codec.Reader
	buffer []byte
}

// unprintable is a failure to make a batch's text, as against one to write it. What was written of the batch must not pass for all of it.
type unprintable struct{ error }

func (u unprintable) Unwrap() error { return u.error }

func newPrinter(options Options) (*printer, error) {
	chosen, err := options.newFormat()
	return &printer{format: chosen}, err
}

func (p *printer) print(to io.Writer, b *batch) error {
	return p.render(b, func(text []byte) ([]byte, error) {
		_, err := to.Write(text)
		return text, err
	})
}

// sink takes a piece of text for its own, and gives a buffer for the next.
type sink func(text []byte) ([]byte, error)

// emptied lets go of a buffer that a large value has swollen.
func emptied(text []byte) []byte {
	if cap(text) > 4*pieceSize {
		return nil
	}
	return text[:0]
}

func (p *printer) render(b *batch, to sink) (failure error) {
	// After a failure the rest of an event still comes, and is dropped.
	drain := func(text []byte) []byte {
		if failer, can := p.format.(format.Failer); can && failure == nil && failer.Err() != nil {
			failure = unprintable{failer.Err()}
		}
		if failure == nil {
			text, failure = to(text)
		}
		return emptied(text)
	}
	renderer, drains := p.format.(*codec.Renderer)
	if drains {
		renderer.Drain = drain
	}
	check, _ := p.format.(format.Checker)
	p.buffer = p.format.Open(p.buffer[:0], b.heading)
	for each, err := range b.pieces(check) {
		if err != nil {
			return unprintable{err}
		}
		for change := range each.changes(&p.reader) {
			if !drains && each.bytes >= buffer.Large {
				p.buffer = buffer.Grow(p.buffer, textSize(change))
			}
			if p.buffer = p.format.Append(p.buffer, change); len(p.buffer) >= pieceSize {
				p.buffer = drain(p.buffer)
			}
			if failure != nil {
				return failure
			}
		}
	}
	p.buffer = drain(p.format.Close(p.buffer))
	return failure
}

// textSize is the length of a change's values as JSON strings, which is the longest that most formats make them.
func textSize(change *codec.Change) (size int) {
	for _, value := range slices.Concat(change.Before, change.After) {
		size += jsontext.EscapedLength(value.Text)
	}
	return size
}
