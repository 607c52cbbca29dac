package main

import (
	"github.com/urfave/cli/v2"

	"cdc/internal/capture"
	"cdc/internal/fault"
)

func resetCommand() *cli.Command {
	var dir, name string
	var acceptGap, resync bool
	var options capture.ResetOptions
	return &cli.Command{
		Name:  "reset",
		Usage: "get a capture past lost continuity, discard what is pending, or delete it",
		Description: `Says what it will do, and needs --yes to discard anything that is not
acknowledged.

  cdc reset -c orders --resync && cdc listen -c orders --allow truncate --exec ./load`,
		Flags: []cli.Flag{
			captureFlag(&name), dirFlag(&dir),
			switchFlag("accept-gap", "keep what is pending; the next run goes on from the earliest point that the source can serve", &acceptGap),
			switchFlag("resync", "like --accept-gap, with a new copy of the source first", &resync),
			switchFlag("discard-pending", "acknowledge everything, unseen", &options.DiscardPending),
			&cli.StringFlag{Name: "drop-consumer", Usage: "stop waiting for the consumer `NAME`", Destination: &options.DropConsumer},
			switchFlag("delete", "remove the capture, but not its slot", &options.Delete),
			switchFlag("yes", "go ahead, even if that discards something", &options.Yes),
		},
		Action: func(*cli.Context) error {
			if acceptGap {
				options.Restart = capture.AcceptGap
			}
			if resync {
				options.Restart = capture.Resync
			}
			keeps := options.Restart != "" || options.DiscardPending || options.DropConsumer != ""
			if keeps == options.Delete {
				return fault.New(fault.Usage, "give --delete alone, or some of --accept-gap, --resync, --discard-pending and --drop-consumer").Hint("cdc reset --help")
			}
			return capture.Reset(dir, name, options)
		},
	}
}
