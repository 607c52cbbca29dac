package main

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"cdc/internal/catalog"
	"cdc/internal/cdctest"
)

func (s *source) sync(to string) string {
	return fmt.Sprintf("cdc sync --once --dsn %s --slot s --publication bench --to '%s'", s.DSN(), to)
}

// dropAll leaves an empty database.
func (s *source) dropAll() { s.write("DROP SCHEMA public CASCADE; CREATE SCHEMA public") }

func (b *bench) syncFirstCopy() {
	s, rows, destination := b.loaded(b.bulkLoad()), b.bulkLoad().rows(), b.newServer()
	defer destination.server.Close()
	results := b.inTurns(
		b.carry(s, destination, destination.dropAll, func() sample {
			s.newSlot("pgoutput")
			return b.shell("%s", s.sync(destination.DSN()))
		}),
		b.carry(s, destination, destination.dropAll, func() sample {
			// The rest of the dump would add an index that a copy does not get.
			return b.shell(`(pg_dump --table orders --section pre-data --section data %s; echo 'ALTER TABLE public.orders ADD PRIMARY KEY (id);') |
				psql -Xq -v ON_ERROR_STOP=1 %s`, s.DSN(), destination.DSN())
		}))
	dump := peer{"pg_dump \\| psql", results[1].took}
	reportAtMost(formatCount(rows)+" rows into PostgreSQL", results[0].took, dump, 1.2)
	reportMemory("peak memory", results[0].peak, pipeMemory)
}

// syncBacklog loads a new source for each run, since a sync that began after the load would copy the table instead.
func (b *bench) syncBacklog() {
	destination := b.newServer()
	defer destination.server.Close()
	var ours, theirs []sample
	for range b.runs {
		s := b.newSource()
		s.markStart()
		s.rewind("pgoutput")
		destination.dropAll()
		b.removeCaptures()
		b.shell("%s", s.sync(destination.DSN()))
		check(destination.Run("CREATE INDEX ON orders (updated_at, id)")) // as the subscription's table has
		s.write(fmt.Sprintf("CALL fill(%d, %d)", b.bulkLoad().transactions, b.bulkLoad().rowsEach))

		ours = append(ours, b.shell("cdc sync -c s --once"))
		wantSameOrders(s, destination)
		theirs = append(theirs, b.carry(s, destination, destination.empty, func() sample { return subscribe(s, destination) })())
		s.server.Close()
	}
	reportAtMost(b.bulkLoad().String()+" into PostgreSQL", summarize(ours).took, peer{"a subscription", summarize(theirs).took}, 1.2)
	reportMemory("peak memory", summarize(ours).peak, pipeMemory)
}

// catalogLooks measures what it costs to look at the catalog. No flag turns that off, so the peer is the release, which takes no looks.
func (b *bench) catalogLooks() {
	s, rows := b.loaded(b.bulkLoad()), b.bulkLoad().rows()
	today := b.binary
	store := func(binary string) trial {
		return func() sample {
			b.use(binary)
			defer b.use(today)
			b.removeCaptures()
			s.rewind("pgoutput")
			measured := b.shell("%s --once --capture-only --stream-only", s.listen())
			if stored := b.status("s").Capture.Events; stored != int64(rows) {
				failf("%d events are stored, want %d", stored, rows)
			}
			return measured
		}
	}
	results := b.inTurns(store(today), store(must(cdctest.BuildReleased())))
	reportAtMost("storing "+b.bulkLoad().String(), results[0].took, peer{"the release, which does not watch", results[1].took}, 1.02)
	b.lookAtManyTables()
}

func (b *bench) lookAtManyTables() {
	tables := b.scaled(5000)
	s := b.withTables(tables)
	defer s.server.Close()
	ctx := context.Background()
	conn := must(pgx.Connect(ctx, s.DSN()))
	defer conn.Close(ctx)
	var oids []uint32
	check(conn.QueryRow(ctx, "SELECT array_agg(oid) FROM pg_class WHERE relkind = 'r' AND relname LIKE 'table\\_%'").Scan(&oids))

	var watch catalog.Watch
	look := func() time.Duration {
		start := time.Now()
		if seen := len(must(watch.Look(ctx, conn, oids)).Tables); seen != tables {
			failf("the look shows %d tables, want %d", seen, tables)
		}
		return time.Since(start)
	}
	client := b.psqlOnce(s, "TABLE pg_attribute")
	timeBeside("the first look at "+formatCount(tables)+" tables", look(), client).print()
	reportWithin("each later look", typical(look), client, 100*time.Millisecond)

	b.removeCaptures()
	s.newSlot("pgoutput")
	first := b.shell("%s", s.sync("file:tables.sqlite"))
	if got := b.output("sqlite3", "tables.sqlite", "SELECT count(*) FROM sqlite_schema WHERE type = 'table' AND name GLOB 'table_*'"); got != fmt.Sprint(tables) {
		failf("SQLite has %s tables, want %d", got, tables)
	}
	reportCost("their first `sync` into SQLite", first)
	idle := b.repeat(func() sample { return b.shell("cdc sync -c s --once") })
	reportCost("an idle `sync --once`", idle)
	reportMemory("peak memory", max(first.peak, idle.peak), pipeMemory)
}
