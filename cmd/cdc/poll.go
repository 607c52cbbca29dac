package main

import (
	"errors"
	"slices"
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
	flags := []cli.Flag{
		&cli.StringSliceFlag{Name: "table", Usage: "poll the table or view `NAME`, or SCHEMA.NAME; repeat for more"},
		switchFlag("all-tables", "poll every table, later ones too", &settings.AllTables),
		&cli.StringFlag{Name: "schema", Usage: "look for tables in `SCHEMA`", DefaultText: "the driver's", Destination: &settings.Schema},
		&cli.StringFlag{Name: "soft-delete", Usage: "deliver a delete where the flag or the time in `COLUMN` is set", Destination: &settings.SoftDelete},
		&cli.StringSliceFlag{Name: "exclude-column", Usage: "never select `COLUMN`, or TABLE.COLUMN; repeat for more"},
		&cli.StringSliceFlag{Name: "include-column", Usage: "stop excluding `COLUMN`"},
		&cli.StringFlag{Name: "from", Usage: "on a new capture, skip the copy and start at `POSITION`, or now", Destination: &settings.From},
		switchFlag("mirror", "keep a copy right: also send schema events, hard deletes, and a fresh copy after a migration", &settings.Mirror),
		retainFlag(settings),
	}
	return &cli.Command{
		Name:  "poll",
		Usage: "capture tables' changes with SELECT alone",
		Description: `Copies tables of PostgreSQL, MySQL, MariaDB or SQLite, then follows each by a
cursor: a time or a number that grows with every write; or by comparing it with
what was delivered. Each changed row is an upsert. The capture remembers its
source and these flags, so later runs need only -c NAME.

  cdc poll --dsn app.db --table users --cursor updated_at --once --format rows --exec 'jq -c .After'
  cdc poll --dsn app.db --all-tables -c app --reconcile 1h --once --exec ./load`,
		Flags: slices.Concat(flags, pollingFlags(settings), captureFlags(&options)),
		Action: func(c *cli.Context) error {
			settings.Tables = slices.DeleteFunc(c.StringSlice("table"), func(name string) bool { return name == "" })
			settings.ExcludeColumns = commaList(c.StringSlice("exclude-column"))
			name, err := pollCaptureName(options.Request)
			if err != nil {
				return err
			}
			return runCapture(c, options, name, pollSource(c))
		},
	}
}

// pollSource passes on the two ways to let an excluded column out, which a capture does not remember.
func pollSource(c *cli.Context) capture.Source {
	return poll.With(poll.Options{
		IncludeColumns: commaList(c.StringSlice("include-column")),
		ForgetExcluded: slices.Contains(c.StringSlice("exclude-column"), ""),
	})
}

// pollCaptureName is the name of the capture where -c gives none: that of its tables.
func pollCaptureName(request capture.Request) (string, error) {
	tables := request.Settings.Tables
	switch {
	case request.Name != "":
		return request.Name, nil
	case request.Settings.AllTables:
		return "", fault.New(fault.Usage, "a poll of all tables needs a name for its capture").Hint("add -c NAME")
	case len(tables) == 0:
		return "", fault.New(fault.Usage, "poll needs --table or --all-tables, or -c for a capture that exists").Hint("to list a database's tables: cdc inspect --dsn DSN")
	}
	// The first table alone gives the name, so that adding another to the command adds it to the capture.
	first, _, _ := strings.Cut(tables[0], ",")
	return strings.TrimSpace(first), nil
}

// pollingFlags say how tables are polled. They fill the settings themselves.
func pollingFlags(settings *capture.Settings) []cli.Flag {
	settings.Interval, settings.PageSize, settings.Overlap = capture.Duration(poll.DefaultInterval), poll.DefaultPageSize, new(capture.Duration(poll.DefaultOverlap))
	list := func(name, usage, byDefault string, target *[]string) cli.Flag {
		return &cli.StringSliceFlag{Name: name, Usage: usage, DefaultText: byDefault, Action: func(_ *cli.Context, values []string) error {
			*target = values
			return nil
		}}
	}
	interval := durationFlag("interval", "poll every `DURATION`", (*time.Duration)(&settings.Interval))
	interval.Action = func(*cli.Context, any) error {
		if settings.Interval <= 0 {
			return fault.New(fault.Usage, "--interval must be above zero").Hint("try --interval 100ms")
		}
		return nil
	}
	reconcile := parsedFlag("reconcile", "compare each whole table with what was delivered every `DURATION`, to see hard deletes; 0s is every time",
		&settings.Reconcile, parseReconcile, func(every *capture.Duration) string { return time.Duration(*every).String() })
	reconcile.DefaultText = "off; in a mirror, as often as a light load allows"
	return []cli.Flag{
		list("cursor", "follow `COLUMN`, which grows with every write, or TABLE=COLUMN; none needs --reconcile", "", &settings.Cursors),
		list("key", "identify rows by `COLUMNS`, such as a,b or TABLE=a,b", "the primary key", &settings.Keys),
		interval,
		countFlag("page-size", "read `N` rows a query", &settings.PageSize, 1),
		durationFlag("overlap", "keep a range open to late rows for `DURATION`", (*time.Duration)(settings.Overlap)),
		reconcile,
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
