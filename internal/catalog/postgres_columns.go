package catalog

import (
	"context"
	"strconv"

	"github.com/jackc/pgx/v5"

	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// tablesQuery takes for the key the replica identity's index, else the primary key. A view's scope is its definition.
const tablesQuery = `
	SELECT c.oid, n.nspname, c.relname, c.relkind = 'p', c.relnatts,
		COALESCE(key.names, '{}'),
		CASE WHEN c.relreplident = 'f' THEN COALESCE((SELECT oid FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p'), 0) ELSE 0 END,
		COALESCE((SELECT hashtextextended(ev_action::text, 0)::text FROM pg_rewrite WHERE ev_class = c.oid AND ev_type = '1'), '')
	FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
	LEFT JOIN LATERAL (
		SELECT ARRAY(SELECT attname::text FROM unnest(i.indkey) WITH ORDINALITY k(number, place)
			JOIN pg_attribute ON attrelid = c.oid AND attnum = number WHERE place <= i.indnkeyatts ORDER BY place)
		FROM pg_index i WHERE i.indrelid = c.oid AND (i.indisprimary OR i.indisreplident) ORDER BY i.indisreplident DESC LIMIT 1
	) key(names) ON true
	WHERE c.oid = ANY ($1::oid[])`

// columnsQuery finds a column's sequence through its default or, for an identity column, through the column itself.
const columnsQuery = `
	SELECT a.attrelid, a.attnum, a.attisdropped, a.attname, a.atttypid, a.atttypmod, format_type(a.atttypid, a.atttypmod), NOT a.attnotnull,
		CASE WHEN a.attcollation NOT IN (0, 100) THEN (SELECT a.attcollation::regcollation::text FROM pg_type WHERE oid = a.atttypid AND typcollation <> a.attcollation) END,
		CASE WHEN a.attgenerated <> '' THEN (SELECT hashtextextended(adbin::text, 0)::text FROM pg_attrdef WHERE adrelid = a.attrelid AND adnum = a.attnum) END,
		CASE WHEN a.atthasdef OR a.attidentity <> '' THEN (
			SELECT (SELECT ARRAY[(SELECT nspname::text FROM pg_namespace WHERE oid = relnamespace), relname::text]
				FROM pg_class WHERE oid = used.oid AND relkind::text = 'S') AS name
			FROM (SELECT refobjid FROM pg_depend WHERE classid = 'pg_attrdef'::regclass AND deptype = 'n' AND refobjsubid = 0
					AND objid = (SELECT oid FROM pg_attrdef WHERE adrelid = a.attrelid AND adnum = a.attnum)
				UNION ALL
				SELECT objid FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = a.attrelid AND refobjsubid = a.attnum AND deptype = 'i') used(oid)
			ORDER BY name LIMIT 1) END
	FROM pg_attribute a WHERE a.attrelid = ANY ($1::oid[]) AND a.attnum > 0 ORDER BY a.attrelid, a.attnum`

// attribute is a row of columnsQuery.
type attribute struct {
	Table      uint32
	Number     int
	Dropped    bool
	Name       string
	TypeID     uint32
	Modifier   int32
	Type       string
	Nullable   bool
	Collation  *string
	Expression *string  // a digest, for a generated column
	Sequence   []string // its schema and name
}

// describe reads the tables whole, and returns them with the types that they use.
func describe(ctx context.Context, tx pgx.Tx, oids []uint32) (map[uint32]*Table, map[uint32]*pgType, error) {
	// The statistics of a catalog that has just grown say that it is tiny, and the planner would scan it once for each column.
	if _, err := tx.Exec(ctx, "SET LOCAL enable_seqscan = off"); err != nil {
		return nil, nil, err
	}
	tables, err := readTables(ctx, tx, oids)
	if err != nil {
		return nil, nil, err
	}
	rows, _ := tx.Query(ctx, columnsQuery, oneTrip, oids)
	attributes, err := pgx.CollectRows(rows, pgx.RowToStructByPos[attribute])
	if err != nil {
		return nil, nil, err
	}
	types, err := readTypes(ctx, tx, attributes)
	if err != nil {
		return nil, nil, err
	}
	for _, one := range attributes {
		addColumn(tables[one.Table], one, types, sqldb.MoneyScaleOf(tx.Conn().PgConn()))
	}
	return tables, types, readParts(ctx, tx, oids, tables)
}

func readTables(ctx context.Context, tx pgx.Tx, oids []uint32) (map[uint32]*Table, error) {
	tables := make(map[uint32]*Table, len(oids))
	var oid uint32
	var table Table
	rows, _ := tx.Query(ctx, tablesQuery, oneTrip, oids)
	_, err := pgx.ForEachRow(rows, []any{
		&oid, &table.Name.Schema, &table.Name.Name, &table.Partitioned, &table.Numbered, &table.Description.Key, &table.KeyConstraint, &table.Scope,
	}, func() error {
		table.Description.Identity = strconv.FormatUint(uint64(oid), 10)
		tables[oid], table = new(table), Table{}
		return nil
	})
	return tables, err
}

func addColumn(table *Table, from attribute, types pgTypes, money sqldb.MoneyScale) {
	if from.Dropped {
		table.DroppedIDs = append(table.DroppedIDs, from.Number)
		return
	}
	column := schema.Column{Name: from.Name, Identity: from.Number, TypeID: from.TypeID, Type: from.Type, Nullable: from.Nullable}
	types.resolve(&column, from.Modifier)
	if column.Base.TypeID == sqldb.MoneyOID {
		column.Base.Scale = new(int(money))
	}
	if from.Modifier != -1 {
		if table.Modifiers == nil {
			table.Modifiers = map[int]int32{}
		}
		table.Modifiers[from.Number] = from.Modifier
	}
	facts := ColumnFacts{Identity: from.Number}
	types.gather(from.TypeID, false, table, &facts)
	if from.Collation != nil {
		column.Collation = *from.Collation
	}
	if from.Expression != nil {
		column.Generated, facts.Spelling = true, facts.Spelling+*from.Expression
	}
	if from.Sequence != nil {
		column.Serial, column.Sequence = true, &schema.Name{Schema: from.Sequence[0], Name: from.Sequence[1]}
	}
	table.Description.Columns = append(table.Description.Columns, column)
	if facts.Spelling != "" || facts.Labels != nil || facts.Nested {
		table.Evidence = append(table.Evidence, facts)
	}
}
