package batchline

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"runtime/debug"

	"cdc/internal/console"
	"cdc/internal/destination"
	"cdc/internal/fault"
	"cdc/internal/lines"
)

// Relay hands each batch of input to store, and prints its receipt when store returns nil.
// It parses the next line meanwhile, so a batch is valid only during the call.
// A bad line is reported once all that came before it is stored.
func Relay(ctx context.Context, input io.Reader, receipts io.Writer, maxLine int64, store func(*destination.Batch) error) error {
	parser := newParser()
	parser.keepJSON = true
	return relay(ctx, input, receipts, maxLine, parser, store)
}

// RelayRows is Relay for a store that does not look at Event.JSON, and so can take far longer lines.
func RelayRows(ctx context.Context, input io.Reader, receipts io.Writer, maxLine int64, store func(*destination.Batch) error) error {
	return relay(ctx, input, receipts, maxLine, newParser(), store)
}

func relay(ctx context.Context, input io.Reader, receipts io.Writer, maxLine int64, parser *parser, store func(*destination.Batch) error) (err error) {
	// Without this, a pipeline whose last stage has died would look alive until the next change.
	ctx, cancel := console.UntilPipeCloses(ctx)
	defer cancel(nil)
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}()

	reader := &reader{parser: parser, parsed: make(chan *destination.Batch), next: &parsedLine{}, spare: &parsedLine{}}
	var readErr error
	go func() {
		defer close(reader.parsed)
		readErr = lines.Each(ctx, input, maxLine, func(line *lines.Line) error { return reader.read(ctx, line) })
	}()

	for batch := range reader.parsed {
		if batch == nil {
			continue
		}
		if err := store(batch); err != nil {
			return err
		}
		if _, err := io.WriteString(receipts, batch.Receipt+"\n"); err != nil {
			return err
		}
	}
	return readErr
}

// reader parses one line while the one before it is stored.
type reader struct {
	parser      *parser
	parsed      chan *destination.Batch // it has no buffer: once a batch or nil is taken, the batch before is stored
	next, spare *parsedLine
}

func (r *reader) read(ctx context.Context, line *lines.Line) error {
	if !line.Complete() {
		return r.readLong(ctx, line)
	}
	if err := r.parser.parse(line.Bytes(), r.next); err != nil {
		return refusal(line.Number, line.Bytes(), err)
	}
	batch := &r.next.Batch
	r.next, r.spare = r.spare, r.next
	return r.hand(ctx, batch)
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
	var batch destination.Batch
	if err := r.parser.parseLong(line, &batch); fault.StatusOf(err) == fault.Refused || ctx.Err() != nil {
		return cmp.Or(err, ctx.Err())
	} else if err != nil {
		return refusal(line.Number, []byte("{..."), err)
	}
	if err := r.hand(ctx, &batch); err != nil {
		return err
	}
	return r.hand(ctx, nil)
}

func (r *reader) hand(ctx context.Context, batch *destination.Batch) error {
	select {
	case r.parsed <- batch:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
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
