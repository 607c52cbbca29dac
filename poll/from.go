package poll

import (
	"context"
	"strings"
	"time"

	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/scan"
)

// start is where --from has a new capture begin, in place of a copy.
type start struct {
	after scan.Position // nil for now
	text  string
}

// readFrom returns nil if the table is to be copied, or the capture has begun.
func (a *attempt) readFrom(ctx context.Context, v *review) (*start, error) {
	text := a.roster.in.settings.From
	if text == "" || a.recorder.Restart() != capture.First {
		return nil, nil
	}
	table := v.entries[0].next
	if !table.hasCursor() {
		return nil, fault.New(fault.Usage, "--from needs a cursor to start from, and --cursor is none").Hint("leave out --from")
	}
	if strings.EqualFold(strings.TrimSpace(text), "now") {
		return &start{}, nil
	}
	if err := table.checkFrom(text); err != nil {
		return nil, err
	}
	after, err := findPosition(ctx, table.rows, a.env.engine.traits().mixesKinds, text)
	if after == nil {
		return nil, err
	}
	return &start{after, text}, err
}

// findPosition reads a position, and has the source try it.
func findPosition(ctx context.Context, rows *scan.Table, anyKind bool, text string) (scan.Position, error) {
	place, err := parsePosition(rows, anyKind, text)
	if err == nil && place != nil {
		if _, err = rows.First(ctx, scan.Query{Order: rows.ByCursor, After: place}); fault.IsTransient(err) || ctx.Err() != nil {
			return nil, err
		}
	}
	if err != nil {
		return nil, fault.New(fault.Usage, "--from is not a position in table %s: %v", rows.Described.Name, err).
			Hint(`give --from now, or an event's Position, such as --from '{"cursor":"2026-10-26T10:00:00.123456Z","pk":[42]}'`)
	}
	if !anyKind || len(place) < len(rows.ByCursor) {
		return place, nil
	}
	// Only the row itself can tell how SQLite has spelt its time.
	row, err := rows.Find(ctx, rows.KeyIn(place))
	if row != nil {
		if same, _ := parsePosition(rows, anyKind, string(rows.Event.Position(row))); scan.SamePosition(same, place) {
			return row.PositionIn(rows.ByCursor), nil
		}
	}
	return place, err
}

// startFrom takes the place of a new table's copy.
func (f *follower) startFrom(ctx context.Context, from start) (err error) {
	state, rows := f.state, f.shape.rows
	state.Owed, state.Storage = nil, f.shape.look.storage
	if from.after != nil {
		state.Floor, state.Head, state.Given, state.Shown = from.after, from.after, true, compactJSON(from.text)
	} else if err := f.startNow(ctx); err != nil {
		return err
	}
	state.TopKey, err = rows.Last(ctx, scan.Query{Order: rows.ByKey})
	return err
}

// startNow takes the newest rows for delivered and leaves their range open, since a transaction that is open now can still commit into it.
func (f *follower) startNow(ctx context.Context) error {
	state, rows := f.state, f.shape.rows
	now, err := f.env.surveyor(f.shape).survey(ctx, &state.Window)
	if now.newest == nil || err != nil {
		return err
	}
	if err := takeLandmarks(ctx, f.sender, now.newest); err != nil {
		return err
	}
	if state.Complete { // the first reconcile sends every row
		state.Floor, state.Head = now.newest, now.newest
		return nil
	}
	recent, err := rows.Peek(ctx, scan.Query{Order: rows.ByCursor, Through: now.newest, Descending: true, Limit: recentRows})
	if err != nil {
		return err
	}
	if recent.More() {
		state.Floor = recent.Last().PositionIn(rows.ByCursor)
	}
	state.Advance(now.newest, time.Now())
	return recent.EachRow(func(row scan.Row) error {
		v := f.sender.versionOf(row)
		f.sender.remember(&v, state.Filling)
		return nil
	})
}
