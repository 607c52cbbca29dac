package main

import (
	"github.com/urfave/cli/v2"

	"cdc/internal/setup"
)

func dropCommand() *cli.Command {
	var options setup.DropOptions
	return &cli.Command{
		Name:  "drop",
		Usage: "remove a capture, with the slot and publication that --setup made",
		Description: `Says what it will remove and what is still unacknowledged, and asks. A slot or a
publication that --setup did not make stays, and so does the copy that sync
filled.

  cdc drop -c shop --yes`,
		Flags: []cli.Flag{
			captureFlag(&options.Name), dirFlag(&options.Dir), dsnFlag(&options.DSN),
			switchFlag("yes", "do not ask", &options.Yes),
		},
		Action: func(c *cli.Context) error { return setup.Drop(c.Context, options) },
	}
}
