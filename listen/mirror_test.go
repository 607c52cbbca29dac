package listen_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"cdc/internal/cdctest"
)

const (
	mirrored = `CREATE TYPE mood AS ENUM ('sad', 'glad');
		CREATE TABLE t (id int PRIMARY KEY, a int, b int, v varchar(5), m mood); INSERT INTO t VALUES (1, 10, 11, 'one', 'sad'), (2, 20, 21, 'two', 'glad')`
	parted = `CREATE TABLE t (id int PRIMARY KEY, a int) PARTITION BY RANGE (id);
		CREATE TABLE lo PARTITION OF t FOR VALUES FROM (0) TO (10); CREATE TABLE hi PARTITION OF t FOR VALUES FROM (10) TO (20);
		INSERT INTO t VALUES (1, 1), (11, 11); CREATE PUBLICATION p FOR TABLE t WITH (publish_via_partition_root)`
	keyless = "CREATE TABLE t (id int, a int); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 1), (1, 1), (2, 2)"
	write   = "INSERT INTO t (id) SELECT max(id) + 1 FROM t"
)

// migration is some statements, and whether a mirror must copy table t again for them.
type migration struct {
	setup      string
	statements []string
	copies     bool
}

var migrations = map[string]migration{
	"a column with a default":    {mirrored, []string{write, "ALTER TABLE t ADD c int DEFAULT 7", "ALTER TABLE t ALTER c SET DEFAULT 8", write}, false},
	"a backfill in the same one": {mirrored, []string{"BEGIN; " + write + "; ALTER TABLE t ADD c int; UPDATE t SET c = a; COMMIT"}, false},
	"columns swap names":         {mirrored, []string{"BEGIN; ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b; COMMIT", "UPDATE t SET a = 0 WHERE id = 1"}, false},
	"a dropped column":           {mirrored, []string{write, "ALTER TABLE t DROP a", write}, false},
	"a wider text":               {mirrored, []string{"ALTER TABLE t ALTER v TYPE varchar(9)", "UPDATE t SET v = 'much more'"}, false},
	"a new label":                {mirrored, []string{write, "ALTER TYPE mood ADD VALUE 'mad'", "UPDATE t SET m = 'mad' WHERE id = 1"}, false},
	"renames of the table":       {mirrored, []string{"ALTER TABLE t RENAME TO u", "DELETE FROM u WHERE id = 1", "ALTER TABLE u RENAME TO w", "UPDATE w SET a = 0"}, false},
	"tables swap names": {mirrored + "; CREATE TABLE u (id int PRIMARY KEY)",
		[]string{"BEGIN; ALTER TABLE t RENAME TO x; ALTER TABLE u RENAME TO t; ALTER TABLE x RENAME TO u; COMMIT", "INSERT INTO t VALUES (5)", "UPDATE u SET a = 0"}, false},
	"a truncate":       {mirrored, []string{"TRUNCATE t", "INSERT INTO t VALUES (5)"}, false},
	"a dropped table":  {mirrored, []string{write, "DROP TABLE t"}, false},
	"a new partition":  {parted, []string{"CREATE TABLE top PARTITION OF t FOR VALUES FROM (20) TO (30)", "INSERT INTO t VALUES (21)"}, false},
	"a keyless column": {keyless, []string{"ALTER TABLE t ADD c int DEFAULT 7", "UPDATE t SET a = 0 WHERE id = 2", "DELETE FROM t WHERE ctid = '(0,1)'"}, false},

	"a retyping":                 {mirrored, []string{write, "ALTER TABLE t ALTER a TYPE int USING a * 100", write}, true},
	"a truncate, then a rewrite": {mirrored, []string{"TRUNCATE t", "INSERT INTO t VALUES (5, 5)", "ALTER TABLE t ALTER a TYPE int USING a * 100"}, true},
	"a column made again":        {mirrored, []string{"ALTER TABLE t DROP m, ADD m mood", write}, true},
	"a renamed label":            {mirrored, []string{"ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", "UPDATE t SET m = 'blue' WHERE id = 2"}, true},
	"unlogged writes":            {mirrored, []string{"ALTER TABLE t SET UNLOGGED", "UPDATE t SET a = 0", "ALTER TABLE t SET LOGGED", write}, true},
	"a new key":                  {mirrored, []string{"ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, a)", "INSERT INTO t VALUES (1, 99)"}, true},
	"a table made again":         {mirrored, []string{"BEGIN; DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, z text); INSERT INTO t VALUES (9); COMMIT"}, true},
	"a key that came and went": {mirrored, []string{`BEGIN; ALTER TABLE t DROP CONSTRAINT t_pkey, REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 99);
		DELETE FROM t WHERE a = 99; ALTER TABLE t ADD PRIMARY KEY (id), REPLICA IDENTITY DEFAULT; COMMIT`}, true},
	"a new field of a composite": {"CREATE TYPE pair AS (x int, y int); CREATE TABLE t (id int PRIMARY KEY, p pair DEFAULT '(1,2)'); INSERT INTO t VALUES (1)",
		[]string{write, "ALTER TYPE pair ADD ATTRIBUTE z int", write}, true},
	"a truncated partition": {parted, []string{"TRUNCATE lo", write}, true},
	"a partition that came and went": {parted,
		[]string{"BEGIN; CREATE TABLE top PARTITION OF t FOR VALUES FROM (20) TO (30); INSERT INTO t VALUES (21); DROP TABLE top; COMMIT", write}, true},
	"a partition that was detached for a while": {strings.TrimSuffix(parted, " WITH (publish_via_partition_root)"),
		[]string{"BEGIN; ALTER TABLE t DETACH PARTITION lo; UPDATE lo SET a = 0; ALTER TABLE t ATTACH PARTITION lo FOR VALUES FROM (0) TO (10); COMMIT"}, true},
	"out of the publication": {mirrored + "; CREATE PUBLICATION p FOR TABLE t", []string{"ALTER PUBLICATION p DROP TABLE t", write, "ALTER PUBLICATION p ADD TABLE t"}, true},
}

