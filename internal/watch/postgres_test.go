package watch_test

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

const ownSlots = "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()"

func awaitValue(t *testing.T, db *dbtest.Database, query, want string) {
	t.Helper()
	cdctest.Eventually(t, query+" is "+want, func() bool { return db.Value(t, query) == want })
}

// pgoutput, read by peek, is the oracle for what watch makes of the other plugin's text.
func TestPostgresRowsAreThoseOfAPublication(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.PostgreSQL.Database(t)
	const odd = `"a b"."T: x, ""y"""`
	db.Exec(t, `CREATE SCHEMA "a b"`, `CREATE TYPE "a b"."m]:" AS ENUM ('it''s')`, "CREATE DOMAIN flag AS boolean",
		`CREATE TABLE `+odd+` (id int PRIMARY KEY, "new-tuple:" text, "select" "a b"."m]:"[], ok bool, d flag, bits varbit, n numeric, f float8, o oid,
			j jsonb, b bytea, at timestamptz, m money, list int[], c char(3), big text)`, "ALTER TABLE "+odd+" ALTER big SET STORAGE EXTERNAL",
		"CREATE TABLE whole (id int PRIMARY KEY, v text, big text)", "ALTER TABLE whole REPLICA IDENTITY FULL, ALTER big SET STORAGE EXTERNAL",
		"CREATE TABLE keyless (a int, b text)", "ALTER TABLE keyless REPLICA IDENTITY FULL", "CREATE TABLE nothing ()",
		"CREATE TABLE pair (a int NOT NULL, b int NOT NULL, v text)", "CREATE UNIQUE INDEX ba ON pair (b, a)", "ALTER TABLE pair REPLICA IDENTITY USING INDEX ba",
		"CREATE PUBLICATION p FOR ALL TABLES", "SELECT pg_create_logical_replication_slot(current_database(), 'pgoutput')")
	w := start(t, cdc, db.DSN(), "--limit", "21")
	db.Exec(t, `INSERT INTO `+odd+` VALUES (1, E'\\ '' new-tuple: x[text]:1\n\x1b é', '{it''s}', true, false, B'101', 'NaN', -1e300, 7,
			'{"a": [1]}', '\x00ff', now(), 12.5, '{1,NULL}', 'a', repeat('x', 9000))`,
		"INSERT INTO "+odd+` (id, "new-tuple:", ok) VALUES (2, 'null', false)`,
		"UPDATE "+odd+" SET n = 1.50 WHERE id = 1", "UPDATE "+odd+" SET id = 3 WHERE id = 1", "DELETE FROM "+odd+" WHERE id = 3",
		"SELECT pg_logical_emit_message(true, 'p', '\\x00ff'::bytea), pg_logical_emit_message(false, 'p', 'COMMIT 1')",
		"INSERT INTO whole VALUES (1, NULL, NULL), (2, NULL, repeat('y', 9000)); UPDATE whole SET v = 'set'; DELETE FROM whole",
		"INSERT INTO keyless VALUES (NULL, NULL); UPDATE keyless SET b = ''; DELETE FROM keyless",
		"BEGIN; INSERT INTO nothing DEFAULT VALUES; ROLLBACK", "INSERT INTO nothing DEFAULT VALUES",
		"INSERT INTO pair VALUES (1, 2, 'v'); UPDATE pair SET a = 5; DELETE FROM pair", "TRUNCATE whole, keyless, pair RESTART IDENTITY")
	wantSameRows(t, w.Wait().Want(0).Stdout, cdc.OK("peek", "--dsn", db.DSN(), "--slot", db.Name).Stdout)
}

func TestALargeRollbackDoesNotCrashTheServer(t *testing.T) {
	t.Parallel()
	db := dbtest.NewPostgres(t, "logical_decoding_work_mem=64kB").Database(t)
	db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, doc text)")
	w := start(t, cdctest.New(t), db.DSN(), "--format", "diff")
	for id := range 5 { // the rollback must come before the server reads the rows
		db.Exec(t, cdctest.LargeRollback, fmt.Sprintf("INSERT INTO t VALUES (%d, 'kept')", id))
		w.want(fmt.Sprintf("insert public.t id=%d  doc: kept", id))
	}
}

