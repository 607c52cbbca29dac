package watch

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/peek"
	"cdc/internal/pg"
	"cdc/internal/setup"
	"cdc/internal/sqldb"
)

// A watch's publication is named after the session that made it: its pid and, since pids are used again, when it began.
// So it is a leftover exactly when that session is gone. Where another role's start is hidden, the pid must do.
const (
	sessionNameSQL = `'` + peek.WatchPrefix + `' || pid || '_' || (extract(epoch FROM backend_start) * 1000000)::int8`
	ownNameQuery   = `SELECT ` + sessionNameSQL + ` FROM pg_catalog.pg_stat_activity WHERE pid = pg_catalog.pg_backend_pid()`
	leftoversQuery = `
SELECT pubname::text FROM pg_catalog.pg_publication
WHERE pubname::text ~ '^` + peek.WatchPrefix + `[0-9]+_[0-9]{16}$' AND pg_catalog.pg_has_role(pubowner, 'USAGE') AND NOT EXISTS (
	SELECT FROM pg_catalog.pg_stat_activity WHERE pubname::text LIKE COALESCE(` + sessionNameSQL + `, '` + peek.WatchPrefix + `' || pid || '\_%'))`

	// usableQuery leaves out what would hide rows or columns, or what the server refuses to read beside watch's own publication.
	usableQuery = `
SELECT pubname::text FROM pg_catalog.pg_publication p
WHERE pubupdate AND pubdelete AND NOT (pubviaroot AND $1::bool)
	AND NOT EXISTS (SELECT FROM pg_catalog.pg_publication_rel r WHERE prpubid = p.oid AND COALESCE(to_jsonb(r)->>'prqual', to_jsonb(r)->>'prattrs') IS NOT NULL)
	AND (to_jsonb(p)->>'pubgencols' IS DISTINCT FROM 's' OR NOT EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attgenerated = 's'))
ORDER BY 1`

	// harmless has the server demand no replica identity.
	harmless = " WITH (publish = 'insert, truncate')"
	// tablesAtOnce bounds the locks of one transaction: the server's lock table is shared with the application.
	tablesAtOnce = 50
)

type named struct{ Name string }

// dropLeftovers removes the publications of watches that were killed. They do no harm, so a failure only warns.
func dropLeftovers(ctx context.Context, session *pg.Session) {
	var left []named
	err := pg.Ask(ctx, func(ctx context.Context) (err error) {
		left, err = pg.Collect[named](ctx, session.Conn, leftoversQuery)
		return err
	})
	for i := 0; i < len(left) && err == nil; i++ {
		err = alter(ctx, session, dropSQL(left[i].Name))
	}
	if err != nil && ctx.Err() == nil {
		console.Warn("could not drop the publications that killed watches have left: " + err.Error())
	}
}

func dropSQL(name string) string { return "DROP PUBLICATION IF EXISTS " + name }

// alter runs DDL whose locks hold up no read or write, and does not queue for long behind a migration.
func alter(ctx context.Context, session *pg.Session, statement string) error {
	return pg.Ask(ctx, func(ctx context.Context) error {
		return pgx.BeginTxFunc(ctx, session.Conn, pgx.TxOptions{BeginQuery: "BEGIN READ WRITE; SET LOCAL lock_timeout = '2s'"}, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, statement)
			return err
		})
	})
}

// dropOwn takes a new session, since an interrupt may have broken the one that made the publication.
func dropOwn(ctx context.Context, dsn sqldb.DSN, name string) {
	ctx = context.WithoutCancel(ctx)
	session, err := pg.Connect(ctx, dsn)
	if err == nil {
		defer session.End()
		err = alter(ctx, session, dropSQL(name))
	}
	if err != nil {
		console.Warn(fmt.Sprintf("publication %s stays until the next cdc watch, and does no harm: %v", name, err))
	}
}

