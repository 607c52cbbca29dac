// Package status reports on captures: what each is doing, what is pending, and how far it is behind its source.
//
// It only reads: it takes no lock that a run could wait for, and moves no slot.
package status

import (
	"context"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
)

// Options say which captures Run reports on, in what form, and what it checks.
type Options struct {
	Dir     string
	Capture string // empty for all
	Format  string // table, json or prometheus
	DSN     string // tried before a capture's own
	Offline bool   // do not ask the sources
	Watch   bool   // show the table with rates, again and again, until the context ends

	MaxPendingAge  *time.Duration // nil for no check
	MaxStall       *time.Duration // nil for no check
	MaxRetainedWal int64          // in bytes; zero for no check
	MinPurgeTime   *time.Duration // nil for no check
	MaxVerifyAge   *time.Duration // nil for no check
	RequireRunning bool
	RequireFresh   bool // no table is stale or skipped
}

// Run writes the report, and then returns a fault for each check that fails or capture that cannot be read.
func Run(ctx context.Context, out io.Writer, opts Options) error {
	dir, err := capture.Dir(opts.Dir)
	if err != nil {
		return err
	}
	if opts.Watch {
		return watch(ctx, out, dir, opts)
	}
	reports, err := gather(ctx, dir, opts)
	if err != nil {
		return err
	}
	now := time.Now()
	if err := write(out, opts.Format, reports, now); err != nil {
		return err
	}
	if opts.checks() {
		return opts.check(dir, reports, now)
	}
	if len(reports) == 0 && opts.Format == "table" {
		console.Note("there is no capture in "+dir, "cdc sync, listen or poll makes one; cdc inspect shows what a database offers")
	}
	var unreadable []error
	for _, report := range reports {
		unreadable = append(unreadable, report.unreadable)
	}
	return fault.Join(unreadable...)
}

func gather(ctx context.Context, dir string, opts Options) ([]*captureReport, error) {
	reports, err := readCaptures(dir, opts.Capture)
	if err != nil || opts.Offline {
		return reports, err
	}
	return reports, askSources(ctx, reports, opts.DSN)
}

// capturesAtOnce are read together, since reading a journal's head waits for the disk.
const capturesAtOnce = 16

// readCaptures keeps a damaged capture from hiding the others.
func readCaptures(dir, only string) (reports []*captureReport, err error) {
	names := []string{only}
	if only == "" {
		if names, err = capture.List(dir); err != nil {
			return nil, fault.New(fault.Usage, "cannot list the captures: %w", err).Hint("check --dir or CDC_DIR")
		}
	} else if err := capture.CheckName("capture", only); err != nil {
		return nil, err
	}
	reports = make([]*captureReport, len(names))
	var reading errgroup.Group
	reading.SetLimit(capturesAtOnce)
	for i, name := range names {
		reading.Go(func() error {
			if reports[i] = readCapture(dir, name); only != "" && reports[i].missing() {
				return reports[i].unreadable
			}
			return nil
		})
	}
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(reports, (*captureReport).missing), nil // deleted since the listing
}

func write(out io.Writer, format string, reports []*captureReport, now time.Time) error {
	switch format {
	case "json":
		for _, report := range reports {
			if err := console.WriteJSONLine(out, report); err != nil {
				return err
			}
		}
		return nil
	case "prometheus":
		return writeMetrics(out, reports)
	}
	page := console.NewPage(out)
	printCaptures(page, reports, now)
	return page.Flush()
}
