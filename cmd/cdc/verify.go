package main

import (
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"cdc/internal/capture"
	"cdc/internal/verify"
	"cdc/listen"
	"cdc/poll"
)

func verifyCommand() *cli.Command {
	opts := verify.Options{
		Format: "table", Wait: 30 * time.Second,
		Coverage: map[string]verify.Coverage{capture.Listen: listen.Covered, capture.Poll: poll.Covered},
	}
	return &cli.Command{
		Name:  "verify",
		Usage: "prove that a copy equals its source, and repair it",
		Description: `Reads the source and the copy, while both are written to, and names each row
that is missing, extra or changed. The exit status is 0 if they are equal, and
8 if they differ. It writes to neither: --repair goes through the capture.

  cdc verify -c shop
  cdc verify -c copy --to file:copy.db --table orders --repair`,
		Flags: []cli.Flag{
			captureFlag(&opts.Capture),
			dirFlag(&opts.Dir),
			&cli.StringSliceFlag{Name: "table", Usage: "compare only the source's table `NAME`; repeat for more"},
			switchFlag("repair", "have the capture send the differing rows again, and delete the extra ones", &opts.Repair),
			choiceFlag("format", "print as `FORMAT`: table or json", &opts.Format, "table", "json"),
			countFlag("max-rate", "read at most `ROWS` a second from the source", &opts.MaxRate, 1),
			durationFlag("wait", "take the copy to be stuck when it has made no progress for `DURATION`", &opts.Wait),
			sole{
				&cli.StringFlag{Name: "to", Usage: "read the copy at `DSN`", DefaultText: "that of cdc sync", EnvVars: []string{"CDC_TO"}, Destination: &opts.To},
				"verify each copy with a command of its own",
			},
			&cli.StringFlag{Name: "to-driver", Usage: "`NAME` of the copy's driver: pgx, mysql or sqlite", DefaultText: "follows from the DSN", Destination: &opts.ToDriver},
			&cli.StringSliceFlag{Name: "map", Usage: "find a table in the copy by `FROM=TO`, as cdc apply does; repeat for more"},
			&cli.StringFlag{Name: "consumer", Usage: "`NAME` of the consumer that feeds the copy", DefaultText: "the slowest", Destination: &opts.Consumer},
			dsnFlag(&opts.DSN),
		},
		Action: func(c *cli.Context) error {
			opts.Tables, opts.Map = c.StringSlice("table"), c.StringSlice("map")
			return verify.Run(c.Context, os.Stdout, opts)
		},
	}
}
