package main

import (
	"context"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"cdc/internal/fault"
	"cdc/status"
)

func statusCommand() *cli.Command {
	opts := status.Options{Format: "table"}
	var maxPendingAge, maxStall, minPurgeTime, maxVerifyAge time.Duration
	return &cli.Command{
		Name:      "status",
		Usage:     "show what captures are doing, or check their health",
		ArgsUsage: "[NAME]",
		Description: `Shows every capture, or the one named, whether or not it runs, and never blocks
it. With a --max-…, --min-… or --require-… flag it is a check: each breach is a
line on standard error and the exit status is 8. A figure that cannot be had is
a breach.

  cdc status --watch
  cdc status --require-running --max-stall 2m --max-pending-age 5m --max-retained-wal 10GiB
  cdc status --format json | jq '{CaptureId, State, Pending: .Capture.BacklogEvents}'`,
		Flags: []cli.Flag{
			captureFlag(&opts.Capture),
			dirFlag(&opts.Dir),
			dsnFlag(&opts.DSN),
			choiceFlag("format", "print as `FORMAT`: table, json or prometheus", &opts.Format, "table", "json", "prometheus"),
			switchFlag("offline", "do not ask the source; show the slot as the latest run saw it", &opts.Offline),
			switchFlag("watch", "redraw every two seconds, with rates and the time to catch up", &opts.Watch),
			durationFlag("max-stall", "fail if for `DURATION` the source has neither sent a change nor shown that it is idle", &maxStall),
			durationFlag("max-pending-age", "fail if an event has been unacknowledged for over `DURATION`", &maxPendingAge),
			sizeFlag("max-retained-wal", "fail if a slot retains over `SIZE` of WAL, or is lost", &opts.MaxRetainedWal),
			durationFlag("min-purge-time", "fail if MySQL may purge unread changes within `DURATION`, or has", &minPurgeTime),
			durationFlag("max-verify-age", "fail unless cdc verify found the whole copy equal within `DURATION`", &maxVerifyAge),
			switchFlag("require-running", "fail unless a sync, a listen or a poll is running", &opts.RequireRunning),
			switchFlag("require-fresh", "fail if a table is stale, or cannot be followed", &opts.RequireFresh),
		},
		Action: func(c *cli.Context) error {
			if err := takeCaptureName(c, &opts.Capture); err != nil {
				return err
			}
			ifSet := func(flag string, value *time.Duration) *time.Duration {
				if c.IsSet(flag) {
					return value
				}
				return nil
			}
			opts.MaxPendingAge = ifSet("max-pending-age", &maxPendingAge)
			opts.MinPurgeTime = ifSet("min-purge-time", &minPurgeTime)
			opts.MaxVerifyAge = ifSet("max-verify-age", &maxVerifyAge)
			opts.MaxStall = ifSet("max-stall", &maxStall)
			if opts.Watch {
				return untilInterrupted(c, true, func(ctx context.Context) error { return status.Run(ctx, os.Stdout, opts) })
			}
			return status.Run(c.Context, os.Stdout, opts)
		},
	}
}

// takeCaptureName lets the argument outrank CDC_CAPTURE, but not contradict -c.
func takeCaptureName(c *cli.Context, name *string) error {
	if !c.Args().Present() {
		return nil
	}
	contradicts := *name != c.Args().First() && *name != os.Getenv("CDC_CAPTURE")
	if c.NArg() > 1 || contradicts {
		return fault.New(fault.Usage, "status takes one capture's name, or none for all").Hint("cdc status --help")
	}
	*name = c.Args().First()
	return nil
}
