package migration_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"cdc/internal/cdctest/migration"
	"cdc/internal/dbtest"
)

// A timing is how a sync's runs fall among the steps of the migrations.
type timing struct {
	name string
	play func(m *mirror, step func() bool, compare func())
}

var timings = []timing{
	{"stopped", func(m *mirror, step func() bool, compare func()) {
		for step() {
		}
		m.catchUp()
		compare()
	}},
	{"stepwise", func(m *mirror, step func() bool, compare func()) {
		for step() {
			m.catchUp()
			compare()
		}
	}},
	{"running", func(m *mirror, step func() bool, compare func()) {
		m.whileRunning(func() {
			for step() {
			}
		})
		compare()
	}},
}

// origin is a kind of source.
type origin struct {
	name        string
	engine      dbtest.Engine
	publication string
}

func origins() []origin {
	all := []origin{{"setup", dbtest.PostgreSQL, ""}, {"all-tables", dbtest.PostgreSQL, allTables}, {"sqlite", dbtest.SQLite, ""}}
	for _, engine := range dbtest.MySQLEngines() {
		all = append(all, origin{string(engine), engine, ""})
	}
	return all
}

// eachMirror runs a test for each source and timing, into every destination. Unless all tests
// are asked for, it runs only those whose names match usual, and the destinations take turns.
func eachMirror(t *testing.T, usual string, test func(*mirror, timing)) {
	for i, from := range origins() {
		for j, when := range timings {
			name, destinations := from.name+"/"+when.name, dbtest.Engines()
			if !dbtest.All() {
				if !regexp.MustCompile(usual).MatchString(name) {
					continue
				}
				destinations = destinations[(i+j)%len(destinations):][:1]
			}
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				m := newMirror(t, from.engine, destinations...)
				m.ownPublication = from.publication
				test(m, when)
			})
		}
	}
}

func TestTheCopyEqualsTheSourceAfterEachMigration(t *testing.T) {
	t.Parallel()
	eachMirror(t, "stopped|setup/stepwise|all-tables/running", func(m *mirror, when timing) {
		all := m.prepare()
		m.makeCopies()
		steps := 0
		when.play(m, func() bool {
			steps++
			return m.step(all, steps-1)
		}, func() { m.compare(all) })

		// What a migration left behind must take further changes.
		for _, p := range all {
			m.touch(p)
		}
		m.catchUp()
		m.compare(all)
	})
}

func TestTheCopyEqualsTheSourceAfterChainsOfMigrations(t *testing.T) {
	t.Parallel()
	const chains, rounds, migrationsPerRound = 8, 3, 3
	seed, _ := strconv.ParseUint(os.Getenv("CDC_TEST_SEED"), 10, 64)
	eachMirror(t, ".", func(m *mirror, when timing) {
		random := rand.New(rand.NewPCG(seed, uint64(len(m.t.Name()))))
		history := map[string][]string{} // by the prefix of a chain's tables
		var writer migration.Writer
		for n := range chains {
			prefix := fmt.Sprintf("%c_", 'a'+n)
			for _, name := range []string{prefix + "1", prefix + "2"} {
				m.source.Exec(m.t, migration.Named(migration.Standard, name))
				dbtest.Must(m.t, writer.Insert(m.source, m.tables(name)[0], 12))
			}
			history[prefix] = nil
		}
		m.makeCopies()
		defer func() {
			for prefix, statements := range history {
				if m.t.Failed() && len(m.copies) == 0 {
					m.t.Logf("%s…: %s", prefix, strings.Join(statements, "; "))
				}
			}
		}()

		round := 0
		when.play(m, func() bool {
			if round++; round > rounds {
				return false
			}
			for n := range chains * migrationsPerRound {
				prefix := fmt.Sprintf("%c_", 'a'+n%chains)
				history[prefix] = append(history[prefix], m.migrateAtRandom(prefix, random, &writer)...)
			}
			return true
		}, func() {
			for prefix := range history {
				for _, copied := range m.copies {
					if err := migration.CompareAll(m.source, copied, prefix); err != nil {
						m.t.Errorf("into %s: %v\nafter:\n\t%s", copied.Engine, err, strings.Join(history[prefix], "\n\t"))
						delete(history, prefix)
						break
					}
				}
			}
		})
	})
}

