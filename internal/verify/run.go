package verify

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"syscall"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// mostAttempts bounds how often migrations can make one table's comparison begin again.
const mostAttempts = 5

// run takes the chosen tables one after another.
type run struct {
	capture     *capture.Capture
	coverage    Coverage
	typedTables []string
	repairs     bool
	ends        ends
	follower    *follower
	output      output

	link    *link             // nil until it is needed, and after an error
	covered []capture.Covered // at the last look
	chosen  []capture.Covered // of those
	tables  map[sqldb.Name]*tableState

	results        []*tableResult
	repairsAsked   int64
	repairFailures []error
	current        sqldb.Name
	currentRows    atomic.Int64
	warnings       console.Warnings
}

// tableState outlasts the attempts at one table.
type tableState struct {
	isDone   bool
	attempts int
	waitedAt string // the pair's shape when the copy was last given time to catch up with it
}

// compareAll goes on past a table that fails. Its error has every such failure.
func (r *run) compareAll(ctx context.Context) error {
	r.tables = map[sqldb.Name]*tableState{}
	defer r.disconnect()
	if err := r.connect(ctx); err != nil {
		return err
	}
	if err := r.chooseTables(ctx); err != nil {
		return err
	}
	var failures []error
	for next := 0; next < len(r.chosen); next++ {
		table := r.chosen[next]
		state := r.stateOf(table)
		if state.isDone {
			continue
		}
		result, err := r.compareTable(ctx, table, state)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.As(err, new(*os.PathError)) && errors.Is(err, syscall.EPIPE): // nobody reads the report
			return err
		case errors.Is(err, errAltered) && result.differences() == 0 && state.attempts < mostAttempts:
			// The table may have another name by now, so the list is gone through again.
			if err := r.chooseTables(ctx); err != nil {
				return fault.Join(append(failures, inTable(nameOf(table), err))...)
			}
			next = -1
			continue
		case err != nil:
			failures = append(failures, inTable(nameOf(table), err))
			result.Error = new(console.WithoutPasswords(fault.Message(err)))
			r.disconnect()
		}
		state.isDone = true
		result.Masked = table.Masked
		result.Equal = err == nil && result.differences() == 0
		r.results = append(r.results, result)
		if errors.As(err, new(unreachable)) {
			break
		}
	}
	return fault.Join(failures...)
}

func (r *run) stateOf(table capture.Covered) *tableState {
	if r.tables[nameOf(table)] == nil {
		r.tables[nameOf(table)] = &tableState{}
	}
	return r.tables[nameOf(table)]
}

// unreachable is a failure to connect, which the next table would meet too.
type unreachable struct{ error }

func (u unreachable) Unwrap() error { return u.error }

func (r *run) connect(ctx context.Context) (err error) {
	if r.link != nil {
		return nil
	}
	if r.link, err = r.ends.connect(ctx, r.capture); err != nil {
		r.link = nil
		return unreachable{err}
	}
	return nil
}

func (r *run) disconnect() {
	if r.link != nil {
		r.link.close()
		r.link = nil
	}
}

// chooseTables looks at what the capture sends now, and applies --table to it.
func (r *run) chooseTables(ctx context.Context) error {
	all, err := r.unmaskedCoverage(ctx)
	if err != nil {
		return r.capture.Explain(err)
	}
	chosen, err := chooseByName(r.capture, all, r.typedTables)
	if err != nil {
		return err
	}
	if len(r.typedTables) == 0 {
		chosen = r.withoutSkipped(chosen)
	}
	r.covered, r.chosen = all, chosen
	if len(r.chosen) == 0 {
		return fault.New(fault.Usage, "there is no table to compare").Hint("to see what the capture follows: %s", r.capture.Command("status"))
	}
	return nil
}

// withoutSkipped passes over the tables that the capture leaves alone on purpose, such as those that --setup must not publish.
// Any other that it cannot follow stays, and fails.
func (r *run) withoutSkipped(all []capture.Covered) []capture.Covered {
	report, _ := r.capture.Report() // without one, none is skipped
	skipped := map[sqldb.Name]bool{}
	for _, table := range report.Skipped {
		skipped[sqldb.Name{Schema: table.Schema, Table: table.Table}] = true
	}
	var kept []capture.Covered
	for _, table := range all {
		if table.LeftOut != "" && skipped[nameOf(table)] {
			r.warnings.Once(fmt.Sprintf("table %s is not compared, since the capture leaves it out: %s", nameOf(table), table.LeftOut))
			continue
		}
		kept = append(kept, table)
	}
	return kept
}

func chooseByName(c *capture.Capture, all []capture.Covered, typed []string) ([]capture.Covered, error) {
	if len(typed) == 0 {
		return all, nil
	}
	known := make([]sqldb.Name, len(all))
	for i, table := range all {
		known[i] = nameOf(table)
	}
	var named []sqldb.Name
	var unknown []error
	for _, value := range typed {
		items := sqldb.SplitNames(value)
		if len(items) == 0 || sqldb.MatchTables(value, known) != nil {
			items = []string{value}
		}
		for _, item := range items {
			found := sqldb.MatchTables(item, known)
			if named = append(named, found...); found == nil {
				unknown = append(unknown, fault.New(fault.Usage, "--table %s matches no table that capture %s sends", console.ShellWord(item), c.Name).
					Hint("give the table's name at the source, or leave out --table to compare all"))
			}
		}
	}
	chosen := slices.DeleteFunc(slices.Clone(all), func(table capture.Covered) bool { return !slices.Contains(named, nameOf(table)) })
	return chosen, fault.Join(unknown...)
}

func (r *run) describeInterruption() string {
	if len(r.chosen) == 0 {
		return "interrupted before any table was compared"
	}
	return fmt.Sprintf("interrupted after %d of %s, and %s of %s; the rest is not verified",
		len(r.results), counted(int64(len(r.chosen)), "table"), counted(r.currentRows.Load(), "row"), r.current)
}
