package poll

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cdc/internal/capture"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func (b *bench) truncate() string { return b.pick("TRUNCATE t", "TRUNCATE t", "DELETE FROM t") }

func TestReconcile(t *testing.T) {
	t.Parallel()
	for _, cursor := range []string{"u", "none"} {
		t.Run(cursor, func(t *testing.T) {
			on(t, everyEngine, func(b *bench) {
				b.with("--cursor", cursor, "--reconcile", "0s")
				b.sql("CREATE TABLE t (a varchar(9), id int, v int, u int NOT NULL, PRIMARY KEY (a, id))", "INSERT INTO t VALUES ('a',1,0,1),('b',2,0,2),('c',3,0,3)")
				b.expect("id", "1 2 3")
				b.sql("DELETE FROM t WHERE id=1", "UPDATE t SET v=1 WHERE id=2")
				b.expect("a/id/v", "b/2/1 -a/-1")
				b.sql("INSERT INTO t VALUES ('a',1,0,1)", "UPDATE t SET v=0 WHERE id=2")
				b.expect("id/v", "1/0 2/0")
				b.sql(b.truncate())
				b.expect("", "", "--reconcile", "1h")
				b.expect("id", "-1 -2 -3")
				if b.report().LastReconcileAt == nil {
					b.Fatal("status does not show the reconcile")
				}
			})
		})
	}
}

func TestReconcileTurnedOnLater(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL)", "INSERT INTO t VALUES (1,1),(2,2),(3,3)")
		b.expect("id", "1 2 3")
		b.sql("DELETE FROM t WHERE id=1")
		b.equal(shown(b.run("--reconcile", "0s").Want(0, "every row is sent again").Events(), "id"), "2 3")
		b.sql("DELETE FROM t WHERE id=2")
		b.expect("id", "-2")
		b.expect("", "", "--reconcile", "off")
	})
}

func TestAFailedScanDeletesNothing(t *testing.T) {
	on(t, onlyPostgres, func(b *bench) {
		b.with("--cursor", "none", "--reconcile", "0s", "--key", "id")
		b.sql("CREATE TABLE s (id int PRIMARY KEY, d int)", "CREATE VIEW t AS SELECT id, 1/d AS v FROM s", "INSERT INTO s SELECT n,1 FROM generate_series(1,5) n")
		b.expect("id", "1 2 3 4 5")
		b.sql("DELETE FROM s WHERE id=1", "UPDATE s SET d=0 WHERE id=4")
		b.equal(b.run().Want(1, "division by zero").Stdout, "")
		b.sql("UPDATE s SET d=1")
		b.expect("id", "-1")
	})
}

func TestALongReconcileStarvesNoPoll(t *testing.T) {
	on(t, onlyPostgres, func(b *bench) {
		b.with("--key", "id")
		b.sql("CREATE TABLE s (id int PRIMARY KEY, u int NOT NULL)", "CREATE INDEX ON s (u,id)", "CREATE TABLE pace AS SELECT 0.0 AS seconds",
			"CREATE FUNCTION nap() RETURNS text STABLE LANGUAGE sql AS 'SELECT pg_sleep(seconds)::text FROM pace'",
			"CREATE VIEW t AS SELECT id, u, nap() FROM s", "INSERT INTO s SELECT n,n FROM generate_series(1,20000) n", "ANALYZE s")
		b.poll("--page-size", "1000", "--reconcile", "1h")
		b.sql("UPDATE pace SET seconds=0.02", "DELETE FROM s WHERE id=1")
		process := b.follow("--reconcile", "0s")
		cdctest.Eventually(b, "the reconcile has begun", func() bool { return b.fullReport().Task != nil })
		b.sql("INSERT INTO s VALUES (0,20001)")
		b.equal(shown(process.Events(1), "id"), "0")
		b.equal(shown(process.Stop().Want(0).Events(), "id"), "")
	})
}

