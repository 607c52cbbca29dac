package publish

import (
	"context"
	"io"
)

// batchesInFlight hides the brokers' round trips: waiting for each batch in turn leaves them idle most of the time.
const batchesInFlight = 12

// receiptQueue prints the receipts of the batches that were sent, in their order, as the broker acknowledges them.
type receiptQueue struct {
	sent  chan sentBatch
	ended chan struct{}
	err   error // why the queue ended early
}

type sentBatch struct {
	receipt      string
	acknowledged func() error
}

// printReceipts calls stop if a batch fails, and then prints no more.
func printReceipts(out io.Writer, stop context.CancelCauseFunc) *receiptQueue {
	q := &receiptQueue{sent: make(chan sentBatch, batchesInFlight), ended: make(chan struct{})}
	go func() {
		defer close(q.ended)
		for batch := range q.sent {
			if q.err = batch.acknowledged(); q.err == nil {
				_, q.err = io.WriteString(out, batch.receipt+"\n")
			}
			if q.err != nil {
				stop(q.err)
				return
			}
		}
	}()
	return q
}

// add waits while too many batches are in flight.
func (q *receiptQueue) add(receipt string, acknowledged func() error) error {
	select {
	case q.sent <- sentBatch{receipt, acknowledged}:
		return nil
	case <-q.ended:
		return q.err
	}
}

// finish waits for the batches in flight.
func (q *receiptQueue) finish() error {
	close(q.sent)
	<-q.ended
	return q.err
}
