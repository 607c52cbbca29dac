package deliver

import (
	"context"
	"fmt"
	"io"
	"path/filepath"

	"cdc/codec"
	"cdc/internal/console"
	"cdc/internal/vfs"
)

// setAside follows the command's refusal of b. With --narrow it gives the command each half in turn,
// so that one bad transaction among n is found in about 2·log2(n) runs, and the others keep their order.
func (c *command) setAside(ctx context.Context, b *batch, whole codec.Heading) error {
	middle := b.middle()
	if !c.options.Narrow || middle == 0 {
		return c.storeDeadLetter(b, whole)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err := c.process(ctx, b.slice(0, middle, whole), whole); err != nil {
		return err
	}
	return c.process(ctx, b.slice(middle, b.events(), whole), whole)
}

// storeDeadLetter syncs what the command has refused to a file, so that its batch can be acknowledged.
func (c *command) storeDeadLetter(b *batch, whole codec.Heading) error {
	path := filepath.Join(c.options.DeadLetter, b.heading.BatchID+".ndjson")
	if err := vfs.ReplaceWith(vfs.Disk, path, func(file io.Writer) error { return c.printer.print(file, b) }); err != nil {
		return fmt.Errorf("batch %s stays pending: --dead-letter: %w", whole.BatchID, err)
	}
	console.Warn(fmt.Sprintf("the command exited %d on batch %s, which is kept in %s and acknowledged", statusDeadLetter, b.heading.BatchID, path))
	return nil
}

// middle returns how many events come before the end of a transaction near the batch's middle, or zero if it has only one.
func (b *batch) middle() (before int) {
	count := 0
	for _, part := range b.parts {
		for event := part.from; event < part.to; event++ {
			count++
			if _, ends := part.events.Ends(event); !ends || count == b.events() {
				continue
			}
			before = count
			if 2*count >= b.events() {
				return before
			}
		}
	}
	return before
}

// slice returns some of a batch's events under an id of their own, which is the same on every replay.
// Its receipt is one that cdc ack refuses, since a slice cannot vouch for the whole.
func (b *batch) slice(from, to int, whole codec.Heading) *batch {
	sliced := &batch{cut: b.cut, heading: whole, joined: b.joined}
	sliced.start.Event, sliced.end.Event = b.start.Event+uint64(from), b.start.Event+uint64(to)
	first, last := sliced.start.Event-b.cut.Start.Event+1, sliced.end.Event-b.cut.Start.Event
	sliced.heading.BatchID = fmt.Sprintf("%s.%06d-%06d", whole.BatchID, first, last)
	sliced.heading.Receipt = "slice:" + sliced.heading.BatchID
	sliced.heading.Partial = b.heading.Partial && to == b.events()
	if to == b.events() {
		sliced.rest = b.rest
	}
	for _, each := range b.parts {
		length := each.to - each.from
		if from < length && to > 0 {
			sliced.parts = append(sliced.parts, part{each.frame, each.from + max(from, 0), each.from + min(to, length)})
		}
		from, to = from-length, to-length
	}
	return sliced
}
