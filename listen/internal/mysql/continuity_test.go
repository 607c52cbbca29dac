package mysql_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func (f *fixture) insert(ids ...int) (events []string) {
	f.t.Helper()
	for _, id := range ids {
		f.exec(fmt.Sprintf("INSERT INTO t VALUES (%d, 'a')", id))
		events = append(events, fmt.Sprintf("insert t id=%d v=a", id))
	}
	return events
}

func TestRotationRestartPurgeAndReset(t *testing.T) {
	onEachEngine(t, func(t *testing.T, engine dbtest.Engine) {
		f := newFixture(t, dbtest.NewBinlog(t, engine), simpleTable)
		p := f.start("--allow", "truncate")
		f.exec("FLUSH BINARY LOGS")
		want := f.insert(1)
		dbtest.Must(t, f.server.Restart())
		want = append(want, f.insert(2)...)
		same(t, p.Events(2), want...)
		p.Stop()
		f.once()

		// All that is purged has been read, the last transaction too.
		dbtest.Must(t, f.server.PurgeLog())
		f.expect(f.insert(3)...)

		f.insert(4)
		dbtest.Must(t, f.server.PurgeLog())
		want = f.insert(5)
		f.run().Want(4, "has purged", "--resync")
		f.cdc.OK("reset", "-c", "c", "--accept-gap")
		before := f.once()
		same(t, before, want...)

		dbtest.Must(t, f.server.ResetLog())
		f.run().Want(4, "lacks transactions")
		f.exec("DELETE FROM t")
		f.insert(11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25)
		f.run().Want(4, "the binary log was reset")

		dbtest.Must(t, f.server.ResetLog())
		f.exec("DELETE FROM t WHERE id > 11")
		f.cdc.OK("reset", "-c", "c", "--resync")
		f.expect("truncate t", "upsert t id=11 v=a")
		f.insert(30)
		if after := f.once(); sequenceOf(t, after[0]) <= sequenceOf(t, before[0]) {
			t.Errorf("the position has gone back from %v to %v", before[0].Position, after[0].Position)
		}
	})
}

func sequenceOf(t *testing.T, event cdctest.Event) uint64 {
	var high, low uint64
	_, err := fmt.Sscanf(event.Position.CommitLSN, "%X/%X", &high, &low)
	dbtest.Must(t, err)
	return high<<32 | low
}

func TestAFailoverToAReplica(t *testing.T) {
	onEachEngine(t, func(t *testing.T, engine dbtest.Engine) {
		primary, replica := dbtest.NewBinlog(t, engine), dbtest.NewBinlog(t, engine)
		dbtest.Must(t, replica.Follow(primary))
		f := newFixture(t, primary, simpleTable)
		onReplica, err := f.db.On(replica)
		dbtest.Must(t, err)
		f.expect()
		f.cdc.OK("listen", "--dsn", f.dsn, "-c", "twin", "--once")
		f.expect(f.insert(1)...)
		dbtest.Must(t, replica.AwaitReplication(primary))

		replica.Admin.Exec(t, "STOP REPLICA")
		f.expect(f.insert(2)...)
		f.dsn = onReplica.DSN()
		f.run().Want(4, "lacks transactions")

		want := f.insert(3)
		replica.Admin.Exec(t, "START REPLICA")
		dbtest.Must(t, replica.AwaitReplication(primary))
		fromPrimary := f.cdc.OK("listen", "-c", "twin", "--once").Events()
		dbtest.Must(t, primary.Crash())
		dbtest.Must(t, replica.Promote())
		f.db = onReplica
		want = append(want, f.insert(4)...)
		events := f.once()
		if same(t, events, want...); events[0].EventID != fromPrimary[2].EventID || events[1].SourceID != fromPrimary[0].SourceID {
			t.Errorf("the replica gives %#v, and the primary %#v", events[0], fromPrimary[2])
		}
		f.expect(f.insert(5)...)
	})
}

