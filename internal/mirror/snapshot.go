package mirror

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// SnapshotOptions are the flags of cdc snapshot.
type SnapshotOptions struct {
	Dir, Capture string
	DSN          string // empty for the capture's own
	Tables       []string
	AllTables    bool
}

// Lister asks a capture's source which tables it covers now.
type Lister func(ctx context.Context, c *capture.Capture, dsn sqldb.DSN) ([]capture.Covered, error)

// Snapshot asks a capture to copy tables again. It asks for none if any name is wrong.
func Snapshot(ctx context.Context, options SnapshotOptions, list Lister) error {
	c, err := capture.Open(options.Dir, options.Capture)
	if err != nil {
		return err
	}
	names := []sqldb.Name{{}} // a request without a name is for every table
	if !options.AllTables {
		if names, err = findTables(ctx, c, options, list); err != nil {
			return err
		}
	}
	running, err := c.Running()
	if err != nil {
		return err
	}
	warnOfRemainingRows(c)
	for _, name := range names {
		if _, err := c.RequestResend(capture.Resend{Schema: name.Schema, Table: name.Table}); err != nil {
			return err
		}
		what := "table " + name.String()
		if options.AllTables {
			what = "every table"
		}
		if running {
			console.Note(what + " will be copied again; to follow that: " + c.Command("status"))
		} else {
			console.Note(what + " will be copied again at the next run: " + c.Command(c.Config.Command))
		}
	}
	return nil
}

// warnOfRemainingRows is for a listener that may send neither notices nor a truncate, and so cannot say which rows have gone.
// The listener warns too, but only once it has taken the request, when the copy has to be asked for again.
func warnOfRemainingRows(c *capture.Capture) {
	const truncate = "truncate"
	settings := c.Config.Settings
	if c.Config.Command != capture.Listen || settings.Mirror || slices.Contains(settings.Allow, truncate) {
		return
	}
	allow := strings.Join(append(slices.Clone(settings.Allow), truncate), ",")
	console.Warn("rows that the source no longer has will remain in your destination, and a table without a key arrives twice",
		`for a "truncate" event before the copy, have it made by: `+c.Command("listen")+" --allow "+allow)
}

func findTables(ctx context.Context, c *capture.Capture, options SnapshotOptions, list Lister) ([]sqldb.Name, error) {
	dsn, err := sqldb.ParseDSN(c.Config.Driver, cmp.Or(options.DSN, c.Config.DSN))
	if err != nil {
		return nil, err
	}
	covered, err := list(ctx, c, dsn)
	if err != nil {
		return nil, err
	}
	known := make([]sqldb.Name, len(covered))
	for i, table := range covered {
		known[i] = sqldb.Name{Schema: table.Schema, Table: table.Table}
	}
	var names []sqldb.Name
	var faults []error
	for _, typed := range splitLists(options.Tables, known) {
		found := sqldb.MatchTables(typed, known)
		if len(found) == 0 {
			faults = append(faults, fault.New(fault.Usage, "capture %s has no table %s", c.Name, typed).Hint("to list the source's tables: cdc inspect --dsn %s", console.ShellWord(dsn.Redacted())))
		}
		for _, name := range found {
			if why := covered[slices.Index(known, name)].LeftOut; why != "" {
				faults = append(faults, fault.New(fault.Usage, "capture %s does not follow table %s: %s", c.Name, name, why))
			} else if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names, fault.Join(faults...)
}

// splitLists cuts a value at its commas, unless it is a table's name as it stands.
func splitLists(values []string, known []sqldb.Name) (typed []string) {
	for _, value := range values {
		if items := sqldb.SplitNames(value); len(items) > 1 && sqldb.MatchTables(value, known) == nil {
			typed = append(typed, items...)
		} else {
			typed = append(typed, value)
		}
	}
	return typed
}
