package listen_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// nudged runs cdc to its end while the primary tells its standbys of its open transactions, for which their new slots wait.
func (s *source) nudged(running *cdctest.Process) cdctest.Result {
	s.t.Helper()
	cdctest.Eventually(s.t, "cdc ends", func() bool {
		s.exec("SELECT pg_log_standby_snapshot()")
		return !running.Running()
	})
	return running.Wait()
}

// said is a command's output on one line, however it was wrapped.
func (s *source) said(args ...string) string {
	s.t.Helper()
	return strings.Join(strings.Fields(s.cdc.OK(args...).Stdout), " ")
}

func TestListenOnAStandby(t *testing.T) {
	primary := alone(t)
	primary.exec(keyed, "INSERT INTO t VALUES (1)")
	s := primary.standby("hot_standby_feedback=on")
	replayed := func(statements ...string) {
		primary.exec(statements...)
		dbtest.Must(t, s.server.CatchUp(primary.server))
	}
	setUp := []string{"listen", "-c", s.slot, "--dsn", s.DSN(), "--setup", "--slot", s.slot, "--publication", "p", "--mirror", "--once", "--auto-ack"}
	script := []string{"inspect", "--dsn", s.DSN(), "--sql", "--slot", s.slot, "--publication", "p", "--table", "t"}
	if s.server.Version() < 16 {
		replayed("CREATE PUBLICATION p FOR TABLE t")
		for _, args := range [][]string{setUp, script, {"listen", "--dsn", s.DSN(), "--slot", "other", "--publication", "p"}} {
			s.cdc.Run(args...).Want(2, "is a standby, and streaming there needs PostgreSQL 16")
		}
		equal(t, "slots on the standby", s.value("SELECT count(*) FROM pg_replication_slots"), "0")
		return
	}
	s.cdc.Run(setUp...).Want(2, "on the primary: CREATE PUBLICATION")
	printed := s.cdc.OK(script...).Stdout
	wantText(t, printed, "-- on the standby: SELECT pg_create_logical_replication_slot")
	replayed(printed)
	equal(t, "logical slots on the primary", primary.value("SELECT count(*) FROM pg_replication_slots WHERE slot_type = 'logical'"), "0")

	s.exec("SELECT pg_wal_replay_pause()") // else a record that the primary writes every 15 s may end the wait too soon
	first := s.cdc.Start(setUp...)
	cdctest.Eventually(t, "cdc says what it waits for", func() bool {
		return strings.Contains(first.Stderr(), "on the primary: SELECT pg_log_standby_snapshot();")
	})
	s.exec("SELECT pg_wal_replay_resume()")
	wantText(t, strings.Join(cdctest.Summaries(primary.nudged(first).Want(0).Events()), "\n"), "upsert t id=1")

	// A backlog, and an acknowledgement with no listener.
	replayed("INSERT INTO t VALUES (2)", "SELECT pg_logical_emit_message(true, 'filler', repeat('.', 1 << 20)) FROM generate_series(1, 20)", "INSERT INTO t VALUES (3)")
	pending := s.cdc.OK(s.again("--once")...)
	events := s.want(pending, "insert t id=2", "insert t id=3")
	s.wantHeld(events[0])
	s.awaitNoReader() // on a busy machine, its last sender is slow to leave
	s.cdc.Pipe(pending.Stdout, "ack").Want(0)
	s.awaitConfirmed(events[1].Position.EndLSN)
	wantText(t, s.said("status", s.slot), "confirmed to", "it is this standby's own")

	// A migration that costs a copy, through a restart of the standby.
	dbtest.Must(t, s.server.Restart())
	replayed("ALTER TABLE t ADD v float8 DEFAULT random()")
	wantText(t, strings.Join(cdctest.Summaries(primary.nudged(s.cdc.Start(s.again("--once", "--auto-ack")...)).Want(0).Events()), "\n"), "upsert t id=3", "copy-end")

	// The stream goes on through a promotion, and the next run does not take the new timeline for a fork.
	listener := s.follow("--auto-ack")
	replayed("DELETE FROM t WHERE id = 1")
	wantEvents(t, listener.Events(1), "delete t id=1")
	dbtest.Must(t, s.server.Promote())
	s.exec("DELETE FROM t WHERE id = 2")
	wantEvents(t, listener.Events(1), "delete t id=2")
	s.want(listener.Stop())
	dbtest.Must(t, s.server.Restart())
	s.exec("DELETE FROM t WHERE id = 3")
	s.want(s.once(), "delete t id=3")
}

func TestAStandbysSlotThatThePrimaryOutrunsIsLostContinuity(t *testing.T) {
	primary := alone(t)
	primary.exec(keyed, "CREATE PUBLICATION p FOR TABLE t")
	s := primary.standby()
	s.dsn = s.DSN()
	if s.server.Version() < 16 {
		s.cdc.Run(s.first("--setup", "--once")...).Want(2, "needs PostgreSQL 16")
		return
	}
	primary.nudged(s.cdc.Start(s.first("--setup", "--once")...)).Want(0, "hot_standby_feedback is off")

	primary.exec("INSERT INTO t VALUES (1)", "CREATE TABLE gone ()", "DROP TABLE gone")
	cdctest.Eventually(t, "the slot is invalidated", func() bool {
		primary.exec("VACUUM pg_class", "SELECT pg_switch_wal()")
		return s.value("SELECT "+s.ofSlot("conflicting")) == "t"
	})
	s.once().Want(4, "was invalidated")
	s.cdc.OK("drop", "-c", s.slot, "--yes")
	equal(t, "slots on the standby", s.value("SELECT count(*) FROM pg_replication_slots"), "0")
}

