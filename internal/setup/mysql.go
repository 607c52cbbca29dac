package setup

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/binlog"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

type mysqlDialect struct{}

func (mysqlDialect) client() string { return "mariadb" }
func (mysqlDialect) quoteTable(table *sqldb.Table) string {
	return sqldb.MySQL.Quote(table.Schema, table.Name)
}
func (mysqlDialect) quoteName(name string) string { return sqldb.MySQL.Quote(name) }
func (mysqlDialect) stampsItself() bool           { return true }

// writeGrants has nothing to write: a user who lacks the privilege cannot see the tables in the first place.
func (mysqlDialect) writeGrants(context.Context, *script, *sqldb.DB, []*sqldb.Table) error {
	return nil
}

func (mysqlDialect) writeCursor(_ context.Context, s *script, _ *sqldb.DB, plan cursorPlan) error {
	table, column, schema := plan.quotedTable(), plan.quotedColumn(), sqldb.MySQL.Quote(plan.table.Schema)
	s.explain(plan, insertsNeedValue)
	if plan.existing == nil {
		s.do("ALTER TABLE %s ADD COLUMN %s timestamp(6) NOT NULL\n  DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6);", table, column)
		s.undo("ALTER TABLE %s DROP COLUMN %s;", table, column)
	}
	if plan.stamped {
		value := "CURRENT_TIMESTAMP(6)"
		if plan.existing.BaseID == pgtype.TimestampOID {
			value = "UTC_TIMESTAMP(6)" // a DATETIME would follow each writer's time zone
		}
		for _, event := range []string{"INSERT", "UPDATE"} {
			trigger := schema + "." + plan.object(strings.ToLower(event))
			s.do("CREATE TRIGGER IF NOT EXISTS %s BEFORE %s ON %s\n  FOR EACH ROW SET NEW.%s = %s;", trigger, event, table, column, value)
			s.undo("DROP TRIGGER %s;", trigger)
		}
	}
	// MySQL appends the primary key to every index by itself, and would refuse a key on a prefix of text here.
	if plan.needsIndex() {
		s.do("CREATE INDEX %s ON %s (%s);", plan.object("index"), table, column)
		s.undo("DROP INDEX %s ON %s;", plan.object("index"), table)
	}
	return nil
}

func (mysqlDialect) writeLog(ctx context.Context, s *script, db *sqldb.DB, _ []*sqldb.Table, _ ScriptOptions) error {
	database := db.DSN().UsualSchema()
	if database == "" {
		return fault.New(fault.Usage, "the DSN names no database to set up").Hint("end the DSN with /DATABASE")
	}
	server, err := binlog.ReadServer(ctx, db)
	if err != nil {
		return err
	}
	problems, err := server.Problems(ctx, []string{database})
	if err != nil {
		return err
	}
	grants := server.SetupSQL("", database)
	s.note("Set-up for cdc listen. Run it with mysql or mariadb, as an administrator.")
	for _, problem := range problems {
		if slices.Contains(grants, problem.Cure) {
			continue
		}
		s.note("Now %s.", problem.Text)
		if strings.HasPrefix(problem.Cure, "SET ") {
			s.do("%s", problem.Cure)
		} else {
			s.do("-- by hand: %s", console.Printable(problem.Cure))
		}
	}
	s.note("Let the user read the rows and the log. The log holds the changes of every database on the server.")
	for _, statement := range grants {
		s.do("%s", statement)
	}
	s.commands = []string{Command("listen", db.DSN(), "-c", CaptureName(database))}
	return nil
}
