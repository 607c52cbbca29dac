package main

import (
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"cdc/internal/export"
	"cdc/internal/fault"
)

func exportCommand() *cli.Command {
	var options export.Options
	var views bool
	var maxLine int64
	writing := append(lakeFlags(&options), maxLineFlag(&maxLine))
	return &cli.Command{
		Name:  "export",
		Usage: "keep changes as Parquet files, in a directory or in S3",
		Description: `Reads batches on standard input, writes a folder of files for each table, and
prints a batch's receipt once its files are durable. A replay adds no row.
Rows that the capture has delivered before, or never copied, come only with
cdc snapshot. Credentials for S3 come from where AWS's tools find them.

  cdc listen --dsn postgres://app@db/shop -c lake --setup --mirror | cdc export --to ./lake | cdc ack
  duckdb -c "$(cdc export --to ./lake --views)" -c 'SELECT count(*) FROM orders'`,
		Flags: slices.Concat([]cli.Flag{
			destinationFlag("the lake's `PLACE`: a directory, or s3://BUCKET/PREFIX[?endpoint=URL&region=NAME]", &options.To),
			switchFlag("views", "write nothing, and print SQL for DuckDB that shows each table's current state", &views),
		}, writing, []cli.Flag{retryForFlag(&options.RetryFor)}),
		Action: func(c *cli.Context) error {
			if !views {
				options.AsText = asTextColumns(c)
				return export.Run(c.Context, os.Stdin, os.Stdout, maxLine, options)
			}
			if name := firstSet(c, writing); name != "" {
				return fault.New(fault.Usage, "--views writes nothing, so --%s has no meaning", name).Hint("leave it out")
			}
			return export.Views(c.Context, os.Stdout, options)
		},
	}
}

// lakeFlags are shared by export and sync.
func lakeFlags(options *export.Options) []cli.Flag {
	options.RollSize, options.RollEvery, options.RollIdle = 128<<20, time.Minute, time.Second
	return []cli.Flag{
		switchFlag("delta", "keep a Delta Lake log in each table's folder; only for a new lake, which remembers it", &options.Delta),
		&cli.StringSliceFlag{Name: "as-text", Usage: "write `TABLE.COLUMN` to the lake as text from now on; repeat for more"},
		sizeFlag("roll-size", "end the lake's files when one has reached `SIZE`", &options.RollSize),
		durationFlag("roll-every", "end them when their first row has waited for `DURATION`", &options.RollEvery),
		durationFlag("roll-idle", "end them when no batch has come for `DURATION`", &options.RollIdle),
	}
}

func asTextColumns(c *cli.Context) (columns []string) {
	for _, column := range c.StringSlice("as-text") {
		columns = append(columns, strings.TrimSpace(column))
	}
	return columns
}

// firstSet returns the name of the first of these flags that was given, or nothing.
func firstSet(c *cli.Context, flags []cli.Flag) string {
	for _, flag := range flags {
		if name := flag.Names()[0]; c.IsSet(name) {
			return name
		}
	}
	return ""
}
