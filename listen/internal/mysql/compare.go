package mysql

import (
	"slices"

	"cdc/internal/binlog"
	"cdc/internal/catalog"
	"cdc/internal/schema"
)

// compare is catalog.Compare with what only this engine can prove: the value of an added column, and that a type has only grown.
func compare(sent, now *catalog.Table, fills map[int]binlog.Fill) catalog.Change {
	change := catalog.Compare(sent, now, nil)
	if change.CopyBecause == "" || sent.Description.Identity != now.Description.Identity {
		return change
	}
	// The rule is asked again, about a table that has those harmless changes behind it.
	bridge := *sent
	columns := slices.Clone(sent.Description.Columns)
	for i, column := range now.Description.Columns {
		at := slices.IndexFunc(columns, func(old schema.Column) bool { return old.Identity == column.Identity })
		if at >= 0 && widens(columns[at], column) {
			columns[at].Type = column.Type
		}
		if value, known := fills[column.Identity].ValueIn(column); at < 0 && known {
			columns = append(columns, column)
			change.Description.Columns[i].OldValue = value
		}
	}
	bridge.Description.Columns = columns
	change.CopyBecause = catalog.Compare(&bridge, now, nil).CopyBecause
	change.Description.CopyFollows = change.CopyBecause != ""
	return change
}

// growing lists families of types, each of which holds all that those before it do.
var growing = [][]string{
	{"tinyint", "smallint", "mediumint", "int", "bigint"},
	{"tinytext", "text", "mediumtext", "longtext"},
	{"tinyblob", "blob", "mediumblob", "longblob"},
	{"varchar", "mediumtext", "longtext"},
}

// widens reports whether every value of a column keeps its text in the column's new type.
func widens(old, now schema.Column) bool {
	was, is := old.Base, now.Base
	if was.Unsigned != is.Unsigned {
		return false
	}
	for _, family := range growing {
		if from, to := slices.Index(family, was.Name), slices.Index(family, is.Name); from >= 0 && (from < to || from == to && was.Name != "varchar") {
			return true
		}
	}
	if was.Name != is.Name {
		return false
	}
	switch is.Name {
	case "varchar", "varbinary", "char":
		return was.Length <= is.Length
	case "decimal":
		return was.Scale != nil && is.Scale != nil && *was.Scale == *is.Scale && *was.Precision <= *is.Precision
	case "enum", "set":
		return len(old.Labels) <= len(now.Labels) && slices.Equal(old.Labels, now.Labels[:len(old.Labels)])
	}
	return false
}
