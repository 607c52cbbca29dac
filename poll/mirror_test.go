package poll

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cdc/internal/capture"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func bracket(table, rows string) string {
	return strings.Join(strings.Fields(fmt.Sprintf("%[1]s:schema %[1]s:copy-begin %s %[1]s:copy-end", table, rows)), " ")
}

func TestAMirrorBracketsEachCopyAndSeesEveryChange(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.many("--table", "t", "--mirror")
		b.sql("CREATE TABLE t (id int PRIMARY KEY, v varchar(9))")
		first := b.poll()
		b.equal(summed(first), bracket("t", ""))
		b.equal(fmt.Sprint(first[0].Description.CopyFollows, first[0].Description.Key, first[0].Description.Columns[1].Base.Length), "true [id] 9")
		b.sql("INSERT INTO t VALUES (1,'a'),(2,'b')")
		b.delivers("t:1 t:2")
		b.sql("DELETE FROM t WHERE id=1", "ALTER TABLE t ADD empty_one int")
		added := b.poll()
		b.equal(fmt.Sprint(summed(added), added[0].Description.CopyFollows, added[0].Description.Columns[2].Added), "t:schema t:-1false true")
		b.equal(b.delivers(""), "")

		b.cdc.OK("snapshot", "-c", "t", "--table", "t")
		b.delivers(bracket("t", "t:2"))
		b.cdc.OK("reset", "-c", "t", "--accept-gap")
		b.delivers(bracket("t", "t:2"))
		b.sql("DROP TABLE t")
		gone := b.run().Want(0, "table t is gone").Events()
		b.equal(fmt.Sprint(summed(gone), " ", gone[0].Description.Gone), "t:schema true")
		b.sql("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (3)")
		b.delivers(bracket("t", "t:3"))
	})
}

func TestAMigrationThatTouchesNoValueSendsNoRow(t *testing.T) {
	on(t, onlyPostgres, func(b *bench) {
		b.many("--all-tables", "--mirror")
		b.sql("CREATE TABLE t (id int PRIMARY KEY, v varchar(9))", "INSERT INTO t VALUES (1,'a'),(2,NULL)")
		b.poll()
		b.sql("ALTER TABLE t RENAME v TO w", "ALTER TABLE t ALTER w TYPE varchar(20)", "ALTER TABLE t ADD c int DEFAULT 7", "ALTER TABLE t RENAME TO s")
		events := b.poll()
		b.equal(summed(events), "s:schema")
		described := events[0].Description
		b.equal(fmt.Sprint(described.Was, " ", described.Columns[1].Was, " ", *described.Columns[2].OldValue), "public.t v 7")
		b.sql("UPDATE s SET c=NULL WHERE id=2")
		b.delivers("s:2")
		b.sql("ALTER TABLE s ALTER c TYPE int USING c*100")
		b.contains(b.delivers(bracket("s", "s:1 s:2")), "copying s again, since it was rewritten")
	})
}

func TestAMirrorSendsNoRowOfATypeThatItHasNotAnnounced(t *testing.T) {
	on(t, onlyPostgres, func(b *bench) {
		b.many("--table", "t", "--mirror", "--cursor", "u")
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL, v int)", "INSERT INTO t VALUES (1,1,1)")
		process := b.follow()
		process.Events(4)
		migration := b.db.Session(b)
		migration("BEGIN", "ALTER TABLE t ALTER v TYPE text", "UPDATE t SET u=2, v='word'")
		b.awaitLockWait()
		migration("COMMIT")
		b.equal(summed(process.Events(4)), bracket("t", "t:1"))
	})
}

func TestATableWithoutAKeyIsCopiedAgainWhenItDiffers(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.many("--all-tables", "--mirror")
		b.sql("CREATE TABLE t (id int)", "INSERT INTO t VALUES (1),(1)")
		b.delivers(bracket("t", "t:1 t:1"))
		b.delivers("")
		process := b.follow()
		b.sql("UPDATE t SET id=2")
		b.equal(summed(process.Events(5)), bracket("t", "t:2 t:2"))
		b.equal(summed(process.Stop().Want(0).Events()), "")
	})
}

func TestAnInterruptedMirrorSeesWhatChangedBehindItsCopy(t *testing.T) {
	on(t, onlySQLite, func(b *bench) {
		b.many("--all-tables", "--mirror", "--page-size", "100")
		b.sql("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t SELECT n FROM "+b.numbers(1000))
		process := b.follow("--auto-ack=false", "--max-backlog", "1KiB")
		b.awaitState(capture.Paused)
		process.Stop().Want(0)
		b.sql("DELETE FROM t WHERE id=1")
		events := b.poll("--max-backlog", "1GiB")
		b.equal(fmt.Sprint(len(events), " ", summed(events[len(events)-3:])), "1004 t:1000 t:copy-end t:-1")
	})
}

