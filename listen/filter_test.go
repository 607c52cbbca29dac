package listen_test

import (
	"strings"
	"testing"
)

const filtered = `CREATE TABLE t (id int PRIMARY KEY, secret text, v text); ALTER TABLE t REPLICA IDENTITY FULL;
	CREATE TABLE other (id int PRIMARY KEY, v text)`

func TestWhatIsFilteredNeverReachesTheDisk(t *testing.T) {
	s := shared(t, filtered, "INSERT INTO t VALUES (1, 'classified', 'in-the-open')", "INSERT INTO other VALUES (1, 'classified')")
	s.publish()
	s.want(s.cdc.Run(s.first("--once", "--snapshot", "--table", "t", "--exclude-column", "t.secret")...), "upsert t id=1 v=in-the-open")
	s.exec("UPDATE other SET v = 'classified 2'; UPDATE t SET secret = 'classified 2'", "DELETE FROM t")
	events := s.want(s.cdc.Run(s.again("--once")...), "upsert t id=1 v=in-the-open", "update t id=1 v=in-the-open", "delete t id=1")
	equal(t, "old row", events[2].Before.String(), "id=1 v=in-the-open")
	equal(t, "what passes is on disk", s.stored("in-the-open"), true)
	equal(t, "what is filtered is on disk", s.stored("classified"), false)
}

func TestFiltersComeBeforeTheStops(t *testing.T) {
	s := shared(t, filtered)
	s.start("--table", "public.t", "--exclude-column", "T.Secret")
	s.exec("INSERT INTO other SELECT generate_series(1, 10001)", "TRUNCATE other", "ALTER TABLE other ADD n int", "INSERT INTO other VALUES (1)",
		"DROP TABLE other", "ALTER TABLE t ALTER secret TYPE varchar", "INSERT INTO t VALUES (1, repeat('x', 8000000), 'a')")
	s.want(s.once(), "insert t id=1 v=a")
}

func TestAFilterThatMatchesNothingOrAKeyIsRefused(t *testing.T) {
	s := shared(t, filtered)
	s.publish()
	s.refused(s.first("--table", "typo"), "--table typo matches no table")
	s.refused(s.first("--exclude-column", "t.typo"), "t.typo matches no")
	s.refused(s.first("--exclude-column", "secret"), "TABLE.COLUMN")
	s.refused(s.first("--exclude-column", "t.id"), "part of the key")
}

func TestAFilterCanBeLifted(t *testing.T) {
	s := shared(t, filtered)
	s.start("--table", "t", "--exclude-column", "t.secret")
	s.exec("INSERT INTO other VALUES (1, 'a')", "INSERT INTO t VALUES (1, 's', 'a')")
	s.want(s.once("--table", "", "--exclude-column", "").Want(0, "public.other is new"), "insert other id=1 v=a", "insert t id=1 secret=s v=a")
}

func TestRenamingDoesNotLetAnExcludedColumnOut(t *testing.T) {
	s := shared(t, filtered)
	s.start("--allow", "all", "--exclude-column", "t.secret")
	s.exec("ALTER TABLE t RENAME TO u", "INSERT INTO u VALUES (1, 'classified', 'a')", "ALTER TABLE u RENAME secret TO hidden", "INSERT INTO u VALUES (2, 'classified', 'b')")
	wantEvents(t, s.once().Want(2, "hidden", "--exclude-column").Events(), "insert u id=1 v=a")
	equal(t, "what is filtered is on disk", s.stored("classified"), false)
	s.want(s.once("--exclude-column", "u.hidden"), "insert u id=2 v=b")
}

func TestThePublicationsRowFilterAndColumnListHoldInTheCopy(t *testing.T) {
	s := shared(t, "CREATE TABLE t (id int PRIMARY KEY, v text, hidden text)", "INSERT INTO t VALUES (1, 'a', 'h'), (200, 'b', 'h')")
	s.needs(15, "a row filter")
	s.exec("CREATE PUBLICATION p FOR TABLE t (id, v) WHERE (id >= 100)")
	equal(t, "Snapshot", s.want(s.start("--snapshot"), "upsert t id=200 v=b")[0].Snapshot, true)
	s.exec("UPDATE t SET id = 101 WHERE id = 1", "UPDATE t SET id = 2 WHERE id = 200")
	s.want(s.once(), "insert t id=101 v=a", "delete t id=200")
	equal(t, "the column is on disk", s.stored("hidden"), false)

	s.exec("ALTER PUBLICATION p SET TABLE t (id, v) WHERE (id >= 500)")
	s.stops("schema-changes", "another row filter")
}

