package setup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"cdc/internal/pg"
)

// ALTER PUBLICATION locks each table that it names against migrations and VACUUM, but never against reads or writes,
// neither while it holds the lock nor while it waits for it.
const (
	// briefWait keeps a busy table from holding up the stream. The next look tries again.
	briefWait = 20 * time.Millisecond
	// firmWait is longer than the usual deadlock_timeout, after which the server makes autovacuum give way.
	firmWait = 1500 * time.Millisecond
	// tablesAtOnce bounds the locks of one transaction: the server's lock table is shared with the application.
	tablesAtOnce = 50
)

// errChanged means that a table is no longer as it was read.
var errChanged = errors.New("the table has just changed")

// alterSQL adds or drops tables. ONLY keeps out the children by inheritance, each of which is judged on its own.
func (p publicationState) alterSQL(verb string, tables []*candidate) string {
	names := make([]string, len(tables))
	for i, table := range tables {
		names[i] = "ONLY " + table.quoted()
	}
	return "ALTER PUBLICATION " + p.quoted() + " " + verb + " TABLE " + strings.Join(names, ", ") + ";"
}

// addTables returns the tables that it could not add just now, because they are locked or have changed.
func addTables(ctx context.Context, conn *pgx.Conn, publication publicationState, tables []*candidate, wait time.Duration) ([]*candidate, error) {
	return inGroups(tables, func(group []*candidate) error {
		return withLockWait(ctx, conn, wait, func(ctx context.Context, tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, publication.alterSQL("ADD", group)); err != nil {
				return err
			}
			return checkUnchanged(ctx, tx, group)
		})
	})
}

// checkUnchanged looks again under the lock, since a migration that we waited for may have dropped a key or swapped a name.
func checkUnchanged(ctx context.Context, tx pgx.Tx, tables []*candidate) error {
	var oids []uint32
	var names, identities []string
	for _, table := range tables {
		oids, names, identities = append(oids, table.OID), append(names, table.Schema+"."+table.Name), append(identities, table.Identity)
	}
	const query = `
SELECT count(*) FROM unnest($1::oid[], $2::text[], $3::text[]) seen(id, name, identity)
JOIN pg_catalog.pg_class c ON c.oid = seen.id JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname || '.' || c.relname = seen.name AND c.relreplident::text = seen.identity AND NOT ` + pg.LacksIdentitySQL + `
	AND (c.relkind = 'r' OR EXISTS (SELECT FROM pg_catalog.pg_index WHERE indrelid = c.oid AND indisprimary))`
	var unchanged int
	if err := tx.QueryRow(ctx, query, oids, names, identities).Scan(&unchanged); err != nil {
		return err
	}
	if unchanged != len(tables) {
		return errChanged
	}
	return nil
}

// removeTables is addTables the other way. It always waits firmly, since the application's updates may be failing.
func removeTables(ctx context.Context, conn *pgx.Conn, publication publicationState, tables []*candidate) ([]*candidate, error) {
	return inGroups(tables, func(group []*candidate) error {
		return withLockWait(ctx, conn, firmWait, func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Exec(ctx, publication.alterSQL("DROP", group))
			return err
		})
	})
}

// inGroups alters many tables at a time, and one at a time where a group meets an obstacle.
func inGroups(tables []*candidate, alter func([]*candidate) error) (postponed []*candidate, err error) {
	for group := range slices.Chunk(tables, tablesAtOnce) {
		switch err := alter(group); {
		case err == nil:
		case !worthAnotherLook(err):
			return nil, err
		case len(group) == 1:
			postponed = append(postponed, group...)
		default:
			for _, table := range group {
				more, err := inGroups([]*candidate{table}, alter)
				if err != nil {
					return nil, err
				}
				postponed = append(postponed, more...)
			}
		}
	}
	return postponed, nil
}

// worthAnotherLook holds where someone else had the table, or changed it after we read the catalog.
func worthAnotherLook(err error) bool {
	return errors.Is(err, errChanged) || slices.Contains([]string{
		pg.LockNotAvailable, pg.Deadlock, pg.UndefinedTable, pg.UndefinedSchema, pg.UndefinedObject, pg.DuplicateObject, pg.InvalidParameter,
	}, pg.Code(err))
}

func withLockWait(ctx context.Context, conn *pgx.Conn, wait time.Duration, work func(context.Context, pgx.Tx) error) error {
	return pg.Ask(ctx, func(ctx context.Context) error {
		begin := fmt.Sprintf("BEGIN READ WRITE; SET LOCAL lock_timeout = %d", wait.Milliseconds())
		return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: begin}, func(tx pgx.Tx) error { return work(ctx, tx) })
	})
}
