package poll

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"cdc/internal/capture"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestLateRowsThatTieWithThePosition(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.sql("CREATE TABLE t (id int PRIMARY KEY, v text, u timestamp NULL)", "INSERT INTO t VALUES (5,'a','2025-03-01 08:00:00')")
		b.expect("id", "5")
		b.sql("INSERT INTO t VALUES (9,'b','2025-03-01 08:00:00'),(2,'c','2025-03-01 08:00:00')", "UPDATE t SET v='a2', u=u WHERE id=5")
		b.expect("id/v", "2/c 5/a2 9/b")
		b.sql("UPDATE t SET v='a', u=u WHERE id=5")
		b.expect("id/v", "5/a")
	})
}

func TestATieLargerThanAPage(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.with("--page-size", "1000")
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u " + b.timeType() + ")")
		b.expect("", "")
		b.sql("INSERT INTO t SELECT n,'2025-03-01 08:00' FROM " + b.numbers(2500))
		process := b.follow("--auto-ack=false")
		process.Batch()
		process.Kill()
		process.Wait()
		b.sql("UPDATE t SET u='2025-03-01 08:01' WHERE id=1")
		events := b.poll()
		b.equal(fmt.Sprint(len(events), " ", shown(events[len(events)-2:], "id")), "2501 2500 1")
		b.rebuilt(events, "id")
		b.equal(shown(b.settle(), "id"), "")
	})
}

func TestALateCommitBelowThePosition(t *testing.T) {
	t.Parallel()
	for _, cursor := range []string{"u", "id"} {
		for _, firstRun := range []string{"before", "during"} {
			t.Run(cursor+"/"+firstRun, func(t *testing.T) {
				on(t, servers, func(b *bench) {
					b.with("--cursor", cursor, "--overlap", "0s")
					b.sql("CREATE TABLE t (id serial PRIMARY KEY, v int, u " + b.pick("timestamptz", "timestamp(6)", "") + " NOT NULL DEFAULT current_timestamp(6))")
					if firstRun == "before" {
						b.expect("", "")
					}
					slow := b.db.Session(b)
					slow("BEGIN", "INSERT INTO t (v) VALUES (0)")
					b.sql("INSERT INTO t (v) VALUES (0)")
					b.expect("id", "2")
					cdctest.Eventually(b, "the transaction holds the range", func() bool {
						b.equal(shown(b.poll(), "id"), "")
						return len(b.report().OpenRange.HeldBy) > 0
					})
					slow("COMMIT")
					b.expect("id", "1")
					b.equal(shown(b.settle(), "id"), "")
				})
			})
		}
	}
}

func TestALateCommitBelowALargeCopy(t *testing.T) {
	t.Parallel()
	for name, cursor := range map[string]string{"rising": "n", "shared": "7"} {
		t.Run(name, func(t *testing.T) {
			on(t, everyEngine, func(b *bench) {
				b.with("--page-size", "300")
				b.sql("CREATE TABLE t (id int PRIMARY KEY, v int, u int NOT NULL)", "CREATE INDEX i ON t (u,id)", "INSERT INTO t SELECT 2*n,0,"+cursor+" FROM "+b.numbers(5000))
				slow := b.db.Session(b)
				slow("BEGIN", "INSERT INTO t VALUES (1,0,1),(601,0,1),(20000,0,1)", "UPDATE t SET v=1 WHERE id=700")
				b.equal(strconv.Itoa(len(b.poll())), "5000")
				slow("COMMIT")
				b.equal(shown(b.settle(), "id/v"), "1/0 601/0 700/1 20000/0")
				b.sql("UPDATE t SET u=9000 WHERE id=4")
				b.expect("id", "4")
				b.equal(shown(b.settle(), "id"), "")
			})
		})
	}
}

func TestALongTransactionHoldsBackNoOtherLateRow(t *testing.T) {
	on(t, onlyPostgres, func(b *bench) {
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL)", "INSERT INTO t VALUES (10,10)")
		long := b.db.Session(b)
		long("SET application_name='report'", "BEGIN", "INSERT INTO t VALUES (1,1)")
		process := b.follow("--overlap", "2s")
		b.equal(shown(process.Events(1), "id"), "10")
		cdctest.Eventually(b, "status names the transaction", func() bool {
			open := b.report().OpenRange
			return open != nil && len(open.HeldBy) == 1 && open.HeldBy[0].Application == "report" && open.HeldBy[0].Pid > 0
		})
		b.sql("INSERT INTO t VALUES (30,30)")
		b.equal(shown(process.Events(1), "id"), "30")
		b.sql("INSERT INTO t VALUES (20,20)")
		b.equal(shown(process.Events(1), "id"), "20")
		process.Stop().Want(0)

		b.editState(func(s *state) { s.Spans[0].Writers[0].SeenAt = time.Now().Add(-3 * time.Hour) })
		b.run().Want(0, "open for over 3h", "pg_terminate_backend")
		b.equal(b.run().Want(0).Stderr, "")
		process = b.follow()
		long("COMMIT")
		b.equal(shown(process.Events(1), "id"), "1")
	})
}

