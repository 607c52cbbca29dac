package listen_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// pluginSlot makes a slot of the real wal2json, which only Debian's PostgreSQL has.
func (s *source) pluginSlot() (name string) {
	s.t.Helper()
	name = s.Name + "_plugin"
	if err := s.Run("SELECT pg_create_logical_replication_slot('" + name + "', 'wal2json')"); err != nil {
		if os.Getenv("CDC_TEST_PG_BIN") != "" {
			s.t.Skipf("this server has no wal2json to compare with: %v", err)
		}
		s.t.Fatalf("install Debian's wal2json package for this PostgreSQL: %v", err)
	}
	return name
}

// pluginPrints returns what pg_recvlogical would, less the transactions that changed nothing. Options have | between them.
func (s *source) pluginPrints(slot, options string) string {
	s.t.Helper()
	// pg_recvlogical empties the search_path, which decides how types are named.
	peek, arguments := "pg_logical_slot_peek_changes('"+slot+"' || set_config('search_path', '', true), NULL, NULL", ""
	for option := range strings.SplitSeq(options, "|") {
		name, value, _ := strings.Cut(option, "=")
		arguments += ", '" + name + "', '" + value + "'"
	}
	printed := s.value(`WITH changing AS MATERIALIZED (SELECT DISTINCT xid::text FROM ` + peek + `, 'format-version', '2', 'include-transaction', 'off'))
		SELECT COALESCE(string_agg(data || E'\n', '' ORDER BY place), '') FROM ` + peek + arguments + `) WITH ORDINALITY c(lsn, xid, data, place)
		WHERE xid::text IN (TABLE changing)`)
	// Release 2.5 may put a comma before a message that is not transactional, which is not JSON.
	return strings.ReplaceAll(printed, `{"change":[,{`, `{"change":[{`)
}

func asWal2json(options string) []string {
	flags := []string{"--format", "wal2json"}
	for option := range strings.SplitSeq(options, "|") {
		flags = append(flags, "-o", option)
	}
	return flags
}

func wantSameBytes(t *testing.T, what, got, want string) {
	t.Helper()
	at := 0
	for at < len(got) && at < len(want) && got[at] == want[at] {
		at++
	}
	if from := max(at-200, 0); got != want || got == "" {
		t.Fatalf("%s: of %d and %d bytes, the first %d are alike:\ncdc      …%.400s\nwal2json …%.400s", what, len(got), len(want), at, got[from:], want[from:])
	}
}

// wantAsPlugin compares all that is pending, in both versions.
func (s *source) wantAsPlugin(slot, options string) {
	s.t.Helper()
	for _, version := range []string{"format-version=1|", "format-version=2|"} {
		got := s.cdc.OK(append([]string{"read", "-c", s.slot, "--once"}, asWal2json(version+options)...)...).Stdout
		wantSameBytes(s.t, version+options, got, s.pluginPrints(slot, version+options))
	}
}

const everyField = "include-xids=1|include-timestamp=1|include-lsn=1|include-pk=1|include-type-oids=1"

var spelledTypes = append([]oracleType{
	{"varchar(20)", "", []string{"\b\f\r\x7f\x1f/", "a long text of 20 ch"}},
	{"numeric(12,2)", "", []string{"19.9", "NaN"}},
	{"numeric(5,1)[]", "", []string{"{1}"}},
	{"timestamp(3)", "", []string{"2025-03-01 08:00:00.120"}},
	{"timetz(0)", "", []string{"08:00+05"}},
	{"interval day to second(2)", "", []string{"1 day"}},
	{"varbit(9)", "", []string{"101"}},
	{"int4", "", []string{"-1"}},
	{"oid", "", []string{"4294967295"}},
	{"name", "", []string{"n"}},
	{"bpchar", "", []string{"a "}},
	{`"char"`, "", []string{"c"}},
	{`"char"[]`, "", []string{"{c}"}},
	{`"My Type"`, "", []string{"a"}},
	{`o."My Type"`, "", []string{"b"}},
	{"yes", "", []string{"t"}},
	{"raw", "", []string{`\x00`}},
	{"xml", "", []string{`<a b="c"/>`}},
	{"tsvector", "", []string{"a:1 b"}},
	{"macaddr", "", []string{"08:00:2b:01:02:03"}},
	{"pg_lsn", "", []string{"1/A"}},
	{"tstzrange", "", []string{"[2025-03-01 08:00+02,)"}},
	{"int4multirange", "", []string{"{[1,2)}"}},
}, oracleTypes...)

