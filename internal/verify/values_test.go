package verify_test

import (
	"strings"
	"testing"

	"cdc/internal/dbtest"
)

func TestEveryTypeOfAFreshCopyIsEqual(t *testing.T) {
	t.Parallel()
	tables := map[dbtest.Engine][]string{
		dbtest.PostgreSQL: {
			"CREATE TYPE mood AS ENUM ('t', '1.0')", "CREATE DOMAIN cents AS numeric(20,2)",
			`CREATE TABLE t (id char(4) PRIMARY KEY, a smallint, b real, c numeric, d cents, e money, f bit(5), g varbit, h time, i timetz, j timestamp(3), k timestamptz,
				l interval, m json, n jsonb, o uuid, p inet, q bytea, r int[], s mood, u int4range, v point, w bool[])`,
			`INSERT INTO t VALUES ('a', -1, 0.1, 1.10, 123456789012345678.90, -1234.5, '00101', '01', '24:00', '12:00+05:30', '2026-01-01', '2026-01-01 12:00:00.25+01',
				'-1 year 3 days', '{"b": 1.0,  "a": 2}', '{"b": 1.0, "a": 2}', md5('')::uuid, '::1/64', '\x00ff', '{1,NULL}', 't', '[1,5)', '(1,2)', '{t,f}')`,
			"INSERT INTO t (id, b, c, s) VALUES ('b c', 1e30, 1e20, '1.0')",
		},
		dbtest.MariaDB: {
			`CREATE TABLE t (id bit(5) PRIMARY KEY, a tinyint(1), b float, c decimal(30,4), d bigint unsigned, e int(5) zerofill, f year, g time(3), h datetime, i timestamp(6) NULL,
				j json, k binary(3), l enum('t', '2'), m set('a', 'b'), n char(4), o point)`,
			`INSERT INTO t VALUES (b'00101', 2, 0.1, 1.1, 18446744073709551615, 42, 2026, '-838:59:58.5', '2026-01-01', '2026-01-01 12:00:00.25',
				'{"b": 1.0,  "a": 2}', 'a', 't', 'a,b', 'x', POINT(1, 2))`,
		},
		dbtest.SQLite: {
			"CREATE TABLE t (id INTEGER PRIMARY KEY, a, b REAL, c NUMERIC, d BOOLEAN, e DATETIME, f BLOB, g JSON, h VARCHAR(3), i DECIMAL(6,2))",
			`INSERT INTO t VALUES (1, 1.5, 0.1, 1.10, 1, '2026-01-01T12:00:00.250', x'00ff', '{"b": 1.0}', '007', 9.9), (2, '1.50', 1e300, 7, 0, '2026-01-01 00:00:00', '', 'null', 'long', 10)`,
		},
	}
	tables[dbtest.MySQL] = tables[dbtest.MariaDB]
	for _, from := range dbtest.Engines() {
		for _, to := range dbtest.Engines() {
			t.Run(string(from)+" to "+string(to), func(t *testing.T) {
				t.Parallel()
				r := newRig(t, sourceDatabase(t, from), to.Database(t))
				r.source.Exec(t, tables[from]...)
				r.sync()
				r.want()
			})
		}
	}
}

func TestKeysAreSpeltAsInRowsWhicheverSideHasThem(t *testing.T) {
	t.Parallel()
	for _, to := range dbtest.Engines() {
		t.Run(string(to), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, dbtest.PostgreSQL.Database(t), to.Database(t))
			r.source.Exec(t, "CREATE TABLE t (at timestamptz, flag bool, price numeric(6,2), bytes bytea, word text, PRIMARY KEY (word, flag, price, bytes, at))",
				`INSERT INTO t VALUES ('2026-01-31 12:00:00.5+00', true, 9.9, '\x00ff', 'a,b'), ('2026-01-31 12:00:00+00', false, 10, '', 'c')`)
			r.sync()
			r.want()
			r.source.Exec(t, "UPDATE t SET word = 'd' WHERE flag")
			r.want(`t extra 2026-01-31 12:00:00.5+00,t,9.90,\\x00ff,a\,b`, `t missing 2026-01-31 12:00:00.5+00,t,9.90,\\x00ff,d`)
			if rows := r.cdc.OK("read", "-c", "shop", "--consumer", "peek", "--once", "--format", "rows").Stdout; !strings.Contains(rows, `"Id":"2026-01-31 12:00:00.5+00,t,9.90,\\\\x00ff,a\\,b"`) {
				t.Fatalf("rows spells the key otherwise: %s", rows)
			}
		})
	}
}

func TestAKeyThatTheSourceCouldNeverHoldIsAnExtraRow(t *testing.T) {
	t.Parallel()
	r := newRig(t, dbtest.PostgreSQL.Database(t), dbtest.SQLite.Database(t))
	r.source.Exec(t, "CREATE TABLE t (id uuid PRIMARY KEY, code text)", "INSERT INTO t SELECT md5(g::text)::uuid, '007' FROM generate_series(1, 3) g")
	r.sync()
	r.copied.Exec(t, "INSERT INTO t VALUES ('no uuid', '')", "UPDATE t SET code = 7 WHERE id LIKE 'c4ca%'")
	r.want("t extra no uuid", "t changed c4ca4238-a0b9-2382-0dcc-509a6f75849b code")
	r.repair()
}
