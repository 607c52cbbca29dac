package sqldb

import (
	"regexp"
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
		!c.Array && (c.BaseID == pgtype.NumericOID || c.BaseID == pgtype.Float8OID || engines[d].syntax().timesAreText && c.BaseID == pgtype.TextOID)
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

// CursorFit says how far a column can be trusted to move with every write.
type CursorFit int

// The fits, worst first.
const (
	NoCursor        CursorFit = iota
	InsertsOnly               // a serial number, which no update moves
	NamedAsCursor             // its name suggests it, but only the application keeps that promise
	StampedByServer           // the server sets it at each insert and update, and it is never null
)

var (
	updateName  = regexp.MustCompile(`(?i)updated|modified|changed|last_?update|version`)
	counterName = regexp.MustCompile(`(?i)version`)
)

// TracksUpdates guesses whether the column is meant to move with every write, as one like created_at is not.
func (c *Column) TracksUpdates() bool {
	return c.OnUpdate || updateName.MatchString(c.Name) && !strings.HasSuffix(strings.ToLower(c.Name), "by")
}

// NamesCounter guesses whether a cursor of this name counts writes, where others hold their time.
func NamesCounter(name string) bool { return counterName.MatchString(name) }

// GuessCursor picks the table's best cursor, and says how good it is. Only one that is StampedByServer is plainly safe
// without --reconcile. The column is nil with NoCursor.
func (d Driver) GuessCursor(table *Table) (*Column, CursorFit) {
	var best *Column
	bestFit := NoCursor
	for _, column := range d.Cursors(table) {
		if fit := column.cursorFit(); fit > bestFit {
			best, bestFit = column, fit
		}
	}
	return best, bestFit
}

func (c *Column) cursorFit() CursorFit {
	switch {
	case c.OnUpdate && !c.Nullable && strings.Contains(strings.ToLower(c.Default), "current_timestamp"):
		return StampedByServer
	case c.TracksUpdates():
		return NamedAsCursor
	case c.Serial:
		return InsertsOnly
	}
	return NoCursor
}

// PagingKey is the key by which the table can be read in pages: the primary key, else a unique one without nulls. It is nil if there is none.
func (t *Table) PagingKey() []string {
	if len(t.Key) > 0 {
		return t.Key
	}
	for _, index := range t.Indexes {
		if index.Unique && !slices.ContainsFunc(index.Columns, func(name string) bool { return t.Column(name).Nullable }) {
			return index.Columns
		}
	}
	return nil
}