func TestAMirrorFollowsAMigrationAndCopiesOnlyIfItMust(t *testing.T) {
	t.Parallel()
	for name, migration := range migrations {
		t.Run(name+" while stopped", func(t *testing.T) {
			s := shared(t, migration.setup)
			m := s.mirror()
			s.exec(migration.statements...)
			m.catchUp(s)
			equal(t, "copied again", len(m.copies) > 0, migration.copies)
			s.want(s.once())
		})
		t.Run(name+" while running", func(t *testing.T) {
			s := shared(t, migration.setup)
			m := s.mirror()
			listener := s.follow("--auto-ack")
			s.exec(migration.statements...)
			m.await(s, listener)
			if !migration.copies {
				equal(t, "copies", len(m.copies), 0)
			}
			m.apply(listener.Stop().Want(0).Events()...)
			m.catchUp(s)
		})
	}
}

func TestASchemaEventGoesBeforeTheFirstRowOfItsShape(t *testing.T) {
	s := shared(t, keyed, "CREATE TABLE empty (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	s.want(s.start("--mirror"), "schema empty", "copy-begin empty", "copy-end empty", "schema t", "copy-begin t", "upsert t id=1", "copy-end t")
	s.exec("INSERT INTO t VALUES (2)", "BEGIN; INSERT INTO t VALUES (3); ALTER TABLE t ADD c int DEFAULT 7; INSERT INTO t VALUES (4); COMMIT", "ALTER TABLE empty RENAME TO void")
	events := s.want(s.once(), "insert t id=2", "insert t id=3", "schema t", "insert t c=7 id=4", "schema void")
	equal(t, "the old rows' value", *events[2].Description.Column("c").OldValue, "7")
	equal(t, "the ordinal after a notice", *events[3].EventOrdinal, 1)
	equal(t, "the former name", events[4].Description.Was.Name, "empty")
}

func TestATableThatIsSwappedInIsCopiedBeforeTheOldOneLeavesItsName(t *testing.T) {
	s := shared(t, keyed, "INSERT INTO t VALUES (1)")
	m := s.mirror()
	s.exec("CREATE TABLE fresh (LIKE t INCLUDING ALL)", "INSERT INTO fresh VALUES (2)", "ALTER TABLE t RENAME TO a_old", "ALTER TABLE fresh RENAME TO t")
	events := wantEvents(t, m.catchUp(s), "schema t", "schema t", "copy-begin t", "upsert t id=2", "copy-end t",
		"schema a_old", "copy-begin a_old", "upsert a_old id=1", "copy-end a_old")
	equal(t, "the old table is gone, and then new", events[0].Description.Gone && events[5].Description.Was == nil, true)
}

func TestAMirrorCopiesATableThatWasOutsideItsPublishedSchema(t *testing.T) {
	s := shared(t, mirrored, "CREATE SCHEMA aside")
	s.needs(15, "publishing a schema")
	s.exec("CREATE PUBLICATION p FOR TABLES IN SCHEMA public")
	m := s.mirror()
	s.exec("ALTER TABLE t RENAME TO u")
	wantEvents(t, m.catchUp(s), "schema u")
	s.exec("ALTER TABLE u SET SCHEMA aside", "UPDATE aside.u SET a = 0", "ALTER TABLE aside.u SET SCHEMA public")
	m.catchUp(s)
}

// randomMigration alters a table whose columns are id and some of c0 to c3. It may fail, as when a name is taken.
func randomMigration(random *rand.Rand) string {
	table, column, other := fmt.Sprint("t", random.IntN(2)), fmt.Sprint("c", random.IntN(4)), fmt.Sprint("c", random.IntN(4))
	alter := "ALTER TABLE " + table + " "
	choices := []string{
		alter + "ADD " + column + " int", alter + "ADD " + column + " int DEFAULT " + fmt.Sprint(random.IntN(9)),
		alter + "DROP " + column, alter + "RENAME " + column + " TO " + other, alter + "RENAME " + column + " TO " + other,
		alter + "ALTER " + column + " TYPE int USING " + column + " + 1", "TRUNCATE " + table,
		"ALTER TABLE t0 RENAME TO x; ALTER TABLE t1 RENAME TO t0; ALTER TABLE x RENAME TO t1",
	}
	if choice := random.IntN(3 * len(choices)); choice < len(choices) {
		return choices[choice]
	}
	return fmt.Sprintf("INSERT INTO %s (id, %s) VALUES (%d, %d) ON CONFLICT (id) DO UPDATE SET %[2]s = %[4]d", table, column, random.IntN(6), random.IntN(1000))
}

func TestAMirrorFollowsRandomChainsOfMigrations(t *testing.T) {
	t.Parallel()
	for seed := range 4 {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := shared(t, "CREATE TABLE t0 (id int PRIMARY KEY, c0 int, c1 int)", "CREATE TABLE t1 (LIKE t0 INCLUDING ALL)")
			m, random := s.mirror(), seeded(seed)
			for round := range 8 {
				var listener *cdctest.Process
				if round%2 == 1 {
					s.awaitNoReader()
					listener = s.cdc.Start(s.again("--capture-only")...)
					s.await("the listener streams", s.ofSlot("active"))
				}
				for range 4 + random.IntN(30) {
					_ = s.Run(randomMigration(random))
				}
				if listener != nil {
					listener.Kill()
				}
				m.catchUp(s)
			}
		})
	}
}

