package history

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"time"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/format"
	"cdc/journal"
)

const (
	pieceSize = 256 << 10
	// showWithin is how long a match waits for more to fill its piece, in a long search.
	showWithin = 20 * time.Millisecond
)

// printer prints the picks of each frame as a batch, which has no receipt.
//
// To a format, a transaction consists of its picks alone. Whether one that goes on in the next frame has
// any more is known only later, so its frame is held back until then.
type printer struct {
	out       io.Writer
	format    format.Format
	unbatched bool
	name      string
	frames    *journal.Reader

	decoder       codec.Decoder
	reader        codec.Reader
	piece         []byte
	wroteAt       time.Time
	opened        bool
	inTransaction bool
	closing       journal.Frame // ends the large transaction last met

	held      *frame
	heldPicks []pick
}

func newPrinter(out io.Writer, c *capture.Capture, options LogOptions) *printer {
	return &printer{out: out, format: options.Format, unbatched: options.Unbatched, name: c.Name, frames: c.Journal.NewReader()}
}

func (p *printer) close() { _ = p.frames.Close() } // nothing was written

// print is called for every frame, with picks or without.
func (p *printer) print(from frame, picks []pick) (err error) {
	if len(picks) > 0 || !from.Continues {
		if err := p.release(len(picks) == 0); err != nil {
			return err
		}
	}
	switch {
	case len(picks) == 0:
	case from.Continues:
		err = p.hold(from, picks)
	default:
		err = p.printBatch(from, picks, 0)
	}
	if err == nil && len(p.piece) > 0 && time.Since(p.wroteAt) > showWithin {
		err = p.write()
	}
	return err
}

func (p *printer) hold(from frame, picks []pick) (err error) {
	stored := *from.Frame
	if p.closing.Start.Offset <= stored.Start.Offset {
		last := stored
		for last.Continues {
			if last, err = p.frames.Describe(last.End().Offset); err != nil {
				return err
			}
		}
		p.closing = last
	}
	stored.Payload = bytes.Clone(stored.Payload)
	events, err := p.decoder.Decode(stored.Payload)
	p.held, p.heldPicks = &frame{&stored, events}, slices.Clone(picks)
	return err
}

// release prints the frame that is held back, if there is one. closes says that its transaction has no more picks.
func (p *printer) release(closes bool) error {
	held := p.held
	if p.held = nil; held == nil {
		return nil
	}
	p.heldPicks[len(p.heldPicks)-1].closes = closes
	return p.printBatch(*held, p.heldPicks, p.closing.Position.LSN)
}

func (p *printer) printBatch(from frame, picks []pick, laterEnd uint64) error {
	if err := p.check(from, picks); err != nil {
		return err
	}
	if !p.opened {
		first := from.Start.Event + uint64(picks[0].event)
		p.piece = p.format.Open(p.piece, codec.Heading{CaptureID: p.name, BatchID: fmt.Sprintf("log-%012d", first), Partial: !picks[len(picks)-1].closes})
	}
	for _, picked := range picks {
		_, streamed := from.events.CommittedAt(picked.event)
		for change := range p.reader.Changes(from.events, picked.event, picked.event+1, laterEnd) {
			change.Opens, change.Closes = streamed && !p.inTransaction, streamed && picked.closes
			p.piece, p.inTransaction = p.format.Append(p.piece, change), !picked.closes
		}
		if len(p.piece) < pieceSize {
			continue
		}
		if err := p.write(); err != nil {
			return err
		}
	}
	_, undivided := p.format.(format.Undivided)
	if p.opened = p.unbatched || undivided && p.inTransaction; !p.opened {
		p.piece = p.format.Close(p.piece)
	}
	return nil
}

// check asks a format that cannot print every table about those that have picks.
func (p *printer) check(from frame, picks []pick) error {
	checker, has := p.format.(format.Checker)
	if !has {
		return nil
	}
	return from.events.EachTable(func(origin *codec.Origin, table *codec.Table) error {
		if !slices.ContainsFunc(picks, func(picked pick) bool { return from.events.Table(picked.event) == table }) {
			return nil
		}
		return checker.Check(origin, table)
	})
}

func (p *printer) write() error {
	if failer, can := p.format.(format.Failer); can && failer.Err() != nil {
		return failer.Err()
	}
	_, err := p.out.Write(p.piece)
	p.piece, p.wroteAt = p.piece[:0], time.Now()
	return err
}

// finish writes what has been printed so far. A transaction that an error has cut short is left open, so that it cannot pass for whole.
func (p *printer) finish() error {
	if p.opened && !p.inTransaction {
		p.piece = p.format.Close(p.piece)
	}
	if len(p.piece) == 0 {
		return nil
	}
	return p.write()
}