func TestALaterExclusionAddsToTheEarlierOnes(t *testing.T) {
	s := shared(t, filtered)
	s.start("--exclude-column", "t.secret")
	s.exec("INSERT INTO t VALUES (1, 'classified', 'a')")
	s.want(s.once("--exclude-column", "t.v"), "insert t id=1")
	s.exec("INSERT INTO t VALUES (2, 's', 'a')")
	s.want(s.once("--exclude-column", "", "--exclude-column", "t.v"), "insert t id=2 secret=s")
}

func TestFiltersHoldForATableWhoseNameAnotherHasTaken(t *testing.T) {
	s := shared(t, filtered)
	s.start("--allow", "all", "--table", "t", "--exclude-column", "t.secret")
	s.exec("ALTER TABLE t RENAME TO old", "CREATE TABLE t (LIKE old INCLUDING ALL)")
	for _, id := range []string{"1", "2", "3"} {
		s.exec("INSERT INTO old VALUES ("+id+", 'classified', 'a')", "INSERT INTO t VALUES ("+id+", 'classified', 'b')")
		s.want(s.once(), "insert old id="+id+" v=a", "insert t id="+id+" v=b")
		if id == "2" {
			s.reset("--accept-gap")
		}
	}
}

func TestNoRenamingLetsAnExcludedColumnOut(t *testing.T) {
	t.Parallel()
	for name, statements := range map[string]string{
		"swapped":            "ALTER TABLE t RENAME secret TO x; ALTER TABLE t RENAME v TO secret; ALTER TABLE t RENAME x TO v",
		"its name is reused": "ALTER TABLE t RENAME secret TO x; ALTER TABLE t ADD secret text",
		"retyped":            "ALTER TABLE t RENAME secret TO x; ALTER TABLE t ALTER x TYPE varchar",
	} {
		t.Run(name, func(t *testing.T) {
			s := shared(t, filtered)
			s.start("--allow", "all", "--exclude-column", "t.secret")
			s.exec(statements, "INSERT INTO t VALUES (1, 'classified', 'a')")
			_, cure, _ := strings.Cut(s.cdc.Run(s.again("--once")...).Want(2, "under another name").Stderr, "to keep it out too: ")
			cure, _, _ = strings.Cut(cure, "\n")
			equal(t, "events", len(s.cdc.Shell(cure+" --once").Want(0).Events()), 1)
			equal(t, "what is excluded is on disk", s.stored("classified"), false)
		})
	}
}

func TestAFilterOnATableHoldsForItsChildrenAndPartitions(t *testing.T) {
	s := shared(t, filtered, "CREATE TABLE kid () INHERITS (t)",
		"CREATE TABLE root (id int PRIMARY KEY, secret text) PARTITION BY RANGE (id)", "CREATE TABLE leaf PARTITION OF root DEFAULT")
	s.start("--table", "t,root", "--exclude-column", "t.secret", "--exclude-column", "root.secret")
	listener := s.follow()
	s.exec("INSERT INTO kid VALUES (1, 'classified', 'a')", "INSERT INTO root VALUES (2, 'classified')", "INSERT INTO other VALUES (3)",
		"CREATE TABLE later () INHERITS (kid); INSERT INTO later VALUES (4, 'classified', 'b')")
	wantEvents(t, listener.Events(3), "insert kid id=1 v=a", "insert leaf id=2", "insert later id=4 v=b")
}

func TestAnExclusionHoldsForAChildThatCameAndWent(t *testing.T) {
	s := shared(t, filtered)
	s.start("--exclude-column", "t.secret")
	s.exec("CREATE TABLE kid () INHERITS (t)", "INSERT INTO kid VALUES (1, 'classified', 'a')", "DROP TABLE kid")
	s.want(s.once(), "insert kid id=1 v=a")
}

func TestAChildThatIsNotPublishedIsNamed(t *testing.T) {
	s := shared(t, keyed, "CREATE PUBLICATION p FOR TABLE t")
	s.start()
	s.exec("CREATE TABLE kid (PRIMARY KEY (id)) INHERITS (t)", "INSERT INTO kid VALUES (1)")
	s.runHints(s.once().Want(0, "public.kid inherits from public.t but is not published"))
	s.exec("INSERT INTO kid VALUES (2)")
	s.want(s.once(), "insert kid id=2")
}
