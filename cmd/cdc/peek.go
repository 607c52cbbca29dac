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
	var name, dir, form string
	return &cli.Command{
		Name:  "peek",
		Usage: "print what waits in any logical slot, without moving it",
		Description: `Reads a temporary copy of the slot, whatever its plugin and even while another
program reads it. That needs a free slot, and a publication that is older than
the WAL to be read.

  cdc peek --dsn postgres://app@db/shop --slot orders --summary
  cdc peek --dsn postgres://app@db/shop --slot orders --limit 10 | jq .After
  cdc peek -c orders --table customers --format diff`,
		Flags: []cli.Flag{
			dsnFlag(&options.DSN),
			&cli.StringFlag{Name: "slot", Usage: "look into the slot `NAME`", Destination: &options.Slot},
			borrowFlag("look into the slot of the capture `NAME`", &name),
			dirFlag(&dir),
			&cli.StringSliceFlag{Name: "publication", Usage: "decode through publication `NAME`; repeat for more", DefaultText: "all"},
			&cli.StringSliceFlag{Name: "table", Usage: "only the table `NAME` or schema.name; repeat for more", KeepSpace: true},
			countFlag("limit", "stop after `N` events", &options.Limit, 1),
			switchFlag("follow", "go on with new changes; without --slot, show only those", &options.Follow),
			switchFlag("summary", "show what fills the slot instead of its events", &options.Summary),
			sizeFlag("max-wal", "sum up at most `SIZE` of WAL", &options.MaxWAL),
			choiceFlag("format", "print as `FORMAT`: rows or diff for events; table or json for --summary", &form, "rows", "diff", "table", "json"),
		},
		Action: func(c *cli.Context) error {
			options.Publications, options.Tables = withoutEmpty(c.StringSlice("publication")), withoutEmpty(c.StringSlice("table"))
			options.JSON, options.Diff = form == "json", form == "diff"
			if c.IsSet("capture") {
				if err := borrowForPeek(&options, dir, name); err != nil {
					return err
				}
			}
			switch {
			case options.Slot == "" && (!options.Follow || options.Summary):
				return fault.New(fault.Usage, "peek needs --slot or -c, or --follow for new changes").Hint("to list the slots: cdc inspect")
			case options.Summary && (options.Follow || options.Limit != 0 || form == "rows" || options.Diff):
				return fault.New(fault.Usage, "--summary cannot go with --follow, --limit, or --format rows or diff")
			case options.Summary && len(options.Tables) > 0:
				return fault.New(fault.Usage, "--summary cannot go with --table: it shares out the slot's WAL among all tables, and has lines for each").Hint("leave out --table")
			case !options.Summary && (c.IsSet("max-wal") || form == "table"):
				return fault.New(fault.Usage, "--max-wal and --format table need --summary")
			}
			return untilInterrupted(c, options.Follow, func(ctx context.Context) error { return peek.Run(ctx, os.Stdout, options) })
		},
	}
}

// untilInterrupted runs a command that only looks, until a signal comes or its reader goes. For one that follows, a signal is the usual end.
func untilInterrupted(c *cli.Context, follows bool, run func(context.Context) error) error {
	ctx, cancel := console.UntilPipeCloses(c.Context)
	defer cancel(nil)
	switch err := run(ctx); {
	case !errors.Is(err, context.Canceled):
		return err
	case follows && c.Err() != nil:
		return nil
	}
	return context.Cause(ctx)
}
