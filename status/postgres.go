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

func (found *inspection) addPostgres(ctx context.Context, dsn sqldb.DSN, opts InspectOptions) error {
	conn, server, err := connectForCatalog(ctx, dsn)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	faults := server.Faults()
	found.Server = &serverReport{
		Version: fmt.Sprintf("%d.%d", server.Major(), server.Version%10000), Role: server.Role, Ready: len(faults) == 0,
		Standby: server.InRecovery, WalLevel: server.WalLevel, WalPosition: server.FlushLSN.String(),
		FreeSenders: server.FreeSenders, MaxSenders: server.MaxSenders, FreeSlots: server.FreeSlots, MaxSlots: server.MaxSlots,
	}
	if server.MaxSlotWalBytes >= 0 {
		found.Server.MaxSlotWalBytes = &server.MaxSlotWalBytes
	}
	if found.Publications, err = readPublications(ctx, conn, server, opts.Publication); err != nil {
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
func connectForCatalog(ctx context.Context, dsn sqldb.DSN) (*pgx.Conn, pg.Server, error) {
	config, err := dsn.PostgresConfig()
	if err != nil {
		return nil, pg.Server{}, err
	}
	config.RuntimeParams["jit"] = "off"
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, pg.Server{}, sqldb.Classify(err)
	}
	server, err := pg.ReadServer(ctx, conn)
	if err != nil {
		_ = conn.Close(ctx)
	}
	return conn, server, err
}

// collect scans each row of a query into the fields of a T, in their order.
func collect[T any](ctx context.Context, conn *pgx.Conn, query string, args ...any) ([]T, error) {
	rows, _ := conn.Query(ctx, query, args...) // the rows carry the error
	values, err := pgx.CollectRows(rows, pgx.RowToStructByPos[T])
	return values, sqldb.Classify(err)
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
