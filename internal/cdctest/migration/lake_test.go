package migration_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cdc/internal/cdctest/lake"
	"cdc/internal/cdctest/migration"
	"cdc/internal/dbtest"
)

// lakeMirror is a source that a sync follows into a lake. Its one copy is filled from the lake's views.
type lakeMirror struct {
	*mirror
	capture string
}

func eachLake(t *testing.T, test func(m lakeMirror)) {
	dbtest.OnlyWithAll(t, "it needs DuckDB")
	for _, from := range origins() {
		t.Run(from.name, func(t *testing.T) {
			t.Parallel()
			m := newMirror(t, from.engine, dbtest.SQLite)
			m.ownPublication = from.publication
			test(lakeMirror{m, m.captureName(string(dbtest.SQLite))})
		})
	}
}

func (m lakeMirror) makeLake() {
	m.cdc.OK(append([]string{"sync", "--once", "--to", "lake/"}, m.firstFlags(m.capture)...)...)
}

// show catches up, and fills the copy from the views whose names are wanted. DuckDB takes far longer to plan a view than to read it.
func (m lakeMirror) show(wanted func(name string) bool) *dbtest.Database {
	const start = "CREATE OR REPLACE VIEW "
	m.cdc.OK("sync", "--once", "-c", m.capture)
	var views strings.Builder
	for _, view := range strings.Split(m.cdc.OK("export", "--to", "lake", "--views").Stdout, start)[1:] {
		if name, _, _ := strings.Cut(view, " AS\n"); wanted(name) {
			views.WriteString(start + view)
		}
	}
	dbtest.Must(m.t, lake.Load(views.String(), m.copies[m.capture]))
	return m.copies[m.capture]
}

func (m lakeMirror) compareViews(some []*played) {
	m.show(func(name string) bool {
		return slices.ContainsFunc(some, func(p *played) bool { return strings.Contains(name, p.table) })
	})
	m.compare(some)
}

func TestALakesViewsEqualTheSourceAfterEachMigration(t *testing.T) {
	t.Parallel()
	eachLake(t, func(m lakeMirror) {
		// The other migrations give a lake the same events under either kind of publication.
		all := slices.DeleteFunc(m.prepare(), func(p *played) bool { return m.ownPublication == allTables && !p.AllTablesOnly })
		m.makeLake()
		for n := 0; m.step(all, n); n++ {
			m.compareViews(slices.DeleteFunc(slices.Clone(all), func(p *played) bool { return n >= len(p.Steps) }))
		}
		// The busy ones have had changes since their last step.
		quiet := slices.DeleteFunc(all, func(p *played) bool { return p.busy })
		for _, p := range quiet {
			m.touch(p)
		}
		m.compareViews(quiet)
	})
}

func TestALakesViewsEqualTheSourceAfterChainsOfMigrations(t *testing.T) {
	t.Parallel()
	const chains, rounds, migrationsPerRound = 6, 4, 3
	seed, _ := strconv.ParseUint(os.Getenv("CDC_TEST_SEED"), 10, 64)
	eachLake(t, func(m lakeMirror) {
		random := rand.New(rand.NewPCG(seed, uint64(len(m.t.Name()))))
		var writer migration.Writer
		history := make([][]string, chains)
		prefix := func(chain int) string { return fmt.Sprintf("%c_", 'a'+chain) }
		for n := range 2 * chains {
			name := prefix(n/2) + strconv.Itoa(1+n%2)
			m.source.Exec(m.t, migration.Named(migration.Standard, name))
			dbtest.Must(m.t, writer.Insert(m.source, m.tables(name)[0], 12))
		}
		m.makeLake()
		for range rounds {
			for n := range chains * migrationsPerRound {
				history[n%chains] = append(history[n%chains], m.migrateAtRandom(prefix(n%chains), random, &writer)...)
			}
			shown := m.show(func(string) bool { return true })
			for chain := range chains {
				if err := migration.CompareAll(m.source, shown, prefix(chain)); err != nil {
					m.t.Fatalf("%v\nafter:\n\t%s", err, strings.Join(history[chain], "\n\t"))
				}
			}
		}
	})
}
