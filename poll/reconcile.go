package poll

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// sweepEntries is how many of the ledger's entries make a page.
const sweepEntries = 1000

func (p *poller) reconcileDue() bool {
	every := p.settings.Reconcile
	return every != nil && (!p.recorder.Once || !p.run.reconciled) && elapsed(&p.state.ReconciledAt, time.Duration(*every))
}

// comparison is how far a reconcile has come. It is kept only in memory, so one that is cut short deletes nothing, and the next
// starts from the first key. It does outlast a pause, or a table that changes faster than its consumer reads would never be finished.
type comparison struct {
	startedAt      time.Time
	after, through position // keys
	seen           slotSet  // the rows found so far, by the scan or by a poll
	task           capture.Task
}

// reconcile compares the whole table with the ledger.
func (p *poller) reconcile(ctx context.Context) (err error) {
	defer p.recorder.Update(func(report *capture.Report) { report.Task = nil })
	if p.run.comparison == nil {
		if p.run.comparison, err = p.planComparison(ctx); err != nil {
			return err
		}
	}
	c := p.run.comparison
	if c.through != nil {
		offerRows := eachRow(func(r row) error { return p.offerAgain(r, nil) })
		err := p.scan(ctx, query{order: p.shape.byKey, after: c.after, through: c.through}, p.tickDuringReconcile, func(rows *page) error {
			if err := offerRows(rows); err != nil {
				return err
			}
			c.after, c.task.Done = rows.last().positionIn(p.shape.byKey), c.task.Done+int64(rows.len())
			p.recorder.Update(func(report *capture.Report) { report.Task = new(c.task) })
			return nil
		})
		if err != nil {
			return err
		}
	}
	// A change to the table or to its policies during the scan may have hidden rows.
	if err := p.refresh(ctx); err != nil {
		return err
	}
	if err := p.deleteUnseen(ctx, c); err != nil {
		return err
	}
	p.state.ReconciledAt, p.run.reconciled, p.run.comparison = c.startedAt, true, nil
	return p.commit()
}

func (p *poller) planComparison(ctx context.Context) (c *comparison, err error) {
	// Where the source has no estimate, the rows that the ledger has known are one.
	task := capture.Task{Name: "reconciling", Total: cmp.Or(p.expectedRows(ctx), int64(p.state.Slots))}
	c = &comparison{startedAt: time.Now(), seen: slotSet{}, task: task}
	if err = p.checkKey(ctx); err == nil {
		c.through, err = p.last(ctx, query{order: p.shape.byKey})
	}
	return c, err
}

// tickDuringReconcile counts the interval from the poll's end, so that slow polls leave the scan time to finish.
func (p *poller) tickDuringReconcile(ctx context.Context) error {
	err := p.tick(ctx)
	p.polledAt = time.Now()
	return err
}

func (p *poller) deleteUnseen(ctx context.Context, c *comparison) (err error) {
	mayBeRespelt := c.through != nil && slices.ContainsFunc(p.shape.byKey, p.hasSpellings)
	for from := []byte{}; from != nil; {
		var gone [][]byte
		from, err = p.ledger.sweep(from, sweepEntries, func(key []byte, e entry) {
			switch {
			case c.seen.has(e.slot):
			case e.deleted:
				p.ledger.remove(key)
			default:
				gone = append(gone, bytes.Clone(key))
			}
		})
		for i := 0; i < len(gone) && err == nil; i++ {
			if err = p.emitDelete(gone[i]); err == nil && mayBeRespelt {
				err = p.restoreRespelt(ctx, gone[i])
			}
		}
		if err == nil {
			err = p.endPage()
		}
		if err == nil && p.pollDue() {
			err = p.tickDuringReconcile(ctx)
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

// hasSpellings reports whether the source may take two texts of the column for one value, as a collation that ignores letter case does.
func (p *poller) hasSpellings(t term) bool {
	column := t.column
	return !column.IsInteger() && !column.IsTime() && column.BaseID != pgtype.ByteaOID && (column.BaseID != pgtype.UUIDOID || p.db.Driver == sqldb.SQLite)
}

// restoreRespelt follows a delete with the row that the source still finds under its key, if there is one.
// A destination that compares keys as the source does has just deleted that row.
func (p *poller) restoreRespelt(ctx context.Context, ledgerKey []byte) (err error) {
	key, _ := splitSized(ledgerKey)
	for i, t := range p.shape.byKey {
		if key[i], err = p.engine.sortValue(t.column, string(key[i]), true); err != nil {
			return nil // no row can have it
		}
	}
	r, err := p.find(ctx, key)
	if _, known := errors.AsType[*fault.Error](err); !known && sqldb.FromServer(err) {
		return nil // the column no longer takes the value, as after an enum's label was renamed
	}
	if r == nil {
		return err
	}
	s, err := p.sight(r)
	if err != nil {
		return err
	}
	return p.deliverAgain(&s)
}