func TestSetUpMakesAFailoverSlotWhereThatIsSafe(t *testing.T) {
	old := alone(t)
	old.exec(keyed)
	s := old.standby("hot_standby_feedback=on", "wal_receiver_status_interval=1")
	physical := old.value("SELECT slot_name FROM pg_replication_slots")
	script := func() string {
		return old.cdc.OK("inspect", "--dsn", old.DSN(), "--sql", "--slot", "x", "--publication", "x", "--table", "t").Stdout
	}
	setUp := func(name, dsn string) cdctest.Result {
		return old.cdc.OK("listen", "-c", name, "--slot", name, "--dsn", dsn, "--setup", "--snapshot", "--once")
	}
	inspect := func(server *source, slot string) string {
		return old.said("inspect", "--dsn", server.DSN(), "--slot", slot)
	}

	// With no standby listed, a failover slot could run ahead of them.
	setUp("plain", old.DSN())
	cdctest.WantNone(t, script(), "failover")
	if old.server.Version() < 17 {
		wantText(t, inspect(old, "plain"), "plain would not survive a failover", "only from version 17")
		wantText(t, old.said("status", "plain"), "would not survive a failover", "only from version 17")
		wantText(t, old.said("status", "plain", "--format", "json"), `"Survives":false`)
		return
	}
	wantText(t, old.said("status", "plain"), "would not survive a failover: it is not a failover slot")

	old.exec("ALTER SYSTEM SET synchronized_standby_slots = '"+physical+"'", "SELECT pg_reload_conf()")
	old.await("the setting holds", "current_setting('synchronized_standby_slots') <> ''")
	old.await("the standby is connected", "(SELECT active FROM pg_replication_slots WHERE slot_type = 'physical')")
	wantText(t, script(), "failover => true")
	setUp(old.slot, strings.Replace(old.DSN(), old.Addr, old.Addr+","+s.Addr, 1))
	wantText(t, old.said("status", old.slot), "would not survive a failover: no standby")
	s.exec("ALTER SYSTEM SET sync_replication_slots = on", "SELECT pg_reload_conf()")
	cdctest.Eventually(t, "the standby's copy is ready", func() bool {
		old.exec("SELECT pg_current_xact_id()", "SELECT pg_log_standby_snapshot()")
		old.once().Want(0)
		return strings.Contains(s.cdc.Run("inspect", "--dsn", s.DSN(), "--format", "json").Stdout, `"Survives":true`)
	})
	cdctest.Eventually(t, "the primary knows of it", func() bool {
		return strings.Contains(old.said("status", old.slot), "the slot would survive a failover")
	})
	wantText(t, inspect(old, old.slot), old.slot+" would survive a failover")
	cdctest.WantNone(t, inspect(s, old.slot), "pg_drop_replication_slot")
	s.cdc.Run("listen", "-c", "other", "--dsn", s.DSN(), "--slot", old.slot, "--publication", "cdc_"+old.slot).Want(2, "can be read only after a promotion")

	// A standby that goes away is named, and the stream goes on when it is back.
	listener := old.follow("--auto-ack")
	dbtest.Must(t, s.server.Stop())
	old.exec("INSERT INTO t VALUES (1)")
	away := "the standby of physical slot " + physical + " is not connected"
	cdctest.Eventually(t, "listen names the standby", func() bool { return strings.Contains(listener.Stderr(), away) })
	wantText(t, inspect(old, old.slot), "is held up: "+away)
	wantText(t, old.said("status", old.slot), "held up "+away)
	wantText(t, old.said("status", old.slot, "--format", "json"), `"HeldUpBy":["`+physical+`"]`)
	cdctest.WantNone(t, script(), "failover => true")
	late := setUp("late", old.DSN()).Want(0, "will not survive a failover", away)
	dbtest.Must(t, s.server.Start())
	wantEvents(t, listener.Events(1), "insert t id=1")

	psql, err := dbtest.PostgresProgram("psql")
	dbtest.Must(t, err)
	old.cdc.Shell(fmt.Sprintf("%s -X -d 'host=127.0.0.1 port=%d user=postgres dbname=%s replication=database' -c '%s'",
		psql, old.server.Port, old.Name, regexp.MustCompile("ALTER_REPLICATION_SLOT.*").FindString(late.Stderr))).Want(0)
	equal(t, "after the hint, failover", old.value("SELECT failover FROM pg_replication_slots WHERE slot_name = 'late'"), "t")

	// The promoted standby has its old primary's list, which names a slot that it lacks.
	s.exec("ALTER SYSTEM SET synchronized_standby_slots = '"+physical+"'", "SELECT pg_reload_conf()")
	dbtest.Must(t, old.server.Crash())
	dbtest.Must(t, s.server.Promote())
	s.exec("INSERT INTO t VALUES (2)")
	cdctest.Eventually(t, "listen names the missing slot", func() bool { return strings.Contains(listener.Stderr(), "which is no valid physical slot") })
	s.exec(regexp.MustCompile("ALTER SYSTEM SET synchronized_standby_slots = ''").FindString(listener.Stderr()), "SELECT pg_reload_conf()")
	wantEvents(t, listener.Events(1), "insert t id=2")
	s.want(listener.Stop())
	s.once().Want(0, "synchronized_standby_slots is empty")
}
