package listen_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// inParts is a source whose server sends a transaction of a few hundred rows in parts, except to the slot "witness".
func inParts(t *testing.T, flags ...string) *source {
	t.Helper()
	s := alone(t, "logical_decoding_work_mem=64kB")
	s.exec("CREATE TABLE t (id int PRIMARY KEY, doc text)", "CREATE TABLE u (id int PRIMARY KEY)", external)
	s.start(append(flags, "--allow", "all", "--stream-only")...)
	s.copySlot("witness")
	return s
}

func (s *source) wantAsSentWhole(events []cdctest.Event) {
	s.t.Helper()
	s.await("the server has sent parts", "stream_count > 0 FROM pg_stat_replication_slots WHERE slot_name = '"+s.slot+"'")
	s.exec("ALTER DATABASE " + s.Name + " SET logical_decoding_work_mem = '1GB'")
	s.wantAsStreamed(events, "witness")
}

func rows(table string, first, count int) string {
	return fmt.Sprintf("INSERT INTO %s (id) SELECT generate_series(%d, %d)", table, first, first+count-1)
}

func TestTransactionsThatComeInPartsGiveTheEventsOfWholeOnes(t *testing.T) {
	s := inParts(t)
	first, second, doomed := s.Session(t), s.Session(t), s.Session(t)
	first("BEGIN", rows("t", 1, 1500), "SAVEPOINT a", "SAVEPOINT b", rows("t", 2001, 1500), "RELEASE b", rows("t", 4001, 1500))
	second("BEGIN", "SAVEPOINT a", rows("u", 1, 1500), "ALTER TABLE u ADD gone int", rows("u", 2001, 1500))
	doomed("BEGIN", rows("t", 10001, 1500))
	s.exec("INSERT INTO t VALUES (0, repeat('x', 100000))")
	first("ROLLBACK TO a", rows("t", 2001, 1500), "UPDATE t SET id = -1 WHERE id = 0", "SAVEPOINT c", "DELETE FROM t WHERE id > 1000", "ROLLBACK TO c")
	second("ROLLBACK TO a", rows("u", 5001, 1500), "TRUNCATE u", "ALTER TABLE u ADD kept int DEFAULT 1", rows("u", 7001, 1500), "COMMIT")
	doomed("ROLLBACK")
	first("COMMIT")
	s.exec(rows("u", 9001, 1))

	result := s.once("--verbose").Want(0)
	equal(t, "events", len(result.Events()), 1+3001+3001+1)
	equal(t, "it fell back on whole transactions", strings.Contains(result.Stderr, "in parts"), false)
	s.wantAsSentWhole(result.Events())
}

func TestALargeRollbackIsPassedOverByThoseWhoAskForNoParts(t *testing.T) {
	s := alone(t, "logical_decoding_work_mem=64kB")
	s.exec("CREATE TABLE t (id int PRIMARY KEY, doc text)")
	s.start()
	s.exec(cdctest.LargeRollback, "INSERT INTO t VALUES (1, 'kept')")
	cdctest.WantAll(t, s.cdc.OK("peek", "--dsn", s.dsn, "--slot", s.slot).Stdout, "kept")
	cdctest.WantAll(t, s.cdc.OK("peek", "--dsn", s.dsn, "--slot", s.slot, "--summary").Stdout, "public.t")
	s.want(s.once(), "insert t doc=kept id=1")
}

