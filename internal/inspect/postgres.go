package inspect

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/setup"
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

type postgresEngine struct{}

func (postgresEngine) check(_ sqldb.DSN, opts Options) error {
	streams := opts.Slot+opts.Publication != ""
	switch {
	case !opts.SQL:
		return nil
	case len(opts.Tables) == 0:
		return sqlUsage("--sql needs at least one --table")
	case streams == (opts.Cursor != ""):
		return sqlUsage("--sql needs either --slot and --publication, or --cursor")
	case streams && (opts.Slot == "" || opts.Publication == ""):
		return sqlUsage("--sql needs both --slot and --publication")
	}
	return nil
}

func (postgresEngine) tableTitle(table tableReport) string { return table.Schema + "." + table.Name }

func (postgresEngine) examine(ctx context.Context, found *inspection, db *sqldb.DB, opts Options) error {
	conn, err := db.DSN().ConnectPostgresOrStandby(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	server, err := pg.ReadServer(ctx, conn)
	if err != nil {
		return err
	}
	faults := append(server.Faults(), fault.Split(pg.ProbePgoutput(ctx, conn, server))...)
	found.Server = &serverReport{
		Version: fmt.Sprintf("%d.%d", server.Major(), server.Version%10000), Role: server.Role, Ready: len(faults) == 0,
		Standby: server.InRecovery, WalLevel: server.WalLevel, WalPosition: server.FlushLSN.String(),
		FreeSenders: server.FreeSenders, MaxSenders: server.MaxSenders, FreeSlots: server.FreeSlots, MaxSlots: server.MaxSlots,
	}
	if server.MaxSlotWalBytes >= 0 {
		found.Server.MaxSlotWalBytes = &server.MaxSlotWalBytes
	}
	if found.Publications, err = pg.ReadPublicationSummaries(ctx, conn, server, opts.Publication); err != nil {
		return err
	}
	if opts.Publication != "" && len(found.Publications) == 0 {
		return pg.MissingPublication(opts.Publication)
	}
	if err := found.addSlots(ctx, conn, db.DSN(), server, opts); err != nil {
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
	for _, err := range slices.Concat(faults, fault.Split(server.NoFreeSlot()), server.Cautions()) {
		found.Problems = append(found.Problems, problemOf(err))
	}
	return found.addUnreadable(ctx, conn, server)
}

// addUnreadable names the reported tables that the role can see in the catalog but not select from.
func (found *inspection) addUnreadable(ctx context.Context, conn *pgx.Conn, server pg.Server) error {
	type tableName struct{ Schema, Name string }
	denied, err := pg.Collect[tableName](ctx, conn, `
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
			role := setup.QuoteVisibly(server.Role)
			hints = []string{fmt.Sprintf("GRANT USAGE ON SCHEMA %s TO %s; GRANT SELECT ON %s TO %s;",
				setup.QuoteVisibly(table.Schema), role, setup.QuoteVisibly(table.Schema, table.Name), role)}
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