func TestWal2jsonIsThePluginsByteForByte(t *testing.T) {
	s := alone(t) // after much DDL by other tests the server empties its caches, and the plugin may then miss a primary key
	s.exec("CREATE TYPE hue AS ENUM ('red', 'te al')", "CREATE DOMAIN qty AS int", "CREATE DOMAIN lot AS qty", "CREATE TYPE pair AS (x int, y text)",
		"CREATE SCHEMA o", `CREATE TYPE "My Type" AS ENUM ('a')`, `CREATE TYPE o."My Type" AS ENUM ('b')`, "CREATE DOMAIN yes AS bool", "CREATE DOMAIN raw AS bytea")
	s.start("--allow", "all", "--messages", "*")
	plugin, random := s.pluginSlot(), seeded(1)
	s.randomTable(random, "t0", spelledTypes)
	for table := 1; table < 6; table++ {
		var types []oracleType
		for range 1 + random.IntN(8) {
			types = append(types, spelledTypes[random.IntN(len(spelledTypes))])
		}
		s.randomTable(random, fmt.Sprint("t", table), types)
	}
	const odd = `o."a ""b"".c,*"`
	for _, table := range []struct{ name, key, identity string }{
		{odd, ", PRIMARY KEY (b, a) INCLUDE (n)", "DEFAULT"}, {"whole", ", PRIMARY KEY (b, a)", "FULL"}, {"keyless", "", "FULL"},
		{"indexed", ", PRIMARY KEY (a), CONSTRAINT by_b UNIQUE (b)", "USING INDEX by_b"}, {"long_key", ", PRIMARY KEY (doc)", "DEFAULT"},
	} {
		s.exec(strings.Split(strings.ReplaceAll(`CREATE TABLE @ (a int, gone int, b text NOT NULL, n int, doc text, "é""" int`+table.key+`);
			ALTER TABLE @ DROP gone, ALTER doc SET STORAGE EXTERNAL, REPLICA IDENTITY `+table.identity+`;
			INSERT INTO @ VALUES (1, 'x', NULL, repeat('d', 2500)), (2, 'y', 2, 'short');
			UPDATE @ SET n = 5; UPDATE @ SET a = a + 10; UPDATE @ SET b = b || b;
			ALTER TABLE @ ALTER b TYPE varchar(7), ADD later date; UPDATE @ SET n = NULL; DELETE FROM @`, "@", table.name), ";")...)
	}
	s.exec("CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY HASH (id)", "CREATE TABLE part PARTITION OF parted FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
		"CREATE TABLE bare ()", "INSERT INTO bare DEFAULT VALUES", "COPY parted FROM PROGRAM 'seq 3'", "TRUNCATE whole, keyless",
		"BEGIN", emit(true, "p", `"hi"`), "INSERT INTO parted VALUES (9)", emit(false, "q", "now"), "TRUNCATE t1", `SELECT pg_logical_emit_message(true, 'q', '\x610062'::bytea)`, "COMMIT",
		emit(false, "p", ""), emit(true, "p", "alone"))
	s.cdc.OK(s.again("--once", "--capture-only")...)

	for _, options := range []string{
		"include-types=1", everyField, "include-types=0|include-pk=1|include-type-oids=1", "include-transaction=0|include-timestamp=1|include-schemas=0",
		"include-lsn=1|add-tables=public.t1, *.whole ,o.*|add-msg-prefixes=p", `include-xids=1|filter-tables=*.t0,o.a\ "b"\.c\,\*|filter-msg-prefixes=p`,
		"actions=update, truncate", "pretty-print=0|write-in-chunks=off|include-typmod=1|include-default=0|include-origin=0",
		"filter-tables=*.t0|filter-tables=*.t1|add-tables=o.*|add-tables=public.*|add-msg-prefixes=p|add-msg-prefixes=q",
		"filter-msg-prefixes=p|filter-msg-prefixes=q|actions=insert|actions=delete",
	} {
		s.wantAsPlugin(plugin, options)
	}
	const unheeded = "format-version=2|pretty-print=1|write-in-chunks=1|include-typmod=0"
	wantSameBytes(t, unheeded, s.cdc.OK(append([]string{"read", "-c", s.slot, "--once"}, asWal2json(unheeded)...)...).Stdout, s.pluginPrints(plugin, unheeded))
}

