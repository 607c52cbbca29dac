package catalog

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
)

// Watch looks at tables of one PostgreSQL database, again and again. The zero value is ready.
//
// It reads catalog rows alone, never through a function that opens the table, so it
// neither waits for a migration nor holds one up. A table is described again only if its rows there have changed.
type Watch struct {
	typesVersion string
	types        map[uint32]*pgType
	known        map[uint32]watched
}

type watched struct {
	version string
	table   *Table
}

// Look is some tables at one moment.
type Look struct {
	// Tables lacks those that no longer exist. One that has not changed is the same pointer as in the last look.
	Tables map[uint32]*Table
	// At is a WAL position. Every migration that the look shows committed before it, and the next look shows all others.
	At uint64
}

// oneTrip sends a query with its arguments, and has the server plan it for them.
const oneTrip = pgx.QueryExecModeExec

// With this search_path, the server qualifies the name of every type that is not its own.
const beginLook = `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL search_path = pg_catalog; SET LOCAL jit = off`

// members lists each table of $1 with itself and all its partitions. The transaction of a catalog row (xmin) serves as that row's version.
const members = `WITH RECURSIVE member(root, oid, kind, attached, path) AS (
		SELECT oid, oid, relkind, '', '{}'::oid[] FROM pg_class WHERE oid = ANY ($1::oid[])
		UNION ALL
		SELECT m.root, c.oid, c.relkind, m.attached || '/' || i.xmin::text, m.path || c.oid
		FROM member m JOIN pg_inherits i ON i.inhparent = m.oid JOIN pg_class c ON c.oid = i.inhrelid WHERE m.kind = 'p') `

const versionsQuery = members + `
	SELECT m.root, string_agg(concat_ws(' ', m.oid, m.attached, c.xmin, c.cmin, c.relfilenode, a.version, i.version), ',' ORDER BY m.oid)
	FROM member m JOIN pg_class c ON c.oid = m.oid,
		LATERAL (SELECT sum(xmin::text::int8) FROM pg_attribute WHERE attrelid = m.oid AND attnum > 0) a(version),
		LATERAL (SELECT sum(xmin::text::int8) FROM pg_index WHERE indrelid = m.oid) i(version)
	GROUP BY m.root`

// typesVersionQuery changes with anything that may change a table's description from outside its own rows.
// OIDs from 16384 on are the users'. A table's own row type counts only where a column or a domain uses it.
const typesVersionQuery = `
	SELECT concat_ws(' ', count(*), sum(xmin::text::int8)) FROM (
		SELECT xmin FROM pg_namespace WHERE nspname !~ '^pg_'
		UNION ALL SELECT xmin FROM pg_enum
		UNION ALL SELECT xmin FROM pg_collation WHERE oid >= 16384
		UNION ALL SELECT xmin FROM pg_class WHERE relkind = 'S' AND relpersistence <> 't'
		UNION ALL SELECT xmin FROM pg_rewrite WHERE ev_class = ANY ($1::oid[])
		UNION ALL SELECT xmin FROM pg_type WHERE oid = ANY ($2::oid[])
		UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid = ANY ($3::oid[]) AND attnum > 0) versions`

// Look describes the tables, in a short transaction of its own.
func (w *Watch) Look(ctx context.Context, conn *pgx.Conn, oids []uint32) (Look, error) {
	var next Watch
	var fresh []*Table
	var at pglogrepl.LSN
	err := pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: beginLook}, func(tx pgx.Tx) (err error) {
		if next, fresh, err = w.read(ctx, tx, oids); err != nil {
			return err
		}
		return tx.QueryRow(ctx, `SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_insert_lsn() END::text`, oneTrip).Scan(&at)
	})
	if err == nil {
		err = noteEmptyParts(ctx, conn, fresh)
	}
	if err != nil {
		return Look{}, err
	}
	*w = next
	look := Look{Tables: make(map[uint32]*Table, len(w.known)), At: uint64(at)}
	for oid, one := range w.known {
		look.Tables[oid] = one.table
	}
	return look, nil
}

// read returns the watch as it is after this look, and the tables that had to be described for it.
func (w *Watch) read(ctx context.Context, tx pgx.Tx, oids []uint32) (next Watch, fresh []*Table, err error) {
	next = Watch{types: w.types, known: make(map[uint32]watched, len(oids))}
	if next.typesVersion, err = readTypesVersion(ctx, tx, oids, w.types); err != nil {
		return next, nil, err
	}
	var changed []uint32
	var oid uint32
	var version string
	rows, _ := tx.Query(ctx, versionsQuery, oneTrip, oids) // the rows carry the error
	_, err = pgx.ForEachRow(rows, []any{&oid, &version}, func() error {
		next.known[oid] = watched{version, w.known[oid].table}
		if version != w.known[oid].version || next.typesVersion != w.typesVersion {
			changed = append(changed, oid)
		}
		return nil
	})
	if err != nil || len(changed) == 0 {
		return next, nil, err
	}

	described, types, err := describe(ctx, tx, changed)
	if err != nil {
		return next, nil, err
	}
	for oid, table := range described {
		next.known[oid] = watched{next.known[oid].version, table}
	}
	if next.typesVersion == w.typesVersion {
		maps.Insert(types, maps.All(w.types)) // the other tables still use them
	}
	next.types = types
	next.typesVersion, err = readTypesVersion(ctx, tx, oids, types)
	return next, slices.Collect(maps.Values(described)), err
}

func readTypesVersion(ctx context.Context, tx pgx.Tx, tables []uint32, types map[uint32]*pgType) (version string, err error) {
	used, composites := []uint32{}, []uint32{}
	for oid, one := range types {
		used = append(used, oid)
		if one.Relation != 0 {
			composites = append(composites, one.Relation)
		}
	}
	err = tx.QueryRow(ctx, typesVersionQuery, oneTrip, tables, used, composites).Scan(&version)
	return version, err
}
