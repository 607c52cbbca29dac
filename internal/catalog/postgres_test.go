package catalog

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/goccy/go-json"
	"github.com/jackc/pgx/v5"

	"cdc/internal/dbtest"
	"cdc/internal/schema"
)

func TestMain(m *testing.M) { dbtest.Main(m) }

// subject is the table t, in a schema of its own.
type subject struct {
	t     *testing.T
	conn  *pgx.Conn
	watch Watch
	oid   uint32
}

func connect(t *testing.T, db *dbtest.Database) *pgx.Conn {
	conn, err := pgx.Connect(t.Context(), db.DSN())
	dbtest.Must(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func newSubject(t *testing.T, db *dbtest.Database, setUp string) *subject {
	s := &subject{t: t, conn: connect(t, db)}
	s.run("DROP SCHEMA IF EXISTS s CASCADE; CREATE SCHEMA s; SET search_path = s; " + setUp)
	dbtest.Must(t, s.conn.QueryRow(t.Context(), "SELECT 't'::regclass::oid").Scan(&s.oid))
	return s
}

// run sends each line as a transaction, and returns those that truncate t.
func (s *subject) run(script string) (truncates []Truncate) {
	s.t.Helper()
	for line := range strings.Lines(script) {
		_, rest, found := strings.Cut(line, "TRUNCATE t")
		if found {
			line += "; SELECT pg_current_xact_id()"
		}
		results, err := s.conn.PgConn().Exec(s.t.Context(), line).ReadAll()
		dbtest.Must(s.t, err)
		if found {
			truncate := Truncate{Refilled: strings.Contains(rest, "INSERT")}
			_, err = fmt.Sscan(string(results[len(results)-1].Rows[0][0]), &truncate.XID)
			dbtest.Must(s.t, err)
			truncates = append(truncates, truncate)
		}
	}
	return truncates
}

func (s *subject) look() *Table {
	s.t.Helper()
	look, err := s.watch.Look(s.t.Context(), s.conn, []uint32{s.oid})
	dbtest.Must(s.t, err)
	return look.Tables[s.oid]
}

// stored returns the look as a later run reads it from its state.
func stored(t *testing.T, look *Table) (back *Table) {
	text, err := json.Marshal(look)
	dbtest.Must(t, err)
	dbtest.Must(t, json.Unmarshal(text, &back))
	return back
}

// summary spells what a schema event says of the past.
func summary(change Change) string {
	var said []string
	if was := change.Description.Was; was != nil {
		said = append(said, "was "+was.String())
	}
	for _, column := range change.Description.Columns {
		switch {
		case column.OldValue != nil:
			said = append(said, "+"+column.Name+"="+*column.OldValue)
		case column.Added:
			said = append(said, "+"+column.Name)
		case column.Was != "":
			said = append(said, column.Was+">"+column.Name)
		}
	}
	for _, name := range change.Description.Dropped {
		said = append(said, "-"+name)
	}
	if said == nil && change.Reshaped {
		return "reshaped"
	}
	return strings.Join(said, " ")
}

const (
	plain       = "CREATE TABLE t (id int PRIMARY KEY, a int, v varchar(10), at timestamp); INSERT INTO t VALUES (1, 2, 'x', now())"
	narrow      = "CREATE TABLE t (id int PRIMARY KEY, a int); CREATE TABLE u (id int PRIMARY KEY); INSERT INTO t VALUES (1, 2)"
	bare        = "CREATE TABLE t (a int); INSERT INTO t VALUES (1)"
	moods       = "CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE DOMAIN moods AS mood[]; CREATE TABLE t (id int PRIMARY KEY, m moods)"
	pairs       = "CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE pair AS (x int, m mood); CREATE TABLE t (id int PRIMARY KEY, p pair)"
	partitioned = "CREATE TABLE t (id int PRIMARY KEY, a int) PARTITION BY LIST (id); CREATE TABLE p1 PARTITION OF t FOR VALUES IN (1); " +
		"CREATE TABLE p2 PARTITION OF t FOR VALUES IN (2); INSERT INTO t VALUES (1, 1), (2, 2)"
)

func TestOnlyAMigrationThatMayChangeStoredValuesCostsACopy(t *testing.T) {
	db := dbtest.PostgreSQL.Database(t)
	for _, c := range []struct{ setUp, migration, event, copyBecause string }{
		{plain, "CREATE INDEX ON t (a); GRANT SELECT ON t TO PUBLIC; ANALYZE t\nVACUUM (FREEZE) t\nREINDEX TABLE CONCURRENTLY t", "", ""},
		{plain, "ALTER TABLE t ADD c int", "+c", ""},
		{plain, "ALTER TABLE t ADD c text DEFAULT 'a \"b\"'\nALTER TABLE t ALTER c SET DEFAULT 'later'", `+c=a "b"`, ""},
		{plain, "ALTER TABLE t ADD c int[] DEFAULT '{1,2}', ADD d bool DEFAULT true, ADD e text DEFAULT ''", "+c={1,2} +d=t +e=", ""},
		{plain, "ALTER TABLE t RENAME a TO b; ALTER TABLE t RENAME id TO a; ALTER TABLE t RENAME TO u", "was s.t id>a a>b", ""},
		{plain, "ALTER SCHEMA s RENAME TO moved", "was s.t", ""},
		{plain, "ALTER TABLE t DROP a, ADD c date", "+c -a", ""},
		{plain, "ALTER TABLE t ALTER v TYPE varchar(20)", "reshaped", ""},
		{plain, "ALTER TABLE t ALTER v TYPE text, ALTER a SET NOT NULL", "reshaped", ""},
		{plain, "ALTER TABLE t DROP at\nALTER TABLE t ADD at timestamp", "+at -at", "place of the dropped"},
		{plain, "ALTER TABLE t ADD c int\nALTER TABLE t DROP c\nALTER TABLE t ADD c int", "+c", "dropped again"},
		{plain, "SET timezone = 'UTC'; ALTER TABLE t ALTER at TYPE timestamptz", "reshaped", "was timestamp without time zone"},
		{plain, "ALTER TABLE t ALTER a TYPE int USING a * 100", "", "rewritten"},
		{plain, "ALTER TABLE t ADD c float DEFAULT random()", "+c", "rewritten"},
		{plain, "ALTER TABLE t ADD c int DEFAULT 7\nVACUUM FULL t", "+c", "rewritten"},
		{plain, "ALTER TABLE t SET UNLOGGED\nALTER TABLE t SET LOGGED", "", "rewritten"},
		{plain, "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (a)", "reshaped", "key"},
		{plain + "; ALTER TABLE t REPLICA IDENTITY FULL", "ALTER TABLE t DROP CONSTRAINT t_pkey\nALTER TABLE t ADD PRIMARY KEY (id)", "", "key"},

		{plain, "TRUNCATE t; INSERT INTO t VALUES (5)", "", ""},
		{narrow, "INSERT INTO u VALUES (1); TRUNCATE u; TRUNCATE t", "", ""},
		{bare, "TRUNCATE t", "", ""},
		{"CREATE TABLE t (a text)", "INSERT INTO t VALUES ('a'); TRUNCATE t", "", ""},
		{plain, "TRUNCATE t; INSERT INTO t VALUES (5, 5)\nALTER TABLE t ALTER a TYPE int USING a * 100", "", "rewritten"},
		{narrow, "TRUNCATE t; INSERT INTO t VALUES (5, 5); ALTER TABLE t ALTER a TYPE int USING a * 100", "", "rewritten"},
		{plain, "TRUNCATE t; ALTER TABLE t SET UNLOGGED; INSERT INTO t VALUES (5); ALTER TABLE t SET LOGGED", "", "rewritten"},
		{bare, "TRUNCATE t; ALTER TABLE t SET UNLOGGED; INSERT INTO t VALUES (5); ALTER TABLE t SET LOGGED", "", "rewritten"},

		{moods, "ALTER TYPE mood ADD VALUE 'glad' BEFORE 'ok'", "reshaped", ""},
		{moods, "ALTER TYPE mood RENAME TO feeling", "reshaped", ""},
		{moods, "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", "reshaped", "renamed label"},
		{moods, "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'\nALTER TYPE mood RENAME VALUE 'blue' TO 'sad'", "", "renamed label"},
		{pairs, "ALTER TYPE pair ADD ATTRIBUTE y int", "reshaped", "other fields"},
		{pairs, "ALTER TYPE mood ADD VALUE 'glad'", "reshaped", "inside another type"},

		{partitioned, "ALTER TABLE t ADD c int DEFAULT 7\nCREATE TABLE p3 PARTITION OF t FOR VALUES IN (3); INSERT INTO t VALUES (3)", "+c=7", ""},
		{partitioned, "CREATE TABLE p3 (LIKE t INCLUDING ALL)\nALTER TABLE t ATTACH PARTITION p3 FOR VALUES IN (3)", "", ""},
		{partitioned, "TRUNCATE t", "", ""},
		{partitioned, "TRUNCATE t; INSERT INTO t VALUES (1); TRUNCATE p1", "", "truncated"},
		{partitioned, "TRUNCATE p1", "", "truncated"},
		{partitioned, "DROP TABLE p1", "", "dropped or detached"},
		{partitioned, "ALTER TABLE t DETACH PARTITION p1\nUPDATE p1 SET a = 5\nALTER TABLE t ATTACH PARTITION p1 FOR VALUES IN (1)", "", "attached again"},
		{partitioned, "CREATE TABLE p3 (LIKE t); INSERT INTO p3 VALUES (3); ALTER TABLE t ATTACH PARTITION p3 FOR VALUES IN (3)", "", "may hold rows"},
		{partitioned, "CREATE TABLE p3 PARTITION OF t FOR VALUES IN (3); INSERT INTO t VALUES (3)\nTRUNCATE p3", "", "may hold rows"},
		{partitioned, "CREATE TABLE p3 (LIKE t) PARTITION BY LIST (id); CREATE TABLE p4 PARTITION OF p3 DEFAULT; INSERT INTO p3 VALUES (3); " +
			"ALTER TABLE t ATTACH PARTITION p3 FOR VALUES IN (3)", "", "may hold rows"},
	} {
		t.Run(c.migration, func(t *testing.T) {
			s := newSubject(t, db, c.setUp)
			old := stored(t, s.look())
			truncates := s.run(c.migration)
			change := Compare(old, s.look(), truncates)
			if got := summary(change); got != c.event {
				t.Errorf("the event says %q, want %q", got, c.event)
			}
			if (change.CopyBecause == "") != (c.copyBecause == "") || !strings.Contains(change.CopyBecause, c.copyBecause) {
				t.Errorf("copied because %q, want %q", change.CopyBecause, c.copyBecause)
			}
		})
	}
}

func TestADescriptionHasTheTypesBehindDomainsAndArrays(t *testing.T) {
	s := newSubject(t, dbtest.PostgreSQL.Database(t), `CREATE TYPE "M d" AS ENUM ('b', 'a'); CREATE DOMAIN price AS numeric(12,2); CREATE DOMAIN cost AS price; `+
		`CREATE TABLE t (n serial, id int GENERATED ALWAYS AS IDENTITY, c cost, m "M d"[], v varchar(40) COLLATE "POSIX", at timestamptz(3), PRIMARY KEY (id, n))`)
	got, err := json.Marshal(s.look().Description)
	dbtest.Must(t, err)
	for _, want := range []string{
		`"Key":["id","n"]`,
		`"Nullable":false,"Serial":true,"Sequence":{"Schema":"s","Name":"t_n_seq"}`,
		`"Sequence":{"Schema":"s","Name":"t_id_seq"}`,
		`"Type":"s.cost","Base":{"Name":"numeric","TypeId":1700,"Precision":12,"Scale":2},"Nullable":true`,
		`"Type":"s.\"M d\"[]","Base":{"Name":"enum"`, `"Array":true,"Labels":["b","a"]`,
		`"Type":"character varying(40)","Base":{"Name":"varchar","TypeId":1043,"Length":40},"Nullable":true,"Collation":"\"POSIX\""`,
		`"Base":{"Name":"timestamptz","TypeId":1184,"Precision":3}`,
		`"Kind":"domain","Over":"numeric(12,2)"},{"Schema":"s","Name":"cost"`,
	} {
		if !strings.Contains(string(got), want) {
			t.Errorf("no %s in %s", want, got)
		}
	}
}

func TestALookDoesNotWaitForALockedTable(t *testing.T) {
	db := dbtest.PostgreSQL.Database(t)
	s := newSubject(t, db, partitioned+"; ALTER TABLE t ADD g int GENERATED ALWAYS AS (a + 1) STORED, ADD n serial; "+
		"CREATE TABLE p3 (LIKE t INCLUDING ALL); ALTER TABLE t ATTACH PARTITION p3 FOR VALUES IN (3); SET statement_timeout = '30s'")
	_, err := connect(t, db).Exec(t.Context(), "BEGIN; LOCK s.t")
	dbtest.Must(t, err)
	if first := s.look(); len(first.Parts) != 3 || s.look() != first {
		t.Errorf("the look has %d partitions, or was made anew", len(first.Parts))
	}
}

func TestANarrowedLookHoldsNothingOfAColumnThatIsLeftOut(t *testing.T) {
	s := newSubject(t, dbtest.PostgreSQL.Database(t), plain+"; CREATE TYPE secret AS ENUM ('hidden'); ALTER TABLE t ADD ssn secret DEFAULT 'hidden'")
	whole := s.look()
	narrowed := whole.Narrow("", func(column schema.Column) bool { return column.Name != "ssn" })
	if text, _ := json.Marshal(narrowed); strings.Contains(string(text), "hidden") {
		t.Errorf("the look is %s", text)
	}
	if change := Compare(narrowed, whole, nil); !strings.Contains(change.CopyBecause, "not read before") {
		t.Errorf("letting the column in copies because %q", change.CopyBecause)
	}
}
