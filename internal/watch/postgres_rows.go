package watch

import (
	"bytes"
	"context"
	"slices"

	"cdc/codec"
	"cdc/internal/console"
	"cdc/internal/peek"
	"cdc/internal/pg"
	"cdc/internal/setup"
	"cdc/internal/sqldb"
)

// rowMaker turns the plugin's lines into events.
type rowMaker struct {
	tables *tables
	out    *peek.Printer
	advise bool // it has yet to tell a person how to see old values

	tx            codec.Transaction
	ordinal       uint64
	change        change
	before, after []codec.Value
}

func newRowMaker(session *pg.Session, filter *peek.TableFilter, out *peek.Printer, forPeople bool) *rowMaker {
	return &rowMaker{tables: newTables(session, filter), out: out, advise: forPeople, before: []codec.Value{}, after: []codec.Value{}}
}

func (m *rowMaker) print(ctx context.Context, tx codec.Transaction, line []byte) error {
	if tx != m.tx {
		m.tx, m.ordinal = tx, 0
	}
	if err := m.change.parse(line); err != nil {
		return err
	}
	for _, name := range m.change.tables {
		if err := m.printFor(ctx, name); err != nil {
			return err
		}
		m.ordinal++
	}
	return nil
}

func (m *rowMaker) printFor(ctx context.Context, name sqldb.Name) error {
	c := &m.change
	t, err := m.tables.lookAt(ctx, name, m.tx, c)
	if err != nil || !t.passes {
		return err
	}
	shape, err := m.tables.shapeOf(ctx, t, c)
	if err != nil {
		return err
	}
	event := codec.Event{Table: shape.Output, Operation: c.operation, Ordinal: m.ordinal}
	if c.hasNew {
		m.after = shape.fill(m.after, c.new, codec.Null)
		event.After = m.after
	}
	if c.hasOld {
		m.addOldRow(&event, t, shape)
	}
	if m.advise && c.operation == codec.Update && !t.full && t.oid != 0 {
		m.advise = false
		if err := m.out.Add(ctx, m.tx, &event); err != nil {
			return err
		}
		return m.tellOfOldValues(ctx, t)
	}
	return m.out.Add(ctx, m.tx, &event)
}

// addOldRow works out what the columns mean that an old row leaves out: in a whole row they are null, and beside a key unknown.
// The catalog may be newer than the change, so a row that could be just the key is not taken for whole on its word alone.
func (m *rowMaker) addOldRow(event *codec.Event, t *table, shape *shape) {
	old, absent := m.change.old, codec.Unchanged
	if t.full && t.hasRequired(old) {
		absent = codec.Null
	}
	m.before = shape.fill(m.before, old, absent)
	event.Before = m.before
	keyKept := event.After != nil && !slices.ContainsFunc(shape.Output.Key, func(i int) bool { return !bytes.Equal(m.before[i].Text, m.after[i].Text) })
	event.KeyOnly = len(shape.Output.Key) > 0 && t.isKey(old) && (absent != codec.Null || !keyKept)
	for i := range event.After {
		if m.after[i].State == codec.Unchanged && m.before[i].State == codec.Present {
			m.after[i] = m.before[i]
		}
	}
}

// columnListQuery asks whether a publication sends only some columns of a table. PostgreSQL 14 has no such lists, nor their field.
const columnListQuery = `
SELECT EXISTS (SELECT FROM pg_catalog.pg_publication_rel r WHERE to_jsonb(r)->>'prattrs' IS NOT NULL
	AND (prrelid = $1::oid OR prrelid IN (SELECT relid FROM pg_catalog.pg_partition_ancestors($1::oid))))`

// tellOfOldValues has no hint where following it could make the table's updates fail. The server refuses them
// if a publication leaves out part of the replica identity: by a column list or, from PostgreSQL 18, a generated column.
func (m *rowMaker) tellOfOldValues(ctx context.Context, t *table) error {
	if err := m.out.Flush(ctx); err != nil {
		return err
	}
	var listed bool
	err := pg.Ask(ctx, func(ctx context.Context) error {
		return m.tables.session.QueryRow(ctx, columnListQuery, t.oid).Scan(&listed)
	})
	if err != nil {
		return err
	}
	var hints []string
	if !listed && !slices.ContainsFunc(t.columns, func(c column) bool { return c.Generated != "" }) {
		hints = append(hints, "to see old → new: ALTER TABLE "+setup.QuoteVisibly(t.name.Schema, t.name.Table)+" REPLICA IDENTITY FULL;")
	}
	console.Info("the server logs no old values of "+t.name.String()+", so all new ones are shown", hints...)
	return nil
}
