package poll

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"time"

	"cdc/codec"
	"cdc/internal/capture"
)

// sweepEntries is how many of the ledger's entries make a page.
const sweepEntries = 1000

func (p *poller) reconcileDue() bool {
	every := p.settings.Reconcile
	return every != nil && (!p.recorder.Once || !p.run.reconciled) && elapsed(&p.state.ReconciledAt, time.Duration(*every))
}

// reconcile compares the whole table with the ledger. What it has found is kept only in memory,
// so a scan that is cut short deletes nothing, and the next one starts from the first key.
func (p *poller) reconcile(ctx context.Context) error {
	started := time.Now()
	task := capture.Task{Name: "reconciling", Total: p.expectedRows(ctx)}
	p.seen = slotSet{}
	defer func() {
		p.seen = nil
		p.recorder.Update(func(report *capture.Report) { report.Task = nil })
	}()
	if err := p.checkKey(ctx); err != nil {
		return err
	}
	top, err := p.last(ctx, query{order: p.shape.byKey})
	if err == nil && top != nil {
		offerRows := eachRow(func(r row) error { return p.offerAgain(r, nil) })
		err = p.scan(ctx, query{order: p.shape.byKey, through: top}, p.tickDuringReconcile, func(rows *page) error {
			task.Done += int64(rows.len())
			p.recorder.Update(func(report *capture.Report) { report.Task = new(task) })
			return offerRows(rows)
		})
	}
	if err == nil {
		err = p.deleteUnseen(ctx)
	}
	if err != nil {
		return err
	}
	p.state.ReconciledAt, p.run.reconciled = started, true
	return p.commit()
}

// tickDuringReconcile counts the interval from the poll's end, so that slow polls leave the scan time to finish.
func (p *poller) tickDuringReconcile(ctx context.Context) error {
	err := p.tick(ctx)
	p.polledAt = time.Now()
	return err
}

func (p *poller) deleteUnseen(ctx context.Context) (err error) {
	for from := []byte{}; from != nil; {
		var gone [][]byte
		from, err = p.ledger.sweep(from, sweepEntries, func(key []byte, e entry) {
			switch {
			case p.seen.has(e.slot):
			case e.deleted:
				p.ledger.remove(key)
			default:
				gone = append(gone, bytes.Clone(key))
			}
		})
		for i := 0; i < len(gone) && err == nil; i++ {
			err = p.emitDelete(gone[i])
		}
		if err == nil {
			err = p.endPage()
		}
		if err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
	}
	return nil
}

func (p *poller) emitDelete(key []byte) error {
	texts, ok := splitSized(key)
	if !ok || len(texts) != len(p.shape.byKey) {
		return fmt.Errorf("%w: a key is malformed", errLedgerLost)
	}
	before := make([]codec.Value, len(p.shape.columns))
	for i, t := range p.shape.byKey {
		before[t.index] = codec.Value{State: codec.Present, Text: texts[i]}
	}
	if err := p.add(&codec.Event{Table: p.shape.table, Operation: codec.Delete, Before: before, KeyOnly: true}); err != nil {
		return err
	}
	p.ledger.remove(key)
	return nil
}
