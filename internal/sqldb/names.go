package sqldb

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"cdc/internal/console"
	"cdc/internal/fault"
)

// Name is a table's name as the catalog spells it.
type Name struct{ Schema, Table string }

func (n Name) String() string { return n.Schema + "." + n.Table }

// ColumnName is a column's name as the catalog spells it.
type ColumnName struct{ Schema, Table, Column string }

// MatchTables returns the known tables that a typed name means. A name without a schema means the table in every schema.
//
// Every command reads a typed name in these ways, and takes the first that fits something:
//  1. letter for letter, as table or schema.table;
//  2. without the spaces and the quotes, " or `, around each part;
//  3. as PostgreSQL would, with the parts that have no quotes in lower case;
//  4. in any letter case.
func MatchTables(typed string, known []Name) []Name {
	return match(typed, 1, known, func(name Name) []string { return []string{name.Schema, name.Table} })
}

// MatchLists is MatchTables for the values of a repeated --table, each of which may be a list with commas.
func MatchLists(typed []string, known []Name) (named map[Name]bool, unknown []string) {
	named = map[Name]bool{}
	for _, value := range typed {
		items := []string{value}
		if MatchTables(value, known) == nil {
			items = SplitNames(value)
		}
		for _, item := range items {
			found := MatchTables(item, known)
			if found == nil {
				unknown = append(unknown, item)
			}
			for _, name := range found {
				named[name] = true
			}
		}
	}
	return named, unknown
}

// MatchColumns is MatchTables for table.column or schema.table.column.
func MatchColumns(typed string, known []ColumnName) []ColumnName {
	return match(typed, 2, known, func(name ColumnName) []string { return []string{name.Schema, name.Table, name.Column} })
}

// match compares a typed name with the last parts of each known one, of which it must give at least fewest.
func match[T any](typed string, fewest int, known []T, partsOf func(T) []string) []T {
	bare, folded := splitName(typed)
	readings := []func(tail []string) bool{
		func(tail []string) bool { return strings.Join(tail, ".") == typed },
		func(tail []string) bool { return slices.Equal(tail, bare) },
		func(tail []string) bool { return slices.Equal(tail, folded) },
		func(tail []string) bool { return strings.EqualFold(strings.Join(tail, "."), strings.Join(bare, ".")) },
	}
	for _, fits := range readings {
		var found []T
		for _, one := range known {
			parts := partsOf(one)
			if fits(parts) || fits(parts[len(parts)-fewest:]) {
				found = append(found, one)
			}
		}
		if len(found) > 0 {
			return found
		}
	}
	return nil
}

var (
	namePart = regexp.MustCompile("^\\s*(?:\"((?:[^\"]|\"\")*)\"|`((?:[^`]|``)*)`|([^.]*?))\\s*(\\.|$)")
	listItem = regexp.MustCompile("(?:\"[^\"]*\"|`[^`]*`|[^,])+")
)

// splitName cuts a name at the dots outside quotes. In folded, the parts that had no quotes are in lower case.
func splitName(typed string) (bare, folded []string) {
	for more := true; more; {
		part := namePart.FindStringSubmatch(typed)
		quoted := strings.ReplaceAll(part[1], `""`, `"`) + strings.ReplaceAll(part[2], "``", "`")
		bare, folded = append(bare, quoted+part[3]), append(folded, quoted+strings.ToLower(part[3]))
		typed, more = typed[len(part[0]):], part[4] == "."
	}
	return bare, folded
}

