package mysql

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"cdc/internal/binlog"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// shadowName matches the tables that gh-ost and pt-online-schema-change make for one that they alter. Its name is the first group.
var shadowName = regexp.MustCompile(`^_+(.+)_(?:gho|del|new|old)$`)

// columnsOf returns those of the excluded columns that are of a table. A shadow table has the values of its original, and so its exclusions.
func columnsOf(table schema.Name, excluded []sqldb.ColumnName) (columns []string) {
	shadow := shadowName.FindStringSubmatch(table.Name)
	for _, column := range excluded {
		if column.Schema == table.Schema && (column.Table == table.Name || shadow != nil && shadow[1] == strings.TrimLeft(column.Table, "_")) {
			columns = append(columns, column.Column)
		}
	}
	return columns
}

// noteAliases adds the names that a statement gives to excluded columns, and reports whether there are any.
// Kept with the flag's value, they outlast the table, and the lifting of another exclusion.
func (f *filter) noteAliases(effect binlog.Effect) (noted bool) {
	table := effect.Table
	if effect.Kind == binlog.Renames {
		table = effect.To
	}
	for typed, excluded := range f.columns {
		for _, column := range columnsOf(effect.Table, excluded) {
			alias := newName(effect.Columns, column)
			if !containsFold(columnsOf(table, f.columns[typed]), alias) {
				f.columns[typed] = append(slices.Clip(f.columns[typed]), sqldb.ColumnName{Schema: table.Schema, Table: table.Name, Column: alias})
				noted = true
			}
		}
	}
	return noted
}

// checkStranger refuses a table that no statement has brought, if it may be one with excluded columns that was renamed in a gap of the log.
// That one is gone, and at least half of its columns' names are the stranger's. An exclusion on the stranger shows that the user has seen to it.
func (ts *tables) checkStranger(ctx context.Context, catalog *catalogReader, name schema.Name, seen *look) error {
	if seen == nil {
		return nil
	}
	columns := columnNames(seen.table.Description.Columns)
	if slices.ContainsFunc(columns, func(column string) bool { return ts.filter.excludes(name, column) }) {
		return nil
	}
	for _, t := range ts.state.Tables {
		own := columnNames(t.Look.Description.Columns)
		shared := slices.DeleteFunc(slices.Clone(own), func(column string) bool { return !containsFold(columns, column) })
		if len(t.Excluded) == 0 || 2*len(shared) < len(own) {
			continue
		}
		still, err := catalog.look(ctx, t.name())
		if err != nil {
			return err
		}
		if still == nil {
			return fault.New(fault.Usage, "table %s, with the excluded column %s, is gone, and the new table %s may be it under another name; capture stopped before it", t.name(), t.Excluded[0], name).
				Hint("to keep its columns out too, for each: %s --exclude-column %s", ts.filter.command, console.ShellWord(name.String()+".COLUMN")).
				Hint("if it is another table: %s --exclude-column '', followed by each --exclude-column that still holds", ts.filter.command)
		}
	}
	return nil
}
