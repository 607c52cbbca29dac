package mysql_test

import (
	"fmt"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

const simpleTable = "CREATE TABLE t (id int PRIMARY KEY, v varchar(200))"

// wide fills transactions past what the reader holds back.
var wide = "INSERT INTO t SELECT n + 100, REPEAT('x', 200) FROM " + series(8000)

func TestATransactionsEvents(t *testing.T) {
	onSharedServers(t, simpleTable+"; CREATE TABLE other (id int)", func(t *testing.T, f *fixture) {
		f.once("--table", "T")
		f.cdc.OK("listen", "--dsn", f.dsn, "-c", "twin", "--once")
		f.exec("BEGIN", "INSERT INTO t VALUES (1, 'a'), (2, NULL)", "INSERT INTO other VALUES (1)", "UPDATE t SET id = 3 WHERE id = 1", "DELETE FROM t WHERE id = 2", "COMMIT")
		events := f.once()
		same(t, events, "insert t id=1 v=a", `insert t id=2 v=\N`, "update t id=3 v=a", "delete t id=2")
		update := events[2]
		if update.KeyBefore.String() != "id=1" || update.BeforeImageKind != "full" || *update.EventOrdinal != 3 || update.SourceType != "mysql" ||
			update.Schema != f.db.Name || update.Position.GTID == "" || update.Position.GTID != events[0].Position.GTID || update.CommitTimestamp == nil {
			t.Errorf("the update is %#v", update)
		}
		if twin := f.cdc.OK("listen", "-c", "twin", "--once").Events(); twin[3].EventID != update.EventID {
			t.Errorf("another capture calls event %s %s", update.EventID, twin[3].EventID)
		}
		f.expect()
	})
}

func TestARunningCaptureFollowsAndGoesOnAfterAKill(t *testing.T) {
	onSharedServers(t, simpleTable, func(t *testing.T, f *fixture) {
		p := f.start("--allow", "all")
		f.exec("INSERT INTO t VALUES (1, 'a')")
		seen := map[string]string{}
		note := func(events []cdctest.Event) {
			for _, event := range events {
				seen[event.EventID] = event.String()
			}
		}
		note(p.Events(1))
		f.exec("INSERT INTO t SELECT n + 1, REPEAT('x', 200) FROM " + series(30_000))
		p.Kill()
		if note(f.once()); len(seen) != 30_001 {
			t.Errorf("%d events", len(seen))
		}
	})
}

func TestStopsThatAllowLifts(t *testing.T) {
	onSharedServers(t, simpleTable+"; CREATE TABLE gone (id int)", func(t *testing.T, f *fixture) {
		f.expect()
		f.exec("INSERT INTO t VALUES (1, 'a')", "/* why */ TRUNCATE t", "ALTER TABLE t ADD n int, MODIFY v text", "INSERT INTO t (id) VALUES (2)",
			"INSERT INTO t (id) SELECT n + 2 FROM "+series(10_001), "DROP TABLE gone")
		same(t, f.run().Want(3, "truncates "+f.db.Name+".t", "--allow truncate").Events(), "insert t id=1 v=a")
		same(t, f.run("--allow", "truncate").Want(3, "column n was added", "column v has another type").Events(), "truncate t")
		same(t, f.run("--allow", "schema-changes").Want(3, "is large").Events(), `insert t id=2 n=\N v=\N`)
		if events := f.run("--allow", "large-transactions").Want(3, "drops table "+f.db.Name+".gone").Events(); len(events) != 10_001 {
			t.Errorf("%d events", len(events))
		}
		f.run("--allow", "all").Want(0, "gone was dropped")
	})
}

func TestASwappedInTableIsASchemaChange(t *testing.T) {
	for _, flags := range [][]string{nil, {"--table", "t"}} {
		t.Run(fmt.Sprint(flags), func(t *testing.T) {
			onSharedServers(t, simpleTable, func(t *testing.T, f *fixture) {
				f.once(flags...)
				f.exec("CREATE TABLE t_new (id int PRIMARY KEY, w int)", "RENAME TABLE t TO t_old, t_new TO t", "INSERT INTO t VALUES (1, 2)")
				f.run().Want(3, "column w was added", "another table has taken its name")
				same(t, f.once("--allow", "schema-changes"), "insert t id=1 w=2")
			})
		})
	}
}

func TestUndoneRowsAreNotDelivered(t *testing.T) {
	onSharedServers(t, simpleTable+"; CREATE TABLE m (id int) ENGINE = MyISAM", func(t *testing.T, f *fixture) {
		f.once("--allow", "all")
		temporary := func(name string) string { return f.either("CREATE TEMPORARY TABLE "+name+" (a int)", "DO 0") }
		f.alone("BEGIN", "INSERT INTO t VALUES (1, 'a')", "SAVEPOINT s", "INSERT INTO t VALUES (2, 'b')", temporary("a"), "ROLLBACK TO S", "COMMIT",
			"BEGIN", "SAVEPOINT first", "INSERT INTO t VALUES (3, 'c')", temporary("b"), "ROLLBACK TO first", "INSERT INTO t VALUES (4, 'd')", "COMMIT",
			"BEGIN", "INSERT INTO t VALUES (5, 'e')", temporary("c"), "ROLLBACK",
			"BEGIN", "INSERT INTO t VALUES (6, 'f')", "SAVEPOINT s", wide, "INSERT INTO t SELECT n + 10000, '' FROM "+series(5000), temporary("d"), "ROLLBACK TO s", "INSERT INTO t VALUES (7, 'g')", "COMMIT",
			"BEGIN", wide, temporary("e"), "ROLLBACK")
		f.expect("insert t id=1 v=a", "insert t id=4 v=d", "insert t id=6 v=f", "insert t id=7 v=g")
		f.alone("BEGIN", "INSERT INTO m VALUES (1)", "ROLLBACK")
		f.expect("insert m id=1")
	})
}

func TestAnXATransactionComesAtItsCommit(t *testing.T) {
	onSharedServers(t, simpleTable, func(t *testing.T, f *fixture) {
		prepare := func(name string, statements ...string) (decide func(verb string)) {
			xid, session := "'"+f.db.Name+name+"'", f.db.Session(t)
			session("XA START " + xid)
			session(statements...)
			session("XA END "+xid, "XA PREPARE "+xid)
			return func(verb string) { session("XA " + verb + " " + xid) }
		}
		early := prepare("early", "INSERT INTO t VALUES (1, 'before the capture')")
		f.expect()
		undone, done := prepare("undone", "INSERT INTO t VALUES (2, 'b')"), prepare("done", "INSERT INTO t VALUES (3, 'c')")
		f.expect()
		undone("ROLLBACK")
		f.exec("INSERT INTO t VALUES (4, 'd')")
		done("COMMIT")
		early("COMMIT")
		prepare("quick", "INSERT INTO t VALUES (5, 'e')")("COMMIT")
		f.alone("XA START 'one'", "INSERT INTO t VALUES (6, 'f')", "XA END 'one'", "XA COMMIT 'one' ONE PHASE")
		f.expect("insert t id=4 v=d", "insert t id=3 v=c", "insert t id=1 v=before the capture", "insert t id=5 v=e", "insert t id=6 v=f")

		prepare("wide", wide)("COMMIT")
		f.alone("XA START 'one'", "DELETE FROM t WHERE id > 100", "XA END 'one'", "XA COMMIT 'one' ONE PHASE")
		if events := f.once(); len(events) != 16_000 {
			t.Errorf("%d events of two wide transactions", len(events))
		}
	})
}

func TestCompressionChangesNoEvent(t *testing.T) {
	onEachEngine(t, func(t *testing.T, engine dbtest.Engine) {
		settings := map[dbtest.Engine][]string{
			dbtest.MariaDB: {"log-bin-compress", "log-bin-compress-min-len=10", "binlog-checksum=NONE", "binlog-alter-two-phase"},
			dbtest.MySQL:   {"binlog-transaction-compression"},
		}
		f := newFixture(t, dbtest.NewBinlog(t, engine, settings[engine]...), simpleTable)
		f.catchUp()
		f.exec("INSERT INTO t VALUES (1, REPEAT('a', 100)), (2, 'b')", "ALTER TABLE t RENAME COLUMN v TO w", "UPDATE t SET w = 'c'", "DELETE FROM t WHERE id = 1",
			"INSERT INTO t SELECT n + 100, CONCAT(SHA2(n, 512), SHA2(-n, 256)) FROM "+series(4000))
		if copied := f.catchUp(); copied != "" {
			t.Errorf("copied: %s", copied)
		}
	})
}

func TestATaggedGTIDIsReadOnce(t *testing.T) {
	onSharedServers(t, simpleTable, func(t *testing.T, f *fixture) {
		f.expect()
		f.alone(f.either("SET gtid_domain_id = 7", "SET gtid_next = 'AUTOMATIC:job'"), "INSERT INTO t VALUES (1, 'a')")
		events := f.once()
		if same(t, events, "insert t id=1 v=a"); !strings.Contains(events[0].Position.GTID, f.either("7-", ":job:")) {
			t.Errorf("its GTID is %s", events[0].Position.GTID)
		}
		f.expect()
		f.exec("INSERT INTO t VALUES (2, 'b')")
		f.expect("insert t id=2 v=b")
	})
}

func TestAChangeThatTheLogLacksStopsTheCapture(t *testing.T) {
	onEachEngine(t, func(t *testing.T, engine dbtest.Engine) {
		f := newFixture(t, dbtest.NewBinlog(t, engine), `CREATE TABLE t (id int PRIMARY KEY, v varchar(9), j json); INSERT INTO t VALUES (1, 'a', '{"a": "long enough to be worth it", "b": 1, "c": 2}')`)
		elsewhere := f.server.Database(t)
		f.expect()
		faults := map[string][]string{
			"binlog_format = ROW":        {"SET binlog_format = MIXED", "UPDATE t SET v = 'secret'"},
			"binlog_row_image = FULL":    {"SET binlog_row_image = MINIMAL", "UPDATE t SET v = 'c'"},
			"binlog_row_metadata = FULL": {"SET GLOBAL binlog_row_metadata = MINIMAL", "UPDATE t SET v = 'd'", "SET GLOBAL binlog_row_metadata = FULL"},
		}
		if engine == dbtest.MySQL {
			faults["binlog_row_value_options = ''"] = []string{"SET binlog_row_value_options = PARTIAL_JSON", "UPDATE t SET j = JSON_SET(j, '$.b', 3, '$.c', 4)"}
		} else {
			faults["mysql56_temporal_format = ON"] = []string{"SET GLOBAL mysql56_temporal_format = OFF", "CREATE TABLE old (a time(3))", "INSERT INTO old VALUES ('1:2:3.4')"}
		}
		id := 1
		for cure, statements := range faults {
			f.alone(statements...)
			id++
			f.exec(fmt.Sprintf("INSERT INTO t (id) VALUES (%d)", id))
			if stopped := f.run().Want(4, cure, "--accept-gap"); stopped.Stdout != "" || strings.Contains(stopped.Stderr, "secret") {
				t.Fatal(stopped)
			}
			f.cdc.OK("reset", "-c", "c", "--accept-gap")
			same(t, f.run().Want(0, "passed over").Events(), fmt.Sprintf(`insert t id=%d j=\N v=\N`, id))
		}

		elsewhere.Session(t)("CREATE TABLE u (a int, b int)", "SET binlog_row_image = MINIMAL", "INSERT INTO u (a) VALUES (1)", "SET binlog_format = STATEMENT", "DELETE FROM u")
		f.expect()
		elsewhere.Session(t)("SET binlog_format = STATEMENT", "DELETE FROM "+f.db.Name+".t")
		f.run().Want(4, "a statement in place of the rows")
	})
}

func TestOldTimeFormatsWithoutFractionsAreRead(t *testing.T) {
	t.Parallel()
	f := newFixture(t, dbtest.NewBinlog(t, dbtest.MariaDB, "mysql56-temporal-format=OFF"), "CREATE TABLE t (a time, b datetime, c timestamp NULL)")
	f.once("--mirror")
	f.exec("INSERT INTO t VALUES ('-838:01:02', '2026-03-04 05:06:07', '2026-03-04 05:06:07')")
	f.expect("insert t a=-838:01:02 b=2026-03-04 05:06:07 c=2026-03-04 05:06:07+00")
}

func TestASetUpThatCannotWorkIsRefused(t *testing.T) {
	onSharedServers(t, simpleTable+"; CREATE VIEW w AS SELECT 1", func(t *testing.T, f *fixture) {
		f.run("--slot", "s").Want(2, "--slot is for PostgreSQL")
		f.run("--messages", "m").Want(2, "--messages is for PostgreSQL")
		f.run("--table", "nope").Want(2, "nope does not exist")
		f.run("--table", "w").Want(2, "is a view")
		f.run("--exclude-column", "t.nope").Want(2, "matches no TABLE.COLUMN")
		f.run("--exclude-column", "t.id").Want(2, "part of the key")
		f.cdc.Run("listen", "-c", "c", "--once", "--dsn", f.db.Reader(t)).Want(2, "GRANT REPLICATION SLAVE")
		f.cdc.Run("listen", "-c", "c", "--once", "--dsn", strings.TrimSuffix(f.dsn, f.db.Name)).Want(2, "names no database")
		f.cdc.Run("status", "-c", "c").Want(2, "no such capture")
		f.expect()
		f.db.Exec(t, "INSERT INTO t (id) VALUES (1)")
		f.run("--format", "wal2json").Want(2, "wal2json is for PostgreSQL")
		f.cdc.Run("listen", "-c", "c", "--once", "--dsn", f.server.Database(t).DSN()).Want(2, "is bound to")
	})
}

func TestAnExcludedColumnStaysOutUnderAnyName(t *testing.T) {
	for _, mode := range []string{"--snapshot", "--mirror"} {
		t.Run(mode, func(t *testing.T) {
			onSharedServers(t, "CREATE TABLE t (id int PRIMARY KEY, ssn text, card text, v text); INSERT INTO t VALUES (1, 'secret', 'c', 'a')", func(t *testing.T, f *fixture) {
				output := f.run(mode, "--allow", "all", "--exclude-column", "t.SSN").Want(0).Stdout
				f.exec("ALTER TABLE t CHANGE ssn v text, CHANGE v w text", "RENAME TABLE t TO old", "INSERT INTO old VALUES (2, 'secret', 'secret', 'shown')",
					"CREATE TABLE t (id int PRIMARY KEY, ssn text)", "INSERT INTO t VALUES (3, 'secret')")
				if output += f.run("--exclude-column", "old.card").Want(0).Stdout; !strings.Contains(output, "shown") {
					t.Errorf("the other column is missing: %s", output)
				}
				f.alone("SET sql_log_bin = 0", "ALTER TABLE old RENAME COLUMN v TO unlogged")
				f.exec("DELETE FROM old WHERE id = 2")
				output += f.run().Want(2, "may be it under another name", ".old.unlogged").Stdout
				if output += f.run("--exclude-column", "old.unlogged").Want(0).Stdout; strings.Contains(output, "secret") {
					t.Errorf("an excluded value is let out: %s", output)
				}
			})
		})
	}
}
