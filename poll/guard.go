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
	TypeID   uint32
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

// vanished returns an excluded column that is gone from the table with no new one in its place, if nothing proves that it was dropped.
// It may as well have taken the name of another of its type, which was dropped instead.
func vanished(settings capture.Settings, guarded []guardedTable, now *look) (column string) {
	at := slices.IndexFunc(guarded, func(old guardedTable) bool { return old.Name == nameOf(now.table) })
	if at < 0 || guarded[at].Identity != "" && guarded[at].Identity == now.identity() {
		return ""
	}
	old, names := guarded[at], columnNames(now.table)
	for place, column := range old.Columns {
		if !isExcluded(settings, old.Name, column.Name) || slices.Contains(names, column.Name) {
			continue
		}
		expected := old.placeAmong(place, names)
		isRenamed := expected < len(names) && !old.has(names[expected])
		mayBeIt := func(other sqldb.Column) bool {
			return other.TypeID == column.TypeID && old.has(other.Name) && !isExcluded(settings, old.Name, other.Name)
		}
		if !isRenamed && slices.ContainsFunc(now.table.Columns, mayBeIt) {
			return column.Name
		}
	}
	return ""
}

func (g guardedTable) has(name string) bool {
	return slices.ContainsFunc(g.Columns, func(column guardedColumn) bool { return column.Name == name })
}

// placeAmong returns where the column at a place would now be: after the last of those before it that are still there.
func (g guardedTable) placeAmong(place int, names []string) (expected int) {
	for _, earlier := range g.Columns[:place] {
		if at := slices.Index(names, earlier.Name); at >= 0 {
			expected = at + 1
		}
	}
	return expected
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
	if expected := g.placeAmong(place, names); expected < len(names) && names[expected] == g.Columns[place].Name {
		return nil
	}
	isNameLeft := slices.Contains(names, g.Columns[place].Name)
	for at, name := range names {
		// Where the name is simply gone, the next column moves up into its place. Where it lies elsewhere, two have swapped.
		if !g.has(name) || at == place && isNameLeft {
			suspects = append(suspects, name)
		}
	}
	return suspects
}

// guardedNow returns the tables to guard from now on. One that is gone stays as it was, since it may
// come back under any name. So does one that is refused, since nothing of its new shape has been accepted.
func guardedNow(settings capture.Settings, guarded []guardedTable, looks []*look) (next []guardedTable) {
	if len(settings.ExcludeColumns) == 0 {
		return nil
	}
	looks = slices.DeleteFunc(slices.Clone(looks), func(now *look) bool { return now.refusal != nil })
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
			one.Columns = append(one.Columns, guardedColumn{column.Name, column.TypeID, now.columnIdentity(i)})
		}
		next = append(next, one)
	}
	return next
}
