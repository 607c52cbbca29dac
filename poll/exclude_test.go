package poll

import (
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
	"cdc/internal/sqldb"
)

// withholds polls once, and wants the word in the output and the secret nowhere.
func (b *bench) withholds(word string, flags ...string) (stderr string) {
	b.Helper()
	result := b.run(flags...).Want(0)
	b.contains(result.Stdout, word)
	if strings.Contains(result.Stdout+result.Stderr, "SECRET") {
		b.Fatal(result)
	}
	return result.Stderr
}

func (b *bench) createPeople() {
	b.sql("CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL, ssn varchar(9), note varchar(9), card varchar(9))", "INSERT INTO t VALUES (1,1,'SECRET','open','visa')")
}

func TestAnExcludedColumnStaysOutUntilItIsLetOut(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.createPeople()
		columns := func(flags ...string) string {
			b.sql("UPDATE t SET u=u+1")
			return shown(b.poll(flags...), "ssn/note/card")
		}
		b.equal(columns("--exclude-column", "t.SSN"), "open/visa")
		b.equal(columns("--exclude-column", "card"), "open")
		b.run("--include-column", "nope").Want(2, "no column nope")
		b.run("--include-column", "ssn", "--exclude-column", "ssn").Want(2, "both")
		b.equal(columns("--include-column", "card"), "open/visa")
		b.equal(columns(), "open/visa")
		b.equal(columns("--exclude-column", "", "--exclude-column", "note"), "SECRET/visa")
	})
}

func TestARenamedColumnStaysOut(t *testing.T) {
	t.Parallel()
	for name, migration := range map[string][]string{
		"renamed":  {"ALTER TABLE t RENAME COLUMN ssn TO tax"},
		"replaced": {"ALTER TABLE t RENAME COLUMN ssn TO tax", "ALTER TABLE t ADD ssn varchar(9)"},
		"swapped":  {"ALTER TABLE t RENAME COLUMN ssn TO x", "ALTER TABLE t RENAME COLUMN note TO ssn", "ALTER TABLE t RENAME COLUMN x TO note"},
		"rebuilt":  {"CREATE TABLE n (id int PRIMARY KEY, u int NOT NULL, tax varchar(9), note varchar(9), card varchar(9))", "INSERT INTO n SELECT * FROM t", "DROP TABLE t", "ALTER TABLE n RENAME TO t"},
	} {
		t.Run(name, func(t *testing.T) {
			on(t, everyEngine, func(b *bench) {
				b.createPeople()
				b.with("--exclude-column", "ssn")
				b.withholds("visa")
				b.sql(append(migration, "UPDATE t SET u=2")...)
				stderr := b.withholds("visa")
				b.sql("UPDATE t SET u=3")
				b.withholds("visa")
				b.sql("UPDATE t SET u=4")
				b.contains(strings.Join(cdctest.Summaries(b.takeHint(stderr, "is excluded too")), ""), "SECRET")
			})
		})
	}
}

func TestAnExcludedColumnThatIsGoneStopsItsTableUnlessItWasPlainlyDropped(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.createPeople()
		b.withholds("visa", "--exclude-column", "ssn")
		b.sql("ALTER TABLE t DROP COLUMN note", "ALTER TABLE t RENAME COLUMN ssn TO note", "UPDATE t SET u=2")
		if b.db.Engine == dbtest.PostgreSQL { // it numbers its columns
			b.withholds("visa")
			b.sql("ALTER TABLE t DROP COLUMN note", "UPDATE t SET u=3")
			b.withholds("visa")
			return
		}
		for range 2 {
			b.equal(b.run().Want(2, "excluded column ssn is gone", "--include-column ssn").Stdout, "")
		}
		b.withholds("visa", "--include-column", "ssn", "--exclude-column", "note")
		b.sql("ALTER TABLE t DROP COLUMN note", "UPDATE t SET u=3")
		b.equal(shown(b.takeHint(b.run().Want(2).Stderr, "if it was dropped"), "card"), "visa")
	})
}

func TestARenamedTableKeepsItsColumnOut(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.createPeople()
		b.many("--all-tables", "--reconcile", "0s", "--exclude-column", "t.ssn")
		b.withholds("visa")
		b.sql("ALTER TABLE t RENAME TO old", "CREATE TABLE t (id int PRIMARY KEY)", "CREATE TABLE unlike (k int PRIMARY KEY, ssn varchar(9))", "INSERT INTO unlike VALUES (1,'public')")
		covered := must(Covered(b.Context(), b.capture(), must(sqldb.ParseDSN("", b.dsn))))
		b.equal(covered[0].Table+" "+strings.Join(covered[0].Columns, ","), "old id,u,note,card")
		b.contains(b.withholds(`"public"`), "column ssn of old is excluded too")
		b.sql("UPDATE old SET note='again'")
		b.withholds("again")
	})
}

func TestRowsThatWereReadAcrossARenameAreNotSent(t *testing.T) {
	on(t, onlyPostgres, func(b *bench) {
		b.createPeople()
		process := b.follow("--exclude-column", "ssn")
		process.Events(1)
		// The poll has looked at the catalog, and waits to read the table.
		migration := b.db.Session(b)
		migration("BEGIN", "ALTER TABLE t RENAME ssn TO x", "ALTER TABLE t RENAME note TO ssn", "ALTER TABLE t RENAME x TO note", "UPDATE t SET u=2")
		b.awaitLockWait()
		migration("COMMIT")
		b.equal(process.Events(1)[0].After.String(), "card=visa id=1 u=2")
	})
}

func (b *bench) awaitLockWait() {
	cdctest.Eventually(b, "a statement waits for the table", func() bool {
		return b.db.Value(b, "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation IS NOT NULL AND database = (SELECT oid FROM pg_database WHERE datname = current_database())") == "1"
	})
}