// migrateAtRandom runs one migration, with writes after some of its statements, and returns what it did.
func (m *mirror) migrateAtRandom(prefix string, random *rand.Rand, writer *migration.Writer) (done []string) {
	statements, err := migration.Random(m.source, prefix, random)
	dbtest.Must(m.t, err)
	for _, statement := range statements {
		m.source.Exec(m.t, statement)
		if random.IntN(2) == 0 {
			for _, table := range m.tables(prefix) {
				dbtest.Must(m.t, writer.Touch(m.source, table))
			}
			statement += " (and writes)"
		}
		done = append(done, statement)
	}
	return done
}

func TestAMigrationThatTouchesNoStoredValueCopiesNothing(t *testing.T) {
	t.Parallel()
	for _, publication := range []string{"", allTables} {
		m := newMirror(t, dbtest.PostgreSQL)
		m.ownPublication = publication
		all, capture := m.prepare(), m.captureName("events")
		listen := []string{"listen", "--mirror", "--once", "--auto-ack", "--format", "rows"}
		m.cdc.OK(slices.Concat(listen, m.firstFlags(capture))...)
		// The others run too: one table's fresh copy is no reason for another's.
		for n := 0; m.step(all, n); n++ {
		}
		copied := map[string]bool{}
		for _, row := range m.cdc.OK(append(listen, "-c", capture)...).Rows() {
			if row.Snapshot || row.Operation == "copy-begin" {
				copied[row.Table[:len(all[0].table)]] = true
			}
		}
		for _, p := range all {
			if p.CopiesNothing && copied[p.table] {
				t.Errorf("%v is copied again (publication %q)", p, publication)
			}
		}
		if len(copied) == 0 {
			t.Error("nothing was seen to be copied")
		}
	}
}

func TestAReaderNeverFindsATableEmptyOrMissingDuringAFreshCopy(t *testing.T) {
	t.Parallel()
	const rows = 6000 // several batches
	for _, engine := range dbtest.Engines() {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			m := newMirror(t, dbtest.PostgreSQL, engine)
			capture := m.captureName(string(engine))
			m.source.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, a int, pad text)",
				fmt.Sprintf("INSERT INTO t SELECT n, n, repeat('p', 500) FROM generate_series(1, %d) n", rows))
			m.makeCopies()
			copied := m.copies[capture]
			for _, cause := range []string{
				"", // cdc snapshot
				"ALTER TABLE t ALTER a TYPE bigint USING a * 2",
				"ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (a)",
				"CREATE TABLE t_new (LIKE t INCLUDING ALL); INSERT INTO t_new TABLE t; DROP TABLE t; ALTER TABLE t_new RENAME TO t",
				"CREATE TABLE t_new (LIKE t INCLUDING ALL); INSERT INTO t_new TABLE t; ALTER TABLE t RENAME TO t_old; ALTER TABLE t_new RENAME TO t",
				"CREATE TABLE keyless AS TABLE t; ALTER TABLE keyless REPLICA IDENTITY FULL; DROP TABLE t; ALTER TABLE keyless RENAME TO t",
			} {
				if cause == "" {
					m.cdc.OK("snapshot", "-c", capture, "--table", "t")
				} else {
					m.source.Exec(t, cause)
				}
				var done atomic.Bool
				var reader errgroup.Group
				reader.Go(func() error {
					for !done.Load() {
						if got, err := copied.QueryValue("SELECT count(*) FROM t"); got != fmt.Sprint(rows) {
							return fmt.Errorf("a reader found %q rows: %v", got, err)
						}
					}
					return nil
				})
				m.catchUp()
				done.Store(true)
				if err := reader.Wait(); err != nil {
					t.Errorf("after %q: %v", cause, err)
				}
				dbtest.Must(t, migration.CompareAll(m.source, copied, "t"))
			}
		})
	}
}

