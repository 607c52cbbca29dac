package deliver

import (
	"context"
	"io"
	"sync"

	"golang.org/x/sync/semaphore"
)

const (
	// A cut's sync can wait tens of milliseconds behind the output's, and the batches in hand are to last as long.
	conveyorBatches = 32
	conveyorBytes   = 4 << 20
	conveyorPieces  = 3
)

// conveyor prints batches in order, in three stages at once: its caller cuts them, one goroutine renders them and another writes.
// It is for where no reader and no acknowledgement can hold a batch up.
type conveyor struct {
	batches chan *batch
	room    *semaphore.Weighted // in bytes, for the batches that are not yet written
	pieces  chan piece
	spare   chan []byte // the buffers of pieces that are written
	stages  sync.WaitGroup

	failed context.Context //nolint:containedctx // it ends with the first failure, which is its cause
	fail   context.CancelCauseFunc
}

// piece is some text of a batch or, with last, the news that all of it has come.
type piece struct {
	of   *batch
	text []byte
	last bool
	err  error // that cut the rendering short
}

// newConveyor calls conclude with the result of each batch, and after the first error from that prints no more.
func newConveyor(printer *printer, to io.Writer, conclude func(*batch, error) error) *conveyor {
	c := &conveyor{
		batches: make(chan *batch, conveyorBatches), room: semaphore.NewWeighted(conveyorBytes),
		pieces: make(chan piece, conveyorPieces), spare: make(chan []byte, conveyorPieces),
	}
	c.failed, c.fail = context.WithCancelCause(context.Background())
	for range conveyorPieces - 1 { // the printer has one of its own
		c.spare <- nil
	}
	c.stages.Go(func() { c.render(printer) })
	c.stages.Go(func() { c.write(to, conclude) })
	return c
}

// weight is about the memory that a batch holds. One that fills the conveyor travels alone.
func weight(b *batch) int64 {
	const perEvent = 48
	if b.rest != nil {
		return conveyorBytes
	}
	return min(b.bytes+int64(b.values+perEvent*b.events()), conveyorBytes)
}

// send returns once there is room for another batch, so that a large one is gone before the next is read.
func (c *conveyor) send(b *batch) error {
	taken := weight(b)
	if c.room.Acquire(c.failed, taken) == nil {
		c.batches <- b
	}
	if taken == conveyorBytes && c.room.Acquire(c.failed, taken) == nil {
		c.room.Release(taken)
	}
	return context.Cause(c.failed)
}

func (c *conveyor) render(printer *printer) {
	defer close(c.pieces)
	for b := range c.batches {
		if c.failed.Err() != nil {
			continue
		}
		err := printer.render(b, func(text []byte) ([]byte, error) {
			c.pieces <- piece{of: b, text: text}
			return <-c.spare, context.Cause(c.failed)
		})
		c.pieces <- piece{of: b, last: true, err: err}
	}
}

func (c *conveyor) write(to io.Writer, conclude func(*batch, error) error) {
	for next := range c.pieces {
		if c.failed.Err() == nil {
			if !next.last {
				_, next.err = to.Write(next.text)
			}
			if next.last || next.err != nil {
				if err := conclude(next.of, next.err); err != nil {
					c.fail(err)
				}
			}
		}
		if next.last {
			c.room.Release(weight(next.of))
		} else {
			c.spare <- emptied(next.text)
		}
	}
}

// close prints what was sent, and returns the first failure.
func (c *conveyor) close() error {
	close(c.batches)
	c.stages.Wait()
	return context.Cause(c.failed)
}
