// Package inspect reports what a database offers to a capture: its tables and their cursors, whether its log can be read,
// and why its slots hold WAL.
package inspect

import (
	"context"
	"io"

	"cdc/codec"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/setup"
	"cdc/internal/sqldb"
)

// Options say which database Run looks at, and what it prints.
type Options struct {
	DSN, Driver string
	Dir         string   // of the captures, to tell which of them reads a slot
	Format      string   // text or json
	Tables      []string // only these; each is name or schema.name
	Schema      string   // only tables in this schema

	SQL               bool   // print set-up SQL for Tables in place of the report
	Slot, Publication string // with SQL, set these up for listen; without it, report only on these
	Cursor            string // with SQL, set this column up for poll

	CheckSource func(codec.Source) error // may be nil
}

// inspection is what a database offers. Its JSON form is described in docs/inspect.md.
type inspection struct {
	SourceType   string
	SourceID     string `json:"SourceId"`
	Database     string
	Problems     []problem
	Hidden       []problem     // what this role cannot see
	Server       *serverReport // PostgreSQL's
	Binlog       *binlogReport // MySQL's and MariaDB's
	Slots        []slotReport
	Publications []pg.PublicationSummary
	Tables       []tableReport
}

// problem is something wrong, and the ways to mend it.
type problem struct {
	Message string
	Hints   []string
}

func problemOf(err error) problem {
	return problem{Message: err.Error(), Hints: fault.HintsOf(err)}
}

// engine is the part of a report that depends on the kind of database.
type engine interface {
	// check refuses options that mean nothing for this engine.
	check(dsn sqldb.DSN, opts Options) error
	// examine adds what concerns the server to a report that has its tables.
	examine(ctx context.Context, found *inspection, db *sqldb.DB, opts Options) error
	printServer(page *console.Page, found *inspection)
	// tableTitle is a table's name in the report for people.
	tableTitle(table tableReport) string
}

var engines = map[sqldb.Driver]engine{sqldb.Postgres: postgresEngine{}, sqldb.MySQL: mysqlEngine{}, sqldb.SQLite: sqliteEngine{}}

// Run reports on a database, or prints the SQL that sets it up for capture. It changes nothing there.
func Run(ctx context.Context, out io.Writer, opts Options) error {
	if err := opts.check(); err != nil {
		return err
	}
	dsn, err := sqldb.ParseDSN(opts.Driver, opts.DSN)
	if err != nil {
		return err
	}
	kind := engines[dsn.Driver]
	if err := kind.check(dsn, opts); err != nil {
		return err
	}
	db, err := dsn.OpenSource(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	source, err := db.Identity(ctx)
	if err == nil && opts.CheckSource != nil {
		err = opts.CheckSource(source)
	}
	if err != nil {
		return err
	}
	tables, err := chooseTables(ctx, db, opts)
	if err != nil {
		return err
	}
	if opts.SQL {
		return setup.WriteScript(ctx, out, db, tables, setup.ScriptOptions{Cursor: opts.Cursor, Slot: opts.Slot, Publication: opts.Publication})
	}

	found := inspection{
		SourceType: source.Type, SourceID: source.ID, Database: source.Database, Tables: reportTables(dsn, tables),
		Problems: []problem{}, Hidden: []problem{}, Slots: []slotReport{}, Publications: []pg.PublicationSummary{},
	}
	if err := kind.examine(ctx, &found, db, opts); err != nil {
		return err
	}
	if opts.Format == "json" {
		return console.WriteJSONLine(out, found)
	}
	page := console.NewPage(out)
	found.print(page, kind)
	return page.Flush()
}

func (o Options) check() error {
	switch {
	case !o.SQL && o.Cursor != "":
		return sqlUsage("--cursor needs --sql")
	case o.SQL && o.Format == "json":
		return sqlUsage("--sql prints SQL, and cannot print it as JSON")
	case o.Cursor != "" && len(o.Tables) == 0:
		return sqlUsage("--sql needs at least one --table")
	}
	return nil
}

func sqlUsage(message string) error {
	return fault.New(fault.Usage, "%s", message).
		Hint("for listen on PostgreSQL: cdc inspect --sql --table orders --slot shop --publication shop").
		Hint("for poll: cdc inspect --sql --table orders --cursor updated_at")
}

// refuseSlots is check for an engine that has none.
func refuseSlots(dsn sqldb.DSN, opts Options) error {
	if opts.Slot+opts.Publication == "" {
		return nil
	}
	return fault.New(fault.Usage, "only PostgreSQL has slots and publications, and this is %s", dsn.Driver.Title()).
		Hint("to see how it can be captured: %s", setup.Command("inspect", dsn))
}
