package listen_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

const (
	withDoc     = "CREATE TABLE t (id int PRIMARY KEY, n int, doc text); " + external
	hundredDocs = "INSERT INTO t SELECT g, 0, repeat(md5(g::text), 70) FROM generate_series(1, 100) g"
	firstTable  = "CREATE TABLE a AS SELECT 'a row of the first table' AS note FROM generate_series(1, 10)"
	waitingCopy = "EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'cdc' AND wait_event_type = 'Lock' AND datname = current_database())"
)

func TestAnInterruptedSnapshotGoesOnWhereItStopped(t *testing.T) {
	s := alone(t)
	s.exec("CREATE TABLE t (id int PRIMARY KEY, n int)", "INSERT INTO t SELECT g, 0 FROM generate_series(1, 200000) g")
	s.publish()
	c := s.consumer()
	equal(t, "killed halfway", c.killAfter(c.run(s.first("--once", "--snapshot", "--max-backlog", "512KiB")...), 20<<20), true)
	s.awaitNothingLeft()
	s.exec("DELETE FROM t WHERE id = 1", "UPDATE t SET n = 1 WHERE id = 199999", "INSERT INTO t VALUES (0, 0)")
	c.run(s.again("--once")...).Wait().Want(0)
	events := c.events()
	equal(t, "rows copied", countOf(events, isCopied), 200000)
	s.wantRebuilt(events, "t", "id", "n")
}

func TestASnapshotKilledAndPausedUnderKeyChangesRebuildsTheTables(t *testing.T) {
	const keys = 6000
	s := alone(t)
	s.exec(withDoc, fmt.Sprintf("INSERT INTO t SELECT g, 0, repeat(md5(g::text), 70) FROM generate_series(0, %d, 2) g", keys),
		"CREATE TABLE a_log (n int)", "CREATE TABLE z_log (n int)", "INSERT INTO a_log SELECT g % 7 FROM generate_series(1, 3000) g", "INSERT INTO z_log TABLE a_log")
	s.publish()
	stop := s.churn(2, func(random *rand.Rand) string {
		if random.IntN(10) == 0 {
			return "INSERT INTO a_log VALUES (1); INSERT INTO z_log VALUES (1)"
		}
		return mixedWrite(random, keys)
	})
	c, random := s.consumer(), seeded(0)
	for round := range 12 {
		c.killAfter(c.run(s.first("--snapshot", "--max-backlog", "400KiB")...), 1+random.Int64N(900<<10))
		if round%4 == 1 {
			s.reset("--accept-gap")
		}
	}
	c.run(s.again("--once")...).Wait().Want(0)
	stop()
	c.run(s.again("--once")...).Wait().Want(0)
	events := c.events()
	lastCopied := len(events) - 1
	for !events[lastCopied].Snapshot {
		lastCopied--
	}
	wantSome(t, "a key change with an unchanged value during the copy", events[:lastCopied], movesUnchanged)
	s.wantRebuilt(events, "t", "id", "n", "doc")
	s.wantRebuilt(events, "a_log", "n")
	s.wantRebuilt(events, "z_log", "n")
	s.awaitNothingLeft()
}

// pauseCopy starts a snapshot, and leaves it paused with what it has printed.
func (s *source) pauseCopy(flags ...string) {
	s.t.Helper()
	s.publish()
	listener := s.cdc.Start(append(s.first("--snapshot", "--capture-only", "--max-backlog", "64KiB"), flags...)...)
	s.awaitState("paused")
	s.await("the paused copy has no transaction", "NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'cdc' AND backend_xmin IS NOT NULL AND datname = current_database())")
	listener.Kill()
}

func TestARowThatMovesOutOfTheUncopiedRangeKeepsItsToastValue(t *testing.T) {
	s := shared(t, withDoc, hundredDocs)
	s.pauseCopy()
	s.exec("UPDATE t SET id = 0 WHERE id = 100", "UPDATE t SET id = -1 WHERE id = 0", "UPDATE t SET id = 200 WHERE id = 1", "UPDATE t SET n = 1 WHERE id = 99")
	s.wantRebuilt(s.once().Want(0).Events(), "t", "id", "n", "doc")
}

