package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func sizes(batches []cdctest.Batch) (counts []int) {
	for _, batch := range batches {
		counts = append(counts, len(batch.Events))
	}
	return counts
}

func TestBatchesTakeThePreferredSizeAndSplitNoTransaction(t *testing.T) {
	s := newStage(t)
	for _, test := range []struct {
		flags []string
		want  []int
	}{
		{nil, []int{19}},
		{[]string{"--batch-events", "7"}, []int{6, 3, 10}},
		{[]string{"--batch-events", "1"}, []int{3, 3, 3, 10}},
		{[]string{"--batch-bytes", "1 kB"}, []int{9, 10}},
	} {
		s.insert(3, 3, 100)
		s.insert(1, 10, 100)
		s.OK(s.listen("--once", "--capture-only")...)
		if got := sizes(s.OK(append([]string{"read", "-c", "c", "--once", "--auto-ack"}, test.flags...)...).Batches()); !slices.Equal(got, test.want) {
			t.Errorf("%v: batches of %v, want %v", test.flags, got, test.want)
		}
	}
}

func TestBatchComesBackAfterKillWhateverTheFlags(t *testing.T) {
	s := newStage(t)
	s.insert(300, 1, 1) // more batches than the ring of cuts first has room for
	first := s.Start(s.listen("--batch-events", "1")...)
	var lines strings.Builder
	for range 300 {
		lines.WriteString(first.Line() + "\n")
	}
	first.Kill()
	first.Wait()
	again := s.OK(s.listen("--once")...)
	if again.Stdout != lines.String() {
		t.Fatal("the replay differs")
	}
	if !slices.IsSortedFunc(again.Batches(), func(a, b cdctest.Batch) int { return strings.Compare(a.BatchID, b.BatchID) }) {
		t.Fatal("batch ids do not sort in delivery order")
	}
}

func TestWindowOfOneIsLockStep(t *testing.T) {
	s := newStage(t)
	s.insert(3, 1, 1)
	listener := s.Start(s.listen("--window", "1", "--batch-events", "1")...)
	for left := int64(3); left > 0; left-- {
		batch := listener.Batch()
		cdctest.Eventually(t, "all to be stored", func() bool { return s.pending() == left })
		if out := s.Status("c", "--offline").Delivery[0].PendingBatches; out != 1 {
			t.Fatalf("%d batches are out", out)
		}
		s.OK("ack", batch.Receipt)
	}
	listener.Stop().Want(0)
}

func TestOnceGivesUpWhenNoAcknowledgementComes(t *testing.T) {
	for name, flags := range map[string][]string{"window": {"--window", "1", "--batch-events", "1"}, "backlog": {"--max-backlog", "1KiB"}} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			s.insert(3, 1, 2000)
			s.wantRows(s.OK(s.listen(append(flags, "--once")...)...).Want(0, "more is waiting").Events(), 1, 1)
			if s.Status("c", "--offline").Capture.CaughtUp {
				t.Fatal("status says caught up")
			}
			s.wantRows(s.OK(s.listen(append(flags, "--once", "--auto-ack")...)...).Events(), 1, 3)
			if !s.Status("c", "--offline").Capture.CaughtUp {
				t.Fatal("status does not say caught up")
			}
		})
	}
}

func TestLingerFillsABatch(t *testing.T) {
	s := newStage(t)
	listener := s.Start(s.listen("--linger", "1h", "--batch-events", "3", "--max-batches", "1")...)
	for stored := range int64(2) {
		s.insert(1, 1, 1)
		cdctest.Eventually(t, "the row to be stored", func() bool { return s.pending() == stored+1 })
	}
	s.insert(1, 1, 1)
	s.wantRows(listener.Wait().Want(0).Events(), 1, 3)
}

func TestUnacknowledgedBatchesEarnOneWarning(t *testing.T) {
	s := newStage(t)
	s.insert(1, 1, 1)
	listener := s.Start(s.listen()...)
	cdctest.Eventually(t, "the warning", func() bool { return listener.Stderr() != "" })
	listener.Stop().Want(0, "holding WAL", "cdc ack", "jq --unbuffered")
}

func TestClosedPipeEndsAnIdleRunQuietly(t *testing.T) {
	s := newStage(t)
	for _, command := range []string{"listen", "read"} {
		process := s.Start(command, "-c", "c")
		process.CloseStdout()
		if result := process.Wait().Want(141); result.Stderr != "" {
			t.Errorf("%s said %q", command, result.Stderr)
		}
	}
}

