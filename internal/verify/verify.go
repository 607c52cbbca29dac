package verify

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"cdc/internal/buffer"
	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// Options are the flags of cdc verify.
type Options struct {
	Dir, Capture string
	DSN          string // of the source, in place of the capture's own
	To, ToDriver string // the copy, in place of the one that the capture remembers
	Map          []string
	Consumer     string
	Tables       []string
	Format       string // table or json
	Repair       bool
	MaxRate      int // rows a second from the source; zero for no limit
	Wait         time.Duration

	// Coverage has, for each command that fills captures, its way to list what one of them sends.
	Coverage map[string]Coverage
}

// Coverage lists the tables that a capture sends, as the source has them now.
type Coverage func(ctx context.Context, c *capture.Capture, source sqldb.DSN) ([]capture.Covered, error)

const heapLimit = 64 << 20

// Run compares a capture's copy with its source, and writes the report to out. A copy that differs is a fault.CheckFailed.
func Run(ctx context.Context, out io.Writer, opts Options) error {
	buffer.LimitHeap(heapLimit)
	c, err := capture.Open(opts.Dir, opts.Capture)
	if err != nil {
		return err
	}
	r := &run{capture: c, coverage: opts.Coverage[c.Config.Command], typedTables: opts.Tables, repairs: opts.Repair, output: newTextOutput(out)}
	if opts.Format == "json" {
		r.output = newJSONOutput(out)
	}
	if r.ends, err = findEnds(c, opts); err != nil {
		return err
	}
	consumer := opts.Consumer
	if consumer == "" && c.Config.Settings.To == r.ends.copied.Redacted() {
		consumer = capture.SyncConsumer
	}
	if r.follower, err = newFollower(c, consumer, opts.Wait); err != nil {
		return c.Explain(err)
	}

	err = r.compareAll(ctx)
	if writeErr := r.output.finish(r.results); writeErr != nil {
		return writeErr
	}
	if ctx.Err() != nil {
		console.Warn(r.describeInterruption())
		return ctx.Err()
	}
	return r.conclude(err)
}

func findEnds(c *capture.Capture, opts Options) (found ends, err error) {
	settings := c.Config.Settings
	found = ends{maps: settings.Map, rowsPerSecond: opts.MaxRate}
	if len(opts.Map) > 0 {
		found.maps = slices.DeleteFunc(opts.Map, func(rule string) bool { return rule == "" })
	}
	if found.source, err = sqldb.ParseDSN(c.Config.Driver, cmp.Or(opts.DSN, c.Config.DSN)); err != nil {
		return found, err
	}
	switch {
	case opts.To != "":
		found.copied, err = sqldb.ParseDSN(opts.ToDriver, opts.To)
	case settings.ToDriver == capture.LakeDriver:
		err = fault.New(fault.Usage, "the copy of capture %s is a lake, and verify compares only databases", c.Name).
			Hint("to query it: cdc export --views --to %s", console.ShellWord(settings.To))
	case settings.To != "":
		found.copied, err = sqldb.ParseDSN(settings.ToDriver, settings.To)
	default:
		err = fault.New(fault.Usage, "capture %s does not know where its copy is", c.Name).
			Hint("give the DSN that cdc apply writes to, and the same --map: %s --to DSN", c.Command("verify"))
	}
	return found, err
}

// wouldHideDifferences reports whether a run of only some tables follows one that found differences, perhaps in the others.
func (r *run) wouldHideDifferences(summary capture.Verification) bool {
	last, err := r.capture.LastVerification()
	return summary.Partial && err == nil && last != nil && !last.Equal
}

// conclude stores the result and makes the exit status. A run that failed proves nothing equal, but its differences stand.
func (r *run) conclude(failure error) error {
	summary := capture.Verification{At: time.Now().UTC(), Partial: len(r.results) < len(r.covered) || failure != nil}
	var differing int64
	for _, table := range r.results {
		summary.Tables++
		summary.Rows += table.Rows
		summary.Differences += table.differences()
		differing += min(table.differences(), 1)
	}
	summary.Equal = differing == 0
	if failure == nil && !r.wouldHideDifferences(summary) || !summary.Equal {
		if err := r.capture.StoreVerification(summary); err != nil {
			console.Warn("cdc status will not show this result: "+err.Error(), fault.HintsOf(err)...)
		}
	}
	if summary.Equal {
		return failure
	}

	for _, still := range r.follower.standstills() {
		console.Warn("the copy is not moving, so a difference may be a change that has yet to reach it: "+still.reason, still.hint)
	}
	differs := fault.New(fault.CheckFailed, "the copy has %s, in %s", counted(summary.Differences, "difference"), counted(differing, "table"))
	switch {
	case !r.repairs:
		differs = differs.Hint("to have the capture mend them, run the same command with --repair")
	case r.repairsAsked > 0:
		console.Note(fmt.Sprintf("asked capture %s to repair %s, which it does now or when it next runs", r.capture.Name, counted(r.repairsAsked, "table")))
		differs = differs.Hint("verify again to see that they are gone")
	}
	return fault.Join(failure, fault.Join(r.repairFailures...), differs)
}
