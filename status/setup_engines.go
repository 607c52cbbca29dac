package status

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/sqldb"
)

func (s *script) postgresCursor(ctx context.Context, db *sqldb.DB, plan cursorPlan) error {
	table, column, schema := plan.quotedTable(), plan.quotedColumn(), quoteName(sqldb.Postgres, plan.table.Schema)
	var partitioned, hasTrigger bool
	err := db.QueryRowContext(ctx, `SELECT c.relkind = 'p', EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = c.oid AND tgname::text = $3)
		FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname::text = $1 AND c.relname::text = $2`,
		plan.table.Schema, plan.table.Name, plan.object("stamp")).Scan(&partitioned, &hasTrigger)
	if err != nil {
		return sqldb.Classify(err)
	}
	s.explain(plan)
	if plan.stamped && !hasTrigger {
		s.do("BEGIN;")
		s.do("SET LOCAL lock_timeout = '5s'; -- never queue the application for long")
		value, definition, security := "clock_timestamp()", "timestamptz NOT NULL DEFAULT now()", ""
		sequence := schema + "." + plan.object("counter")
		switch {
		case plan.counter:
			// The application's roles have no privilege on the new sequence.
			value, definition = "nextval("+sqldb.Postgres.Literal(sequence)+")", "bigint NOT NULL DEFAULT 0"
			security = " SECURITY DEFINER SET search_path = pg_catalog, pg_temp"
		case plan.existing != nil && plan.existing.BaseID == pgtype.TimestampOID:
			value += " AT TIME ZONE 'UTC'"
		}
		if plan.existing == nil {
			s.do("ALTER TABLE %s\n  ADD COLUMN %s %s;", table, column, definition)
			s.undo("ALTER TABLE %s DROP COLUMN %s;", table, column)
		}
		if plan.counter {
			s.do("CREATE SEQUENCE %s;", sequence)
			s.do("SELECT setval(%s, GREATEST(max(%s), 1)) FROM %s;", sqldb.Postgres.Literal(sequence), column, table)
			s.undo("DROP SEQUENCE %s;", sequence)
		}
		trigger := plan.object("stamp")
		s.do("CREATE FUNCTION %s.%s()\n  RETURNS trigger LANGUAGE plpgsql%s", schema, trigger, security)
		s.do("  AS %s;", dollarQuote("BEGIN NEW."+column+" := "+value+"; RETURN NEW; END"))
		s.undo("DROP FUNCTION %s.%s();", schema, trigger)
		s.do("CREATE TRIGGER %s\n  BEFORE INSERT OR UPDATE ON %s\n  FOR EACH ROW EXECUTE FUNCTION %s.%s();", trigger, table, schema, trigger)
		s.undo("DROP TRIGGER %s ON %s;", trigger, table)
		s.do("COMMIT;")
	}
	if columns := plan.indexColumns(); columns != "" {
		manner := " CONCURRENTLY"
		if partitioned {
			manner = ""
			s.note("A partitioned table cannot be indexed concurrently: writes wait until this is done.")
		}
		s.do("CREATE INDEX%s %s\n  ON %s (%s);", manner, plan.object("index"), table, columns)
		s.undo("DROP INDEX %s.%s;", schema, plan.object("index"))
	}
	return nil
}

func dollarQuote(body string) string {
	mark := "$$"
	for strings.Contains(body, mark) {
		mark = "$x" + mark[1:]
	}
	return mark + " " + body + " " + mark
}

func (s *script) mysqlCursor(plan cursorPlan) {
	table, column, schema := plan.quotedTable(), plan.quotedColumn(), quoteName(sqldb.MySQL, plan.table.Schema)
	s.explain(plan)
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
	if columns := plan.indexColumns(); columns != "" {
		s.do("CREATE INDEX %s ON %s (%s);", plan.object("index"), table, columns)
		s.undo("DROP INDEX %s ON %s;", plan.object("index"), table)
	}
}

