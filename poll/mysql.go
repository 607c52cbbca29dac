package poll

import (
	"context"
	"errors"
	"slices"
	"strings"

	mysqldriver "github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/fault"
	"cdc/internal/scan"
	"cdc/internal/sqldb"
	"cdc/poll/internal/window"
)

type mysql struct{ session *scan.Session }

func (*mysql) traits() traits { return traits{countsForWriters: true} }

func (m *mysql) start(ctx context.Context, many bool) error {
	if !many {
		return nil
	}
	return m.session.Exec(ctx, "SET lock_wait_timeout = 1")
}

func (m *mysql) allTables(ctx context.Context) ([]*sqldb.Table, []sqldb.Name, error) {
	tables, err := m.session.DB.Tables(ctx)
	var unreadable []sqldb.Name
	tables = slices.DeleteFunc(tables, func(table *sqldb.Table) bool {
		// The server lists a table that it cannot open, such as a damaged one, and leaves out its columns.
		if !table.View && len(table.Columns) == 0 {
			unreadable = append(unreadable, nameOf(table))
		}
		return table.View || len(table.Columns) == 0
	})
	return tables, unreadable, err
}

// hides tries the table, since the catalog lists only those on which the user has some right.
func (m *mysql) hides(ctx context.Context, name sqldb.Name) (bool, error) {
	const accessDenied = 1142
	err := m.session.Exec(ctx, "SELECT 1 FROM "+sqldb.MySQL.Quote(name.Schema, name.Table)+" LIMIT 0")
	if server, ok := errors.AsType[*mysqldriver.MySQLError](err); ok {
		return server.Number == accessDenied, nil
	}
	return false, err
}

func (*mysql) examine(context.Context, []*look) error { return nil }

func (*mysql) examineAgain(context.Context, *look) error { return nil }

func (*mysql) changeMark(context.Context) (string, error) { return "", nil }

func (*mysql) expectedRows(_ context.Context, table *scan.Table) int64 {
	return max(table.Described.Rows, 0)
}

func (m *mysql) ceiling(ctx context.Context, table *scan.Table, clock *clock, highest []byte, reached []scan.Position) (ceiling []byte, err error) {
	cursor := table.ByCursor[0].Column
	if !cursor.IsTime() {
		return nil, nil
	}
	now := "NOW(6)"
	if cursor.BaseID != pgtype.TimestamptzOID {
		now = "COALESCE(CONVERT_TZ(NOW(6), '+00:00', @@global.time_zone), NOW(6))"
		if !cursor.OnUpdate { // the zone of the stamps is unknown, and the earlier clock is the safe one
			now = "LEAST(NOW(6), " + now + ")"
		}
	}
	if cursor.BaseID == pgtype.DateOID {
		now = "DATE(" + now + ") - INTERVAL 1 DAY"
	}
	if ceiling = clock.recall(now, table, highest, reached); ceiling != nil {
		return ceiling, nil
	}
	if err := m.session.QueryRow(ctx, "SELECT "+now, &ceiling); err != nil {
		return nil, err
	}
	ceiling = scan.AppendMySQL(nil, cursor, ceiling)
	clock.note(now, ceiling)
	return ceiling, nil
}

// writers cannot see other sessions with SELECT alone, but a dirty read counts the rows that they have yet to commit.
// Rows only leave an old range, so a count that grows in between shows some.
func (m *mysql) writers(ctx context.Context, table *scan.Table, q scan.Query) ([]window.Writer, error) {
	committed, err := table.Count(ctx, q)
	if err != nil {
		return nil, err
	}
	if err := m.session.Exec(ctx, "SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED"); err != nil {
		return nil, err
	}
	dirty, err := table.Count(ctx, q)
	if restoring := m.session.Exec(ctx, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"); restoring != nil {
		m.session.Close() // no row may ever be delivered from a dirty read
		return nil, fault.Transient("%w", restoring)
	}
	if err != nil || dirty <= committed {
		return nil, err
	}
	return []window.Writer{{ID: "uncommitted", Application: "a session with uncommitted rows"}}, nil
}

func (*mysql) showCursor(value []byte) string { return string(value) }

func (m *mysql) grant(ctx context.Context, table *scan.Table) string {
	var account string
	err := m.session.QueryRow(ctx, "SELECT CURRENT_USER", &account)
	at := strings.LastIndex(account, "@")
	if err != nil || at < 0 {
		return ""
	}
	return "GRANT SELECT ON " + table.Name + " TO " + sqldb.MySQL.Literal(account[:at]) + "@" + sqldb.MySQL.Literal(account[at+1:]) + ";"
}