// A new slot decodes what is written while it waits for a second transaction, one that began during its wait for the first.
func TestALargeRollbackWhileASlotIsMadeDoesNotCrashTheServer(t *testing.T) {
	s := alone(t, "logical_decoding_work_mem=64kB")
	s.exec("CREATE TABLE t (id int PRIMARY KEY, doc text)", "CREATE TABLE u (id int)", "CREATE PUBLICATION p FOR TABLE t")
	first, second := s.Session(t), s.Session(t)
	beside := func(args ...string) *cdctest.Process {
		first("SET application_name = first", "BEGIN", "INSERT INTO u VALUES (1)")
		process := s.cdc.Start(args...)
		awaitWaitFor := func(name string) {
			s.await("the slot waits for the "+name, "EXISTS (SELECT FROM pg_locks JOIN pg_stat_activity ON transactionid = backend_xid WHERE NOT granted AND application_name = '"+name+"')")
		}
		awaitWaitFor("first")
		second("SET application_name = second", "BEGIN", "INSERT INTO u VALUES (2)")
		first("COMMIT")
		awaitWaitFor("second")
		s.exec(cdctest.LargeRollback)
		second("COMMIT")
		return process
	}
	beside("listen", "--dsn", s.dsn, "-c", "made", "--table", "t", "--setup", "--once").Wait().Want(0)
	s.cdc.OK("snapshot", "-c", "made", "--table", "t")
	beside("listen", "-c", "made", "--once").Wait().Want(0)
	peek := beside("peek", "--dsn", s.dsn, "--publication", "p", "--follow", "--limit", "1", "--verbose")
	cdctest.Eventually(t, "peek has its slot", func() bool { return !peek.Running() || strings.Contains(peek.Stderr(), "watching for changes") })
	s.exec("INSERT INTO t VALUES (1, 'kept')")
	cdctest.WantAll(t, peek.Wait().Want(0).Stdout, "kept")
	cdctest.WantNone(t, s.server.Log(), "terminated by signal")
}

// After a reconnection the server writes the earlier changes of an open transaction to its disk, and sends them from there.
// PostgreSQL 15.20 then does not announce their rollback.
func TestASavepointThatIsRolledBackAfterAReconnectionLeavesNoEvent(t *testing.T) {
	s := inParts(t)
	open := s.Session(t)
	open("BEGIN", rows("t", 1, 1), "SAVEPOINT a", "SAVEPOINT b", rows("t", 1001, 9000), "RELEASE b")
	s.exec(rows("u", 1, 1))
	events := s.once().Want(0).Events()
	s.awaitConfirmed(events[0].Position.EndLSN)
	open(rows("t", 20001, 1500), "ROLLBACK TO a", rows("t", 2, 1), "COMMIT")

	result := s.once().Want(0)
	equal(t, "events", len(result.Events()), 2)
	s.wantAsSentWhole(append(events, result.Events()...))
}

func TestAnExcludedValueDoesNotReachTheDiskInAPart(t *testing.T) {
	s := inParts(t, "--exclude-column", "t.doc")
	listener := s.follow()
	s.Session(t)("BEGIN", "INSERT INTO t SELECT generate_series(1, 5000), 'a secret'")
	s.exec(rows("u", 1, 1))
	listener.Events(1)

	// The spool has no name, so it is reached through the listener's descriptors.
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", listener.Pid()))
	dbtest.Must(t, err)
	var spooled []byte
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); strings.Contains(target, "spool-") {
			spooled, err = os.ReadFile(descriptor)
			dbtest.Must(t, err)
		}
	}
	equal(t, "parts were spooled", len(spooled) > 50_000, true)
	equal(t, "the value is on the disk", strings.Contains(string(spooled), "a secret") || s.stored("a secret"), false)
}

const inOneCall = "one call takes a large transaction"

// wideRows writes about 1 MB of WAL for each thousand.
func wideRows(first, count int) string {
	return fmt.Sprintf("INSERT INTO t SELECT g, repeat(md5(g::text), 28) FROM generate_series(%d, %d) g", first, first+count-1)
}

func beforeOneCall(t *testing.T) *source {
	t.Helper()
	s := withSQLRoute(t)
	s.exec("CREATE TABLE t (id int PRIMARY KEY, doc text)", "CREATE TABLE u (id int PRIMARY KEY)")
	s.start("--allow", "all")
	s.copySlot("witness")
	return s
}