func TestPostgresWritesNeverFailAndNothingStays(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.PostgreSQL.Database(t)
	db.Exec(t, "CREATE TABLE users (id int PRIMARY KEY, plan text)", "CREATE TABLE keyless (n int)", "INSERT INTO users VALUES (1, 'free')",
		"CREATE ROLE "+db.Name+" LOGIN REPLICATION") // it owns nothing, and may read nothing
	w := start(t, cdc, db.DSNFor(db.Name, ""), "--format", "diff", "--verbose")
	db.Exec(t, "INSERT INTO keyless VALUES (1)", "UPDATE users SET plan = 'trial'", "UPDATE keyless SET n = 2", "DELETE FROM keyless")
	w.want("insert public.keyless  n: 1", "update public.users id=1  plan: trial", "update public.keyless  n: 2", "delete public.keyless  (the server does not log which row)")

	_, hint, _ := strings.Cut(w.Stderr(), "old → new: ")
	db.Exec(t, hint, "UPDATE users SET plan = 'paid'")
	w.want("update public.users id=1  plan: trial → paid")
	db.Exec(t, "ALTER TABLE users REPLICA IDENTITY DEFAULT, DROP CONSTRAINT users_pkey, ADD vip bool; UPDATE users SET vip = true")
	w.want("update public.users  id: 1  plan: paid  vip: true")
	db.Exec(t, "CREATE TABLE late (id int PRIMARY KEY); INSERT INTO late VALUES (1)",
		"CREATE TABLE brief (id int, ok bool); INSERT INTO brief VALUES (1, true); UPDATE brief SET id = 2; DROP TABLE brief")
	w.want("insert public.late id=1", "insert public.brief  id: 1  ok: true", "update public.brief  id: 2  ok: true")

	if made := db.Value(t, "SELECT count(*) FROM pg_publication"); made != "0" {
		t.Errorf("%s publications", made)
	}
	w.Kill()
	awaitValue(t, db, ownSlots, "0")
	db.Exec(t, "UPDATE users SET id = 2", "DELETE FROM users")
	if files, _ := os.ReadDir(cdc.Home); len(files) > 0 {
		t.Errorf("it has stored %v", files)
	}
}

// Under REPLICA IDENTITY FULL the server refuses the updates of a table of which only some columns are published.
func TestPostgresGivesNoHintThatWouldMakeUpdatesFail(t *testing.T) {
	t.Parallel()
	server := dbtest.SharedPostgres(t)
	cdc, db := cdctest.New(t), server.Database(t)
	db.Exec(t, "CREATE TABLE computed (id int PRIMARY KEY, v int, g int GENERATED ALWAYS AS (v) STORED)", "CREATE TABLE listed (id int PRIMARY KEY, v int)",
		"CREATE TABLE parts (id int PRIMARY KEY, v int) PARTITION BY LIST (id)", "CREATE TABLE part PARTITION OF parts DEFAULT")
	tables := []string{"computed"}
	if server.Version() >= 15 {
		db.Exec(t, "CREATE PUBLICATION p FOR TABLE listed (id), parts (id) WITH (publish_via_partition_root)")
		tables = append(tables, "listed", "part")
	}
	for _, table := range tables {
		w := start(t, cdc, db.DSN(), "--format", "diff", "--verbose")
		db.Exec(t, "INSERT INTO "+table+" VALUES (1, 1)", "UPDATE "+table+" SET v = 2")
		cdctest.Eventually(t, "it tells of old values", func() bool { return strings.Contains(w.Stderr(), "no old values of public."+table) })
		cdctest.WantNone(t, w.Stop().Want(0).Stderr, "REPLICA IDENTITY")
	}
}

