package main

import (
	"context"
	"errors"
	"os"

	"github.com/urfave/cli/v2"

	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/peek"
)

func peekCommand() *cli.Command {
	options := peek.Options{MaxWAL: 1 << 30}
	var format string
	return &cli.Command{
		Name:  "peek",
		Usage: "print what waits in any logical slot, without moving it",
		Description: `Reads a temporary copy of the slot, whatever its plugin and even while another
program reads it. That needs a free slot, and a publication that is older than
the WAL to be read.

  cdc peek --dsn postgres://app@db/shop --slot orders --summary
  cdc peek --dsn postgres://app@db/shop --slot orders --limit 10 | jq .After`,
		Flags: []cli.Flag{
			dsnFlag(&options.DSN),
			&cli.StringFlag{Name: "slot", Usage: "look into the slot `NAME`", Destination: &options.Slot},
			&cli.StringSliceFlag{Name: "publication", Usage: "decode through publication `NAME`; repeat for more", DefaultText: "all"},
			countFlag("limit", "stop after `N` events", &options.Limit, 1),
			switchFlag("follow", "go on with new changes; without --slot, show only those", &options.Follow),
			switchFlag("summary", "show what fills the slot instead of its events", &options.Summary),
			sizeFlag("max-wal", "sum up at most `SIZE` of WAL", &options.MaxWAL),
			choiceFlag("format", "print as `FORMAT`: rows for events; table or json for --summary", &format, "rows", "table", "json"),
		},
		Action: func(c *cli.Context) error {
			options.Publications, options.JSON = withoutEmpty(c.StringSlice("publication")), format == "json"
			switch {
			case options.Slot == "" && (!options.Follow || options.Summary):
				return fault.New(fault.Usage, "peek needs --slot, or --follow for new changes").Hint("to list the slots: cdc inspect")
			case options.Summary && (options.Follow || options.Limit != 0 || format == "rows"):
				return fault.New(fault.Usage, "--summary cannot go with --follow, --limit or --format rows")
			case !options.Summary && (c.IsSet("max-wal") || format == "table"):
				return fault.New(fault.Usage, "--max-wal and --format table need --summary")
			}
			ctx, cancel := console.UntilPipeCloses(c.Context)
			defer cancel(nil)
			err := peek.Run(ctx, os.Stdout, options)
			switch {
			case !errors.Is(err, context.Canceled):
				return err
			case options.Follow && c.Err() != nil:
				return nil
			}
			return context.Cause(ctx)
		},
	}
}
