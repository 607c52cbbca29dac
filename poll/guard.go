package poll

import (
	"slices"

	"cdc/internal/capture"
	"cdc/internal/sqldb"
)

// guardedTable is a table with an excluded column, as the last look found it. By it the next look tells where that column went.
type guardedTable struct {
	Name     sqldb.Name
	Identity string `json:",omitempty"`
	Columns  []guardedColumn
}

type guardedColumn struct {
	Name     string
	Identity int `json:",omitempty"`
}

// suspect is a column that is not excluded by its name, but may hold an excluded column's values.
type suspect struct {
	table  sqldb.Name
	column string
	was    string // the excluded column's former table.column
}

// findSuspects compares the tables with the guarded ones. had tells whether the capture has sent a table's column before.
func findSuspects(settings capture.Settings, guarded []guardedTable, looks []*look, had func(sqldb.Name, string) bool) (found []suspect) {
	for _, old := range guarded {
		for place, column := range old.Columns {
			if !isExcluded(settings, old.Name, column.Name) {
				continue
			}
			for _, now := range looks {
				for _, name := range old.heirsOf(place, now, had) {
					if !isExcluded(settings, nameOf(now.table), name) {
						found = append(found, suspect{nameOf(now.table), name, old.Name.Table + "." + column.Name})
					}
				}
			}
		}
	}
	return found
}

// heirsOf returns the columns of a table that may be the one that this table had at that place.
func (g guardedTable) heirsOf(place int, now *look, had func(sqldb.Name, string) bool) []string {
	name, table := g.Columns[place].Name, nameOf(now.table)
	switch {
	case g.Identity != "" && g.Identity == now.identity():
		for i, column := range now.table.Columns {
			if now.columnIdentity(i) == g.Columns[place].Identity {
				return []string{column.Name}
			}
		}
		return nil
	case g.Name == table:
		return g.displaced(place, columnNames(now.table))
	case !g.resembles(now.table):
		return nil
	}
	// This may be the table under a new name, or one that was filled from it to take its place.
	names := columnNames(now.table)
	heirs := g.displaced(place, names)
	if slices.Contains(names, name) {
		heirs = append(heirs, name)
	}
	return slices.DeleteFunc(heirs, func(column string) bool { return had(table, column) })
}

// resembles reports whether the table has at least half of this one's columns.
func (g guardedTable) resembles(table *sqldb.Table) bool {
	shared := 0
	for _, column := range g.Columns {
		if table.Column(column.Name) != nil {
			shared++
		}
	}
	return 2*shared >= len(g.Columns)
}

// displaced is for columns without identities. A rename keeps a column in its place, after the same neighbour.
// If the excluded name is still there, nothing happened to it. Else any column that is new, or that now has that place, may be it.
func (g guardedTable) displaced(place int, names []string) (suspects []string) {
	expected := 0
	for _, earlier := range g.Columns[:place] {
		if at := slices.Index(names, earlier.Name); at >= 0 {
			expected = at + 1
		}
	}
	if expected < len(names) && names[expected] == g.Columns[place].Name {
		return nil
	}
	isNameLeft := slices.Contains(names, g.Columns[place].Name)
	for at, name := range names {
		before := slices.IndexFunc(g.Columns, func(column guardedColumn) bool { return column.Name == name })
		// Where the name is simply gone, the next column moves up into its place. Where it lies elsewhere, two have swapped.
		if before < 0 || at == place && isNameLeft {
			suspects = append(suspects, name)
		}
	}
	return suspects
}

// guardedNow returns the tables to guard from now on. One that is gone stays, since it may come back under any name.
func guardedNow(settings capture.Settings, guarded []guardedTable, looks []*look) (next []guardedTable) {
	if len(settings.ExcludeColumns) == 0 {
		return nil
	}
	for _, old := range guarded {
		if !slices.ContainsFunc(looks, func(now *look) bool { return nameOf(now.table) == old.Name }) {
			next = append(next, old)
		}
	}
	for _, now := range looks {
		name := nameOf(now.table)
		if excludedOf(settings, now.table) == nil && !slices.ContainsFunc(guarded, func(old guardedTable) bool { return old.Name == name }) {
			continue
		}
		one := guardedTable{Name: name, Identity: now.identity()}
		for i, column := range now.table.Columns {
			one.Columns = append(one.Columns, guardedColumn{column.Name, now.columnIdentity(i)})
		}
		next = append(next, one)
	}
	return next
}
