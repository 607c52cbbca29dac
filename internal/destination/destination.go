// Package destination is what a place that stores changes has to do, and the form in which it gets them.
//
// Batches come from lines on standard input (package batchline), or straight from a journal (cdc sync).
// A destination cannot tell which, and knows nothing of captures or acknowledgements.
package destination

import "context"

// Batch is a run of events, in the source's order.
type Batch struct {
	CaptureID string
	Receipt   string
	Events    []Event
}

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
