package postgres

import (
	"context"
	"io"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"

	"cdc/internal/apply/internal/engine"
)

// Load is COPY, which fails if the table has one of the rows. It is in the binary format, which spares the server
// the parsing, up to the first row that has a value which only the server can read. The rest go as text.
func (p *Engine) Load(ctx context.Context, next func() *engine.Change) error {
	first := next()
	if first == nil {
		return nil
	}
	format, err := p.binaryFormatOf(ctx, first)
	if err == nil && format != nil {
		first, err = p.copy(ctx, format, first, next)
	}
	if err == nil && first != nil {
		_, err = p.copy(ctx, &textFormat, first, next)
	}
	return err
}

// copyFormat is a way to spell rows for COPY.
type copyFormat struct {
	option, header string
	appendRow      func(dst []byte, row []engine.Cell) (_ []byte, ok bool)
}

// copy returns the first row that the format cannot spell, or nil if it has written all.
func (p *Engine) copy(ctx context.Context, format *copyFormat, first *engine.Change, next func() *engine.Change) (left *engine.Change, err error) {
	spelt, ok := format.appendRow(append(p.buffer[:0], format.header...), first.Set)
	if !ok {
		return first, nil
	}
	if err := p.Flush(ctx); err != nil {
		return nil, err
	}
	statement := "COPY " + first.Table.Quoted + " (" + engine.ColumnList(first.Set) + ") FROM STDIN" + format.option
	rows := &copyData{format: format, next: next, spelt: spelt}
	err = p.withConn(func(conn *pgconn.PgConn) error {
		_, err := conn.CopyFrom(ctx, rows, statement)
		return err
	})
	// When the connection is lost, the driver returns while it may still be reading.
	rows.mu.Lock()
	defer rows.mu.Unlock()
	p.buffer, rows.spelt, rows.taken, rows.next = rows.spelt, nil, 0, nil
	return rows.left, err
}

// copyData spells rows as they are read.
type copyData struct {
	mu     sync.Mutex
	format *copyFormat
	next   func() *engine.Change // nil after the last
	left   *engine.Change
	spelt  []byte
	taken  int // of spelt
}

func (d *copyData) Read(into []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.taken == len(d.spelt) {
		d.spelt, d.taken = d.spelt[:0], 0
	}
	const slack = 1 << 10 // so that the row which fills the buffer seldom needs a message of its own
	for d.next != nil && d.taken == 0 && len(d.spelt) < max(len(into)-slack, 1) {
		d.spellNext()
	}
	if len(d.spelt) == 0 {
		return 0, io.EOF
	}
	read := copy(into, d.spelt[d.taken:])
	d.taken += read
	return read, nil
}

func (d *copyData) spellNext() {
	row := d.next()
	if row != nil {
		if spelt, ok := d.format.appendRow(d.spelt, row.Set); ok {
			d.spelt = spelt
			return
		}
	}
	d.left, d.next = row, nil
}

var textFormat = copyFormat{appendRow: appendTextRow}

var copyEscapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

func appendTextRow(dst []byte, row []engine.Cell) ([]byte, bool) {
	for i := range row {
		if row[i].Form == engine.AsNull {
			dst = append(dst, `\N`...)
		}
		text, plain := row[i].Text, 0
		for at, char := range text {
			if escape := copyEscapes[char]; escape != 0 {
				dst, plain = append(append(dst, text[plain:at]...), '\\', escape), at+1
			}
		}
		dst = append(append(dst, text[plain:]...), '\t')
	}
	dst[len(dst)-1] = '\n'
	return dst, true
}
