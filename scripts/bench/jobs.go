package main

import (
	"fmt"
	"time"

	"cdc/internal/dbtest"
)

const (
	someJobs  = 4
	roundTrip = 20 * time.Millisecond
)

// jobs sets copies with --jobs beside the same with one, on this machine and over a long way.
func (b *bench) jobs() {
	large, rows := b.loaded(b.bulkLoad()), b.bulkLoad().rows()
	tables := max(b.scaled(200), 2)
	many := b.withTables(tables)
	defer many.server.Close()
	many.write(fmt.Sprintf(`DO $$ BEGIN FOR n IN 1..%d LOOP
		EXECUTE format('INSERT INTO table_%%s SELECT g, g, now() FROM generate_series(1, 1000) g', n); END LOOP; END $$`, tables))
	oneTable, manyTables := formatCount(rows)+" rows", formatCount(tables)+" tables of 1,000 rows"

	ours, one := b.copyWithJobs(large, large.DSN(), rows)
	reportAtMost(oneTable, ours.took, one, 1.1)
	reportMemory("peak memory", ours.peak, 64*mib)
	ours, one = b.copyWithJobs(many, many.DSN(), tables*1000)
	reportAtMost(manyTables, ours.took, one, 1.1)

	// A small run would only wait for its connections.
	away := time.Duration(float64(roundTrip) * min(1, 20*b.scale))
	far := func(name string, s *source, rows int, window int64) {
		proxy := must(dbtest.StartProxy(s.Addr))
		defer proxy.Close()
		proxy.Delay(dbtest.Latency{RoundTrip: away, Window: window})
		ours, one := b.copyWithJobs(s, s.Via(proxy).DSN(), rows)
		reportFaster(fmt.Sprintf("%s, %s away, window of %s", name, formatTime(away), formatSize(window)), ours.took, one, 1)
	}
	far(manyTables, many, tables*1000, 3*mib)
	far(oneTable, large, rows, 3*mib) // the widest that Linux opens by default
	far(oneTable, large, rows, mib/2)
}

// copyWithJobs only stores the rows, since jobs do nothing for their way out.
func (b *bench) copyWithJobs(s *source, dsn string, rows int) (ours sample, one peer) {
	copying := func(jobs int) trial {
		return func() sample {
			b.removeCaptures()
			s.newSlot("pgoutput")
			measured := b.shell("cdc listen --dsn %s --slot s --publication bench --snapshot --once --capture-only --jobs %d", dsn, jobs)
			if stored := b.status("s").Capture.Events; stored != int64(rows) {
				failf("%d events are stored, want %d", stored, rows)
			}
			return measured
		}
	}
	results := b.inTurns(copying(someJobs), copying(1))
	return results[0], peer{"one job", results[1].took}
}
