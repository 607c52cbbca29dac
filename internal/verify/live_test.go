package verify_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// keepWriting runs the statements in turn until the test ends, each with the number of the turn.
func keepWriting(t *testing.T, db *dbtest.Database, statements ...string) {
	stop := make(chan struct{})
	var writing sync.WaitGroup
	writing.Go(func() {
		for turn := 1; ; turn++ {
			for _, statement := range statements {
				if err := db.Run(strings.ReplaceAll(statement, "$turn", fmt.Sprint(turn))); err != nil {
					t.Error(err)
					return
				}
				select {
				case <-stop:
					return
				case <-time.After(3 * time.Millisecond):
				}
			}
		}
	})
	t.Cleanup(func() {
		close(stop)
		writing.Wait()
	})
}

func TestLiveWritesMakeNoDifferenceAndHideNone(t *testing.T) {
	t.Parallel()
	runs := 2
	if dbtest.All() {
		runs = 15
	}
	for _, route := range []struct {
		from, to dbtest.Engine
		flags    []string
	}{
		{dbtest.PostgreSQL, dbtest.PostgreSQL, nil}, {dbtest.PostgreSQL, dbtest.MariaDB, []string{"--poll"}},
		{dbtest.MariaDB, dbtest.SQLite, nil}, {dbtest.SQLite, dbtest.PostgreSQL, nil},
	} {
		t.Run(string(route.from)+" to "+string(route.to), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, sourceDatabase(t, route.from), route.to.Database(t))
			r.source.Exec(t, "CREATE TABLE t (id int NOT NULL PRIMARY KEY, hits int, note varchar(9))", "CREATE TABLE log (turn int, note varchar(9))")
			switch route.from {
			case dbtest.PostgreSQL:
				r.source.Exec(t, "ALTER TABLE log REPLICA IDENTITY FULL")
			case dbtest.SQLite:
				r.source.Exec(t, "PRAGMA journal_mode = WAL")
			}
			fill(t, r.source, "t", "%d, 0, 'a'", 50)
			r.source.Exec(t, "INSERT INTO log VALUES (0, 'a')")
			r.sync(route.flags...)
			r.follow()
			keepWriting(t, r.source,
				"UPDATE t SET hits = hits + 1 WHERE id = 1", "UPDATE t SET hits = 1 - hits WHERE id = 2", "INSERT INTO t VALUES (0, 0, 'lock')",
				"INSERT INTO t VALUES (100 + $turn, 0, 'new')", "UPDATE t SET hits = hits + 1 WHERE id = 1", "DELETE FROM t WHERE id = 0",
				"DELETE FROM t WHERE id = 90 + $turn AND id > 100", "INSERT INTO log VALUES ($turn, 'b')")
			for range runs {
				r.want()
			}

			r.copied.Exec(t, "UPDATE t SET note = 'b' WHERE id = 3", "DELETE FROM t WHERE id = 4")
			r.to = []string{"--table", "t"}
			r.want("t changed 3 note", "t missing 4")
			if result := r.verify("--repair").Want(8); strings.Contains(result.Stderr, "not moving") {
				t.Fatalf("the copy is moving: %v", result)
			}
			r.want()
		})
	}
}

func TestDamageShowsInARowThatNeverRests(t *testing.T) {
	r := postgresRig(t)
	r.source.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, hits int, note text)", "INSERT INTO t VALUES (1, 0, 'a'), (2, 0, 'a')")
	r.listen()
	r.copied.Exec(t, `CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF NEW.id = 1 THEN NEW.note := 'b'; ELSE NEW.hits := -1; END IF; RETURN NEW; END $$`,
		"CREATE TRIGGER spoil BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION spoil()", "ALTER TABLE t ENABLE ALWAYS TRIGGER spoil", "UPDATE t SET hits = hits")
	r.follow()
	keepWriting(t, r.source, "UPDATE t SET hits = hits + 1")
	r.want("t changed 1 note", "t changed 2 hits")
}

func TestACopyThatIsNotMovingIsNamed(t *testing.T) {
	r := postgresRig(t)
	r.source.Exec(t, "CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	r.listen()
	r.source.Exec(t, "INSERT INTO t VALUES (2)")
	r.verify().Want(8, "the copy is not moving", "capture shop is not running")

	r.awaitRunning(r.cdc.Start("listen", "-c", "shop"))
	cdctest.Eventually(t, "the wait ends at the consumer", func() bool {
		return strings.Contains(r.verify("--wait", "1s").Want(8, "the copy is not moving").Stderr, "have not been acknowledged for 1s")
	})
}

func TestACopyThatIsBehindIsWaitedFor(t *testing.T) {
	r := postgresRig(t)
	r.source.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, v int)", "INSERT INTO t SELECT g, g FROM generate_series(1, 1000) g")
	r.sync()
	r.follow()
	blocker := r.copied.Session(t)
	blocker("BEGIN", "LOCK t IN SHARE MODE")
	r.source.Exec(t, "UPDATE t SET v = -v")
	verifying := r.cdc.Start(r.args("--verbose", "--wait", "2m")...)
	cdctest.Eventually(t, "verify waits", func() bool { return strings.Contains(verifying.Stderr(), "waiting for the copy of public.t") })
	blocker("COMMIT")
	verifying.Wait().Want(0)
}

func TestAMigrationOnItsWayIsNoDifference(t *testing.T) {
	r := postgresRig(t)
	r.source.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, v int)", "INSERT INTO t SELECT g, g FROM generate_series(1, 1000) g")
	r.sync()
	r.follow()
	for _, migration := range []string{
		"ALTER TABLE t ALTER v TYPE int USING v * 100", "ALTER TABLE t ADD w int DEFAULT 7", "ALTER TABLE t RENAME v TO cents",
		"ALTER TABLE t ALTER w TYPE text USING w || 'x'", "ALTER TABLE t RENAME TO u", "CREATE TABLE t AS SELECT id FROM u",
	} {
		r.source.Exec(t, migration)
		r.want()
	}
}

func TestATableThatIsAlteredUnderTheComparisonIsComparedAgain(t *testing.T) {
	r := postgresRig(t)
	r.source.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, v int)", "INSERT INTO t VALUES (1, 1)")
	r.sync()
	r.follow()
	proxy := dbtest.NewProxy(t, r.source.Addr)
	proxy.StallAt("AS bucket")
	verifying := r.cdc.Start(r.args("--dsn", r.source.Via(proxy).DSN())...)
	cdctest.Eventually(t, "the source is about to be hashed", proxy.Stalled)
	r.source.Exec(t, "ALTER TABLE t RENAME v TO w", "ALTER TABLE t RENAME TO u")
	proxy.Resume()
	if result := verifying.Wait().Want(0); !strings.Contains(result.Stdout, "public.u") {
		t.Fatalf("want the table under its new name from %v", result)
	}
}
