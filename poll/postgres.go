package poll

import (
	"cmp"
	"context"
	"regexp"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/stdlib"

	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

type postgres struct {
	zone string // the one that other sessions most likely have
}

// start makes a statement give way to a long lock, so that --once cannot hang behind it.
// With stale statistics a bitmap scan looks cheap, and would sort the rest of the range for each page.
// A zone that is set for this user hides the server's, which initdb gives to log_timezone too.
func (p *postgres) start(ctx context.Context, s *session) (id int64, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT pg_backend_pid(), set_config('lock_timeout', '10s', false) || set_config('enable_bitmapscan', 'off', false), COALESCE(
			(SELECT CASE setrole WHEN 0 THEN substr(setting, length('TimeZone=') + 1) ELSE current_setting('log_timezone') END
			FROM pg_catalog.pg_db_role_setting, unnest(setconfig) setting
			WHERE setrole IN (0, (SELECT oid FROM pg_catalog.pg_roles WHERE rolname = session_user))
				AND setdatabase IN (0, (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database()))
				AND setting ILIKE 'TimeZone=%' ORDER BY setrole, setdatabase DESC LIMIT 1),
			(SELECT reset_val FROM pg_catalog.pg_settings WHERE name = 'TimeZone'))`).Scan(&id, new(string), &p.zone)
	return id, err
}

func (*postgres) busy(ctx context.Context, other *sqldb.DB, id int64) (busy bool, err error) {
	err = other.QueryRowContext(ctx, `SELECT EXISTS (SELECT FROM pg_catalog.pg_stat_activity
		WHERE pid = $1 AND state <> 'idle' AND wait_event IS DISTINCT FROM 'ClientWrite' AND wait_event IS DISTINCT FROM 'ClientRead')`, id).Scan(&busy)
	return busy, err
}

// refine notes the table's file, which changes when it is truncated, rewritten or restored from a dump.
// It refuses row-level security without a policy for this user, under which the table reads as empty.
func (*postgres) refine(ctx context.Context, s *session, shape *shape) error {
	for _, t := range shape.byKey {
		if err := reachOperators(ctx, s, t.column); err != nil {
			return err
		}
	}
	var user string
	var hasPolicy bool
	err := s.db.Each(ctx, `SELECT COALESCE(pg_catalog.pg_relation_filenode(c.oid)::text, ''), pg_catalog.row_security_active(c.oid), current_user,
			EXISTS (SELECT FROM pg_catalog.pg_policy, unnest(polroles) grantee WHERE polrelid = c.oid AND polpermissive AND polcmd IN ('r', '*')
				AND (grantee = 0 OR pg_catalog.pg_has_role(grantee, 'USAGE')))
		FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = $1 AND c.relname = $2`,
		[]any{shape.described.Schema, shape.name()}, []any{&shape.storage, &shape.filtered, &user, &hasPolicy}, func() {})
	if err == nil && shape.filtered && !hasPolicy {
		return fault.New(fault.Usage, "row-level security hides every row of table %s from user %s", shape.name(), user).
			Hint("CREATE POLICY cdc_reads ON %s FOR SELECT TO %s USING (true);", shape.quotedName, sqldb.Postgres.Quote(user))
	}
	return err
}

// reachOperators puts the schema of an extension's type on the search path. ORDER BY finds a type's order wherever it lies, but > does not:
// it would compare a citext as text, and paging would step over rows. It returns errAgain then, since the path changes the names of types.
func reachOperators(ctx context.Context, s *session, column *sqldb.Column) error {
	if column.BaseID < firstUserOID {
		return nil
	}
	var schema, user string
	var usable bool
	err := s.db.Each(ctx, `SELECT n.nspname, current_user, pg_catalog.has_schema_privilege(n.oid, 'USAGE')
		FROM pg_catalog.pg_type t JOIN pg_catalog.pg_namespace n ON n.oid = t.typnamespace
		WHERE t.oid = $1 AND t.typtype = 'b' AND n.nspname <> ALL (pg_catalog.current_schemas(true))`, []any{column.BaseID}, []any{&schema, &user, &usable}, func() {})
	if err != nil || schema == "" {
		return err
	}
	if !usable {
		return fault.New(fault.Usage, "user %s may not use schema %s, which has the operators of key column %s", user, schema, column.Name).
			Hint("GRANT USAGE ON SCHEMA %s TO %s;", sqldb.Postgres.Quote(schema), sqldb.Postgres.Quote(user))
	}
	_, err = s.db.ExecContext(ctx, "SELECT set_config('search_path', concat_ws(',', NULLIF(current_setting('search_path'), ''), quote_ident($1)), false)", schema)
	return cmp.Or(err, errAgain)
}

func (*postgres) bind(column *sqldb.Column, value []byte, n int) (string, any) {
	placeholder := sqldb.Postgres.Placeholder(n)
	// The server cannot infer a composite type, and a domain's checks need not hold for a bound such as the clock.
	if column.TypeID == column.BaseID && column.TypeID >= firstUserOID {
		placeholder += "::" + column.Type
	}
	return placeholder, value
}

const firstUserOID = 16384

func (*postgres) sortValue(_ *sqldb.Column, text string, _ bool) ([]byte, error) {
	return []byte(text), nil
}

func (*postgres) compare(cursor *sqldb.Column, a, b []byte) int { return compareTexts(cursor, a, b) }

func (*postgres) read(ctx context.Context, s *session, conn any, stmt statement, _ int, into *page) error {
	args := make([][]byte, len(stmt.args))
	for i, arg := range stmt.args {
		args[i] = arg.([]byte)
	}
	result := conn.(*stdlib.Conn).Conn().PgConn().ExecParams(ctx, stmt.text, args, nil, nil, nil)
	for result.NextRow() {
		s.rowsRead.Add(1)
		if into.full() {
			continue
		}
		for _, text := range result.Values() {
			if text == nil {
				into.addNull()
			} else {
				into.add(append(into.text, text...))
			}
		}
	}
	_, err := result.Close()
	return err
}

var localClock = regexp.MustCompile(`(?i)^(now\(\)|clock_timestamp\(\)|statement_timestamp\(\)|(current_timestamp|localtimestamp)(\(\d\))?)$`)

func (p *postgres) ceiling(ctx context.Context, s *session, _ []byte, _ []position) (ceiling []byte, err error) {
	cursor := s.shape.cursor().column
	if !cursor.IsTime() {
		return nil, nil
	}
	clock := "now()"
	if cursor.BaseID != pgtype.TimestamptzOID {
		// Where the zone of the stamps is unknown, the earlier clock is the safe one.
		clock = "now() AT TIME ZONE " + sqldb.Postgres.Literal(p.zone)
		if !localClock.MatchString(cursor.Default) {
			clock = "least(now() AT TIME ZONE 'UTC', " + clock + ")"
		}
	}
	if cursor.BaseID == pgtype.DateOID {
		clock = "(" + clock + ")::date - 1"
	}
	err = s.queryRow(ctx, statement{text: "SELECT (" + clock + ")::text"}, &ceiling)
	return ceiling, err
}

// writers lists every open transaction of the database: one that has only taken its time stamp holds no lock on the table yet.
// Other roles' start times are hidden, but their locks are not. A prepared transaction has no process.
func (*postgres) writers(ctx context.Context, s *session, _ query) (open []writer, err error) {
	var found writer
	err = s.watch(ctx, func(ctx context.Context) error {
		return s.db.Each(ctx, `SELECT l.virtualtransaction || '@' || l.pid, l.pid, COALESCE(a.usename, ''), COALESCE(a.application_name, '')
			FROM pg_catalog.pg_locks l JOIN pg_catalog.pg_stat_activity a USING (pid)
			WHERE l.locktype = 'virtualxid' AND l.mode = 'ExclusiveLock' AND l.granted AND l.pid <> pg_backend_pid()
				AND a.datname = current_database() AND a.usesysid IS NOT NULL AND NOT pg_is_in_recovery()
			UNION ALL
			SELECT transaction::text, 0, COALESCE(owner, ''), 'prepared transaction ' || gid FROM pg_catalog.pg_prepared_xacts WHERE database = current_database()`,
			nil, []any{&found.ID, &found.Pid, &found.User, &found.Application}, func() {
				found.Prepared = found.Pid == 0
				open = append(open, found)
			})
	})
	return open, err
}
