package poll

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"cdc/internal/capture"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
	"cdc/internal/scan"
)

func TestTheTableChangesShape(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL, old int)", "INSERT INTO t VALUES (1,1,NULL)")
		process := b.follow()
		process.Events(1)
		b.sql("ALTER TABLE t ADD note text", "ALTER TABLE t DROP COLUMN old", "INSERT INTO t VALUES (2,2,'hi')")
		cdctest.Eventually(b, "the new column appears", func() bool { return process.Events(1)[0].After.String() == "id=2 note=hi u=2" })
		b.sql("ALTER TABLE t DROP COLUMN u")
		process.Wait().Want(2, "column u, which is this capture's --cursor, is gone")

		b.cdc.OK("reset", "-c", "t", "--accept-gap")
		process = b.follow("--cursor", "id")
		b.equal(shown(process.Events(2), "id"), "1 2")
		b.sql("DROP TABLE t")
		process.Wait().Want(2, "table t no longer exists")
	})
}

func TestADroppedKeyStops(t *testing.T) {
	on(t, servers, func(b *bench) {
		b.sql("CREATE TABLE t (id int PRIMARY KEY, k int NOT NULL, u int NOT NULL)", "INSERT INTO t VALUES (1,1,1)")
		b.expect("id", "1")
		b.sql("ALTER TABLE t DROP " + b.pick("CONSTRAINT t_pkey", "PRIMARY KEY", ""))
		b.run().Want(2, "primary key of table t, which was id, was dropped")
		b.sql("ALTER TABLE t ADD PRIMARY KEY (k)")
		b.cdc.OK("reset", "-c", "t", "--resync")
		b.equal(b.poll()[0].KeyAfter.String(), "k=1")
	})
}

func TestWritersAreNotBlockedWhileOutputIsUnread(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.dsn += b.pick("", "?autocommit=0", "")
		b.sql(b.pick("SELECT 1", "SELECT 1", "PRAGMA journal_mode=delete"), "CREATE TABLE t (id int PRIMARY KEY, u int)", "INSERT INTO t SELECT n,n FROM "+b.numbers(3000))
		process := b.follow("--page-size", "1000")
		b.awaitState(capture.Polling)
		b.sql("INSERT INTO t VALUES (0,3001)", b.pick("SET lock_timeout='20s'", "SET lock_wait_timeout=20", "SELECT 1"), "ALTER TABLE t ADD note text")
		b.equal(shown(process.Events(3001)[3000:], "id"), "0")
	})
}

func TestEveryRunEndsOnATableThatOutgrowsIt(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL)", "CREATE INDEX i ON t (u,id)", "INSERT INTO t VALUES (0,0)")
		grow := "INSERT INTO t SELECT top+n, top+n FROM (SELECT max(id) AS top FROM t) m, " + b.numbers(20)
		var events []cdctest.Event
		for range 2 {
			before := must(strconv.Atoi(b.db.Value(b, "SELECT count(*) FROM t")))
			// With this backlog each page waits for the consumer, and for a new connection.
			process := b.cdc.Start(b.args("--once", "--max-backlog", "1", "--page-size", "50")...)
			var output cdctest.Result
			ended := make(chan struct{})
			go func() { defer close(ended); output = process.Wait() }()
			cdctest.Eventually(b, "the run ends", func() bool {
				b.sql(grow)
				return !process.Running()
			})
			<-ended
			if events = append(events, output.Want(0).Events()...); len(events) < before {
				b.Fatalf("%d rows of the %d that were there at the start", len(events), before)
			}
		}
		b.rebuilt(append(events, b.poll("--max-backlog", "1GiB", "--page-size", "1000")...), "id", "u")
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestALostConnectionIsRetried(t *testing.T) {
	on(t, servers, func(b *bench) {
		proxy := dbtest.NewProxy(b, b.db.Addr)
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL)", "INSERT INTO t VALUES (1,1)")
		b.dsn = strings.Replace(b.dsn, b.db.Addr, proxy.Addr(), 1)
		process := b.follow()
		process.Events(1)
		proxy.Cut()
		b.sql("INSERT INTO t VALUES (2,2)")
		b.equal(shown(process.Events(1), "id"), "2")

		proxy.Stall()
		var once sync.WaitGroup
		defer once.Wait()
		once.Go(func() {
			dead := must(dbtest.StartProxy(b.db.Addr))
			defer dead.Close()
			dead.Stall()
			if result := b.run("-c", "once", "--dsn", strings.Replace(b.dsn, proxy.Addr(), dead.Addr(), 1)); result.Status != 1 {
				b.Error(result)
			}
		})
		b.sql("INSERT INTO t VALUES (3,3)")
		b.awaitState(capture.Reconnecting)
		proxy.Resume()
		b.equal(shown(process.Events(1), "id"), "3")
	})
}

