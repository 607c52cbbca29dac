package main

import (
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"cdc/internal/fault"
	"cdc/status"
)

func statusCommand() *cli.Command {
	opts := status.Options{Format: "table"}
	var maxPendingAge time.Duration
	return &cli.Command{
		Name:      "status",
		Usage:     "show what captures are doing, or check their health",
		ArgsUsage: "[NAME]",
		Description: `Shows every capture, or the one named, whether or not it runs, and never blocks
it. With a --max-… flag or --require-running it is a check: each breach is a
line on standard error and the exit status is 8. A figure that cannot be had is
a breach.

  cdc status --require-running --max-pending-age 5m --max-retained-wal 10GiB
  cdc status --format json | jq '{CaptureId, State, Pending: .Capture.BacklogEvents}'`,
		Flags: []cli.Flag{
			captureFlag(&opts.Capture),
			dirFlag(&opts.Dir),
			dsnFlag(&opts.DSN),
			choiceFlag("format", "print as `FORMAT`: table, json or prometheus", &opts.Format, "table", "json", "prometheus"),
			switchFlag("offline", "do not ask the source; show the slot as the latest run saw it", &opts.Offline),
			durationFlag("max-pending-age", "fail if an event has been unacknowledged for over `DURATION`", &maxPendingAge),
			sizeFlag("max-retained-wal", "fail if a slot retains over `SIZE` of WAL, or is lost", &opts.MaxRetainedWal),
			switchFlag("require-running", "fail unless a listen or a poll is running", &opts.RequireRunning),
		},
		Action: func(c *cli.Context) error {
			if c.NArg() > 1 || c.Args().Present() && opts.Capture != "" && opts.Capture != c.Args().First() && opts.Capture != os.Getenv("CDC_CAPTURE") {
				return fault.New(fault.Usage, "status takes one capture's name, or none for all").Hint("cdc status --help")
			}
			if c.Args().Present() {
				opts.Capture = c.Args().First()
			}
			if c.IsSet("max-pending-age") {
				opts.MaxPendingAge = &maxPendingAge
			}
			return status.Run(c.Context, os.Stdout, opts)
		},
	}
}
