package engine

import (
	"slices"
	"strings"
)

// Phrases are the parts of a statement that each engine spells its own way.
type Phrases interface {
	// Operand stands for a value, and may add it to the statement's arguments.
	Operand(value Cell) string
	// Identical tests a column for exactly this value, null included, whatever its collation.
	Identical(value Cell) string
	// OneRow narrows a condition to one of the rows that meet it.
	OneRow(t *Table, condition string) string
}

// Joined spells each item, with a separator between them.
func Joined[T any](items []T, separator string, spell func(T) string) string {
	var list strings.Builder
	for i, item := range items {
		if i > 0 {
			list.WriteString(separator)
		}
		list.WriteString(spell(item))
	}
	return list.String()
}

// ColumnList names the cells' columns.
func ColumnList(cells []Cell) string {
	return Joined(cells, ", ", func(value Cell) string { return value.Column.Quoted })
}

// Assignments spells "a = 1, b = 2".
func Assignments(p Phrases, cells []Cell) string {
	return Joined(cells, ", ", func(value Cell) string { return value.Column.Quoted + " = " + p.Operand(value) })
}

// Equalities spells "a = 1 AND b = 2".
func Equalities(p Phrases, cells []Cell) string {
	return Joined(cells, " AND ", func(value Cell) string { return value.Column.Is(p.Operand(value)) })
}

// Is spells the test that the column equals an operand.
func (c *Column) Is(operand string) string {
	return c.Quoted + c.Compared + " " + c.Equals + " " + operand
}

// Matching spells the test that a row of t and a row of its stage, which goes by the name staged, agree in some columns.
func Matching(t *Table, pairs []Pair) string {
	return Joined(pairs, " AND ", func(p Pair) string { return t.Quoted + "." + p.Shown.Is("staged."+p.Staged.Quoted+p.Shown.Compared) })
}

// StagedValues spells "a = staged.a, b = staged.b".
func StagedValues(pairs []Pair) string {
	return Joined(pairs, ", ", func(p Pair) string { return p.Shown.Quoted + " = staged." + p.Staged.Quoted })
}

// IsFixed reports whether UPDATE may not set the cell's column.
func IsFixed(value Cell) bool { return value.Column.Fixed }

// HasColumn reports whether one of the cells is for c.
func HasColumn(cells []Cell, c *Column) bool {
	return slices.ContainsFunc(cells, func(value Cell) bool { return value.Column == c })
}

// RowCondition finds the row that a change is for.
func RowCondition(p Phrases, c *Change) string {
	if c.Keyless {
		return p.OneRow(c.Table, Joined(c.Where, " AND ", p.Identical))
	}
	return Equalities(p, c.Where)
}

// StatementFor spells any change but an insert. It asks for operands in the order in which they stand.
func StatementFor(p Phrases, c *Change) string {
	switch c.Action {
	case Update:
		if c.Where == nil {
			return "UPDATE " + c.Table.Alone + " SET " + Assignments(p, c.Set)
		}
		return "UPDATE " + c.Table.Alone + " SET " + Assignments(p, c.Set) + " WHERE " + RowCondition(p, c)
	case Remove:
		return "DELETE FROM " + c.Table.Alone + " WHERE " + RowCondition(p, c)
	case Displace:
		// A collation may take both keys for one. MySQL reads the table that it deletes from only through a derived one.
		return "DELETE FROM " + c.Table.Alone + " WHERE " + RowCondition(p, c) + " AND NOT (" + Equalities(p, c.Mover) + ")" +
			" AND EXISTS (SELECT 1 FROM (SELECT 1 FROM " + c.Table.Alone + " WHERE " + Equalities(p, c.Mover) + " LIMIT 1) mover)"
	default:
		// TRUNCATE would commit on MySQL, and on PostgreSQL block readers and refuse a table that others refer to.
		return "DELETE FROM " + c.Table.Alone
	}
}

// OnConflict turns an INSERT into an upsert on PostgreSQL and SQLite.
func OnConflict(c *Change) string {
	if c.Keyless || c.Appends {
		return ""
	}
	settable := slices.DeleteFunc(slices.Clone(c.Set), IsFixed)
	if len(settable) == 0 {
		return " ON CONFLICT (" + ColumnList(c.Where) + ") DO NOTHING"
	}
	return " ON CONFLICT (" + ColumnList(c.Where) + ") DO UPDATE SET " +
		Joined(settable, ", ", func(value Cell) string { return value.Column.Quoted + " = excluded." + value.Column.Quoted })
}
