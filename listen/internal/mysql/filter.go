package mysql

import (
	"context"
	"maps"
	"slices"
	"strings"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// names holds what each value of --table and --exclude-column meant when it was first given. The table may since be gone.
// A column is also there under each name that it has had since.
type names struct {
	Tables  map[string][]schema.Name      `json:",omitempty"`
	Columns map[string][]sqldb.ColumnName `json:",omitempty"`
}

// filter is --table and --exclude-column.
type filter struct {
	databases []string
	tables    map[schema.Name]bool          // empty for all of the one database
	columns   map[string][]sqldb.ColumnName // the state's own map, so what is added here is stored
	command   string                        // that runs the capture again, for hints
}

func newFilter(database string, matched names, command string) *filter {
	f := &filter{tables: map[schema.Name]bool{}, command: command, columns: matched.Columns}
	for _, table := range slices.Concat(slices.Collect(maps.Values(matched.Tables))...) {
		f.tables[table] = true
		f.databases = append(f.databases, table.Schema)
	}
	if len(f.tables) == 0 {
		f.databases = []string{database}
	}
	slices.Sort(f.databases)
	f.databases = slices.Compact(f.databases)
	return f
}

// inScope reports whether the table is in a database that has captured tables.
func (f *filter) inScope(table schema.Name) bool { return slices.Contains(f.databases, table.Schema) }

func (f *filter) passes(table schema.Name) bool {
	return f.tables[table] || len(f.tables) == 0 && f.inScope(table)
}

// hides reports whether a column stays out: by its name, or since it had an excluded one.
func (f *filter) hides(t *table, column string) bool {
	return containsFold(t.Excluded, column) || f.excludes(t.name(), column)
}

func (f *filter) excludes(table schema.Name, column string) bool {
	for _, excluded := range f.columns {
		if containsFold(columnsOf(table, excluded), column) {
			return true
		}
	}
	return false
}

// containsFold is for the names of columns, whose letter case the server ignores.
func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// noteExcluded makes the table's own list of excluded columns agree with its look.
func (f *filter) noteExcluded(t *table) {
	t.Excluded = slices.DeleteFunc(columnNames(t.Look.Description.Columns), func(name string) bool { return !f.hides(t, name) })
}

func columnNames(columns []schema.Column) []string {
	names := make([]string, len(columns))
	for i := range columns {
		names[i] = columns[i].Name
	}
	return names
}

// check refuses columns that the table has come to have without a statement that says how, if an excluded one may be among them.
func (f *filter) check(t *table, columns, key []string) error {
	if at := slices.IndexFunc(key, func(name string) bool { return f.hides(t, name) }); at >= 0 {
		return excludesKey(t.name(), key[at])
	}
	gone := slices.IndexFunc(t.Excluded, func(name string) bool { return !containsFold(columns, name) })
	if gone < 0 {
		return nil
	}
	for _, name := range columns {
		if findColumn(t.Look.Description.Columns, name) < 0 && !f.hides(t, name) {
			return fault.New(fault.Usage, "the excluded column %s of %s is gone, and the new column %s may be it under another name; capture stopped before it", t.Excluded[gone], t.name(), name).
				Hint("to keep it out too: %s --exclude-column %s", f.command, console.ShellWord(t.name().String()+"."+name)).
				Hint("if it is another column: %s --exclude-column '', followed by each --exclude-column that still holds", f.command)
		}
	}
	return nil
}

func excludesKey(table schema.Name, column string) error {
	return fault.New(fault.Usage, "--exclude-column cannot leave out %s.%s, which is part of the key", table, column)
}

func findColumn(columns []schema.Column, name string) int {
	return slices.IndexFunc(columns, func(column schema.Column) bool { return strings.EqualFold(column.Name, name) })
}

// matchNames finds what the settings name. It asks the catalog only about those that are not among the earlier ones.
func (c *catalogReader) matchNames(ctx context.Context, database string, settings capture.Settings, earlier names) (matched names, err error) {
	matched = names{Tables: map[string][]schema.Name{}, Columns: map[string][]sqldb.ColumnName{}}
	var faults []error
	for _, typed := range settings.Tables {
		if matched.Tables[typed] = earlier.Tables[typed]; matched.Tables[typed] == nil {
			matched.Tables[typed], err = c.matchTables(ctx, typed)
			faults = append(faults, err)
		}
	}
	if database == "" && len(settings.Tables) == 0 {
		faults = append(faults, fault.New(fault.Usage, "the DSN names no database to capture").Hint("end the DSN with /DATABASE, or give --table DATABASE.TABLE"))
	}
	if err := fault.Join(faults...); err != nil {
		return matched, err
	}
	scope := newFilter(database, matched, "")
	for _, typed := range settings.ExcludeColumns {
		if matched.Columns[typed] = earlier.Columns[typed]; matched.Columns[typed] == nil {
			matched.Columns[typed], err = c.matchColumns(ctx, typed, scope)
			faults = append(faults, err)
		}
	}
	return matched, fault.Join(faults...)
}

func (c *catalogReader) matchTables(ctx context.Context, typed string) (matched []schema.Name, err error) {
	tables, err := c.db.FindTables(ctx, "", []string{typed})
	for _, found := range tables {
		if found.View {
			return nil, fault.New(fault.Usage, "--table %s is a view, which the binary log has no rows of", typed).Hint("name its tables, or use cdc poll")
		}
		matched = append(matched, c.nameOf(found))
	}
	return matched, err
}

func (c *catalogReader) matchColumns(ctx context.Context, typed string, scope *filter) (matched []sqldb.ColumnName, err error) {
	tables, err := c.describeAll(ctx, scope.databases, scope.inScope)
	if err != nil {
		return nil, err
	}
	var known []sqldb.ColumnName
	keys := map[sqldb.ColumnName]bool{}
	for _, described := range tables {
		name := c.nameOf(described)
		for _, column := range described.Columns {
			known = append(known, sqldb.ColumnName{Schema: name.Schema, Table: name.Name, Column: column.Name})
			keys[known[len(known)-1]] = scope.passes(name) && slices.Contains(described.Key, column.Name)
		}
	}
	items := []string{typed}
	if sqldb.MatchColumns(typed, known) == nil {
		items = sqldb.SplitNames(typed)
	}
	for _, item := range items {
		found := sqldb.MatchColumns(item, known)
		if found == nil {
			return nil, fault.New(fault.Usage, "--exclude-column %s matches no TABLE.COLUMN in %s", item, strings.Join(scope.databases, ", ")).
				Hint("to list a table's columns: SHOW COLUMNS FROM TABLE;")
		}
		matched = append(matched, found...)
	}
	if at := slices.IndexFunc(matched, func(column sqldb.ColumnName) bool { return keys[column] }); at >= 0 {
		return nil, excludesKey(schema.Name{Schema: matched[at].Schema, Name: matched[at].Table}, matched[at].Column)
	}
	return matched, nil
}

// lifts reports whether a name that was given earlier is no longer.
func lifts[T comparable](earlier, now map[string][]T) bool {
	kept := slices.Concat(slices.Collect(maps.Values(now))...)
	return slices.ContainsFunc(slices.Concat(slices.Collect(maps.Values(earlier))...), func(name T) bool { return !slices.Contains(kept, name) })
}