func TestPostgresKeepsNoWALForASuspendedProcess(t *testing.T) {
	dbtest.OnlyWithAll(t, "it waits a minute for the server")
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.NewPostgres(t, "wal_sender_timeout=0").Database(t)
	db.Exec(t, "CREATE PUBLICATION p")
	streaming, peeking := start(t, cdc, db.DSN()), cdc.Start("peek", "--dsn", db.DSN(), "--follow")
	awaitValue(t, db, "SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'", "2")
	open := db.Session(t)
	open("BEGIN", "SELECT pg_current_xact_id()")
	starting := cdc.Start("watch", "--dsn", db.DSN())
	awaitValue(t, db, ownSlots, "3")

	suspended := []*cdctest.Process{streaming.Process, peeking, starting}
	for _, process := range suspended {
		process.Signal(syscall.SIGSTOP)
	}
	open("COMMIT")
	time.Sleep(time.Minute)
	awaitValue(t, db, ownSlots, "0")
	for _, process := range suspended {
		process.Signal(syscall.SIGCONT)
		process.Wait().Want(1)
	}
}

func TestPostgresRefusesAStandby(t *testing.T) {
	dbtest.OnlyWithAll(t, "it starts two servers")
	t.Parallel()
	standby, err := dbtest.NewPostgres(t).StartStandby()
	dbtest.Must(t, err)
	defer standby.Close()
	cdctest.New(t).Run("watch", "--dsn", standby.Admin.DSN()).Want(2, "needs the primary")
}

func TestPostgresTablesAndTerminals(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.PostgreSQL.Database(t)
	db.Exec(t, "CREATE TABLE parts (id int) PARTITION BY LIST (id)", "CREATE TABLE other (id int)", "CREATE TABLE t (id int)", "CREATE UNLOGGED TABLE unlogged (id int)")
	cdc.Run("watch", "--dsn", db.DSN(), "--table", "typo,unlogged").Want(2, "--table typo matches no", "--table unlogged matches no")
	cdc.Run("watch", "--dsn", db.Reader(t)).Want(2, "may not replicate")
	cdc.Run("watch", "--dsn", dbtest.SQLite.Database(t).DSN()).Want(2, "cdc poll")

	w := start(t, cdc, db.DSN(), "--format", "diff", "--table", "Parts", "--table", "public.t")
	db.Exec(t, "INSERT INTO other VALUES (2)", "CREATE TABLE one PARTITION OF parts FOR VALUES IN (1); INSERT INTO parts VALUES (1)")
	w.want("insert public.one  id: 1")
	db.Exec(t, "ALTER TABLE parts ATTACH PARTITION other DEFAULT", "INSERT INTO parts VALUES (3)", "ALTER TABLE t RENAME TO u", "INSERT INTO u VALUES (4)")
	w.want("insert public.other  id: 3", "insert public.u  id: 4")
	w.Signal(syscall.SIGINT)
	w.Wait().Want(0)

	w = start(t, cdc, db.DSN())
	w.CloseStdout()
	w.Wait().Want(141)

	for env, want := range map[string]string{"TERM=xterm": "  \x1b[32minsert\x1b[0m ", "NO_COLOR=1": "  insert public.u  id: 5"} {
		command := cdc.Command("watch", "--dsn", db.DSN(), "--limit", "1")
		command.Env = append([]string{env}, command.Env...)
		screen := bufio.NewScanner(cdctest.StartOnTerminal(t, command))
		for screen.Scan() && !strings.Contains(screen.Text(), "watching") {
		}
		db.Exec(t, "INSERT INTO u VALUES (5)")
		screen.Scan() // the transaction's heading
		if !screen.Scan() || !strings.HasPrefix(screen.Text(), want) {
			t.Errorf("with %s: %q", env, screen.Text())
		}
		dbtest.Must(t, command.Wait())
	}
}

