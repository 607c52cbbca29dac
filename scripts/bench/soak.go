package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"cdc/internal/dbtest/child"
)

// gauge is something that must stay flat, give or take its slack.
type gauge struct {
	name    string
	read    func() int64
	format  func(int64) string
	slack   int64
	history []int64
}

func (b *bench) soak() {
	s := b.newSource()
	defer s.server.Close()
	b.removeCaptures()
	s.newSlot("pgoutput")
	listener := b.follow(b.binary, s.listenArgs()...)
	defer listener.stop()
	ack := b.command(b.binary, "ack")
	ack.Stdin, ack.Stderr = listener.lines, os.Stderr
	must(child.Start(ack))
	defer func() { _ = ack.Process.Kill() }() // first, or it would turn to the slot when the listener goes

	seconds := max(12, b.scaled(30*60))
	pgbench, transactions := b.startWriters(s, seconds)
	defer pgbench.stop()
	gauges := b.soakGauges(s, listener.pid)
	for range seconds {
		time.Sleep(time.Second)
		for _, g := range gauges {
			g.history = append(g.history, g.read())
		}
	}
	await("every row is acknowledged", time.Minute, func() bool {
		status := b.status("s")
		return status.Capture.Events == int64(transactions) && status.Delivery[0].PendingEvents == 0
	})
	for _, g := range gauges {
		first, last := slices.Max(g.history[:seconds/3]), slices.Max(g.history[seconds-seconds/3:])
		figure{
			name: g.name + ", highest in the last third", ours: g.format(last), beside: "the first third, " + g.format(first),
			target: "at most " + g.format(g.slack) + " more", met: last <= first+g.slack,
		}.print()
	}
}

func (b *bench) soakGauges(s *source, pid int) []*gauge {
	proc := fmt.Sprintf("/proc/%d/", pid)
	resident := regexp.MustCompile(`VmRSS:\s*(\d+) kB`)
	return []*gauge{
		{name: "memory", format: formatSize, slack: 8 * mib, read: func() int64 {
			match := resident.FindSubmatch(must(os.ReadFile(proc + "status")))
			if match == nil {
				failf("the listener has exited")
			}
			return must(strconv.ParseInt(string(match[1]), 10, 64)) << 10
		}},
		{name: "open files", format: func(n int64) string { return fmt.Sprint(n) }, slack: 4, read: func() int64 {
			return int64(len(must(os.ReadDir(proc + "fd"))))
		}},
		{name: "journal", format: formatSize, slack: 16 * mib, read: func() int64 {
			// du fails, but still adds up, when a segment is trimmed under it.
			total, _, _ := strings.Cut(b.output("sh", "-c", "du -sk captures || true"), "\t")
			return must(strconv.ParseInt(total, 10, 64)) << 10
		}},
		{name: "retained WAL", format: formatSize, slack: 16 * mib, read: func() int64 {
			return int64(s.number("SELECT pg_current_wal_lsn() - restart_lsn FROM pg_replication_slots WHERE slot_name = 's'"))
		}},
	}
}
