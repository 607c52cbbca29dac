package main

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"syscall"
	"time"

	"cdc/internal/dbtest"
)

// asDebezium has cdc and the real connector write the same values to a file, on each load.
func (b *bench) asDebezium() {
	jvm := b.startDebezium()
	defer jvm.Close()
	for _, l := range []load{b.bulkLoad(), b.smallLoad(), {1, b.scaled(2_000_000)}} {
		s := b.loaded(l)
		rewind := func() { s.rewind("pgoutput") }
		jvm.compare(l.String(), 5, s, l.rows(), rewind, `"op":"c"`, "--allow large-transactions", "no_data")
	}
}

func (b *bench) debeziumSnapshot() {
	jvm := b.startDebezium()
	defer jvm.Close()
	s, rows := b.loaded(b.bulkLoad()), b.bulkLoad().rows()
	jvm.compare("a snapshot of "+formatCount(rows)+" rows", 0, s, rows, func() { s.newSlot("pgoutput") }, `"op":"r"`, "--snapshot", "initial")
}

// debeziumLatency counts from a row's updated_at, which its insert sets.
func (b *bench) debeziumLatency() {
	jvm := b.startDebezium()
	defer jvm.Close()
	s := b.newSource()
	defer s.server.Close()
	delays := func(reader *follower) []time.Duration {
		return b.delays(s, transactionsPerSecond, reader, `"updated_at":"([^"]+)"`, time.RFC3339Nano)
	}
	b.removeCaptures()
	s.newSlot("pgoutput")
	ours := delays(b.follow(b.binary, s.listenArgs("--auto-ack", "--format", "debezium")...))

	pipe := b.path("values")
	check(syscall.Mkfifo(pipe, 0o600))
	defer os.Remove(pipe)
	for _, interval := range []string{"500", "1"} { // its default, and the least
		s.newSlot("pgoutput")
		reader := b.follow("cat", pipe)
		jvm.connect(s, pipe, map[string]string{"poll.interval.ms": interval})
		theirs := delays(reader)
		check(jvm.Do("stop"))
		name := "Debezium with `poll.interval.ms=" + interval + "`"
		timeBeside("median at 1,000 transactions a second", percentile(ours, 50), peer{name, percentile(theirs, 50)}).print()
		timeBeside("p99", percentile(ours, 99), peer{name, percentile(theirs, 99)}).print()
	}
}

// debezium is one JVM, which runs one connector at a time.
type debezium struct {
	*dbtest.Debezium
	b          *bench
	connectors int
}

// startDebezium returns a JVM that has loaded and compiled a connector's code, on a load of its own.
func (b *bench) startDebezium() *debezium {
	jvm := &debezium{Debezium: must(dbtest.StartDebezium(must(os.MkdirTemp(b.dir, "debezium")))), b: b}
	b.atExit(jvm.Close)
	warmUp := load{b.scaled(1000), 100}
	s := b.loaded(warmUp)
	s.rewind("pgoutput")
	jvm.toFile(s, warmUp.rows(), `"op":"c"`, "no_data")
	return jvm
}

// connect starts a connector on the slot "s". Each has a new name, and so no offset.
func (d *debezium) connect(s *source, file string, settings map[string]string) {
	all := map[string]string{"topic.prefix": "shop", "slot.name": "s", "publication.name": "bench", "snapshot.mode": "no_data"}
	maps.Copy(all, settings)
	d.connectors++
	check(d.Connect("values", file, fmt.Sprint("connector", d.connectors), s.Database, all))
}

// compare has both empty the slot that prepare makes. The factor is the target; 0 is none.
func (d *debezium) compare(name string, factor float64, s *source, rows int, prepare func(), marker, flags, snapshotMode string) {
	results := d.b.inTurns(func() sample {
		d.b.removeCaptures()
		prepare()
		return d.b.toFile(rows, marker, "%s --once --auto-ack --format debezium -o topic.prefix=shop %s", s.listen(), flags)
	}, func() sample {
		prepare()
		return d.toFile(s, rows, marker, snapshotMode)
	})
	ours, theirs := results[0], results[1]
	reportFaster(name, ours.took, peer{"Debezium", theirs.took}, factor)
	figure{name: "peak memory", ours: formatSize(ours.peak), beside: "Debezium, " + formatSize(theirs.peak), target: formatSize(listenMemory), met: ours.peak <= listenMemory}.print()
}

// toFile times a connector until it has written the last row. Its queue is larger than by default, and it waits less for that to fill.
func (d *debezium) toFile(s *source, rows int, marker, snapshotMode string) sample {
	path, last := d.b.path("out"), fmt.Appendf(nil, `"after":{"id":%d,`, rows)
	out := must(os.Create(path))
	defer out.Close()
	syscall.Sync()
	start := time.Now()
	d.connect(s, path, map[string]string{"snapshot.mode": snapshotMode, "max.batch.size": "8192", "max.queue.size": "32768", "poll.interval.ms": "10"})
	await("Debezium has written the last row", time.Hour, func() bool {
		check(d.Err())
		tail := make([]byte, 2048)
		read, _ := out.ReadAt(tail, max(0, must(out.Stat()).Size()-int64(len(tail)))) // a short file gives less
		return bytes.Contains(tail[:read], last)
	})
	measured := sample{took: time.Since(start), peak: peakOf(d.Pid)}
	check(d.Do("stop"))
	if got := count(path, marker); got != rows {
		failf("Debezium wrote %d rows, want %d", got, rows)
	}
	check(os.Remove(path))
	return measured
}

// peakOf is the most that a running process has had resident.
func peakOf(pid int) int64 {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))
	_, line, _ := bytes.Cut(status, []byte("VmHWM:"))
	var kib int64
	must(fmt.Sscan(string(line), &kib))
	return kib << 10
}
