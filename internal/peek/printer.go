package peek

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"time"

	"cdc/codec"
	"cdc/internal/console"
	"cdc/internal/format"
)

// stallLimit is how long a source's log is held for a reader that has stopped reading.
const stallLimit = 10 * time.Second

var (
	errStalled = errors.New("the output is not being read")
	errLimit   = errors.New("the limit is reached")
)

// Printer prints events that no journal holds, for peek and watch. With no journal to wait in,
// they wait in the server, so it makes its source let go when the output is not read.
type Printer struct {
	output io.Writer
	format format.Format
	limit  int // zero for none
	count  int

	builder *codec.Builder
	decoder codec.Decoder
	reader  codec.Reader
	lines   []byte
	writing bool       // a write of the lines is under way
	written chan error // its outcome
}

// NewPrinter prints in the format diff or rows, and ends Run after limit events unless that is zero.
func NewPrinter(output io.Writer, diff bool, limit int) *Printer {
	p := &Printer{output: output, format: &codec.Renderer{Format: codec.Rows}, limit: limit, written: make(chan error, 1)}
	if diff {
		file, isFile := output.(*os.File)
		p.format = format.NewDiff(isFile && console.ShowsColour(file))
	}
	return p
}

// SetOrigin says where the events come from. It must come before Run.
func (p *Printer) SetOrigin(origin codec.Origin) { p.builder = codec.NewBuilder(origin) }

// Run calls stream, which must return any error of Add and Flush, and hold nothing in the server once it has returned.
// If the output had stalled, Run calls it again when that is over. Every event that Add was given has then been printed.
func (p *Printer) Run(ctx context.Context, stream func(context.Context) error) error {
	for {
		err := stream(ctx)
		if errors.Is(err, errStalled) {
			select {
			case err = <-p.written:
				p.writing = false
			case <-ctx.Done():
				err = ctx.Err()
			}
			if err == nil && !p.full() {
				continue
			}
		}
		if errors.Is(err, errLimit) {
			return nil
		}
		return err
	}
}

func (p *Printer) full() bool { return p.limit != 0 && p.count >= p.limit }

// Add takes an event, which is printed by the next Flush at the latest.
func (p *Printer) Add(ctx context.Context, tx codec.Transaction, event *codec.Event) error {
	p.count++
	// Neither format shows where a transaction ends, so each event can stand alone.
	p.builder.Begin(tx)
	p.builder.Add(event)
	p.builder.End(tx.CommitLSN)
	if _, size := p.builder.Len(); size < 64<<10 && !p.full() {
		return nil
	}
	if err := p.Flush(ctx); err != nil || !p.full() {
		return err
	}
	return errLimit
}

// Flush prints what waits.
func (p *Printer) Flush(ctx context.Context) error {
	if p.writing {
		return cmp.Or(ctx.Err(), errStalled)
	}
	payload, events := p.builder.Take()
	frame, err := p.decoder.Decode(payload)
	if events == 0 || err != nil {
		return err
	}
	p.lines = p.lines[:0]
	for change := range p.reader.Changes(frame, 0, events, 0) {
		p.lines = p.format.Append(p.lines, change)
	}
	p.writing = true
	go func() {
		_, err := p.output.Write(p.lines)
		p.written <- err
	}()
	select {
	case err := <-p.written:
		p.writing = false
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(stallLimit):
		return errStalled
	}
}
