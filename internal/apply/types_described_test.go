package apply_test

import (
	"fmt"
	"strings"
	"testing"

	"cdc/internal/dbtest"
)

// mirrored prepares a source whose events describe its tables.
func mirrored(t *testing.T, engine dbtest.Engine, statements ...string) *source {
	s := newSource(t, engine, engine == dbtest.PostgreSQL, statements...)
	s.capture = append(s.capture, "--mirror")
	s.setBatchEvents("1000")
	return s
}

func TestACopyGivesItsSourcesAnswers(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		s := mirrored(t, dbtest.PostgreSQL, "CREATE DOMAIN count AS int", "CREATE DOMAIN zip AS text", "CREATE TYPE sex AS ENUM ('m', 'f')",
			"CREATE TABLE t (id int PRIMARY KEY, price numeric(10,2), bare numeric, n count, zip zip, sex sex, long numeric(29,0), cash money, day date)",
			"INSERT INTO t VALUES (1, 9.99, 9.99, 9, '00501', 'f', 12345678901234567890123456789, 9.99, '2026-01-31'), (2, 11.99, 11.99, 11, '1.10', 'm', 1, 1111.99, '2026-02-01')")
		s.drain(d)
		d.want("SELECT max(price), max(n) FROM t", "11.99|11")
		d.want("SELECT id FROM t WHERE bare = (SELECT max(bare) FROM t) AND cash = (SELECT max(cash) FROM t)", "2")
		d.want(`SELECT zip, sex, t.long FROM t`, "00501|f|12345678901234567890123456789", "1.10|m|1")
		if d.Engine != dbtest.SQLite {
			d.want("SELECT id FROM t WHERE day + INTERVAL '1' DAY = '2026-02-01'", "1")
		}
	})
}

func TestPostgreSQLKeepsItsOwnTypesAndCanTakeOver(t *testing.T) {
	t.Parallel()
	s := mirrored(t, dbtest.PostgreSQL, "CREATE EXTENSION ltree", "CREATE SCHEMA kinds", `CREATE TYPE kinds."M d" AS ENUM ('b', 'a')`, `CREATE DOMAIN feeling AS kinds."M d"`,
		"CREATE DOMAIN cost AS numeric(9,2)", "CREATE TYPE pair AS (c cost, f feeling)", "CREATE TYPE span AS RANGE (subtype = float8)",
		`CREATE TABLE t (id serial PRIMARY KEY, n bigint GENERATED ALWAYS AS IDENTITY, f feeling, list kinds."M d"[], p pair, s span, l ltree,
			v varchar(7) COLLATE "POSIX", at timestamptz(3), i interval day to second(1), b bit(3))`,
		`INSERT INTO t (f, list, p, s, l, v) SELECT 'a', '{b}', '(1.5,a)', '[1,2)', 'a.b', 'x' FROM generate_series(1, 5)`)
	d, original := newDestination(t, dbtest.PostgreSQL.Database(t)), newDestination(t, s.Database)
	compare := func() {
		t.Helper()
		s.drain(d)
		for _, query := range []string{"TABLE t", "SELECT enum_range(NULL::kinds.\"M d\")", "SELECT count(*) FROM pg_type WHERE typname LIKE '%cdc_old%'",
			"SELECT attname, format_type(atttypid, atttypmod), attcollation FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0"} {
			d.want(query, original.sorted(query)...)
		}
	}
	compare()
	for _, migration := range []string{
		`ALTER TYPE kinds."M d" ADD VALUE 'first' BEFORE 'b'; INSERT INTO t (f, list) VALUES ('a', '{first}')`,
		`ALTER TYPE kinds."M d" RENAME VALUE 'a' TO 'z'`,
		"ALTER TYPE pair ADD ATTRIBUTE extra int",
		"ALTER TABLE t ALTER id TYPE bigint",
	} {
		s.Exec(t, strings.Split(migration, "; ")...)
		compare()
	}
	d.want("INSERT INTO t DEFAULT VALUES RETURNING id, n", "7|7")
}

func TestATableThatTheUserDroppedIsMadeAgainWithAWarning(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		m := d.newModel("t", "*id integer")
		d.apply(m.copy("1")...)
		d.Exec(t, "DROP TABLE t")
		d.apply(m.change("insert", "2")).Want(0, "made again without its rows", "cdc snapshot -c NAME --table public.t")
		d.apply(m.copy("1", "2")...)
		d.want("SELECT * FROM t", "1", "2")
	})
}

func TestATableWhoseKeyIsOnlyInItsPartitionsIsFollowed(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		s := newSource(t, dbtest.PostgreSQL, true, "CREATE TABLE t (id int NOT NULL, v text) PARTITION BY RANGE (id)",
			"CREATE TABLE low PARTITION OF t (PRIMARY KEY (id)) FOR VALUES FROM (0) TO (10)", "CREATE TABLE high PARTITION OF t (PRIMARY KEY (id)) DEFAULT")
		s.Exec(t, "ALTER PUBLICATION p SET (publish_via_partition_root = true)")
		s.drain(d)
		s.Exec(t, "INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')", "UPDATE t SET v = 'x' WHERE id = 1", "DELETE FROM t WHERE id = 2", "UPDATE t SET id = 30 WHERE id = 3")
		s.drain(d)
		d.want("SELECT * FROM t", "1|x", "30|c")
	})
}

func TestDescribedColumnsHoldEveryCommonTypeAndCompareEqual(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		for _, engine := range dbtest.Engines() {
			t.Run("from "+string(engine), func(t *testing.T) {
				values, tables := commonValues(engine)
				create, literals := "CREATE TABLE t (id int PRIMARY KEY, version int NOT NULL", ""
				for i, v := range values {
					if v.literal != "'NaN'" || !d.isMySQL() {
						create, literals = create+fmt.Sprintf(", c%d %s", i, v.column), literals+", "+v.literal
					}
				}
				s := mirrored(t, engine, append(tables, create+")", "INSERT INTO t VALUES (1, 0"+literals+"), (2, 0"+literals+")")...)
				d := newDestination(t, d.Engine.Database(t))
				s.drain(d)
				s.Exec(t, "UPDATE t SET version = 1 WHERE id = 1")
				s.drain(d)
				d.cdc.OK("verify", "-c", "c", "--to", d.dsn)
			})
		}
	})
}

func TestSyncFollowsASequenceThatHasRunAheadAndCopiesADroppedTableAgain(t *testing.T) {
	t.Parallel()
	source, d := dbtest.PostgreSQL.Database(t), newDestination(t, dbtest.PostgreSQL.Database(t))
	source.Exec(t, "CREATE TABLE t (id serial PRIMARY KEY)", "INSERT INTO t DEFAULT VALUES")
	d.cdc.OK("sync", "-c", source.Name, "--dsn", source.DSN(), "--to", d.dsn, "--setup", "--once")
	source.Exec(t, "SELECT setval('t_id_seq', 100)")
	d.cdc.OK("sync", "-c", source.Name, "--once")
	d.want("SELECT nextval('t_id_seq')", "101")

	d.Exec(t, "DROP TABLE t")
	source.Exec(t, "INSERT INTO t DEFAULT VALUES")
	d.cdc.OK("sync", "-c", source.Name, "--once").Want(0, "will be copied again")
	d.want("TABLE t", "1", "101")
}
