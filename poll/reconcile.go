package poll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/fault"
	"cdc/internal/scan"
	"cdc/internal/sqldb"
	"cdc/poll/internal/ledger"
)

// comparison is how far a reconcile has come. It is kept only in memory, so one that is cut short deletes nothing, and the next
// starts from the first key. It does outlast a pause, or a table that changes faster than its consumer reads would never be finished.
type comparison struct {
	startedAt      time.Time
	after, through scan.Position  // keys
	seen           ledger.SlotSet // the rows found so far, by the scan or by a poll
	rows, expected int64
	cost           time.Duration
}

// reconciler compares a whole table with the ledger: it delivers the rows that differ, and then deletes those that it did not see.
type reconciler struct {
	env    *environment
	shape  *shape
	sender *sender

	walk      *scan.Walk
	sweptTo   []byte
	confirmed bool // the table is known to have stayed as it was during the scan
}

func (r *reconciler) begin(ctx context.Context) (c *comparison, err error) {
	rows := r.shape.rows
	c = &comparison{startedAt: time.Now(), seen: ledger.SlotSet{}}
	// Where the source has no estimate, the rows that the ledger has known are one.
	c.expected = cmp.Or(r.env.engine.expectedRows(ctx, rows), int64(r.sender.state.Slots))
	if err := r.shape.checkKey(ctx); err != nil {
		return nil, err
	}
	if c.through, err = rows.Last(ctx, scan.Query{Order: rows.ByKey}); err != nil {
		return nil, err
	}
	r.walk, r.sweptTo, r.confirmed = nil, nil, false
	return c, nil
}

// run goes on with a comparison, and reports whether it is finished.
func (r *reconciler) run(ctx context.Context, c *comparison, deadline time.Time) (done bool, err error) {
	if c.through != nil {
		if done, err = r.scan(ctx, c, deadline); !done {
			return false, err
		}
	}
	for {
		if err := r.deleteUnseen(ctx, c); err != nil {
			return false, err
		}
		if r.sweptTo == nil || isPast(deadline) {
			return r.sweptTo == nil, nil
		}
	}
}

func (r *reconciler) scan(ctx context.Context, c *comparison, deadline time.Time) (done bool, err error) {
	rows := r.shape.rows
	if r.walk == nil {
		r.walk = rows.Walk(scan.Query{Order: rows.ByKey, After: c.after, Through: c.through, Limit: r.env.rules.pageSize})
	}
	return r.sender.walk(ctx, r.walk, deadline, func(page *scan.Page) error {
		if err := page.EachRow(r.sender.offerAgain); err != nil {
			return err
		}
		c.after = page.Last().PositionIn(rows.ByKey)
		c.rows += int64(page.Len())
		return nil
	})
}

// deleteUnseen goes through the next page of the ledger.
func (r *reconciler) deleteUnseen(ctx context.Context, c *comparison) error {
	var gone, tombstones [][]byte
	next, err := r.sender.book.Sweep(r.sweptTo, sweepEntries, func(key []byte, entry ledger.Entry) {
		switch {
		case c.seen.Has(entry.Slot):
		case entry.Deleted: // its delete went out when it was marked
			tombstones = append(tombstones, slices.Clone(key))
		default:
			gone = append(gone, slices.Clone(key))
		}
	})
	if err != nil {
		return err
	}
	if len(gone) > 0 && !r.confirmed {
		// A change to the table or to its policies during the scan may have hidden rows.
		if err := r.env.finder.confirm(ctx, r.shape.look); err != nil {
			return err
		}
		r.confirmed = true
	}
	for _, key := range tombstones {
		r.sender.book.Remove(key)
	}
	mayBeRespelt := c.through != nil && slices.ContainsFunc(r.shape.rows.ByKey, r.hasSpellings)
	for _, key := range gone {
		if err := r.delete(ctx, key, mayBeRespelt); err != nil {
			return err
		}
	}
	r.sweptTo = next
	return cmp.Or(r.env.outbox.endPage(), ctx.Err())
}

// delete delivers the delete of a key. If the source still finds a row under it, in another spelling, that row follows:
// a destination that compares keys as the source does has just deleted it.
func (r *reconciler) delete(ctx context.Context, ledgerKey []byte, mayBeRespelt bool) (err error) {
	key, ok := ledger.SplitSized(ledgerKey)
	if !ok || len(key) != len(r.shape.rows.ByKey) {
		return fmt.Errorf("%w: a key is malformed", ledger.ErrLost)
	}
	var respelt scan.Row
	if mayBeRespelt {
		if respelt, err = r.findBySpelling(ctx, key); err != nil {
			return err
		}
	}
	if err := r.sender.sendDelete(key); err != nil || respelt == nil {
		return err
	}
	return r.sender.sendAgain(respelt)
}

// hasSpellings reports whether the source may take two texts of the column for one value, as a collation that ignores letter case does.
func (r *reconciler) hasSpellings(term scan.Term) bool {
	column := term.Column
	isStrictUUID := column.BaseID == pgtype.UUIDOID && !r.env.engine.traits().mixesKinds
	return !column.IsInteger() && !column.IsTime() && column.BaseID != pgtype.ByteaOID && !isStrictUUID
}

func (r *reconciler) findBySpelling(ctx context.Context, texts [][]byte) (_ scan.Row, err error) {
	rows := r.shape.rows
	key := make(scan.Position, len(texts))
	for i, term := range rows.ByKey {
		if key[i], err = rows.SortValue(term, string(texts[i]), true); err != nil {
			return nil, nil // no row can have it
		}
	}
	row, err := rows.Find(ctx, key)
	if isRefusedValue(err) {
		return nil, nil
	}
	return row, err
}

// isRefusedValue reports whether a look-up failed because a column does not take the key, as after an enum's label was renamed.
func isRefusedValue(err error) bool {
	_, known := errors.AsType[*fault.Error](err)
	return !known && sqldb.FromServer(err)
}
