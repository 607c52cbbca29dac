package mysql

import (
	"regexp"
	"slices"
	"strings"

	"cdc/internal/binlog"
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
