package poll

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"cdc/internal/capture"
	"cdc/internal/cdctest"
	"cdc/internal/sqldb"
)

// many has the bench's capture take these flags in place of those for table t.
func (b *bench) many(flags ...string) { b.flags = append([]string{"-c", "t"}, flags...) }

// summed spells events as "a:1 b:-2", by table and id. A notice is its operation.
func summed(events []cdctest.Event) string {
	words := make([]string, len(events))
	for i, event := range events {
		if words[i] = shown(events[i:i+1], "id"); words[i] == "" {
			words[i] = event.Operation
		}
		words[i] = event.Table + ":" + words[i]
	}
	return strings.Join(words, " ")
}

// delivers polls once, compares the events, and returns what the run said.
func (b *bench) delivers(want string, flags ...string) (stderr string) {
	b.Helper()
	result := b.run(flags...).Want(0)
	b.equal(summed(result.Events()), want)
	return result.Stderr
}

// from returns the text from a part on, which it must have.
func (b *bench) from(text, part string) string {
	b.Helper()
	b.contains(text, part)
	_, rest, _ := strings.Cut(text, part)
	return part + rest
}

// takeHint runs the first command that is hinted at after the text, and returns its events.
func (b *bench) takeHint(stderr, after string) []cdctest.Event {
	b.Helper()
	command, _, _ := strings.Cut(b.from(b.from(stderr, after), "cdc poll"), "\n")
	return b.cdc.Shell(command + " --once --auto-ack").Want(0).Events()
}

func (b *bench) createTables(names ...string) {
	for _, name := range names {
		b.sql("CREATE TABLE "+name+" (id int PRIMARY KEY, u int NOT NULL)", "CREATE INDEX "+name+"_u ON "+name+" (u, id)", "INSERT INTO "+name+" VALUES (1,1)")
	}
}

func TestEveryTableThatIsNamedIsPolled(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.createTables("a", "b")
		b.sql("CREATE TABLE c (id int NOT NULL, seq int NOT NULL)", "INSERT INTO c VALUES (1,1)")
		b.many("--table", "a", "--table", "B", "--table", "c", "--cursor", "u", "--cursor", "c=seq", "--key", "c=id")
		b.refused("--cursor u", "table c cannot be followed")
		b.refused("--cursor u --cursor c=seq --cursor d=u", "--cursor d=u fits none")
		b.refused("--cursor u --cursor c=nope", "c=nope fits none")
		b.refused("--table a --table nope", "table nope does not exist")
		b.refused("--from now", "--from is a position in one table")
		b.refused("--all-tables", "--table has no meaning")
		b.contains(b.delivers("a:1 b:1 c:1"), "table b is followed by cursor u", "table c is followed by cursor seq")
		b.sql("INSERT INTO c VALUES (2,2)", "UPDATE a SET u=9")
		b.many()
		b.equal(b.delivers("a:1 c:2"), "")
		b.delivers("a:1 b:1", "-c", "list", "--table", "a,b", "--cursor", "u")
	})
}

func TestTablesAreAddedAndLeftOutWithoutLoss(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.createTables("t", "a", "b")
		b.with("-c", "t", "--reconcile", "0s")
		b.delivers("t:1")
		b.sql("INSERT INTO t VALUES (2,2)", "DELETE FROM t WHERE id=1")
		b.many()
		b.run("--table", "a", "--table", "b").Want(2, `bound to --table "t"`)
		b.delivers("t:2 t:-1 a:1", "--table", "t", "--table", "a")
		b.equal(b.report().Tables[0].Cursor, "u")

		b.sql("DELETE FROM t")
		b.contains(b.delivers("b:1", "--table", "a", "--table", "b"), "table t is gone from the source, or no longer among")
		b.equal(b.delivers(""), "")
		b.delivers("t:-2", "--all-tables")
	})
}

