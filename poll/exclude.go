package poll

import (
	"slices"

	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// Settings.ExcludeColumns only ever grows, but for --include-column, or an empty --exclude-column.
// An entry is schema.table.column, or
// a column alone, which holds for every table. Entries stay when their column is gone, for whatever takes its name.

func exclusionName(settings capture.Settings, table sqldb.Name, column string) string {
	if namesMany(settings) {
		return table.String() + "." + column
	}
	return column
}

func isExcluded(settings capture.Settings, table sqldb.Name, column string) bool {
	list := settings.ExcludeColumns
	return len(list) > 0 && (slices.Contains(list, column) || slices.Contains(list, table.String()+"."+column))
}

func excludedOf(settings capture.Settings, table *sqldb.Table) (names []string) {
	for _, column := range table.Columns {
		if isExcluded(settings, nameOf(table), column.Name) {
			names = append(names, column.Name)
		}
	}
	return names
}

func (o Options) includes(table sqldb.Name, column string) bool {
	return slices.ContainsFunc(o.IncludeColumns, func(typed string) bool { return endsWithName(table.String()+"."+column, typed) })
}

// refuseIfVanished stops a table until the user has said what became of its excluded column.
func (c chooser) refuseIfVanished(guarded []guardedTable, now *look, options Options) {
	table := nameOf(now.table)
	if column := vanished(c.in.settings, guarded, now); column != "" && !options.includes(table, column) {
		now.refusal = fault.New(fault.Usage, "excluded column %s is gone from table %s, and may have taken another's name", column, table.Table).
			Hint("if it was dropped: %s", c.advice.pollWith("include-column", exclusionName(c.in.settings, table, column))).
			Hint("if it was renamed, add --exclude-column with its new name to that")
	}
}

// resolveExclusions joins the typed exclusions to the remembered ones, and takes out those that are to be included.
// isGuarded says that the capture has watched its excluded columns, and so knows what became of any that is gone.
func (c chooser) resolveExclusions(looks []*look, options Options, isGuarded bool) error {
	settings, remembered := &c.in.settings, c.in.before.ExcludeColumns
	var wanted []string
	for _, typed := range settings.ExcludeColumns {
		names := matchExclusion(*settings, looks, typed)
		if slices.Contains(remembered, typed) {
			names = []string{typed}
		} else if names == nil {
			names = slices.DeleteFunc(slices.Clone(remembered), func(entry string) bool { return !endsWithName(entry, typed) })
		}
		if len(names) == 0 {
			return c.unknownColumn(looks, "exclude-column", typed)
		}
		wanted = append(wanted, names...)
	}
	all := withoutRepeats(slices.Concat(remembered, wanted))
	if options.ForgetExcluded {
		all = withoutRepeats(wanted)
	}
	for _, typed := range options.IncludeColumns {
		var err error
		if all, err = c.include(looks, all, typed); err != nil {
			return err
		}
	}
	for _, entry := range remembered {
		if isGuarded || !slices.Contains(all, entry) || matchExclusion(*settings, looks, entry) != nil {
			continue
		}
		// Nothing tells whether it was dropped or renamed. It would then be sent under its new name.
		if slices.Contains(wanted, entry) {
			return c.unknownColumn(looks, "exclude-column", entry).
				Hint("if it was renamed or dropped, say what to exclude now, after: %s", c.advice.pollWith("exclude-column", ""))
		}
	}
	settings.ExcludeColumns = all
	return nil
}

// matchExclusion returns the entries that a typed name stands for.
func matchExclusion(settings capture.Settings, looks []*look, typed string) (entries []string) {
	var known []sqldb.ColumnName
	for _, one := range looks {
		table := one.table
		if column := table.FindColumn(typed); column != nil && (endsWithName(column.Name, typed) || column.Name == typed) {
			entries = append(entries, column.Name)
		}
		for _, column := range table.Columns {
			known = append(known, sqldb.ColumnName{Schema: table.Schema, Table: table.Name, Column: column.Name})
		}
	}
	if entries != nil {
		return entries
	}
	for _, found := range sqldb.MatchColumns(typed, known) {
		entries = append(entries, exclusionName(settings, sqldb.Name{Schema: found.Schema, Table: found.Table}, found.Column))
	}
	return entries
}

func (c chooser) include(looks []*look, entries []string, typed string) ([]string, error) {
	settings := c.in.settings
	matches := matchExclusion(settings, looks, typed)
	isMeant := func(entry string) bool { return slices.Contains(matches, entry) || endsWithName(entry, typed) }
	if c.in.given("exclude-column") && slices.ContainsFunc(settings.ExcludeColumns, isMeant) {
		return nil, fault.New(fault.Usage, "%s is given to both --include-column and --exclude-column", typed).Hint("leave one of them out")
	}
	left := slices.DeleteFunc(slices.Clone(entries), isMeant)
	isGoneFromOneTable := slices.ContainsFunc(entries, func(entry string) bool { return endsWithName(typed, entry) })
	if len(left) == len(entries) && matches == nil && !isGoneFromOneTable {
		return nil, c.unknownColumn(looks, "include-column", typed)
	}
	for _, entry := range left {
		if slices.ContainsFunc(matches, func(match string) bool { return endsWithName(match, entry) }) {
			return nil, fault.New(fault.Usage, "column %s is excluded from every table, so it cannot be included in one", entry).
				Hint("give --include-column %s, and --exclude-column TABLE.%[1]s in a run before it for the other tables", entry)
		}
	}
	return left, nil
}

func (c chooser) unknownColumn(looks []*look, flag, typed string) *fault.Error {
	if !namesMany(c.in.settings) {
		return noSuchColumn(looks[0].table, flag, typed)
	}
	return fault.New(fault.Usage, "the tables to poll have no column %s for --%s", typed, flag).Hint("give TABLE.COLUMN, or a column's name for every table")
}
