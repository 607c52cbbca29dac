package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"cdc/codec"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/format"
	"cdc/internal/history"
)

func logCommand() *cli.Command {
	var options history.LogOptions
	var spec format.Spec
	query := &options.Query
	formatFlag := choiceFlag("format", "print as `FORMAT`, any that cdc listen has", (*string)(&spec.Name), format.Names()...)
	formatFlag.DefaultText = "diff on a terminal, else rows"
	return &cli.Command{
		Name:  "log",
		Usage: "search the changes that a capture keeps, by time, table and key",
		Description: `Prints what the journal holds, oldest first, acknowledged or not. A capture keeps
its past with --retain. log is no consumer, changes nothing, and works while the
capture runs. It says on standard error if older changes are gone.

  cdc log -c shop --table orders --id 42 --since 2d
  cdc log -c shop --since '2026-03-01 14:00' --until '2026-03-01 14:05' | jq .`,
		Flags: []cli.Flag{
			captureFlag(&options.Name), dirFlag(&options.Dir),
			momentFlag("since", "from `TIME` on: such as 2d, yesterday, 14:30 or 2026-03-01T14:30:00Z", &query.Since),
			parsedFlag("until", "up to `TIME`", &query.Until, parseUntil, time.Time.String),
			&cli.StringSliceFlag{Name: "table", Usage: "only changes of `TABLE`; repeat for more"},
			&cli.StringSliceFlag{Name: "id", Usage: "only changes of the row with `KEY`, such as 42, or 42,7 for two columns; repeat for more", KeepSpace: true},
			formatFlag, optionFlag(&spec.Options),
		},
		Action: func(c *cli.Context) (err error) {
			query.Tables, query.IDs = withoutEmpty(c.StringSlice("table")), c.StringSlice("id")
			if !query.Until.IsZero() && query.Until.Before(query.Since) {
				return fault.New(fault.Usage, "--until is earlier than --since").Hint("a duration counts back from now, as in --since 2h --until 1h")
			}
			if spec.Name == "" {
				spec.Name = codec.Rows
				if console.IsTerminal(os.Stdout) {
					spec.Name = format.Diff
				}
			}
			if options.Format, err = format.New(spec); err != nil {
				return err
			}
			format.Colour(options.Format, console.ShowsColour(os.Stdout))
			options.Unbatched = spec.Name == format.Diff

			ctx, cancel := console.UntilPipeCloses(c.Context)
			defer cancel(nil)
			if err = history.Log(ctx, os.Stdout, options); errors.Is(err, context.Canceled) {
				return context.Cause(ctx)
			}
			return err
		},
	}
}
