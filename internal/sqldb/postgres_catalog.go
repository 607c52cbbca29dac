package sqldb

import (
	"context"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// Type is what lies behind a PostgreSQL type, as codec.Column wants it.
type Type struct {
	BaseID uint32
	Array  bool
}

// typesQuery follows each type through its domains, and through one level of array.
// Only arrays parted by commas count: the rest stay text.
func typesQuery(ids []uint32) string {
	list := make([]string, len(ids))
	for i, id := range ids {
		list[i] = strconv.FormatUint(uint64(id), 10)
	}
	return `WITH RECURSIVE step(id, base, is_array, depth) AS (
		SELECT id, id, false, 0 FROM unnest('{` + strings.Join(list, ",") + `}'::oid[]) id
		UNION ALL
		SELECT s.id, CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END, s.is_array OR t.typtype <> 'd', s.depth + 1
		FROM step s JOIN pg_catalog.pg_type t ON t.oid = s.base
		WHERE t.typtype = 'd' OR (NOT s.is_array AND t.typoutput = 'pg_catalog.array_out'::regproc AND t.typdelim = ','))
	SELECT DISTINCT ON (id) id::int8, base::int8, is_array FROM step ORDER BY id, depth DESC`
}

// ResolveTypes looks up type OIDs. One that no longer exists is its own base.
// It sends a simple query, so an idle replication connection will do.
func ResolveTypes(ctx context.Context, conn *pgconn.PgConn, ids []uint32) (map[uint32]Type, error) {
	results, err := conn.Exec(ctx, typesQuery(ids)).ReadAll()
	if err != nil {
		return nil, Classify(err)
	}
	types := make(map[uint32]Type, len(ids))
	for _, row := range results[0].Rows {
		id, err := strconv.ParseUint(string(row[0]), 10, 32)
		if err != nil {
			return nil, err
		}
		base, err := strconv.ParseUint(string(row[1]), 10, 32)
		if err != nil {
			return nil, err
		}
		types[uint32(id)] = Type{BaseID: uint32(base), Array: string(row[2]) == "t"}
	}
	return types, nil
}

// notNullUnproven holds for a column a that was declared NOT NULL NOT VALID, as PostgreSQL 18 allows. Its old rows may hold nulls.
const notNullUnproven = `(a.attrelid, a.attnum) IN (SELECT conrelid, conkey[1] FROM pg_catalog.pg_constraint WHERE contype = 'n' AND NOT convalidated)`

func (postgresEngine) describe(ctx context.Context, db *DB, schema, name string) ([]*Table, error) {
	filter, args := `n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'`, []any(nil)
	if name != "" {
		filter, args = `c.relname = $1::text::name AND (n.nspname = $2 OR $2 = '' AND pg_catalog.pg_table_is_visible(c.oid))`, []any{name, schema}
	}
	const relations = ` FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace `
	where := ` WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND ` + filter

	var (
		tables []*Table
		byID   = map[int64]*Table{}
		id     int64
		table  Table
		column Column
	)
	err := db.Each(ctx, `SELECT c.oid::int8, n.nspname, c.relname, c.relkind IN ('v', 'm'), c.reltuples::int8,
			a.attname, a.atttypid::int8, pg_catalog.format_type(a.atttypid, a.atttypmod), NOT a.attnotnull OR `+notNullUnproven+`,
			COALESCE(pg_catalog.pg_get_expr(d.adbin, CASE WHEN a.attgenerated <> '' THEN d.adrelid ELSE 0 END), ''), a.attgenerated <> '', a.attidentity <> ''`+relations+`
		JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
		LEFT JOIN pg_catalog.pg_attrdef d ON d.adrelid = c.oid AND d.adnum = a.attnum`+where+` ORDER BY c.oid, a.attnum`, args,
		[]any{&id, &table.Schema, &table.Name, &table.View, &table.Rows,
			&column.Name, &column.TypeID, &column.Type, &column.Nullable, &column.Default, &column.Generated, &column.Serial},
		func() {
			if byID[id] == nil {
				byID[id] = new(table)
				tables = append(tables, byID[id])
			}
			column.Serial = column.Serial || strings.HasPrefix(column.Default, "nextval(")
			byID[id].Columns = append(byID[id].Columns, column)
		})
	if err != nil || len(tables) == 0 {
		return nil, err
	}

	var part indexPart
	err = db.Each(ctx, `SELECT c.oid::int8, x.relname, COALESCE(a.attname, ''), k.position, i.indisunique, i.indisprimary`+relations+`
		JOIN pg_catalog.pg_index i ON i.indrelid = c.oid AND i.indisvalid AND i.indpred IS NULL
		JOIN pg_catalog.pg_class x ON x.oid = i.indexrelid AND x.relam = (SELECT oid FROM pg_catalog.pg_am WHERE amname = 'btree')
		JOIN LATERAL unnest(i.indkey) WITH ORDINALITY k(attnum, position) ON k.position <= i.indnkeyatts
		LEFT JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum = k.attnum`+where+` ORDER BY x.oid, k.position`, args,
		[]any{&id, &part.index, &part.column, &part.position, &part.unique, &part.primary},
		func() {
			if byID[id] != nil {
				byID[id].addIndexPart(part)
			}
		})
	if err != nil {
		return nil, err
	}
	return tables, db.resolveColumns(ctx, tables)
}

func (db *DB) resolveColumns(ctx context.Context, tables []*Table) error {
	users := map[uint32][]*Column{}
	var ids []uint32
	for _, table := range tables {
		for i, column := range table.Columns {
			if users[column.TypeID] == nil {
				ids = append(ids, column.TypeID)
			}
			users[column.TypeID] = append(users[column.TypeID], &table.Columns[i])
		}
	}
	var id uint32
	var resolved Type
	return db.Each(ctx, typesQuery(ids), nil, []any{&id, &resolved.BaseID, &resolved.Array}, func() {
		for _, column := range users[id] {
			column.BaseID, column.Array = resolved.BaseID, resolved.Array
		}
	})
}
