package main

import (
	"testing"
	"time"

	"cdc/internal/capture"
	"cdc/internal/cdctest"
)

func TestRetainIsReadAsPeopleTypeIt(t *testing.T) {
	for text, want := range map[string]retention{
		"7d": {age: capture.Duration(7 * 24 * time.Hour)}, "30m": {age: capture.Duration(30 * time.Minute)}, "2 Days": {age: capture.Duration(48 * time.Hour)},
		"10GiB": {size: 10 << 30}, "500 mb": {size: 500e6}, "1G": {size: 1e9}, "OFF": {}, "0": {},
	} {
		if got, err := parseRetention(text); got != want || err != nil {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "7", "500M", "-1d", "1,5GB", "7d,1GB", "forever"} {
		if got, err := parseRetention(text); err == nil {
			t.Errorf("%q: %v", text, got)
		}
	}
}

func TestRetainedChangesHoldNoWALAndAreNoBacklog(t *testing.T) {
	s := newStage(t)
	// A reader that began before --retain was given must not trim what that keeps.
	reader := s.StartShell("exec cdc read -c c --auto-ack > /dev/null")
	s.insert(1, 1, 1)
	s.OK(s.listen("--once", "--capture-only")...)
	cdctest.Eventually(t, "the reader runs", func() bool { return s.pending() == 0 })
	s.insert(14, 10, 100_000)
	s.OK(s.listen("--once", "--capture-only", "--retain", "1d", "--max-backlog", "3MiB")...)
	cdctest.Eventually(t, "all is acknowledged", func() bool { return s.pending() == 0 })
	reader.Stop()

	s.insert(1, 1, 1)
	end := s.OK(s.listen("--once", "--auto-ack")...).Events()[0].Position.EndLSN
	if s.db.Value(t, "SELECT (confirmed_flush_lsn >= '"+end+"')::int FROM pg_replication_slots WHERE slot_name = current_database()") != "1" {
		t.Error("the slot was left behind")
	}
	if kept := len(s.segments()); kept < 3 || s.pending() != 0 {
		t.Fatal(kept, "segments")
	}
	cdctest.WantAll(t, s.OK("status", "c", "--offline").Stdout, "--retain=24h")

	all := len(s.segments())
	if s.OK(s.listen("--once", "--retain", "5MiB")...); len(s.segments()) < 2 || len(s.segments()) == all {
		t.Fatal("by size:", s.segments())
	}
	// An idle listener lets them expire, though nothing is acknowledged.
	listener := s.Start(s.listen("--retain", "1ms")...)
	cdctest.Eventually(t, "they expire", func() bool { return len(s.segments()) == 1 })
	listener.Stop()
}

func TestRetainWithoutAConsumerSaysThatNothingIsAcknowledged(t *testing.T) {
	s := newStage(t)
	s.OK("reset", "-c", "c", "--drop-consumer", "default")
	s.insert(1, 1, 1)
	s.OK(s.listen("--once", "--capture-only", "--retain", "1d")...).Want(0, "has no consumer", "cdc listen -c c --auto-ack > /dev/null")
	if s.Shell("cdc listen -c c --once --auto-ack > /dev/null").Want(0); s.pending() != 0 {
		t.Fatal("the hint left a backlog")
	}
}
