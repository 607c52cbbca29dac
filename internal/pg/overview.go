package pg

import (
	"context"

	"github.com/jackc/pgx/v5"

	"cdc/internal/sqldb"
)

// PublicationSummary is a publication in a line. Its JSON form is described in docs/inspect.md.
type PublicationSummary struct {
	Name                  string
	AllTables             bool
	Operations            []string
	Tables                int64
	TablesWithoutIdentity []string // quoted for SQL
}

// PublishedTablesSQL defines published(publication, id): the tables that each publication covers, with all their partitions.
// The server's own functions for this open each table, and so would wait behind the very transaction that inspect is to find.
func PublishedTablesSQL(server Server) string {
	inSchema := "false"
	if server.Major() >= 15 {
		inSchema = "(p.oid, c.relnamespace) IN (SELECT pnpubid, pnnspid FROM pg_catalog.pg_publication_namespace)"
	}
	const firstUserOID = "16384"
	return `published(publication, id) AS (
	SELECT prpubid, prrelid FROM pg_catalog.pg_publication_rel
	UNION SELECT p.oid, c.oid FROM pg_catalog.pg_publication p, pg_catalog.pg_class c
		WHERE c.relkind IN ('r', 'p') AND c.relpersistence = 'p' AND c.oid >= ` + firstUserOID + ` AND (p.puballtables OR ` + inSchema + `)
	UNION SELECT publication, h.inhrelid FROM published JOIN pg_catalog.pg_inherits h ON h.inhparent = id
		JOIN pg_catalog.pg_class part ON part.oid = h.inhrelid AND part.relispartition)`
}

// LacksIdentitySQL holds for a table c on which the server refuses updates and deletes once they are published.
// A deferrable primary key does not count as an identity.
const LacksIdentitySQL = `(c.relkind = 'r' AND c.relreplident <> 'f' AND NOT EXISTS (
	SELECT FROM pg_catalog.pg_index i WHERE i.indrelid = c.oid AND i.indisvalid AND i.indimmediate
		AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END))`

// summariesQuery counts the tables that hold rows, so each partition counts and its parent does not.
const summariesQuery = `
SELECT p.pubname, p.puballtables,
	array_remove(ARRAY[CASE WHEN p.pubinsert THEN 'insert' END, CASE WHEN p.pubupdate THEN 'update' END,
		CASE WHEN p.pubdelete THEN 'delete' END, CASE WHEN p.pubtruncate THEN 'truncate' END], NULL),
	COALESCE(tables, 0), CASE WHEN (p.pubupdate OR p.pubdelete) AND lacking IS NOT NULL THEN lacking ELSE '{}' END
FROM pg_catalog.pg_publication p LEFT JOIN (
	SELECT publication, count(*) FILTER (WHERE c.relkind = 'r'),
		array_agg(format('%I.%I', n.nspname, c.relname) ORDER BY n.nspname, c.relname) FILTER (WHERE ` + LacksIdentitySQL + `)
	FROM published JOIN pg_catalog.pg_class c ON c.oid = id JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace GROUP BY 1
) summed(publication, tables, lacking) ON publication = p.oid
WHERE $1 IN ('', p.pubname::text) ORDER BY 1`

// ReadPublicationSummaries reads the one named, or all.
func ReadPublicationSummaries(ctx context.Context, conn *pgx.Conn, server Server, name string) ([]PublicationSummary, error) {
	return Collect[PublicationSummary](ctx, conn, "WITH RECURSIVE "+PublishedTablesSQL(server)+summariesQuery, name)
}

// Collect scans each row of a query into the fields of a T, in their order.
func Collect[T any](ctx context.Context, conn *pgx.Conn, query string, args ...any) ([]T, error) {
	rows, _ := conn.Query(ctx, query, args...) // the rows carry the error
	values, err := pgx.CollectRows(rows, pgx.RowToStructByPos[T])
	return values, sqldb.Classify(err)
}
