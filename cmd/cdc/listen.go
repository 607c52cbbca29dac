package main

import (
	"slices"

	"github.com/urfave/cli/v2"

	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/run"
	"cdc/listen"
)

func listenCommand() *cli.Command {
	var options run.Options
	settings := &options.Request.Settings
	settings.Feedback = capture.FeedbackAck
	return &cli.Command{
		Name:  "listen",
		Usage: "stream the changes of a PostgreSQL slot or a MySQL binlog through the journal",
		Description: `Stores every committed change of the source, and prints it until it
is acknowledged. The first run binds the capture to its source and remembers its
settings; later runs need only -c.

  cdc listen --dsn postgres://app@db/shop --slot orders --publication orders --format rows | jq .After
  cdc listen --dsn mysql://cdc@db/shop -c shop --snapshot --format rows | jq .After
  cdc listen -c orders --once --exec ./load
  cdc listen -c orders | ./load-then-echo-each-batch | cdc ack`,
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "slot", Usage: "read the pgoutput slot `NAME`, which also names the capture", Destination: &settings.Slot},
			soleFlag("publication", "send the tables of publication `NAME`", &settings.Publication, "put all the tables in one publication, or give each its own slot"),
			switchFlag("setup", "make the publication and the slot, named after the capture, and keep the publication up to date", &settings.Setup),
			switchFlag("snapshot", "on a new capture, first copy the published tables, in place of what waits in the slot", &settings.Snapshot),
			switchFlag("mirror", "send all that a copy needs to stay right through any migration; implies --snapshot and --allow all", &settings.Mirror),
			&cli.StringSliceFlag{Name: "allow", Usage: "do not stop at those in `LIST`: large-transactions, truncate, schema-changes; or all, or none"},
			choiceFlag("feedback", "`MODE` ack confirms to the slot what is acknowledged; journal, what is stored", &settings.Feedback, capture.FeedbackAck, capture.FeedbackJournal),
			&cli.StringSliceFlag{Name: "table", Usage: "keep only `TABLE`; repeat for more, or give '' for all"},
			&cli.StringSliceFlag{Name: "exclude-column", Usage: "leave out `TABLE.COLUMN`; adds to those given before, unless '' lets them out"},
			&cli.StringSliceFlag{Name: "messages", Usage: "deliver what pg_logical_emit_message sends under `PREFIX`; repeat for more, or give '*' for all or '' for none"},
			switchFlag("stream-only", "never catch up through SQL on a temporary slot", &settings.StreamOnly),
			jobsFlag(&settings.Jobs),
			retainFlag(settings),
		}, captureFlags(&options)...),
		Action: func(c *cli.Context) error {
			settings.Allow = commaList(c.StringSlice("allow"))
			settings.Tables = withoutEmpty(c.StringSlice("table"))
			settings.Messages = withoutEmpty(c.StringSlice("messages"))
			settings.ExcludeColumns = c.StringSlice("exclude-column")
			if options.Request.Name == "" && settings.Slot == "" {
				return fault.New(fault.Usage, "listen needs --slot and --publication, or -c for a capture that exists").
					Hint("with --setup, or on MySQL and MariaDB, give -c NAME for a new capture too").
					Hint("cdc listen --help")
			}
			return runCapture(c, options, settings.Slot, listen.Source())
		},
	}
}

func withoutEmpty(values []string) []string {
	return slices.DeleteFunc(values, func(value string) bool { return value == "" })
}
