package postgres

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/pgoutput"
	"cdc/internal/scan"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
	"cdc/listen/internal/txn"
)

// The SQLSTATEs that a copy cares about.
const (
	lockNotAvailable = "55P03"
	noSlotIsFree     = "53400"
	noPrivilege      = "42501"
	noSuchTable      = "42P01"
	noSuchColumn     = "42703"
	noSuchSchema     = "3F000"
)

// firstUserOID is the lowest OID of a type that is not built in.
const firstUserOID = 16384

// tableReader reads one table under a round's snapshot.
type tableReader struct {
	wire      *pg.Wire
	slot      *slotKeeper // nil in the crew
	filter    *txn.Filter
	table     *surveyed
	view      *txn.View
	impatient bool // it does not wait for a lock

	// These are set by open.
	rows      *pgoutput.Table
	rowFilter string
	size      int64             // on disk
	key       *scan.PostgresKey // nil for a table without a key

	onTick func() // may be nil
}

// on returns a reader of the same table for a connection of the crew, and so for another goroutine.
func (t *tableReader) on(wire *pg.Wire) *tableReader {
	lent := *t
	lent.wire, lent.impatient, lent.slot, lent.onTick = wire, true, nil, nil
	return &lent
}

func (t *tableReader) open(ctx context.Context, catalog *pgoutput.Catalog) error {
	if err := t.describe(ctx, catalog); err != nil {
		return err
	}
	return t.lock(ctx)
}

func (t *tableReader) describe(ctx context.Context, catalog *pgoutput.Catalog) (err error) {
	t.rows, err = declaredTable(ctx, catalog, relationOf(t.table.published.OID, t.view.Shape()), t.view.ExcludedNames(), pg.Begin{})
	return err
}

// lock takes the table's lock, and makes sure that it is still the table that the snapshot and the view have.
func (t *tableReader) lock(ctx context.Context) error {
	found, err := t.run(ctx, t.locking()+"; "+t.selecting(t.columns())+" LIMIT 0")
	if err != nil {
		return err
	}
	// A query goes by the names of now, under any snapshot, and two columns may have swapped theirs.
	sameColumns := slices.EqualFunc(t.wire.ColumnNumbers(), t.view.Look.Description.Columns, func(number int, column schema.Column) bool {
		return number == column.Identity
	})
	if !sameColumns || len(found) != 3 || found[0] != "t" || (found[1] == "") != (t.table.published.FilterEntry == 0) {
		return t.replaced()
	}
	t.rowFilter = found[1]
	t.size, _ = strconv.ParseInt(found[2], 10, 64) // null if no part has a file
	return t.findOrder(ctx)
}

// locking returns statements that take the lock until unlocking, and answer with the one row of intactQuery.
func (t *tableReader) locking() string {
	lock := "SAVEPOINT copy; "
	if t.impatient {
		lock += "SET LOCAL lock_timeout = '500ms'; "
	}
	return lock + t.selecting(t.columns()) + " LIMIT 0; " + t.intactQuery()
}

const unlocking = "ROLLBACK TO copy; RELEASE copy"

func (t *tableReader) replaced() error {
	return fault.Transient("table %s was rewritten or replaced during its copy", t.view.Look.Name)
}

// isResumable reports whether the table has a key by which a copy can tell how far it has come.
func (t *tableReader) isResumable() bool { return t.key != nil && !t.table.keying.Loose }

// intactQuery returns whether the table has its name, its partitions and their files as under the snapshot; its row filter; and its size.
// A table that has been rewritten since would read as empty.
func (t *tableReader) intactQuery() string {
	size := "sum(pg_catalog.pg_table_size(oid))"
	if t.size > 0 { // asking again for each range would be slow with many partitions
		size = "NULL"
	}
	var parts []string
	for _, part := range t.view.Look.Parts {
		parts = append(parts, fmt.Sprint(part.OID))
	}
	return fmt.Sprintf(`SELECT %s::regclass::oid = %[2]d AND bool_or(oid = %[2]d) AND bool_and(relkind = 'p' OR relfilenode = pg_relation_filenode(oid))
			AND COALESCE(array_agg(oid ORDER BY oid) FILTER (WHERE relkind <> 'p'), '{}') = '{%s}',
			(SELECT %s), %s
		FROM pg_catalog.pg_class WHERE oid = ANY (ARRAY(SELECT relid::oid FROM pg_partition_tree(%[2]d)) || %[2]d::oid)`,
		sqldb.Postgres.Literal(t.table.quotedName()), t.table.published.OID, strings.Join(parts, ","), rowFilterOf(t.table.published), size)
}

// rowFilterOf is what follows SELECT for a table's row filter, or null. It takes the table's lock.
func rowFilterOf(table pg.PublishedTable) string {
	if table.FilterEntry == 0 {
		return "NULL::text"
	}
	return fmt.Sprintf("pg_get_expr(prqual, prrelid) FROM pg_catalog.pg_publication_rel entry WHERE entry.oid = %d", table.FilterEntry)
}

