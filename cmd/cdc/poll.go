package main

import (
	"errors"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/run"
	"cdc/poll"
)

func pollCommand() *cli.Command {
	var options run.Options
	settings := &options.Request.Settings
	settings.Interval, settings.PageSize, settings.Overlap = capture.Duration(2*time.Second), 1000, new(capture.Duration(time.Minute))
	overlap := durationFlag("overlap", "keep a range open to late rows for `DURATION`", (*time.Duration)(settings.Overlap))
	reconcile := parsedFlag("reconcile", "compare the whole table with what was delivered every `DURATION`, to see hard deletes; 0s is every time",
		&settings.Reconcile, parseReconcile, func(every *capture.Duration) string { return time.Duration(*every).String() })
	reconcile.DefaultText = "off"
	return &cli.Command{
		Name:  "poll",
		Usage: "capture a table's changes with SELECT alone",
		Description: `Copies a table of PostgreSQL, MySQL, MariaDB or SQLite, then follows it by a
cursor: a time or a number that grows with every write. Each changed row is an
upsert. The capture remembers its source and these flags, so later runs need
only -c NAME.

  cdc poll --dsn app.db --table users --cursor updated_at --once --format rows --exec 'jq -c .After'`,
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "table", Usage: "poll the table or view `NAME`, or SCHEMA.NAME", Destination: &settings.Table},
			&cli.StringFlag{Name: "cursor", Usage: "follow `COLUMN`, which grows with every write; none needs --reconcile", Destination: &settings.Cursor},
			&cli.StringFlag{Name: "schema", Usage: "look for the table in `SCHEMA`", DefaultText: "the driver's", Destination: &settings.Schema},
			&cli.StringSliceFlag{Name: "key", Usage: "identify rows by `COLUMNS`, such as a,b", DefaultText: "the primary key"},
			&cli.StringFlag{Name: "soft-delete", Usage: "deliver a delete where the flag or the time in `COLUMN` is set", Destination: &settings.SoftDelete},
			&cli.StringSliceFlag{Name: "exclude-column", Usage: "never select `COLUMN`; repeat for more"},
			&cli.StringFlag{Name: "from", Usage: "on a new capture, skip the copy and start at `POSITION`, or now", Destination: &settings.From},
			durationFlag("interval", "poll every `DURATION`", (*time.Duration)(&settings.Interval)),
			countFlag("page-size", "read `N` rows a query", &settings.PageSize, 1),
			overlap, reconcile,
		}, captureFlags(&options)...),
		Action: func(c *cli.Context) error {
			settings.Key, settings.ExcludeColumns = commaList(c.StringSlice("key")), commaList(c.StringSlice("exclude-column"))
			switch {
			case settings.Table == "" && options.Request.Name == "":
				return fault.New(fault.Usage, "poll needs --table, or -c for a capture that exists").Hint("to list a database's tables: cdc inspect --dsn DSN")
			case settings.Interval <= 0:
				return fault.New(fault.Usage, "--interval must be above zero").Hint("try --interval 100ms")
			}
			return runCapture(c, options, strings.TrimSpace(settings.Table), poll.New())
		},
	}
}

func parseReconcile(text string) (*capture.Duration, error) {
	if strings.EqualFold(text, "off") {
		return nil, nil
	}
	every, err := parseDuration(text)
	if err != nil {
		return nil, errors.New("want off, or a duration with its unit, such as 0s, 10m or 1d")
	}
	return new(capture.Duration(every)), nil
}
