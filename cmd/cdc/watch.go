package main

import (
	"context"
	"os"

	"github.com/urfave/cli/v2"

	"cdc/internal/console"
	"cdc/internal/watch"
)

func watchCommand() *cli.Command {
	var options watch.Options
	var form string
	formatFlag := choiceFlag("format", "print as `FORMAT`: diff (for people) or rows (an event a line, as JSON)", &form, "diff", "rows")
	formatFlag.DefaultText = "diff on a terminal, else rows"
	return &cli.Command{
		Name:  "watch",
		Usage: "print a database's changes as they happen, and store nothing",
		Description: `Is tail -f for PostgreSQL, MySQL and MariaDB. It needs no capture, slot or
publication, leaves nothing behind, and never makes a write fail. What happens
while it is not running is not shown; to lose nothing, use cdc listen.

  cdc watch --dsn postgres://me@db/shop
  cdc watch --dsn mysql://me@db/shop --table orders --table users
  cdc watch --dsn postgres://me@db/shop --table orders --limit 10 | jq .After`,
		Flags: []cli.Flag{
			dsnFlag(&options.DSN),
			driverFlag(&options.Driver),
			&cli.StringSliceFlag{Name: "table", Usage: "only the table `NAME` or schema.name; repeat for more", KeepSpace: true},
			formatFlag,
			countFlag("limit", "stop after `N` changes", &options.Limit, 1),
		},
		Action: func(c *cli.Context) error {
			options.Tables = withoutEmpty(c.StringSlice("table"))
			options.Diff = form == "diff" || form == "" && console.IsTerminal(os.Stdout)
			return untilInterrupted(c, true, func(ctx context.Context) error { return watch.Run(ctx, os.Stdout, options) })
		},
	}
}
