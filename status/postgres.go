package status

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
)

// serverReport says whether PostgreSQL is ready for listen.
type serverReport struct {
	Version                 string
	Role                    string
	Ready                   bool
	Standby                 bool
	WalLevel                string
	WalPosition             string
	FreeSenders, MaxSenders int
	FreeSlots, MaxSlots     int
	MaxSlotWalBytes         *int64
}

type publicationReport struct {
	Name                  string
	AllTables             bool
	Operations            []string
	Tables                int64
	TablesWithoutIdentity []string // quoted for SQL
}

func (found *inspection) addPostgres(ctx context.Context, dsn sqldb.DSN, opts InspectOptions) error {
	conn, err := connectForCatalog(ctx, dsn)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	server, err := pg.ReadServer(ctx, conn)
	if err != nil {
		return err
	}
	faults := server.Faults()
	found.Server = &serverReport{
		Version: fmt.Sprintf("%d.%d", server.Major(), server.Version%10000), Role: server.Role, Ready: len(faults) == 0,
		Standby: server.InRecovery, WalLevel: server.WalLevel, WalPosition: server.FlushLSN.String(),
		FreeSenders: server.FreeSenders, MaxSenders: server.MaxSenders, FreeSlots: server.FreeSlots, MaxSlots: server.MaxSlots,
	}
	if server.MaxSlotWalBytes >= 0 {
		found.Server.MaxSlotWalBytes = &server.MaxSlotWalBytes
	}
	if found.Publications, err = readPublications(ctx, conn, opts.Publication); err != nil {
		return err
	}
	if opts.Publication != "" && len(found.Publications) == 0 {
		return pg.MissingPublication(opts.Publication)
	}
	if err := found.addSlots(ctx, conn, dsn, server, opts.Slot); err != nil {
		return err
	}
	for _, publication := range found.Publications {
		if tables := publication.TablesWithoutIdentity; len(tables) > 0 {
			found.Problems = append(found.Problems, problem{
				Message: fmt.Sprintf("publication %s makes the application's updates or deletes fail on tables without a replica identity: %s", publication.Name, abridge(tables)),
				Hints:   []string{"add a primary key, or: ALTER TABLE " + tables[0] + " REPLICA IDENTITY FULL;"},
			})
		}
	}
	for _, err := range append(faults, fault.Split(server.NoFreeSlot())...) {
		found.Problems = append(found.Problems, problemOf(err))
	}
	return found.addUnreadable(ctx, conn, server)
}

// connectForCatalog turns off compilation, which can take longer than any query on the catalog.
func connectForCatalog(ctx context.Context, dsn sqldb.DSN) (*pgx.Conn, error) {
	config, err := dsn.PostgresConfig()
	if err != nil {
		return nil, err
	}
	config.RuntimeParams["jit"] = "off"
	conn, err := pgx.ConnectConfig(ctx, config)
	return conn, sqldb.Classify(err)
}

// collect scans each row of a query into the fields of a T, in their order.
func collect[T any](ctx context.Context, conn *pgx.Conn, query string, args ...any) ([]T, error) {
	rows, _ := conn.Query(ctx, query, args...) // the rows carry the error
	values, err := pgx.CollectRows(rows, pgx.RowToStructByPos[T])
	return values, sqldb.Classify(err)
}

// lacksIdentity holds for a table c on which the server refuses updates and deletes once they are published.
// A deferrable primary key does not count as an identity.
const lacksIdentity = `(c.relkind = 'r' AND c.relreplident <> 'f' AND NOT EXISTS (
	SELECT FROM pg_catalog.pg_index i WHERE i.indrelid = c.oid AND i.indisvalid AND i.indimmediate
		AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END))`

// publicationsQuery finds partitions through pg_inherits, since pg_partition_tree would wait for locks.
const publicationsQuery = `
SELECT p.pubname, p.puballtables,
	array_remove(ARRAY[CASE WHEN p.pubinsert THEN 'insert' END, CASE WHEN p.pubupdate THEN 'update' END,
		CASE WHEN p.pubdelete THEN 'delete' END, CASE WHEN p.pubtruncate THEN 'truncate' END], NULL),
	cardinality(members), ARRAY(
		WITH RECURSIVE published(id) AS (
			SELECT unnest(members)
			UNION SELECT h.inhrelid FROM published JOIN pg_catalog.pg_inherits h ON h.inhparent = id
				JOIN pg_catalog.pg_class part ON part.oid = h.inhrelid AND part.relispartition)
		SELECT format('%I.%I', n.nspname, c.relname)
		FROM published JOIN pg_catalog.pg_class c ON c.oid = id JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
		WHERE (p.pubupdate OR p.pubdelete) AND ` + lacksIdentity + ` ORDER BY 1)
FROM pg_catalog.pg_publication p,
	LATERAL (SELECT COALESCE(array_agg(t.relid), '{}') FROM pg_catalog.pg_get_publication_tables(p.pubname::text) t) m(members)
WHERE $1 IN ('', p.pubname::text) ORDER BY 1`

// readPublications reads the one named, or all.
func readPublications(ctx context.Context, conn *pgx.Conn, name string) ([]publicationReport, error) {
	return collect[publicationReport](ctx, conn, publicationsQuery, name)
}

// addUnreadable names the reported tables that the role can see in the catalog but not select from.
func (found *inspection) addUnreadable(ctx context.Context, conn *pgx.Conn, server pg.Server) error {
	type tableName struct{ Schema, Name string }
	denied, err := collect[tableName](ctx, conn, `
		SELECT n.nspname, c.relname FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT (has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT'))`)
	isDenied := map[tableName]bool{}
	for _, table := range denied {
		isDenied[table] = true
	}
	var names, hints []string
	for _, table := range found.Tables {
		if !isDenied[tableName{table.Schema, table.Name}] {
			continue
		}
		if names = append(names, table.Schema+"."+table.Name); hints == nil {
			role := quoteName(sqldb.Postgres, server.Role)
			hints = []string{fmt.Sprintf("GRANT USAGE ON SCHEMA %s TO %s; GRANT SELECT ON %s TO %s;",
				quoteName(sqldb.Postgres, table.Schema), role, quoteName(sqldb.Postgres, table.Schema, table.Name), role)}
		}
	}
	if names != nil {
		found.Hidden = append(found.Hidden, problem{fmt.Sprintf("role %s cannot read the rows of %s, as poll and --snapshot must", server.Role, abridge(names)), hints})
	}
	return err
}

// abridge lists a few names and counts the rest.
func abridge(names []string) string {
	const shown = 3
	if len(names) > shown {
		names = append(slices.Clone(names[:shown]), fmt.Sprintf("and %d more", len(names)-shown))
	}
	return strings.Join(names, ", ")
}
