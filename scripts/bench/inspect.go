package main

import (
	"fmt"
	"strings"
	"time"

	"cdc/internal/dbtest"
)

func (b *bench) peek() {
	s := b.loaded(b.bulkLoad())
	summary := b.repeat(b.peekSummary(s, b.bulkLoad().rows()))
	reportAtMost("`--summary` of "+b.bulkLoad().String(), summary.took, peer{decodingAlone, b.repeat(decodeAlone(s, b.bulkLoad().rows())).took}, 2)
	reportMemory("peak memory", summary.peak, listenMemory)

	s = b.newSource()
	defer s.server.Close()
	s.markStart()
	// A note just short of being compressed makes 2 KiB of WAL a transaction.
	s.write(fmt.Sprintf(`DO $$ BEGIN FOR n IN 1..%d LOOP
		INSERT INTO orders VALUES (n, 1, 'new', 0, false, repeat('n', 1850)); COMMIT; END LOOP; END $$`, 10+b.scaled(512*1024)))
	waiting := s.number("SELECT pg_current_wal_lsn() - confirmed_flush_lsn FROM pg_replication_slots")
	took := b.typicalRun(10, eventMarker, "peek", "--dsn", s.DSN(), "--slot", "start", "--limit", "10")
	reportWithin("`--limit 10` with "+formatSize(int64(waiting))+" of one-row transactions waiting", took, b.psqlOnce(s, "SELECT 1"), time.Second)
}

func (b *bench) peekSummary(s *source, rows int) trial {
	return func() sample {
		measured := b.shell("cdc peek --dsn %s --slot start --summary --format json > summary", s.DSN())
		if count(b.path("summary"), fmt.Sprintf(`"Events":%d,`, rows)) == 0 {
			failf("the summary does not count every row:\n%s", b.output("cat", "summary"))
		}
		return measured
	}
}

func (b *bench) psqlOnce(s *source, query string) peer {
	return peer{"psql with `" + query + "`", typical(func() time.Duration {
		start := time.Now()
		b.output(must(dbtest.PostgresProgram("psql")), "-X", s.DSN(), "-c", query)
		return time.Since(start)
	})}
}

// withTables returns a server with many empty tables, all in the publication "bench".
func (b *bench) withTables(tables int) *source {
	s := b.newServer()
	s.write(fmt.Sprintf(`DO $$ BEGIN FOR n IN 1..%d LOOP
		EXECUTE format('CREATE TABLE table_%%s (id int PRIMARY KEY, amount int, updated_at timestamptz)', n); COMMIT; END LOOP; END $$`, tables))
	check(s.Run("CREATE PUBLICATION bench FOR ALL TABLES"))
	return s
}

func (b *bench) inspect() {
	tables := b.scaled(5000)
	s := b.withTables(tables)
	defer s.server.Close()
	if report := b.cdc("inspect", "--dsn", s.DSN(), "--format", "json"); strings.Count(report, "table_") < tables {
		failf("inspect does not name all %d tables", tables)
	}
	took := typical(func() time.Duration { return b.shell("cdc inspect --dsn %s", s.DSN()).took })
	reportWithin("`inspect` of "+formatCount(tables)+" tables", took, b.psqlOnce(s, "TABLE information_schema.columns"), time.Second)

	const captures = 100
	b.removeCaptures()
	check(s.Run("INSERT INTO table_1 VALUES (1, 1, now())"))
	for n := range captures {
		b.cdc("poll", "-c", fmt.Sprint("c", n), "--dsn", s.DSN(), "--table", "table_1", "--cursor", "updated_at", "--once")
	}
	took = b.typicalRun(captures, `"CaptureId":`, "status", "--offline", "--format", "json")
	reportWithin("`status --offline` of 100 captures", took, peer{"`cdc --version`", b.typicalRun(1, "version", "--version")}, 100*time.Millisecond)
}
