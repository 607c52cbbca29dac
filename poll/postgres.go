package poll

import (
	"cmp"
	"context"
	"database/sql/driver"
	"regexp"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/stdlib"

	"cdc/internal/catalog"
	"cdc/internal/fault"
	"cdc/internal/scan"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
	"cdc/poll/internal/window"
)

type postgres struct {
	session *scan.Session
	zone    string // the one that other sessions most likely have
	watch   catalog.Watch
}

func (*postgres) traits() traits { return traits{listsEveryTransaction: true} }

func (p *postgres) start(ctx context.Context, many bool) error {
	if !many {
		return nil
	}
	return p.session.Exec(ctx, "SET lock_timeout = '1s'")
}

func (p *postgres) allTables(ctx context.Context) ([]*sqldb.Table, []sqldb.Name, error) {
	tables, err := p.session.DB.Tables(ctx)
	if err != nil {
		return nil, nil, err
	}
	// A partition's rows are its root's, and a foreign table's are another database's.
	var name sqldb.Name
	others := map[sqldb.Name]bool{}
	err = p.session.DB.Each(ctx, `SELECT n.nspname, c.relname FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relkind = 'f' OR c.relkind IN ('r', 'p') AND c.relispartition`, nil, []any{&name.Schema, &name.Table}, func() { others[name] = true })
	return slices.DeleteFunc(tables, func(table *sqldb.Table) bool { return table.View || others[nameOf(table)] }), nil, err
}

func (*postgres) hides(context.Context, sqldb.Name) (bool, error) { return false, nil }

func (p *postgres) examine(ctx context.Context, looks []*look) error {
	oids, err := p.readFacts(ctx, looks)
	if err != nil {
		return err
	}
	var unknown []uint32
	for i, one := range looks {
		if one.evidenceOf == "" || one.evidenceOf != one.version || !agree(one.evidence, one.table) {
			one.evidence, unknown = nil, append(unknown, oids[i])
		}
	}
	if unknown == nil {
		return nil
	}
	var seen catalog.Look
	err = p.session.Raw(ctx, func(ctx context.Context, conn driver.Conn) (err error) {
		seen, err = p.watch.Look(ctx, conn.(*stdlib.Conn).Conn(), unknown)
		return err
	})
	if err != nil {
		return err
	}
	for i, one := range looks {
		one.evidence = cmp.Or(one.evidence, seen.Tables[oids[i]])
		if one.evidence == nil || !agree(one.evidence, one.table) {
			return errAltered
		}
	}
	return nil
}

func (p *postgres) examineAgain(ctx context.Context, one *look) error {
	_, err := p.readFacts(ctx, []*look{one})
	return err
}

// agree reports whether two readings of the catalog found the same table.
func agree(evidence *catalog.Table, table *sqldb.Table) bool {
	return evidence != nil && evidence.Name == schema.Name{Schema: table.Schema, Name: table.Name} &&
		slices.EqualFunc(evidence.Description.Columns, table.Columns, func(a schema.Column, b sqldb.Column) bool { return a.Name == b.Name && a.TypeID == b.TypeID })
}

// readFacts notes each table's file, its heirs and its row-level security, and returns its OID.
// Only a plain table of built-in types has a version: any other can change while its own rows in the catalog do not.
func (p *postgres) readFacts(ctx context.Context, looks []*look) ([]uint32, error) {
	schemas, names, oids := make([]string, len(looks)), make([]string, len(looks)), make([]uint32, len(looks))
	for i, one := range looks {
		schemas[i], names[i] = one.table.Schema, one.table.Name
	}
	var (
		place     int
		oid       uint32
		found     facts
		user      string
		hasPolicy bool
	)
	err := p.session.DB.Each(ctx, `SELECT t.place - 1, c.oid::int8, COALESCE(pg_catalog.pg_relation_filenode(c.oid)::text, ''), c.relkind = 'f',
			COALESCE((SELECT concat_ws(' ', c.oid, c.xmin, c.relfilenode, sum(a.xmin::text::int8)) FROM pg_catalog.pg_attribute a
				WHERE a.attrelid = c.oid AND a.attnum > 0 HAVING c.relkind = 'r' AND max(a.atttypid::int8) < 16384), ''),
			c.relkind = 'r' AND EXISTS (SELECT FROM pg_catalog.pg_inherits WHERE inhparent = c.oid),
			pg_catalog.row_security_active(c.oid), current_user,
			EXISTS (SELECT FROM pg_catalog.pg_policy, unnest(polroles) grantee WHERE polrelid = c.oid AND polpermissive AND polcmd IN ('r', '*')
				AND (grantee = 0 OR pg_catalog.pg_has_role(grantee, 'USAGE')))
		FROM unnest($1::text[], $2::text[]) WITH ORDINALITY t(schema, name, place)
		JOIN pg_catalog.pg_namespace n ON n.nspname = t.schema::name JOIN pg_catalog.pg_class c ON c.relnamespace = n.oid AND c.relname = t.name::name`,
		[]any{schemas, names}, []any{&place, &oid, &found.storage, &found.foreign, &found.version, &found.hasHeirs, &found.filtered, &user, &hasPolicy}, func() {
			one := looks[place]
			oids[place], one.facts = oid, found
			if found.filtered && !hasPolicy { // the table would read as empty
				one.refusal = fault.New(fault.Usage, "row-level security hides every row of table %s from user %s", one.table.Name, user).
					Hint("CREATE POLICY cdc_reads ON %s FOR SELECT TO %s USING (true);", sqldb.Postgres.Quote(one.table.Schema, one.table.Name), sqldb.Postgres.Quote(user))
			}
		})
	return oids, err
}

