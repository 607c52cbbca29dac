package pgoutput

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"cdc/codec"
	"cdc/internal/fault"
	"cdc/internal/pg"
)

// declaredQuery has a row for each column that the stream names, with its type and modifier as the stream has them.
// It must not wait for a migration's lock, so pg_get_expr is given no table, which only a generated column would need.
// A type that is not built in gets its schema whatever the search_path, as under pg_recvlogical, which empties that.
const declaredQuery = `
	SELECT CASE WHEN base.oid IS NULL THEN '' ELSE COALESCE((
			SELECT own.typnamespace::regnamespace::text || '.' FROM pg_catalog.pg_type own
			WHERE own.oid = sent.type AND own.typnamespace <> 'pg_catalog'::regnamespace AND pg_catalog.pg_type_is_visible(
				CASE WHEN own.typsubscript = 'pg_catalog.array_subscript_handler'::regproc THEN own.typelem ELSE own.oid END)), '')
			|| pg_catalog.format_type(sent.type, sent.modifier) END,
		COALESCE(base.typname::text, ''),
		CASE WHEN sent.modifier <> -1 OR sent.type = sent.base THEN sent.modifier ELSE (
			WITH RECURSIVE step(type, modifier) AS (
				SELECT sent.type, -1 UNION ALL
				SELECT CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END, t.typtypmod
				FROM step JOIN pg_catalog.pg_type t ON t.oid = step.type WHERE step.type <> sent.base)
			SELECT max(modifier) FROM step) END,
		COALESCE(a.attnotnull OR sent.type <> sent.base AND (SELECT typnotnull FROM pg_catalog.pg_type WHERE oid = sent.type), false),
		COALESCE(CASE WHEN a.atthasdef AND a.attgenerated = '' THEN
			(SELECT pg_catalog.pg_get_expr(adbin, 0) FROM pg_catalog.pg_attrdef WHERE adrelid = sent.relation AND adnum = a.attnum) END, ''),
		CASE WHEN base.typtype = 'e' THEN ARRAY(SELECT enumlabel::text FROM pg_catalog.pg_enum WHERE enumtypid = base.oid ORDER BY enumsortorder) END,
		COALESCE(pg_catalog.array_position((key.indkey::int2[])[0:key.indnkeyatts - 1], a.attnum), 0), COALESCE(key.indnkeyatts, 0), COALESCE(key.indisprimary, false),
		COALESCE((SELECT relreplident::text FROM pg_catalog.pg_class WHERE oid = sent.relation), 'd'), pg_catalog.statement_timestamp()
	FROM unnest($1::oid[], $2::text[], $3::oid[], $4::int4[], $5::oid[]) WITH ORDINALITY sent(relation, name, type, modifier, base, place)
	LEFT JOIN LATERAL (SELECT * FROM pg_catalog.pg_type WHERE oid = sent.base OFFSET 0) base ON true
	LEFT JOIN LATERAL (SELECT * FROM pg_catalog.pg_attribute WHERE attrelid = sent.relation AND attname = sent.name::name OFFSET 0) a ON true
	LEFT JOIN LATERAL (
		SELECT * FROM pg_catalog.pg_index
		WHERE indrelid = sent.relation AND (indisprimary OR indisunique AND indisvalid AND indimmediate AND indpred IS NULL AND indexprs IS NULL)
		ORDER BY indisprimary DESC, indisreplident DESC, (SELECT relname FROM pg_catalog.pg_class WHERE oid = indexrelid) LIMIT 1) key ON true
	ORDER BY sent.place`

// internalError is the SQLSTATE for a default that calls a function which is dropped while the query runs.
const internalError = "XX000"

const tablesPerQuery = 200

// declared is one reading of the catalog for a relation, with all the columns that the stream has.
type declared struct {
	of       []Column
	columns  []codec.DeclaredColumn
	key      []string // of the primary key or else a unique one, in the order of its index; a column that the stream lacks has no name
	primary  bool     // which of the two
	identity byte
	readAt   int64 // by the server's clock, like pg.Begin.CommitTime
}

