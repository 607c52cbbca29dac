package inspect

import (
	"cmp"
	"context"

	"cdc/internal/console"
	"cdc/internal/sqldb"
)

type mysqlEngine struct{}

func (mysqlEngine) check(dsn sqldb.DSN, opts Options) error { return refuseSlots(dsn, opts) }

func (mysqlEngine) tableTitle(table tableReport) string { return table.Schema + "." + table.Name }

func (mysqlEngine) examine(_ context.Context, found *inspection, _ *sqldb.DB, _ Options) error {
	found.Hidden = append(found.Hidden, problem{Message: "MySQL lists only the tables on which this user has a privilege", Hints: []string{}})
	return nil
}

func (mysqlEngine) printServer(page *console.Page, found *inspection) {
	page.Heading("MySQL database " + cmp.Or(found.Database, "server"))
}
