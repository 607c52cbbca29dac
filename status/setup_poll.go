package status

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// longestName is the most bytes that PostgreSQL keeps of a name. MySQL allows one more.
const longestName = 63

// cursorPlan is what one table needs for its cursor.
type cursorPlan struct {
	driver   sqldb.Driver
	table    *sqldb.Table
	name     string
	existing *sqldb.Column // nil if the column is to be added
	counter  bool          // it counts writes, where others hold their time
	stamped  bool          // triggers are to move it
}

func (s *script) forPoll(ctx context.Context, db *sqldb.DB, dsn sqldb.DSN, tables []*sqldb.Table, cursor string) error {
	plans := make([]cursorPlan, len(tables))
	refusals := make([]error, len(tables))
	for i, table := range tables {
		plans[i], refusals[i] = planCursor(dsn.Driver, table, cursor)
	}
	if err := fault.Join(refusals...); err != nil {
		return err
	}
	s.note("Set-up for cdc poll. Run it with %s as the tables' owner.", clients[dsn.Driver])
	namesakes := countNames(tables)
	for _, plan := range plans {
		var err error
		switch dsn.Driver {
		case sqldb.Postgres:
			err = s.postgresCursor(ctx, db, plan)
		case sqldb.MySQL:
			s.mysqlCursor(plan)
		case sqldb.SQLite:
			err = s.sqliteCursor(ctx, db, plan)
		}
		if err != nil {
			return err
		}
		s.commands = append(s.commands, pollCommand(dsn, plan.table, namesakes[plan.table.Name] > 1, "--cursor", plan.name))
	}
	if dsn.Driver != sqldb.Postgres {
		return nil
	}
	conn, err := dsn.ConnectPostgres(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	return s.grantSelect(ctx, conn, tables)
}

func planCursor(driver sqldb.Driver, table *sqldb.Table, name string) (cursorPlan, error) {
	column := table.Column(name)
	plan := cursorPlan{driver: driver, table: table, name: name, existing: column}
	const newColumn = "name a new column, which the SQL then adds: --cursor cdc_updated_at"
	switch {
	case table.View:
		return plan, fault.New(fault.Usage, "%s is a view, which can have no cursor of its own", table.Name).Hint("set up the table behind it, and select that table's cursor in the view")
	case len(pagingKey(table)) == 0:
		return plan, fault.New(fault.Usage, "table %s has no primary key, and poll needs one to page through rows", table.Name).
			Hint("add a primary key, or a unique index on columns that are NOT NULL")
	case column == nil && (len(name) > longestName || strings.EqualFold(name, "none")):
		return plan, fault.New(fault.Usage, "a cursor cannot be named %s", name).Hint(newColumn)
	case column == nil:
		plan.counter = driver != sqldb.MySQL && counterName.MatchString(name)
		plan.stamped = driver != sqldb.MySQL
		return plan, nil
	case !driver.CanBeCursor(column):
		return plan, fault.New(fault.Usage, "column %s of table %s is %s, and a cursor must be a time or a number", column.Name, table.Name, column.Type).Hint(newColumn)
	}
	// A trigger overwrites the column, so only one that is plainly meant for this gets one.
	plan.name = column.Name
	plan.counter = column.IsInteger() && counterName.MatchString(column.Name) && driver != sqldb.MySQL
	holdsTime := column.IsTime() && column.BaseID != pgtype.DateOID || column.BaseID == pgtype.TextOID
	plan.stamped = tracksUpdates(column) && (plan.counter || holdsTime) && !column.OnUpdate && !column.Generated && !slices.Contains(pagingKey(table), column.Name)
	return plan, nil
}

// explain says what the statements that follow do to the table.
func (s *script) explain(plan cursorPlan) {
	subject := plan.table.Name + "." + plan.name
	switch {
	case plan.existing == nil && plan.driver != sqldb.Postgres:
		s.note("Add %s, which moves with every write. An INSERT without a list of columns will then need a value for it.", subject)
	case plan.existing == nil:
		s.note("Add %s, which moves with every write.", subject)
	case plan.stamped:
		s.note("Make %s move with every write. This replaces any value that the application gives it.", subject)
	case plan.existing.OnUpdate:
		s.note("%s moves with every write already.", subject)
	default:
		s.note("%s is left as it is. Poll sees only the writes that raise it above every other row's; for the rest, add --reconcile or name a new column.", subject)
	}
}

func (p cursorPlan) quotedTable() string {
	if p.driver == sqldb.SQLite {
		return quoteName(p.driver, p.table.Name)
	}
	return quoteName(p.driver, p.table.Schema, p.table.Name)
}

func (p cursorPlan) quotedColumn() string { return quoteName(p.driver, p.name) }

// object names something that the script creates. Such a name needs no quotes, and a checksum keeps it apart from others that were cut or cleaned alike.
func (p cursorPlan) object(kind string) string {
	whole := "cdc_" + p.table.Name + "_" + p.name
	name := strings.Map(func(char rune) rune {
		if 'a' <= char && char <= 'z' || '0' <= char && char <= '9' {
			return char
		}
		return '_'
	}, strings.ToLower(whole))
	if room := longestName - len("_12345678_counter"); name != whole || len(name) > room {
		name = fmt.Sprintf("%.*s_%08x", room, name, crc32.ChecksumIEEE([]byte(whole)))
	}
	return name + "_" + kind
}

// indexColumns lists what the cursor's index orders by, or nothing if the table has such an index.
func (p cursorPlan) indexColumns() string {
	if p.existing != nil && p.table.Indexed(p.name) {
		return ""
	}
	columns := []string{p.quotedColumn()}
	// MySQL appends the primary key to every index by itself, and would refuse a key on a prefix of text here.
	for _, name := range pagingKey(p.table) {
		if name != p.name && p.driver != sqldb.MySQL {
			columns = append(columns, quoteName(p.driver, name))
		}
	}
	return strings.Join(columns, ", ")
}