// findOrder learns how the key sorts. The server must be asked only for a type that is not its own, whose operators may be in any schema.
func (t *tableReader) findOrder(ctx context.Context) (err error) {
	name, columns := t.view.Look.Name, t.view.Look.Description.Key
	if len(columns) == 0 {
		return nil
	}
	answer := "[{}" + strings.Repeat(",{}", len(columns)-1) + "]"
	if t.keyHasUserType() {
		found, err := t.run(ctx, scan.PostgresKeyQuery(name.Schema, name.Name, columns))
		if err != nil {
			return err
		}
		answer = strings.Join(found, "")
	}
	t.key, err = scan.ParsePostgresKey(columns, answer)
	return err
}

func (t *tableReader) keyHasUserType() bool {
	described := &t.view.Look.Description
	return slices.ContainsFunc(described.Key, func(name string) bool { return described.Column(name).TypeID >= firstUserOID })
}

// close lets go of the lock, which a waiting ALTER would turn into a wall for the application.
func (t *tableReader) close(ctx context.Context) error {
	_, err := t.run(ctx, unlocking)
	return err
}

func (t *tableReader) columns() (names []string) {
	for _, column := range t.rows.Output.Columns {
		names = append(names, column.Name)
	}
	return names
}

// places returns where each of the named columns stands in a row.
func (t *tableReader) places(names []string) (places []int) {
	columns := t.columns()
	for _, name := range names {
		places = append(places, slices.Index(columns, name))
	}
	return places
}

func (t *tableReader) selecting(columns []string) string {
	quoted := make([]string, len(columns))
	for i, name := range columns {
		quoted[i] = sqldb.Postgres.Quote(name)
	}
	return "SELECT " + strings.Join(quoted, ", ") + " FROM " + t.from()
}

func (t *tableReader) from() string {
	if t.view.Look.Partitioned {
		return t.table.quotedName()
	}
	return "ONLY " + t.table.quotedName() // a child's rows come under its own name
}

// read visits the published rows that meet a condition. order may be empty.
func (t *tableReader) read(ctx context.Context, columns []string, condition, order string, visit func([][]byte) error) error {
	if err := t.wire.Query(t.query(columns, condition, order)); err != nil {
		return err
	}
	return t.wire.Await(ctx, visit, t.chores(ctx))
}

// readRange is lock, read in key order and close in one round trip, for a table that another connection has locked.
func (t *tableReader) readRange(ctx context.Context, condition string, visit func([][]byte) error) error {
	if err := t.wire.Query(t.locking() + "; " + t.query(t.columns(), condition, t.key.OrderBy(false)) + "; " + unlocking); err != nil {
		return err
	}
	// That lock does not keep a schema from being renamed, nor a partition from being attached.
	intact := false
	return t.wire.Await(ctx, func(values [][]byte) error {
		if intact {
			return visit(values)
		}
		if intact = len(values) > 0 && string(values[0]) == "t"; !intact {
			return t.replaced()
		}
		return nil
	}, nil)
}

func (t *tableReader) query(columns []string, condition, order string) string {
	query := t.selecting(columns) + " WHERE " + condition
	if t.rowFilter != "" {
		query += " AND (" + t.rowFilter + ")"
	}
	if order != "" {
		query += " ORDER BY " + order
	}
	return query
}

// checkIntact is for a table that has been locked for a long time.
func (t *tableReader) checkIntact(ctx context.Context) error {
	found, err := t.run(ctx, t.intactQuery())
	if err == nil && (len(found) == 0 || found[0] != "t") {
		return t.replaced()
	}
	return err
}

// sessionKeys turns keys as events spell them into keys as the session does.
func (t *tableReader) sessionKeys(keys []txn.Key) (converted []txn.Key, err error) {
	places := t.places(t.view.Look.Description.Key)
	for _, key := range keys {
		key = slices.Clone(key)
		for i, place := range places {
			if key[i], err = t.rows.SessionText(place, key[i]); err != nil {
				return nil, err
			}
		}
		converted = append(converted, key)
	}
	return converted, nil
}

func (t *tableReader) run(ctx context.Context, query string) ([]string, error) {
	return t.wire.Run(ctx, query, t.chores(ctx))
}

func (t *tableReader) chores(ctx context.Context) func() error {
	if t.slot == nil {
		return nil
	}
	return func() error {
		if t.onTick != nil {
			t.onTick()
		}
		return t.slot.runChores(ctx)
	}
}

// explain says what an error of the server means for the table's copy.
func (t *tableReader) explain(ctx context.Context, err error) error {
	name, role := t.view.Look.Name, t.slot.server.Role
	switch pg.Code(err) {
	case noSuchTable, noSuchColumn, noSuchSchema:
		return fault.Transient("table %s was altered or dropped during its copy: %w", name, err)
	case noPrivilege:
		if denied := checkReadable(ctx, t.slot.session, role, t.filter, []*surveyed{t.table}); denied != nil {
			return denied
		}
		return fault.New(fault.Usage, "role %s may not read all of %s: %w", role, name, err).
			Hint("ALTER ROLE %s BYPASSRLS; -- if the table has row-level security", sqldb.Postgres.Quote(role))
	}
	return err
}