func TestLooksWaitForAStreamThatIsFarBehind(t *testing.T) {
	s := shared(t, mirrored, "CREATE TABLE bulk (v text)")
	m := s.mirror()
	// Each run stores its look, and then finds the backlog full.
	for _, statement := range []string{"ALTER TABLE t ADD c int DEFAULT 7", "ALTER TABLE t RENAME c TO d", "ALTER TABLE t DROP v"} {
		s.exec("INSERT INTO bulk SELECT repeat('x', 1000) FROM generate_series(1, 100)", write, statement, write)
		listener := s.cdc.Start(s.again("--capture-only", "--max-backlog", "64KiB")...)
		s.awaitState("paused")
		listener.Stop().Want(0)
	}
	m.catchUp(s)
	equal(t, "copies", len(m.copies), 0)
}

func TestAFreshCopySurvivesKillsUnderWrites(t *testing.T) {
	const keys = 1500
	s := alone(t)
	s.exec(withDoc, fmt.Sprintf("INSERT INTO t SELECT g, 0, repeat(md5(g::text), 70) FROM generate_series(0, %d, 2) g", keys), "CREATE TABLE other (id serial PRIMARY KEY)")
	m := s.mirror()
	s.exec("ALTER TABLE t ALTER n TYPE bigint USING n + 100")
	stop := s.churn(2, func(random *rand.Rand) string { return mixedWrite(random, keys) + "; INSERT INTO other DEFAULT VALUES" })
	c, random := s.consumer(), seeded(0)
	for range 5 {
		c.killAfter(c.run(s.again("--max-backlog", "200KiB")...), 1+random.Int64N(400<<10))
	}
	c.run(s.again("--once")...).Wait().Want(0)
	stop()
	events := c.events()
	m.apply(events...)
	m.catchUp(s)
	is := func(operation string) func(cdctest.Event) bool {
		return func(event cdctest.Event) bool { return event.Operation == operation }
	}
	equal(t, "beginnings of the copy", countOf(events, is("copy-begin")), 1)
	during := events[slices.IndexFunc(events, is("copy-begin")):slices.IndexFunc(events, is("copy-end"))]
	wantSome(t, "a change of another table during the copy", during, func(event cdctest.Event) bool { return event.Table == "other" })
}

