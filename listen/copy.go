package listen

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
)

// copyChunk is how much is copied between commits, unless a tick comes first.
const copyChunk = 8 << 20

// copier copies one table under a round's snapshot.
type copier struct {
	*attempt
	wire      *pg.Wire
	published *pg.PublishedTable
	progress  *tableCopy
	event     codec.Event
	from      string // SELECT … FROM …
}

func (a *attempt) copyTable(ctx context.Context, wire *pg.Wire, published *pg.PublishedTable, progress *tableCopy) error {
	described, excluded := shapeOf(published), a.filter.excluded[published.OID]
	known := a.state.Tables[published.OID]
	if err := a.keepExcluded(known.Shape, described, excluded); err != nil {
		return errors.Join(a.commit(), err)
	}
	if progress.Started {
		if err := a.acceptShape(known.Shape, described, excluded, "the copy meets a change to"); err != nil {
			return errors.Join(a.commit(), err)
		}
	}
	made, err := a.catalog.table(ctx, published.OID, described, excluded)
	if err != nil {
		return err
	}
	var orderBy []string
	if described.Key != nil {
		orderBy = published.Key
	}
	if !slices.Equal(orderBy, progress.OrderBy) || published.KeyIndex != progress.KeyIndex {
		progress.startOver()
	}
	known.Shape, known.Since = described, a.publication.ReadAt
	progress.OrderBy, progress.KeyIndex = orderBy, published.KeyIndex

	c := &copier{attempt: a, wire: wire, published: published, progress: progress}
	c.event = codec.Event{Table: made.output, Operation: codec.Upsert, Snapshot: true, After: make([]codec.Value, len(made.output.Columns))}
	switch err := c.copy(ctx); pg.Code(err) {
	case "42P01", "42703", "3F000": // no such table, column or schema
		return fault.Transient("table %s was altered or dropped during its copy: %w", described, err)
	case "42501": // SELECT was checked at the start, so this is a policy unless it has just been revoked
		return fault.New(fault.Usage, "role %s may not read all of %s: %w", a.server.Role, described, err).
			Hint("ALTER ROLE %s BYPASSRLS; -- if the table has row-level security", sqldb.Postgres.Quote(a.server.Role))
	default:
		return err
	}
}

func (t *tableCopy) startOver() { t.After, t.Again, t.Rows = nil, nil, 0 }

func (c *copier) copy(ctx context.Context) error {
	if err := c.lock(ctx); err != nil {
		return err
	}
	progress := c.progress
	key := "(" + quoteAll(progress.OrderBy, "") + ")"
	for keys := range slices.Chunk(progress.Again, 500) {
		tuples := make([]string, len(keys))
		for i, values := range keys {
			tuples[i] = tuple(progress.OrderBy, values)
		}
		if err := c.read(ctx, key+" IN ("+strings.Join(tuples, ", ")+")", "", c.addRow); err != nil {
			return err
		}
	}
	progress.Again = nil

	// A table without a key cannot be resumed, so it is one commit: an interrupted copy leaves no rows to repeat.
	condition, order, add := "true", "", c.addCounted
	if progress.OrderBy != nil {
		// USING picks the operator as the comparison does, where a type's default order might be another.
		order, add = " ORDER BY "+quoteAll(progress.OrderBy, " USING <"), c.addKeyed
	}
	if progress.After != nil {
		condition = key + " > " + tuple(progress.OrderBy, progress.After)
	}
	if err := c.read(ctx, condition, order, add); err != nil {
		return err
	}
	progress.Started, progress.Done, progress.After, progress.Expected = true, true, nil, progress.Rows
	c.stateChanged = true
	// Rolling back lets go of the lock, which a waiting ALTER would turn into a wall for the application.
	if _, err := c.wire.Run(ctx, "ROLLBACK TO copy; RELEASE copy", c.tend(ctx)); err != nil {
		return err
	}
	return c.checkpoint(nil)
}