// Declare gives a table's Output the declaration that formats need.
//
// The server describes a table anew in each call, and after each vacuum. A reading that is younger than the transaction is as good
// as another, so a backlog costs one for each table. tx is zero for a copy, which always reads.
func (c *Catalog) Declare(ctx context.Context, table *Table, tx pg.Begin) error {
	described := &table.Relation
	known := c.declared[described.OID]
	outdated := known == nil || tx.XID == 0 || described.Fresh && tx.CommitTime >= known.readAt
	if outdated || !slices.Equal(known.of, described.Columns) {
		for some := range slices.Chunk(c.withOthers(described, tx), tablesPerQuery) {
			if err := c.readDeclared(ctx, some); err != nil {
				return err
			}
		}
		known = c.declared[described.OID]
	}
	made := &codec.Declaration{Identity: cmp.Or(described.Identity, known.identity), Columns: known.columns}
	if len(table.Output.Columns) < len(known.columns) {
		made.Columns = nil
		for i, keep := range table.kept {
			if keep {
				made.Columns = append(made.Columns, known.columns[i])
			}
		}
	}
	key := known.key
	if !known.primary {
		key, made.UniqueKey = nil, placesOf(key, table.Output.Columns)
	}
	// Under the default identity the stream names the primary key as it was, and the catalog only adds its order.
	if inOrder, _ := described.inColumnOrder(key); described.Identity == 'd' && !slices.Equal(inOrder, described.Key) {
		key = described.Key
	}
	made.PrimaryKey = placesOf(key, table.Output.Columns)
	table.Output.Declared = made
	return nil
}

// placesOf returns nil unless all of a key is among the columns.
func placesOf(key []string, columns []codec.Column) (places []int) {
	for _, name := range key {
		at := slices.IndexFunc(columns, func(column codec.Column) bool { return column.Name == name })
		if at < 0 {
			return nil
		}
		places = append(places, at)
	}
	return places
}

// withOthers returns the tables to read now. A backlog that has met many is likely to meet the rest, which would cost a round trip each.
func (c *Catalog) withOthers(described *Relation, tx pg.Begin) []Relation {
	const many = 32
	due := []Relation{*described}
	if tx.XID == 0 || c.Published == nil || len(c.declared) < many {
		return due
	}
	for _, other := range c.Published() {
		if other.OID != described.OID && c.declared[other.OID] == nil {
			due = append(due, other)
		}
	}
	c.Published = nil
	return due
}

func (c *Catalog) readDeclared(ctx context.Context, tables []Relation) error {
	var columns []Column
	var oids []uint32
	read := map[uint32]*declared{}
	for _, table := range tables {
		read[table.OID] = &declared{of: table.Columns}
		columns, oids = append(columns, table.Columns...), append(oids, slices.Repeat([]uint32{table.OID}, len(table.Columns))...)
	}
	err := c.resolveTypes(ctx, columns)
	if err == nil {
		err = pg.Ask(ctx, func(ctx context.Context) error { return c.queryDeclared(ctx, oids, columns, read) })
	}
	if pg.Code(err) == internalError {
		return fault.Transient("the catalog changed while it was read: %w", err)
	}
	if err == nil {
		maps.Copy(c.declared, read)
	}
	return err
}

// queryDeclared takes the table of each column in oids.
func (c *Catalog) queryDeclared(ctx context.Context, oids []uint32, columns []Column, read map[uint32]*declared) error {
	var names []string
	var types, bases []uint32
	var modifiers []int32
	for _, column := range columns {
		names, modifiers = append(names, column.Name), append(modifiers, column.Modifier)
		types, bases = append(types, column.TypeID), append(bases, c.resolved(column.TypeID).BaseID)
	}
	var column codec.DeclaredColumn
	var place, keyPlace, keyLength int
	var primary bool
	var identity string
	var readAt time.Time
	rows, _ := c.session.Query(ctx, declaredQuery, oids, names, types, modifiers, bases) // the rows carry the error
	_, err := pgx.ForEachRow(rows, []any{
		&column.Type, &column.Base, &column.Modifier, &column.NotNull, &column.Default, &column.Labels, &keyPlace, &keyLength, &primary, &identity, &readAt,
	}, func() error {
		sent, into := columns[place], read[oids[place]]
		place++
		if column.Type == "" || column.Type == "???" { // it has been dropped since, and the stream's word for it is all that is left
			column.Type = c.typeNames[sent.TypeID]
			column.Base = cmp.Or(column.Base, column.Type)
		}
		if into.key == nil {
			into.key, into.primary = make([]string, keyLength), primary
		}
		if keyPlace > 0 {
			into.key[keyPlace-1] = sent.Name
		}
		into.columns, column = append(into.columns, column), codec.DeclaredColumn{}
		into.identity, into.readAt = identity[0], readAt.UnixMicro()-pg.EpochMicros
		return nil
	})
	return err
}
