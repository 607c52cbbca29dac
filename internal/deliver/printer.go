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

func newPrinter(name codec.Format) *printer { return &printer{format: format.New(name)} }

func (p *printer) print(to io.Writer, b *batch) error {
	piece := p.format.Open(p.buffer[:0], b.heading)
	for change := range b.changes(&p.reader) {
		piece = p.format.Append(piece, change)
		if len(piece) < pieceSize {
			continue
		}
		if _, err := to.Write(piece); err != nil {
			return err
		}
		piece = piece[:0]
	}
	piece = p.format.Close(piece)
	if cap(piece) <= 4*pieceSize { // else a large value has swollen it
		p.buffer = piece
	}
	_, err := to.Write(piece)
	return err
}