func TestWal2jsonNamesTypesAsPgRecvlogicalDoesWhateverTheSearchPath(t *testing.T) {
	s := shared(t, "CREATE SCHEMA o", "CREATE TYPE hue AS ENUM ('red')", "CREATE DOMAIN o.hues AS hue[]", "CREATE TYPE o.hue AS ENUM ('blue')",
		"CREATE TABLE t (id int PRIMARY KEY, a hue, b hue[], c o.hues, d o.hue, e o.hue[], f information_schema.yes_or_no)")
	s.exec("ALTER DATABASE " + s.Name + " SET search_path = o, public")
	s.start()
	plugin := s.pluginSlot()
	s.exec("INSERT INTO public.t VALUES (1)")
	program, err := dbtest.PostgresProgram("pg_recvlogical")
	dbtest.Must(t, err)
	want, err := exec.Command(program, "-d", s.DSN(), "--slot", plugin, "--start", "--no-loop", "--endpos", s.value("SELECT pg_current_wal_flush_lsn()"), "-f", "-").Output()
	dbtest.Must(t, err)
	wantSameBytes(t, "the row", s.once("--format", "wal2json").Want(0).Stdout, strings.ReplaceAll(string(want), `{"change":[]}`+"\n", ""))
}

func TestWal2jsonSaysWhatTheSourceWillNotSend(t *testing.T) {
	s := shared(t, "CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (2 * id) STORED) PARTITION BY HASH (id)",
		"CREATE TABLE part PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0)", "CREATE PUBLICATION p FOR TABLE t WITH (publish_via_partition_root)")
	equal(t, "another format speaks of wal2json", strings.Contains(s.start("--messages", "a").Stderr, "wal2json"), false)
	s.exec(emit(true, "b", "wanted"))
	flags := asWal2json("add-msg-prefixes=a,b")
	s.once(flags...).Want(2, `prefix "b"`, "--messages '*'")
	run := s.once(append(flags, "--messages", "*")...).Want(0, "column twice of table public.t is generated", "partitions of table public.t come under its name")
	wantText(t, run.Stdout, `"content":"wanted"`)
}

// A mirror drops the changes that follow a rewrite, since its next copy has their result.
func TestWal2jsonNeverPassesOffAMirrorsCopyAsInserts(t *testing.T) {
	s := shared(t, keyed, rows("t", 1, 2))
	s.start("--mirror")
	s.exec("ALTER TABLE t ALTER id TYPE bigint USING id + 10", "DELETE FROM t WHERE id = 11")
	s.once("--format", "wal2json").Want(2, "cannot go with --mirror")
	s.cdc.OK(s.again("--once", "--capture-only")...)
	read := []string{"read", "-c", s.slot, "--once", "--auto-ack", "--format"}
	equal(t, "the output", s.cdc.Run(append(read, "wal2json")...).Want(2, "a copy replaces table t", "stays pending").Stdout, "")
	wantText(t, s.cdc.OK(append(read, "rows")...).Stdout, "copy-begin")
}

// A look at the pending batches in another format has cut them for good.
func TestWal2jsonJoinsALargeTransactionThatAnotherFormatHasSplit(t *testing.T) {
	s := inParts(t)
	plugin := s.pluginSlot()
	const options = "format-version=1|include-lsn=1"
	var taken string
	for round, looked := range []string{"1", "3", "6", "100"} {
		first := round * 10000
		s.exec(rows("u", first, 1), rows("t", first, 2500), rows("u", first+1, 1), rows("t", first+5000, 2500), rows("u", first+2, 1))
		s.cdc.OK(s.again("--once", "--capture-only")...)
		read := []string{"read", "-c", s.slot, "--once"}
		s.cdc.OK(append(read, "--batch-events", "700", "--max-batches", looked)...)
		printed := s.cdc.OK(append(read, asWal2json(options)...)...).Stdout
		wantSameBytes(t, "replayed to a command", s.cdc.OK(append(append(read, "--exec", "cat"), asWal2json(options)...)...).Stdout, printed)
		taken += printed
	}
	wantSameBytes(t, "all", taken, s.pluginPrints(plugin, options))
}

