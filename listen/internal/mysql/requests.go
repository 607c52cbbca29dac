package mysql

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"cdc/codec"
	"cdc/internal/binlog"
	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/scan"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// repairChunk is how many rows of a repair are in memory at a time.
const repairChunk = 100

// requests serves what other processes ask of the capture: to send rows again, and to say when it has caught up.
type requests struct {
	capture *capture.Capture
	tables  *tables
	settler *settler
	copier  *copier
	stream  *stream

	questions map[string]question
}

// question is a capture.CatchUp for which the log has been read far enough.
type question struct {
	table    schema.Name
	sequence uint64 // of the log then
}

// take reads the questions before the requests, since an answer vouches for the requests that came earlier.
func (q *requests) take(ctx context.Context) error {
	asked, err := q.capture.CatchUps()
	if err != nil {
		return err
	}
	asked = slices.DeleteFunc(asked, func(one capture.CatchUp) bool { _, taken := q.questions[one.ID]; return taken })
	resends, err := q.capture.Resends()
	if err != nil || len(asked)+len(resends) == 0 {
		return err
	}
	if err := q.stream.catchUp(ctx); err != nil {
		return err
	}
	for _, resend := range resends {
		if served, err := q.serve(ctx, resend); !served {
			return err
		}
	}
	for _, one := range asked {
		name := schema.Name{Schema: q.stream.server.Fold(one.Schema), Name: q.stream.server.Fold(one.Table)}
		q.questions[one.ID] = question{name, q.stream.reader.Mark.Sequence()}
		if t := q.tables.byName[name]; t != nil {
			if err := q.settler.settle(ctx, []*table{t}); err != nil {
				return err
			}
		}
	}
	return nil
}

// owes reports whether the consumer still lacks something of the table from before a point of the log.
func owes(t *table, sequence uint64) bool {
	return t != nil && (t.Unsettled || t.Copy != nil && t.Copy.Cause < sequence)
}

func (q *requests) awaits(t *table) bool {
	for _, one := range q.questions {
		if one.table == t.name() && owes(t, one.sequence) {
			return true
		}
	}
	return false
}

func (q *requests) answer() error {
	for id, one := range q.questions {
		if owes(q.tables.byName[one.table], one.sequence) {
			continue
		}
		if err := q.stream.writer.Commit(); err != nil {
			return err
		}
		if err := q.capture.RemoveCatchUp(id); err != nil {
			return err
		}
		delete(q.questions, id)
	}
	return nil
}

// serve commits a request's outcome, and then removes it. It leaves one whose table is being altered just now.
func (q *requests) serve(ctx context.Context, resend capture.Resend) (served bool, err error) {
	const reason = "it was asked for"
	name := schema.Name{Schema: q.stream.server.Fold(resend.Schema), Name: q.stream.server.Fold(resend.Table)}
	switch t := q.tables.byName[name]; {
	case resend.Table == "":
		for _, t := range q.tables.state.Tables {
			q.tables.copyAgain(t, reason)
		}
	case t == nil, q.stream.changes.router.unseen[name]:
		q.tables.warnings.Once(fmt.Sprintf("table %s was asked for again, but this capture does not have it", name))
	case t.Unsettled:
		return false, nil
	case t.held() || !namesRows(resend, t.Look.Description.Key):
		q.tables.copyAgain(t, reason)
	default:
		if served, err = q.repair(ctx, t, resend); !served {
			return false, err
		}
	}
	if err := q.stream.writer.Commit(); err != nil {
		return false, err
	}
	err = q.capture.RemoveResend(resend.ID)
	return err == nil, err
}

// namesRows reports whether the request lists keys that the table's rows could have.
func namesRows(resend capture.Resend, key []string) bool {
	return len(resend.Keys) > 0 && len(key) > 0 && sameSet(resend.KeyColumns, key) && !slices.ContainsFunc(resend.Keys, func(values []codec.Value) bool {
		return len(values) != len(key) || slices.ContainsFunc(values, func(value codec.Value) bool { return value.State != codec.Present })
	})
}

// repair sends rows as they are now. The log may then bring older changes of them, and after those the newer ones again.
func (q *requests) repair(ctx context.Context, t *table, resend capture.Resend) (served bool, err error) {
	r, err := q.copier.open(ctx, t)
	if r == nil {
		return false, err
	}
	if err := q.stream.reader.AwaitVisible(ctx); err != nil {
		return false, err
	}
	for some := range slices.Chunk(resend.Keys, repairChunk) {
		keys := make([]scan.Position, len(some))
		for i, values := range some {
			for _, term := range r.rows.ByKey {
				keys[i] = append(keys[i], values[slices.Index(resend.KeyColumns, term.Column.Name)].Text)
			}
		}
		err = q.sendAgain(ctx, r.rows, keys)
		if err != nil && sqldb.FromServer(err) && !fault.IsTransient(err) {
			q.tables.warnings.Once(fmt.Sprintf("rows of %s cannot be read by the keys that were asked for, so all of it is copied: %v", t.name(), err))
			q.tables.copyAgain(t, "it was asked for")
			return true, nil
		}
		if err != nil {
			return false, err
		}
	}
	var readAt binlog.Position
	if readAt, err = q.stream.server.Position(ctx); err == nil {
		t.ReadAt = &readAt
		q.tables.touch()
	}
	return err == nil, err
}

// sendAgain puts the deletes first: under a collation that ignores letter case, the key A finds the row a.
func (q *requests) sendAgain(ctx context.Context, rows *scan.Table, keys []scan.Position) error {
	var found [][]codec.Value
	err := rows.Lookup(ctx, keys, func(page *scan.Page) error {
		return page.EachRow(func(row scan.Row) error {
			values := slices.Clone(rows.Values(row))
			for i := range values {
				values[i].Text = bytes.Clone(values[i].Text)
			}
			found = append(found, values)
			return nil
		})
	})
	if err != nil {
		return err
	}
	var events []codec.Event
	for _, key := range keys {
		hasKey := func(row []codec.Value) bool {
			return slices.EqualFunc(rows.ByKey, key, func(term scan.Term, text []byte) bool { return bytes.Equal(row[term.Index].Text, text) })
		}
		if slices.ContainsFunc(found, hasKey) {
			continue
		}
		gone := make([]codec.Value, len(rows.Columns))
		for i, term := range rows.ByKey {
			gone[term.Index] = codec.Value{State: codec.Present, Text: key[i]}
		}
		events = append(events, codec.Event{Table: rows.Event, Operation: codec.Delete, Before: gone, KeyOnly: true})
	}
	for _, row := range found {
		events = append(events, codec.Event{Table: rows.Event, Operation: codec.Upsert, After: row})
	}
	for i := range events {
		if err := q.tables.recorder.AddRow(&events[i]); err != nil {
			return err
		}
	}
	return nil
}
