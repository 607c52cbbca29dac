package verify_test

import (
	"fmt"
	"testing"

	"cdc/internal/dbtest"
)

// nearMiss is a column's type, and two values of it that a careless hash or comparison would take for one.
type nearMiss struct{ declared, value, other string }

// wantNearMisses gives each a column and a row, in a copy of the very same types, and changes that one value there.
func wantNearMisses(r *rig, misses []nearMiss, makeCopy func()) {
	create := "CREATE TABLE t (id int PRIMARY KEY"
	for i, miss := range misses {
		create += fmt.Sprintf(", c%d %s", i, miss.declared)
	}
	r.source.Exec(r.t, create+")")
	r.copied.Exec(r.t, create+")")
	for i, miss := range misses {
		r.source.Exec(r.t, fmt.Sprintf("INSERT INTO t (id, c%d) VALUES (%[1]d, %s)", i, miss.value))
	}
	makeCopy()
	r.want()
	var want []string
	for i, miss := range misses {
		r.copied.Exec(r.t, fmt.Sprintf("UPDATE t SET c%d = %s WHERE id = %[1]d", i, miss.other))
		want = append(want, fmt.Sprintf("t changed %d c%[1]d", i))
	}
	r.want(want...)
}

func TestPostgresHashesHideNothing(t *testing.T) {
	r := postgresRig(t)
	blind := "(provider = icu, locale = 'und-u-ks-level1', deterministic = false)"
	if !hasICU(t, r.source) {
		t.Log("this build has no collation that ignores accents, so an exact one stands in")
		blind = `FROM "C"`
	}
	for _, db := range []*dbtest.Database{r.source, r.copied} {
		db.Exec(t, "CREATE COLLATION blind "+blind)
	}
	wantNearMisses(r, []nearMiss{
		{"text", "''", "NULL"}, {"text", "'a'", "'a '"}, {"text COLLATE blind", "'a'", "'Á'"}, {"int", "0", "NULL"}, {"bigint", "1", "4294967296"},
		{"numeric", "1.0", "1.00"}, {"float8", "0.1", "0.10000000000000002"}, {"float8", "0", "'-0'"}, {"float4", "0.1", "0.10000001"},
		{"interval", "'1 day'", "'24 hours'"}, {"json", `'{"a":1}'`, `'{"a": 1}'`}, {"jsonb", "'null'", "NULL"}, {"text[]", "'{NULL}'", `'{"NULL"}'`},
		{"int[]", "'{1}'", "'[0:0]={1}'"}, {"bytea", `''`, `'\x00'`}, {"timestamptz", "'2026-01-01 00:00:00'", "'2026-01-01 00:00:00.000001'"},
	}, func() { r.listen() })
}

func TestMySQLHashesHideNothing(t *testing.T) {
	t.Parallel()
	for _, engine := range dbtest.MySQLEngines() {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, engine.Database(t), engine.Database(t))
			wantNearMisses(r, []nearMiss{
				{"varchar(9)", "''", "NULL"}, {"varchar(9)", "'NULL'", "NULL"}, {"varchar(9)", "'a'", "'a '"}, {"varchar(9) CHARACTER SET latin1", "'a'", "'Á'"},
				{"float", "0.1", "0.10000001"}, {"double", "0.1", "0.10000000000000002"}, {"double", "-1.2345678901234568e-300", "-1.2345678901234566e-300"},
				{"double", "-1.2345678901234568e-05", "-1.2345678901234566e-05"}, {"double", "1.2345678901234567e-14", "1.2345678901234565e-14"},
				{"blob", "X'ff'", "X'fe'"}, {"bit(9)", "b'100000000'", "b'110000000'"}, {"json", `'[1]'`, `'["1"]'`}, {"enum('a','b')", "'a'", "'b'"},
				{"point", "POINT(1, 2)", "POINT(1, 2.0000000001)"}, {"datetime(6)", "'2026-01-01'", "'2026-01-01 00:00:00.000001'"},
			}, func() { r.poll("--table", "t", "--cursor", "none", "--reconcile", "1h") })
		})
	}
}

func TestDatabasesOfDifferentEncodingsAreComparedByTheirText(t *testing.T) {
	t.Parallel()
	server := dbtest.SharedPostgres(t)
	server.Admin.Exec(t, "CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'")
	latin, err := server.Open("latin")
	dbtest.Must(t, err)
	t.Cleanup(func() {
		latin.Close()
		server.Admin.Exec(t, "DROP DATABASE latin WITH (FORCE)")
	})
	r := newRig(t, server.Database(t), latin)
	r.source.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, v text)", "INSERT INTO t VALUES (1, 'é')")
	r.listen()
	r.want()
	latin.Exec(t, "UPDATE t SET v = chr(195) || chr(169)")
	r.want("t changed 1 v")
}

func TestEqualRowsDoNotCrossTheNetwork(t *testing.T) {
	t.Parallel()
	for _, engine := range append(dbtest.MySQLEngines(), dbtest.PostgreSQL) {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, engine.Database(t), engine.Database(t))
			r.source.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, v text)")
			const rows = 20_000 // more than one part
			fill(t, r.source, "t", "%d, repeat('x', 200)", rows)
			r.poll("--table", "t", "--cursor", "id")
			r.copied.Exec(t, "UPDATE t SET v = '' WHERE id IN (1, 16000, 16001)", "DELETE FROM t WHERE id = 20000")

			meter := dbtest.NewMeter(t, r.source.Addr)
			r.to = append(r.to, "--dsn", meter.DSN(r.source))
			if got := r.want("t changed 1 v", "t changed 16000 v", "t changed 16001 v", "t missing 20000")["t"].Rows; got != rows {
				t.Errorf("compared %d rows", got)
			}
			if moved := meter.Bytes(); moved > rows*200/10 {
				t.Errorf("%d bytes were moved", moved)
			}
		})
	}
}

func TestATableWithoutAKeyIsReadInParts(t *testing.T) {
	t.Parallel()
	for _, to := range []dbtest.Engine{dbtest.PostgreSQL, dbtest.SQLite} {
		t.Run(string(to), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, dbtest.PostgreSQL.Database(t), to.Database(t))
			r.source.Exec(t, "CREATE TABLE t (n int, pad text) PARTITION BY RANGE (n)", "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (100)",
				"CREATE TABLE high PARTITION OF t DEFAULT", "INSERT INTO t SELECT g % 5000, repeat('x', 200) FROM generate_series(1, 15000) g",
				"CREATE PUBLICATION shop FOR TABLE t WITH (publish_via_partition_root, publish = 'insert')")
			r.listen()
			if rows := r.want()["t"].Rows; rows != 15000 {
				t.Fatalf("compared %d rows", rows)
			}
			r.copied.Exec(t, "INSERT INTO t SELECT * FROM t WHERE n = 4999 LIMIT 2")
			r.want("t extra -", "t extra -")
		})
	}
}
