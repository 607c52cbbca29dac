package setup

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// cursorPlan is what one table needs for its cursor.
type cursorPlan struct {
	dialect  dialect
	table    *sqldb.Table
	name     string
	existing *sqldb.Column // nil if the column is to be added
	counter  bool          // it counts writes, where others hold their time
	stamped  bool          // triggers are to move it
}

func (s *script) forPoll(ctx context.Context, db *sqldb.DB, tables []*sqldb.Table, cursor string) error {
	plans := make([]cursorPlan, len(tables))
	refusals := make([]error, len(tables))
	for i, table := range tables {
		plans[i], refusals[i] = planCursor(db.Driver, table, cursor)
	}
	if err := fault.Join(refusals...); err != nil {
		return err
	}
	engine, commands := dialects[db.Driver], NewPollCommands(db.DSN(), tables)
	s.note("Set-up for cdc poll. Run it with %s as the tables' owner.", engine.client())
	for _, plan := range plans {
		if err := engine.writeCursor(ctx, s, db, plan); err != nil {
			return err
		}
		s.commands = append(s.commands, commands.For(plan.table, "--cursor", plan.name))
	}
	return engine.writeGrants(ctx, s, db, tables)
}

func planCursor(driver sqldb.Driver, table *sqldb.Table, name string) (cursorPlan, error) {
	column := table.Column(name)
	plan := cursorPlan{dialect: dialects[driver], table: table, name: name, existing: column}
	usesTriggers := !plan.dialect.stampsItself()
	const newColumn = "name a new column, which the SQL then adds: --cursor cdc_updated_at"
	switch {
	case table.View:
		return plan, fault.New(fault.Usage, "%s is a view, which can have no cursor of its own", table.Name).Hint("set up the table behind it, and select that table's cursor in the view")
	case len(table.PagingKey()) == 0:
		return plan, fault.New(fault.Usage, "table %s has no primary key, and poll needs one to page through rows", table.Name).
			Hint("add a primary key, or a unique index on columns that are NOT NULL")
	case column == nil && (len(name) > longestName || strings.EqualFold(name, "none")):
		return plan, fault.New(fault.Usage, "a cursor cannot be named %s", name).Hint(newColumn)
	case column == nil:
		plan.counter = usesTriggers && sqldb.NamesCounter(name)
		plan.stamped = usesTriggers
		return plan, nil
	case !driver.CanBeCursor(column):
		return plan, fault.New(fault.Usage, "column %s of table %s is %s, and a cursor must be a time or a number", column.Name, table.Name, column.Type).Hint(newColumn)
	}
	// A trigger overwrites the column, so only one that is plainly meant for this gets one.
	plan.name = column.Name
	plan.counter = column.IsInteger() && sqldb.NamesCounter(column.Name) && usesTriggers
	holdsTime := column.IsTime() && column.BaseID != pgtype.DateOID || column.BaseID == pgtype.TextOID
	plan.stamped = column.TracksUpdates() && (plan.counter || holdsTime) && !column.OnUpdate && !column.Generated && !slices.Contains(table.PagingKey(), column.Name)
	return plan, nil
}

const insertsNeedValue = "An INSERT without a list of columns will then need a value for it."

// explain says what the statements that follow do to the table. ifAdded is the engine's caveat about a new column.
func (s *script) explain(plan cursorPlan, ifAdded string) {
	subject := plan.table.Name + "." + plan.name
	switch {
	case plan.existing == nil:
		s.note("Add %s, which moves with every write. %s", subject, ifAdded)
	case plan.stamped:
		s.note("Make %s move with every write. This replaces any value that the application gives it.", subject)
	case plan.existing.OnUpdate:
		s.note("%s moves with every write already.", subject)
	default:
		s.note("%s is left as it is. Poll sees only the writes that raise it above every other row's; for the rest, add --reconcile or name a new column.", subject)
	}
}

func (p cursorPlan) quotedTable() string  { return p.dialect.quoteTable(p.table) }
func (p cursorPlan) quotedColumn() string { return p.dialect.quoteName(p.name) }

// object names something that the script creates.
func (p cursorPlan) object(kind string) string {
	return plainName("cdc_"+p.table.Name+"_"+p.name, longestName-len("_counter")) + "_" + kind
}

func (p cursorPlan) needsIndex() bool { return p.existing == nil || !p.table.Indexed(p.name) }

// indexColumns lists the cursor and then the key, the order in which poll reads.
func (p cursorPlan) indexColumns() string {
	columns := []string{p.quotedColumn()}
	for _, name := range p.table.PagingKey() {
		if name != p.name {
			columns = append(columns, p.dialect.quoteName(name))
		}
	}
	return strings.Join(columns, ", ")
}
