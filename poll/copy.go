package poll

import (
	"context"
	"slices"
	"time"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/sqldb"
)

// recentRows is how many of the newest rows are cheap enough to read again in every --once run.
const recentRows = 2000

// planCopy fixes where a copy ends and where following begins. Whatever is written from now on lies beyond the head, or in an open span.
//
// A transaction that is open now can commit anywhere below the head, so the whole table is read a second time.
// For that the newest rows get entries in the ledger, and the rest only chunks.
func (p *poller) planCopy(ctx context.Context, snapshot bool) (err error) {
	state, plan := p.state, &copyPlan{Snapshot: snapshot, Again: true, Expected: p.expectedRows(ctx)}
	state.Copy, state.Floor, state.Spans, state.Ahead, state.Given, state.Storage = plan, nil, nil, ahead{}, false, p.shape.storage
	p.run.goal = nil
	p.ledger.removeChunks()
	if p.shape.hasCursor() {
		if err := p.planSpans(ctx); err != nil {
			return err
		}
	}
	if plan.Through, err = p.last(ctx, query{order: p.shape.byKey}); err != nil {
		return err
	}
	state.TopKey = plan.Through
	if last := p.filling(); last != nil && last.Copied && plan.Through != nil && !p.shape.isKey[p.shape.cursor().index] {
		// Rows that tie with the head go into chunks, where a poll does not look, so the head must lie past all that the copy can meet.
		last.Top = slices.Concat(last.Top[:1], plan.Through)
		state.Head = last.Top
	}
	return nil
}

// expectedRows is an estimate for the progress bar, or zero.
func (p *poller) expectedRows(ctx context.Context) int64 {
	rows := p.shape.described.Rows
	if name := p.shape.quotedName; p.db.Driver == sqldb.SQLite {
		// SQLite keeps none. A view has no rowid, and stays without one.
		_ = p.queryRow(ctx, statement{text: "SELECT (SELECT max(rowid) FROM " + name + ") - (SELECT min(rowid) FROM " + name + ") + 1"}, &rows)
	}
	return max(rows, 0)
}

func (p *poller) planSpans(ctx context.Context) error {
	view, err := p.survey(ctx)
	if err != nil {
		return err
	}
	if err := p.moveHead(ctx, view.newest); err != nil || view.newest == nil {
		return err
	}
	older, err := p.last(ctx, query{order: p.shape.byCursor, through: view.newest, offset: recentRows})
	if err != nil {
		return err
	}
	open := func(top position, copied bool) {
		p.state.Filling++
		p.state.Spans = append(p.state.Spans, &span{Number: p.state.Filling, Top: top, Copied: copied})
	}
	switch {
	case older == nil:
		open(view.newest, false)
		return nil
	case p.compare(older[0], view.newest[0]) == 0:
		open(view.newest, true)
	default:
		open(older[:1], true)
		open(view.newest, false)
	}
	p.state.Copy.Recent = older[:1]
	return nil
}

func (p *poller) copyTable(ctx context.Context) error {
	plan := p.state.Copy
	var copied chunk
	copyRows := eachRow(func(r row) error { return p.copyRow(r, &copied) })
	if plan.Through != nil {
		err := p.scan(ctx, query{order: p.shape.byKey, after: plan.After, through: plan.Through}, nil, func(rows *page) error {
			if err := copyRows(rows); err != nil {
				return err
			}
			plan.After, plan.Rows = rows.last().positionIn(p.shape.byKey), plan.Rows+int64(rows.len())
			if copied.through = plan.After; len(copied.fingerprints) > 0 {
				p.ledger.addChunk(plan.Rows, copied)
			}
			copied.fingerprints = copied.fingerprints[:0]
			return nil
		})
		if err != nil {
			return err
		}
	}
	// The landmarks must be as they were delivered, not as they were when the copy began.
	if err := p.moveHead(ctx, p.state.Head); err != nil {
		return err
	}
	for _, span := range p.state.Spans {
		span.OpenedAt, span.SeenAt = time.Now(), time.Now()
	}
	// A copy into an empty ledger is as good as a reconcile. Any other must be followed by one, to find what is gone.
	p.state.Copy, p.state.ReconciledAt, p.run.reconciled = nil, time.Time{}, !plan.Again
	if p.state.Complete && !plan.Again {
		p.state.ReconciledAt = time.Now()
	}
	p.recorder.Update(func(report *capture.Report) {
		report.Task = nil
		report.Copies = []capture.Copy{{Schema: p.settings.Schema, Table: p.settings.Table, RowsDone: plan.Rows, RowsExpected: plan.Rows, Finished: true}}
	})
	return p.commit()
}

func (p *poller) copyRow(r row, copied *chunk) (err error) {
	plan, s := p.state.Copy, sighting{row: r}
	if plan.Again {
		s, err = p.sight(r)
	} else {
		s.fingerprint = p.fingerprint(r)
		s.key, err = p.ledgerKey(r)
	}
	if err == nil && !s.delivered() {
		err = p.emit(r, plan.Snapshot)
	}
	if err != nil {
		return err
	}
	var cursor codec.Value
	if p.shape.hasCursor() {
		cursor = r[p.shape.cursor().sortIndex]
	}
	hasCursor := cursor.State == codec.Present
	recent := hasCursor && (plan.Recent == nil || p.compare(cursor.Text, plan.Recent[0]) > 0)
	switch {
	case recent && (p.state.Head == nil || p.compare(cursor.Text, p.state.Head[0]) > 0):
		p.remember(&s, spanAhead)
	case recent && p.compare(cursor.Text, p.state.Head[0]) == 0:
		p.remember(&s, p.state.Filling+1) // its key may put it beyond the head, in the next span
	case recent || s.known || p.state.Complete:
		if !s.delivered() || !p.state.Complete {
			p.remember(&s, p.state.Filling)
		}
	case hasCursor:
		copied.fingerprints = append(copied.fingerprints, s.fingerprint)
	}
	return nil
}