func TestATableThatGoesBack(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ rows, warning string }{
		"fewer rows":   {"(1,9,1),(2,9,2)", "reading all of t again"},
		"more rows":    {"(1,9,1),(2,9,2),(3,9,3),(4,9,4),(5,9,5),(6,9,6),(7,9,7)", "reading all of t again"},
		"a restore":    {"(1,9,1),(4,9,2),(5,9,3),(9,9,99)", "cursor went back"},
		"reused keys":  {"(1,0,1),(2,9,1),(3,9,7),(4,9,8),(5,9,9),(6,9,10)", "cursor went back"},
		"a low cursor": {"(1,0,1),(2,0,2),(3,0,3),(4,0,4),(5,0,5),(6,0,6),(7,9,1)", "further back than --overlap"},
	} {
		t.Run(name, func(t *testing.T) {
			on(t, everyEngine, func(b *bench) {
				b.sql("CREATE TABLE t (id int PRIMARY KEY, v int, u int NOT NULL)", "INSERT INTO t SELECT n,0,n FROM "+b.numbers(5))
				events := b.poll()
				b.raiseFloor("INSERT INTO t VALUES (6,0,6)", &events)
				b.sql(b.truncate(), "INSERT INTO t VALUES "+c.rows)
				var replica cdctest.Replica
				replica.Apply(append(events, b.run().Want(0, c.warning).Events()...)...)
				for _, row := range b.db.Rows(b, "SELECT id, v, u FROM t") {
					if !slices.ContainsFunc(replica.Rows("t", "id", "v", "u"), func(got []string) bool { return slices.Equal(got, row) }) {
						b.Fatalf("row %v was not delivered", row)
					}
				}
				b.sql("UPDATE t SET u=100 WHERE id=1")
				b.expect("id", "1")
			})
		})
	}
}

func TestAFewReplacedRowsAreDeliveredAndStartNoCopy(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.with("--cursor", "id")
		b.sql("CREATE TABLE t (id int PRIMARY KEY, v int)", "INSERT INTO t SELECT n,0 FROM "+b.numbers(9))
		b.poll()
		b.settle()
		b.sql("DELETE FROM t WHERE id > 7", "INSERT INTO t VALUES (8,1),(9,1)")
		b.expect("id/v", "9/1 8/1")
		b.sql("UPDATE t SET v=1 WHERE id IN (6,7)")
		b.expect("id/v", "7/1 6/1")
	})
}

func TestDeletingTheNewestRowsRepeatsNothing(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.sql("CREATE TABLE t (id int PRIMARY KEY, v int, u int NOT NULL)", "INSERT INTO t SELECT n,0,n FROM "+b.numbers(5))
		events := b.poll()
		b.raiseFloor("INSERT INTO t VALUES (6,0,6)", &events)
		b.sql(b.pick("VACUUM FULL t", "ALTER TABLE t FORCE", "VACUUM"))
		b.expect("", "")
		b.sql("DELETE FROM t WHERE id > 3")
		b.expect("", "")
		b.sql("INSERT INTO t VALUES (4,1,4)")
		b.expect("id", "4")
		b.sql(b.truncate())
		b.expect("", "")
		b.sql("INSERT INTO t VALUES (1,1,1)")
		b.expect("id", "1")
	})
}

func TestAClockThatGoesBack(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.sql("CREATE TABLE t (id int PRIMARY KEY, v int, u "+b.timeType()+")", "INSERT INTO t VALUES (1,0,'2025-03-01 08:00:00'),(2,0,'2205-03-01 08:00:00')")
		b.expect("id", "1 2")
		b.editState(func(s *state) { // as if the clock had shown 2205 until now
			s.Floor, s.Head, s.Spans, s.Ahead = s.Ahead.Top, s.Ahead.Top, nil, ahead{}
		})
		b.sql("UPDATE t SET v=1, u=" + b.now() + " WHERE id=1")
		b.equal(shown(b.run().Want(0, "clock went back").Events(), "id/v"), "1/1")
	})
}