func TestAFailoverAfterACommitThatMariaDBsReplicaDatesASecondEarlier(t *testing.T) {
	t.Parallel()
	primary, replica := dbtest.NewBinlog(t, dbtest.MariaDB), dbtest.NewBinlog(t, dbtest.MariaDB)
	dbtest.Must(t, replica.Follow(primary))
	f := newFixture(t, primary, simpleTable)
	onReplica, err := f.db.On(replica)
	dbtest.Must(t, err)
	f.expect()
	session := f.db.Session(t)
	for _, statement := range []string{"SET timestamp = 1800000000", "BEGIN", "INSERT INTO t VALUES (1, 'a')", "SET timestamp = 1800000001", "COMMIT"} {
		session(statement)
	}
	if events := f.once(); len(events) != 1 {
		t.Fatalf("got %d events", len(events))
	}
	dbtest.Must(t, replica.AwaitReplication(primary))
	dbtest.Must(t, primary.Crash())
	dbtest.Must(t, replica.Promote())
	f.db, f.dsn = onReplica, onReplica.DSN()
	f.expect(f.insert(2)...)
}

func TestAPositionOfManyServersIsKept(t *testing.T) {
	onEachEngine(t, func(t *testing.T, engine dbtest.Engine) {
		f := newFixture(t, dbtest.NewBinlog(t, engine), simpleTable)
		f.expect()
		session := f.db.Session(t)
		for round := range 2 {
			for i := range 40 {
				session(fmt.Sprintf(f.either("SET gtid_domain_id = 10000%02d", "SET gtid_next = '00000000-0000-0000-0000-0000000000%02d:1'"), 40*round+i),
					fmt.Sprintf("INSERT INTO t VALUES (%d, 'a')", 100+40*round+i))
			}
			if events := f.once(); len(events) != 40 {
				t.Fatalf("%d events", len(events))
			}
			f.expect(f.insert(round)...)
		}
	})
}

func TestAResetUnderARunningCaptureIsNotMissed(t *testing.T) {
	onEachEngine(t, func(t *testing.T, engine dbtest.Engine) {
		f := newFixture(t, dbtest.NewBinlog(t, engine), simpleTable)
		p := f.start()
		same(t, p.Events(len(f.insert(1))), "insert t id=1 v=a")
		dbtest.Must(t, f.server.ResetLog())
		for id := 2; id < 40; id++ {
			f.insert(id)
		}
		if stopped := p.Wait().Want(4, "was reset"); stopped.Stdout != "" {
			t.Error(stopped)
		}
	})
}

func TestAPasswordWorksWithAndWithoutTLS(t *testing.T) {
	onSharedServers(t, simpleTable, func(t *testing.T, f *fixture) {
		user := "with_password_" + f.db.Name
		f.exec("CREATE USER "+user+" IDENTIFIED BY 'secret'", "GRANT SELECT, REPLICATION SLAVE ON *.* TO "+user)
		f.dsn = f.db.DSNFor(user, "secret") + "?ssl-mode=DISABLED"
		f.expect()
		f.dsn, f.cdc.Env = f.db.DSNFor(user, ""), append(f.cdc.Env, "MYSQL_PWD=secret")
		f.expect(f.insert(1)...)
	})
}

func TestADamagedJournalIsFilledAgainFromTheLog(t *testing.T) {
	onSharedServers(t, simpleTable, func(t *testing.T, f *fixture) {
		f.insert(1)
		f.expect()
		want := f.insert(2, 3)
		lost := f.cdc.OK("listen", "-c", "c", "--once").Events()
		segments, err := filepath.Glob(filepath.Join(f.cdc.Dir, "c", "log", "*.seg"))
		dbtest.Must(t, err)
		dbtest.Must(t, os.Truncate(segments[0], 20))
		f.run().Want(4, "the journal is damaged")
		f.cdc.OK("reset", "-c", "c", "--accept-gap", "--yes")
		events := f.once()
		if same(t, events, want...); events[1].EventID != lost[1].EventID {
			t.Errorf("event %s is now %s", lost[1].EventID, events[1].EventID)
		}
	})
}
