package main

import (
	"fmt"
	"path/filepath"
	"time"

	"cdc/internal/dbtest"
)

const idleTables = 100

// pollMany times a run from cron that finds nothing new in a whole database, on every engine.
func (b *bench) pollMany() {
	postgres := b.newServer()
	defer postgres.server.Close()
	b.idleMany("PostgreSQL", must(postgres.server.CreateDatabase()), "timestamptz")

	mariadb := must(dbtest.StartMySQL(dbtest.MariaDB))
	b.atExit(mariadb.Close)
	defer mariadb.Close()
	b.idleMany("MariaDB", must(mariadb.CreateDatabase()), "timestamp(6)")

	sqlite := must(dbtest.OpenSQLite(filepath.Join(b.dir, "many.sqlite")))
	defer sqlite.Close()
	b.idleMany("SQLite", sqlite, "datetime")
}

func (b *bench) idleMany(engine string, db *dbtest.Database, timeType string) {
	const rows = 100
	values := "(0, 'note', '2025-01-01 00:00:00')"
	for id := 1; id < rows; id++ {
		values += fmt.Sprintf(", (%d, 'note', '2025-01-01 00:%02d:%02d')", id, id/60, id%60)
	}
	for n := range idleTables {
		check(db.Run(fmt.Sprintf("CREATE TABLE t%d (id int PRIMARY KEY, note varchar(40), updated_at %s NOT NULL)", n, timeType),
			fmt.Sprintf("CREATE INDEX t%d_updated ON t%[1]d (updated_at, id)", n), fmt.Sprintf("INSERT INTO t%d VALUES %s", n, values)))
	}
	b.removeCaptures()
	b.toFile(idleTables*rows, eventMarker, "cdc poll -c many --dsn '%s' --all-tables --cursor updated_at --reconcile 1h --format rows --once --auto-ack", db.DSN())

	// The rows were copied moments ago. The second reading is not part of an idle run, so it is got out of the way.
	time.Sleep(time.Second)
	for _, overlap := range []string{"0s", "1m"} {
		b.toFile(0, eventMarker, "cdc poll -c many --once --overlap %s", overlap)
	}
	took := b.typicalRun(0, eventMarker, "poll", "-c", "many", "--once")
	reportWithin(fmt.Sprintf("idle `poll --once` of %d tables, %s", idleTables, engine), took, b.oneSync(), 300*time.Millisecond)
}
