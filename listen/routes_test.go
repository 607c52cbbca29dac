package listen_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
	"cdc/internal/pg"
)

const (
	throughSQL = "caught up through SQL"
	paired     = "a second call starts"
)

func withSQLRoute(t *testing.T, settings ...string) *source {
	t.Helper()
	s := alone(t, settings...)
	version, err := strconv.Atoi(s.value("SHOW server_version_num"))
	dbtest.Must(t, err)
	if !(pg.Server{Version: version}).CanAdvanceSlots() {
		t.Skipf("on release %d cdc only streams", version)
	}
	return s
}

// backlog writes some 20 MiB of WAL to t, in transactions of every kind.
func (s *source) backlog(first int) {
	s.t.Helper()
	s.exec(fmt.Sprintf(`DO $$ BEGIN FOR i IN %d..%[1]d + 399 LOOP
		INSERT INTO t (id, n, doc) SELECT g, 0, repeat(md5(g::text), 35 + 35 * (g %% 2)) FROM generate_series(i * 25, i * 25 + 24) g;
		UPDATE t SET id = -id WHERE id = i * 25 + 1; DELETE FROM t WHERE id = i * 25 + 2;
		IF i %% 50 = 0 THEN ROLLBACK; ELSE COMMIT; END IF;
	END LOOP; END $$`, first))
}

func TestBothRoutesGiveTheSameEventsThroughKills(t *testing.T) {
	s := withSQLRoute(t)
	s.exec(withDoc)
	s.start("--allow", "all")
	s.copySlot("witness")
	c, random, routed := s.consumer(), seeded(0), 0
	s.backlog(1)
	s.exec("TRUNCATE t", "ALTER TABLE t ADD extra text", "INSERT INTO t SELECT -generate_series(1, 12000)", "DELETE FROM t")
	s.backlog(1001)
	stop := s.churn(1, func(random *rand.Rand) string {
		return strings.ReplaceAll(mixedWrite(random, 20), "INTO t", "INTO t (id, n, doc)")
	})
	for round := range 8 {
		// A small backlog makes calls short and hand-overs many. Even rounds are killed at one, and odd ones inside a call.
		run := c.run(s.again("--verbose", "--max-backlog", "9MiB")...)
		if round%2 == 0 {
			s.await("the listener reads", "EXISTS (SELECT FROM pg_replication_slots WHERE active)")
			cdctest.Eventually(t, "the SQL route ends", func() bool {
				return strings.Contains(run.Stderr(), throughSQL) || s.value("SELECT "+s.ofSlot("active")) == "t"
			})
			c.kill(run)
		} else {
			c.killAfter(run, 1+random.Int64N(20<<10))
		}
		routed += strings.Count(run.Stderr(), throughSQL)
	}
	stop()
	// On a busy machine each round may be killed before a call has ended, which leaves the backlog to this run.
	routed += strings.Count(c.run(s.again("--once", "--verbose")...).Wait().Want(0).Stderr, throughSQL)
	equal(t, "the SQL route ran", routed > 0, true)
	s.wantAsStreamed(c.events(), "witness")
	s.awaitNothingLeft()
}

func TestTheSQLRouteStopsWhereTheStreamWouldAndMovesTheSlotOnlyByFeedback(t *testing.T) {
	s := withSQLRoute(t)
	s.exec(withDoc)
	s.start()
	s.copySlot("witness")
	s.backlog(1)
	s.exec("TRUNCATE t")
	s.backlog(1001)
	before := s.cdc.Run(s.again("--once", "--verbose")...).Want(3, throughSQL, paired, "--allow truncate").Events()
	equal(t, "events before the stop", len(before), 392*27)
	s.wantHeld(before[0])
	s.wantAsStreamed(s.once("--allow", "truncate").Want(0).Events(), "witness")
}

func TestPairedCallsGiveTheSameEventsWhereTransactionsStraddleThem(t *testing.T) {
	s := withSQLRoute(t)
	s.exec(withDoc, "CREATE TABLE u (id int PRIMARY KEY)")
	s.start("--allow", "all")
	s.copySlot("witness")
	for round := range 4 {
		// Each of these is open across 20 MiB of WAL, and so across the start of a call.
		long := s.Session(t)
		long(fmt.Sprintf("BEGIN; INSERT INTO u VALUES (%d)", round))
		s.backlog(1 + 1000*round)
		long("COMMIT")
		s.exec(fmt.Sprintf("ALTER TABLE t ADD extra%d int", round), "CHECKPOINT")
	}
	c, random := s.consumer(), seeded(0)
	killed := c.run(s.again("--verbose", "--max-backlog", "24MiB")...)
	cdctest.Eventually(t, paired, func() bool { return strings.Contains(killed.Stderr(), paired) })
	c.killAfter(killed, 1+random.Int64N(1<<20))
	c.run(s.again("--once", "--verbose", "--max-backlog", "1GiB")...).Wait().Want(0, paired)
	s.wantAsStreamed(c.events(), "witness")
	s.awaitNothingLeft()
}

func TestOneCopyDoesTheWorkWhereSlotsAreShort(t *testing.T) {
	s := withSQLRoute(t, "max_replication_slots=3")
	s.exec(withDoc)
	s.start()
	s.backlog(1)
	result := s.once("--verbose").Want(0, throughSQL)
	equal(t, "calls were paired", strings.Contains(result.Stderr, paired), false)
	s.wantRebuilt(result.Events(), "t", "id", "doc")
}

func TestABacklogIsStreamedOnRequestOrWithoutASpareSlot(t *testing.T) {
	s := alone(t, "max_replication_slots=2")
	s.exec(withDoc)
	s.start()
	s.copySlot("witness")
	s.backlog(1)
	full := s.once("--verbose").Want(0)
	s.dropSlot()
	asked := s.cdc.OK(s.first("--slot", "witness", "--once", "--verbose", "--stream-only")...)
	equal(t, "the SQL route ran", strings.Contains(full.Stderr+asked.Stderr, throughSQL), false)
	s.wantRebuilt(full.Events(), "t", "id", "doc")
	s.wantRebuilt(asked.Events(), "t", "id", "doc")
}

func TestABacklogIsStreamedWhenTheServerRefusesTheSQLRoute(t *testing.T) {
	s := withSQLRoute(t, "temp_file_limit=1MB", "work_mem=64kB")
	s.exec(withDoc)
	s.start()
	s.backlog(1)
	s.wantRebuilt(s.once("--verbose").Want(0, "streaming instead").Events(), "t", "id", "doc")
	s.awaitNothingLeft()
}

func TestValuesThatWereCompressedInTheWALAreStreamedAfterOneCall(t *testing.T) {
	s := withSQLRoute(t)
	s.exec("CREATE TABLE t (id int PRIMARY KEY, doc text)")
	s.start()
	s.exec(`DO $$ BEGIN FOR i IN 0..499 LOOP
		INSERT INTO t SELECT g, repeat('compressible', 200) FROM generate_series(i * 100, i * 100 + 99) g; COMMIT;
	END LOOP; END $$`)
	s.exec("SELECT pg_logical_emit_message(true, 'filler', repeat('.', 20 << 20))")
	result := s.once("--verbose").Want(0, "far larger than their WAL")
	equal(t, "calls were paired", strings.Contains(result.Stderr, paired), false)
	equal(t, "events", len(result.Events()), 50000)
}
