package main

import (
	"errors"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"cdc/internal/deliver"
	"cdc/internal/feedback"
	"cdc/internal/history"
	"cdc/internal/run"
)

func readCommand() *cli.Command {
	var dir, name, dsn string
	var options deliver.Options
	var start history.Start
	from := parsedFlag("from", "start a new consumer at `TIME`, as for cdc log --since, or at the oldest change kept with oldest", &start, parseStart,
		func(start history.Start) string { return start.Typed })
	return &cli.Command{
		Name:  "read",
		Usage: "print a capture's pending batches from its journal, without capturing",
		Description: `Prints every unacknowledged batch, oldest first, then follows the journal. Each
consumer has its own progress, and the journal waits for the slowest.

  cdc read -c orders --consumer audit --auto-ack >> audit.ndjson
  cdc read -c orders --consumer backfill --from 2d --once --exec ./load`,
		Flags: append([]cli.Flag{captureFlag(&name), dirFlag(&dir), dsnFlag(&dsn), from}, deliveryFlags(&options)...),
		Action: func(c *cli.Context) error {
			if err := checkDelivery(c, &options); err != nil {
				return err
			}
			if c.IsSet("from") {
				if err := history.AddConsumer(dir, name, options.Consumer, start); err != nil {
					return err
				}
			}
			mover := feedback.Start(c.Context, dir, dsn)
			defer mover.Finish()
			return run.Read(c.Context, dir, name, options, func() { mover.Note(name) })
		},
	}
}

func parseStart(text string) (history.Start, error) {
	if strings.EqualFold(text, "oldest") {
		return history.Start{Typed: text}, nil
	}
	now := time.Now()
	at, err := parseMoment(text, now)
	if err == nil && at.After(now) {
		err = errors.New("that time is in the future; one without a zone is this machine's local time")
	}
	return history.Start{Typed: text, At: at}, err
}
