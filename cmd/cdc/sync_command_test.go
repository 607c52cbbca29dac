package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/cdctest/migration"
	"cdc/internal/dbtest"
)

// pair is a source with two tables, and the database for its copy. The capture is named as the source is.
type pair struct {
	*cdctest.CDC
	t              *testing.T
	source, copied *dbtest.Database
	name           string
}

func newPair(t *testing.T, from, to dbtest.Engine) *pair {
	t.Parallel()
	p := &pair{CDC: cdctest.New(t), t: t, copied: to.Database(t), name: "c"}
	if from == dbtest.MariaDB {
		p.source = dbtest.SharedBinlog(t, from).Database(t)
	} else {
		p.source = from.Database(t)
	}
	if from == dbtest.PostgreSQL { // the slot is named after the capture, and the server is shared
		p.name = p.source.Name
	}
	p.source.Exec(t, "CREATE TABLE a (id int PRIMARY KEY, v varchar(20))", "CREATE TABLE b (id int PRIMARY KEY, v varchar(20))",
		"INSERT INTO a VALUES (1, 'one'), (2, 'two')", "INSERT INTO b VALUES (1, 'one')")
	return p
}

func (p *pair) first(flags ...string) cdctest.Result {
	if p.source.Engine == dbtest.PostgreSQL && !slices.Contains(flags, "--poll") {
		flags = append(flags, "--setup")
	}
	return p.once(append(flags, "--dsn", p.source.DSN(), "--to", p.copied.DSN())...)
}

func (p *pair) once(flags ...string) cdctest.Result {
	return p.Run(append([]string{"sync", "-c", p.name, "--once"}, flags...)...)
}

func (p *pair) wantEqual() {
	p.t.Helper()
	dbtest.Must(p.t, migration.CompareAll(p.source, p.copied, ""))
}

func (p *pair) awaitEqual() {
	p.t.Helper()
	cdctest.Eventually(p.t, "the copy equals the source", func() bool { return migration.CompareAll(p.source, p.copied, "") == nil })
}

func (p *pair) followHint(result cdctest.Result) {
	p.t.Helper()
	p.Shell(regexp.MustCompile("cdc reset .*").FindString(result.Stderr)).Want(0)
}

// eachWay runs a test for each way in which sync reads a source.
func eachWay(t *testing.T, test func(p *pair, flags ...string)) {
	for name, way := range map[string]struct {
		from, to dbtest.Engine
		flags    []string
	}{
		"slot":   {dbtest.PostgreSQL, dbtest.SQLite, nil},
		"binlog": {dbtest.MariaDB, dbtest.PostgreSQL, nil},
		"file":   {dbtest.SQLite, dbtest.SQLite, nil},
		"poll":   {dbtest.PostgreSQL, dbtest.PostgreSQL, []string{"--poll"}},
	} {
		t.Run(name, func(t *testing.T) { test(newPair(t, way.from, way.to), way.flags...) })
	}
}

func TestSyncCopiesThenFollowsWithOnlyItsName(t *testing.T) {
	eachWay(t, func(p *pair, flags ...string) {
		if result := p.first(flags...).Want(0); result.Stdout != "" {
			p.t.Error(result)
		}
		p.wantEqual()
		p.source.Exec(p.t, "UPDATE a SET v = 'changed' WHERE id = 1", "DELETE FROM b")
		if result := p.once().Want(0); result.Stderr != "" {
			p.t.Error(result)
		}
		p.wantEqual()

		running := p.Start("sync", "-c", p.name)
		p.source.Exec(p.t, "INSERT INTO b VALUES (7, 'live')")
		p.awaitEqual()
		p.once().Want(6, "busy")
		running.Stop().Want(0)
	})
}

