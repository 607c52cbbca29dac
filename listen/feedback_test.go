package listen_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestTheSlotIsConfirmedOnlyAsFarAsIsAcknowledged(t *testing.T) {
	s := shared(t, keyed)
	s.start()
	listener := s.follow()
	s.exec("INSERT INTO t VALUES (1)")
	first := listener.Batch()
	s.exec("INSERT INTO t VALUES (2)")
	second := listener.Batch()
	s.awaitStatusAfter(second.Events[0])
	s.wantHeld(first.Events[0])

	s.cdc.OK("ack", first.Receipt)
	s.awaitConfirmed(first.Events[0].Position.EndLSN)
	listener.Stop().Want(0)
	s.wantHeld(second.Events[0])

	// So a lost journal loses no change, and the change keeps its id.
	dbtest.Must(t, os.RemoveAll(s.cdc.Dir))
	equal(t, "EventId", s.want(s.cdc.Run(s.first("--once")...), "insert t id=2")[0].EventID, second.Events[0].EventID)
}

// awaitStatusAfter waits until the listener has told the server that it has received the event.
func (s *source) awaitStatusAfter(event cdctest.Event) {
	s.t.Helper()
	s.await("the listener has reported", "EXISTS (SELECT FROM pg_stat_replication WHERE write_lsn >= '"+event.Position.EndLSN+"' AND pid = "+s.ofSlot("active_pid")+")")
}

func TestJournalFeedbackConfirmsWhatIsStored(t *testing.T) {
	s := shared(t, keyed)
	s.start("--feedback", "journal")
	listener := s.follow()
	s.exec("INSERT INTO t VALUES (1)")
	s.awaitConfirmed(listener.Events(1)[0].Position.EndLSN)
	listener.Kill()
	s.want(s.once(), "insert t id=1")
}

func TestAckMovesASlotThatNobodyReads(t *testing.T) {
	s := shared(t, keyed)
	s.start()
	s.exec("INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (2)")
	batches := s.cdc.OK(s.again("--once", "--batch-events", "1")...).Batches()
	s.wantHeld(batches[0].Events[0])
	equal(t, "standard error", s.cdc.OK("ack", batches[0].Receipt).Stderr, "")
	s.awaitConfirmed(batches[0].Events[0].Position.EndLSN)
	s.wantHeld(batches[1].Events[0])
	s.want(s.once(), "insert t id=2")
}

// Advancing the slot would fail this on an old minor release, such as the one of scripts/test --all.
func TestMovingTheSlotKeepsTheCatalogThatAnOpenTransactionNeeds(t *testing.T) {
	s := alone(t)
	s.exec(keyed, "CREATE TABLE other (id int PRIMARY KEY)")
	s.start()
	granter, writer := s.Session(t), s.Session(t)
	granter("BEGIN", "SELECT pg_current_xact_id()")
	writer("BEGIN", "INSERT INTO t VALUES (42)")
	granter("GRANT SELECT ON t TO PUBLIC", "COMMIT")
	for id := range 3 {
		s.exec("CHECKPOINT", fmt.Sprintf("INSERT INTO other VALUES (%d)", id))
		batch := s.cdc.OK(s.again("--once")...).Batches()[0]
		equal(t, "standard error", s.cdc.OK("ack", batch.Receipt).Stderr, "")
		s.awaitConfirmed(batch.Events[0].Position.EndLSN)
	}
	writer("COMMIT")
	s.exec("VACUUM pg_class")
	s.want(s.once(), "insert t id=42")
}

func TestRunsFromCronFreeTheWAL(t *testing.T) {
	s := alone(t)
	s.exec(keyed)
	s.start()
	s.exec("INSERT INTO t VALUES (0)")
	written := s.walEnd()
	for id := 1; id <= 4; id++ {
		s.exec("CHECKPOINT", fmt.Sprintf("INSERT INTO t VALUES (%d)", id))
		s.cdc.OK("ack", s.cdc.OK(s.again("--once")...).Batches()[0].Receipt)
	}
	equal(t, "the slot has let go of the first write", s.value("SELECT "+s.ofSlot("restart_lsn >= '"+written+"'")), "t")
}

func TestAckWithoutTheServerLeavesTheSlotToTheNextRun(t *testing.T) {
	s := alone(t)
	s.exec(keyed)
	s.start()
	s.exec("INSERT INTO t VALUES (1)")
	batch := s.cdc.OK(s.again("--once")...).Batches()[0]
	dbtest.Must(t, s.server.Stop())
	s.cdc.Run("ack", batch.Receipt).Want(0, "the slot was not moved")
	dbtest.Must(t, s.server.Start())
	s.want(s.once())
	s.awaitConfirmed(batch.Events[0].Position.EndLSN)
}

func TestAnIdleSlotFollowsTheWAL(t *testing.T) {
	s := alone(t)
	s.exec("CREATE TABLE t (id int)", "CREATE TABLE noisy (v text)", "CREATE PUBLICATION p FOR TABLE t")
	s.start()
	s.exec("INSERT INTO noisy SELECT repeat('z', 500) FROM generate_series(1, 100000)")
	end := s.walEnd()
	s.want(s.once())
	s.awaitConfirmed(end)
	if lag := *s.cdc.Status(s.slot).Source.LagBytes; lag > 1<<20 {
		t.Fatalf("LagBytes is %d", lag)
	}
	listener := s.follow()
	s.exec("INSERT INTO noisy VALUES ('z')")
	s.awaitConfirmed(s.walEnd())
	s.want(listener.Stop())
	s.want(s.once())
}

