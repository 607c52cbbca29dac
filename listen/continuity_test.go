package listen_test

import (
	"regexp"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

var positions = regexp.MustCompile(`[0-9A-F]+/[0-9A-F]+.* [0-9A-F]+/[0-9A-F]+`)

// lost checks that a run exits 4 with both positions after these events, and that the next does too.
func (s *source) lost(why string, summaries ...string) cdctest.Result {
	s.t.Helper()
	result := s.once().Want(4, why, "--resync", "--accept-gap")
	wantEvents(s.t, result.Events(), summaries...)
	equal(s.t, "both positions are in "+result.Stderr, positions.MatchString(result.Stderr), true)
	wantEvents(s.t, s.once().Want(4, why).Events())
	return result
}

// recovers checks both ways past exit 4, the second on a copy of the capture. waiting is what the slot can still serve.
func (s *source) recovers(waiting ...string) {
	s.t.Helper()
	s.cdc.Shell(`cp -R "$CDC_DIR" lost`).Want(0)
	s.reset("--accept-gap")
	s.want(s.once(), waiting...)
	s.exec("INSERT INTO t VALUES (1001)")
	s.want(s.once(), "insert t id=1001")

	s.cdc.Shell(`rm -r "$CDC_DIR"; mv lost "$CDC_DIR"`).Want(0)
	s.reset("--resync")
	events := s.once("--allow", "truncate").Want(0).Events()
	wantEvents(s.t, events[:1], "truncate t")
	s.wantRebuilt(events, "t", "id")
	s.exec("INSERT INTO t VALUES (1002)")
	s.want(s.once(), "insert t id=1002")
}

func (s *source) invalidateSlot() {
	s.t.Helper()
	cdctest.Eventually(s.t, "the slot is lost", func() bool {
		s.exec("SELECT pg_logical_emit_message(true, 'filler', '')", "SELECT pg_switch_wal()", "CHECKPOINT")
		return s.value("SELECT "+s.ofSlot("wal_status")) == "lost"
	})
}

// at returns the same capture with its database on another server.
func (s *source) at(server *dbtest.Postgres, err error) *source {
	s.t.Helper()
	dbtest.Must(s.t, err)
	s.t.Cleanup(server.Close)
	moved := *s
	moved.server = server
	moved.Database, err = server.Open(s.Name)
	dbtest.Must(s.t, err)
	return &moved
}

func (s *source) standby(settings ...string) *source {
	s.t.Helper()
	return s.at(s.server.StartStandby(settings...))
}

// behindProxy gives the source an address that can move to another server.
func (s *source) behindProxy() *dbtest.Proxy {
	proxy := dbtest.NewProxy(s.t, s.Addr)
	s.dsn = s.Via(proxy).DSN()
	return proxy
}

func TestARecreatedSlotIsLostContinuity(t *testing.T) {
	s := shared(t, keyed)
	s.start()
	s.exec("INSERT INTO t VALUES (0)")
	s.cdc.OK(s.again("--once")...)
	s.dropSlot()
	s.exec("INSERT INTO t VALUES (1)")
	s.runHints(s.lost("is gone", "insert t id=0"))
	s.exec("INSERT INTO t VALUES (2)")
	s.lost("is ahead")
	s.recovers("insert t id=2")
}

func TestAnAdvancedSlotIsLostContinuity(t *testing.T) {
	s := shared(t, keyed)
	s.start()
	s.awaitNoReader()
	s.exec("INSERT INTO t VALUES (1)", "SELECT pg_replication_slot_advance('"+s.slot+"', pg_current_wal_flush_lsn())", "INSERT INTO t VALUES (2)")
	s.lost("is ahead")
	s.recovers("insert t id=2")
}

func TestAnInvalidatedSlotIsLostContinuity(t *testing.T) {
	s := alone(t, "max_slot_wal_keep_size=1MB")
	s.exec(keyed)
	s.start()
	s.exec("INSERT INTO t VALUES (1)")
	s.invalidateSlot()
	s.runHints(s.lost("was invalidated"))
	s.exec("INSERT INTO t VALUES (2)")
	s.lost("is ahead")
	s.recovers("insert t id=2")
}

func TestAResyncWithoutTruncateWarnsOfDeletedRowsAndKeepsWhatIsPending(t *testing.T) {
	s := shared(t, keyed)
	s.start()
	s.exec("INSERT INTO t VALUES (1)")
	s.cdc.OK(s.again("--once")...)
	s.exec("UPDATE t SET id = 2")
	s.reset("--resync")
	s.want(s.once().Want(0, "deleted in the gap remain"), "insert t id=1", "upsert t id=2")
}

func TestAnotherClusterIsLostContinuity(t *testing.T) {
	s := shared(t, keyed)
	proxy := s.behindProxy()
	s.start()
	stranger := dbtest.NewPostgres(t)
	stranger.Admin.Exec(t, "CREATE DATABASE "+s.Name)
	s = s.at(stranger, nil)
	s.exec(keyed)
	s.publish()
	s.exec("INSERT INTO t VALUES (2)")
	proxy.Redirect(stranger.Addr())
	before := s.confirmed()
	wantEvents(t, s.once().Want(4, "another server answers").Events())
	equal(t, "its slot", s.confirmed(), before)
	s.recovers("insert t id=2")
}

const filler = "SELECT pg_logical_emit_message(true, 'filler', repeat('x', 200000))"

func TestARestoredServerIsLostContinuityAndItsSlotIsNotMoved(t *testing.T) {
	s := alone(t)
	s.exec(keyed)
	s.start()
	dbtest.Must(t, s.server.SaveCopy())
	s.exec(filler, "INSERT INTO t VALUES (1)")
	receipt := s.cdc.OK(s.again("--once")...).Batches()[0].Receipt
	dbtest.Must(t, s.server.RestoreCopy())
	wantEvents(t, s.cdc.Run(s.again("--once")...).Want(4, "WAL ends earlier").Events(), "insert t id=1")

	// The WAL passes the journal's position again, with other changes in it.
	s.exec("INSERT INTO t VALUES (2)", filler, filler)
	before := s.confirmed()
	s.cdc.Run("ack", receipt).Want(0, "the slot was not moved", "restored")
	s.lost("was restored")
	equal(t, "the slot", s.confirmed(), before)
	s.recovers("insert t id=2")
}

func TestARestoredServerWithChangesWhereTheJournalSawNoneIsLostContinuity(t *testing.T) {
	s := alone(t)
	s.exec(keyed)
	s.start()
	s.exec("INSERT INTO t VALUES (1)")
	s.want(s.once(), "insert t id=1")
	dbtest.Must(t, s.server.SaveCopy())
	s.exec(filler)
	s.want(s.once())
	dbtest.Must(t, s.server.RestoreCopy())
	s.exec("INSERT INTO t VALUES (2)", filler, filler)
	s.lost("that the journal never saw")
}

func TestAServerRestoredToBeforeTheSnapshotIsLostContinuity(t *testing.T) {
	s := alone(t)
	s.exec(keyed)
	s.publish()
	dbtest.Must(t, s.server.SaveCopy())
	s.exec(filler, "INSERT INTO t VALUES (1)")
	s.want(s.cdc.Run(s.first("--once", "--auto-ack", "--snapshot")...), "upsert t id=1")
	dbtest.Must(t, s.server.RestoreCopy())
	s.exec("INSERT INTO t VALUES (2)", filler, filler)
	s.lost("was restored")
}

func TestASlotThatFellBackInACrashRepeatsNothing(t *testing.T) {
	s := alone(t)
	s.exec(keyed)
	s.publish()
	s.exec("INSERT INTO t VALUES (0)")
	s.want(s.cdc.Run(s.first("--once", "--auto-ack", "--snapshot")...), "upsert t id=0")
	for _, id := range []string{"1", "2"} {
		dbtest.Must(t, s.server.Crash())
		dbtest.Must(t, s.server.Start())
		s.exec("INSERT INTO t VALUES (" + id + ")")
		s.want(s.once(), "insert t id="+id)
	}
}

func TestAnAckDuringTheProofOfTheServersPastIsNoRestore(t *testing.T) {
	s := alone(t)
	s.exec(keyed)
	proxy := s.behindProxy()
	s.start()
	s.exec("INSERT INTO t VALUES (1)")
	last := s.want(s.cdc.Run(s.again("--once")...), "insert t id=1")[0]
	dbtest.Must(t, s.server.Restart())

	listener := s.startStalledAt(proxy, "START_REPLICATION", s.again("--once"))
	s.exec("SELECT pg_replication_slot_advance('" + s.slot + "', '" + last.Position.EndLSN + "')") // as cdc ack does, which the proxy would hold up
	proxy.Resume()
	s.want(listener.Wait(), "insert t id=1")
}

func TestATimelineThatForkedBeforeTheJournalIsLostContinuity(t *testing.T) {
	old := alone(t)
	old.exec(keyed)
	proxy := old.behindProxy()
	old.start()
	dbtest.Must(t, old.server.Stop())
	s := old.at(old.server.StartSuccessor())
	dbtest.Must(t, old.server.Start())
	old.exec("INSERT INTO t VALUES (1)")
	old.want(old.once(), "insert t id=1")
	s.exec("INSERT INTO t VALUES (2)", filler)
	proxy.Redirect(s.Addr)
	s.lost("forked")
	s.recovers("insert t id=2")
}

func TestAFailoverThatKeptTheSlotJustReconnectsToTheNextHost(t *testing.T) {
	old := alone(t)
	old.exec(keyed)
	second := dbtest.NewProxy(t, old.standby().Addr)
	old.dsn = strings.Replace(old.dsn, old.Addr, second.Addr()+","+old.Addr, 1)
	old.start() // the first host is a standby
	listener := old.follow("--auto-ack")
	old.exec("INSERT INTO t VALUES (1)")
	wantEvents(t, listener.Events(1), "insert t id=1")

	dbtest.Must(t, old.server.Stop())
	s := old.at(old.server.StartSuccessor())
	s.exec("INSERT INTO t VALUES (2)")
	second.Redirect(s.Addr)
	wantEvents(t, listener.Events(1), "insert t id=2")
	s.want(listener.Stop())

	// The old primary comes back, on a timeline that the journal has left.
	dbtest.Must(t, s.server.Stop())
	dbtest.Must(t, old.server.Start())
	old.exec(filler)
	old.lost("does not descend")
}

func TestAFailoverWithoutTheSlotIsLostContinuity(t *testing.T) {
	old := alone(t)
	old.exec(keyed)
	proxy := old.behindProxy()
	old.start()
	s := old.standby()
	s.cdc.Run(old.again("--dsn", s.DSN())...).Want(2, "is a standby")
	listener := old.follow("--auto-ack")
	old.exec("INSERT INTO t VALUES (1)")
	wantEvents(t, listener.Events(1), "insert t id=1")
	dbtest.Must(t, old.server.Stop())
	proxy.Redirect(s.Addr)
	cdctest.Eventually(t, "the listener waits for the promotion", func() bool { return strings.Contains(listener.Stderr(), "is a standby") })
	dbtest.Must(t, s.server.Promote())
	s.runHints(listener.Wait().Want(4, "is gone"))
	s.exec("INSERT INTO t VALUES (2)")
	s.lost("is ahead")
	s.recovers("insert t id=2")
}

func TestASynchronisedFailoverSlotCarriesOn(t *testing.T) {
	old := shared(t)
	old.needs(17, "a failover slot")
	old = on(t, dbtest.NewPostgres(t), keyed, "CREATE PUBLICATION p FOR TABLE t")
	s := old.standby("hot_standby_feedback=on", "sync_replication_slots=on")
	physical := old.value("SELECT slot_name FROM pg_replication_slots")
	old.exec("ALTER SYSTEM SET synchronized_standby_slots = '"+physical+"'", "SELECT pg_reload_conf()",
		"SELECT pg_create_logical_replication_slot('"+old.slot+"', 'pgoutput', failover => true)")
	old.dsn = strings.Replace(old.dsn, old.Addr, old.Addr+","+s.Addr, 1)
	listener := old.cdc.Start(old.first("--auto-ack")...)
	cdctest.Eventually(t, "the standby has the slot", func() bool {
		old.exec("SELECT pg_current_xact_id()", "SELECT pg_log_standby_snapshot()")
		return s.value("SELECT "+s.ofSlot("synced AND NOT temporary")) == "t"
	})
	old.exec("INSERT INTO t VALUES (1)")
	wantEvents(t, listener.Events(1), "insert t id=1")
	wantText(t, old.peek("--summary").Want(0).Stdout, "Slot "+old.slot)

	dbtest.Must(t, old.server.Crash())
	dbtest.Must(t, s.server.Promote())
	s.exec("INSERT INTO t VALUES (2)")
	wantEvents(t, listener.Events(1), "insert t id=2")
	s.want(listener.Stop())
}