// migrations can run in any order and any number of times, on a table t (id, v, …) and one without a key.
func (b *bench) migrations(n int) [][]string {
	column, twin := fmt.Sprint("c", n), fmt.Sprint("twin", n)
	return [][]string{
		{"ALTER TABLE t ADD " + column + " int DEFAULT 7"},
		{"ALTER TABLE t ADD " + column + " varchar(9)", "UPDATE t SET " + column + "='x' WHERE id%2=0"},
		{"ALTER TABLE t RENAME COLUMN v TO " + column, "ALTER TABLE t ADD v int"},
		{"ALTER TABLE t DROP COLUMN v", "ALTER TABLE t ADD v int"},
		{"ALTER TABLE t RENAME TO " + twin, "CREATE TABLE t (id int NOT NULL, v int, CONSTRAINT key_" + twin + " PRIMARY KEY (id))", "INSERT INTO t SELECT id, v FROM " + twin},
		{"ALTER TABLE heap ADD " + column + " int DEFAULT 1", "INSERT INTO heap (v) VALUES (1),(1)"},
		{b.truncate(), "INSERT INTO t (id, v) SELECT n, n FROM " + b.numbers(20)},
	}
}

func TestASyncedCopyEqualsItsSourceThroughMigrationsAndKills(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		path := filepath.Join(b.cdc.Home, "copy.db")
		sync := []string{"sync", "--poll", "--dsn", b.dsn, "--to", path, "-c", "t"}
		b.sql("CREATE TABLE t (id int PRIMARY KEY, v int)", "INSERT INTO t SELECT n,n FROM "+b.numbers(50), "CREATE TABLE heap (v int)")
		b.cdc.OK(append(sync, "--once")...)
		copied := must(dbtest.OpenSQLite(path))
		defer copied.Close()
		contents := func(db *dbtest.Database, table string) string {
			rows, err := db.SQL.Query(fmt.Sprintf("SELECT * FROM %s LIMIT 0 -- %d", table, rand.Int())) // a statement that the driver has kept would be of the old shape
			dbtest.Must(b, err)
			columns := must(rows.Columns())
			dbtest.Must(b, rows.Close())
			slices.Sort(columns)
			all := db.Rows(b, fmt.Sprintf("SELECT %s FROM %s -- %d", strings.Join(columns, ","), table, rand.Int()))
			slices.SortFunc(all, slices.Compare)
			return fmt.Sprint(columns, all)
		}
		random := rand.New(rand.NewPCG(5, 5))
		order := append(random.Perm(7), random.Perm(7)...)
		for round := range 4 {
			var process *cdctest.Process
			if round%2 == 1 {
				process = b.cdc.Start(append(sync, "--interval", "1ms", "--page-size", "5")...)
				b.awaitState(capture.Polling)
			}
			for n := round * len(order) / 4; n < (round+1)*len(order)/4; n++ {
				b.sql(b.migrations(n)[order[n]]...)
				b.sql(fmt.Sprintf("UPDATE t SET v=%d WHERE id%%3=0", n), fmt.Sprint("DELETE FROM t WHERE id=", n), fmt.Sprintf("INSERT INTO t (id) VALUES (%d)", 100+n))
			}
			if process != nil {
				if !process.Running() {
					b.Fatal(process.Wait())
				}
				process.Kill()
				process.Wait()
			}
			b.cdc.OK(append(sync, "--once")...)
			for _, table := range []string{"t", "heap"} {
				b.equal(contents(copied, table), contents(b.db, table))
			}
		}
	})
}

func TestAnIdleMirrorStoresNothing(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.many("--all-tables", "--mirror")
		b.createTables("t")
		process := b.follow()
		process.Events(4)
		compared := func() {
			last := b.report().LastReconcileAt
			cdctest.Eventually(b, "another comparison", func() bool {
				now := b.report().LastReconcileAt
				return now != nil && (last == nil || now.After(*last))
			})
		}
		compared()
		before := must(b.journal().Head())
		compared()
		b.equal(fmt.Sprint(must(b.journal().Head())), fmt.Sprint(before))
		b.sql("DELETE FROM t")
		b.equal(summed(process.Events(1)), "t:-1")
	})
}