func TestACopyResumesAfterAKeyOfAnyType(t *testing.T) {
	s := shared(t, "CREATE TYPE pair AS (x int, y text)", "CREATE TYPE size AS ENUM ('small', 'large')",
		`CREATE TABLE t (a text, b size, c pair, d bytea, e int[], f char(3), g float8, doc text, PRIMARY KEY (b, a, c, d, e, f, g))`, external,
		`INSERT INTO t SELECT (ARRAY['', 'it''s \'])[g % 2 + 1], (enum_range(NULL::size))[g % 4 / 2 + 1], (g % 3, '"')::pair, '\x00', ARRAY[g % 5], 'x', g / 10.0,
			repeat(md5(g::text), 70) FROM generate_series(1, 100) g`)
	s.pauseCopy()
	s.exec("UPDATE t SET b = 'small', a = '', c = (-1, '') WHERE g = 9.9")
	s.wantRebuilt(s.once().Want(0).Events(), "t", "a", "b", "c", "d", "e", "f", "g", "doc")
}

func TestAColumnAddedDuringAPausedCopyStopsIt(t *testing.T) {
	s := shared(t, withDoc, hundredDocs)
	s.pauseCopy()
	s.exec("ALTER TABLE t ADD extra int")
	events := s.once().Want(3, "column extra was added", "--allow schema-changes").Events()
	s.wantRebuilt(append(events, s.once("--allow", "schema-changes").Want(0).Events()...), "t", "id", "doc")
}

func TestACopyStartsOverWhenItsKeyComesToSortAnotherWay(t *testing.T) {
	s := shared(t, withDoc, "INSERT INTO t SELECT g, 0, repeat(md5(g::text), 70) FROM generate_series(1, 200) g")
	s.pauseCopy("--allow", "schema-changes")
	s.exec("ALTER TABLE t ALTER id TYPE text", "INSERT INTO t VALUES ('new', 0, '')")
	s.wantRebuilt(s.once().Want(0).Events(), "t", "id", "doc")
}

func TestATableThatWasStreamedBeforeItsCopyKeepsItsDeletes(t *testing.T) {
	s := shared(t, withDoc, hundredDocs, "CREATE TABLE gone (id int PRIMARY KEY)")
	s.pauseCopy()
	s.exec("DROP TABLE gone", "CREATE TABLE u (id int PRIMARY KEY)", "INSERT INTO u VALUES (1), (2)")
	events := s.once().Want(3, "public.gone has left").Events()
	s.exec("DELETE FROM u WHERE id = 1")
	s.wantRebuilt(append(events, s.once("--allow", "schema-changes").Want(0).Events()...), "u", "id")
}

// startStalledAt returns a listener whose connections hang from the moment that text is on its way.
func (s *source) startStalledAt(proxy *dbtest.Proxy, text string, args []string) *cdctest.Process {
	s.t.Helper()
	proxy.StallAt(text)
	listener := s.cdc.Start(args...)
	cdctest.Eventually(s.t, text+" is sent", proxy.Stalled)
	return listener
}

// duringCopy runs statements between a snapshot and the copy of table t, while the rows of firstTable are held back.
func (s *source) duringCopy(statements ...string) cdctest.Result {
	s.t.Helper()
	s.publish()
	proxy := s.behindProxy()
	listener := s.startStalledAt(proxy, "a row of the first table", s.first("--snapshot", "--once", "--capture-only"))
	s.exec(statements...)
	proxy.Resume()
	return listener.Wait()
}

func TestATableChangedAfterItsSnapshotIsNeverCopiedEmpty(t *testing.T) {
	t.Parallel()
	for name, statements := range map[string][]string{
		"rewritten":           {"ALTER TABLE t ALTER n TYPE bigint"},
		"truncated":           {"TRUNCATE t", "INSERT INTO t VALUES (7, 7)"},
		"a column dropped":    {"ALTER TABLE t DROP spare"},
		"renamed and swapped": {"ALTER TABLE t RENAME TO old", "CREATE TABLE t (id int PRIMARY KEY, n int)", "INSERT INTO t VALUES (7, 7)"},
	} {
		t.Run(name, func(t *testing.T) {
			s := shared(t, firstTable, "CREATE TABLE t (id int PRIMARY KEY, n int, spare int)", "INSERT INTO t VALUES (1, 1), (2, 2)")
			s.duringCopy(statements...).Want(0)
			s.wantRebuilt(s.once().Want(0).Events(), "t", "id", "n")
			s.awaitNothingLeft()
		})
	}
}

func TestATableDroppedDuringItsSnapshotStopsCapture(t *testing.T) {
	s := shared(t, firstTable, keyed, "CREATE TABLE z (id int PRIMARY KEY)", "INSERT INTO z VALUES (1)")
	s.duringCopy("DROP TABLE t").Want(3, "public.t has left the publication")
	s.awaitNothingLeft()
	s.wantRebuilt(s.once("--allow", "schema-changes").Want(0).Events(), "z", "id")
}