func TestTheCopyFollowsChangesToThePublication(t *testing.T) {
	t.Parallel()
	m := newMirror(t, dbtest.PostgreSQL, dbtest.Engines()...)
	m.ownPublication = "FOR TABLE t, away"
	var writer migration.Writer
	for _, name := range []string{"t", "away", "later"} {
		m.source.Exec(t, migration.Named(migration.Standard, name))
		dbtest.Must(t, writer.Insert(m.source, m.tables(name)[0], 12))
	}
	m.makeCopies()
	// Each step is followed by what the copy's t must then be, in the source's terms.
	steps := [][2]string{
		{"ALTER PUBLICATION own ADD TABLE later", "* FROM t"},
		{"ALTER PUBLICATION own DROP TABLE away; DELETE FROM away WHERE id < 16; ALTER PUBLICATION own ADD TABLE away", "* FROM t"},
		{"ALTER PUBLICATION own SET (publish = 'insert'); DELETE FROM t WHERE id = 1; ALTER PUBLICATION own SET (publish = 'insert, update, delete, truncate')", "* FROM t"},
	}
	if dbtest.SharedPostgres(t).Version() >= 15 {
		steps = append(steps,
			[2]string{"ALTER PUBLICATION own SET TABLE t WHERE (id > 6), away, later", "* FROM t WHERE id > 6"},
			[2]string{"ALTER PUBLICATION own SET TABLE t (id, b) WHERE (id > 3), away, later", "id, b FROM t WHERE id > 3"},
			[2]string{"ALTER PUBLICATION own SET TABLE t, away, later", "* FROM t"})
	}
	for _, step := range steps {
		m.source.Exec(t, strings.Split(step[0], "; ")...)
		m.source.Exec(t, "UPDATE t SET a = a + 1, b = 'again' WHERE id = 12")
		m.catchUp()
		for _, copied := range m.copies {
			dbtest.Must(t, migration.CompareAll(m.source, copied, "away"))
			dbtest.Must(t, migration.CompareAll(m.source, copied, "later"))
			got, want := copied.Rows(t, "SELECT * FROM t ORDER BY id"), m.source.Rows(t, "SELECT "+step[1]+" ORDER BY id")
			for _, row := range slices.Concat(got, want) {
				slices.Sort(row) // a column that comes back may stand elsewhere
			}
			if !slices.EqualFunc(got, want, slices.Equal) {
				t.Errorf("after %s, %s has\n%q, want\n%q", step[0], copied.Engine, got, want)
			}
		}
	}
}

func TestACopyGivesTheSourcesAnswers(t *testing.T) {
	t.Parallel()
	m := newMirror(t, dbtest.PostgreSQL, dbtest.Engines()...)
	m.source.Exec(t, "CREATE DOMAIN quantity AS int", "CREATE DOMAIN zip AS text",
		"CREATE TABLE t (id int PRIMARY KEY, price numeric(10,2), n quantity, zip zip, day date, at timestamptz, huge numeric(29,0), later int)",
		`INSERT INTO t VALUES (1, 9.99, 9, '00501', '2026-02-27', '2026-03-01 01:00+05', 12345678901234567890123456789, 999),
			(2, 11.99, 11, '9', '2026-03-02', '2026-02-28 21:00:00.5+00', 1, 1199)`)
	m.makeCopies()
	m.source.Exec(t, "ALTER TABLE t ALTER later TYPE numeric(8,2) USING later / 100.0", "ALTER TABLE t ADD added numeric(6,2) DEFAULT 9.5",
		"UPDATE t SET added = 10.25 WHERE id = 2")
	m.catchUp()

	daysBetween := map[string]string{
		"pgx": "max(day) - min(day)", "mysql": "datediff(max(day), min(day))", "sqlite": "CAST(julianday(max(day)) - julianday(min(day)) AS int)",
	}
	for _, copied := range m.copies {
		for query, want := range map[string]string{
			"SELECT max(price), max(n), max(later), max(added) FROM t":  "11.99 11 11.99 10.25",
			"SELECT id FROM t ORDER BY at DESC LIMIT 1":                 "2",
			"SELECT zip, huge FROM t ORDER BY price LIMIT 1":            "00501 12345678901234567890123456789",
			"SELECT " + daysBetween[copied.Engine.Driver()] + " FROM t": "3",
		} {
			if got := strings.Join(copied.Rows(t, query)[0], " "); got != want {
				t.Errorf("%s: %s gives %s, want %s", copied.Engine, query, got, want)
			}
		}
	}
}