func TestOtherTablesFollowWhileACopyWaitsForAnOpenTransaction(t *testing.T) {
	s := alone(t)
	s.exec(mirrored, "CREATE TABLE other (id int PRIMARY KEY)")
	m := s.mirror()
	elsewhere := on(t, s.server, keyed).Session(t)
	elsewhere("BEGIN", "INSERT INTO t VALUES (1)")
	listener := s.follow("--auto-ack")
	s.exec("VACUUM FULL t")
	cdctest.Eventually(t, "the wait is told of", func() bool { return strings.Contains(listener.Stderr(), "waiting for 1 open transaction (pid") })
	s.exec("INSERT INTO other VALUES (1)")
	m.apply(wantEvents(t, listener.Events(1), "insert other id=1")...)
	s.exec("UPDATE t SET a = 0")
	elsewhere("COMMIT")
	m.await(s, listener)
}

func TestAMirrorKnowsAnExcludedColumnByItsIdentity(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		statements string
		hidden     []string
	}{
		"renamed":            {"ALTER TABLE t RENAME secret TO s2", []string{"s2"}},
		"swapped":            {"ALTER TABLE t RENAME secret TO x; ALTER TABLE t RENAME v TO secret; ALTER TABLE t RENAME x TO v", []string{"v", "secret"}},
		"in another's place": {"ALTER TABLE t DROP v; ALTER TABLE t RENAME secret TO v; ALTER TABLE t ADD secret text", []string{"v", "secret"}},
		"renamed and back":   {"ALTER TABLE t RENAME secret TO s2; UPDATE t SET id = id; ALTER TABLE t RENAME s2 TO secret", []string{"secret"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := shared(t, "CREATE TABLE t (id int PRIMARY KEY, v text, secret text DEFAULT 'classified')", "INSERT INTO t VALUES (1, 'a')")
			m := s.mirror("--exclude-column", "t.secret")
			s.exec(test.statements, write)
			s.cdc.OK(s.again("--once", "--capture-only")...)
			equal(t, "what is excluded is on disk", s.stored("classified"), false)
			m.catchUp(s, test.hidden...)
			s.exec(write)
			m.catchUp(s, test.hidden...)
		})
	}
}

