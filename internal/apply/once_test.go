package apply_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"cdc/internal/batchline/batchtest"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// These tests write to a table without a key, where an event that is applied twice shows.

func TestAReplayChangesNothingHoweverItIsCut(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		events := []string{
			d.Copy("upsert", "log", "v=a"), d.Copy("upsert", "log", "v=b"),
			d.Commit("insert", "log", "v=c"), d.Also("insert", "log", "v=d"), d.Also("insert", "log", "v=e"),
		}
		d.Second -= 2 // commit times are not quite in commit order
		events = append(events, d.Commit("insert", "log", "v=f"))
		for _, cut := range [][2]int{{0, 1}, {0, 3}, {1, 4}, {3, 6}, {0, 6}, {2, 3}} {
			d.apply(events[cut[0]:cut[1]]...)
		}
		d.want("SELECT v FROM log", "a", "b", "c", "d", "e", "f")
	})
}

func TestARestoredServerMayUseItsLSNsAgain(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		d.LSN = 100
		events := []string{d.Commit("insert", "log", "v=a"), d.Commit("insert", "log", "v=b"), d.Commit("insert", "log", "v=c")}
		d.LSN = 50
		events = append(events, d.Commit("insert", "log", "v=d"), d.Also("insert", "log", "v=e"), d.Commit("insert", "log", "v=f"))
		d.apply(events[:4]...)
		d.apply(events...)
		d.apply(events...)
		d.want("SELECT v FROM log", "a", "b", "c", "d", "e", "f")
	})
}

func TestStreamsThatShareANameDoNotHideEachOther(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		otherPublication, otherTable := batchtest.Source{Publication: "0000000b"}, batchtest.Source{}
		d.LSN, d.Second = 100, 100
		d.apply(d.Commit("insert", "log", "v=a"))
		d.apply(otherPublication.Commit("insert", "log", "v=b"))
		d.apply(otherTable.Commit("insert", "other", "v=c"))
		d.want("SELECT v FROM log UNION ALL SELECT v FROM other", "a", "b", "c")

		newer, older := batchtest.Source{Capture: "newer", Number: 50}, batchtest.Source{Capture: "earlier"}
		d.apply(newer.Copy("upsert", "t", "*id=1"))
		d.apply(older.Copy("upsert", "t", "*id=2"))
		d.want("SELECT id FROM t", "1", "2")
	})
}

func TestAnEventFromBeforeTheFirstIsNotTakenForAReplay(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		first, second := d.Commit("insert", "log", "v=a"), d.Commit("insert", "log", "v=b")
		d.apply(second)
		result := d.pipe(batchtest.Line("r", first)).Want(7, "older than the first event")
		d.followHint(result, "DELETE FROM")
		d.apply(first)
		d.want("SELECT v FROM log", "a", "b")
	})
}

func TestASecondCopyOfATableWithoutAKeyRepeatsNoRow(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		d.LSN = 10
		events := []string{d.Copy("upsert", "log", "v=a")}
		d.LSN = 20
		events = append(events, d.Copy("upsert", "log", "v=a"), d.Copy("upsert", "log", "v=b"))
		d.apply(events[:2]...)
		d.apply(events...)
		d.want("SELECT v FROM log", "a", "b")

		another := batchtest.Source{Capture: "another", LSN: 30}
		d.refuse(7, []string{another.Copy("upsert", "log", "v=c")}, "new copy of a table without a key")
		d.apply(another.Copy("truncate", "log"), another.Copy("upsert", "log", "v=c"))
		d.want("SELECT v FROM log", "c")

		another.LSN++
		upgraded := strings.Replace(another.Copy("upsert", "log", "v=c"), `"SourceId":"1"`, `"SourceId":"2"`, 1)
		d.refuse(7, []string{upgraded}, "new copy of a table without a key")

		// What was pending at a reset shares a batch with the new copy.
		d.apply(another.Commit("insert", "log", "v=d"))
		events = []string{another.Commit("insert", "log", "v=e"), another.Copy("upsert", "log", "v=c"), another.Copy("upsert", "log", "v=d"), another.Copy("upsert", "log", "v=e")}
		d.refuse(7, events, "to replace them")
		d.Exec(t, "DELETE FROM log", "DELETE FROM cdc_progress")
		d.apply(events...)
		d.want("SELECT v FROM log", "c", "d", "e")
	})
}

func TestATableThatWasDroppedSkipsNothing(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		truncate, insert := d.Commit("truncate", "log"), d.Commit("insert", "log", "v=a")
		d.apply(truncate)
		d.apply(insert)
		d.apply(truncate)
		d.want("SELECT v FROM log", "a")
		d.Exec(t, "DROP TABLE log")
		d.apply(insert)
		d.want("SELECT v FROM log", "a")
	})
}

