package main

import (
	"github.com/urfave/cli/v2"

	"cdc/internal/deliver"
	"cdc/internal/feedback"
	"cdc/internal/run"
)

func readCommand() *cli.Command {
	var dir, name, dsn string
	var options deliver.Options
	return &cli.Command{
		Name:  "read",
		Usage: "print a capture's pending batches from its journal, without capturing",
		Description: `Prints every unacknowledged batch, oldest first, then follows the journal. Each
consumer has its own progress, and the journal waits for the slowest.

  cdc read -c orders --consumer audit --auto-ack >> audit.ndjson`,
		Flags: append([]cli.Flag{captureFlag(&name), dirFlag(&dir), dsnFlag(&dsn)}, deliveryFlags(&options)...),
		Action: func(c *cli.Context) error {
			if err := checkDelivery(c, &options); err != nil {
				return err
			}
			mover := feedback.Start(c.Context, dir, dsn)
			defer mover.Finish()
			return run.Read(c.Context, dir, name, options, func() { mover.Note(name) })
		},
	}
}
