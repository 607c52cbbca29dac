package main

import (
	"os"

	"github.com/urfave/cli/v2"

	"cdc/internal/inspect"
)

func inspectCommand() *cli.Command {
	opts := inspect.Options{Format: "text"}
	var name string
	return &cli.Command{
		Name:      "inspect",
		Usage:     "show what a database offers, and why its slots hold WAL",
		ArgsUsage: "[TABLE...]",
		Description: `Reports what is wrong first, then whether the server is ready for listen, with
PostgreSQL's slots and publications, and on every engine the tables with their
keys, cursors and the command that polls them. With --sql it prints set-up SQL
instead. It never changes the database.

  cdc inspect --dsn postgres://app@db/shop
  cdc inspect -c orders
  cdc inspect --dsn app.db --sql --table users --cursor updated_at | sqlite3 app.db
  cdc inspect --dsn mysql://cdc@db/shop --sql
  cdc inspect --dsn postgres://app@db/shop --sql --table orders --slot shop --publication shop > setup.sql`,
		Flags: []cli.Flag{
			dsnFlag(&opts.DSN),
			driverFlag(&opts.Driver),
			borrowFlag("look at the source of the capture `NAME`, and at its slot or table", &name),
			dirFlag(&opts.Dir),
			choiceFlag("format", "print the report as `FORMAT`: text or json", &opts.Format, "text", "json"),
			&cli.StringSliceFlag{Name: "table", Usage: "only the table `NAME` or schema.name; repeat for more", KeepSpace: true},
			&cli.StringFlag{Name: "schema", Usage: "only tables in the schema `NAME`", Destination: &opts.Schema},
			switchFlag("sql", "print the SQL that sets the tables up, and run none of it", &opts.SQL),
			&cli.StringFlag{Name: "slot", Usage: "only the slot `NAME`; with --sql, set it up for listen", Destination: &opts.Slot},
			&cli.StringFlag{Name: "publication", Usage: "only the publication `NAME`; with --sql, set it up for listen", Destination: &opts.Publication},
			&cli.StringFlag{Name: "cursor", Usage: "with --sql, set `COLUMN` up for poll", Destination: &opts.Cursor},
		},
		Action: func(c *cli.Context) error {
			opts.Tables = append(c.StringSlice("table"), c.Args().Slice()...)
			if c.IsSet("capture") {
				if err := borrowForInspect(&opts, name); err != nil {
					return err
				}
			}
			return inspect.Run(c.Context, os.Stdout, opts)
		},
	}
}