func TestAllTablesTakesLaterOnesAndNamesThoseThatItCannotFollow(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.createTables("a")
		b.sql("CREATE TABLE heap (id int)", "INSERT INTO heap VALUES (1)", "CREATE VIEW v AS SELECT * FROM a", "CREATE TABLE cdc_progress (id int PRIMARY KEY)", "INSERT INTO cdc_progress VALUES (1)")
		b.many("--all-tables")
		b.refused("", "table a cannot be followed", "table heap cannot be followed")
		b.refused("--schema nope --reconcile 0s", "schema nope has no table")
		b.contains(b.delivers("a:1", "--reconcile", "0s"), "table a is followed without a cursor", "table heap cannot be followed")
		b.equal(summed(b.takeHint(b.delivers(""), "table heap cannot be followed")), "heap:1")

		process := b.follow()
		b.createTables("later")
		b.equal(summed(process.Events(1)), "later:1")
		b.sql("DROP TABLE later", "DELETE FROM a")
		b.equal(summed(process.Events(1)), "a:-1")
		cdctest.Eventually(b, "the dropped table is named", func() bool { return strings.Contains(process.Stderr(), "table later is gone") })
		process.Stop().Want(0)
	})
}

func TestOnlyACursorThatTheServerStampsIsTakenWithoutAReconcile(t *testing.T) {
	on(t, mysqlEngines, func(b *bench) {
		b.sql("CREATE TABLE a (id int PRIMARY KEY, at timestamp(6) NOT NULL DEFAULT current_timestamp(6) ON UPDATE current_timestamp(6), KEY (at))",
			"CREATE TABLE b (id int PRIMARY KEY, updated_at datetime NOT NULL DEFAULT '2025-01-01', KEY (updated_at))", "INSERT INTO a (id) VALUES (1)", "INSERT INTO b (id) VALUES (1)")
		b.many("--all-tables")
		stderr := b.delivers("a:1")
		b.contains(stderr, "table a is followed by cursor at", "table b cannot be followed")
		b.equal(summed(b.takeHint(stderr, "if every write moves updated_at")), "b:1")
	})
}

func TestPartitionsAndHeirsAreDeliveredOnce(t *testing.T) {
	on(t, onlyPostgres, func(b *bench) {
		b.sql("CREATE TABLE root (id int PRIMARY KEY) PARTITION BY RANGE (id)", "CREATE TABLE leaf PARTITION OF root DEFAULT", "INSERT INTO root VALUES (1)",
			"CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL)", "CREATE TABLE kid (PRIMARY KEY (id)) INHERITS (t)", "INSERT INTO t VALUES (1,1)", "INSERT INTO kid VALUES (2,2)")
		b.contains(b.delivers("t:1 t:2", "-c", "parent"), "other tables inherit from t")
		b.sql("INSERT INTO kid VALUES (1,3)")
		b.refused("", "not unique in t and the tables that inherit from it")
		b.many("--all-tables", "--reconcile", "0s")
		b.delivers("kid:1 kid:2 root:1 t:1")
	})
}

func TestALockedTableHoldsUpNoOther(t *testing.T) {
	on(t, servers, func(b *bench) {
		b.createTables("a", "b")
		b.many("--all-tables", "--cursor", "u")
		process := b.follow()
		process.Events(2)
		holder := b.db.Session(b)
		holder("BEGIN", b.pick("LOCK a", "LOCK TABLES a WRITE", ""), "INSERT INTO a VALUES (2,2)")
		cdctest.Eventually(b, "the table is named", func() bool { return strings.Contains(process.Stderr(), "reading table a") })
		b.contains(b.report().Tables[0].Error, "reading table a")
		b.sql("INSERT INTO b VALUES (2,2)")
		b.equal(summed(process.Events(1)), "b:2")
		holder("COMMIT", b.pick("SELECT 1", "UNLOCK TABLES", ""))
		b.equal(summed(process.Events(1)), "a:2")
	})
}

func TestABrokenTableFailsTheRunAfterTheOthersHaveCaughtUp(t *testing.T) {
	on(t, onlyPostgres, func(b *bench) {
		b.createTables("b", "c")
		b.sql("CREATE TABLE s (id int PRIMARY KEY, d int)", "CREATE VIEW a AS SELECT id, id AS u, 1/d AS v FROM s", "INSERT INTO s VALUES (1,1),(2,0),(3,1)")
		b.many("--table", "a", "--table", "b", "--table", "c", "--cursor", "u", "--key", "id", "--page-size", "1")
		b.equal(summed(b.run().Want(1, "reading table a", "division by zero").Events()), "b:1 c:1")
		b.sql("UPDATE s SET d=1", "INSERT INTO c VALUES (2,2)", "ALTER TABLE b OWNER TO pg_monitor", "REVOKE ALL ON b FROM "+b.readerName())
		denied := b.run().Want(2, "reading table b", "GRANT SELECT")
		b.equal(summed(denied.Events()), "a:1 a:2 a:3 c:2")
		b.sql(b.from(denied.Stderr, "GRANT"), "DROP TABLE c")
		b.run().Want(2, "table public.c no longer exists")
		b.delivers("", "--table", "a", "--table", "b")
	})
}

