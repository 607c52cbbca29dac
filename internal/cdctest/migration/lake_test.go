package migration_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"cdc/internal/cdctest/lake"
	"cdc/internal/cdctest/migration"
	"cdc/internal/dbtest"
)

// eachLake runs a test for each source. Its mirror's one copy is filled from the views of a lake by each call of catchUp.
func eachLake(t *testing.T, test func(m *mirror, catchUp func() *dbtest.Database)) {
	dbtest.OnlyWithAll(t, "it needs DuckDB")
	for _, from := range origins() {
		t.Run(from.name, func(t *testing.T) {
			t.Parallel()
			m := newMirror(t, from.engine, dbtest.SQLite)
			m.ownPublication = from.publication
			capture := m.captureName(string(dbtest.SQLite))
			var flags []string
			test(m, func() *dbtest.Database {
				if flags == nil {
					flags = append(m.firstFlags(capture), "--to", "lake/")
				}
				m.cdc.OK(append([]string{"sync", "--once"}, flags...)...)
				dbtest.Must(t, lake.Load(m.cdc.OK("export", "--to", "lake", "--views").Stdout, m.copies[capture]))
				return m.copies[capture]
			})
		})
	}
}

func TestALakesViewsEqualTheSourceAfterEachMigration(t *testing.T) {
	t.Parallel()
	eachLake(t, func(m *mirror, catchUp func() *dbtest.Database) {
		all := m.prepare()
		catchUp()
		for n := 0; m.step(all, n); n++ {
			catchUp()
			m.compare(all)
		}
		for _, p := range all {
			m.touch(p)
		}
		catchUp()
		m.compare(all)
	})
}

func TestALakesViewsEqualTheSourceAfterChainsOfMigrations(t *testing.T) {
	t.Parallel()
	const chains, rounds, migrationsPerRound = 6, 4, 3
	seed, _ := strconv.ParseUint(os.Getenv("CDC_TEST_SEED"), 10, 64)
	eachLake(t, func(m *mirror, catchUp func() *dbtest.Database) {
		random := rand.New(rand.NewPCG(seed, uint64(len(m.t.Name()))))
		var writer migration.Writer
		history := make([][]string, chains)
		prefix := func(chain int) string { return fmt.Sprintf("%c_", 'a'+chain) }
		for n := range 2 * chains {
			name := prefix(n/2) + strconv.Itoa(1+n%2)
			m.source.Exec(m.t, migration.Named(migration.Standard, name))
			dbtest.Must(m.t, writer.Insert(m.source, m.tables(name)[0], 12))
		}
		catchUp()
		for range rounds {
			for n := range chains * migrationsPerRound {
				history[n%chains] = append(history[n%chains], m.migrateAtRandom(prefix(n%chains), random, &writer)...)
			}
			shown := catchUp()
			for chain := range chains {
				if err := migration.CompareAll(m.source, shown, prefix(chain)); err != nil {
					m.t.Fatalf("%v\nafter:\n\t%s", err, strings.Join(history[chain], "\n\t"))
				}
			}
		}
	})
}