func TestWal2jsonHasTheSamePositionsAndMessagesThroughSQL(t *testing.T) {
	s := withSQLRoute(t)
	s.exec(withDoc)
	s.start("--messages", "m")
	plugin := s.pluginSlot()
	s.exec(`DO $$ BEGIN FOR i IN 1..200 LOOP
		INSERT INTO t (id) SELECT generate_series(i * 100, i * 100 + 19);
		PERFORM pg_logical_emit_message(false, 'm', i::text), pg_logical_emit_message(true, 'm', i::text), pg_logical_emit_message(true, 'other', repeat('.', 100000));
		IF i % 50 = 1 THEN ROLLBACK; ELSE COMMIT; END IF;
	END LOOP; END $$`)
	const options = "format-version=2|add-msg-prefixes=m|" + everyField
	got := s.once(append(asWal2json(options), "--verbose")...).Want(0, throughSQL).Stdout
	wantSameBytes(t, options, got, s.pluginPrints(plugin, options))
}

func TestALargeTransactionIsOneBatchOfWal2jsonAndFailsWhole(t *testing.T) {
	s := inParts(t)
	plugin := s.pluginSlot()
	s.exec(rows("u", 1, 1), "INSERT INTO t SELECT g, repeat(md5(g::text), 30) FROM generate_series(1, 18000) g", rows("u", 2, 1))
	const first, second = "format-version=1|include-lsn=1", "format-version=2|include-lsn=1"
	wantSameBytes(t, "as it is cut", s.cdc.OK(s.again(append(asWal2json(second), "--once")...)...).Stdout, s.pluginPrints(plugin, second))
	for _, batch := range s.cdc.OK(s.again("--once")...).Batches() {
		equal(t, "replayed as a batch, it is partial", batch.Partial, false)
	}

	// Damage far into the transaction is met only when its command has been given much of it.
	segments, err := filepath.Glob(filepath.Join(s.cdc.Dir, s.slot, "log", "*.seg"))
	dbtest.Must(t, err)
	intact, err := os.ReadFile(segments[2])
	dbtest.Must(t, err)
	damaged := append([]byte{}, intact...)
	damaged[1000] ^= 1
	dbtest.Must(t, os.WriteFile(segments[2], damaged, 0o600))
	read := append([]string{"read", "-c", s.slot, "--once", "--exec"}, "cat > got && cat got")
	finished := s.cdc.Run(append(read, asWal2json(first)...)...).Want(4, "stays pending").Stdout
	equal(t, "the command finished on a part", strings.Contains(finished, `"table":"t"`), false)
	dbtest.Must(t, os.WriteFile(segments[2], intact, 0o600))
	wantSameBytes(t, "replayed", finished+s.cdc.OK(append(read, asWal2json(first)...)...).Stdout, s.pluginPrints(plugin, first))
}

// Debian's wal2json is older than numeric-data-types-as-string, and no wal2json copies tables or knows of excluded columns.
func TestWal2jsonWhereThePluginIsNoOracle(t *testing.T) {
	s := shared(t, `CREATE SCHEMA "My"`, `CREATE TYPE "My".mood AS ENUM ('ok')`, "CREATE DOMAIN brief AS int",
		`CREATE TABLE t (secret text DEFAULT 'hunter2', id int PRIMARY KEY, n numeric, b bool, m "My".mood)`, "INSERT INTO t VALUES ('s', 1, 'NaN', true, 'ok')")
	flags := asWal2json("format-version=2|numeric-data-types-as-string|include-xids|include-timestamp")
	const stamp = `"xid":0,"timestamp":"1970-01-01 00:00:00+00"`
	equal(t, "the copy", s.start(append(flags, "--snapshot", "--exclude-column", "t.secret")...).Stdout, `{"action":"B",`+stamp+"}\n"+
		`{"action":"I",`+stamp+`,"schema":"public","table":"t","columns":[{"name":"id","type":"integer","value":"1"},{"name":"n","type":"numeric","value":"NaN"},`+
		`{"name":"b","type":"boolean","value":true},{"name":"m","type":"\"My\".mood","value":"ok"}]}`+"\n"+`{"action":"C",`+stamp+"}\n")
	equal(t, "the excluded default is stored", s.stored("hunter2"), false)

	s.reset("--delete", "--yes")
	s.cdc.OK(s.first("--once")...)
	s.exec("CREATE TABLE gone (id brief PRIMARY KEY)", "INSERT INTO gone VALUES (1)", "DROP TABLE gone", "DROP DOMAIN brief")
	equal(t, "a dropped table", s.once(asWal2json("include-pk")...).Want(0).Stdout,
		`{"change":[{"kind":"insert","schema":"public","table":"gone","columnnames":["id"],"columntypes":["int4"],"columnvalues":["1"],"pk":{"pknames":["id"],"pktypes":["int4"]}}]}`+"\n")
}

