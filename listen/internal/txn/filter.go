package txn

import (
	"maps"
	"slices"

	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// Filter is --table and --exclude-column. Users give names, and it holds on to the identities that those names have had,
// so that a rename neither hides a table nor shows a column.
type Filter struct {
	kept    *Remembers // it is the state's
	command string     // that runs the capture again, for hints
	state   *State
	passed  map[ID]bool
}

// Remembers is what a filter keeps between runs.
type Remembers struct {
	Tables, Columns []string           `json:",omitempty"` // as typed; no tables means all
	TableNames      []sqldb.Name       `json:",omitempty"` // what those have matched
	ColumnNames     []sqldb.ColumnName `json:",omitempty"`
	Excluded        map[ID][]Exclusion `json:",omitempty"`

	passedBeforeReset []ID // the state of a new epoch has no tables yet to say so
}

// anySchema stands in a matched name for a schema that was not typed.
const anySchema = ""

// Candidate is a table under a name that it has or had.
type Candidate struct {
	ID    ID
	Shape Shape

	// Only the catalog tells these.
	ColumnIDs []string     // the identity of each column of Shape; not nil if the candidate is from the catalog
	Ancestors []sqldb.Name // the tables that it is a partition or a child of; a filter on one holds for it too
}

func (c Candidate) names() []sqldb.Name {
	return append([]sqldb.Name{{Schema: c.Shape.Schema, Table: c.Shape.Name}}, c.Ancestors...)
}

// goesBy reports whether a matched name is the table's, or that of one above it.
func (c Candidate) goesBy(matched sqldb.Name) bool {
	return slices.ContainsFunc(c.names(), func(name sqldb.Name) bool {
		return name.Table == matched.Table && (matched.Schema == anySchema || name.Schema == matched.Schema)
	})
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
		merged = slices.Clone(recorder.Capture.Config.Settings.ExcludeColumns)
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
	var earlier Remembers
	if state.Filter != nil {
		earlier = *state.Filter
	}
	f := &Filter{kept: &Remembers{Tables: options.Tables, Columns: options.Columns}, command: options.Command, state: state, passed: map[ID]bool{}}
	f.inherit(earlier)
	state.Filter = f.kept

	candidates := slices.Clone(listed)
	for id, known := range state.Tables {
		candidates = append(candidates, Candidate{ID: id, Shape: known.Shape})
	}
	faults := f.match(options, earlier, candidates)
	for _, one := range candidates {
		err := f.check(one)
		if err != nil && !slices.ContainsFunc(faults, func(other error) bool { return other.Error() == err.Error() }) {
			faults = append(faults, err)
		}
	}
	return f, fault.Join(faults...)
}

// inherit keeps what the names of earlier runs have matched, unless one of those names has been taken back.
func (f *Filter) inherit(earlier Remembers) {
	if !slices.Equal(earlier.Tables, f.kept.Tables) || !slices.Equal(earlier.Columns, f.kept.Columns) {
		f.state.Touch()
	}
	f.kept.Excluded = map[ID][]Exclusion{}
	if isSubset(earlier.Columns, f.kept.Columns) {
		f.kept.ColumnNames = slices.Clone(earlier.ColumnNames)
		maps.Copy(f.kept.Excluded, earlier.Excluded)
	}
	if len(earlier.Tables) > 0 && isSubset(earlier.Tables, f.kept.Tables) {
		f.kept.TableNames = slices.Clone(earlier.TableNames)
		for _, id := range slices.AppendSeq(earlier.passedBeforeReset, maps.Keys(f.state.Tables)) {
			f.passed[id] = true
		}
	}
}

func isSubset(some, all []string) bool {
	return !slices.ContainsFunc(some, func(name string) bool { return !slices.Contains(all, name) })
}

// match finds what each typed name means.
func (f *Filter) match(options FilterOptions, earlier Remembers, candidates []Candidate) (faults []error) {
	var tables []sqldb.Name
	var columns []sqldb.ColumnName
	for _, one := range candidates {
		for _, name := range one.names() {
			tables = append(tables, name)
			for _, column := range one.Shape.Columns {
				if len(options.Columns) > 0 {
					columns = append(columns, sqldb.ColumnName{Schema: name.Schema, Table: name.Table, Column: column.Name})
				}
			}
		}
	}
	refuse := func(flag, noun string, unknown []string) {
		for _, name := range unknown {
			faults = append(faults, fault.New(fault.Usage, "--%s %s matches no %s that %s sends", flag, name, noun, options.Sender).Hint("%s", options.ListHint))
		}
	}
	for _, typed := range options.Tables {
		found, unknown := spell(typed, tables, sqldb.MatchTables, func(name *sqldb.Name) { name.Schema = anySchema })
		f.kept.TableNames = union(f.kept.TableNames, found)
		if !slices.Contains(earlier.Tables, typed) {
			refuse("table", "table", unknown)
		}
	}
	for _, typed := range options.Columns {
		found, unknown := spell(typed, columns, sqldb.MatchColumns, func(name *sqldb.ColumnName) { name.Schema = anySchema })
		f.kept.ColumnNames = union(f.kept.ColumnNames, found)
		if !slices.Contains(earlier.Columns, typed) {
			refuse("exclude-column", "TABLE.COLUMN", unknown)
		}
	}
	return faults
}

// spell reads a typed text as one name, else as a list with commas. A name that is typed
// without its schema also holds for the tables that other schemas may get later.
func spell[Name comparable](typed string, known []Name, match func(string, []Name) []Name, dropSchema func(*Name)) (found []Name, unknown []string) {
	items := []string{typed}
	if list := sqldb.SplitNames(typed); len(list) > 1 && match(typed, known) == nil {
		items = list
	}
	for _, item := range items {
		names := match(item, known)
		if names == nil {
			unknown = append(unknown, item)
		}
		for _, name := range names {
			bare := name
			dropSchema(&bare)
			if match(item, []Name{bare}) != nil {
				name = bare
			}
			found = append(found, name)
		}
	}
	return found, unknown
}

func union[Name comparable](names, more []Name) []Name {
	for _, name := range more {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Passes reports whether the table's changes are kept. It also takes note of the columns that the names exclude.
func (f *Filter) Passes(table Candidate) bool {
	if len(f.kept.Tables) == 0 || slices.ContainsFunc(f.kept.TableNames, table.goesBy) {
		f.passed[table.ID] = true
	}
	if len(f.kept.Columns) > 0 {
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

// Unmatched returns the names of --table that no listed table goes by, unless a table that passes may have had one of them.
func (f *Filter) Unmatched(listed []Candidate) []sqldb.Name {
	renamed := slices.ContainsFunc(listed, func(table Candidate) bool {
		return f.passed[table.ID] && !slices.ContainsFunc(f.kept.TableNames, table.goesBy)
	})
	return slices.DeleteFunc(slices.Clone(f.kept.TableNames), func(name sqldb.Name) bool {
		return renamed || slices.ContainsFunc(listed, func(table Candidate) bool { return table.goesBy(name) })
	})
}