func TestProcessesThatRaceApplyEachBatchOnce(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		const batches = 40
		var input strings.Builder
		for i := range batches {
			input.WriteString(batchtest.Line("r", d.Commit("insert", "log", fmt.Sprint("v=", i)), d.Also("insert", "other", "v=x")))
		}
		var racers []*cdctest.Process
		for range 3 {
			command := d.cdc.Command("apply", "--to", d.dsn, "--create")
			command.Stdin = strings.NewReader(input.String())
			racers = append(racers, d.cdc.StartCommand(command))
		}
		for _, racer := range racers {
			if result := racer.Wait().Want(0); result.Stdout != strings.Repeat("r\n", batches) {
				t.Fatal(result)
			}
		}
		d.want("SELECT count(*) FROM log UNION ALL SELECT count(*) FROM other", "40", "40")
	})
}

// follow starts apply, and returns a function that sends it a batch.
func (d *destination) follow(flags ...string) (*cdctest.Process, func(events ...string)) {
	command := d.cdc.Command(append([]string{"apply", "--to", d.dsn, "--create"}, flags...)...)
	input, err := command.StdinPipe()
	dbtest.Must(d.t, err)
	return d.cdc.StartCommand(command), func(events ...string) {
		_, err := io.WriteString(input, batchtest.Line("r", events...))
		dbtest.Must(d.t, err)
	}
}

func TestAnAcknowledgedBatchSurvivesACrashOfTheDestination(t *testing.T) {
	t.Parallel()
	// With these settings a commit is not durable unless the client asks for that.
	postgres := dbtest.NewPostgres(t, "synchronous_commit=off", "wal_writer_delay=10s")
	mariadb := dbtest.NewMySQL(t, dbtest.MariaDB, "innodb_flush_log_at_trx_commit=2")
	for db, server := range map[*dbtest.Database]interface {
		Crash() error
		Start() error
	}{postgres.Database(t): postgres, mariadb.Database(t): mariadb} {
		d := newDestination(t, db)
		process, send := d.follow()
		send(d.Commit("insert", "log", "v=a"))
		process.Line()
		dbtest.Must(t, server.Crash())
		send(d.Commit("insert", "log", "v=b"))
		dbtest.Must(t, server.Start())
		process.Line()
		d.want("SELECT v FROM log", "a", "b")
		process.Stop().Want(143, "trying again")
	}

	d := newDestination(t, mariadb.Database(t))
	d.Exec(t, "SET GLOBAL innodb_flush_log_at_trx_commit = 0")
	d.pipe("").Want(2, "innodb_flush_log_at_trx_commit = 1")
}

func TestADestinationThatStaysAwayEndsTheRun(t *testing.T) {
	t.Parallel()
	db := dbtest.PostgreSQL.Database(t)
	proxy := dbtest.NewProxy(t, db.Addr)
	d := newDestination(t, db.Via(proxy))
	process, send := d.follow("--retry-for", "200ms")
	send(d.Commit("insert", "log", "v=a"))
	process.Line()
	proxy.Close()
	send(d.Commit("insert", "log", "v=b"))
	if result := process.Wait().Want(7, "--retry-for"); result.Stdout != "" {
		t.Fatal(result)
	}
}

func TestABinaryLogThatIsNotSyncedDoesNotCountAsDurable(t *testing.T) {
	t.Parallel()
	d := newDestination(t, dbtest.NewMySQL(t, dbtest.MariaDB, "log_bin=binlog", "server_id=1", "sync_binlog=0", "innodb_flush_log_at_trx_commit=1").Database(t))
	d.apply(d.Commit("insert", "log", "v=a"))

	d.Exec(t, "CREATE USER writer@'127.0.0.1'", "GRANT ALL ON "+d.Name+".* TO writer@'127.0.0.1'")
	d.dsn = d.DSNFor("writer", "")
	d.pipe("").Want(2, "SET GLOBAL sync_binlog = 1", "GRANT RELOAD")
	d.Exec(t, "SET GLOBAL sync_binlog = 1")
	d.apply(d.Commit("insert", "log", "v=b"))
	d.Exec(t, "SET GLOBAL sync_binlog = 0, innodb_flush_log_at_trx_commit = 3")
	d.apply(d.Commit("insert", "log", "v=c"))
	d.want("SELECT v FROM log", "a", "b", "c")
}

func TestApplyEndsWhenNobodyReadsItsReceipts(t *testing.T) {
	t.Parallel()
	d := newDestination(t, dbtest.SQLite.Database(t))
	process, send := d.follow()
	send(d.Commit("insert", "log", "v=a"))
	process.Line()
	process.CloseStdout()
	if result := process.Wait().Want(141); result.Stderr != "" {
		t.Fatal(result)
	}
}
