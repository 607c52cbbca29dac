package txn

import (
	"slices"

	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// Exclusion is a column that stays out.
type Exclusion struct {
	Name string // under which it was excluded
	ID   string `json:",omitempty"` // empty if only the log has shown the column
	Now  string `json:",omitempty"` // its name at the last look at the catalog; empty once it has been dropped
}

// Excluded returns the names of the table's columns that stay out.
func (f *Filter) Excluded(id ID) (names []string) {
	for _, exclusion := range f.kept.Excluded[id] {
		names = append(names, exclusion.Name)
	}
	return names
}

func (f *Filter) noteExclusions(table Candidate) {
	before := f.kept.Excluded[table.ID]
	exclusions := slices.Clone(before)
	for place, column := range table.Shape.Columns {
		if !f.excludes(table, column.Name) {
			continue
		}
		found := Exclusion{Name: column.Name}
		if table.ColumnIDs != nil {
			found.ID = table.ColumnIDs[place]
		}
		covers := func(other Exclusion) bool {
			return other.Name == found.Name && (found.ID == "" || other.ID == found.ID)
		}
		if !slices.ContainsFunc(exclusions, covers) {
			exclusions = append(exclusions, found)
		}
	}
	if table.ColumnIDs != nil {
		for i := range exclusions {
			exclusions[i].Now = ""
			if place := slices.Index(table.ColumnIDs, exclusions[i].ID); place >= 0 {
				exclusions[i].Now = table.Shape.Columns[place].Name
				f.keepNewName(table, exclusions[i])
			}
		}
	}
	if !slices.Equal(before, exclusions) {
		f.kept.Excluded[table.ID] = exclusions
		f.state.Touch()
	}
}

// keepNewName adds to the user's names the one that an excluded column has after a rename, its own or its table's.
// A table that is made again has no identity in common with the old one, so only that name keeps its column out.
func (f *Filter) keepNewName(table Candidate, exclusion Exclusion) {
	mustAsk := exclusion.Now != exclusion.Name && !f.state.Mirror // CheckRenames does
	if mustAsk || f.excludes(table, exclusion.Now) {
		return
	}
	f.kept.ColumnNames = append(f.kept.ColumnNames, sqldb.ColumnName{Schema: table.Shape.Schema, Table: table.Shape.Name, Column: exclusion.Now})
	f.state.Touch()
}

// excludes reports whether one of the user's names is that of the column.
func (f *Filter) excludes(table Candidate, column string) bool {
	return slices.ContainsFunc(f.kept.ColumnNames, func(name sqldb.ColumnName) bool {
		return name.Column == column && table.goesBy(sqldb.Name{Schema: name.Schema, Table: name.Table})
	})
}

// excludeNamesakes is for a table that was dropped before any look at the catalog. It may have been a partition or a child
// of one with an excluded column, or that very table under another name. So every column with such a name stays out.
func (f *Filter) excludeNamesakes(id ID, shape Shape) {
	for _, name := range f.kept.ColumnNames {
		if shape.column(name.Column) >= 0 && !slices.Contains(shape.Key, name.Column) {
			f.kept.Excluded[id] = union(f.kept.Excluded[id], []Exclusion{{Name: name.Column}})
		}
	}
}

// Hides reports whether a column that the catalog has shown stays out: by its identity, or by the name that it has.
func (f *Filter) Hides(id ID, name, identity string) bool {
	return slices.ContainsFunc(f.kept.Excluded[id], func(exclusion Exclusion) bool { return exclusion.Name == name || exclusion.ID == identity })
}

// CheckRenames stops where a column of a table's new shape may be an excluded one under another name.
// A log tells a column's name and type, but not its identity.
func (f *Filter) CheckRenames(id ID, old, current Shape) error {
	excluded := f.Excluded(id)
	for _, exclusion := range f.kept.Excluded[id] {
		was := old.column(exclusion.Name)
		if was < 0 {
			continue
		}
		for place, column := range current.Columns {
			if !slices.Contains(excluded, column.Name) && exclusion.mayBe(old, current, was, place) {
				return f.renamed(current, exclusion.Name, column.Name)
			}
		}
	}
	return nil
}

// mayBe reports whether the column at place in current may be the excluded one, which was at was in old.
func (e Exclusion) mayBe(old, current Shape, was, place int) bool {
	column := current.Columns[place]
	earlier := old.column(column.Name)
	if e.Now != "" && e.Now != e.Name {
		// The catalog proves a rename. Unless the column is still where it was, under its old name, it is
		// one that has a new name or has changed places. In PostgreSQL it cannot have moved to the right.
		stillThere := current.column(e.Name) == was && column.Name != e.Now
		return !stillThere && place <= was && earlier != place && (earlier < 0 || column.Name == e.Now)
	}
	gone := current.column(e.Name) < 0
	return gone && earlier < 0 && column.TypeID == old.Columns[was].TypeID
}

func (f *Filter) renamed(table Shape, excluded, suspect string) error {
	return fault.New(fault.Usage, "the excluded column %s of %s is gone, and the new column %s may be it under another name; capture stopped before it", excluded, table, suspect).
		Hint("to keep it out too: %s --exclude-column %s", f.command, console.ShellWord(table.String()+"."+suspect)).
		Hint("if it is another column: %s --exclude-column '', followed by each --exclude-column that still holds", f.command)
}