func TestSnapshotMendsOneTableOfAStoppedOrARunningSync(t *testing.T) {
	eachWay(t, func(p *pair, flags ...string) {
		p.first(flags...).Want(0)
		tables, err := migration.Tables(p.copied, "")
		dbtest.Must(p.t, err)
		in := func(name string) string {
			if table := tables[slices.IndexFunc(tables, func(table migration.Table) bool { return table.Name == name })]; p.copied.Engine == dbtest.PostgreSQL {
				return table.Schema + "." + name
			}
			return name
		}
		p.copied.Exec(p.t, "DELETE FROM "+in("a")+" WHERE id = 1", "INSERT INTO "+in("a")+" VALUES (9, 'stray')", "UPDATE "+in("b")+" SET v = 'wrong'")
		p.Run("snapshot", "-c", p.name, "--table", "b", "--table", "nope").Want(2, "no table nope")
		p.Run("snapshot", "-c", p.name).Want(2, "--table")
		p.OK("snapshot", "-c", p.name, "--table", "A").Want(0, "at the next run: cdc sync -c "+p.name)
		p.once().Want(0)
		if ids, v := p.copied.Rows(p.t, "SELECT id FROM "+in("a")+" ORDER BY id"), p.copied.Value(p.t, "SELECT v FROM "+in("b")); fmt.Sprint(ids) != "[[1] [2]]" || v != "wrong" {
			p.t.Fatal(ids, v)
		}

		running := p.Start("sync", "-c", p.name)
		p.OK("snapshot", "-c", p.name, "--all-tables")
		p.awaitEqual()
		running.Stop().Want(0)
	})
}

func TestSyncRefusesADestinationThatIsItsSource(t *testing.T) {
	eachWay(t, func(p *pair, flags ...string) {
		p.copied = p.source
		p.first(flags...).Want(2, "is the source")
		if tables, err := migration.Tables(p.source, ""); err != nil || len(tables) != 2 {
			p.t.Error(tables, err)
		}
		if _, err := p.source.Query("SELECT 1 FROM cdc_progress"); err == nil {
			p.t.Error("the source was written to")
		}
		p.Run("status", "-c", p.name).Want(2, "no such capture")
	})
}

func TestSyncStopsAtACopyThatLacksWhatItWasGiven(t *testing.T) {
	for name, loss := range map[string]string{
		"removed":   "rm copy.db*",
		"restored":  "rm copy.db*; mv backup/* .",
		"exchanged": "mv copy.db other.db; rm -f copy.db*; sqlite3 copy.db 'CREATE TABLE unrelated (id)'",
		"discarded": "rm copy.db*; mv backup/* .; cdc reset -c $NAME --discard-pending --yes",
	} {
		for _, from := range []dbtest.Engine{dbtest.PostgreSQL, dbtest.SQLite} {
			t.Run(name+"/"+string(from), func(t *testing.T) {
				p := newPair(t, from, dbtest.SQLite)
				p.Env = append(p.Env, "NAME="+p.name)
				open := func() {
					var err error
					p.copied, err = dbtest.OpenSQLite(filepath.Join(p.Home, "copy.db"))
					dbtest.Must(t, err)
				}
				open()
				p.copied.Close()
				p.first().Want(0)
				p.Shell("mkdir backup; cp copy.db* backup").Want(0)
				p.source.Exec(t, "UPDATE a SET v = 'later'", "DELETE FROM b")
				p.once().Want(0)
				p.Shell(loss).Want(0)

				p.followHint(p.once().Want(4, "lacks changes"))
				p.once().Want(0)
				open()
				defer p.copied.Close()
				p.wantEqual()
			})
		}
	}
}

