package listen_test

import (
	"strings"
	"testing"

	"cdc/internal/dbtest"
)

func TestAnUnchangedToastValueIsMarkedOrFilledIn(t *testing.T) {
	s := shared(t, "CREATE TABLE t (id int PRIMARY KEY, n int, doc text)", external)
	s.start()
	s.exec("INSERT INTO t VALUES (1, 0, repeat('q', 20000))", "UPDATE t SET n = 1",
		"ALTER TABLE t REPLICA IDENTITY FULL", "UPDATE t SET n = 2", "UPDATE t SET doc = NULL")
	doc := strings.Repeat("q", 20000)
	events := s.want(s.once(), "insert t doc="+doc+" id=1 n=0", "update t doc=<Unchanged> id=1 n=1", "update t doc="+doc+" id=1 n=2", `update t doc=\N id=1 n=2`)
	for i, kind := range []string{"unavailable", "full", "full"} {
		update := events[i+1]
		equal(t, "image and keys", update.BeforeImageKind+" "+update.KeyBefore.String()+" "+update.KeyAfter.String(), kind+" id=1 id=1")
	}
}

func TestAnUnchangedToastedKeyIsFilledIn(t *testing.T) {
	s := shared(t, "CREATE TABLE t (doc text PRIMARY KEY, n int)", external)
	s.start()
	s.exec("INSERT INTO t VALUES (repeat('k', 2500), 0)", "UPDATE t SET n = 1")
	key := "doc=" + strings.Repeat("k", 2500)
	update := s.want(s.once(), "insert t "+key+" n=0", "update t "+key+" n=1")[1]
	equal(t, "keys", update.KeyBefore.String()+update.KeyAfter.String(), key+key)
}

func TestTheKeyIsTheIdentityIndexElseThePrimaryKey(t *testing.T) {
	s := shared(t, "CREATE TABLE f (id int PRIMARY KEY, v text)", "ALTER TABLE f REPLICA IDENTITY FULL",
		"CREATE TABLE x (id int PRIMARY KEY, code text NOT NULL UNIQUE)", "ALTER TABLE x REPLICA IDENTITY USING INDEX x_code_key")
	s.start()
	s.exec("INSERT INTO f VALUES (1, 'a')", "UPDATE f SET v = 'b'", "INSERT INTO x VALUES (1, 'k')", "DELETE FROM x")
	events := s.want(s.once(), "insert f id=1 v=a", "update f id=1 v=b", "insert x code=k id=1", "delete x code=k")
	equal(t, "keys under FULL", events[1].KeyBefore.String()+" "+events[1].KeyAfter.String(), "id=1 id=1")
	equal(t, "old row", events[1].Before.String(), "id=1 v=a")
	equal(t, "key of the index", events[2].KeyAfter.String(), "code=k")
	equal(t, "deleted row", events[3].BeforeImageKind+" "+events[3].Before.String(), "key-only code=k")
}

func TestAKeyChangeIsOneUpdateWithBothKeys(t *testing.T) {
	s := shared(t, "CREATE TABLE t (id int PRIMARY KEY, doc text)", external, "INSERT INTO t VALUES (1, repeat('q', 20000))")
	s.start()
	s.exec("UPDATE t SET id = 2")
	update := s.want(s.cdc.Run(s.again("--once")...), "update t doc=<Unchanged> id=2")[0]
	equal(t, "image and keys", update.BeforeImageKind+" "+update.KeyBefore.String()+" "+update.KeyAfter.String(), "key-only id=1 id=2")
	wantText(t, s.once("--format", "rows").Want(0).Stdout, `"OldKey":{"id":1}`, `"Key":{"id":2}`, `"Unchanged":["doc"]`)
}

