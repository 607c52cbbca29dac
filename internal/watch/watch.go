// Package watch prints a database's changes from now on, and stores nothing.
//
// PostgreSQL refuses updates and deletes on a table that has them published and has no replica identity, and a table can lose
// its key at any moment. So no publication of updates is safe to make unasked, let alone to leave behind after a kill -9.
// watch reads with the test_decoding plugin instead, which needs none (postgres.go). On a server without that plugin it
// publishes only inserts and truncates, and sees the rest through the publications that are there (publication.go).
package watch

import (
	"context"
	"io"

	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// Options are the flags of cdc watch.
type Options struct {
	DSN, Driver string
	Tables      []string // as typed; empty for all
	Diff        bool     // print for people, and not as rows
	Limit       int      // zero for none
}

// Run prints changes until ctx ends, the limit is reached or the connection is lost.
func Run(ctx context.Context, output io.Writer, options Options) error {
	dsn, err := sqldb.ParseDSN(options.Driver, options.DSN)
	if err != nil {
		return err
	}
	switch dsn.Driver {
	case sqldb.Postgres:
		return watchPostgres(ctx, output, dsn, options)
	case sqldb.MySQL:
		return watchMySQL(ctx, output, dsn, options)
	}
	return fault.New(fault.Usage, "%s has no log of changes to watch", dsn.Driver.Title()).Hint("poll its tables, with --format diff: cdc poll --help")
}

// announce is always shown, since it is how a person or a script knows that no later change will be missed.
func announce(what string) { console.Note("watching " + what) }
