package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

const (
	transactionsPerSecond = 1000
	writers               = 8
)

// startWriters commits one-row transactions at a steady rate, and returns how many there will be.
func (b *bench) startWriters(s *source, seconds int) (pgbench *follower, transactions int) {
	return b.startWritersAt(s, transactionsPerSecond, seconds)
}

func (b *bench) startWritersAt(s *source, rate, seconds int) (pgbench *follower, transactions int) {
	check(s.Run("CREATE SEQUENCE IF NOT EXISTS ids"))
	check(os.WriteFile(b.path("insert.sql"),
		[]byte(`INSERT INTO orders VALUES (nextval('ids'), 1, 'new', 9.99, false, 'a note', '{"tag": "web"}')`), 0o600))
	each := seconds * rate / writers
	return b.follow(must(dbtest.PostgresProgram("pgbench")), "--no-vacuum", "--protocol=prepared", "--file=insert.sql",
		"--client", strconv.Itoa(writers), "--rate", strconv.Itoa(rate), "--transactions", strconv.Itoa(each), s.DSN()), each * writers
}

func (b *bench) latency() {
	s := b.newSource()
	defer s.server.Close()
	b.latencyAt(s, transactionsPerSecond)
	b.latencyAt(s, 10*transactionsPerSecond)
}

func (b *bench) latencyAt(s *source, rate int) {
	b.removeCaptures()
	s.newSlot("pgoutput")
	ours := b.delays(s, rate, b.follow(b.binary, s.listenArgs("--auto-ack")...), `"CommitTimestamp":"([^"]+)"`, time.RFC3339Nano)

	s.newSlot("wal2json")
	reader := b.follow(must(dbtest.PostgresProgram("pg_recvlogical")), "-d", s.DSN(), "--slot", "s", "--start", "--no-loop",
		"-o", "format-version=2", "-o", "include-timestamp=1", "-o", "include-transaction=0", "-f", "-")
	theirs := b.delays(s, rate, reader, `"timestamp":"([^"]+)"`, "2006-01-02 15:04:05.999999-07")

	const name = "wal2json, which does not sync"
	timeBeside("median at "+formatCount(rate)+" transactions a second", percentile(ours, 50), peer{name, percentile(theirs, 50)}).print()
	reportWithin("p99", percentile(ours, 99), peer{name, percentile(theirs, 99)}, 5*time.Millisecond)
	timeBeside("p99", percentile(ours, 99), b.oneSync()).print()
}

// delays compares each commit time in a reader's output with the time at which its line arrives.
// The server stamps a commit before it syncs it, so that sync counts too.
func (b *bench) delays(s *source, rate int, reader *follower, pattern, layout string) (delays []time.Duration) {
	defer reader.stop()
	await("the reader streams", cdctest.Patience, func() bool {
		return s.number("SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'") == 1
	})
	pgbench, transactions := b.startWritersAt(s, rate, b.scaled(10))
	defer pgbench.stop()
	stamp := regexp.MustCompile(pattern)
	for len(delays) < transactions {
		line := reader.line()
		arrived := time.Now()
		for _, match := range stamp.FindAllStringSubmatch(line, -1) {
			delays = append(delays, arrived.Sub(must(time.Parse(layout, match[1]))))
		}
	}
	return delays
}

// oneSync times a small append and its sync on the disk that holds the captures.
func (b *bench) oneSync() peer {
	file := must(os.Create(b.path("sync")))
	defer file.Close()
	return peer{"one sync", typical(func() time.Duration {
		start := time.Now()
		must(file.Write(make([]byte, 512)))
		check(file.Sync())
		return time.Since(start)
	})}
}

func (b *bench) startup() {
	s := b.newSource()
	defer s.server.Close()
	b.removeCaptures()
	s.newSlot("pgoutput")
	sync := b.oneSync()
	reportWithin("`listen --once` on an idle slot", b.typicalRun(0, eventMarker, s.listenArgs("--once")...), sync, 100*time.Millisecond)
	reportWithin("`ack` beside a running listener", b.ackBesideListener(s), sync, 20*time.Millisecond)
	b.openPending(s, b.scaled(1024))
}

func (b *bench) ackBesideListener(s *source) time.Duration {
	listener := b.follow(b.binary, s.listenArgs()...)
	defer listener.stop()
	return typical(func() time.Duration {
		check(s.Run("INSERT INTO orders SELECT count(*), 1, 'new', 0, false FROM orders"))
		receipt := must(cdctest.ParseLines[cdctest.Batch](listener.line()))[0].Receipt
		start := time.Now()
		b.cdc("ack", receipt)
		return time.Since(start)
	})
}

// openPending leaves that many MiB in a new capture, behind a batch of one row, and times reading that batch.
func (b *bench) openPending(s *source, mebibytes int) {
	b.removeCaptures()
	s.newSlot("pgoutput")
	// The server compresses these notes, which keeps its WAL small.
	s.write(fmt.Sprintf(`DO $$ BEGIN
		INSERT INTO orders VALUES (-1, 1, 'new', 0, false);
		FOR i IN 1..%d LOOP
			COMMIT;
			INSERT INTO orders SELECT i * 100 + n, 1, 'new', 0, false, repeat('n', 16384) FROM generate_series(1, 64) n;
		END LOOP; END $$`, mebibytes))
	capture := b.shell("%s --once --capture-only --consumer default --max-backlog 100GiB", s.listen())
	pending := b.status("s").Delivery[0].PendingBytes
	if pending < int64(mebibytes)*mib {
		failf("only %s is pending, want %d MiB", formatSize(pending), mebibytes)
	}
	took := b.typicalRun(1, eventMarker, strings.Fields("read -c s --max-batches 1 --batch-events 1")...)
	reportWithin("`read` of one batch with "+formatSize(pending)+" pending", took, b.oneSync(), 20*time.Millisecond)
	reportMemory("peak memory while capturing that", capture.peak, listenMemory)
	b.removeCaptures()
}

func (b *bench) status(capture string) cdctest.Status {
	return must(cdctest.ParseLines[cdctest.Status](b.cdc("status", "-c", capture, "--format", "json", "--offline") + "\n"))[0]
}