func TestResumingBetweenAdjacentCommitsLosesAndRepeatsNothing(t *testing.T) {
	s := alone(t, "autovacuum=off")
	s.exec(keyed)
	s.start()
	session := s.Session(t)
	for _, feedbackFirst := range []bool{false, true} {
		listener := s.follow()
		session("BEGIN", "INSERT INTO t VALUES (1)")
		s.exec("INSERT INTO t VALUES (2)")
		line := listener.Line() + "\n"
		batches, err := cdctest.ParseLines[cdctest.Batch](line)
		dbtest.Must(t, err)
		if wantEvents(t, batches[0].Events, "insert t id=2"); feedbackFirst {
			s.cdc.OK("ack", batches[0].Receipt)
			s.awaitConfirmed(batches[0].Events[0].Position.EndLSN)
		}
		listener.Kill()
		session("COMMIT")
		if result := s.once(); feedbackFirst {
			s.want(result, "insert t id=1")
		} else {
			s.want(result, "insert t id=2", "insert t id=1")
			equal(t, "the batch comes back byte for byte", strings.HasPrefix(result.Stdout, line), true)
		}
		s.exec("DELETE FROM t")
		s.once().Want(0)
	}
}

func TestAStalledConsumerCausesNoTimeOutAndNoSecondDecoding(t *testing.T) {
	const rows = 300_000
	s := alone(t, "wal_sender_timeout=4s", "autovacuum=off")
	s.exec("CREATE TABLE t (id int PRIMARY KEY, v text)")
	s.start()
	listener := s.follow("--allow", "large-transactions", "--max-backlog", "1MiB", "--auto-ack")
	s.exec("INSERT INTO t SELECT g, repeat('w', 200) FROM generate_series(1, 300000) g")
	s.awaitState("paused")
	decoded := "SELECT total_bytes FROM pg_stat_replication_slots WHERE slot_name = '" + s.slot + "'"
	s.awaitNoReader() // so there is no sender that could time out
	s.await("the server has counted what it decoded", "("+decoded+") > 0")
	once := s.value(decoded)
	events := listener.Events(rows)
	s.awaitConfirmed(events[rows-1].Position.EndLSN)
	s.await("one idle stream has outlasted the time-out twice", "EXISTS (SELECT FROM pg_stat_replication WHERE reply_time > backend_start + interval '8s')")
	s.want(listener.Stop())
	s.wantRebuilt(events, "t", "id")
	equal(t, "events", len(events), rows)
	equal(t, "the server timed out", strings.Contains(s.server.Log(), "replication timeout"), false)
	equal(t, "decoded only once", s.value("SELECT ("+decoded+") < 1.5 * "+once), "t")
}

func TestTheServerShutsDownWhileBatchesArePending(t *testing.T) {
	s := alone(t, "wal_sender_timeout=0")
	s.exec("CREATE TABLE t (id int, v text)", "CREATE TABLE noisy (v text)", "CREATE PUBLICATION p FOR TABLE t")
	s.start()
	listener := s.follow("--max-backlog", "1MiB")
	s.exec("INSERT INTO t VALUES (1)", "INSERT INTO noisy VALUES ('x')")
	pending := listener.Events(1)[0]
	dbtest.Must(t, s.server.Stop())
	s.awaitState("reconnecting")
	dbtest.Must(t, s.server.Start())

	s.exec("INSERT INTO t VALUES (2, repeat('x', 2000000))", "INSERT INTO noisy VALUES ('x')")
	s.awaitState("paused")
	dbtest.Must(t, s.server.Restart())
	listener.Kill()
	s.wantHeld(pending)
	events := s.once().Want(0).Events()
	equal(t, "events", len(events), 2)
	equal(t, "first event", events[0].EventID, pending.EventID)
}

func TestASilentConnectionIsGivenUpAndMadeAgain(t *testing.T) {
	s := shared(t, keyed)
	proxy := dbtest.NewProxy(t, s.Addr)
	s.dsn = s.Via(proxy).DSN()
	s.start()
	listener := s.follow()
	proxy.Stall()
	once := s.cdc.Start(s.first("-c", "other", "--once")...)
	s.exec("INSERT INTO t VALUES (1)")
	s.awaitState("reconnecting")
	equal(t, "output", once.Wait().Want(1, "gave up").Stdout, "")
	proxy.Resume()
	wantEvents(t, listener.Events(1), "insert t id=1")
}

func TestASlotInUseIsWaitedFor(t *testing.T) {
	s := shared(t, keyed)
	s.start()
	holder := s.follow()
	waiter := s.cdc.Start(s.first("-c", "other")...)
	cdctest.Eventually(t, "the second listener says why it waits", func() bool { return strings.Contains(waiter.Stderr(), "is in use") })
	holder.Kill()
	s.exec("INSERT INTO t VALUES (1)")
	wantEvents(t, waiter.Events(1), "insert t id=1")
}

func TestOnceEndsBesideAnOpenTransactionAndSeesAsynchronousCommits(t *testing.T) {
	s := alone(t, "synchronous_commit=off")
	s.exec(keyed)
	s.start()
	session := s.Session(t)
	session("BEGIN", "INSERT INTO t SELECT generate_series(100, 5000)")
	s.exec("INSERT INTO t VALUES (1)")
	s.want(s.once(), "insert t id=1")
	session("INSERT INTO t SELECT generate_series(5001, 9000)")
	s.want(s.once())
	session("COMMIT")
	equal(t, "events", len(s.once().Want(0).Events()), 8901)
}