func TestALargeTransactionGivesTheSameEventsInOneCallAsStreamedWhole(t *testing.T) {
	s := beforeOneCall(t)
	large, doomed, late := s.Session(t), s.Session(t), s.Session(t)
	large("BEGIN", wideRows(1, 14_000))
	doomed("BEGIN", wideRows(100_001, 2000))
	late("BEGIN", wideRows(200_001, 2000))
	s.exec(rows("u", 1, 1))
	large("SAVEPOINT a", "SAVEPOINT b", wideRows(20_001, 3000), "RELEASE b", wideRows(30_001, 3000), "ROLLBACK TO a",
		"ALTER TABLE u ADD extra int DEFAULT 1", rows("u", 2, 1), "SAVEPOINT c", wideRows(40_001, 5000), "DELETE FROM t WHERE id < 11", "COMMIT")
	doomed("ROLLBACK")
	s.exec(rows("u", 3, 1))

	result := s.once("--verbose").Want(0, inOneCall)
	equal(t, "it fell back on whole transactions", strings.Contains(result.Stderr, "in parts"), false)
	events := result.Events()
	equal(t, "events", len(events), 1+19_011+1)

	// What the call left open comes whole with the next run.
	late("COMMIT")
	later := s.once().Want(0).Events()
	equal(t, "later events", len(later), 2000)
	s.exec("ALTER DATABASE " + s.Name + " SET logical_decoding_work_mem = '1GB'")
	s.wantAsStreamed(append(events, later...), "witness")
}

// The rollback is of changes that the call first read from before its start, which the server may fail to announce.
func TestASavepointThatBeganBeforeTheCallLeavesNoEvent(t *testing.T) {
	s := beforeOneCall(t)
	s.Session(t)("BEGIN", wideRows(1, 1), "SAVEPOINT a", "SAVEPOINT b", wideRows(1001, 7000), "RELEASE b", wideRows(10_001, 20_000), "ROLLBACK TO a", wideRows(2, 1), "COMMIT")
	s.exec(rows("u", 1, 1))
	events := s.once("--verbose").Want(0, inOneCall).Events()
	equal(t, "events", len(events), 3)
	s.wantAsStreamed(events, "witness")
}

// Its beginning foretells a small answer, and its end is compressed in the WAL.
func TestALargeTransactionComesInOneCallOnlyUnderALimitOnTemporaryFiles(t *testing.T) {
	dbtest.OnlyWithAll(t, "it decodes 30 MB of WAL three times")
	s, role := withSQLRoute(t), "r"
	s.exec("CREATE TABLE t (id int PRIMARY KEY, doc text)", "CREATE ROLE r LOGIN REPLICATION")
	s.dsn = s.DSNFor(role, "")
	s.start("--allow", "all")
	s.copySlot("witness")
	s.Session(t)("BEGIN", wideRows(1, 30_000), "INSERT INTO t SELECT -g, repeat('x', 1 << 20) FROM generate_series(1, 30) g", "COMMIT")
	unlimited := s.once("--verbose").Want(0, "no temp_file_limit")
	equal(t, "a call was made", strings.Contains(unlimited.Stderr, inOneCall), false)

	s.exec("ALTER ROLE r SET temp_file_limit = '40MB'")
	limited := s.cdc.Run(s.first("--slot", "witness", "--once", "--allow", "all", "--verbose")...).Want(0, inOneCall, "streaming instead")
	events := limited.Events()
	equal(t, "events", len(events), 30_030)
	equal(t, "they are the same", reflect.DeepEqual(events, unlimited.Events()), true)
}

func TestKillsDuringOneCallLoseNothingOfALargeTransaction(t *testing.T) {
	dbtest.OnlyWithAll(t, "it decodes 45 MB of WAL ten times")
	s := beforeOneCall(t)
	s.Session(t)("BEGIN", wideRows(1, 20_000), "SAVEPOINT a", wideRows(50_001, 5000), "ROLLBACK TO a", wideRows(20_001, 20_000), "COMMIT")
	c, random, called := s.consumer(), seeded(0), 0
	for round := range 8 {
		// The early rounds are killed while it is spooled or stored, and the late ones while it is printed.
		run := c.run(s.again("--once", "--verbose")...)
		if round < 5 {
			cdctest.Eventually(t, inOneCall, func() bool { return strings.Contains(run.Stderr(), inOneCall) || !run.Running() })
			time.Sleep(time.Duration(random.IntN(1+100*round)) * time.Millisecond)
			c.kill(run)
		} else {
			c.killAfter(run, 1+random.Int64N(8<<20))
		}
		called += strings.Count(run.Stderr(), inOneCall)
		s.awaitNothingLeft()
	}
	c.run(s.again("--once")...).Wait().Want(0)
	equal(t, "the call was made again", called > 1, true)
	s.wantAsStreamed(c.events(), "witness")
}
