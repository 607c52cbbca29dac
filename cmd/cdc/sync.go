package main

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/mirror"
	"cdc/internal/sqldb"
	"cdc/listen"
)

func syncCommand() *cli.Command {
	var options mirror.Options
	var polls bool
	request := &options.Request
	settings := &request.Settings
	slotFlags := []cli.Flag{
		&cli.StringFlag{Name: "slot", Usage: "read the pgoutput slot `NAME`, which also names the capture", Destination: &settings.Slot},
		soleFlag("publication", "copy the tables of publication `NAME`", &settings.Publication, "put all the tables in one publication"),
		choiceFlag("feedback", "`MODE` ack, the default, confirms to the slot what the copy has; journal, what is stored", &settings.Feedback, capture.FeedbackAck, capture.FeedbackJournal),
		switchFlag("stream-only", "never catch up through SQL on a temporary slot", &settings.StreamOnly),
		jobsFlag(&settings.Jobs),
	}
	pollFlags := append(pollingFlags(settings), &cli.StringSliceFlag{Name: "include-column", Usage: "when polling, stop excluding `TABLE.COLUMN`"})
	lakeFlags := lakeFlags(&options.Lake)
	return &cli.Command{
		Name:  "sync",
		Usage: "make a copy of a database, and keep it right through any migration",
		Description: `Copies the source's tables, then follows their changes and their migrations.
It reads PostgreSQL's or MySQL's log, and polls a SQLite file. The capture
remembers these flags, so later runs need only -c. It keeps no password, nor
--retry-for or the --roll flags.

  cdc sync --dsn postgres://app@db/shop --to file:shop.db -c shop --setup
  cdc sync -c shop --once`,
		Flags: slices.Concat([]cli.Flag{
			dsnFlag(&request.DSN), driverFlag(&request.Driver),
			sole{&cli.StringFlag{Name: "to", Usage: "keep the copy in the database at `DSN`, or as Parquet files in DIR/ or s3://BUCKET/PREFIX", EnvVars: []string{"CDC_TO"}, Destination: &options.To}, "give each copy a capture of its own"},
			&cli.StringFlag{Name: "to-driver", Usage: "`NAME` of the copy's driver", DefaultText: "follows from its DSN", Destination: &options.ToDriver},
			captureFlag(&request.Name), dirFlag(&request.Dir),
			switchFlag("setup", "on PostgreSQL, make the publication and the slot, named after the capture; cdc drop removes them", &settings.Setup),
			switchFlag("once", "bring the copy up to now, then exit", &options.Once),
			&cli.StringSliceFlag{Name: "table", Usage: "copy only `TABLE`; repeat for more, or give '' for all"},
			&cli.StringSliceFlag{Name: "exclude-column", Usage: "leave out `TABLE.COLUMN`; adds to those given before, unless '' lets them out"},
			maskFlag(&request.Masks),
			&cli.StringSliceFlag{Name: "map", Usage: "rename a table or a schema by `FROM=TO`, such as public.orders=sales or public=archive; repeat for more"},
		}, slotFlags, []cli.Flag{
			switchFlag("poll", "use SELECT alone, in place of the source's log", &polls),
		}, pollFlags, lakeFlags, []cli.Flag{
			maxBacklogFlag(&settings.MaxBacklog), retainFlag(settings), retryForFlag(&options.RetryFor),
		}),
		Action: func(c *cli.Context) (err error) {
			settings.Tables, settings.Map = withoutEmpty(c.StringSlice("table")), withoutEmpty(c.StringSlice("map"))
			settings.ExcludeColumns = c.StringSlice("exclude-column")
			options.To = strings.TrimSpace(options.To)
			options.Lake.AsText, options.LakeFlag = asTextColumns(c), firstSet(c, lakeFlags)
			request.Name, request.Given = cmp.Or(request.Name, settings.Slot), c.IsSet
			if request.Name == "" {
				return fault.New(fault.Usage, "sync needs -c NAME, the capture that keeps its place between runs").Hint("cdc sync --help")
			}
			if request.Command, err = syncMethod(*request, polls); err != nil {
				return err
			}
			if request.Command == capture.Poll {
				settings.Setup, settings.ExcludeColumns = false, commaList(settings.ExcludeColumns) // a poll needs nothing made
				if err := refuseFlags(c, slotFlags, "is for PostgreSQL's log, and this capture polls"); err != nil {
					return err
				}
				return mirror.Run(c.Context, options, func() capture.Source { return pollSource(c) })
			}
			settings.Feedback = cmp.Or(settings.Feedback, capture.FeedbackAck)
			settings.Interval, settings.PageSize, settings.Overlap = 0, 0, nil
			if err := refuseFlags(c, pollFlags, "is for polling, and this capture reads its source's log"); err != nil {
				return err
			}
			return mirror.Run(c.Context, options, listen.Source)
		},
	}
}

func refuseFlags(c *cli.Context, flags []cli.Flag, why string) error {
	if name := firstSet(c, flags); name != "" {
		return fault.New(fault.Usage, "--%s %s", name, why).Hint("leave it out; a new capture polls if it is given --poll, or a SQLite file")
	}
	return nil
}

// syncMethod says whether sync listens or polls. A capture keeps to the way that it began.
func syncMethod(request capture.Request, polls bool) (command string, err error) {
	if polls {
		return capture.Poll, nil
	}
	existing, err := capture.Open(request.Dir, request.Name)
	if err == nil {
		return existing.Config.Command, nil
	}
	if !errors.Is(err, capture.ErrNotFound) {
		return "", err
	}
	dsn, err := sqldb.ParseDSN(request.Driver, request.DSN)
	if err != nil || dsn.Driver != sqldb.SQLite {
		return capture.Listen, err
	}
	return capture.Poll, nil
}
