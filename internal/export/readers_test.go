package export

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cdc/internal/batchline/batchtest"
	"cdc/internal/cdctest"
	"cdc/internal/cdctest/lake"
	"cdc/internal/dbtest"
)

// queryViews runs a query in DuckDB, and gives its rows as lines.
func queryViews(t *testing.T, cdc *cdctest.CDC, to, query string) string {
	t.Helper()
	rows, err := lake.Query(cdc.OK("export", "--views", "--to", to).Stdout + query)
	dbtest.Must(t, err)
	return asLines(rows)
}

func asLines(rows [][]string) string {
	var lines []string
	for _, row := range rows {
		lines = append(lines, strings.Join(row, "|"))
	}
	return strings.Join(lines, "\n")
}

func wantEqual(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n%s\nwant:\n%s", what, got, want)
	}
}

// everyType has a value as PostgreSQL prints it, and the type and text that DuckDB must give for it.
var everyType = []struct{ declared, value, read, text string }{
	{"boolean", "t", "BOOLEAN", "true"},
	{"smallint", "-32768", "INTEGER", ""},
	{"bigint", "9223372036854775807", "BIGINT", ""},
	{"real", "1.1", "FLOAT", ""},
	{"float8", "2", "DOUBLE", "2.0"},
	{"float8", "NaN", "DOUBLE", "nan"},
	{"float8", "-Infinity", "DOUBLE", "-inf"},
	{"numeric(5,2)", "-999.90", "DECIMAL(5,2)", ""},
	{"numeric(38,8)", "-123456789012345678901234567890.12345678", "DECIMAL(38,8)", ""},
	{"numeric(50,0)", strings.Repeat("9", 50), "VARCHAR", ""},
	{"numeric", "NaN", "VARCHAR", ""},
	{"date", "0044-03-15 BC", "DATE", "0044-03-15 (BC)"},
	{"date", "infinity", "DATE", ""},
	{"time", "23:59:59.5", "TIME", ""},
	{"timestamp", "1969-12-31 23:59:59.000001", "TIMESTAMP", ""},
	{"timestamptz", "2026-01-31 10:00:00.25+00", "TIMESTAMP WITH TIME ZONE", ""},
	{"timestamptz", "0044-03-15 10:00:00+00 BC", "TIMESTAMP WITH TIME ZONE", "0044-03-15 (BC) 10:00:00+00"},
	{"timestamptz", "-infinity", "TIMESTAMP WITH TIME ZONE", ""},
	{"interval", "1 mon 2 days", "VARCHAR", ""},
	{"uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "UUID", ""},
	{"jsonb", `{"a": [1, null]}`, "JSON", ""},
	{"json", `"\ud800"`, "VARCHAR", ""},
	{"bytea", `\x00ff`, "BLOB", `\x00\xFF`},
	{"text", `it's é`, "VARCHAR", ""},
	{"int[]", "{1,NULL}", "INTEGER[]", "[1, NULL]"},
	{"date[]", "{}", "DATE[]", "[]"},
	{"text[]", `{a,"b \"c","NULL"}`, "VARCHAR[]", `[a, 'b "c', 'NULL']`},
}

// A value reaches a view by three ways: from a file, as an added column's value in older rows, and turned back into text.
func TestDuckDBReadsEveryType(t *testing.T) {
	dbtest.OnlyWithAll(t, "it needs DuckDB")
	t.Parallel()
	cdc := cdctest.New(t)
	db, flags := shop(t, "CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	cdc.Shell("cdc sync --once --to lake/ " + flags).Want(0)
	var query, asText string
	var typed, spelt []string
	for i, c := range everyType {
		db.Exec(t, fmt.Sprintf("ALTER TABLE t ADD c%d %s DEFAULT $$%s$$", i, c.declared, c.value))
		query += fmt.Sprintf("SELECT typeof(c%d), CAST(c%[1]d AS VARCHAR) FROM t;", i)
		asText += fmt.Sprintf(" --as-text t.c%d", i)
		if c.text == "" {
			c.text = c.value
		}
		typed = append(typed, slices.Repeat([]string{c.read + "|" + c.text}, 2)...)
		spelt = append(spelt, slices.Repeat([]string{"VARCHAR|" + c.value}, 3)...)
	}
	db.Exec(t, "INSERT INTO t VALUES (2)")
	cdc.OK("sync", "--once", "-c", db.Name)
	if rows := readRows(t, cdc.Home+"/lake/public.t"); len(rows) != 2 {
		t.Fatalf("the table was copied again: %q", rows)
	}
	wantEqual(t, "typed", queryViews(t, cdc, "lake", query), strings.Join(typed, "\n"))
	wantEqual(t, "a search for NaN", queryViews(t, cdc, "lake", "SELECT count(*) FROM t WHERE c5 = 'nan'"), "2")

	db.Exec(t, "INSERT INTO t VALUES (3)")
	cdc.Shell("cdc sync --once -c " + db.Name + asText).Want(0)
	wantEqual(t, "as text", queryViews(t, cdc, "lake", query), strings.Join(spelt, "\n"))
}

func TestViewsFollowLargeValuesThroughKeyChangesAndRenames(t *testing.T) {
	dbtest.OnlyWithAll(t, "it needs DuckDB")
	t.Parallel()
	cdc := cdctest.New(t)
	db, flags := shop(t, "CREATE TABLE t (id int PRIMARY KEY, n int, a text, b text)", "ALTER TABLE t ALTER a SET STORAGE EXTERNAL, ALTER b SET STORAGE EXTERNAL",
		"CREATE TABLE bag (n int, v text)", "ALTER TABLE bag REPLICA IDENTITY FULL")
	const to = "it's [a] lake"
	export := fmt.Sprintf("cdc listen --mirror --once %s | cdc export --to %q | cdc ack", flags, to)
	cdc.Shell(export).Want(0)
	wantEqual(t, "an empty table", queryViews(t, cdc, to, "SELECT count(*) FROM t"), "0")

	const large = "repeat(md5(random()::text), 100)"
	random := rand.New(rand.NewPCG(1, 1))
	for _, between := range []string{
		"ALTER TABLE t RENAME a TO c; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME c TO b", "ALTER TABLE t RENAME TO u", "ALTER TABLE u RENAME TO t",
		"TRUNCATE t, bag", "ALTER TABLE t ALTER n TYPE bigint USING n * 2",
	} {
		db.Exec(t, between)
		table := db.Value(t, "SELECT tablename FROM pg_tables WHERE tablename IN ('t', 'u')")
		for range 300 {
			writes := []string{
				"INSERT INTO @ VALUES (#1, 0, " + large + ", " + large + ") ON CONFLICT DO NOTHING", "DELETE FROM @ WHERE id = #1 AND #2 < 8",
				"UPDATE @ SET n = n + 1 WHERE id = #1", "UPDATE @ SET a = CASE WHEN #2 > 5 THEN " + large + " END WHERE id = #1",
				"UPDATE @ SET id = #2 WHERE id = #1 AND NOT EXISTS (SELECT FROM @ WHERE id = #2)", "UPDATE @ SET id = #2 WHERE id = #1 AND NOT EXISTS (SELECT FROM @ WHERE id = #2)",
				"INSERT INTO bag VALUES (#1 % 3, nullif(#2 % 2, 0))", "UPDATE bag SET n = #2 % 3 WHERE ctid = (SELECT min(ctid) FROM bag WHERE n = #1 % 3)",
				"DELETE FROM bag WHERE ctid = (SELECT min(ctid) FROM bag WHERE n = #1)",
			}
			db.Exec(t, strings.NewReplacer("@", table, "#1", fmt.Sprint(random.IntN(20)), "#2", fmt.Sprint(random.IntN(20))).Replace(writes[random.IntN(len(writes))]))
		}
		cdc.Shell(export).Want(0)
		for _, query := range []string{"SELECT id, n, md5(a), md5(b) FROM " + table + " ORDER BY id", "SELECT * FROM bag ORDER BY n, v"} {
			wantEqual(t, "after "+between, queryViews(t, cdc, to, query), asLines(db.Rows(t, query)))
		}
	}
	moves := slices.DeleteFunc(readRows(t, cdc.Home+"/it's ?a? lake/public.t"), func(row string) bool { return !regexp.MustCompile("_op=insert.*_unchanged").MatchString(row) })
	if len(moves) < 20 {
		t.Errorf("only %d key changes left a value unchanged", len(moves))
	}
}

func TestAViewFailsWhereItWouldBeWrongAndShowsTheOldRowsDuringACopy(t *testing.T) {
	dbtest.OnlyWithAll(t, "it needs DuckDB")
	t.Parallel()
	cdc := cdctest.New(t)
	var s batchtest.Source
	export := func(events ...string) cdctest.Result {
		return cdc.Pipe(batchtest.Line("r", events...), "export", "--to", "lake").Want(0)
	}
	views := func() string { return cdc.OK("export", "--to", "lake", "--views").Stdout }
	describe := func(table, more string) string {
		const description = `"Description":{"Identity":"7","Columns":[{"Name":"id","TypeId":20,"Base":{"TypeId":20}}],"Key":["id"]`
		return strings.Replace(s.Copy("schema", table), `"Snapshot":true`, description+more+"}", 1)
	}
	wantFailure := func(views, table, reason string) {
		t.Helper()
		for _, query := range []string{"SELECT count(*) FROM " + table, "FROM " + table + " WHERE id = 99"} {
			if _, err := lake.Query(views + query); err == nil || !strings.Contains(err.Error(), reason) {
				t.Errorf("%s: got %v, want %q", query, err, reason)
			}
		}
	}
	const outdated, fresh = "run cdc export --views again", `,"CopyFollows":true`

	export(describe("t", fresh), s.Copy("copy-begin", "t"), s.Copy("copy-end", "t"))
	whileEmpty := views()
	export(s.Commit("insert", "t", "*id=1"), s.Commit("insert", "other.t", "*id=5"))
	export(describe("t", fresh), s.Copy("copy-begin", "t"), s.Copy("upsert", "t", "*id=2"), describe("t", fresh), s.Copy("copy-begin", "t"), s.Copy("upsert", "t", "*id=3"))
	wantEqual(t, "during a copy", queryViews(t, cdc, "lake", `FROM t; FROM "other.t"`), "1\n5")
	duringCopy := views()
	export(s.Copy("copy-end", "t"))
	wantEqual(t, "after it", queryViews(t, cdc, "lake", "FROM t"), "3")
	wantFailure(whileEmpty, "t", outdated)
	wantFailure(duringCopy, "t", outdated)
	beforeRename := views()
	export(describe("u", `,"Was":{"Schema":"public","Name":"t"}`))
	wantFailure(beforeRename, "t", outdated)

	export(describe("late", fresh))
	stillEmpty := views()
	export(describe("late", fresh), s.Copy("copy-begin", "late"), s.Copy("upsert", "late", "*id=1"), s.Copy("copy-end", "late"))
	wantFailure(stillEmpty, "late", outdated)

	export(s.Commit("insert", "rekeyed", "*id=1|v:20=1"), s.Commit("insert", "rekeyed", "id:20=1|*v=2")).Want(0, "its key has changed")
	export(s.Copy("upsert", "bag", "id=1"), s.Commit("insert", "bag", "id=2"), s.Copy("upsert", "bag", "id=1")).Want(0, "was copied again")
	wantFailure(views(), "rekeyed", "its key has changed")
	wantFailure(views(), "bag", "was copied again")
	export(describe("rekeyed", fresh), s.Copy("copy-begin", "rekeyed"), s.Copy("upsert", "rekeyed", "*id=4"), s.Copy("copy-end", "rekeyed"),
		s.Commit("truncate", "bag"), s.Commit("delete", "bag", "id=3"), s.Commit("insert", "bag", "id=3"))
	wantEqual(t, "once mended", queryViews(t, cdc, "lake", "FROM rekeyed; FROM bag"), "4\n3")
}

func TestAViewFailsOnceRowsHaveSharedADeferrableKey(t *testing.T) {
	dbtest.OnlyWithAll(t, "it needs DuckDB")
	t.Parallel()
	cdc := cdctest.New(t)
	db, flags := shop(t, "CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, v text)", "ALTER TABLE t REPLICA IDENTITY FULL", "INSERT INTO t VALUES (1, 'a'), (2, 'b')")
	export := func(statement string) {
		db.Exec(t, statement)
		cdc.Shell("cdc listen --mirror --once " + flags + " | cdc export --to lake | cdc ack").Want(0)
	}
	export("SELECT")
	export("DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (2, 'c'); DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (2, 'b')")
	wantEqual(t, "while no key is shared", queryViews(t, cdc, "lake", "FROM t ORDER BY id"), "1|a\n2|b")

	export("UPDATE t SET id = id + 1")
	for _, query := range []string{"SELECT count(*) FROM t", "FROM t WHERE id = 2"} {
		if _, err := lake.Query(cdc.OK("export", "--to", "lake", "--views").Stdout + query); err == nil || !strings.Contains(err.Error(), "shared a key") {
			t.Errorf("%s: got %v", query, err)
		}
	}
	cdc.OK("snapshot", "-c", db.Name, "--table", "t")
	export("SELECT")
	wantEqual(t, "after a fresh copy", queryViews(t, cdc, "lake", "FROM t ORDER BY id"), "2|a\n3|b")
}

func TestADeltaLogGoesOnAfterAnotherWriterHasClearedItsOldVersions(t *testing.T) {
	dbtest.OnlyWithAll(t, "it needs deltalake")
	t.Parallel()
	const tidy = `
import os, sys, deltalake
table = deltalake.DeltaTable(sys.argv[1])
table.optimize.compact()
table.alter.set_table_properties({"delta.logRetentionDuration": "interval 0 seconds"})
table.create_checkpoint()
table.cleanup_metadata()
assert not os.path.exists(sys.argv[1] + "/_delta_log/%020d.json" % 2)
`
	cdc := cdctest.New(t)
	var s batchtest.Source
	folder := cdc.Home + "/lake/public.t"
	export := func(id int) { cdc.Pipe(inserts(&s, id, id), "export", "--to", "lake", "--delta").Want(0) }
	export(1)
	export(2)
	_, err := lake.Python(tidy, folder)
	dbtest.Must(t, err)
	export(3)
	out, err := lake.Python(readDelta, folder, "SELECT id FROM t ORDER BY id")
	dbtest.Must(t, err)
	_, ids, _ := strings.Cut(out, "\n")
	wantEqual(t, "the rows", ids, "1\n2\n3\n")
}

// readDelta prints a table's columns, and then the rows of a query. With "compact" it first merges the table's files, as another writer.
const readDelta = `
import sys, deltalake
options = dict(pair.split("=", 1) for pair in sys.argv[3:] if "=" in pair)
table = deltalake.DeltaTable(sys.argv[1], storage_options=options)
if "compact" in sys.argv:
    assert table.optimize.compact()["numFilesAdded"] == 1
print(*(field.name for field in table.schema().fields))
for batch in deltalake.QueryBuilder().register("t", table).execute(sys.argv[2]):
    for row in zip(*(column.to_pylist() for column in batch.columns)):
        print(*row, sep="|")
`

func TestDeltaLakeReadsATableOnDiskAndInSeaweedFS(t *testing.T) {
	dbtest.OnlyWithAll(t, "it needs deltalake and SeaweedFS")
	t.Parallel()
	s3, err := dbtest.StartS3()
	dbtest.Must(t, err)
	defer s3.Close()
	for _, inBucket := range []bool{false, true} {
		cdc := cdctest.New(t)
		cdc.Env = append(cdc.Env, s3.Environ(s3.Addr())...)
		to, options := cdc.Home+"/lake", []string{}
		if inBucket {
			to, options = "s3://lake/shop", append(s3.Environ(s3.Addr()), "AWS_ALLOW_HTTP=true")
		}
		db, flags := shop(t, `CREATE TABLE t (id int PRIMARY KEY, "net total" numeric(10,2), u uuid, j jsonb, tags text[], at timestamptz, clock time)`,
			`INSERT INTO t VALUES (1, 9.5, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{}', '{a}', '2026-01-01 10:00+00', '10:00')`)
		export := func(statement, more string) {
			db.Exec(t, statement)
			cdc.Shell(fmt.Sprintf("cdc listen --mirror --once %s | cdc export --to %s %s | cdc ack", flags, to, more)).Want(0)
		}
		read := func(query string, more ...string) string {
			out, err := lake.Python(readDelta, slices.Concat([]string{to + "/public.t", query}, options, more)...)
			dbtest.Must(t, err)
			return out
		}
		export("SELECT", "--delta")
		export("INSERT INTO t (id) VALUES (2)", "")
		var compact []string
		if !inBucket {
			compact = append(compact, "compact")
		}
		wantEqual(t, to, read("SELECT id, CAST(net_total AS text), u, j, tags, CAST(at AS text), clock FROM t WHERE id = 1", compact...),
			"id net_total u j tags at clock _op _seq _commit_time _event_id _unchanged\n1|9.50|a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11|{}|['a']|2026-01-01T10:00:00Z|10:00:00\n")

		export(`ALTER TABLE t ALTER "net total" TYPE numeric(12,2), ADD local timestamp; UPDATE t SET local = '2026-01-02' WHERE id = 1; DELETE FROM t WHERE id = 2`, "")
		wantEqual(t, to, read("SELECT _seq, _op, id, CAST(net_total_2 AS text), CAST(local AS text) FROM t ORDER BY _seq"),
			"id net_total u j tags at clock net_total_2 local _op _seq _commit_time _event_id _unchanged\n"+
				"1|upsert|1|None|None\n2|insert|2|None|None\n3|update|1|9.50|2026-01-02T00:00:00\n4|delete|2|None|None\n")
	}

	cdc := cdctest.New(t)
	cdc.Env = append(cdc.Env, s3.Environ(s3.Addr())...)
	var s batchtest.Source
	earlier, feed := startFed(t, cdc, "export", "--to", "s3://lake/two", "--roll-idle", "0")
	feed(inserts(&s, 1, 1))
	earlier.Line()
	cdc.OK("export", "--to", "s3://lake/two")
	feed(inserts(&s, 2, 2))
	earlier.Wait().Want(6, "another cdc")
	cdc.Run("export", "--to", "s3://missing").Want(2, "make the bucket")
	cdc.Shell("AWS_SECRET_ACCESS_KEY=wrong cdc export --to s3://lake/two").Want(2, "check the credentials")
}