func TestATransactionThatIsPreparedStillHoldsTheRange(t *testing.T) {
	t.Parallel()
	b := newBench(t, dbtest.NewPostgres(t, "max_prepared_transactions=1").Database(t))
	b.with("--overlap", "0s")
	b.sql("CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL)", "INSERT INTO t VALUES (2,2)")
	slow := b.db.Session(b)
	slow("BEGIN", "INSERT INTO t VALUES (1,1)")
	cdctest.Eventually(b, "the transaction holds the range", func() bool {
		b.poll()
		return len(b.report().OpenRange.HeldBy) > 0
	})
	slow("PREPARE TRANSACTION 'x'")
	b.expect("", "")
	b.sql("COMMIT PREPARED 'x'")
	b.expect("id", "1")
}

func TestAStandbyCoversLateRowsWithinTheOverlap(t *testing.T) {
	t.Parallel()
	primary := dbtest.NewPostgres(t)
	b := newBench(t, primary.Database(t))
	b.sql("CREATE TABLE t (id bigserial PRIMARY KEY, u timestamptz NOT NULL DEFAULT now())")
	standby, err := primary.StartStandby()
	dbtest.Must(t, err)
	defer standby.Close()
	b.dsn = strings.Replace(b.dsn, primary.Addr(), standby.Addr(), 1)
	slow := b.db.Session(b)
	slow("BEGIN", "INSERT INTO t DEFAULT VALUES")
	b.sql("INSERT INTO t DEFAULT VALUES")
	dbtest.Must(t, standby.CatchUp(primary))
	b.expect("id", "2")
	slow("COMMIT")
	dbtest.Must(t, standby.CatchUp(primary))
	b.equal(shown(b.settle(), "id"), "1")
}

func TestSQLiteTiesOutlastTheOverlap(t *testing.T) {
	on(t, onlySQLite, func(b *bench) {
		b.sql("CREATE TABLE t (id int PRIMARY KEY, v text, u datetime)", "INSERT INTO t VALUES (5,'a','2025-03-01 08:00:00')")
		b.expect("id", "5")
		slow := b.db.Session(b)
		slow("BEGIN", "INSERT INTO t VALUES (2,'b','2025-03-01 08:00:00')")
		b.equal(shown(b.settle(), "id"), "")
		process := b.follow()
		b.awaitState(capture.Polling)
		slow("COMMIT")
		b.equal(shown(process.Events(1), "id"), "2")
		b.sql("UPDATE t SET v='c' WHERE id=5")
		b.equal(shown(process.Events(1), "id/v"), "5/c")
	})
}

func TestFutureDatedRowsHideNoOthers(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.sql("CREATE TABLE t (id int PRIMARY KEY, v int, u "+b.timeType()+")",
			"INSERT INTO t VALUES (1,0,"+b.now()+"),(2,0,'2205-03-01 00:00:00'),(3,0,'"+b.pick("infinity", "9999-12-31", "9999-12-31 00:00:00")+"')")
		b.expect("id", "1 2 3")
		b.equal(shown(b.settle(), "id"), "")
		b.sql("INSERT INTO t VALUES (4,0," + b.now() + ")")
		b.expect("id", "4")
		b.sql("UPDATE t SET v=1, u="+b.now()+" WHERE id=1", "UPDATE t SET v=1 WHERE id=2")
		b.expect("id/v", "1/1 2/1")
	})
}

func TestFutureDatedNumbersHideNoOthers(t *testing.T) {
	on(t, onlySQLite, func(b *bench) {
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u datetime)", "INSERT INTO t VALUES (1,1740816000123),(2,7420000000000)")
		b.expect("id", "1 2")
		b.raiseFloor("INSERT INTO t VALUES (3,1740816000124)", new([]cdctest.Event))
		b.sql("UPDATE t SET u=unixepoch()*1000 WHERE id=1")
		b.expect("id", "1")
	})
}

func TestAFutureDatedUnixTimeHidesNoOthers(t *testing.T) {
	t.Parallel()
	for _, unit := range []time.Duration{time.Second, time.Millisecond, time.Nanosecond} {
		t.Run(unit.String(), func(t *testing.T) {
			on(t, everyEngine, func(b *bench) {
				in := func(offset time.Duration) int64 { return time.Now().Add(offset).UnixNano() / int64(unit) }
				b.with("--cursor", "updated_at")
				b.sql("CREATE TABLE t (id int PRIMARY KEY, updated_at bigint NOT NULL)",
					fmt.Sprintf("INSERT INTO t VALUES (0,0),(1,%d),(2,%d)", in(-time.Hour), in(1000*time.Hour)))
				b.expect("id", "0 1 2")
				b.raiseFloor(fmt.Sprintf("INSERT INTO t VALUES (3,%d)", in(-time.Minute)), new([]cdctest.Event))
				b.sql(fmt.Sprintf("UPDATE t SET updated_at=%d WHERE id=1", in(0)))
				b.expect("id", "1")
			})
		})
	}
}