func TestAnExclusionHoldsForATableMadeAgainAfterARename(t *testing.T) {
	t.Parallel()
	for rename, table := range map[string]string{"ALTER TABLE t RENAME secret TO s2": "t", "ALTER TABLE t RENAME TO u": "u"} {
		t.Run(rename, func(t *testing.T) {
			s := shared(t, "CREATE TABLE t (id int PRIMARY KEY, secret text, note text)", "INSERT INTO t VALUES (1, 'classified')")
			s.mirror("--exclude-column", "t.secret")
			s.exec(rename)
			s.cdc.OK(s.again("--once", "--capture-only")...)
			s.exec("CREATE TABLE fresh (LIKE "+table+" INCLUDING ALL)", "INSERT INTO fresh SELECT * FROM "+table,
				"INSERT INTO fresh VALUES (2, 'classified', 'in the open')", "DROP TABLE "+table, "ALTER TABLE fresh RENAME TO "+table)
			s.cdc.OK(s.again("--once", "--capture-only")...)
			equal(t, "the new table's rows are on disk", s.stored("in the open"), true)
			equal(t, "what is excluded is on disk", s.stored("classified"), false)
		})
	}
}

func TestAMirrorCopiesATableWhoseNewLabelsMayHaveTradedNames(t *testing.T) {
	t.Parallel()
	for name, statements := range map[string][]string{
		"of a new column": {
			"ALTER TABLE t ADD later stage", "UPDATE t SET later = 'open'",
			"ALTER TYPE stage RENAME VALUE 'open' TO 'active'", "ALTER TYPE stage RENAME VALUE 'new' TO 'open'",
		},
		"in one transaction": {`ALTER TABLE t ADD later stage; UPDATE t SET later = 'open';
			ALTER TYPE stage RENAME VALUE 'open' TO 'active'; ALTER TYPE stage RENAME VALUE 'new' TO 'open'`},
		"added to the enum": {
			"ALTER TYPE mood ADD VALUE 'glad'", "UPDATE t SET mood = 'glad'",
			"ALTER TYPE mood RENAME VALUE 'glad' TO 'happy'", "ALTER TYPE mood ADD VALUE 'glad'",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := shared(t, "CREATE TYPE mood AS ENUM ('ok')", "CREATE TYPE stage AS ENUM ('new', 'open')",
				"CREATE TABLE t (id int PRIMARY KEY, mood mood)", "INSERT INTO t VALUES (1, 'ok')")
			m := s.mirror()
			s.exec(statements...)
			m.catchUp(s)
		})
	}
}

func TestAMirrorNamesAGeneratedColumnThatIsNotSent(t *testing.T) {
	s := shared(t, "CREATE TABLE t (id int PRIMARY KEY)")
	s.mirror()
	s.exec("ALTER TABLE t ADD twice int GENERATED ALWAYS AS (id * 2) STORED")
	s.once().Want(0, "column twice of table public.t is generated")
}

func TestAMirrorFollowsItsOwnFilters(t *testing.T) {
	s := shared(t, "CREATE TABLE t (id int PRIMARY KEY, secret text)", "INSERT INTO t VALUES (1, 'a')")
	m := s.mirror()
	s.exec("INSERT INTO t VALUES (2, 'classified')")
	s.cdc.OK(s.again("--once", "--capture-only", "--exclude-column", "t.secret")...)
	equal(t, "what is excluded is on disk", s.stored("classified"), false)
	m.catchUp(s, "secret")
	m.apply(s.once("--exclude-column", "").Want(0).Events()...)
	m.catchUp(s)
}

func TestAMirrorCopiesEverythingAfterAReset(t *testing.T) {
	s := shared(t, mirrored, "CREATE TABLE gone (id int PRIMARY KEY)")
	m := s.mirror()
	s.dropSlot()
	s.exec("DELETE FROM t WHERE id = 1", "DROP TABLE gone", "ALTER TABLE t RENAME a TO z")
	s.createSlot()
	s.reset("--accept-gap")
	events := m.catchUp(s)
	wantEvents(t, events[:3], "schema gone", "schema t", "copy-begin t")
	equal(t, "the former name", events[1].Description.Column("z").Was, "a")
}

func TestACaptureBecomesAMirrorButNotTheReverse(t *testing.T) {
	s := shared(t, mirrored)
	s.start()
	s.exec(write)
	m := newModel(t)
	m.apply(s.once("--mirror").Want(0).Events()...)
	m.catchUp(s)
	s.once("--mirror=false").Want(2, "--resync")
	s.once("--allow", "truncate").Want(2, "--mirror allows everything")
	s.reset("--resync")
	equal(t, "first event", s.once("--mirror=false").Want(0).Events()[0].String(), "truncate t")
}

