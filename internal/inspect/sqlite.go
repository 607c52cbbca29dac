package inspect

import (
	"context"

	"cdc/internal/console"
	"cdc/internal/sqldb"
)

type sqliteEngine struct{}

func (sqliteEngine) check(dsn sqldb.DSN, opts Options) error { return refuseSlots(dsn, opts) }

func (sqliteEngine) examine(context.Context, *inspection, *sqldb.DB, Options) error { return nil }

func (sqliteEngine) printServer(page *console.Page, found *inspection) {
	page.Heading("SQLite database " + found.Database)
}

func (sqliteEngine) tableTitle(table tableReport) string { return table.Name }