func TestOnlySyncAdvancesItsConsumer(t *testing.T) {
	p := newPair(t, dbtest.PostgreSQL, dbtest.PostgreSQL)
	p.first().Want(0)
	p.copied.Exec(t, "ALTER TABLE a ADD CONSTRAINT short CHECK (length(v) < 5)")
	p.source.Exec(t, "INSERT INTO a VALUES (3, 'too long')")
	p.once().Want(7, "public.a")
	status := p.Status(p.name, "--offline")
	if status.State != "failed" {
		t.Error(status.State)
	}

	p.Run("ack", status.Delivery[0].NextReceipt).Want(5, "only cdc sync")
	for _, command := range []string{"read", "listen"} {
		p.Run(command, "-c", p.name, "--once", "--consumer", "sync", "--auto-ack").Want(2, "only cdc sync")
	}
	p.Run("listen", "-c", p.name, "--once", "--capture-only", "--mirror=false").Want(2, "without --mirror")
	p.copied.Exec(t, "ALTER TABLE a DROP CONSTRAINT short")
	p.once().Want(0)
	p.wantEqual()
}

func TestSyncKeepsNoPasswordAndRefusesSettingsThatWouldSplitTheCopy(t *testing.T) {
	p := newPair(t, dbtest.SQLite, dbtest.PostgreSQL)
	p.once("--dsn", p.source.DSN()).Want(2, "needs --to")
	p.first("--slot", "s").Want(2, "--slot is for")
	told := p.once("--dsn", p.source.DSN(), "--to", p.copied.DSNFor("postgres", "hunter2")).Want(0, "password in --to is not kept")
	if strings.Contains(told.Stderr, "hunter2") || p.Shell("grep -r hunter2 captures").Status != 1 {
		t.Fatal("the password got out")
	}
	p.followHint(p.once("--map", "a=renamed").Want(2, "another --map"))
	p.once("--map", "a=renamed").Want(0)
	if rows := p.copied.Value(t, "SELECT count(*) FROM renamed"); rows != "2" {
		t.Fatal(rows)
	}

	p.OK("poll", "-c", "plain", "--dsn", p.source.DSN(), "--table", "a", "--cursor", "id", "--once")
	p.Run("sync", "-c", "plain", "--to", "other.db", "--once").Want(2, "was made by cdc poll")
}

func TestSyncSetsSequencesSoThatTheCopyCanTakeOver(t *testing.T) {
	p := newPair(t, dbtest.PostgreSQL, dbtest.PostgreSQL)
	p.source.Exec(t, "CREATE TABLE s (id serial PRIMARY KEY)", "INSERT INTO s SELECT FROM generate_series(1, 5)")
	p.first().Want(0)
	const last = "SELECT pg_sequence_last_value(pg_get_serial_sequence('s', 'id')::regclass)"
	if got := p.copied.Value(t, last); got != "5" {
		t.Fatal(got)
	}
	running := p.Start("sync", "-c", p.name)
	p.source.Exec(t, "INSERT INTO s DEFAULT VALUES")
	cdctest.Eventually(t, "the sequence follows", func() bool { return p.copied.Value(t, last) == "6" })
	running.Stop().Want(0)
}

func TestSyncCopiesAgainATableThatWasDroppedFromTheCopy(t *testing.T) {
	p := newPair(t, dbtest.PostgreSQL, dbtest.SQLite)
	p.first().Want(0)
	p.copied.Exec(t, "DROP TABLE a")
	p.source.Exec(t, "INSERT INTO a VALUES (3, 'three')")
	p.once().Want(0)
	p.wantEqual()
}

func TestSyncOnceFailsIfAStuckConsumerKeepsTheCopyBehind(t *testing.T) {
	p := newPair(t, dbtest.PostgreSQL, dbtest.SQLite)
	p.first().Want(0)
	p.OK("read", "-c", p.name, "--once", "--consumer", "stuck")
	p.source.Exec(t, "INSERT INTO a VALUES (3, 'three')", "INSERT INTO a VALUES (4, 'four')")
	p.once("--max-backlog", "1B").Want(1, "the copy is behind", "--drop-consumer")
	p.OK("reset", "-c", p.name, "--drop-consumer", "stuck", "--yes")
	p.once().Want(0)
	p.wantEqual()
}
