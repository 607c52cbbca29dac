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
	// largeTable is past the size up to which a table is read whole, and has rows for several ranges.
	largeTable = "CREATE TABLE t (id int PRIMARY KEY, n int, doc text); INSERT INTO t SELECT g, 0, repeat('x', 100) FROM generate_series(1, 30000) g"
	// aRange is in the query for a range that is not its table's first.
	aRange = `WHERE ("id") > (`
)

// copyWith makes a capture of its own, and returns its rows as they are printed, without what tells captures apart.
func (s *source) copyWith(jobs string) (rows []string, stderr string) {
	s.t.Helper()
	s.awaitNoReader()
	result := s.cdc.OK(s.first("-c", "jobs"+jobs, "--snapshot", "--once", "--auto-ack", "--verbose", "--format", "rows", "--jobs", jobs)...)
	for line := range strings.Lines(result.Stdout) {
		_, table, _ := strings.Cut(line, `"Table":`)
		_, after, _ := strings.Cut(line, `"After":`)
		after, _, _ = strings.Cut(after, `,"Position"`)
		rows = append(rows, table[:strings.IndexByte(table, ',')]+after)
	}
	return rows, result.Stderr
}

func TestJobsChangeNeitherTheRowsNorTheirOrder(t *testing.T) {
	s := shared(t, largeTable, firstTable, "CREATE TABLE bare ()", "INSERT INTO bare DEFAULT VALUES", "CREATE TABLE empty (id int PRIMARY KEY)",
		"CREATE TYPE size AS ENUM ('small', 'large')", "CREATE DOMAIN sized AS size", "CREATE TYPE pair AS (x int, y text)",
		`CREATE TABLE bound (k0 text COLLATE "POSIX", n sized, c pair, d bytea, e int[], f char(3), g float8, doc text, PRIMARY KEY (n, k0, c, d, e, f, g))`,
		`INSERT INTO bound SELECT (ARRAY['', 'it''s \'])[g % 2 + 1], (enum_range(NULL::size))[g % 4 / 2 + 1], (g % 3, '"')::pair, '\x00', ARRAY[g % 5], 'x', g / 10.0,
			CASE WHEN g % 3 > 0 THEN repeat('y', g % 2) END FROM generate_series(1, 16384) g`,
		"CREATE TABLE parted (id int PRIMARY KEY, doc text) PARTITION BY HASH (id)",
		"CREATE TABLE part0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0)", "CREATE TABLE part1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1)",
		"INSERT INTO parted SELECT id, doc FROM t WHERE id <= 10000",
		"CREATE TABLE keyless AS SELECT * FROM t WHERE id <= 10000",
		"CREATE TABLE packed (id int PRIMARY KEY, doc text)", "INSERT INTO packed SELECT g, repeat('z', 1 << 20) FROM generate_series(1, 3) g",
		"CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root)")
	s.publish()
	alone, _ := s.copyWith("1")
	together, stderr := s.copyWith("3")
	equal(t, "rows", len(together), 30000+10+1+16384+10000+10000+3)
	equal(t, "the same rows in the same order", slices.Equal(together, alone), true)
	equal(t, "ranges that failed", strings.Count(stderr, "is read over one connection"), 0)
	equal(t, "tables that were not read ahead", strings.Count(stderr, "was not read ahead"), 1)
	wantText(t, stderr, "table packed was not read ahead: the rows do not fit")
	s.awaitNothingLeft()
}

func TestJobsReadThroughARowFilterAndAColumnList(t *testing.T) {
	s := shared(t, largeTable, "CREATE TABLE u (id int PRIMARY KEY)", "INSERT INTO u VALUES (1), (2)")
	s.needs(15, "a row filter")
	s.exec("CREATE PUBLICATION p FOR TABLE t (id, n) WHERE (id % 1000 = 0), u WHERE (id = 2)")
	s.publish()
	rows, _ := s.copyWith("4")
	equal(t, "rows", len(rows), 31)
	equal(t, "the column that is not published", strings.Contains(strings.Join(rows, ""), "doc"), false)
}

func TestJobsShareOneSnapshot(t *testing.T) {
	s := shared(t, largeTable, "CREATE TABLE u (id int PRIMARY KEY, n int)", "INSERT INTO u VALUES (1, 0)")
	s.publish()
	proxy := s.behindProxy()
	listener := s.startStalledAt(proxy, "SET TRANSACTION SNAPSHOT", s.first("--snapshot", "--once", "--capture-only", "--jobs", "4"))
	s.exec("UPDATE t SET n = 1 WHERE id % 1000 = 0", "UPDATE u SET n = 1")
	proxy.Resume()
	listener.Wait().Want(0)
	events := s.once().Want(0).Events()
	equal(t, "copied rows that show the later update", countOf(events, func(e cdctest.Event) bool { return e.Snapshot && e.After["n"].String() != "0" }), 0)
	s.wantRebuilt(events, "t", "id", "n")
	s.wantRebuilt(events, "u", "id", "n")
}