func TestATableThatIsClosedToTheUserIsNotTakenForDropped(t *testing.T) {
	on(t, mysqlEngines, func(b *bench) {
		role := b.db.Name + "_some"
		b.dsn = b.db.DSNFor(role, "")
		b.createTables("a", "b")
		b.sql("CREATE USER "+role, "GRANT SELECT ON a TO "+role, "GRANT SELECT ON b TO "+role)
		b.many("--all-tables", "--mirror")
		b.poll()
		b.sql("REVOKE SELECT ON a FROM "+role, "DELETE FROM a", "DELETE FROM b")
		b.contains(must(Covered(b.Context(), b.capture(), must(sqldb.ParseDSN("", b.dsn))))[1].LeftOut, "may no longer read table a")
		b.equal(summed(b.run().Want(2, "may no longer read table a").Events()), "b:-1")
		b.sql("GRANT SELECT ON a TO " + role)
		b.delivers("a:-1")
	})
}

func (b *bench) readerName() string {
	name, _, _ := strings.Cut(strings.TrimPrefix(b.dsn, "postgres://"), "@")
	return name
}

func TestALongCopyHoldsUpNoOtherTable(t *testing.T) {
	on(t, onlyPostgres, func(b *bench) {
		b.createTables("b")
		b.sql("CREATE TABLE s (id int PRIMARY KEY)", "INSERT INTO s SELECT generate_series(1,100000)", "ANALYZE s",
			"CREATE FUNCTION nap() RETURNS text STABLE LANGUAGE sql AS 'SELECT pg_sleep(0.05)::text'", "CREATE VIEW a AS SELECT id, nap() FROM s")
		b.many("--table", "a", "--table", "b", "--cursor", "b=u", "--key", "id", "--reconcile", "1h", "--page-size", "1")
		process := b.follow()
		next := func() string {
			for {
				if events := process.Events(1); slices.ContainsFunc(events, func(e cdctest.Event) bool { return e.Table == "b" }) {
					return summed(events)
				}
			}
		}
		b.contains(next(), "b:1")
		b.sql("INSERT INTO b VALUES (2,2)")
		b.contains(next(), "b:2")
		b.awaitState(capture.Snapshotting)
	})
}

func TestTablesTakeTurnsAtAFullBacklog(t *testing.T) {
	on(t, onlySQLite, func(b *bench) {
		b.createTables("a", "b")
		b.sql("INSERT INTO a VALUES (2,2),(3,3),(4,4)", "INSERT INTO b VALUES (2,2)")
		b.many("--all-tables", "--cursor", "u", "--page-size", "1", "--max-backlog", "1")
		all := summed(b.poll())
		if strings.Index(all, "b:1") > strings.Index(all, "a:4") || len(strings.Fields(all)) != 6 {
			b.Fatal(all)
		}
	})
}

func TestACommitHoldsOnlyTheTablesThatChanged(t *testing.T) {
	on(t, onlySQLite, func(b *bench) {
		for n := range 30 {
			b.createTables(fmt.Sprint("t", n))
		}
		b.many("--all-tables", "--cursor", "u", "--overlap", "1h")
		b.poll()
		idle := must(b.journal().Head())
		b.delivers("")
		b.equal(fmt.Sprint(must(b.journal().Head())), fmt.Sprint(idle))
		b.sql("INSERT INTO t7 VALUES (2,2)")
		b.delivers("t7:2")
		if size := len(must(b.journal().State(must(b.journal().Head())))); size > 4000 {
			b.Fatalf("one row stored %d bytes of state", size)
		}
	})
}

func TestManyTablesAreCopiedAgainWithoutTheirLedger(t *testing.T) {
	on(t, onlySQLite, func(b *bench) {
		b.createTables("a", "b")
		b.many("--all-tables", "--reconcile", "0s")
		b.delivers("a:1 b:1")
		b.cdc.Shell("rm " + b.cdc.Dir + "/t/delivered.db").Want(0)
		b.contains(b.delivers("a:1 b:1"), "every table is copied again", lostDeletes)
		b.sql("DELETE FROM b")
		b.cdc.OK("reset", "-c", "t", "--resync")
		b.delivers("a:1 b:-1")
	})
}