// lock takes the table's lock, then makes sure that it has not been rewritten or replaced
// since the snapshot, under which it would read as empty.
func (c *copier) lock(ctx context.Context) error {
	var columns []string
	for _, column := range c.event.Table.Columns {
		columns = append(columns, column.Name)
	}
	name, only := sqldb.Postgres.Quote(c.published.Schema, c.published.Name), "ONLY "
	if c.published.Partitioned {
		only = ""
	}
	c.from = "SELECT " + quoteAll(columns, "") + " FROM " + only + name
	intact, err := c.wire.Run(ctx, fmt.Sprintf(`SAVEPOINT copy; %s LIMIT 0;
		SELECT %s::regclass::oid = %[3]d AND bool_or(oid = %[3]d) AND bool_and(relkind = 'p' OR relfilenode = pg_relation_filenode(oid))
		FROM pg_catalog.pg_class WHERE oid = ANY (ARRAY(SELECT relid::oid FROM pg_partition_tree(%[3]d)) || %[3]d::oid)`,
		c.from, sqldb.Postgres.Literal(name), c.published.OID), c.tend(ctx))
	if err == nil && !slices.Equal(intact, []string{"t"}) {
		err = fault.Transient("table %s.%s was rewritten or replaced during its copy", c.published.Schema, c.published.Name)
	}
	return err
}

func (c *copier) tend(ctx context.Context) func() error {
	return func() error {
		c.reportCopies(c.progress)
		return c.tendSlot(ctx)
	}
}

func (c *copier) read(ctx context.Context, condition, order string, add func([][]byte) error) error {
	if c.published.RowFilter != "" {
		condition += " AND (" + c.published.RowFilter + ")"
	}
	if err := c.wire.Query(c.from + " WHERE " + condition + order); err != nil {
		return err
	}
	return c.wire.Await(ctx, add, c.tend(ctx))
}

func (c *copier) addRow(values [][]byte) error {
	if len(values) != len(c.event.After) {
		return errMalformed
	}
	for i, text := range values {
		if c.event.After[i] = (codec.Value{State: codec.Present, Text: text}); text == nil {
			c.event.After[i].State = codec.Null
		}
	}
	return c.recorder.AddRow(&c.event)
}

func (c *copier) addCounted(values [][]byte) error {
	c.progress.Rows++
	return c.addRow(values)
}

func (c *copier) addKeyed(values [][]byte) error {
	if err := c.addCounted(values); err != nil {
		return err
	}
	return c.checkpoint(c.event.After)
}

// checkpoint commits, if that is due, after a row of a table with a key or, with no row, after a whole table.
// A full backlog ends the round, so that no transaction stays open while the consumer works.
func (c *copier) checkpoint(row []codec.Value) error {
	full, err := c.recorder.Full()
	late := (row == nil || c.progress.Rows%256 == 0) && time.Since(c.committedAt) > pg.Tick
	if err != nil || !full && !late && c.recorder.Uncommitted() < copyChunk {
		return err
	}
	if row != nil {
		c.progress.Started, c.progress.After = true, keyOf(c.event.Table, row, c.progress.OrderBy)
	}
	c.stateChanged = true
	c.reportCopies(c.progress)
	if err := c.commit(); err != nil || !full {
		return err
	}
	return capture.ErrBacklogFull
}

// keyOf copies the named values out of a row, or returns nil if one is not there.
func keyOf(table *codec.Table, row []codec.Value, names []string) (key [][]byte) {
	for _, name := range names {
		index := slices.IndexFunc(table.Columns, func(column codec.Column) bool { return column.Name == name })
		if index < 0 || row[index].State != codec.Present {
			return nil
		}
		key = append(key, bytes.Clone(row[index].Text))
	}
	return key
}

func quoteAll(names []string, suffix string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = sqldb.Postgres.Quote(name) + suffix
	}
	return strings.Join(quoted, ", ")
}

// tuple spells a key. The CASE, which the planner folds away, gives each literal its column's type; a composite one needs that.
func tuple(columns []string, values [][]byte) string {
	literals := make([]string, len(values))
	for i, value := range values {
		literals[i] = "CASE WHEN false THEN " + sqldb.Postgres.Quote(columns[i]) + " ELSE " + sqldb.Postgres.Literal(string(value)) + " END"
	}
	return "(" + strings.Join(literals, ", ") + ")"
}
