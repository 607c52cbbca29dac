package postgres

import (
	"context"
	"errors"
	"slices"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/pgoutput"
	"cdc/listen/internal/txn"
)

const (
	copyChunk   = 8 << 20 // bytes that are copied between commits, at most
	keysInQuery = 500
)

// copier copies one table, or as much of it as fits into a round.
type copier struct {
	reader   *tableReader
	recorder *capture.Recorder
	writer   *txn.Writer
	state    *txn.State
	progress *txn.Copy
	clock    *roundClock
	crew     *crew // nil without --jobs

	event     codec.Event
	keyPlaces []int
}

func (r *rounds) copy(ctx context.Context, reader *tableReader, ahead *readAhead, turn int, clock *roundClock) error {
	f, progress := r.follower, ahead.planned.copies[turn]
	if err := r.acceptShape(progress.Table, reader.view, progress.Started); err != nil {
		return errors.Join(f.writer.Commit(), err)
	}
	reader.onTick = func() { f.writer.ReportCopies(progress) }
	whole, err := ahead.take(ctx, turn, reader.chores(ctx))
	switch {
	case whole != nil:
		reader = whole.reader.on(nil) // its wire has gone back to the crew
	case err == nil:
		err = reader.open(ctx, f.describer.catalog)
	}
	if err != nil {
		return err
	}
	if err := f.watch.BeginCopy(progress, reader.rows.Output); err != nil {
		return err
	}
	c := &copier{reader: reader, recorder: f.recorder, writer: f.writer, state: f.state, progress: progress, clock: clock, crew: ahead.crew, event: newUpsert(reader.rows)}
	c.event.Snapshot = true
	c.chooseOrder()
	if whole != nil {
		err = c.recordWhole(whole)
	} else {
		err = c.copyRows(ctx)
	}
	if err != nil {
		return err
	}
	if err := f.watch.EndCopy(progress, reader.rows.Output); err != nil {
		return err
	}
	return c.checkpoint(nil)
}

// acceptShape stops at a change of the table's shape that is not allowed, as the stream would at its next row.
// A mirror has told its consumer of the shape already.
func (r *rounds) acceptShape(id txn.ID, view *txn.View, delivered bool) (err error) {
	state := r.follower.state
	known, shape := state.Tables[id], view.Shape()
	switch {
	case state.Mirror || known == nil:
		return nil
	case delivered:
		err = r.tables.CheckChange(id, known.Shape, shape, "the copy meets a change to")
	default:
		err = r.filter.CheckRenames(id, known.Shape, shape)
	}
	if err == nil {
		known.Shape, known.Since = shape, r.follower.lookout.survey.at
	}
	return err
}

func newUpsert(table *pgoutput.Table) codec.Event {
	return codec.Event{Table: table.Output, Operation: codec.Upsert, After: make([]codec.Value, len(table.Output.Columns))}
}

// addRow records a row as the server has sent it, through an event that newUpsert has made.
func addRow(recorder *capture.Recorder, table *pgoutput.Table, event *codec.Event, values [][]byte) error {
	if len(values) != len(event.After) {
		return pgoutput.ErrMalformed
	}
	for i, text := range values {
		event.After[i] = codec.Value{State: codec.Present, Text: text}
		if text == nil {
			event.After[i].State = codec.Null
		}
	}
	table.Respell(event.After)
	err := recorder.AddRow(event)
	// The event must not keep a large value in memory until the next row.
	clear(event.After)
	return err
}

// copyRows reads the table, which is open, and closes it.
func (c *copier) copyRows(ctx context.Context) error {
	read := c.readKeyed
	if c.progress.OrderBy == nil {
		read = c.readKeyless
	}
	if err := read(ctx); err != nil {
		return err
	}
	return c.reader.close(ctx)
}

// readKeyless has no place to resume at, so the table is one commit: an interrupted copy leaves no rows to repeat.
func (c *copier) readKeyless(ctx context.Context) error {
	err := c.reader.read(ctx, c.reader.columns(), "true", "", c.addCounted)
	if pg.Code(err) == lockNotAvailable { // as on its TOAST index; a postponed round would commit the rows so far
		return fault.Transient("table %s was locked during its copy", c.reader.view.Look.Name)
	}
	return err
}

