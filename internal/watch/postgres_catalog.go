package watch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"cdc/codec"
	"cdc/internal/peek"
	"cdc/internal/pg"
	"cdc/internal/pgoutput"
	"cdc/internal/sqldb"
)

// These are in microseconds, and set the server's time of a look against a commit's. So a watch that falls behind
// takes fewer looks and not more, however far away the server is.
const (
	lookLifetime  = 10_000_000
	visibleWithin = 100_000 // a transaction is streamed a moment before other sessions can see it
)

// tables adds what the plugin leaves out: keys, replica identities, and the numbers of types. Names and values are always the stream's.
type tables struct {
	session *pg.Session
	filter  *peek.TableFilter
	types   *pgoutput.Catalog

	known     map[sqldb.Name]*table
	typeIDs   map[string]uint32 // by the plugin's name for them
	alteredAt int64             // older looks may be out of date
}

// table is one look at the catalog.
type table struct {
	name     sqldb.Name
	oid      uint32 // zero if it is not there, or not yet
	passes   bool
	full     bool // its replica identity is the whole row
	key      []string
	columns  []column
	lookedAt int64

	doubtedIn uint32 // the last transaction that had it looked at again
	shape     *shape // the last in use
}

type column struct {
	Name, Type string
	TypeID     uint32
	NotNull    bool
	Generated  string // as pg_attribute has it
}

func (c column) is(f field) bool { return c.Name == string(f.name) && c.Type == string(f.typeName) }

// The plugin gives a null for a virtual column, whatever its value is.
func (c column) isVirtual() bool { return c.Generated == "v" }

// shape is the columns that a table's rows have in the stream.
type shape struct {
	*pgoutput.Table
	columns []column
}

func newTables(session *pg.Session, filter *peek.TableFilter) *tables {
	return &tables{session: session, filter: filter, types: pgoutput.NewCatalog(session), known: map[sqldb.Name]*table{}, typeIDs: map[string]uint32{}}
}

// noteEmptyTransaction takes the only sign that the plugin gives of DDL. DDL beside rows shows when those no longer fit, or when a look expires.
func (ts *tables) noteEmptyTransaction(committedAt int64) { ts.alteredAt = committedAt }

// lookAt returns a look that fits the change, if the catalog can still give one.
func (ts *tables) lookAt(ctx context.Context, name sqldb.Name, tx codec.Transaction, c *change) (t *table, err error) {
	if t = ts.known[name]; t == nil || t.lookedAt < ts.alteredAt || t.lookedAt+lookLifetime < tx.CommittedAt {
		if t, err = ts.read(ctx, name); err != nil {
			return nil, err
		}
	}
	if t.doubtedIn == tx.XID || t.fits(c) {
		return t, nil
	}
	committedAt := cmp.Or(tx.CommittedAt, t.lookedAt)
	for tries := 0; tries < 10 && !t.fits(c) && t.lookedAt < committedAt+visibleWithin; tries++ {
		time.Sleep(time.Duration(tries) * 2 * time.Millisecond)
		if t, err = ts.read(ctx, name); err != nil {
			return nil, err
		}
	}
	t.doubtedIn = tx.XID
	return t, nil
}

func (t *table) fits(c *change) bool {
	switch {
	case t.oid == 0 || !t.passes:
		return t.oid != 0
	case c.hasOld && t.full:
		return hasColumnsOf(t.columns, c) && t.hasRequired(c.old)
	}
	return hasColumnsOf(t.columns, c) && (!c.hasOld || t.isKey(c.old))
}

// hasColumnsOf reports whether a new row has just these columns, or else an old one some of them, in their order.
func hasColumnsOf(columns []column, c *change) bool {
	if c.hasNew {
		return slices.EqualFunc(columns, c.new, column.is)
	}
	old := c.old
	for _, one := range columns {
		if len(old) > 0 && one.is(old[0]) {
			old = old[1:]
		}
	}
	return len(old) == 0
}

func (t *table) isKey(old []field) bool {
	return len(old) == len(t.key) && !slices.ContainsFunc(old, func(f field) bool { return !slices.Contains(t.key, string(f.name)) })
}

// hasRequired reports whether an old row has every column that cannot be null, as a whole one does.
func (t *table) hasRequired(old []field) bool {
	for _, one := range t.columns {
		if len(old) > 0 && one.Name == string(old[0].name) {
			old = old[1:]
		} else if one.NotNull && !one.isVirtual() {
			return false
		}
	}
	return true
}