func TestASlowQueryIsNotALostConnection(t *testing.T) {
	on(t, servers, func(b *bench) {
		seconds := fmt.Sprint(scan.Patience.Seconds() + 2)
		b.sql("CREATE TABLE s (id int PRIMARY KEY)", "INSERT INTO s VALUES (1)")
		if b.db.Engine == dbtest.PostgreSQL {
			b.sql("CREATE FUNCTION nap() RETURNS text STABLE LANGUAGE sql AS 'SELECT pg_sleep("+seconds+")::text'", "CREATE VIEW t AS SELECT id, nap() FROM s",
				"ALTER DATABASE "+b.db.Name+" SET statement_timeout='100ms'", "ALTER DATABASE "+b.db.Name+" SET idle_in_transaction_session_timeout='100ms'")
		} else {
			b.sql("CREATE FUNCTION nap() RETURNS int NO SQL SQL SECURITY INVOKER RETURN sleep("+seconds+")", "CREATE SQL SECURITY INVOKER VIEW t AS SELECT id, nap() AS nap FROM s",
				"GRANT EXECUTE ON FUNCTION nap TO "+strings.Split(b.dsn, "@")[0])
			b.dsn += "?" + map[dbtest.Engine]string{dbtest.MariaDB: "max_statement_time=0.1", dbtest.MySQL: "max_execution_time=100"}[b.db.Engine]
		}
		result := b.run("--key", "id", "--cursor", "none", "--reconcile", "1h", "--page-size", "9").Want(0)
		b.equal(shown(result.Events(), "id/nap")+result.Stderr, "1/"+b.pick("", "0", ""))
	})
}

func TestALockedSQLiteFileIsRetried(t *testing.T) {
	on(t, onlySQLite, func(b *bench) {
		b.sql("PRAGMA journal_mode=delete", "CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL)", "INSERT INTO t VALUES (1,1)")
		process := b.follow()
		process.Events(1)
		writer := b.db.Session(b)
		writer("BEGIN EXCLUSIVE", "INSERT INTO t VALUES (2,2)")
		b.awaitState(capture.Reconnecting)
		writer("COMMIT")
		b.equal(shown(process.Events(1), "id"), "2")
	})
}

func TestAReplacedSQLiteFileIsRead(t *testing.T) {
	on(t, onlySQLite, func(b *bench) {
		served := b.db.Name + ".served"
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL)", "INSERT INTO t VALUES (1,1)", "VACUUM INTO '"+served+"'")
		process := b.follow("--dsn", served)
		process.Events(1)
		b.sql("INSERT INTO t VALUES (2,2)", "VACUUM INTO '"+served+".new'")
		dbtest.Must(b, os.Rename(served+".new", served))
		b.equal(shown(process.Events(1), "id"), "2")
	})
}

func TestAPausedCopyGoesOnAndLosesNoWrite(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.with("--page-size", "500")
		b.sql("CREATE TABLE t (id int PRIMARY KEY, v int, u int NOT NULL)", "CREATE INDEX i ON t (u,id)", "INSERT INTO t SELECT n,0,n FROM "+b.numbers(4000))
		process := b.follow("--auto-ack=false", "--max-backlog", "1KiB")
		b.awaitState(capture.Paused)
		b.equal(fmt.Sprint(b.fullReport().Copies[0].RowsDone), "500")
		process.Kill()
		process.Wait()
		b.sql("UPDATE t SET v=1, u=5000+id WHERE id IN (1,600,3999)", "INSERT INTO t VALUES (0,0,9000),(4001,0,9001)")
		events := append(b.poll("--max-backlog", "1GiB"), b.settle()...)
		b.equal(shown(events[4000:], "id"), "1 0 4001")
		b.rebuilt(events, "id", "v", "u")
	})
}

func TestWideRowsCutAPageShort(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL, doc "+b.pick("text", "longtext", "text")+")",
			"INSERT INTO t SELECT n,1,"+b.pick("repeat('x',1000000)", "repeat('x',1000000)", "hex(zeroblob(500000))")+" FROM "+b.numbers(9))
		b.expect("id", "1 2 3 4 5 6 7 8 9", "--page-size", "1000")
	})
}

func TestATableThatIsSwappedForItsLikeIsFollowed(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		const columns = " (id int PRIMARY KEY, u int NOT NULL)"
		b.sql("CREATE TABLE t"+columns, "INSERT INTO t VALUES (0,0)")
		// With no rest between polls, a good share of the swaps commit while the catalog is being read.
		process := b.cdc.Start(b.args("--interval", "1ms")...)
		process.Events(1)
		for n := 1; n <= 15; n++ {
			b.sql("CREATE TABLE next"+columns, "INSERT INTO next SELECT * FROM t", fmt.Sprintf("INSERT INTO next VALUES (%d,%[1]d)", n))
			if b.isMySQL() {
				b.sql("RENAME TABLE t TO old, next TO t", "DROP TABLE old")
			} else {
				b.sql("BEGIN", "DROP TABLE t", "ALTER TABLE next RENAME TO t", "COMMIT")
			}
			b.equal(shown(process.Events(1), "id"), strconv.Itoa(n))
		}
	})
}