func TestATableAddedDuringASnapshotIsCopiedAsOfALaterOne(t *testing.T) {
	s := alone(t)
	proxy := s.behindProxy()
	s.exec(withDoc, hundredDocs,
		"CREATE TABLE u (id int PRIMARY KEY)", "CREATE PUBLICATION p FOR TABLE t")
	s.pauseCopy("--allow", "all")
	s.exec("INSERT INTO u VALUES (1)")
	// The round has its snapshot, and will look at the publication again before it copies.
	listener := s.startStalledAt(proxy, "DROP_REPLICATION_SLOT", s.again("--once", "--capture-only", "--max-backlog", "1GiB", "--stream-only"))
	s.exec("INSERT INTO u VALUES (2)", "ALTER PUBLICATION p ADD TABLE u")
	proxy.Resume()
	listener.Wait().Want(0)
	s.wantRebuilt(s.once().Want(0).Events(), "u", "id")
}

func TestATableCreatedDuringASnapshotIsCopiedToo(t *testing.T) {
	s := shared(t, firstTable)
	s.duringCopy(keyed, "INSERT INTO t VALUES (1)").Want(0)
	events := s.once().Want(0).Events()
	wantEvents(t, events[10:], "upsert t id=1")
}

func TestASnapshotNeedsSelectAndAFreeSlot(t *testing.T) {
	s := alone(t, "max_replication_slots=1")
	s.exec(keyed, "INSERT INTO t VALUES (1)", "CREATE ROLE r LOGIN REPLICATION")
	s.dsn = s.DSNFor("r", "")
	s.publish()
	s.runHints(s.refused(s.first("--snapshot"), "no replication slot is free", "role r may not read public.t"))
	dbtest.Must(t, s.server.Restart())

	s.exec("ALTER TABLE t ENABLE ROW LEVEL SECURITY")
	result := s.cdc.Run(s.first("--snapshot", "--once")...).Want(2, "row-level security", "BYPASSRLS")
	equal(t, "output", result.Stdout, "")
	s.awaitNothingLeft()
	s.runHints(result)
	s.want(s.once(), "upsert t id=1")
}

func TestASnapshotKilledWhileItWaitsLeavesNothing(t *testing.T) {
	s := alone(t)
	s.exec(keyed)
	s.publish()
	session := s.Session(t)
	session("BEGIN", "INSERT INTO t VALUES (1)")
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		listener := s.cdc.Start(s.first("--snapshot", "--once")...)
		s.await("the snapshot waits for the open transaction", waitingCopy)
		listener.Signal(signal)
		listener.Wait().Want(128 + int(signal))
		s.awaitNothingLeft()
	}
	session("COMMIT")
	s.want(s.once(), "upsert t id=1")
}

func TestASnapshotTakesThePlaceOfWhatWaitedAndIsOnlyForANewCapture(t *testing.T) {
	s := shared(t, keyed, "CREATE TABLE child () INHERITS (t)", "CREATE TABLE bare ()", "INSERT INTO bare DEFAULT VALUES")
	s.publish()
	s.exec("INSERT INTO t VALUES (1), (2)", "DELETE FROM ONLY t WHERE id = 1", "INSERT INTO child VALUES (3)")
	s.want(s.cdc.Run(s.first("--snapshot", "--once", "--auto-ack")...), "upsert bare", "upsert child id=3", "upsert t id=2")
	s.want(s.once("--snapshot"))

	s.want(s.cdc.Run(s.first("-c", "plain", "--once")...))
	s.want(s.cdc.Run("listen", "-c", "plain", "--once", "--snapshot").Want(0, "--resync"))
}

func TestARolesTimeOutsEndNeitherACopyNorACatchUp(t *testing.T) {
	s := alone(t)
	s.exec(keyed, "INSERT INTO t SELECT generate_series(1, 2000000)", "CREATE ROLE r LOGIN REPLICATION", "GRANT SELECT ON t TO r",
		"ALTER ROLE r SET statement_timeout = '100ms'", "ALTER ROLE r SET idle_in_transaction_session_timeout = '100ms'", "ALTER ROLE r SET idle_session_timeout = '100ms'")
	s.dsn = s.DSNFor("r", "")
	s.publish()
	count := func(args []string) string {
		return strings.TrimSpace(s.cdc.Shell("cdc " + strings.Join(args, " ") + " --once --auto-ack --format rows | wc -l").Want(0).Stdout)
	}
	equal(t, "rows copied", count(s.first("--snapshot")), "2000000")
	s.exec("DO $$ BEGIN FOR i IN 1..20 LOOP INSERT INTO t SELECT -generate_series(i * 5000, i * 5000 + 4999); COMMIT; END LOOP; END $$")
	equal(t, "rows of the backlog", count(s.again()), "100000")
}
