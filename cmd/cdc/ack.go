package main

import (
	"os"

	"github.com/urfave/cli/v2"

	"cdc/ack"
)

func ackCommand() *cli.Command {
	var options ack.Options
	return &cli.Command{
		Name:      "ack",
		Usage:     "mark batches as processed",
		ArgsUsage: "[RECEIPT...]",
		Description: `Takes receipts as arguments, or else lines on standard input: a receipt, bare or
quoted, or any JSON object with "Receipt". Acknowledge a batch only when all of
it is stored, and in order. A pipe's status is that of ack, so a script needs
set -o pipefail to hear that an earlier command has failed.

  cdc listen -c orders | ./load-then-echo-each-batch | cdc ack`,
		Flags: []cli.Flag{
			switchFlag("through", "also acknowledge every earlier batch", &options.Through),
			dirFlag(&options.Dir), dsnFlag(&options.DSN), maxLineFlag(&options.MaxLine),
		},
		Action: func(c *cli.Context) error {
			return ack.Run(c.Context, c.Args().Slice(), os.Stdin, options)
		},
	}
}
