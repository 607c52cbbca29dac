package sqldb

import (
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
)

// cursorNames are the usual names of a cursor, best first, as plainName gives them.
var cursorNames = []string{"updatedat", "modifiedat", "lastmodified", "changedat", "version", "rowversion"}

func plainName(name string) string {
	return strings.ToLower(strings.ReplaceAll(name, "_", ""))
}

// IsTime reports whether the column holds a timestamp or a date.
func (c *Column) IsTime() bool {
	return !c.Array && (c.BaseID == pgtype.TimestampOID || c.BaseID == pgtype.TimestamptzOID || c.BaseID == pgtype.DateOID)
}

// IsInteger reports whether the column holds whole numbers.
func (c *Column) IsInteger() bool {
	return !c.Array && (c.BaseID == pgtype.Int2OID || c.BaseID == pgtype.Int4OID || c.BaseID == pgtype.Int8OID ||
		c.BaseID == pgtype.NumericOID && strings.HasPrefix(c.Type, "bigint"))
}

// CanBeCursor reports whether the driver can poll by the column: a time or a number, and on SQLite, which has no type for times, also text.
func (d Driver) CanBeCursor(c *Column) bool {
	return c.IsTime() || c.IsInteger() ||
		!c.Array && (c.BaseID == pgtype.NumericOID || c.BaseID == pgtype.Float8OID || d == SQLite && c.BaseID == pgtype.TextOID)
}

// Cursors ranks the columns that could be a table's cursor, best first: the usual names, then timestamps, then integers.
func (d Driver) Cursors(table *Table) []*Column {
	const unfit = -1
	rank := func(c *Column) int {
		switch named := slices.Index(cursorNames, plainName(c.Name)); {
		case !d.CanBeCursor(c):
			return unfit
		case named >= 0:
			return named
		case c.OnUpdate:
			return len(cursorNames)
		case c.IsTime() && c.BaseID != pgtype.DateOID:
			return len(cursorNames) + 1
		case c.IsInteger() && c.Serial:
			return len(cursorNames) + 2
		case c.IsInteger():
			return len(cursorNames) + 3
		}
		return unfit
	}
	var ranked []*Column
	for i := range table.Columns {
		if rank(&table.Columns[i]) != unfit {
			ranked = append(ranked, &table.Columns[i])
		}
	}
	slices.SortStableFunc(ranked, func(a, b *Column) int { return rank(a) - rank(b) })
	return ranked
}
