package mirror

import (
	"cmp"
	"context"
	"os"
	"strings"
	"time"

	"cdc/internal/capture"
	"cdc/internal/destination"
	"cdc/internal/export"
	"cdc/internal/fault"
)

// namesLake tells a lake from a database. A plain path is a SQLite file, unless it ends in a slash or is a directory.
func (o Options) namesLake() bool {
	if o.ToDriver != "" {
		return strings.EqualFold(o.ToDriver, capture.LakeDriver)
	}
	info, err := os.Stat(o.To)
	return export.IsBucket(o.To) || err == nil && info.IsDir() || strings.HasSuffix(o.To, "/") && !strings.ContainsAny(o.To, ":=@")
}

func (t *target) connectLake(ctx context.Context, settings capture.Settings) (destination.Destination, error) {
	if len(settings.Map) > 0 {
		return nil, fault.New(fault.Usage, "a lake keeps the source's names, so --map has no meaning").Hint("leave it out")
	}
	options := t.options.Lake
	options.To, options.RetryFor = cmp.Or(t.options.To, settings.To), t.options.RetryFor
	lake, err := export.Open(ctx, options)
	if err != nil {
		return nil, err
	}
	t.copy = lake
	return lakeTarget{t, lake}, t.checkHistory(ctx, t.runner)
}

// lakeTarget is a destination.Accumulator.
type lakeTarget struct {
	*target
	lake *export.Lake
}

// Due is also true while the backlog is full, since nothing more comes until a commit makes room.
func (t lakeTarget) Due(quiet time.Duration) (due bool) {
	t.runner.Update(func(report *capture.Report) { due = quiet > 0 && report.State == capture.Paused })
	return due || t.lake.Due(quiet)
}

func (t lakeTarget) Commit(ctx context.Context) error { return t.lake.Commit(ctx) }
