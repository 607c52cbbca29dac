package pg

import (
	"context"
	"errors"

	"github.com/goccy/go-json"
	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
)

// Publication is what a publication sends, as the catalog has it now.
type Publication struct {
	Version string   // changes whenever its own row does
	Entries []uint32 // the rows that name its tables and schemas; one that is removed and added back is a new row
	Tables  []PublishedTable
	ReadAt  uint64 // every transaction that commits from here on sees the tables at least this new
}

// PublishedTable is a table as pgoutput would describe it.
type PublishedTable struct {
	OID          uint32
	Schema, Name string
	Columns      []PublishedColumn
	Key          []string // of the replica identity index, else of the primary key, in the index's order
	KeyIndex     uint32   // another after any ALTER that may change how the key sorts
	RowFilter    string
	Entries      []uint32 // those of the publication's that bring it in
	Partitioned  bool
	HasIdentity  bool // without one, the server refuses to update or delete its rows
	Rows         int64
	Unreadable   []string // the columns that the role may not select
}

// PublishedColumn is a column as pgoutput would describe it.
type PublishedColumn struct {
	Name     string
	TypeID   uint32
	Modifier int32
}

const publicationQuery = `
SELECT p.oid || '/' || p.xmin, p.oid, pg_current_wal_insert_lsn()::text FROM pg_catalog.pg_publication p WHERE p.pubname::text = $1`

// publishedTablesQuery reads what only later versions have through JSON. Before 18, a generated column is never sent.
const publishedTablesQuery = `
SELECT c.oid, n.nspname, c.relname, COALESCE(later->>'rowfilter', ''), c.relkind = 'p', GREATEST(c.reltuples, 0)::int8,
	c.relreplident = 'f' OR COALESCE(key.is_identity, false), COALESCE(key.names, '{}'), COALESCE(key.index, 0), sent.columns, sent.unreadable,
	ARRAY(SELECT a FROM (SELECT c.oid UNION SELECT relid FROM pg_partition_ancestors(c.oid) WHERE c.relispartition) up(member)
		JOIN pg_catalog.pg_class m ON m.oid = member, unnest(ARRAY[m.oid, m.relnamespace]) a ORDER BY a)
FROM pg_catalog.pg_publication_tables t
JOIN pg_catalog.pg_namespace n ON n.nspname = t.schemaname
JOIN pg_catalog.pg_class c ON c.relnamespace = n.oid AND c.relname = t.tablename
CROSS JOIN LATERAL to_jsonb(t) later
CROSS JOIN LATERAL (
	SELECT COALESCE(json_agg(json_build_object('Name', attname, 'TypeID', atttypid::int8, 'Modifier', atttypmod) ORDER BY attnum), '[]')::text,
		array_agg(attname::text) FILTER (WHERE NOT has_column_privilege(c.oid, attnum, 'SELECT') OR NOT has_schema_privilege(n.oid, 'USAGE'))
	FROM pg_catalog.pg_attribute
	WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND COALESCE(later->'attnames' ? attname, true)
		AND (attgenerated = '' OR current_setting('server_version_num')::int >= 180000)
) sent(columns, unreadable)
LEFT JOIN LATERAL (
	SELECT i.indimmediate AND c.relreplident = CASE WHEN i.indisreplident THEN 'i' ELSE 'd' END, i.indexrelid, ` + indexColumns + `
	FROM pg_catalog.pg_index i WHERE i.indrelid = c.oid AND (i.indisprimary OR i.indisreplident)
	ORDER BY i.indisreplident DESC LIMIT 1
) key(is_identity, index, names) ON true
WHERE t.pubname::text = $1
ORDER BY n.nspname, c.relname`

const indexColumns = `ARRAY(SELECT attname::text FROM unnest(i.indkey) WITH ORDINALITY k(number, place)
	JOIN pg_catalog.pg_attribute ON attrelid = i.indrelid AND attnum = number WHERE place <= i.indnkeyatts ORDER BY place)`

// ReadPublication returns nil if there is no such publication.
func ReadPublication(ctx context.Context, conn *pgx.Conn, major int, name string) (*Publication, error) {
	var publication Publication
	var oid uint32
	var readAt pglogrepl.LSN
	var owners [][]uint32                                           // for each table, the relations and schemas through which it may be published
	rows, _ := conn.Query(ctx, publishedTablesQuery, oneTrip, name) // the rows carry the error
	tables, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (table PublishedTable, err error) {
		var columns []byte
		var through []uint32
		err = row.Scan(&table.OID, &table.Schema, &table.Name, &table.RowFilter, &table.Partitioned, &table.Rows,
			&table.HasIdentity, &table.Key, &table.KeyIndex, &columns, &table.Unreadable, &through)
		if owners = append(owners, through); err == nil {
			err = json.Unmarshal(columns, &table.Columns)
		}
		return table, err
	})
	if err == nil {
		err = conn.QueryRow(ctx, publicationQuery, oneTrip, name).Scan(&publication.Version, &oid, &readAt)
	}
	if errors.Is(err, pgx.ErrNoRows) || Code(err) == UndefinedObject {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	entries, err := readEntries(ctx, conn, major, oid)
	for _, entry := range entries {
		publication.Entries = append(publication.Entries, entry)
	}
	for i := range tables {
		for _, owner := range owners[i] {
			if entry, listed := entries[owner]; listed {
				tables[i].Entries = append(tables[i].Entries, entry)
			}
		}
	}
	publication.Tables, publication.ReadAt = tables, uint64(readAt)
	return &publication, err
}

// readEntries maps each table and schema that a publication names to the row that names it.
func readEntries(ctx context.Context, conn *pgx.Conn, major int, publication uint32) (map[uint32]uint32, error) {
	query := `SELECT prrelid, oid FROM pg_catalog.pg_publication_rel WHERE prpubid = $1::oid`
	if major >= 15 {
		query += ` UNION ALL SELECT pnnspid, oid FROM pg_catalog.pg_publication_namespace WHERE pnpubid = $1::oid`
	}
	entries := map[uint32]uint32{}
	var owner, entry uint32
	rows, _ := conn.Query(ctx, query, oneTrip, publication)
	_, err := pgx.ForEachRow(rows, []any{&owner, &entry}, func() error {
		entries[owner] = entry
		return nil
	})
	return entries, err
}

// Keying is what the stream does not say of a table whose replica identity is FULL or nothing.
type Keying struct {
	PrimaryKey []string
	Padded     bool // its partitions log less than the whole old row, and the server pads that with nulls
}

// ReadKeying returns nil if the table is gone.
func ReadKeying(ctx context.Context, conn *pgx.Conn, table uint32) (*Keying, error) {
	const query = `
SELECT COALESCE((SELECT ` + indexColumns + ` FROM pg_catalog.pg_index i WHERE i.indrelid = c.oid AND i.indisprimary), '{}'),
	c.relkind = 'p' AND EXISTS (
		WITH RECURSIVE tree(oid) AS (SELECT c.oid UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN tree ON inhparent = tree.oid)
		SELECT FROM tree JOIN pg_catalog.pg_class leaf USING (oid) WHERE leaf.relkind = 'r' AND leaf.relreplident <> 'f')
FROM pg_catalog.pg_class c WHERE c.oid = $1::oid`
	var keying Keying
	err := conn.QueryRow(ctx, query, table).Scan(&keying.PrimaryKey, &keying.Padded)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	return &keying, err
}