func TestWal2jsonRefusesWhatItCannotPrintAndLosesNothing(t *testing.T) {
	s := shared(t, keyed)
	s.publish()
	for options, want := range map[string]string{
		"pretty-print=1": `no option "pretty-print"`, "format-version=3": "one of 1, 2", "add-tables=orders": "needs its schema",
		"filter-tables=a.b c.d": "after a backslash", "actions=upsert": "-o actions", "include-lsn=maybe": "true or false",
	} {
		s.cdc.Run(s.first(asWal2json(options)...)...).Want(2, want)
	}
	s.cdc.Run(s.first("-o", "include-lsn")...).Want(2, `--format batch has no option "include-lsn"`)

	s.exec(rows("t", 1, 1))
	s.cdc.Released("cdc " + strings.Join(s.first("--once"), " ")).Want(0)
	equal(t, "the output", s.once("--format", "wal2json").Want(2, "an earlier release", "--format batch or rows").Stdout, "")
	s.want(s.once(), "insert t id=1")
	s.exec(rows("t", 2, 1))
	wantText(t, s.once("--format", "wal2json").Want(0).Stdout, `"columnvalues":[2]`)
}

// These are the steps of docs/wal2json.md, under writes.
func TestTakingOverASlotOfWal2jsonLeavesNoGapAndRepeatsNothing(t *testing.T) {
	s := alone(t)
	s.exec("CREATE TABLE t (id serial PRIMARY KEY)")
	old := s.pluginSlot()
	s.exec("SELECT pg_copy_logical_replication_slot('" + old + "', '" + old + "_witness')")
	const insert, options = "INSERT INTO t DEFAULT VALUES", "format-version=2|include-transaction=0|include-lsn=1"
	consume := func() string {
		return s.value("SELECT COALESCE(string_agg(data || E'\\n', ''), '') FROM pg_logical_slot_get_changes('" + old +
			"', NULL, NULL, 'format-version', '2', 'include-transaction', '0', 'include-lsn', '1')")
	}
	straddling := s.Session(t)
	straddling("BEGIN", insert)
	s.exec(insert, "CREATE PUBLICATION p FOR ALL TABLES")
	published := s.value("SELECT pg_current_wal_lsn()")
	var taken string
	passed := func() bool {
		s.exec(insert, "CHECKPOINT")
		taken += consume()
		return s.value("SELECT restart_lsn >= '"+published+"' FROM pg_replication_slots WHERE slot_name = '"+old+"'") == "t"
	}
	for range 3 {
		equal(t, "the check passes a transaction that is older than the publication", passed(), false)
	}
	straddling("COMMIT")
	cdctest.Eventually(t, "the old consumer has passed the publication", passed)
	straddling("BEGIN", insert)
	passed()
	straddling(insert, "COMMIT")
	s.exec(insert, "SELECT pg_copy_logical_replication_slot('"+old+"', '"+s.slot+"', false, 'pgoutput')", insert, "SELECT pg_drop_replication_slot('"+old+"')")
	taken += s.cdc.OK(s.first(append(asWal2json(options), "--once", "--allow", "all", "--exec", "cat")...)...).Stdout
	wantSameBytes(t, "the two together", taken, s.pluginPrints(old+"_witness", options))
}

// Once a backlog has met some dozens of tables, the declarations of the rest are read together.
func TestWal2jsonSpellsEachOfManyTablesAsItWasAtTheChange(t *testing.T) {
	s := shared(t)
	s.start("--allow", "all")
	plugin := s.pluginSlot()
	s.exec(`DO $$ BEGIN FOR i IN 1..60 LOOP
		EXECUTE format('CREATE TABLE t%s (a varchar(%1$s), b%1$s int, PRIMARY KEY (b%1$s)); INSERT INTO t%1$s VALUES (NULL, 1)', i);
		IF i % 5 = 0 THEN EXECUTE format('ALTER TABLE t%s ALTER a TYPE text; DELETE FROM t%1$s; INSERT INTO t%1$s VALUES (NULL, 2)', i); END IF;
	END LOOP; END $$`)
	s.cdc.OK(s.again("--once", "--capture-only")...)
	s.wantAsPlugin(plugin, everyField)
}