func TestPartitionsAreNamedAsPublishedAndPaddingIsNoValue(t *testing.T) {
	t.Parallel()
	for viaRoot, tables := range map[string][2]string{"true": {"t", "t"}, "false": {"lo", "hi"}} {
		t.Run("via root "+viaRoot, func(t *testing.T) {
			s := shared(t, "CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id)",
				"CREATE TABLE lo PARTITION OF t FOR VALUES FROM (0) TO (10)", "CREATE TABLE hi PARTITION OF t DEFAULT",
				"ALTER TABLE t REPLICA IDENTITY FULL", "INSERT INTO t VALUES (1, 'a')",
				"CREATE PUBLICATION p FOR TABLE t WITH (publish_via_partition_root = "+viaRoot+")")
			s.want(s.start("--snapshot"), "upsert "+tables[0]+" id=1 v=a")
			s.exec("UPDATE t SET id = 11", "DELETE FROM t")
			events := s.want(s.once(), "delete "+tables[0]+" id=1", "insert "+tables[1]+" id=11 v=a", "delete "+tables[1]+" id=11")
			equal(t, "first delete", events[0].BeforeImageKind+" "+events[0].Before.String(), "key-only id=1")
			equal(t, "second delete", events[2].BeforeImageKind+" "+events[2].Before.String(), "key-only id=11")
		})
	}
}

const generated = "CREATE TABLE t (id int PRIMARY KEY, g int GENERATED ALWAYS AS (id * 2) STORED, v text); INSERT INTO t (id, v) VALUES (1, 'a')"

func TestAGeneratedColumnIsNeitherCopiedNorStreamed(t *testing.T) {
	s := shared(t, generated)
	s.want(s.start("--snapshot"), "upsert t id=1 v=a")
	s.exec("INSERT INTO t (id, v) VALUES (2, 'b')")
	s.want(s.once(), "insert t id=2 v=b")
}

func TestAPublishedGeneratedColumnIsCopiedAndStreamed(t *testing.T) {
	s := shared(t, generated)
	s.needs(18, "publishing generated columns")
	s.exec("CREATE PUBLICATION p FOR ALL TABLES WITH (publish_generated_columns = stored)")
	s.want(s.start("--snapshot"), "upsert t g=2 id=1 v=a")
	s.exec("INSERT INTO t (id, v) VALUES (2, 'b')")
	s.want(s.once(), "insert t g=4 id=2 v=b")
}

func TestNumbersKeepEveryDigit(t *testing.T) {
	s := shared(t, "CREATE TABLE t (id bigint PRIMARY KEY, f float8, n numeric, j jsonb)")
	s.start()
	s.exec(`INSERT INTO t VALUES (9007199254740993, 'NaN', 'NaN', '{"k":9007199254740993}'), (2, '-Infinity', 1.500, 'null')`)
	s.want(s.cdc.Run(s.again("--once")...), `insert t f=NaN id=9007199254740993 j={"k": 9007199254740993} n=NaN`, "insert t f=-Infinity id=2 j=null n=1.500")
	wantText(t, strings.ReplaceAll(s.once("--format", "rows").Want(0).Stdout, " ", ""), `"Key":{"id":9007199254740993}`,
		`"After":{"id":9007199254740993,"f":"NaN","n":"NaN","j":{"k":9007199254740993}}`, `"After":{"id":2,"f":"-Infinity","n":1.500,"j":null}`)
}

func TestArraysAreNestedInRowsAndTextInBatches(t *testing.T) {
	s := shared(t, "CREATE TABLE t (id int PRIMARY KEY, s text[], m int[])")
	s.start()
	s.exec(`INSERT INTO t VALUES (1, ARRAY['p,q', NULL, 'NULL', '', 'r"\'], '{{5,6},{7,NULL}}'), (2, '{}', '[0:1]={8,9}'), (3, ARRAY[''], NULL)`)
	s.wantRebuilt(s.cdc.OK(s.again("--once")...).Events(), "t", "id", "s", "m")
	wantText(t, s.once("--format", "rows").Want(0).Stdout,
		`{"id":1,"s":["p,q",null,"NULL","","r\"\\"],"m":[[5,6],[7,null]]}`, `{"id":2,"s":[],"m":"[0:1]={8,9}"}`, `{"id":3,"s":[""],"m":null}`)
}

func TestValuesReadTheSameWhateverTheDatabaseSets(t *testing.T) {
	s := shared(t, "CREATE TABLE t (id int PRIMARY KEY, at timestamptz, b bytea, f float8, i interval)")
	for _, setting := range []string{"datestyle = 'German'", "timezone = 'Asia/Tokyo'", "bytea_output = escape", "extra_float_digits = -5", "intervalstyle = iso_8601"} {
		s.exec("ALTER DATABASE " + s.Name + " SET " + setting)
	}
	const row = `'2025-03-01 08:00+00', '\x00ff', 0.1::float8 + 0.2, '1 day'`
	s.exec("INSERT INTO t VALUES (1, " + row + ")")
	s.want(s.start("--snapshot"), `upsert t at=2025-03-01 08:00:00+00 b=\x00ff f=0.30000000000000004 i=1 day id=1`)
	s.exec("INSERT INTO t VALUES (2, " + row + ")")
	s.want(s.once(), `insert t at=2025-03-01 08:00:00+00 b=\x00ff f=0.30000000000000004 i=1 day id=2`)
}

