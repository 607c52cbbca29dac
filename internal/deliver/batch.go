package deliver

import (
	"errors"
	"fmt"
	"iter"
	"math"

	"cdc/codec"
	"cdc/internal/fault"
	"cdc/internal/format"
	"cdc/journal"
)

// batch is a run of events with the frames that hold them, all checked before a byte is printed.
type batch struct {
	start, end journal.Point
	position   journal.Position // where its last whole transaction ends
	parts      []part
	rest       *rest // what follows the parts; nil in most
	bytes      int64
	values     int
	partial    bool
	joined     bool // it stands for earlier batches too

	cut     journal.Cut
	heading codec.Heading
}

type part struct {
	*frame
	from, to int
}

type frame struct {
	journal.Frame
	events   *codec.Frame
	laterEnd uint64 // where its last transaction ends, if in a later frame
}

func (b *batch) events() int { return int(b.end.Event - b.start.Event) }

// changes yields the batch's events through reader.
func (b *batch) changes(reader *codec.Reader) iter.Seq[*codec.Change] {
	return func(yield func(*codec.Change) bool) {
		for _, part := range b.parts {
			for change := range reader.Changes(part.events, part.from, part.to, part.laterEnd) {
				if !yield(change) {
					return
				}
			}
		}
	}
}

// size is the preferred size of a batch.
type size struct {
	events int
	bytes  int64
	values int // null or not
}

var unlimited = size{math.MaxInt, math.MaxInt64, math.MaxInt}

func (s size) plus(other size) size {
	return size{s.events + other.events, s.bytes + other.bytes, s.values + other.values}
}

func (s size) exceeds(limit size) bool {
	return s.events > limit.events || s.bytes > limit.bytes || s.values > limit.values
}

func (b *batch) size() size { return size{b.events(), b.bytes, b.values} }

// gatherer reads batches out of the journal.
type gatherer struct {
	journal *journal.Journal
	check   format.Checker // may be nil
	reader  *journal.Reader
	decoder codec.Decoder
	last    *frame        // the next batch often begins in it
	closing journal.Frame // ends the large transaction last met
}

func newGatherer(from *journal.Journal, check format.Checker) gatherer {
	return gatherer{journal: from, check: check, reader: from.NewReader()}
}

// close lets go of the segment last read, which the next read opens again. Nothing was written, so it cannot fail.
func (g *gatherer) close() { _ = g.reader.Close() }

// gather extends a batch towards limit, by whole transactions, and reports whether it has no room for more.
func (g *gatherer) gather(b *batch, limit journal.Point, preferred size) (full bool, err error) {
	for b.end.Event < limit.Event && !full {
		frame, err := g.load(b.end)
		if err != nil {
			return false, err
		}
		taken := part{frame, int(b.end.Event - frame.Start.Event), 0}
		for taken.to = taken.from; taken.to < frame.events.Len() && b.end.Event < limit.Event; {
			next := frame.indivisible(taken.to)
			full = b.events() > 0 && b.size().plus(next).exceeds(preferred)
			if full {
				break
			}
			taken.to += next.events
			b.end.Event, b.bytes, b.values = b.end.Event+uint64(next.events), b.bytes+next.bytes, b.values+next.values
			lsn, ends := frame.events.Ends(taken.to - 1)
			b.partial = !ends
			if ends {
				b.position = journal.Position{Epoch: frame.Position.Epoch, LSN: lsn}
			}
		}
		if taken.to > taken.from {
			b.parts = append(b.parts, taken)
		}
		if taken.to == frame.events.Len() {
			b.end, g.last = frame.End(), nil
		}
	}
	return full || b.events() >= preferred.events || b.bytes >= preferred.bytes, nil
}

// indivisible measures what no batch may split, from that event on.
func (f *frame) indivisible(first int) (measured size) {
	for event := first; ; event++ {
		measured.events++
		measured.bytes += int64(f.events.Size(event))
		measured.values += f.events.Values(event)
		if _, ends := f.events.Ends(event); ends || f.events.Divisible(event) || event+1 == f.events.Len() {
			return measured
		}
	}
}

func (g *gatherer) load(at journal.Point) (*frame, error) {
	if g.last != nil && g.last.Start.Offset == at.Offset {
		return g.last, nil
	}
	stored, err := g.reader.Read(at.Offset, nil)
	if err != nil {
		return nil, err
	}
	loaded := &frame{Frame: stored}
	loaded.events, err = g.decoder.Decode(stored.Payload)
	if errors.Is(err, codec.ErrNewerFrame) {
		return nil, fault.New(fault.Usage, "the journal's frame at offset %d was %w", at.Offset, err).Hint("upgrade cdc")
	}
	if err == nil && (loaded.events.Len() != int(stored.Events) || at.Event < stored.Start.Event || at.Event >= stored.End().Event) {
		err = fmt.Errorf("the frame does not hold event %d", at.Event)
	}
	if err != nil {
		return nil, fault.New(fault.Continuity, "%w at offset %d: %w", journal.ErrDamaged, at.Offset, err)
	}
	if g.check != nil {
		if err := loaded.events.EachTable(g.check.Check); err != nil {
			return nil, err
		}
	}
	if stored.Continues {
		if loaded.laterEnd, err = g.findEnd(stored); err != nil {
			return nil, err
		}
	}
	g.last = loaded
	return loaded, nil
}

// findEnd reads on, through headers alone, to the frame that closes a large transaction.
func (g *gatherer) findEnd(from journal.Frame) (lsn uint64, err error) {
	if g.closing.Start.Offset <= from.Start.Offset {
		for from.Continues {
			if from, err = g.reader.Describe(from.End().Offset); err != nil {
				return 0, err
			}
		}
		g.closing = from
	}
	return g.closing.Position.LSN, nil
}
