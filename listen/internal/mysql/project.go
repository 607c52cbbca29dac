package mysql

import (
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/binlog"
	"cdc/internal/schema"
)

// projection works out a table's columns after a statement from those before it.
type projection struct {
	table   *table
	seen    []schema.Column // as the catalog has them now, which may be after more statements
	columns []schema.Column
	fills   map[int]binlog.Fill
	doubt   string
}

// project changes the table's look. It returns the fills of the added columns, and a reason if the result cannot be trusted.
func (t *table) project(changes []binlog.ColumnChange, seen *look) (fills map[int]binlog.Fill, doubt string) {
	before := t.Look.Description.Columns
	p := projection{table: t, columns: slices.Clone(before), fills: map[int]binlog.Fill{}}
	if seen != nil {
		p.seen = seen.table.Description.Columns
	}
	for _, change := range changes {
		if at := findColumn(before, change.From); at >= 0 && change.From != "" { // else it said IF EXISTS
			p.change(&p.columns[at], change)
		}
	}
	next := *t.Look
	next.Description.Key, t.Excluded = renamed(next.Description.Key, before, p.columns), renamed(t.Excluded, before, p.columns)
	p.columns = slices.DeleteFunc(p.columns, func(column schema.Column) bool { return column.Name == "" })
	for _, change := range changes {
		if change.From == "" && findColumn(p.columns, change.To) < 0 { // else it said IF NOT EXISTS
			added := p.borrow(t.newColumnIdentity(), change)
			p.columns, p.fills[added.Identity] = append(p.columns, added), change.Fill
		}
	}
	if sameSet(columnNames(p.columns), columnNames(p.seen)) {
		slices.SortFunc(p.columns, func(a, b schema.Column) int { return findColumn(p.seen, a.Name) - findColumn(p.seen, b.Name) })
	}
	next.Description.Columns = p.columns
	t.Look = &next
	return p.fills, p.doubt
}

// change leaves a dropped column without a name.
func (p *projection) change(column *schema.Column, change binlog.ColumnChange) {
	if slices.Contains(p.table.Borrowed, column.Identity) {
		p.doubt = "its column " + column.Name + " was changed twice before the catalog could be read"
	}
	if column.Name = change.To; change.TypeName != "" {
		*column = p.borrow(column.Identity, change)
	}
}

// onlyDeclared are the types that MariaDB's table maps do not show.
var onlyDeclared = []string{"uuid", "inet4", "inet6", "json"}

// borrow takes a column's type from the catalog. If it is no longer there, the statement's word for it is enough to spell its values.
func (p *projection) borrow(identity int, change binlog.ColumnChange) schema.Column {
	p.table.Borrowed = append(p.table.Borrowed, identity)
	column := schema.Column{Type: change.TypeName, Base: schema.Base{Name: change.TypeName}}
	if change.TypeName == "json" {
		column.TypeID = pgtype.JSONOID
	}
	at := findColumn(p.seen, change.To)
	if at >= 0 && (!slices.Contains(onlyDeclared, change.TypeName) || p.seen[at].Base.Name == change.TypeName || p.seen[at].TypeID == column.TypeID) {
		column = p.seen[at]
	} else {
		p.doubt = "its column " + change.To + " was changed again before the catalog could be read"
	}
	column.Name, column.Identity = change.To, identity
	return column
}

// renamed returns the names that these columns have afterwards, without those that are dropped.
func renamed(names []string, before, after []schema.Column) (now []string) {
	for _, name := range names {
		if at := findColumn(before, name); at >= 0 && after[at].Name != "" {
			now = append(now, after[at].Name)
		}
	}
	return now
}

// needsLook reports whether the changes give a column a type.
func needsLook(changes []binlog.ColumnChange) bool {
	return slices.ContainsFunc(changes, func(change binlog.ColumnChange) bool { return change.TypeName != "" })
}

// newName returns what a column is called after the changes.
func newName(changes []binlog.ColumnChange, name string) string {
	for _, change := range changes {
		if change.To != "" && strings.EqualFold(change.From, name) {
			return change.To
		}
	}
	return name
}