func TestSignalEndsARunWhoseOutputIsStalled(t *testing.T) {
	s := newStage(t)
	s.insert(1, 1000, 500)
	for status, flags := range map[int][]string{0: nil, 128 + int(syscall.SIGTERM): {"--once"}} {
		listener := s.Start(s.listen(append(flags, "--auto-ack")...)...)
		cdctest.Eventually(t, "the batch to be on its way", func() bool {
			now := s.Status("c", "--offline")
			return now.Pid == listener.Pid() && now.Capture.CaughtUp && now.Delivery[0].PendingBatches == 1
		})
		listener.Signal(syscall.SIGTERM)
		cdctest.Eventually(t, "the exit", func() bool { return !listener.Running() })
		if listener.Wait().Want(status); s.pending() != 1000 {
			t.Fatal("a batch that was not written whole was acknowledged")
		}
	}
}

func TestSecondRunnerOrReaderIsBusy(t *testing.T) {
	s := newStage(t)
	listener := s.Start(s.listen()...)
	s.awaitState("streaming")
	s.Run(s.listen("--once")...).Want(6, "busy")
	s.Run("read", "-c", "c", "--once").Want(6, "consumer default")
	s.Run("reset", "-c", "c", "--delete", "--yes").Want(6)
	s.OK("read", "-c", "c", "--once", "--consumer", "other")
	listener.Kill()
	listener.Wait()
	s.awaitState("stopped")
}

func TestOrphanedCommandNeverRunsBesideItsReplacement(t *testing.T) {
	s := newStage(t)
	s.insert(1, 1, 1)
	killed := s.Start(s.listen("--exec", "exec >/dev/null 2>&1; echo start >> log; until [ -e go ]; do sleep 0.05; done; echo end >> log")...)
	cdctest.Eventually(t, "the command", func() bool { return s.file("log") != "" })
	killed.Signal(syscall.SIGKILL)
	killed.Wait()
	next := s.Start(s.listen("--once", "--exec", "echo next >> log")...)
	cdctest.Eventually(t, "the wait", func() bool { return strings.Contains(next.Stderr(), "earlier run") })
	s.Shell("touch go")
	if next.Wait().Want(0); s.file("log") != "start\nend\nnext\n" {
		t.Fatal(s.file("log"))
	}
}

func TestCommandThatIsEndedIsNeverAcknowledged(t *testing.T) {
	s := newStage(t)
	s.insert(1, 1, 1)
	const polite = "trap 'exit 0' TERM; sleep 600 & echo $! > child; wait"
	s.Run(s.listen("--once", "--exec", polite, "--exec-timeout", "2s")...).Want(7, "ran for over 2s")
	cdctest.Eventually(t, "its child to end", func() bool { return s.Shell("ps -o stat= -p $(cat child) | grep -v Z").Stdout == "" })

	s.Shell("rm child")
	listener := s.Start(s.listen("--exec", polite)...)
	cdctest.Eventually(t, "the command", func() bool { return s.file("child") != "" })
	if listener.Stop().Want(0); s.pending() != 1 {
		t.Fatal("the batch is not pending")
	}
}

func TestStuckConsumerHoldsUpNoOtherUntilTheBacklogIsFull(t *testing.T) {
	s := newStage(t, "--capture-only", "--consumer", "fast,stuck", "--max-backlog", "100KiB")
	listener := s.Start(s.listen("--consumer", "fast", "--auto-ack")...)
	s.insert(10, 1, 1000)
	s.wantRows(listener.Events(10), 1, 10)
	s.insert(1, 1, 200_000)
	s.wantRows(listener.Events(1), 11, 11)
	s.awaitState("paused")
	s.insert(1, 1, 1)
	s.Run("reset", "-c", "c", "--drop-consumer", "stuck").Want(2, "11 unacknowledged events", "--yes")
	s.OK("reset", "-c", "c", "--drop-consumer", "stuck", "--yes")
	s.wantRows(listener.Events(1), 12, 12)
	listener.Stop().Want(0)
}

func TestJournalIsTrimmedAndALateConsumerIsTold(t *testing.T) {
	s := newStage(t)
	s.insert(20, 1, 1<<20)
	if s.Shell("cdc listen -c c --once | cdc ack").Want(0); len(s.segments()) != 1 {
		t.Fatalf("segments left: %v", s.segments())
	}
	late := s.OK("read", "-c", "c", "--once", "--consumer", "late").Want(0, "were trimmed").Events()
	s.wantRows(late, 21-len(late), 20)
}