func TestOtherLargeNumbersAreNotTakenForTheClock(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u bigint, updated_at bigint)", "INSERT INTO t VALUES (1,1000000000,20250301080000),(2,9000000000,20250301080001)")
		for _, cursor := range []string{"u", "updated_at"} {
			events := b.expect("id", "1 2", "-c", cursor, "--cursor", cursor)
			status := b.cdc.OK("status", "-c", cursor, "--offline", "--format", "json").Stdout
			b.contains(status, string(events[1].Position.Cursor))
		}
	})
}

func TestManyRowsAheadOfTheClock(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.with("--page-size", "1000", "--overlap", "0s")
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u "+b.timeType()+")", "INSERT INTO t SELECT n,'2205-03-01 00:00:00' FROM "+b.numbers(2500))
		b.equal(strconv.Itoa(len(b.run().Want(0, "ahead of the source's clock").Events())), "2500")
		process := b.follow()
		b.sql("UPDATE t SET u='2204-01-01 00:00:00' WHERE id=7")
		b.equal(shown(process.Events(1), "id"), "7")
	})
}

func TestADateKeepsTodayOpen(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u date)", "INSERT INTO t VALUES (1,'2025-01-01'),(5,current_date)")
		b.equal(shown(b.run().Want(0, "is a date").Events(), "id"), "1 5")
		b.equal(shown(b.settle(), "id"), "")
		b.sql("INSERT INTO t VALUES (2,current_date)")
		b.expect("id", "2")
	})
}

func TestFromNowGetsATransactionThatWasOpen(t *testing.T) {
	t.Parallel()
	for _, rows := range []int{3, recentRows + 500} {
		t.Run(strconv.Itoa(rows), func(t *testing.T) {
			on(t, everyEngine, func(b *bench) {
				b.with("--from", "now", "--page-size", "1000")
				b.sql("CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL)", "INSERT INTO t SELECT n,n FROM "+b.numbers(rows))
				slow := b.db.Session(b)
				slow("BEGIN", fmt.Sprintf("INSERT INTO t VALUES (0,%d)", rows))
				b.expect("", "")
				slow("COMMIT")
				b.expect("id", "0")
				b.equal(shown(b.settle(), "id"), "")
			})
		})
	}
}

func TestARowThatJoinsALargeTieDuringTheCopyIsNotRepeated(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.with("--page-size", "500")
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL)", "INSERT INTO t SELECT n,7 FROM "+b.numbers(2500), "INSERT INTO t VALUES (3000,1)")
		process := b.follow("--auto-ack=false", "--max-backlog", "1KiB")
		b.awaitState(capture.Paused)
		process.Stop().Want(0)
		b.sql("UPDATE t SET u=7 WHERE id=3000", "INSERT INTO t VALUES (3001,7)")
		b.equal(shown(b.poll("--max-backlog", "1GiB")[2500:], "id/u"), "3000/7 3001/7")
		b.equal(shown(b.settle(), "id"), "")
	})
}

func TestARowDeliveredDuringALongSecondReadIsNotRepeated(t *testing.T) {
	on(t, onlyPostgres, func(b *bench) {
		b.with("--key", "id")
		b.sql("CREATE TABLE s (id int PRIMARY KEY, u int NOT NULL)", "CREATE TABLE pace AS SELECT 0.0 AS seconds",
			"CREATE FUNCTION nap() RETURNS text STABLE LANGUAGE sql AS 'SELECT pg_sleep(seconds)::text FROM pace'",
			"CREATE VIEW t AS SELECT id, u FROM s WHERE (SELECT nap()) = ''", "INSERT INTO s SELECT n,n FROM generate_series(1,500) n")
		b.poll("--page-size", "1000")
		b.editState(func(s *state) { s.Spans[0].OpenedAt, s.Spans[0].SeenAt = time.Time{}, time.Time{} })
		awaitPoll := func() {
			since := time.Now()
			cdctest.Eventually(b, "another poll", func() bool { at := b.report().LastPollAt; return at != nil && at.After(since) })
		}
		b.sql("UPDATE pace SET seconds=0.1")
		process := b.follow("--overlap", "0s")
		awaitPoll()
		awaitPoll()
		b.sql("INSERT INTO s VALUES (501,501)")
		b.equal(shown(process.Events(1), "id"), "501")
		delivered := time.Now()
		cdctest.Eventually(b, "a poll after its overlap", func() bool { return b.report().LastPollAt.Sub(delivered) > time.Second })
		b.sql("UPDATE pace SET seconds=0")
		cdctest.Eventually(b, "all has settled", func() bool { return b.report().OpenRange == nil })
		awaitPoll()
		b.equal(shown(process.Stop().Want(0).Events(), "id"), "")
	})
}
