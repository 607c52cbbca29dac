package setup

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/console"
	"cdc/internal/sqldb"
)

type postgresDialect struct{}

func (postgresDialect) client() string { return "psql" }
func (postgresDialect) quoteTable(table *sqldb.Table) string {
	return QuoteVisibly(table.Schema, table.Name)
}
func (postgresDialect) quoteName(name string) string { return QuoteVisibly(name) }
func (postgresDialect) stampsItself() bool           { return false }

// QuoteVisibly quotes a PostgreSQL name with its control characters as escapes, so that SQL that is shown can be pasted.
func QuoteVisibly(parts ...string) string {
	quoted := make([]string, len(parts))
	for i, part := range parts {
		quoted[i] = sqldb.Postgres.Quote(part)
		if console.Printable(part) == part {
			continue
		}
		var escaped strings.Builder
		for _, char := range quoted[i] {
			if unicode.IsGraphic(char) && char != '\\' {
				escaped.WriteRune(char)
			} else {
				fmt.Fprintf(&escaped, `\+%06X`, char)
			}
		}
		quoted[i] = "U&" + escaped.String()
	}
	return strings.Join(quoted, ".")
}

func (postgresDialect) writeCursor(ctx context.Context, s *script, db *sqldb.DB, plan cursorPlan) error {
	table, column, schema := plan.quotedTable(), plan.quotedColumn(), QuoteVisibly(plan.table.Schema)
	var partitioned, hasTrigger bool
	err := db.QueryRowContext(ctx, `SELECT c.relkind = 'p', EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = c.oid AND tgname::text = $3)
		FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname::text = $1 AND c.relname::text = $2`,
		plan.table.Schema, plan.table.Name, plan.object("stamp")).Scan(&partitioned, &hasTrigger)
	if err != nil {
		return sqldb.Classify(err)
	}
	s.explain(plan, "")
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
	if plan.needsIndex() {
		manner := " CONCURRENTLY"
		if partitioned {
			manner = ""
			s.note("A partitioned table cannot be indexed concurrently: writes wait until this is done.")
		}
		s.do("CREATE INDEX%s %s\n  ON %s (%s);", manner, plan.object("index"), table, plan.indexColumns())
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

// writeGrants lets the session's role read the tables, where it cannot yet.
func (postgresDialect) writeGrants(ctx context.Context, s *script, db *sqldb.DB, tables []*sqldb.Table) error {
	var granted []string
	for _, table := range tables {
		var role string
		var mayUse, maySelect bool
		err := db.QueryRowContext(ctx, `SELECT session_user::text, has_schema_privilege(n.oid, 'USAGE'), has_table_privilege(c.oid, 'SELECT')
			FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname::text = $1 AND c.relname::text = $2`,
			table.Schema, table.Name).Scan(&role, &mayUse, &maySelect)
		if err != nil {
			return sqldb.Classify(err)
		}
		grant := func(privilege string) {
			if granted == nil {
				s.note("Let role %s read the rows.", role)
			}
			if !slices.Contains(granted, privilege) {
				granted = append(granted, privilege)
				s.do("GRANT %s TO %s;", privilege, QuoteVisibly(role))
				s.undo("REVOKE %s FROM %s;", privilege, QuoteVisibly(role))
			}
		}
		if !mayUse {
			grant("USAGE ON SCHEMA " + QuoteVisibly(table.Schema))
		}
		if !maySelect {
			grant("SELECT ON " + QuoteVisibly(table.Schema, table.Name))
		}
	}
	return nil
}
