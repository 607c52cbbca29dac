package postgres

import (
	"context"

	"cdc/internal/console"
	"cdc/internal/pg"
	"cdc/listen/internal/txn"
)

// smallTable is the size on disk up to which a table is read before its turn.
const smallTable = 1 << 20

// readAhead has a crew read the small tables that come next. Each is read whole and its lock let go,
// so no lock is held while a table waits for its turn.
type readAhead struct {
	rounds  *rounds
	crew    *crew
	planned work

	next    int // of planned.copies, the first that has not been started
	started map[*txn.Copy]*wholeTable
}

// wholeTable is a table that is read ahead.
type wholeTable struct {
	reader *tableReader // the reading's, until the queue has ended
	queue  *rowQueue
	isRead bool // false for a table that was found not to be small
	blocks []*rowBlock
}

// take returns the rows of the copy whose turn it is, or nil if the round is to read them itself.
func (a *readAhead) take(ctx context.Context, turn int, idle func() error) (*wholeTable, error) {
	copies := a.planned.copies
	if len(copies) == 1 {
		return nil, nil
	}
	for a.next = max(a.next, turn); a.next < min(turn+2*a.crew.size(), len(copies)); a.next++ {
		a.start(ctx, copies[a.next])
	}
	whole := a.started[copies[turn]]
	if whole == nil {
		return nil, nil
	}
	delete(a.started, copies[turn])
	keep := func(block *rowBlock) error {
		whole.blocks = append(whole.blocks, block)
		return nil
	}
	if err := whole.queue.eachBlock(ctx, keep, idle); err != nil {
		return nil, err
	}
	if failure := whole.queue.failure; failure != nil {
		console.Debug("table " + copies[turn].Name + " was not read ahead: " + failure.Error())
	} else if whole.isRead {
		return whole, nil
	}
	return nil, nil
}

func (a *readAhead) start(ctx context.Context, progress *txn.Copy) {
	reader := a.rounds.readerOf(nil, a.planned, progress.Table)
	if reader == nil || progress.After != nil || reader.describe(ctx, a.rounds.follower.describer.catalog) != nil {
		return // at its turn the round meets the same
	}
	whole := &wholeTable{}
	a.started[progress] = whole
	whole.queue = a.crew.start(ctx, func(wire *pg.Wire, queue *rowQueue) error {
		whole.reader = reader.on(wire)
		return whole.read(ctx, queue)
	})
}

func (w *wholeTable) read(ctx context.Context, queue *rowQueue) error {
	reader := w.reader
	if err := reader.lock(ctx); err != nil {
		return err
	}
	if w.isRead = reader.size <= smallTable; w.isRead {
		order := ""
		if reader.isResumable() {
			order = reader.key.OrderBy(false)
		}
		if err := reader.read(ctx, reader.columns(), "true", order, queue.addOrFail); err != nil {
			return err
		}
	}
	return reader.close(ctx)
}

// recordWhole records a table that was read ahead. A checkpoint may end the round within it, as within any other.
func (c *copier) recordWhole(whole *wholeTable) error {
	add := c.addCounted
	if c.progress.OrderBy != nil && len(whole.blocks) > 0 {
		add = c.addKeyed
		_ = whole.blocks[len(whole.blocks)-1].eachRow(func(row [][]byte) error { // only visit can fail
			c.progress.UpTo = c.keyInto(c.progress.UpTo, row)
			return nil
		})
	}
	for _, block := range whole.blocks {
		if err := block.eachRow(add); err != nil {
			return err
		}
		whole.queue.release(block)
	}
	return nil
}
