package status

import (
	"context"
	"io"

	"cdc/internal/inspect"
)

// InspectOptions say which database Inspect looks at, and what it prints.
type InspectOptions struct {
	DSN, Driver string
	Format      string   // text or json
	Tables      []string // only these; each is name or schema.name
	Schema      string   // only tables in this schema

	SQL               bool   // print set-up SQL for Tables in place of the report
	Slot, Publication string // with SQL, set these up for listen; without it, report only on these
	Cursor            string // with SQL, set this column up for poll
}

// Inspect is cdc inspect: it reports on a database, or prints the SQL that sets it up for capture.
func Inspect(ctx context.Context, out io.Writer, opts InspectOptions) error {
	return inspect.Run(ctx, out, inspect.Options{
		DSN: opts.DSN, Driver: opts.Driver, Format: opts.Format, Tables: opts.Tables, Schema: opts.Schema,
		SQL: opts.SQL, Slot: opts.Slot, Publication: opts.Publication, Cursor: opts.Cursor,
	})
}