func TestDamageIsReportedAfterWhatPrecedesIt(t *testing.T) {
	s := newStage(t)
	for range 3 {
		s.insert(1, 1, 1000)
		s.OK(s.listen("--once", "--capture-only")...)
	}
	path := s.segments()[0]
	content, err := os.ReadFile(path)
	dbtest.Must(t, err)
	content[len(content)/2] ^= 1
	dbtest.Must(t, os.WriteFile(path, content, 0o600))

	s.wantRows(s.Run(s.listen("--once", "--auto-ack")...).Want(4, path, "offset", "--accept-gap").Events(), 1, 1)
	s.Run("reset", "-c", "c", "--accept-gap").Want(2, "--yes")
	s.OK("reset", "-c", "c", "--accept-gap", "--yes")
	events := s.OK(s.listen("--once", "--auto-ack")...).Events()
	s.wantRows(events[len(events)-2:], 2, 3)
}

func TestFailingDiskLosesNothing(t *testing.T) {
	s := newStage(t, "--allow", "large-transactions")
	s.insert(1, 1, 1)
	s.insert(1, 20_000, 100)
	s.wantRows(s.Shell("ulimit -f 1000; cdc listen -c c --once --auto-ack").Want(1, "file too large").Events(), 1, 1)
	if info, err := os.Stat(s.segments()[0]); err != nil || info.Size() > 1000 {
		t.Fatal("the transaction that failed still takes room", err)
	}
	s.Shell("cdc listen -c c --once --auto-ack > /dev/full").Want(1, "no space left", "stays pending")
	s.wantRows(s.OK(s.listen("--once")...).Events(), 2, 20_001)
}

func TestAnOutputFileThatFillsLeavesTheRestPending(t *testing.T) {
	s := newStage(t)
	s.insert(40, 1, 1)
	s.OK(s.listen("--once", "--capture-only")...)
	// The file starts 10 kB short of the limit, which the capture's own files stay under.
	for _, command := range []string{"read -c c --once", "listen -c c"} {
		before := s.pending()
		result := s.Shell("truncate -s 1014000 out; echo >> out; ulimit -f 1000; cdc "+command+
			" --batch-events 1 --auto-ack >> out || { tail -n +2 out | wc -l; rm out; exit 1; }").Want(1, "file too large", "stays pending")
		if whole := fmt.Sprintln(before - s.pending()); result.Stdout != whole || whole == "0\n" {
			t.Fatalf("%s: %q batches are whole, and %q acknowledged", command, result.Stdout, whole)
		}
	}
}

func TestAckMovesTheSlotBesideAListenerAndWithout(t *testing.T) {
	s := newStage(t)
	confirmed := func(batch cdctest.Batch) bool {
		return s.db.Value(t, "SELECT (confirmed_flush_lsn >= '"+batch.Events[0].Position.EndLSN+"')::int FROM pg_replication_slots WHERE slot_name = current_database()") == "1"
	}
	listener := s.Start(s.listen()...)
	s.insert(1, 1, 1)
	first := listener.Batch()
	s.insert(1, 1, 1)
	second := listener.Batch()
	// A reply that the server got after the batches were out would have carried a wrong confirmation.
	out := s.db.Value(t, "SELECT clock_timestamp()")
	cdctest.Eventually(t, "the listener's next reply", func() bool {
		return s.db.Value(t, "SELECT count(*) FROM pg_stat_replication JOIN pg_replication_slots ON pid = active_pid WHERE slot_name = current_database() AND reply_time > '"+out+"'") == "1"
	})
	if confirmed(first) {
		t.Fatal("the slot moved before the acknowledgement")
	}
	s.OK("ack", first.Receipt)
	cdctest.Eventually(t, "the confirmation", func() bool { return confirmed(first) })
	if listener.Stop().Want(0); confirmed(second) {
		t.Fatal("the slot moved past a pending batch")
	}
	s.OK("ack", "--dsn", "postgres://nobody@"+closedAddress(t)+"/x", second.Receipt).Want(0, "warning", "not moved")
	if s.OK("ack", second.Receipt); !confirmed(second) {
		t.Fatal("ack did not move the slot")
	}
}

func closedAddress(t *testing.T) string {
	proxy := dbtest.NewProxy(t, "")
	proxy.Close()
	return proxy.Addr()
}
