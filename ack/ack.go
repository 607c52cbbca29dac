// Package ack takes receipts, moves consumers' progress forward, and moves a slot that no listener is reading.
package ack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/feedback"
	"cdc/internal/lines"
	"cdc/journal"
)

// Options are the flags of cdc ack.
type Options struct {
	Dir     string // of the captures; empty for the user's own
	DSN     string // reaches the source if no listener runs; empty for the capture's own
	Through bool   // also acknowledge every earlier batch
	MaxLine int64  // zero for the default
}

// Run acknowledges the receipts given or, if there are none, each line of input as it comes.
func Run(ctx context.Context, receipts []string, input io.Reader, options Options) error {
	a := acknowledger{options, map[string]*capture.Capture{}, feedback.Start(ctx, options.Dir, options.DSN)}
	defer a.mover.Finish()
	for _, text := range receipts {
		if err := a.acknowledge([]byte(strings.TrimSpace(text))); err != nil {
			return err
		}
	}
	if len(receipts) > 0 {
		return nil
	}
	return lines.Each(ctx, input, options.MaxLine, func(line *lines.Line) error {
		text, err := shorten(line)
		if err != nil {
			return err
		}
		if err := a.acknowledge(text); err != nil {
			return fmt.Errorf("line %d: %w", line.Number, err)
		}
		return nil
	})
}

type acknowledger struct {
	options  Options
	captures map[string]*capture.Capture
	mover    *feedback.Mover
}

func (a *acknowledger) acknowledge(line []byte) error {
	receipt, err := parseLine(line)
	if err != nil {
		return err
	}
	c, err := a.open(receipt.Capture)
	if err != nil {
		return err
	}
	if err := c.CheckNotSyncs(receipt.Consumer); err != nil {
		return fault.New(fault.Refused, "%w", err)
	}
	progress, err := c.Journal.Progress(receipt.Consumer)
	if errors.Is(err, journal.ErrNoConsumer) || err == nil && c.Receipt(receipt.Consumer, progress, receipt.Number) != receipt {
		return fault.New(fault.Refused, "receipt %s is not from %s as it is now: its capture or consumer was deleted, or is in another --dir", receipt, c.Path)
	}
	if err == nil {
		err = c.Journal.Acknowledge(receipt.Consumer, receipt.Number, a.options.Through)
	}
	switch {
	case errors.Is(err, journal.ErrNoCut):
		return fault.New(fault.Refused, "batch %s has not been handed out", receipt.BatchID())
	case errors.Is(err, journal.ErrOutOfOrder):
		pending := c.Receipt(receipt.Consumer, progress, progress.Number+1)
		return fault.New(fault.Refused, "batch %s cannot be acknowledged before batch %s, which stays pending; its receipt is %s", receipt.BatchID(), pending.BatchID(), pending).
			Hint("every batch line must reach cdc ack, in order; to skip on purpose: cdc ack%s --through %s", c.DirFlag(), receipt)
	case err != nil:
		return c.Explain(err)
	}
	a.mover.Note(c.Name)
	return nil
}

func (a *acknowledger) open(name string) (*capture.Capture, error) {
	if c := a.captures[name]; c != nil {
		return c, nil
	}
	c, err := capture.Open(a.options.Dir, name)
	if errors.Is(err, capture.ErrNotFound) {
		return nil, fault.New(fault.Refused, "the receipt names %w", err).Hint("give the --dir, or CDC_DIR, that the batch came from")
	}
	if err == nil {
		a.captures[name] = c
	}
	return c, err
}
