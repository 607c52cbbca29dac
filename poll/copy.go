package poll

import (
	"context"
	"slices"
	"time"

	"cdc/codec"
	"cdc/internal/scan"
	"cdc/poll/internal/ledger"
	"cdc/poll/internal/window"
)

// copier copies a table in key order.
//
// A transaction that is open when a copy begins can commit anywhere below the head, so the whole table is read a second time.
// To tell then what has gone out, the newest rows get entries in the ledger, and the rest only chunks, which are far smaller.
type copier struct {
	env    *environment
	shape  *shape
	state  *state
	sender *sender

	walk  *scan.Walk
	chunk ledger.Chunk // of the page in hand
}

// plan fixes where the copy that is owed ends and where following begins.
// Whatever is written from now on lies beyond the head, or in an open span.
func (c *copier) plan(ctx context.Context) (err error) {
	rows, state := c.shape.rows, c.state
	plan := &copyPlan{copyOrder: *state.Owed, Expected: c.env.engine.expectedRows(ctx, rows)}
	var head, older scan.Position
	if c.shape.hasCursor() {
		if head, older, err = c.readCursors(ctx); err != nil {
			return err
		}
	}
	if plan.Through, err = rows.Last(ctx, scan.Query{Order: rows.ByKey}); err != nil {
		return err
	}

	var bulk scan.Position
	if older != nil {
		plan.Recent, bulk = older[:1], older[:1]
	}
	if older != nil && c.shape.compare(older[0], head[0]) == 0 {
		// Rows that tie with the head go into chunks, where a poll does not look, so the head must lie past all that the copy can meet.
		if plan.Through != nil && !rows.IsKey(c.shape.cursor().Index) {
			head = slices.Concat(head[:1], plan.Through)
		}
		bulk = head
	}
	state.Reopen(bulk, head)
	state.Owed, state.Copy, state.Ahead = nil, plan, ahead{}
	state.TopKey, state.Storage = plan.Through, c.shape.look.storage
	c.sender.book.RemoveChunks()
	c.walk = nil
	return nil
}

// readCursors returns the newest row's position, and that of the highest row that is not among the recent ones.
func (c *copier) readCursors(ctx context.Context) (head, older scan.Position, err error) {
	rows := c.shape.rows
	now, err := c.env.surveyor(c.shape).survey(ctx, &window.Window{Head: c.state.Head})
	if err == nil && now.newest != nil {
		older, err = rows.Last(ctx, scan.Query{Order: rows.ByCursor, Through: now.newest, Offset: recentRows})
	}
	if err == nil {
		err = takeLandmarks(ctx, c.sender, now.newest)
	}
	return now.newest, older, err
}

// copyRows goes on with the copy, and reports whether all rows are out.
func (c *copier) copyRows(ctx context.Context, deadline time.Time) (done bool, err error) {
	rows, plan := c.shape.rows, c.state.Copy
	if plan.Through != nil {
		if c.walk == nil {
			c.walk = rows.Walk(scan.Query{Order: rows.ByKey, After: plan.After, Through: plan.Through, Limit: c.env.rules.pageSize})
		}
		if done, err = c.sender.walk(ctx, c.walk, deadline, c.copyPage); !done {
			return false, err
		}
	}
	// The landmarks must be as they were delivered, not as they were when the copy began.
	if err := takeLandmarks(ctx, c.sender, c.state.Head); err != nil {
		return false, err
	}
	c.state.StartOverlap(time.Now())
	return true, nil
}

func (c *copier) copyPage(page *scan.Page) error {
	c.chunk.Fingerprints = c.chunk.Fingerprints[:0]
	if err := page.EachRow(c.copyRow); err != nil {
		return err
	}
	plan := c.state.Copy
	plan.After = page.Last().PositionIn(c.shape.rows.ByKey)
	plan.Rows += int64(page.Len())
	if len(c.chunk.Fingerprints) > 0 {
		c.chunk.Through = plan.After
		c.sender.book.AddChunk(plan.Rows, c.chunk)
	}
	return nil
}

func (c *copier) copyRow(row scan.Row) (err error) {
	var v version
	if c.state.Copy.Again {
		v, err = c.sender.lookUpDelivered(row)
	} else {
		v = c.sender.versionOf(row)
	}
	if err == nil && !v.delivered() {
		err = c.sender.send(row, c.state.Copy.Snapshot)
	}
	if err == nil {
		c.remember(&v)
	}
	return err
}

// remember puts a copied row where a later reading will look for it.
func (c *copier) remember(v *version) {
	state, plan := c.state, c.state.Copy
	var cursor codec.Value
	if c.shape.hasCursor() {
		cursor = v.row[c.shape.rows.ByCursor[0].SortIndex]
	}
	hasCursor := cursor.State == codec.Present
	recent := hasCursor && (plan.Recent == nil || c.shape.compare(cursor.Text, plan.Recent[0]) > 0)
	switch {
	case recent && (state.Head == nil || c.shape.compare(cursor.Text, state.Head[0]) > 0):
		c.sender.remember(v, ledger.SpanAhead)
	case recent && c.shape.compare(cursor.Text, state.Head[0]) == 0:
		c.sender.remember(v, state.Filling+1) // its key may put it beyond the head, in the next span
	case v.delivered() && state.Complete: // its entry stays for good
	case recent || v.known || state.Complete:
		c.sender.remember(v, state.Filling)
	case hasCursor:
		c.chunk.Fingerprints = append(c.chunk.Fingerprints, v.fingerprint)
	}
}