func (c *copier) readKeyed(ctx context.Context) (err error) {
	reader, progress := c.reader, c.progress
	if err := c.readAgain(ctx); err != nil {
		return err
	}
	if progress.UpTo == nil {
		if err := c.findHighestKey(ctx); err != nil || progress.UpTo == nil {
			return err
		}
	}
	after := progress.After
	if jobs := c.crew.size(); jobs > 0 && reader.size > smallTable { // asked once, since a refusal can make it zero at any moment
		var done bool
		if after, done, err = c.readRanges(ctx, jobs); done || err != nil {
			return err
		}
	}
	return reader.read(ctx, reader.columns(), reader.key.Between(after, progress.UpTo), reader.key.OrderBy(false), c.addKeyed)
}

// chooseOrder starts the copy over if the key does not sort as it did when the copy stopped.
func (c *copier) chooseOrder() {
	progress, keying := c.progress, c.reader.table.keying
	var orderBy []string
	if c.reader.isResumable() {
		orderBy = c.reader.view.Look.Description.Key
	}
	// The first release, which stored no UpTo, sorted an extension's type by whatever operator the search path had.
	byOtherOperators := progress.UpTo == nil && c.reader.keyHasUserType()
	if progress.After == nil || !slices.Equal(orderBy, progress.OrderBy) || keying.Index != progress.KeyIndex || byOtherOperators {
		progress.StartOver()
	}
	progress.OrderBy, progress.KeyIndex = orderBy, keying.Index
	c.keyPlaces = c.reader.places(orderBy)
}

// keyInto copies a row's key into the memory of an earlier one, which may be nil.
func (c *copier) keyInto(key txn.Key, row [][]byte) txn.Key {
	for i, place := range c.keyPlaces {
		if i == len(key) {
			key = append(key, []byte{})
		}
		key[i] = append(key[i][:0], row[place]...)
	}
	return key
}

// findHighestKey fixes where the copy ends. Rows above that come through the stream, and a copy that chased them might never end.
func (c *copier) findHighestKey(ctx context.Context) error {
	reader := c.reader
	highest, err := reader.run(ctx, reader.selecting(c.progress.OrderBy)+" ORDER BY "+reader.key.OrderBy(true)+" LIMIT 1")
	for _, value := range highest {
		c.progress.UpTo = append(c.progress.UpTo, []byte(value))
	}
	return err
}

func (c *copier) readAgain(ctx context.Context) error {
	again, err := c.reader.sessionKeys(c.progress.Again)
	if err != nil {
		return err
	}
	for keys := range slices.Chunk(again, keysInQuery) {
		if err := c.reader.read(ctx, c.reader.columns(), c.reader.key.In(keys), "", c.add); err != nil {
			return err
		}
	}
	c.progress.Again = nil
	return nil
}

func (c *copier) add(values [][]byte) error {
	return addRow(c.recorder, c.reader.rows, &c.event, values)
}

func (c *copier) addCounted(values [][]byte) error {
	c.progress.Rows++
	return c.add(values)
}

func (c *copier) addKeyed(values [][]byte) error {
	if err := c.addCounted(values); err != nil {
		return err
	}
	return c.checkpoint(values)
}

// checkpoint commits, if that is due, after a row of a table with a key or, with no row, after a whole table.
// A full backlog ends the attempt, so that no transaction stays open while the consumer works.
func (c *copier) checkpoint(row [][]byte) error {
	pause := c.writer.CheckRoom()
	if pause != nil && !errors.Is(pause, capture.ErrBacklogFull) {
		return pause
	}
	readsClock := row == nil || c.progress.Rows%256 == 1
	if pause == nil && readsClock && c.clock.over() {
		pause = errRoundOver
	}
	due := readsClock && c.writer.CheckpointDue() || c.recorder.Uncommitted() >= copyChunk
	if pause == nil && !due {
		return nil
	}
	if row != nil {
		c.progress.Started, c.progress.After = true, c.keyInto(nil, row)
	}
	c.state.Touch()
	c.writer.ReportCopies(c.progress)
	if err := c.writer.Commit(); err != nil {
		return err
	}
	return pause
}