func (s *script) sqliteCursor(ctx context.Context, db *sqldb.DB, plan cursorPlan) error {
	table, column, counter := plan.quotedTable(), plan.quotedColumn(), plan.object("counter")
	value, definition := "(SELECT value FROM "+counter+")", "INTEGER NOT NULL DEFAULT 0"
	if !plan.counter {
		var err error
		if value, err = sqliteNow(ctx, db, plan); err != nil {
			return err
		}
		definition = "TIMESTAMP NOT NULL DEFAULT '1970-01-01 00:00:00.000'"
		plan.stamped = plan.stamped && value != ""
	}
	s.explain(plan)
	s.do("BEGIN IMMEDIATE;")
	if plan.existing == nil {
		s.do("ALTER TABLE %s\n  ADD COLUMN %s %s;", table, column, definition)
		s.undo("ALTER TABLE %s DROP COLUMN %s;", table, column)
	}
	if plan.stamped && plan.counter {
		s.do("CREATE TABLE IF NOT EXISTS %s AS SELECT COALESCE(max(%s), 0) AS value FROM %s;", counter, column, table)
		s.undo("DROP TABLE %s;", counter)
	}
	if plan.stamped {
		s.sqliteTriggers(plan, value)
	}
	if columns := plan.indexColumns(); columns != "" {
		s.do("CREATE INDEX %s ON %s (%s);", plan.object("index"), table, columns)
		s.undo("DROP INDEX %s;", plan.object("index"))
	}
	s.do("COMMIT;")
	return nil
}

// sqliteTriggers write to the row again, since a SQLite trigger cannot assign to NEW.
// The condition on updates keeps that write from firing them for ever under recursive_triggers.
func (s *script) sqliteTriggers(plan cursorPlan, value string) {
	table, column := plan.quotedTable(), plan.quotedColumn()
	var sameRow []string
	for _, name := range pagingKey(plan.table) {
		sameRow = append(sameRow, quoteName(sqldb.SQLite, name)+" IS NEW."+quoteName(sqldb.SQLite, name))
	}
	condition := "NEW." + column + " IS NOT " + value
	if plan.counter {
		condition += " OR NEW." + column + " IS OLD." + column
	}
	for _, event := range []string{"INSERT", "UPDATE"} {
		trigger := plan.object(strings.ToLower(event))
		s.do("CREATE TRIGGER IF NOT EXISTS %s AFTER %s ON %s", trigger, event, table)
		if event == "UPDATE" {
			s.do("WHEN %s", condition)
		}
		s.do("BEGIN")
		if plan.counter {
			s.do("  UPDATE %s SET value = value + 1;", plan.object("counter"))
		}
		s.do("  UPDATE %s SET %s = %s WHERE %s;\nEND;", table, column, value, strings.Join(sameRow, " AND "))
		s.undo("DROP TRIGGER %s;", trigger)
	}
}

// sqliteNow spells the present as the column spells its times, since SQLite compares them as text.
// It is empty if the column holds something else, such as numbers.
func sqliteNow(ctx context.Context, db *sqldb.DB, plan cursorPlan) (string, error) {
	sample := "2000-01-01 00:00:00"
	if plan.existing != nil {
		query := "SELECT COALESCE((SELECT CAST(" + plan.quotedColumn() + " AS TEXT) FROM " + plan.quotedTable() + " WHERE " + plan.quotedColumn() + " IS NOT NULL LIMIT 1), ?)"
		if err := db.QueryRowContext(ctx, query, sample).Scan(&sample); err != nil {
			return "", sqldb.Classify(err)
		}
	}
	if len(sample) < len("2000-01-01 00:00") || sample[4] != '-' || sample[10] != ' ' && sample[10] != 'T' {
		return "", nil
	}
	var zone string
	if strings.HasSuffix(sample, "Z") {
		zone = "Z"
	}
	return "strftime('%Y-%m-%d" + sample[10:11] + "%H:%M:%f" + zone + "', 'now')", nil
}
