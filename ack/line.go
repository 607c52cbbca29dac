package ack

import (
	"bytes"
	"context"
	"errors"

	"github.com/goccy/go-json"

	"cdc/internal/batchline"
	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/lines"
)

// shorten returns what parseLine needs of a line: a long batch is checked as it passes, and only its receipt is kept.
func shorten(line *lines.Line) ([]byte, error) {
	if line.Complete() || !bytes.HasPrefix(line.Bytes(), []byte("{")) {
		err := line.Widen()
		return line.Bytes(), err
	}
	receipt, err := batchline.ReceiptOfLong(line)
	if err == nil || fault.StatusOf(err) == fault.Refused || errors.Is(err, context.Canceled) {
		return []byte(receipt), err
	}
	return nil, fault.New(fault.Refused, "line %d is not a batch: %w", line.Number, err)
}

// parseLine reads a bare receipt, a JSON-quoted one, or a JSON object with one.
// JSON is checked to its end, since a line that was cut short may not have been processed whole.
func parseLine(line []byte) (capture.Receipt, error) {
	var batch struct {
		Receipt string
		EventID json.RawMessage `json:"EventId"`
	}
	var err error
	switch {
	case bytes.HasPrefix(line, []byte("{")):
		err = json.Unmarshal(line, &batch)
	case bytes.HasPrefix(line, []byte(`"`)):
		err = json.Unmarshal(line, &batch.Receipt)
	default:
		return capture.ParseReceipt(string(line[:min(len(line), 512)]))
	}
	switch {
	case err != nil:
		return capture.Receipt{}, fault.New(fault.Refused, "it is cut short, or not JSON with a text as its Receipt").
			Hint("a batch must stay on one line: give jq the flag -c")
	case batch.Receipt == "" && batch.EventID != nil:
		return capture.Receipt{}, fault.New(fault.Refused, "it is one event, and has no Receipt").
			Hint("one row cannot vouch for its batch: acknowledge --format rows with --exec")
	case batch.Receipt == "":
		return capture.Receipt{}, fault.New(fault.Refused, "it has no Receipt")
	}
	return capture.ParseReceipt(batch.Receipt)
}
