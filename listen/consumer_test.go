package listen_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// consumer keeps the output of runs that may be killed. Each acknowledges into a file of its own.
type consumer struct {
	*source
	files []string
}

func (s *source) consumer() *consumer { return &consumer{source: s} }

func (c *consumer) run(args ...string) *cdctest.Process {
	c.t.Helper()
	file, err := os.CreateTemp(c.cdc.Home, "output")
	dbtest.Must(c.t, err)
	defer file.Close()
	c.files = append(c.files, file.Name())
	cmd := c.cdc.Command(append(args, "--auto-ack")...)
	cmd.Stdout = file
	return c.cdc.StartCommand(cmd)
}

// killAfter kills the latest run once it has printed so many bytes. It reports whether that came before its end.
func (c *consumer) killAfter(run *cdctest.Process, size int64) bool {
	c.t.Helper()
	for deadline := time.Now().Add(cdctest.Patience); run.Running(); time.Sleep(2 * time.Millisecond) {
		info, err := os.Stat(c.files[len(c.files)-1])
		dbtest.Must(c.t, err)
		if info.Size() >= size {
			break
		}
		if time.Now().After(deadline) {
			c.t.Fatalf("the run printed %d bytes of %d: %s", info.Size(), size, run.Stderr())
		}
	}
	return c.kill(run)
}

func (c *consumer) kill(run *cdctest.Process) (killed bool) {
	c.t.Helper()
	run.Kill()
	result := run.Wait()
	if result.Status != 137 {
		result.Want(0)
	}
	return result.Status == 137
}

// batches returns each batch once, and fails if one came back altered or out of order.
func (c *consumer) batches() (batches []cdctest.Batch) {
	c.t.Helper()
	var lastID, lastLine string
	for _, file := range c.files {
		content, err := os.ReadFile(file)
		dbtest.Must(c.t, err)
		seen := string(content)
		for line := range strings.Lines(seen[:strings.LastIndexByte(seen, '\n')+1]) {
			if line == lastLine {
				continue
			}
			parsed, err := cdctest.ParseLines[cdctest.Batch](line)
			dbtest.Must(c.t, err)
			if parsed[0].BatchID <= lastID {
				if !c.printedBefore(file, line) {
					c.t.Fatalf("batch %s came back altered, or out of order", parsed[0].BatchID)
				}
				continue
			}
			batches, lastID, lastLine = append(batches, parsed[0]), parsed[0].BatchID, line
		}
	}
	return batches
}

func (c *consumer) printedBefore(file, line string) bool {
	for _, earlier := range c.files {
		if earlier == file {
			break
		}
		if content, err := os.ReadFile(earlier); err == nil && strings.Contains(string(content), line) {
			return true
		}
	}
	return false
}

// events fails if an event is in two batches.
func (c *consumer) events() (events []cdctest.Event) {
	c.t.Helper()
	seen := map[string]bool{}
	for _, batch := range c.batches() {
		for _, event := range batch.Events {
			if seen[event.EventID] {
				c.t.Fatalf("event %s, %v, is in two batches", event.EventID, event)
			}
			seen[event.EventID], events = true, append(events, event)
		}
	}
	return events
}

func (s *source) wantRebuilt(events []cdctest.Event, table string, columns ...string) {
	s.t.Helper()
	var replica cdctest.Replica
	replica.Apply(events...)
	dbtest.Must(s.t, replica.Compare(s.Database, table, columns...))
}

// churn runs writers until stop. A write may fail, as when keys collide or the server is down.
func (s *source) churn(writers int, statement func(*rand.Rand) string) (stop func()) {
	var stopped atomic.Bool
	var written atomic.Int64
	var running sync.WaitGroup
	for writer := range writers {
		running.Go(func() {
			for random := seeded(writer); !stopped.Load(); time.Sleep(3 * time.Millisecond) {
				if s.Run(statement(random)) == nil {
					written.Add(1)
				}
			}
		})
	}
	end := func() {
		stopped.Store(true)
		running.Wait()
	}
	s.t.Cleanup(end)
	return func() {
		cdctest.Eventually(s.t, "the writers have written", func() bool { return written.Load() > 100 })
		end()
	}
}

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 1)) }

// mixedWrite changes t (id, n, doc) with keys below limit. An update leaves doc, which is stored out of line, unchanged.
func mixedWrite(random *rand.Rand, limit int) string {
	id, other := random.IntN(limit), random.IntN(limit)
	insert := fmt.Sprintf("INSERT INTO t VALUES (%d, 0, repeat(md5('%d'), 70)) ON CONFLICT DO NOTHING", id, other)
	switch random.IntN(8) {
	case 0, 1:
		return insert
	case 2:
		return fmt.Sprintf("UPDATE t SET n = n + 1 WHERE id BETWEEN %d AND %[1]d + 2", id)
	case 3:
		return fmt.Sprintf("DELETE FROM t WHERE id = %d", id)
	case 4:
		return fmt.Sprintf("BEGIN; %s; DELETE FROM t WHERE id = %d; ROLLBACK", insert, id+1)
	}
	return fmt.Sprintf("UPDATE t SET id = %d WHERE id = %d AND NOT EXISTS (SELECT FROM t WHERE id = %[1]d)", other, id)
}

func countOf(events []cdctest.Event, matches func(cdctest.Event) bool) (count int) {
	for _, event := range events {
		if matches(event) {
			count++
		}
	}
	return count
}

func wantSome(t *testing.T, what string, events []cdctest.Event, matches func(cdctest.Event) bool) {
	t.Helper()
	if countOf(events, matches) == 0 {
		t.Fatalf("the test proves nothing: none of %d events is %s", len(events), what)
	}
}

func isCopied(event cdctest.Event) bool { return event.Snapshot }

func movesUnchanged(event cdctest.Event) bool {
	return event.After["doc"].State == "Unchanged" && event.KeyBefore.String() != event.KeyAfter.String()
}

func constant(statement string) func(*rand.Rand) string {
	return func(*rand.Rand) string { return statement }
}
