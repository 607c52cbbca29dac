package main

import (
	"strings"
	"time"

	"cdc/internal/dbtest"
)

func (b *bench) watch() {
	tables := b.scaled(5000)
	s := b.withTables(tables)
	defer s.server.Close()
	psql, among := b.psqlOnce(s, "SELECT 1"), " of "+formatCount(tables)+" tables"
	reportWithin("PostgreSQL, all"+among, b.untilWatching(s.Database, "table_1"), psql, time.Second)
	reportWithin("PostgreSQL, one"+among, b.untilWatching(s.Database, "table_1", "--table", "table_1"), psql, time.Second)

	for _, engine := range dbtest.MySQLEngines() {
		log := b.newLogSource(engine)
		check(log.Run("CREATE TABLE table_1 (id int PRIMARY KEY)"))
		once := typical(func() time.Duration { return b.shell("cdc listen -c s --once > /dev/null").took })
		reportWithin(string(engine), b.untilWatching(log.Database, "table_1"), peer{"`listen --once`", once}, time.Second)
		log.server.Close()
	}
}

// untilWatching times watch up to its word that it is ready, and checks that a change made at that moment is shown.
func (b *bench) untilWatching(db *dbtest.Database, table string, flags ...string) time.Duration {
	return typical(func() time.Duration {
		check(db.Run("DELETE FROM " + table))
		start := time.Now()
		f := b.follow("sh", append([]string{"-c", `exec "$0" "$@" 2>&1`, b.binary, "watch", "--dsn", db.DSN()}, flags...)...)
		defer f.stop()
		first := f.line()
		took := time.Since(start)
		check(db.Run("INSERT INTO " + table + " (id) VALUES (7)"))
		if !strings.Contains(first, "watching") || !strings.Contains(f.line(), `"Id":"7"`) {
			failf("watch does not show the change that follows %q", first)
		}
		return took
	})
}