// changeMark is the snapshot, which moves whenever a transaction that has written ends.
func (p *postgres) changeMark(ctx context.Context) (mark string, err error) {
	err = p.session.QueryRow(ctx, "SELECT pg_catalog.pg_current_snapshot()::text", &mark)
	return mark, err
}

func (*postgres) expectedRows(_ context.Context, table *scan.Table) int64 {
	return max(table.Described.Rows, 0)
}

var localClock = regexp.MustCompile(`(?i)^(now\(\)|clock_timestamp\(\)|statement_timestamp\(\)|(current_timestamp|localtimestamp)(\(\d\))?)$`)

func (p *postgres) ceiling(ctx context.Context, table *scan.Table, clock *clock, highest []byte, reached []scan.Position) (ceiling []byte, err error) {
	cursor := table.ByCursor[0].Column
	if !cursor.IsTime() {
		return nil, nil
	}
	now := "now()"
	if cursor.BaseID != pgtype.TimestamptzOID {
		if err := p.readZone(ctx); err != nil {
			return nil, err
		}
		now = "now() AT TIME ZONE " + sqldb.Postgres.Literal(p.zone)
		if !localClock.MatchString(cursor.Default) { // the zone of the stamps is unknown, and the earlier clock is the safe one
			now = "least(now() AT TIME ZONE 'UTC', " + now + ")"
		}
	}
	if cursor.BaseID == pgtype.DateOID {
		now = "(" + now + ")::date - 1"
	}
	if ceiling = clock.recall(now, table, highest, reached); ceiling == nil {
		err = p.session.QueryRow(ctx, "SELECT ("+now+")::text", &ceiling)
		clock.note(now, ceiling)
	}
	return ceiling, err
}

// readZone finds the zone of other users' sessions. One that is set for this user hides the server's, which initdb gives to log_timezone too.
func (p *postgres) readZone(ctx context.Context) error {
	if p.zone != "" {
		return nil
	}
	return p.session.QueryRow(ctx, `SELECT COALESCE(
		(SELECT CASE setrole WHEN 0 THEN substr(setting, length('TimeZone=') + 1) ELSE current_setting('log_timezone') END
		FROM pg_catalog.pg_db_role_setting, unnest(setconfig) setting
		WHERE setrole IN (0, (SELECT oid FROM pg_catalog.pg_roles WHERE rolname = session_user))
			AND setdatabase IN (0, (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database()))
			AND setting ILIKE 'TimeZone=%' ORDER BY setrole, setdatabase DESC LIMIT 1),
		(SELECT reset_val FROM pg_catalog.pg_settings WHERE name = 'TimeZone'))`, &p.zone)
}

// writers lists every open transaction of the database: one that has only taken its time stamp holds no lock on the table yet.
// Other roles' start times are hidden, but their locks are not. A prepared transaction has no process.
func (p *postgres) writers(ctx context.Context, _ *scan.Table, _ scan.Query) (open []window.Writer, err error) {
	var found window.Writer
	err = p.session.Watch(ctx, func(ctx context.Context) error {
		return p.session.DB.Each(ctx, `SELECT l.virtualtransaction || '@' || l.pid, l.pid, COALESCE(a.usename, ''), COALESCE(a.application_name, '')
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

func (*postgres) showCursor(value []byte) string { return string(value) }

func (p *postgres) grant(ctx context.Context, table *scan.Table) string {
	var user string
	if p.session.QueryRow(ctx, "SELECT CURRENT_USER", &user) != nil {
		return ""
	}
	quote := sqldb.Postgres.Quote
	return "GRANT USAGE ON SCHEMA " + quote(table.Described.Schema) + " TO " + quote(user) + "; GRANT SELECT ON " + table.Name + " TO " + quote(user) + ";"
}
