package mysql

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"cdc/internal/binlog"
	"cdc/internal/scan"
)

const (
	// viewPatience bounds the wait for a transaction that had a GTID when a view opened. It may yet be rolled back.
	viewPatience = 2 * time.Second

	spoiledPause   = 5 * time.Millisecond
	spoiledWarning = 200
)

// copyWhole copies a table without a key. No event can replace one of its rows, so the copy must line up with the log exactly:
// it is read from one view, and sent at the point of the log where that view stands.
//
// MySQL says only between which two points that is. So there it takes a view during whose opening nothing wrote to the table.
func (c *copier) copyWhole(ctx context.Context, r *reading) (err error) {
	t, progress := r.table, r.table.Copy
	view, err := c.stream.server.OpenView(ctx, c.session.DB)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, c.session.Exec(ctx, "COMMIT")) }()
	// From its first read until the view ends, the table cannot be altered.
	if _, err := r.rows.Finds(ctx, "WHERE FALSE"); err != nil {
		return c.unlessAltered(ctx, t, r.statements, err)
	}
	seen, err := c.catalog.look(ctx, t.name())
	if err != nil {
		return err
	}
	readAt, err := c.stream.server.Position(ctx)
	if err != nil {
		return err
	}
	watch, reached := &window{table: t, view: &view}, func() bool { return c.stream.reader.Reached(view) }
	if err := c.watching(watch, func() error { return c.stream.read(ctx, time.Now().Add(viewPatience), reached) }); err != nil {
		return err
	}
	switch {
	case seen == nil || !seen.shows(t):
		t.Unsettled = true
	case t.statements != r.statements || t.Copy != progress:
	case watch.spoiled || !reached():
		c.noteSpoiled(t)
	default:
		delete(c.history.spoiled, t.name())
		return c.sendWhole(ctx, r, readAt)
	}
	return nil
}

func (c *copier) noteSpoiled(t *table) {
	c.history.spoiled[t.name()]++
	c.history.restUntil[t.name()] = time.Now().Add(spoiledPause)
	if c.history.spoiled[t.name()] == spoiledWarning {
		c.tables.warnings.Once(fmt.Sprintf("the copy of table %s waits for a moment in which nothing writes to it, since it has no key", t.name()),
			"give it a primary key, or pause its writers for a second")
	}
}

func (c *copier) sendWhole(ctx context.Context, r *reading, readAt binlog.Position) (err error) {
	t := r.table
	if err := c.stream.writer.Commit(); err != nil {
		return err
	}
	if err := c.begin(r); err != nil {
		return err
	}
	c.partial = true
	err = r.rows.Stream(ctx, func(page *scan.Page) error {
		c.stream.report()
		return c.addRows(r, page, func(int) bool { return true })
	})
	if err == nil && t.Definition.Volatile {
		readAt, err = c.stream.server.Position(ctx)
	}
	if err != nil {
		return err
	}
	t.ReadAt, c.partial = &readAt, false
	return c.finish(r)
}
