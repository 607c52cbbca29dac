// Package destination is what a place that stores changes has to do, and the form in which it gets them.
//
// Batches come from lines on standard input (package batchline), or straight from a journal (cdc sync).
// A destination cannot tell which, and knows nothing of captures or acknowledgements.
package destination

import (
	"context"
	"errors"
)

// Batch is a run of events, in the source's order.
type Batch struct {
	CaptureID string
	Receipt   string
	Events    []Event
	Span      Span // zero unless the batch comes straight from a journal
}

// Span is a batch's place in its journal, as counts of events.
//
// A destination stores To under Capture together with the batch. If it had stored less than From, or nothing, then it is
// not the one that was given the earlier batches, or has lost some. It then changes nothing and returns ErrBehind.
// A batch may have a span and no events, to ask just that.
type Span struct {
	Capture  string // a capture's unique id
	From, To uint64
}

// ErrBehind is in the chain of the error of a destination that lacks changes which it has acknowledged.
var ErrBehind = errors.New("it lacks changes that it was given before")

// Destination stores batches. It is for one goroutine.
type Destination interface {
	// Store returns nil only when the whole batch is durable. After a crash the same batch comes again.
	// The events borrow buffers that are reused once it returns.
	Store(ctx context.Context, batch *Batch) error
}

// Settler is a destination with work that can wait until no more changes do, such as setting sequences.
type Settler interface {
	// Settle is called between batches, when the destination has all that the source is known to have.
	Settle(ctx context.Context) error
}
