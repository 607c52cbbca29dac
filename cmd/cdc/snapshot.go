package main

import (
	"context"

	"github.com/urfave/cli/v2"

	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/mirror"
	"cdc/internal/sqldb"
	"cdc/listen"
	"cdc/poll"
)

func snapshotCommand() *cli.Command {
	var options mirror.SnapshotOptions
	return &cli.Command{
		Name:  "snapshot",
		Usage: "have a capture copy tables again, beside its stream",
		Description: `Leaves a request in the capture. One that is running starts on it within a
second or so, and one that is stopped at its next run. The other tables go on
following meanwhile.

  cdc snapshot -c shop --table orders`,
		Flags: []cli.Flag{
			captureFlag(&options.Capture), dirFlag(&options.Dir), dsnFlag(&options.DSN),
			&cli.StringSliceFlag{Name: "table", Usage: "copy `TABLE` again; repeat for more", KeepSpace: true},
			switchFlag("all-tables", "copy every table of the capture again", &options.AllTables),
		},
		Action: func(c *cli.Context) error {
			options.Tables = withoutEmpty(c.StringSlice("table"))
			if options.AllTables == (len(options.Tables) > 0) {
				return fault.New(fault.Usage, "snapshot needs either --table or --all-tables").Hint("cdc snapshot --help")
			}
			return mirror.Snapshot(c.Context, options, capturedTables)
		},
	}
}

func capturedTables(ctx context.Context, c *capture.Capture, dsn sqldb.DSN) ([]capture.Covered, error) {
	if c.Config.Command == capture.Poll {
		return poll.Covered(ctx, c, dsn)
	}
	return listen.Covered(ctx, c, dsn)
}
