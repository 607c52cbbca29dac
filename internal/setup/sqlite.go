package setup

import (
	"context"
	"strings"

	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

type sqliteDialect struct{}

func (sqliteDialect) client() string                       { return "sqlite3" }
func (sqliteDialect) quoteTable(table *sqldb.Table) string { return sqldb.SQLite.Quote(table.Name) }
func (sqliteDialect) quoteName(name string) string         { return sqldb.SQLite.Quote(name) }
func (sqliteDialect) stampsItself() bool                   { return false }

func (sqliteDialect) writeLog(context.Context, *script, *sqldb.DB, []*sqldb.Table, ScriptOptions) error {
	return fault.New(fault.Usage, "SQLite has no log to listen to, so --sql needs --table and --cursor").Hint("cdc inspect --sql --table orders --cursor updated_at")
}

func (sqliteDialect) writeGrants(context.Context, *script, *sqldb.DB, []*sqldb.Table) error {
	return nil
}

func (sqliteDialect) writeCursor(ctx context.Context, s *script, db *sqldb.DB, plan cursorPlan) error {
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
	s.explain(plan, insertsNeedValue)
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
	if plan.needsIndex() {
		s.do("CREATE INDEX %s ON %s (%s);", plan.object("index"), table, plan.indexColumns())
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
	for _, name := range plan.table.PagingKey() {
		sameRow = append(sameRow, sqldb.SQLite.Quote(name)+" IS NEW."+sqldb.SQLite.Quote(name))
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