func TestOtherEncodingsArriveAsUTF8(t *testing.T) {
	t.Parallel()
	for encoding, want := range map[string]string{"LATIN1": "é", "SQL_ASCII": "\uFFFD"} {
		t.Run(encoding, func(t *testing.T) {
			s := shared(t)
			s.exec("CREATE DATABASE " + s.Name + "_encoded TEMPLATE template0 ENCODING '" + encoding + "'")
			db, err := s.server.Open(s.Name + "_encoded")
			dbtest.Must(t, err)
			s.Database, s.dsn = db, db.DSN()
			s.exec("CREATE TABLE t (id int PRIMARY KEY, v text)", "INSERT INTO t VALUES (1, chr(233))")
			s.want(s.start("--snapshot"), "upsert t id=1 v="+want)
			s.exec("INSERT INTO t VALUES (2, chr(233))")
			s.want(s.once(), "insert t id=2 v="+want)
			s.dropSlot()
		})
	}
}

func TestOddNamesStayText(t *testing.T) {
	const table, publication = `"a ""b"".c'; --\"`, `it's "P", \`
	s := shared(t, "CREATE TABLE "+table+` ("k'""\" text PRIMARY KEY)`, "INSERT INTO "+table+` VALUES ('a''\')`, `CREATE PUBLICATION "it's ""P"", \" FOR TABLE `+table)
	s.createSlot()
	s.want(s.cdc.Run("listen", "--dsn", s.dsn, "--slot", s.slot, "--publication", publication, "--snapshot", "--once", "--auto-ack"), `upsert a "b".c'; --\ k'"\=a'\`)
	s.exec("DELETE FROM " + table)
	equal(t, "rows peeked", len(s.peek("--publication", publication).Want(0).Rows()), 1)
	s.want(s.once(), `delete a "b".c'; --\ k'"\=a'\`)
}

func TestATableWithoutAKeyIsWarnedOf(t *testing.T) {
	s := shared(t, "CREATE TABLE log (n int)")
	s.start().Want(0, "public.log has no key")
	s.exec("INSERT INTO log VALUES (1)")
	equal(t, "the server refuses an update", s.Run("UPDATE log SET n = 2") != nil, true)
	equal(t, "KeyAfter is null", s.want(s.once(), "insert log n=1")[0].KeyAfter == nil, true)
}

func TestADeferrableKeyIsAKeyButNoIdentity(t *testing.T) {
	s := shared(t, "CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, v text)")
	s.start().Want(0, "public.t has no replica identity")
	s.exec("INSERT INTO t VALUES (1, 'a')")
	equal(t, "the server refuses an update", s.Run("UPDATE t SET v = 'b'") != nil, true)
	equal(t, "KeyAfter", s.want(s.once(), "insert t id=1 v=a")[0].KeyAfter.String(), "id=1")
	s.cdc.Run("inspect", "--dsn", s.dsn, "--sql", "--table", "t", "--slot", "other", "--publication", "other").Want(2, "replica identity")
}

func TestWorkRolledBackToASavepointNeverAppears(t *testing.T) {
	s := shared(t, keyed)
	s.exec("ALTER DATABASE " + s.Name + " SET logical_decoding_work_mem = '64kB'")
	s.start()
	s.exec("BEGIN", "INSERT INTO t SELECT generate_series(1, 3000)", "SAVEPOINT x", "INSERT INTO t SELECT generate_series(3001, 6000)",
		"ROLLBACK TO x", "INSERT INTO t VALUES (7000)", "COMMIT")
	batches := s.once().Want(0).Batches()
	equal(t, "batches", len(batches), 1)
	equal(t, "events", len(batches[0].Events), 3001)
	s.wantRebuilt(batches[0].Events, "t", "id")
}