func TestJobsDoNotWaitBehindAMigrationThatWaitsForTheCopy(t *testing.T) {
	s := shared(t, largeTable)
	s.publish()
	proxy := s.behindProxy()
	listener := s.startStalledAt(proxy, aRange, s.first("--snapshot", "--once", "--capture-only", "--verbose", "--jobs", "2"))
	migrated := make(chan error, 1)
	go func() { migrated <- s.Run("BEGIN; LOCK t; COMMIT") }()
	s.await("the migration waits", "EXISTS (SELECT FROM pg_locks WHERE NOT granted AND relation = 't'::regclass)")
	proxy.Resume()
	listener.Wait().Want(0, "the rest of table t is read over one connection")
	equal(t, "the migration's error", <-migrated, nil)
	equal(t, "rows copied", countOf(s.once().Want(0).Events(), isCopied), 30000)
}

func TestJobsNeverReadATableThatHasTakenTheName(t *testing.T) {
	s := shared(t, "CREATE SCHEMA live; CREATE SCHEMA next", strings.ReplaceAll(largeTable, " t ", " live.t "),
		"CREATE TABLE next.t (LIKE live.t INCLUDING ALL); INSERT INTO next.t SELECT id, 1 FROM live.t", "CREATE PUBLICATION p FOR TABLE live.t")
	s.publish()
	proxy := s.behindProxy()
	listener := s.startStalledAt(proxy, aRange, s.first("--snapshot", "--once", "--capture-only", "--allow", "all", "--jobs", "2"))
	s.exec("ALTER SCHEMA live RENAME TO old; ALTER SCHEMA next RENAME TO live")
	proxy.Resume()
	listener.Wait().Want(0)
	events := s.once().Want(0).Events()
	equal(t, "rows of the other table", countOf(events, func(e cdctest.Event) bool { return e.After["n"].String() != "0" }), 0)
	equal(t, "rows copied", countOf(events, isCopied), 30000)
}

func TestACopyGoesOnWhenTheServerRefusesItsJobs(t *testing.T) {
	s := shared(t, largeTable)
	role := s.Name + "_limited"
	s.exec("CREATE ROLE "+role+" LOGIN REPLICATION CONNECTION LIMIT 3", "GRANT SELECT ON t TO "+role)
	s.dsn = s.DSNFor(role, "")
	s.publish()
	result := s.cdc.Run(s.first("--snapshot", "--once", "--auto-ack", "--jobs", "8")...).Want(0, "the server refuses more", "give a lower --jobs")
	equal(t, "rows copied", countOf(result.Events(), isCopied), 30000)
	s.cdc.Run(s.again("--jobs", "33")...).Want(2, "at most 32")
}

func TestACopyThatIsKilledResumesWithAnyNumberOfJobs(t *testing.T) {
	const keys = 40000
	s := alone(t)
	s.exec(withDoc, fmt.Sprintf("INSERT INTO t SELECT g, 0, repeat(md5(g::text), CASE WHEN g %% 20 = 0 THEN 70 ELSE 1 END) FROM generate_series(0, %d, 2) g", keys),
		"CREATE TABLE a (id int PRIMARY KEY, doc text)", "INSERT INTO a SELECT g, repeat('a', 200) FROM generate_series(1, 3000) g", "CREATE TABLE a_log AS SELECT 1 AS n")
	s.publish()
	stop := s.churn(2, func(random *rand.Rand) string {
		if random.IntN(10) == 0 {
			return fmt.Sprintf("INSERT INTO a_log VALUES (1); DELETE FROM a WHERE id = %d", random.IntN(3000))
		}
		return mixedWrite(random, keys)
	})
	c, random := s.consumer(), seeded(0)
	for round := range 8 {
		c.killAfter(c.run(s.first("--snapshot", "--max-backlog", "400KiB", "--jobs", fmt.Sprint(4-round%4))...), 1+random.Int64N(3<<20))
	}
	stop()
	c.run(s.again("--once", "--max-backlog", "1GiB", "--jobs", "3")...).Wait().Want(0)
	events := c.events()
	s.wantRebuilt(events, "t", "id", "n", "doc")
	s.wantRebuilt(events, "a", "id", "doc")
	s.wantRebuilt(events, "a_log", "n")
	s.awaitNothingLeft()
}
