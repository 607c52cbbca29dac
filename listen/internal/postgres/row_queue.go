package postgres

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"cdc/internal/pg"
)

const (
	blockBytes = 128 << 10
	queueBytes = 2 << 20 // that wait in one queue; a single row may be larger
)

var errQueueFull = errors.New("the rows do not fit into memory")

// rowQueue carries the rows of one reading from its goroutine to the round's.
type rowQueue struct {
	blocks  chan *rowBlock
	room    *semaphore.Weighted // in bytes
	filling *rowBlock           // the reading's own
	failure error               // of the reading; set before blocks is closed
}

// rowBlock is some rows, with their values end to end.
type rowBlock struct {
	text    []byte
	lengths []int32 // -1 for a null
	rows    int
}

var spareBlocks = sync.Pool{New: func() any { return &rowBlock{text: make([]byte, 0, blockBytes)} }}

func newRowQueue() *rowQueue {
	return &rowQueue{blocks: make(chan *rowBlock, queueBytes/blockBytes+1), room: semaphore.NewWeighted(queueBytes)}
}

func (b *rowBlock) size() int { return len(b.text) + 4*len(b.lengths) + b.rows }

func (b *rowBlock) weight() int64 { return int64(min(b.size(), queueBytes)) }

// add copies a row into the queue, and waits while that is full.
func (q *rowQueue) add(ctx context.Context, values [][]byte) error {
	if !q.fill(values) {
		return nil
	}
	if err := q.room.Acquire(ctx, q.filling.weight()); err != nil {
		return err
	}
	q.pass()
	return nil
}

// addOrFail is add for a reading that nobody takes rows from yet.
func (q *rowQueue) addOrFail(values [][]byte) error {
	if !q.fill(values) {
		return nil
	}
	if q.filling.size() > queueBytes || !q.room.TryAcquire(q.filling.weight()) {
		return errQueueFull
	}
	q.pass()
	return nil
}

func (q *rowQueue) fill(values [][]byte) (isFull bool) {
	if q.filling == nil {
		q.filling = spareBlocks.Get().(*rowBlock)
	}
	block := q.filling
	for _, value := range values {
		length := int32(len(value))
		if value == nil {
			length = -1
		}
		block.text, block.lengths = append(block.text, value...), append(block.lengths, length)
	}
	block.rows++
	return block.size() >= blockBytes
}

// pass never waits: the channel has a place for each full block that has room, and one for the last.
func (q *rowQueue) pass() {
	q.blocks <- q.filling
	q.filling = nil
}

// end is the reading's last call.
func (q *rowQueue) end(failure error) {
	if q.failure = failure; failure == nil && q.filling != nil {
		q.pass()
	}
	close(q.blocks)
}

// eachBlock takes the blocks as they come, and calls idle every tenth of a second. When it returns nil, failure is set.
func (q *rowQueue) eachBlock(ctx context.Context, take func(*rowBlock) error, idle func() error) (err error) {
	ticks := time.NewTicker(pg.Tick)
	defer ticks.Stop()
	for err == nil {
		select {
		case block, more := <-q.blocks:
			if !more {
				return ctx.Err()
			}
			err = take(block)
		case <-ticks.C:
			err = idle()
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// release lets the reading go on, once a block's rows have been recorded.
func (q *rowQueue) release(block *rowBlock) {
	if block.size() >= blockBytes {
		q.room.Release(block.weight())
	}
	if cap(block.text) <= 2*blockBytes {
		block.text, block.lengths, block.rows = block.text[:0], block.lengths[:0], 0
		spareBlocks.Put(block)
	}
}

// eachRow visits the rows in order. A row is valid during the call.
func (b *rowBlock) eachRow(visit func([][]byte) error) error {
	text, lengths, row := b.text, b.lengths, make([][]byte, len(b.lengths)/b.rows)
	for range b.rows {
		for i := range row {
			if row[i] = nil; lengths[i] >= 0 {
				row[i], text = text[:lengths[i]], text[lengths[i]:]
			}
		}
		if err := visit(row); err != nil {
			return err
		}
		lengths = lengths[len(row):]
	}
	return nil
}
