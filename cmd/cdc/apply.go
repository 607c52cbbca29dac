package main

import (
	"os"

	"github.com/urfave/cli/v2"

	"cdc/internal/apply"
)

func applyCommand() *cli.Command {
	var opts apply.Options
	return &cli.Command{
		Name:  "apply",
		Usage: "keep tables in PostgreSQL, MySQL or SQLite equal to their source",
		Description: `Reads batches on standard input, writes each in one transaction, and prints its
receipt once that is durable. The table cdc_progress records what was applied,
so a replay changes nothing. Rows that the capture has delivered before, or
never copied, come only with cdc snapshot.

  cdc listen --dsn postgres://app@db/shop -c copy --setup --mirror | cdc apply --to file:copy.db --create | cdc ack`,
		Flags: []cli.Flag{
			destinationFlag("write to the database at `DSN`", &opts.To),
			driverFlag(&opts.Driver),
			switchFlag("create", "make missing schemas, tables and columns, and follow schema events; only what cdc has made is ever dropped", &opts.Create),
			&cli.StringSliceFlag{Name: "map", Usage: "rename a table or a schema by `FROM=TO`, such as public.orders=sales or public=archive; repeat for more"},
			retryForFlag(&opts.RetryFor),
			maxLineFlag(&opts.MaxLine),
		},
		Action: func(c *cli.Context) error {
			opts.Map = c.StringSlice("map")
			return apply.Run(c.Context, os.Stdin, os.Stdout, opts)
		},
	}
}