func TestAMirrorRefusesAPublicationThatKeepsChangesBack(t *testing.T) {
	s := shared(t, keyed, "CREATE PUBLICATION p FOR TABLE t WITH (publish = 'insert, update')")
	s.publish()
	s.runHints(s.refused(s.first("--mirror"), "sends no delete"))
	s.cdc.OK(s.first("--mirror", "--once")...)
}

func TestAMirrorIsRightWherePartitionsShareAKey(t *testing.T) {
	s := shared(t, keyedByRegion, "INSERT INTO t VALUES (1, 'eu', 'a'), (1, 'us', 'b'), (2, 'us', 'c')")
	m := s.mirror()
	s.exec("UPDATE t SET v = 'x' WHERE id = 2", "DELETE FROM t WHERE id = 1 AND region = 'us'")
	m.catchUp(s)

	// The warning's cure ends the copying.
	s.exec("ALTER TABLE t REPLICA IDENTITY FULL", "ALTER TABLE eu REPLICA IDENTITY FULL", "ALTER TABLE us REPLICA IDENTITY FULL")
	m.catchUp(s)
	clear(m.copies)
	s.exec("INSERT INTO t VALUES (1, 'us')", "UPDATE t SET v = 'y'", "DELETE FROM t WHERE id = 1 AND region = 'us'")
	m.catchUp(s)
	equal(t, "copies", len(m.copies), 0)
}

func TestOnceEndsThoughTablesKeepNeedingCopies(t *testing.T) {
	s := shared(t, keyedByRegion, "CREATE TABLE u (LIKE t) PARTITION BY LIST (region)", "CREATE TABLE rest PARTITION OF u (PRIMARY KEY (id)) DEFAULT",
		"ALTER PUBLICATION p ADD TABLE u", "INSERT INTO t VALUES (1, 'eu')", "INSERT INTO u VALUES (1, 'eu')")
	m := s.mirror()
	stop := s.churn(1, constant("UPDATE t SET v = random(); UPDATE u SET v = random()"))
	s.exec("UPDATE t SET v = ''")
	m.apply(s.once().Want(0).Events()...)
	stop()
	m.catchUp(s)
}

func TestSetupPublishesALaterTableAndAMirrorCopiesIt(t *testing.T) {
	s := shared(t, mirrored)
	m := newModel(t)
	m.apply(s.cdc.OK("listen", "--dsn", s.dsn, "-c", s.slot, "--setup", "--mirror", "--once", "--auto-ack").Events()...)
	listener := s.cdc.Start(s.again("--auto-ack")...)
	s.exec("CREATE TABLE later (id int PRIMARY KEY)", "INSERT INTO later VALUES (1)")
	s.await("the table is published", "EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = 'later'::regclass)")
	m.await(s, listener)
	listener.Stop().Want(0)
	s.cdc.OK("drop", "-c", s.slot, "--yes")
}

func TestATableThatIsSwappedInIsNotMissedForBeingLocked(t *testing.T) {
	s := shared(t, keyed)
	m := newModel(t)
	m.apply(s.cdc.OK("listen", "--dsn", s.dsn, "-c", s.slot, "--setup", "--mirror", "--once", "--auto-ack").Events()...)
	s.exec("CREATE TABLE fresh (id int PRIMARY KEY)", "INSERT INTO fresh VALUES (1)", "ALTER TABLE t RENAME TO old", "ALTER TABLE fresh RENAME TO t")
	vacuum := s.Session(t)
	vacuum("BEGIN", "LOCK t IN SHARE UPDATE EXCLUSIVE MODE")
	listener := s.cdc.Start(s.again("--auto-ack")...)
	s.await("the listener waits for the lock", `EXISTS (SELECT FROM pg_locks
		WHERE relation = 't'::regclass AND NOT granted AND waitstart < clock_timestamp() - interval '100 ms')`)
	vacuum("COMMIT")
	wantEvents(t, listener.Batch().Events[:1], "schema t")
	listener.Stop().Want(0)
	s.cdc.OK("drop", "-c", s.slot, "--yes")
}
