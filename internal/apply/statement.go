package apply

import (
	"slices"
	"strings"
)

// phrases are the parts of a statement that each engine spells its own way.
type phrases interface {
	// operand stands for a value, and may add it to the statement's arguments.
	operand(value cell) string
	// identical tests a column for exactly this value, null included, whatever its collation.
	identical(value cell) string
	// oneRow narrows a condition to one of the rows that meet it.
	oneRow(t *table, condition string) string
}

func joined[T any](items []T, separator string, spell func(T) string) string {
	var list strings.Builder
	for i, item := range items {
		if i > 0 {
			list.WriteString(separator)
		}
		list.WriteString(spell(item))
	}
	return list.String()
}

func columnList(cells []cell) string {
	return joined(cells, ", ", func(value cell) string { return value.column.quoted })
}

// equations spells "a = 1" for each cell, as a condition or as assignments.
func equations(p phrases, cells []cell, separator string) string {
	return joined(cells, separator, func(value cell) string { return value.column.quoted + " = " + p.operand(value) })
}

func hasColumn(cells []cell, c *column) bool {
	return slices.ContainsFunc(cells, func(value cell) bool { return value.column == c })
}

// rowCondition finds the row that a change is for.
func rowCondition(p phrases, c *change) string {
	if c.keyless {
		return p.oneRow(c.table, joined(c.where, " AND ", p.identical))
	}
	return equations(p, c.where, " AND ")
}

// statementFor spells any change but an insert. It asks for operands in the order in which they stand.
func statementFor(p phrases, c *change) string {
	switch c.action {
	case update:
		return "UPDATE " + c.table.alone + " SET " + equations(p, c.set, ", ") + " WHERE " + rowCondition(p, c)
	case remove:
		return "DELETE FROM " + c.table.alone + " WHERE " + rowCondition(p, c)
	case displace:
		// A collation may take both keys for one. MySQL reads the table that it deletes from only through a derived one.
		return "DELETE FROM " + c.table.alone + " WHERE " + rowCondition(p, c) + " AND NOT (" + equations(p, c.mover, " AND ") + ")" +
			" AND EXISTS (SELECT 1 FROM (SELECT 1 FROM " + c.table.alone + " WHERE " + equations(p, c.mover, " AND ") + " LIMIT 1) mover)"
	default:
		// TRUNCATE would commit on MySQL, and on PostgreSQL block readers and refuse a table that others refer to.
		return "DELETE FROM " + c.table.alone
	}
}

// onConflict turns an INSERT into an upsert on PostgreSQL and SQLite.
func onConflict(c *change) string {
	if c.keyless {
		return ""
	}
	settable := slices.DeleteFunc(slices.Clone(c.set), isFixed)
	if len(settable) == 0 {
		return " ON CONFLICT (" + columnList(c.where) + ") DO NOTHING"
	}
	return " ON CONFLICT (" + columnList(c.where) + ") DO UPDATE SET " +
		joined(settable, ", ", func(value cell) string { return value.column.quoted + " = excluded." + value.column.quoted })
}