func TestAPositionThatCannotBeDecoded(t *testing.T) {
	on(t, onlySQLite, func(b *bench) {
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL)", "INSERT INTO t VALUES (1,1),(2,2)")
		b.expect("id", "1 2")
		for _, damage := range []func(){
			func() { writeState(b, b.journal(), []byte("\x01{\"Head\":7}\n")) },
			func() { b.editState(func(s *state) { s.Head = append(s.Head, s.Head...) }) },
			func() { b.cdc.Shell("for f in " + b.cdc.Dir + "/t/state.*; do echo junk > $f; done").Want(0) },
		} {
			damage()
			b.equal(shown(b.run().Want(0, "cannot be decoded", "copying t again").Events(), "id"), "1 2")
			b.expect("", "")
		}
	})
}

func TestALostLedgerIsMended(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(older, file []byte) []byte{
		"missing":   func(_, _ []byte) []byte { return nil },
		"junk":      func(_, file []byte) []byte { return bytes.Repeat([]byte("junk"), len(file)/4) },
		"cut short": func(_, file []byte) []byte { return file[:2*os.Getpagesize()] },
		"bad pages": func(_, file []byte) []byte { clear(file[2*os.Getpagesize():]); return file },
		"a bad key": func(_, file []byte) []byte { return bytes.ReplaceAll(file, []byte("\x03two"), []byte("\x03twp")) },
		"restored":  func(older, _ []byte) []byte { return older },
	} {
		t.Run(name, func(t *testing.T) {
			on(t, onlySQLite, func(b *bench) {
				path := filepath.Join(b.cdc.Dir, "t", "delivered.db")
				b.with("--reconcile", "0s")
				b.sql("CREATE TABLE t (id text PRIMARY KEY, v int, u int NOT NULL)", "INSERT INTO t VALUES ('one',0,1),('two',0,2)")
				events := b.poll()
				older := must(os.ReadFile(path))
				for _, v := range []string{"1", "2"} {
					b.sql("UPDATE t SET v=" + v + " WHERE id='one'")
					events = append(events, b.poll()...)
				}
				b.sql("UPDATE t SET v=0")
				if damaged := damage(older, must(os.ReadFile(path))); damaged == nil {
					dbtest.Must(b, os.Remove(path))
				} else {
					dbtest.Must(b, os.WriteFile(path, damaged, 0o600))
				}
				mended := b.run().Want(0, "record of what was delivered is lost or damaged").Events()
				b.equal(fmt.Sprint(strings.Contains(shown(mended, "id"), "-")), "false")
				b.rebuilt(append(events, mended...), "id", "v")
				b.expect("", "")
				b.sql("DELETE FROM t WHERE id='one'")
				b.expect("id", "-one")
			})
		})
	}
}

func TestReset(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL)", "INSERT INTO t VALUES (1,1),(2,2)")
		b.expect("id", "1 2")
		b.cdc.OK("reset", "-c", "t", "--accept-gap")
		b.sql("INSERT INTO t VALUES (3,3)")
		b.expect("id", "3")
		b.cdc.OK("reset", "-c", "t", "--resync")
		events := b.run().Want(0, "deleted in the gap remain").Events()
		b.equal(fmt.Sprint(shown(events, "id"), " ", events[0].Snapshot), "1 2 3 true")
		b.expect("id", "1 2 3", "--reconcile", "1h")
		b.cdc.OK("reset", "-c", "t", "--resync")
		b.sql("DELETE FROM t WHERE id=2")
		b.expect("id", "1 3 -2")
		b.awaitState(capture.Stopped)
	})
}

func TestDeletesOutlastANewCursorOrAreWarnedOf(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.with("--reconcile", "0s")
		b.sql("CREATE TABLE t (id varchar(9) PRIMARY KEY, n int NOT NULL UNIQUE, u int NOT NULL)", "INSERT INTO t VALUES ('a',1,1),('b',2,2),('c',3,3),('d',4,4)")
		b.expect("id", "a b c d")
		b.sql("DELETE FROM t WHERE id='b'")
		if b.db.Engine == dbtest.SQLite { // it cannot change a type
			b.cdc.OK("reset", "-c", "t", "--accept-gap")
			b.with("--cursor", "n")
		} else {
			b.sql(b.pick("ALTER TABLE t ALTER u TYPE numeric, ALTER id TYPE text", "ALTER TABLE t MODIFY u decimal(9,0) NOT NULL", ""))
		}
		b.expect("id", "a c d -b")

		b.sql("DELETE FROM t WHERE id='c'")
		b.equal(shown(b.poll("--auto-ack=false"), "id"), "-c")
		b.cdc.Run("reset", "-c", "t", "--resync", "--discard-pending", "--yes").Want(0, "is not sent again")
		b.run("--key", "n").Want(0, "rows deleted since the last reconcile remain")
	})
}