// SplitNames cuts a list at the commas outside quotes. A name may hold a comma, so try the whole text as one name first.
func SplitNames(typed string) []string {
	var names []string
	for _, item := range listItem.FindAllString(typed, -1) {
		if name := strings.TrimSpace(item); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// FindTable describes the table or view that a typed name means, read as for MatchTables. It returns nil if there is no
// such table, or several; MissingTable then explains. A name without a schema is sought in the given one or, if that is empty,
// where the server would look.
func (db *DB) FindTable(ctx context.Context, schema, typed string) (*Table, error) {
	// Most names are typed exactly, and then there is no need to read the whole catalog.
	for _, name := range exactReadings(schema, typed) {
		if table, err := db.Table(ctx, name.Schema, name.Table); table != nil || err != nil {
			return table, err
		}
	}
	alike, err := db.tablesLike(ctx, typed)
	if err != nil {
		return nil, err
	}
	var found []*Table
	for _, name := range alike {
		table, err := db.reachable(ctx, schema, typed, name)
		if err != nil {
			return nil, err
		}
		if table != nil {
			found = append(found, table)
		}
	}
	if len(found) != 1 {
		return nil, nil
	}
	return found[0], nil
}

func exactReadings(schema, typed string) []Name {
	readings := []Name{{schema, typed}}
	for i, char := range typed {
		if char == '.' && i > 0 {
			readings = append(readings, Name{typed[:i], typed[i+1:]})
		}
	}
	bare, folded := splitName(typed)
	for _, parts := range [][]string{bare, folded} {
		if len(parts) == 1 {
			parts = []string{schema, parts[0]}
		}
		if name := (Name{parts[0], parts[1]}); len(parts) == 2 && !slices.Contains(readings, name) {
			readings = append(readings, name)
		}
	}
	return readings
}

// tablesLike lists the tables, in any schema, that a typed name fits in any letter case.
func (db *DB) tablesLike(ctx context.Context, typed string) ([]Name, error) {
	tables, err := db.Tables(ctx)
	var alike []Name
	for _, table := range tables {
		alike = append(alike, MatchTables(typed, []Name{{table.Schema, table.Name}})...)
	}
	return alike, err
}

// reachable describes a table that fits the typed name, if it is in the schema where that name is sought.
func (db *DB) reachable(ctx context.Context, schema, typed string, name Name) (*Table, error) {
	namesSchema := MatchTables(typed, []Name{{Table: name.Table}}) == nil
	if namesSchema || MatchTables(schema, []Name{{Table: name.Schema}}) != nil {
		return db.Table(ctx, name.Schema, name.Table)
	}
	if schema != "" {
		return nil, nil
	}
	table, err := db.Table(ctx, "", name.Table)
	if table == nil || table.Schema != name.Schema {
		return nil, err
	}
	return table, err
}

// MissingTable is the fault for a name that FindTable did not find. Its hints name the tables that come close.
func (db *DB) MissingTable(ctx context.Context, typed string) error {
	alike, err := db.tablesLike(ctx, typed)
	if err != nil {
		return err
	}
	source, err := db.Identity(ctx)
	if err != nil {
		return err
	}
	if bare, _ := splitName(typed); source.Database == "" && len(bare) == 1 {
		return fault.New(fault.Usage, "the DSN names no database to look for table %s in", typed).Hint("end the DSN with /DATABASE, or give --schema DATABASE")
	}
	missing := fault.New(fault.Usage, "table %s does not exist in %s, or this user may not see it", typed, source.Database)
	for _, name := range alike {
		missing = missing.Hint("did you mean --schema %s --table %s", console.ShellWord(name.Schema), console.ShellWord(name.Table))
	}
	return missing.Hint("to list the tables: cdc inspect --dsn %s", console.ShellWord(db.dsn.Redacted()))
}

// FindTables describes, once each, the tables that the values of a repeated --table mean. A value may be a list with commas.
// Its error names every table that is missing.
func (db *DB) FindTables(ctx context.Context, schema string, typed []string) ([]*Table, error) {
	var tables []*Table
	var missing []error
	for names := typed; len(names) > 0; {
		name, rest := names[0], names[1:]
		table, err := db.FindTable(ctx, schema, name)
		items := SplitNames(name)
		switch {
		case err != nil:
			return nil, err
		case table == nil && len(items) > 0 && items[0] != name:
			rest = slices.Concat(items, rest)
		case table == nil:
			missing = append(missing, db.MissingTable(ctx, name))
		case !slices.ContainsFunc(tables, func(t *Table) bool { return t.Schema == table.Schema && t.Name == table.Name }):
			tables = append(tables, table)
		}
		names = rest
	}
	return tables, fault.Join(missing...)
}

// FindColumn returns the column that a typed name means, as column or table.column, or nil if there is none or several.
func (t *Table) FindColumn(typed string) *Column {
	found := match(typed, 1, t.Columns, func(column Column) []string { return []string{t.Name, column.Name} })
	if len(found) != 1 {
		return nil
	}
	return t.Column(found[0].Name)
}