func TestPostgresOnAServerOfItsOwn(t *testing.T) {
	t.Parallel()
	cdc, server := cdctest.New(t), dbtest.NewPostgres(t)
	server.Admin.Exec(t, "CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
	db, err := server.Open("latin")
	dbtest.Must(t, err)
	db.Exec(t, `CREATE TABLE U&"caf\00e9" (v text)`)

	// A slot cannot be made until the open writes have ended.
	open := db.Session(t)
	open("BEGIN", "SELECT pg_current_xact_id()")
	w := watcher{cdc.Start("watch", "--dsn", db.DSN(), "--format", "diff"), t}
	cdctest.Eventually(t, "it says what it waits for", func() bool { return strings.Contains(w.Stderr(), "the oldest: pid ") })
	killed := cdc.Start("watch", "--dsn", db.DSN())
	awaitValue(t, db, ownSlots, "2")
	killed.Kill()
	awaitValue(t, db, ownSlots, "1")
	open("COMMIT")
	cdctest.Eventually(t, "it is ready", func() bool { return strings.Contains(w.Stderr(), "watching") })
	db.Exec(t, `INSERT INTO U&"caf\00e9" VALUES (chr(252))`)
	w.want("insert public.café  v: ü")
	if server.Version() >= 18 {
		db.Exec(t, "CREATE TABLE g (n int, v int GENERATED ALWAYS AS (n + 1), s int GENERATED ALWAYS AS (n + 2) STORED)", "INSERT INTO g VALUES (1)")
		w.want("insert public.g  n: 1  s: 3")
	}

	// The slot follows, and the server can shut down under it.
	written := db.Value(t, "SELECT pg_current_wal_flush_lsn()")
	awaitValue(t, db, ownSlots+" AND confirmed_flush_lsn >= '"+written+"'", "1")
	dbtest.Must(t, server.Restart())
	w.Wait().Want(1)

	w = start(t, cdc, db.DSN())
	dbtest.Must(t, server.Configure("synchronous_standby_names=*"))
	server.Admin.Exec(t, "SELECT pg_reload_conf()")
	w.Wait().Want(2, "synchronous standby")
}

func TestPostgresPrintsAHugeTransactionWithoutItsTime(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.PostgreSQL.Database(t)
	db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, v text)")
	w := start(t, cdc, db.DSN())
	db.Exec(t, "INSERT INTO t SELECT g, repeat('v', 1 << 20) FROM generate_series(1, 20) g", "INSERT INTO t VALUES (21)")
	for id := 1; id <= 21; id++ {
		if line := w.Line(); !strings.Contains(line, fmt.Sprintf(`"Id":"%d"`, id)) || strings.HasSuffix(line, `"CommitTimestamp":null}`) != (id <= 20) {
			t.Fatalf("row %d: %.200s … %s", id, line, line[len(line)-60:])
		}
	}
}

func TestPostgresKeepsNoWALForOutputThatIsNotRead(t *testing.T) {
	t.Parallel()
	dbtest.OnlyWithAll(t, "it waits out a stall, and skips a gigabyte of WAL")
	cdc, db := cdctest.New(t), dbtest.NewPostgres(t, "wal_init_zero=off").Database(t)
	db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY)")
	// The stalled reader is a shell, which takes up reading when the file appears.
	stalled := cdc.StartShell("cdc watch --dsn " + db.DSN() + " | { until [ -e go ]; do sleep 0.1; done; grep -m 1 '\"Id\":\"0\"'; }")
	cdctest.Eventually(t, "it is ready", func() bool { return strings.Contains(stalled.Stderr(), "watching") })
	db.Exec(t, "INSERT INTO t SELECT generate_series(1, 5000)")
	awaitValue(t, db, ownSlots, "0")
	dbtest.Must(t, os.WriteFile(cdc.Home+"/go", nil, 0o600))
	cdctest.Eventually(t, "it says what it missed", func() bool { return strings.Contains(stalled.Stderr(), "are missing") })
	db.Exec(t, "INSERT INTO t VALUES (0)")
	cdctest.WantAll(t, stalled.Wait().Stdout, `"Id":"0"`)

	// This one reads all the time, but too slowly.
	slow := cdc.StartShell("cdc watch --dsn " + db.DSN() + " | while read -r -N 8192 _; do sleep 0.01; done")
	cdctest.Eventually(t, "it is ready", func() bool { return strings.Contains(slow.Stderr(), "watching") })
	db.Exec(t, "INSERT INTO t SELECT generate_series(10001, 500000)")
	for range 70 {
		db.Exec(t, "SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal()")
	}
	cdctest.Eventually(t, "it skips to the present", func() bool { return strings.Contains(slow.Stderr(), "are missing") })
	awaitValue(t, db, ownSlots+" AND pg_current_wal_lsn() - restart_lsn > 1 << 30", "0")
}
