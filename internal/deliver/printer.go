package deliver

import (
	"io"

	"cdc/codec"
	"cdc/internal/format"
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
	check, _ := p.format.(format.Checker)
	piece := p.format.Open(p.buffer[:0], b.heading)
	for each, err := range b.pieces(check) {
		if err != nil {
			return unprintable{err}
		}
		for change := range each.changes(&p.reader) {
			piece = p.format.Append(piece, change)
			if len(piece) < pieceSize {
				continue
			}
			if err := p.write(to, piece); err != nil {
				return err
			}
			piece = piece[:0]
		}
	}
	piece = p.format.Close(piece)
	if cap(piece) <= 4*pieceSize { // else a large value has swollen it
		p.buffer = piece
	}
	return p.write(to, piece)
}

func (p *printer) write(to io.Writer, piece []byte) error {
	if failer, can := p.format.(format.Failer); can && failer.Err() != nil {
		return unprintable{failer.Err()}
	}
	_, err := to.Write(piece)
	return err
}
