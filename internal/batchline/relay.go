package batchline

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"runtime/debug"
	"sync"

	"golang.org/x/sync/semaphore"

	"cdc/internal/console"
	"cdc/internal/destination"
	"cdc/internal/fault"
	"cdc/internal/lines"
)

const (
	// aheadBytes bounds the lines that are parsed and not yet stored. One counts as half of it at most, so there is always room for two.
	aheadBytes = 8 << 20
	// mostAhead bounds their number, where batches can be stored together.
	mostAhead = 128
)

// Relay hands each batch of input to store, and prints its receipt when store returns nil.
// It parses the next line meanwhile, so a batch is valid only during the call.
// A bad line is reported once all that came before it is stored.
func Relay(ctx context.Context, input io.Reader, receipts io.Writer, maxLine int64, store func(*destination.Batch) error) error {
	parser := newParser()
	parser.keepJSON = true
	return relay(ctx, input, receipts, maxLine, parser, Stores{One: store})
}

// RelayRows is Relay for a store that does not look at Event.JSON, and so can take far longer lines.
func RelayRows(ctx context.Context, input io.Reader, receipts io.Writer, maxLine int64, store func(*destination.Batch) error) error {
	return RelayAhead(ctx, input, receipts, maxLine, Stores{One: store})
}

// Stores are the ways to store batches.
type Stores struct {
	One func(*destination.Batch) error
	// Together, which may be nil, is offered the batches that wait. Unless it has stored them all, One gets each.
	Together func([]*destination.Batch) (stored bool)
}

// RelayAhead is RelayRows that reads several lines ahead, for stores that can take them together.
func RelayAhead(ctx context.Context, input io.Reader, receipts io.Writer, maxLine int64, stores Stores) error {
	return relay(ctx, input, receipts, maxLine, newParser(), stores)
}

func relay(ctx context.Context, input io.Reader, receipts io.Writer, maxLine int64, parser *parser, stores Stores) (err error) {
	// Without this, a pipeline whose last stage has died would look alive until the next change.
	ctx, cancel := console.UntilPipeCloses(ctx)
	defer cancel(nil)
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}()

	reader := &reader{parser: parser, parsed: make(chan *parsedLine, mostAhead), room: semaphore.NewWeighted(aheadBytes), lightest: aheadBytes / 2}
	if stores.Together != nil {
		reader.lightest = aheadBytes / mostAhead
	}
	var readErr error
	go func() {
		defer close(reader.parsed)
		readErr = lines.Each(ctx, input, maxLine, func(line *lines.Line) error { return reader.read(ctx, line) })
	}()

	for first := range reader.parsed {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		group := reader.waitingWith(first)
		if err := stores.store(group, receipts); err != nil {
			return err
		}
		for _, stored := range group {
			reader.release(stored)
		}
	}
	return readErr
}

func (s Stores) store(group []*parsedLine, receipts io.Writer) error {
	batches := make([]*destination.Batch, len(group))
	for i, parsed := range group {
		batches[i] = &parsed.Batch
	}
	stored := len(batches) > 1 && s.Together(batches)
	for _, batch := range batches {
		if !stored {
			if err := s.One(batch); err != nil {
				return err
			}
		}
		if _, err := io.WriteString(receipts, batch.Receipt+"\n"); err != nil {
			return err
		}
	}
	return nil
}

// reader parses lines while those before them are stored.
type reader struct {
	parser   *parser
	parsed   chan *parsedLine // it has a place for every line that has room
	room     *semaphore.Weighted
	lightest int64 // what a line counts as at least
	spare    sync.Pool
}

func (r *reader) read(ctx context.Context, line *lines.Line) error {
	if !line.Complete() {
		return r.readLong(ctx, line)
	}
	weight := min(max(int64(len(line.Bytes())), r.lightest), aheadBytes/2)
	if err := r.room.Acquire(ctx, weight); err != nil {
		return err
	}
	next, _ := r.spare.Get().(*parsedLine)
	if next == nil || cap(next.line) > 2*max(len(line.Bytes()), int(weight)) {
		next = &parsedLine{}
	}
	if err := r.parser.parse(line.Bytes(), next); err != nil {
		return refusal(line.Number, line.Bytes(), err)
	}
	next.weight = weight
	r.parsed <- next
	return nil
}

// waitingWith adds the lines that are ready. It leaves half the room for those that are parsed meanwhile.
func (r *reader) waitingWith(first *parsedLine) []*parsedLine {
	group := []*parsedLine{first}
	for weight := first.weight; weight < aheadBytes/2 && len(r.parsed) > 0; {
		next := <-r.parsed
		group, weight = append(group, next), weight+next.weight
	}
	return group
}

func (r *reader) release(stored *parsedLine) {
	weight := stored.weight
	if stored.line != nil { // a long line has no buffers
		r.spare.Put(stored)
	}
	r.room.Release(weight)
}

// readLong puts memory before speed: nothing is read while the batch is stored, and garbage is collected early.
func (r *reader) readLong(ctx context.Context, line *lines.Line) error {
	defer debug.SetGCPercent(debug.SetGCPercent(15))
	if !bytes.HasPrefix(line.Bytes(), []byte("{")) {
		// It is no batch, but what it is shows only when it is whole.
		if err := line.Widen(); err != nil {
			return err
		}
		if len(line.Bytes()) == 0 {
			return nil
		}
		return r.read(ctx, line)
	}
	long := &parsedLine{weight: aheadBytes}
	if err := r.parser.parseLong(line, &long.Batch); fault.StatusOf(err) == fault.Refused || ctx.Err() != nil {
		return cmp.Or(err, ctx.Err())
	} else if err != nil {
		return refusal(line.Number, []byte("{..."), err)
	}
	if err := r.room.Acquire(ctx, aheadBytes); err != nil {
		return err
	}
	r.parsed <- long
	if err := r.room.Acquire(ctx, aheadBytes); err != nil { // which waits until it is stored
		return err
	}
	r.room.Release(aheadBytes)
	return nil
}

func refusal(number int, line []byte, cause error) error {
	refused := fault.New(fault.Refused, "line %d is not a batch: %w", number, cause)
	switch {
	case string(line) == "{" || string(line) == "[":
		return fault.New(fault.Refused, "line %d is not a batch: the JSON is spread over several lines", number).
			Hint("print one batch a line: jq -c --unbuffered")
	case line[0] == '[':
		return refused.Hint("if it is an array of batches, print one a line: jq -c '.[]'")
	case errors.Is(cause, errRowsFormat):
		return refused.Hint("send whole batches: --format batch")
	case errors.Is(cause, errCutShort):
		return refused.Hint("its batch stays pending: run the pipeline again")
	}
	return refused.Hint("the input is what cdc listen, poll or read print with --format batch")
}
