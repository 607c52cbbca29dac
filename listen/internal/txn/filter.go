package txn

import (
	"maps"
	"slices"
	"strings"

	"cdc/internal/capture"
	"cdc/internal/fault"
)

// Filter is --table and --exclude-column. Users give names, and it holds on to the identities that those names have had,
// so that a rename neither hides a table nor shows a column.
type Filter struct {
	tables, columns []string // as the catalog spells them; no tables means all
	command         string   // that runs the capture again, for hints
	state           *State
	passed          map[ID]bool
}

// Remembers is what a filter keeps between runs.
type Remembers struct {
	Tables, Columns []string           `json:",omitempty"` // the names that have matched
	Excluded        map[ID][]Exclusion `json:",omitempty"`
}

// Candidate is a table under a name that it has or had.
type Candidate struct {
	ID    ID
	Shape Shape

	// Only the catalog tells these.
	ColumnIDs []string // the identity of each column of Shape; not nil if the candidate is from the catalog
	Ancestors []Shape  // the names of the tables that it is a partition or a child of; a filter on one holds for it too
}

// names returns every way to name the table.
func (c Candidate) names() []string {
	names := []string{c.Shape.Name, c.Shape.String()}
	for _, ancestor := range c.Ancestors {
		names = append(names, ancestor.Name, ancestor.String())
	}
	return names
}

// FilterOptions say what to keep.
type FilterOptions struct {
	Tables, Columns []string
	Command         string // that runs the capture again
	Sender          string // what sends the tables, as in "publication orders"
	ListHint        string // how to list them
}

// MergeExclusions returns the columns that are to stay out. Letting a column out takes an explicit word,
// so those given add to those remembered, unless the empty name is among them.
func MergeExclusions(recorder *capture.Recorder) []string {
	given := recorder.Settings().ExcludeColumns
	var merged []string
	if !slices.Contains(given, "") && len(given) > 0 {
		merged = slices.Clone(recorder.Config.Settings.ExcludeColumns)
	}
	for _, name := range given {
		if name != "" && !slices.Contains(merged, name) {
			merged = append(merged, name)
		}
	}
	return merged
}

// NewFilter matches the names against the tables that the catalog lists, and those that the state knows.
// It refuses a name that matches nothing and never has.
func NewFilter(options FilterOptions, state *State, listed []Candidate) (*Filter, error) {
	f := &Filter{command: options.Command, state: state, passed: map[ID]bool{}}
	candidates := slices.Clone(listed)
	for id, known := range state.Tables {
		candidates = append(candidates, Candidate{ID: id, Shape: known.Shape})
	}
	var earlier Remembers
	if state.Filter != nil {
		earlier = *state.Filter
	}

	var faults []error
	match := func(flag, noun string, given, matchedEarlier, known []string) []string {
		found, unknown := spell(given, slices.Concat(known, matchedEarlier))
		for _, name := range unknown {
			faults = append(faults, fault.New(fault.Usage, "--%s %s matches no %s that %s sends", flag, name, noun, options.Sender).Hint("%s", options.ListHint))
		}
		slices.Sort(found)
		return slices.Compact(found)
	}
	tableNames, columnNames := allNames(candidates, len(options.Columns) > 0)
	f.tables = match("table", "table", options.Tables, earlier.Tables, tableNames)
	f.columns = match("exclude-column", "TABLE.COLUMN", options.Columns, earlier.Columns, columnNames)
	f.remember(earlier)

	// A table that passed under a name that it has since lost goes on passing, until --table leaves a name out.
	if len(earlier.Tables) > 0 && isSubset(earlier.Tables, f.tables) {
		for id := range state.Tables {
			f.passed[id] = true
		}
	}
	for _, one := range candidates {
		err := f.check(one)
		if err != nil && !slices.ContainsFunc(faults, func(other error) bool { return other.Error() == err.Error() }) {
			faults = append(faults, err)
		}
	}
	return f, fault.Join(faults...)
}

// remember puts this run's names into the state. What the earlier names excluded stays out, unless one of them has been lifted.
func (f *Filter) remember(earlier Remembers) {
	if !slices.Equal(earlier.Tables, f.tables) || !slices.Equal(earlier.Columns, f.columns) {
		f.state.Touch()
	}
	f.state.Filter = &Remembers{Tables: f.tables, Columns: f.columns, Excluded: map[ID][]Exclusion{}}
	if isSubset(earlier.Columns, f.columns) {
		maps.Copy(f.state.Filter.Excluded, earlier.Excluded)
	}
}

func isSubset(some, all []string) bool {
	return !slices.ContainsFunc(some, func(name string) bool { return !slices.Contains(all, name) })
}

func allNames(candidates []Candidate, withColumns bool) (tables, columns []string) {
	for _, one := range candidates {
		for _, name := range one.names() {
			tables = append(tables, name)
			for _, column := range one.Shape.Columns {
				if withColumns {
					columns = append(columns, name+"."+column.Name)
				}
			}
		}
	}
	return tables, columns
}

// spell finds each name as it was typed, else in any letter case and without quotes, else as a list with commas.
func spell(given, known []string) (found, unknown []string) {
	for _, name := range given {
		if slices.Contains(known, name) {
			found = append(found, name)
			continue
		}
		unquoted := strings.ReplaceAll(strings.TrimSpace(name), `"`, "")
		alike := slices.DeleteFunc(slices.Clone(known), func(other string) bool { return !strings.EqualFold(other, unquoted) })
		first, rest, isList := strings.Cut(name, ",")
		switch {
		case slices.Contains(alike, unquoted):
			found = append(found, unquoted)
		case len(alike) > 0:
			found = append(found, alike...)
		case isList:
			more, missing := spell([]string{first, rest}, known)
			found = append(found, more...)
			unknown = append(unknown, missing...)
		default:
			unknown = append(unknown, name)
		}
	}
	return found, unknown
}

// Passes reports whether the table's changes are kept. It also takes note of the columns that the names exclude.
func (f *Filter) Passes(table Candidate) bool {
	if len(f.tables) == 0 || slices.ContainsFunc(table.names(), func(name string) bool { return slices.Contains(f.tables, name) }) {
		f.passed[table.ID] = true
	}
	if len(f.columns) > 0 {
		f.noteExclusions(table)
	}
	return f.passed[table.ID]
}

// check refuses to leave out a column of the key.
func (f *Filter) check(table Candidate) error {
	if !f.Passes(table) {
		return nil
	}
	for _, name := range f.Excluded(table.ID) {
		if slices.Contains(table.Shape.Key, name) {
			return fault.New(fault.Usage, "--exclude-column cannot leave out %s.%s, which is part of the key", table.Shape, name)
		}
	}
	return nil
}
