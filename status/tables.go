package status

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// tableReport says how a table can be polled.
type tableReport struct {
	Schema, Name  string
	View          bool
	EstimatedRows *int64
	Key           []string // the primary key, else a unique key without nulls
	Cursors       []string // best first
	Command       *string  // null without a key
}

// chooseTables returns the tables that the options name, or all.
func chooseTables(ctx context.Context, db *sqldb.DB, dsn sqldb.DSN, opts InspectOptions) ([]*sqldb.Table, error) {
	if len(opts.Tables) == 0 {
		tables, err := db.Tables(ctx)
		if err != nil || opts.Schema == "" {
			return tables, err
		}
		tables = slices.DeleteFunc(tables, func(table *sqldb.Table) bool { return !strings.EqualFold(table.Schema, opts.Schema) })
		if len(tables) == 0 {
			return nil, fault.New(fault.Usage, "there is no table in schema %s", opts.Schema).Hint("%s", command("inspect", dsn))
		}
		return tables, nil
	}
	var tables []*sqldb.Table
	var missing []error
	for names := opts.Tables; len(names) > 0; names = names[1:] {
		table, err := findTable(ctx, db, opts.Schema, names[0])
		switch {
		case err != nil:
			return nil, err
		case table == nil && strings.Contains(names[0], ","):
			names = slices.Concat(names, strings.FieldsFunc(names[0], func(char rune) bool { return char == ',' }))
		case table == nil:
			missing = append(missing, fault.New(fault.Usage, "table %s does not exist, or this user cannot see it", names[0]).Hint("%s", command("inspect", dsn)))
		case !slices.ContainsFunc(tables, func(t *sqldb.Table) bool { return t.Schema == table.Schema && t.Name == table.Name }):
			tables = append(tables, table)
		}
	}
	return tables, fault.Join(missing...)
}

// findTable takes a name as it is, then as schema.name, then as SQL would read it. It returns nil if nothing fits.
func findTable(ctx context.Context, db *sqldb.DB, schema, name string) (*sqldb.Table, error) {
	bare := strings.NewReplacer(`"`, "", "`", "").Replace(strings.TrimSpace(name))
	for _, spelling := range slices.Compact([]string{name, bare, strings.ToLower(bare)}) {
		table, err := db.Table(ctx, schema, spelling)
		if prefix, rest, dotted := strings.Cut(spelling, "."); table == nil && err == nil && dotted {
			table, err = db.Table(ctx, prefix, rest)
		}
		if table != nil || err != nil {
			return table, err
		}
	}
	return nil, nil
}

func reportTables(dsn sqldb.DSN, tables []*sqldb.Table) []tableReport {
	namesakes := countNames(tables)
	reports := make([]tableReport, len(tables))
	for i, table := range tables {
		report := tableReport{Schema: table.Schema, Name: table.Name, View: table.View, Key: pagingKey(table), Cursors: []string{}}
		if table.Rows >= 0 && !table.View {
			report.EstimatedRows = &table.Rows
		}
		cursors := dsn.Driver.Cursors(table)
		for _, column := range cursors {
			report.Cursors = append(report.Cursors, column.Name)
		}
		if len(report.Key) > 0 {
			report.Command = new(pollCommand(dsn, table, namesakes[table.Name] > 1, cursorFlags(cursors)...))
		}
		reports[i] = report
	}
	return reports
}

func countNames(tables []*sqldb.Table) map[string]int {
	counts := map[string]int{}
	for _, table := range tables {
		counts[table.Name]++
	}
	return counts
}

// pagingKey is the key by which poll can page through a table; empty if there is none.
func pagingKey(table *sqldb.Table) []string {
	if len(table.Key) > 0 {
		return table.Key
	}
	for _, index := range table.Indexes {
		if index.Unique && !slices.ContainsFunc(index.Columns, func(name string) bool { return table.Column(name).Nullable }) {
			return index.Columns
		}
	}
	return []string{}
}

var (
	updateName  = regexp.MustCompile(`(?i)updated|modified|changed|last_?update|version`)
	counterName = regexp.MustCompile(`(?i)version`)
)

// tracksUpdates guesses whether a column is meant to move with every write, as one like created_at is not.
func tracksUpdates(column *sqldb.Column) bool {
	return column.OnUpdate || updateName.MatchString(column.Name) && !strings.HasSuffix(strings.ToLower(column.Name), "by")
}

// cursorFlags adds a reconcile wherever the cursor alone would miss updates.
func cursorFlags(ranked []*sqldb.Column) []string {
	if i := slices.IndexFunc(ranked, tracksUpdates); i >= 0 {
		return []string{"--cursor", ranked[i].Name}
	}
	if i := slices.IndexFunc(ranked, func(column *sqldb.Column) bool { return column.Serial }); i >= 0 {
		return []string{"--cursor", ranked[i].Name, "--reconcile", "10m"}
	}
	return []string{"--cursor", "none", "--reconcile", "1m"}
}

var notInCaptureName = regexp.MustCompile(`^[.-]|[^A-Za-z0-9_.-]+`)

// pollCommand names the capture itself where the table's name is unfit for one, or is shared with another table.
func pollCommand(dsn sqldb.DSN, table *sqldb.Table, shared bool, flags ...string) string {
	args := []string{"--table", table.Name}
	if shared || strings.Contains(table.Name, ".") || !inDefaultSchema(dsn, table) {
		args = append(args, "--schema", table.Schema)
	}
	if len(table.Key) == 0 {
		args = append(args, "--key", strings.Join(pagingKey(table), ","))
	}
	if shared || notInCaptureName.MatchString(table.Name) {
		args = append(args, "-c", notInCaptureName.ReplaceAllString(table.Schema+"."+table.Name, "_"))
	}
	return command("poll", dsn, append(args, flags...)...)
}

func inDefaultSchema(dsn sqldb.DSN, table *sqldb.Table) bool {
	switch dsn.Driver {
	case sqldb.Postgres:
		return table.Schema == "public"
	case sqldb.MySQL:
		return strings.Contains(dsn.Redacted()+"?", ")/"+table.Schema+"?")
	}
	return true
}
