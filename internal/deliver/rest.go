package deliver

import (
	"iter"
	"math"

	"cdc/internal/format"
	"cdc/journal"
)

// rest is the end of a batch that holds a whole large transaction. It is read as it is printed, so that it may be of any size.
type rest struct {
	journal  *journal.Journal
	from, to journal.Point
}

// longRest is how much of the journal a replay would rather leave unread than hold.
const longRest = 8 << 20

// finishTransaction extends a batch that ends inside a large transaction to the end of it, which is the end of a frame.
func (g *gatherer) finishTransaction(b *batch) {
	closing := b.parts[len(b.parts)-1].Frame
	if closing.Continues {
		closing = g.closing
	}
	b.rest = &rest{g.journal, b.end, closing.End()}
	b.end, b.position, b.partial = closing.End(), closing.Position, false
}

// joinTransaction extends a batch that was cut for another format, inside a large transaction, by the batches up to the end of one.
// It then goes by the number of the last of them.
func (d *Delivery) joinTransaction(b *batch) (err error) {
	last := new(*b)
	for last.partial && last.cut.Number < d.consumer.Last() {
		if last, err = d.replay(last.cut.Number + 1); err != nil {
			return err
		}
	}
	if last.partial {
		start := last.end
		d.gatherer.finishTransaction(last)
		if last.cut, err = d.consumer.Cut(start, last.end, last.position, d.progress.Number); err != nil {
			return err
		}
	}
	b.rest = &rest{d.capture.Journal, b.end, last.end}
	b.end, b.position, b.partial, b.joined = last.end, last.position, false, true
	b.cut = last.cut
	b.cut.Start = b.start
	return nil
}

// regather reads a batch that was cut before, whatever format that was for.
func (g *gatherer) regather(cut journal.Cut, mayLeaveRest bool) (*batch, error) {
	b := &batch{start: cut.Start, end: cut.Start, cut: cut}
	for b.end.Event < cut.End.Event {
		frame, err := g.load(b.end)
		if err != nil {
			return nil, err
		}
		limit := cut.End
		limit.Event = min(limit.Event, frame.End().Event)
		if _, err := g.gather(b, limit, unlimited); err != nil {
			return nil, err
		}
		if mayLeaveRest && b.partial && g.closing.End() == cut.End && cut.End.Offset-b.end.Offset > longRest {
			g.finishTransaction(b)
		}
	}
	return b, nil
}

// pieces yields the batch, for its parts, and then its rest a little at a time.
func (b *batch) pieces(check format.Checker) iter.Seq2[*batch, error] {
	return func(yield func(*batch, error) bool) {
		if !yield(b, nil) || b.rest == nil {
			return
		}
		g := newGatherer(b.rest.journal, check)
		defer g.close()
		for at := b.rest.from; at.Event < b.rest.to.Event; {
			piece := &batch{start: at, end: at}
			_, err := g.gather(piece, b.rest.to, size{1000, 256 << 10, math.MaxInt})
			if !yield(piece, err) || err != nil {
				return
			}
			at = piece.end
		}
	}
}