// These read catalog rows alone, so they wait for no migration and hold up none.
const (
	tableQuery = `
SELECT COALESCE(c.oid, 0), COALESCE(c.relreplident = 'f', false), pg_catalog.statement_timestamp() FROM (SELECT) one
LEFT JOIN pg_catalog.pg_class c ON c.relname = $2::name AND c.relnamespace = (SELECT oid FROM pg_catalog.pg_namespace WHERE nspname = $1::name)`
	columnsQuery = `
SELECT attname::text, pg_catalog.format_type(atttypid, NULL), atttypid, attnotnull, attgenerated::text
FROM pg_catalog.pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum`
	typeQuery = `SELECT oid FROM pg_catalog.pg_type WHERE pg_catalog.format_type(oid, NULL) = $1 LIMIT 1`
)

func (ts *tables) read(ctx context.Context, name sqldb.Name) (*table, error) {
	if len(ts.known) > 10_000 {
		clear(ts.known)
	}
	t := &table{name: name}
	ts.known[name] = t
	return t, pg.Ask(ctx, func(ctx context.Context) (err error) {
		var now time.Time
		if err := ts.session.QueryRow(ctx, tableQuery, name.Schema, name.Table).Scan(&t.oid, &t.full, &now); err != nil {
			return err
		}
		t.lookedAt = now.UnixMicro()
		if t.passes, err = ts.filter.Passes(ctx, t.oid, name); !t.passes || t.oid == 0 {
			return err
		}
		if t.columns, err = pg.Collect[column](ctx, ts.session.Conn, columnsQuery, t.oid); err != nil {
			return err
		}
		keyings, err := pg.ReadKeyings(ctx, ts.session.Conn, []uint32{t.oid})
		t.key = keyings[t.oid].Key
		return err
	})
}

// shapeOf takes the catalog's columns where they fit the change. Those of a table that has since been altered or dropped come from the change itself.
func (ts *tables) shapeOf(ctx context.Context, t *table, c *change) (_ *shape, err error) {
	if t.shape != nil && hasColumnsOf(t.shape.columns, c) {
		return t.shape, nil
	}
	made := &shape{columns: t.columns}
	if !hasColumnsOf(t.columns, c) {
		if made.columns, err = ts.columnsOf(ctx, t, c); err != nil {
			return nil, err
		}
	}
	relation := pgoutput.Relation{Schema: t.name.Schema, Name: t.name.Table}
	for _, one := range made.columns {
		if one.isVirtual() {
			continue
		}
		relation.Columns = append(relation.Columns, pgoutput.Column{Name: one.Name, TypeID: one.TypeID})
		if slices.Contains(t.key, one.Name) {
			relation.Key = append(relation.Key, one.Name)
		}
	}
	if len(relation.Key) < len(t.key) {
		relation.Key = nil
	}
	if made.Table, err = ts.types.Table(ctx, relation, nil); err == nil {
		t.shape = made
	}
	return made, err
}

func (ts *tables) columnsOf(ctx context.Context, t *table, c *change) (columns []column, err error) {
	fields := c.old
	if c.hasNew {
		fields = c.new
	}
	for _, f := range fields {
		one := column{Name: string(f.name), Type: string(f.typeName)}
		if i := slices.IndexFunc(t.columns, func(known column) bool { return known.is(f) }); i >= 0 {
			one = t.columns[i]
		} else if one.TypeID, err = ts.typeID(ctx, one.Type); err != nil {
			return nil, err
		}
		columns = append(columns, one)
	}
	return columns, nil
}

// typeID takes a type that is gone for text.
func (ts *tables) typeID(ctx context.Context, name string) (uint32, error) {
	if id, known := ts.typeIDs[name]; known {
		return id, nil
	}
	id := uint32(pgtype.TextOID)
	err := pg.Ask(ctx, func(ctx context.Context) error {
		if err := ts.session.QueryRow(ctx, typeQuery, name).Scan(&id); !errors.Is(err, pgx.ErrNoRows) {
			return err
		}
		return nil
	})
	ts.typeIDs[name] = id
	return id, err
}

// fill lays fields out as a row of the shape, in which those that are left out get the state absent.
func (s *shape) fill(row []codec.Value, fields []field, absent codec.State) []codec.Value {
	row = row[:0]
	for _, one := range s.columns {
		value := codec.Value{State: absent}
		if len(fields) > 0 && one.Name == string(fields[0].name) {
			value, fields = fields[0].value, fields[1:]
		}
		if !one.isVirtual() {
			row = append(row, value)
		}
	}
	s.Respell(row)
	return row
}
