package main

import (
	"fmt"
	"slices"
	"time"

	"cdc/internal/cdctest"
)

// besideRelease is the set that -released runs.
var besideRelease = []benchmark{
	{"released-listen", "listen and peek, beside the release", (*bench).releasedListen},
	{"released-poll", "poll, beside the release", (*bench).releasedPoll},
	{"released-apply", "listen | apply | ack, beside the release", (*bench).releasedApply},
}

// slowdownAllowed is how much longer than the release a run may take.
const slowdownAllowed = 1.05

func (b *bench) releasedListen() {
	bulk, rows := b.loaded(b.bulkLoad()), b.bulkLoad().rows()
	b.againstRelease(b.bulkLoad().String(), listenMemory, b.drain(bulk, rows, ""))
	b.againstRelease("with `--stream-only`", listenMemory, b.drain(bulk, rows, "--stream-only"))
	b.againstRelease("a snapshot of them, as `rows`", listenMemory, b.copyAll(bulk, rows))
	b.againstRelease("`peek --summary` of them", listenMemory, b.peekSummary(bulk, rows))
	for _, l := range []load{b.smallLoad(), {1, b.scaled(500_000)}} {
		b.againstRelease(l.String(), listenMemory, b.drain(b.loaded(l), l.rows(), ""))
	}

	idle := b.newSource()
	defer idle.server.Close()
	b.againstRelease("`listen --once` on an idle slot", listenMemory, func() sample {
		b.removeCaptures()
		idle.newSlot("pgoutput")
		return sample{took: b.typicalRun(0, eventMarker, idle.listenArgs("--once")...)}
	})
}

func (b *bench) releasedPoll() {
	rows := b.bulkLoad().rows()
	mariaDB, closeMariaDB := b.mariaDBOrders(rows)
	defer closeMariaDB()
	for _, engine := range []struct{ name, dsn string }{
		{"PostgreSQL", b.loaded(b.bulkLoad()).DSN()}, {"SQLite", b.sqliteOrders(rows)}, {"MariaDB", mariaDB.DSN()},
	} {
		b.againstRelease("first copy of "+formatCount(rows)+" rows of "+engine.name, listenMemory, b.firstCopy(engine.dsn, "orders", rows, ""))
	}
	b.againstRelease("copying and reconciling PostgreSQL's", reconcileMemory, func() sample {
		copied := b.firstCopy(b.loaded(b.bulkLoad()).DSN(), "orders", rows, "--reconcile 1h")()
		return copied.then(b.reconcileUnchanged())
	})
}

func (b *bench) releasedApply() {
	bulk, destination := b.loaded(b.bulkLoad()), b.newSource()
	defer destination.server.Close()
	b.againstRelease(b.bulkLoad().String()+" into PostgreSQL", pipeMemory,
		b.carry(bulk, destination, destination.empty, func() sample { return b.applyTo(bulk, destination.DSN()) }))
	b.againstRelease("the same into SQLite", pipeMemory, b.pipeInto(bulk, b.sqliteTarget(bulk)))
}

// againstRelease has the released binary and today's take turns at a trial. They also take
// turns at going first, since the second finds the caches warm.
func (b *bench) againstRelease(name string, memory int64, measure trial) {
	today, released := b.binary, must(cdctest.BuildReleased())
	defer b.use(today)
	samples := map[string][]sample{}
	order := []string{released, today}
	for range b.runs {
		for _, binary := range order {
			b.use(binary)
			samples[binary] = append(samples[binary], measure())
		}
		slices.Reverse(order)
	}

	ours, theirs := summarize(samples[today]), summarize(samples[released])
	reportAtMost(name, ours.took, peer{"the release", theirs.took}, slowdownAllowed)
	if ours.peak == 0 {
		return // too short a run to be measured from outside
	}
	timeBeside("its processor time", max(ours.cpu, time.Millisecond), peer{"the release", max(theirs.cpu, time.Millisecond)}).print()
	figure{
		name: "its peak memory", ours: formatSize(ours.peak), beside: "the release, " + formatSize(theirs.peak),
		ratio: fmt.Sprintf("%.2f×", float64(ours.peak)/float64(theirs.peak)), target: formatSize(memory), met: ours.peak <= memory,
	}.print()
}