func TestAKeyThatIsRespeltSurvivesItsDelete(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.with("--reconcile", "0s")
		old, respelt := b.pick("1.0", "ada", "ada"), b.pick("1.00", "Ada", "Ada")
		b.sql("CREATE TABLE t (n int, id "+b.pick("numeric", "varchar(9)", "text COLLATE NOCASE")+", u int NOT NULL, PRIMARY KEY (n, id))",
			"INSERT INTO t VALUES (1,'"+old+"',1),(2,'"+old+"',2)")
		b.expect("n", "1 2")
		b.sql("UPDATE t SET id='"+respelt+"', u=3 WHERE n=1", "DELETE FROM t WHERE n=2")
		b.expect("n/id", fmt.Sprintf("1/%[2]s -1/-%[1]s 1/%[2]s -2/-%[1]s", old, respelt))
	})
}

func TestAKeyThatItsTypeNoLongerTakesIsDeleted(t *testing.T) {
	on(t, onlyPostgres, func(b *bench) {
		b.with("--cursor", "none", "--reconcile", "0s")
		b.sql("CREATE TYPE hue AS ENUM ('red')", "CREATE TABLE t (id hue PRIMARY KEY)", "INSERT INTO t VALUES ('red')")
		b.expect("id", "red")
		b.sql("ALTER TYPE hue RENAME VALUE 'red' TO 'ruby'")
		b.expect("id", "ruby -red")
	})
}

func TestAPausedReconcileEndsOnATableThatOutgrowsIt(t *testing.T) {
	on(t, onlySQLite, func(b *bench) {
		b.with("--cursor", "none", "--reconcile", "0s", "--page-size", "2")
		b.sql("CREATE TABLE t (id int PRIMARY KEY, v int)", "INSERT INTO t SELECT n,0 FROM "+b.numbers(6))
		events := b.poll()
		b.sql("UPDATE t SET v=1", "DELETE FROM t WHERE id=3")
		process := b.cdc.Start(b.args("--once", "--max-backlog", "1", "--auto-ack=false")...)
		for pauses := 0; !strings.Contains(shown(events, "id"), "-3"); pauses++ {
			if pauses > 10 {
				b.Fatal("the reconcile does not end")
			}
			batch := process.Batch()
			events = append(events, batch.Events...)
			b.sql("UPDATE t SET v=v+1", "INSERT INTO t SELECT max(id)+1,0 FROM t")
			b.cdc.OK("ack", batch.Receipt)
		}
		process.Wait().Want(0)
		b.equal(shown(events[6:], "id"), "1 2 4 5 6 -3")
		b.rebuilt(append(events, b.poll("--max-backlog", "1GiB")...), "id", "v")
	})
}

func TestRowSecurityNeverEmptiesATableSilently(t *testing.T) {
	on(t, onlyPostgres, func(b *bench) {
		b.with("--reconcile", "0s")
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL)", "INSERT INTO t VALUES (1,1)")
		b.expect("id", "1")
		b.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY", "CREATE POLICY writes ON t FOR INSERT WITH CHECK (true)", "CREATE POLICY others ON t TO pg_monitor USING (true)")
		stopped := b.run().Want(2, "row-level security hides every row")
		b.equal(stopped.Stdout, "")
		_, hint, _ := strings.Cut(stopped.Stderr, "cdc: hint: ")
		b.sql(hint)
		b.equal(b.run().Want(0, "row-level security applies").Stdout, "")
		b.expect("", "")
		b.equal(shown(b.run("-c", "new").Want(0, "row-level security applies").Events(), "id"), "1")
		b.sql("ALTER TABLE t DISABLE ROW LEVEL SECURITY")
		b.run().Want(0, "no longer applies")
	})
}