// throughPublications is the way for a server that offers only pgoutput.
func (p *postgres) throughPublications(ctx context.Context, output io.Writer, dsn sqldb.DSN, options Options, filter *peek.TableFilter) error {
	publications, uncovered, err := p.findPublications(ctx, filter)
	if err != nil {
		return err
	}
	if len(uncovered) > 0 || len(publications) == 0 {
		var own string
		if err := pg.Ask(ctx, func(ctx context.Context) error { return p.session.QueryRow(ctx, ownNameQuery).Scan(&own) }); err != nil {
			return err
		}
		defer dropOwn(ctx, dsn, own)
		if err := p.publishInserts(ctx, own, uncovered); err != nil {
			return err
		}
		publications = append(publications, own)
	}
	if len(uncovered) > 0 {
		console.Warn(fmt.Sprintf("%v, and watch never publishes updates or deletes, so it shows none for %s", errNoPlugin, someOf(uncovered)), publishHint)
	}
	if filter == nil {
		console.Warn(errNoPlugin.Error() + ", so changes to tables that are made from now on may not be shown")
	}
	return peek.Run(ctx, output, peek.Options{
		DSN: options.DSN, Publications: publications, Tables: options.Tables, Diff: options.Diff, Limit: options.Limit, Follow: true,
		Ready: func() { announce("database " + p.server.Database) },
	})
}

// findPublications returns the users' publications that serve, and the wanted tables of which none of them sends every change.
func (p *postgres) findPublications(ctx context.Context, filter *peek.TableFilter) (names []string, uncovered []loggedTable, err error) {
	logged, withAncestors, err := listTables(ctx, p.session)
	if err != nil {
		return nil, nil, err
	}
	hasParts := false // if so, a publication could send them under another name
	for i, table := range logged {
		if table.HoldsRows && filter.Names(withAncestors[i]) {
			uncovered, hasParts = append(uncovered, table), hasParts || len(table.Parents) > 0
		}
	}
	covered := map[uint32]bool{}
	err = pg.Ask(ctx, func(ctx context.Context) error {
		usable, err := pg.Collect[named](ctx, p.session.Conn, usableQuery, hasParts)
		for i := 0; i < len(usable) && err == nil; i++ {
			var publication *pg.Publication
			if publication, err = pg.ReadPublication(ctx, p.session.Conn, p.server.Major(), usable[i].Name); publication == nil || len(publication.Withheld) > 0 {
				continue
			}
			names = append(names, usable[i].Name)
			for _, table := range publication.Tables {
				covered[table.OID] = true
			}
		}
		return err
	})
	return names, slices.DeleteFunc(uncovered, func(table loggedTable) bool { return covered[table.OID] }), err
}

// publishInserts takes all tables if the role may, which needs no lock, and else those that are wanted.
func (p *postgres) publishInserts(ctx context.Context, name string, tables []loggedTable) error {
	err := alter(ctx, p.session, "CREATE PUBLICATION "+name+" FOR ALL TABLES"+harmless)
	if pg.Code(err) == pg.InsufficientPrivilege {
		if others := slices.DeleteFunc(slices.Clone(tables), func(table loggedTable) bool { return table.Owned }); len(others) > 0 {
			return fault.New(fault.Usage, "%v, and role %s may not publish %s", errNoPlugin, p.server.Role, someOf(others)).
				Hint("name only its own tables with --table, or ask their owner").Hint("%s", publishHint)
		}
		err = alter(ctx, p.session, "CREATE PUBLICATION "+name+harmless)
		for group := range slices.Chunk(tables, tablesAtOnce) {
			if err == nil {
				err = alter(ctx, p.session, "ALTER PUBLICATION "+name+" ADD TABLE "+listSQL(group))
			}
		}
	}
	if sqldb.FromServer(err) {
		return fmt.Errorf("%v, and watch could not make a publication: %w", errNoPlugin, err)
	}
	return err
}

func listSQL(tables []loggedTable) string {
	names := make([]string, len(tables))
	for i, table := range tables {
		names[i] = "ONLY " + setup.QuoteVisibly(table.Schema, table.Name)
	}
	return strings.Join(names, ", ")
}

// publishHint names no table, since on one without a key it would make the application's updates fail.
const publishHint = "to see every change of tables that have a primary key, and will keep it: CREATE PUBLICATION watched FOR TABLE ..."

func someOf(tables []loggedTable) string {
	first := "table " + tables[0].Schema + "." + tables[0].Name
	if len(tables) == 1 {
		return first
	}
	return fmt.Sprintf("%s and %d more", first, len(tables)-1)
}
