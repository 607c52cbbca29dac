package inspect

import (
	"context"
	"slices"
	"strings"

	"cdc/internal/fault"
	"cdc/internal/setup"
	"cdc/internal/sqldb"
)

// tableReport says how a table can be polled.
type tableReport struct {
	Schema, Name  string
	View          bool
	EstimatedRows *int64
	Key           []string // the primary key, else a unique key without nulls
	Cursors       []string // best first
	Command       *string  // null without a key
}

// chooseTables returns the tables that the options name, or all.
func chooseTables(ctx context.Context, db *sqldb.DB, opts Options) ([]*sqldb.Table, error) {
	if len(opts.Tables) > 0 {
		return db.FindTables(ctx, opts.Schema, opts.Tables)
	}
	tables, err := db.Tables(ctx)
	if err != nil || opts.Schema == "" {
		return tables, err
	}
	tables = slices.DeleteFunc(tables, func(table *sqldb.Table) bool { return !strings.EqualFold(table.Schema, opts.Schema) })
	if len(tables) == 0 {
		return nil, fault.New(fault.Usage, "there is no table in schema %s", opts.Schema).Hint("%s", setup.Command("inspect", db.DSN()))
	}
	return tables, nil
}

func reportTables(dsn sqldb.DSN, tables []*sqldb.Table) []tableReport {
	commands := setup.NewPollCommands(dsn, tables)
	reports := make([]tableReport, len(tables))
	for i, table := range tables {
		report := tableReport{Schema: table.Schema, Name: table.Name, View: table.View, Key: append([]string{}, table.PagingKey()...), Cursors: []string{}}
		if table.Rows >= 0 && !table.View {
			report.EstimatedRows = &table.Rows
		}
		for _, column := range dsn.Driver.Cursors(table) {
			report.Cursors = append(report.Cursors, column.Name)
		}
		if len(report.Key) > 0 {
			report.Command = new(commands.For(table, cursorFlags(dsn.Driver.GuessCursor(table))...))
		}
		reports[i] = report
	}
	return reports
}

// cursorFlags adds a reconcile wherever the cursor alone would miss updates.
func cursorFlags(cursor *sqldb.Column, fit sqldb.CursorFit) []string {
	switch fit {
	case sqldb.NoCursor:
		return []string{"--cursor", "none", "--reconcile", "1m"}
	case sqldb.InsertsOnly:
		return []string{"--cursor", cursor.Name, "--reconcile", "10m"}
	default:
		return []string{"--cursor", cursor.Name}
	}
}
