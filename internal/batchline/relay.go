package batchline

import (
	"context"
	"errors"
	"io"

	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/lines"
)

// Relay hands each batch of input to store, and prints its receipt when store returns nil.
// It parses the next line meanwhile, so a batch is valid only during the call.
// A bad line is reported once all that came before it is stored.
func Relay(ctx context.Context, input io.Reader, receipts io.Writer, maxLine int64, store func(*Batch) error) (err error) {
	// Without this, a pipeline whose last stage has died would look alive until the next change.
	ctx, cancel := console.UntilPipeCloses(ctx)
	defer cancel(nil)
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}()

	// The channel has no buffer: once one batch is taken, store has finished with the other.
	parsed := make(chan *Batch)
	var readErr error
	go func() {
		defer close(parsed)
		parser, next, spare := newParser(), &parsedLine{}, &parsedLine{}
		readErr = lines.Each(ctx, input, maxLine, func(number int, line []byte) error {
			if err := parser.parse(line, next); err != nil {
				return refusal(number, line, err)
			}
			select {
			case parsed <- &next.Batch:
				next, spare = spare, next
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	}()

	for batch := range parsed {
		if err := store(batch); err != nil {
			return err
		}
		if _, err := io.WriteString(receipts, batch.Receipt+"\n"); err != nil {
			return err
		}
	}
	return readErr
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
