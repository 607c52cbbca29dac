package poll

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"cdc/internal/capture"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// distinct drops the replays of an event, and fails if one differs or if a row's version has a second id.
func (b *bench) distinct(events []cdctest.Event) (unique []cdctest.Event) {
	b.Helper()
	byID, byVersion := map[string]string{}, map[string]string{}
	for _, event := range events {
		version := event.String()
		if earlier, replayed := byID[event.EventID]; replayed {
			b.equal(version, earlier)
			continue
		}
		if id, repeated := byVersion[version]; repeated {
			b.Fatalf("%s came as %s and as %s", version, id, event.EventID)
		}
		byID[event.EventID], byVersion[version], unique = version, event.EventID, append(unique, event)
	}
	return unique
}

// slowWriters has five writers stamp rows and commit them a while later, until the function returned is called.
func (b *bench) slowWriters() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var writers sync.WaitGroup
	for w := range 5 {
		writers.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(w)))
			stamp, longest := b.pick("now()", "now(6)", "current_timestamp"), 120*time.Millisecond
			if b.db.Engine == dbtest.SQLite {
				longest /= 5 // its writers take turns
			}
			for n := 1; ctx.Err() == nil; n++ {
				write := fmt.Sprintf("INSERT INTO t VALUES (%d,0,%s)", -5*n-w, stamp)
				if n%2 == 0 {
					write = fmt.Sprintf("UPDATE t SET v=v+1, u=%s WHERE id=%d", stamp, 5*random.IntN(20)+w+1)
				}
				tx, err := b.db.SQL.Begin()
				if err == nil {
					_, err = tx.Exec(write)
					time.Sleep(time.Duration(random.Int64N(int64(longest))))
					err = errors.Join(err, tx.Commit())
				}
				if err != nil {
					b.Error(err)
					return
				}
				if b.db.Engine == dbtest.SQLite {
					time.Sleep(50 * time.Millisecond) // SQLite does not queue its writers
				}
			}
		})
	}
	stop = func() {
		cancel()
		writers.Wait()
	}
	b.Cleanup(stop)
	return stop
}

// pagePlainly reads past the last (cursor, key) and does nothing more. The function returned ends it, and counts the rows that it has wrong.
func (b *bench) pagePlainly() (misses func() int) {
	ctx, cancel := context.WithCancel(context.Background())
	var pager sync.WaitGroup
	versions, last := map[string]string{}, []string{"0", "0", "2000-01-01 00:00:00"}
	text := b.pick("u::text", "u", "+u")
	read := func() {
		for _, row := range must(b.db.Query(fmt.Sprintf("SELECT id, v, %s AS at FROM t WHERE (u,id) > ('%s',%s) ORDER BY u, id", text, last[2], last[0]))) {
			versions[row[0]], last = row[1], row
		}
	}
	pager.Go(func() {
		for ; ctx.Err() == nil; sleep(ctx, 50*time.Millisecond) {
			read()
		}
	})
	b.Cleanup(func() { cancel(); pager.Wait() })
	return func() (count int) {
		cancel()
		pager.Wait()
		read()
		for _, row := range b.db.Rows(b, "SELECT id, v FROM t") {
			if versions[row[0]] != row[1] {
				count++
			}
		}
		return count
	}
}

func TestSlowWritersAndKills(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		// Only on MySQL does the promise depend on the overlap, which must then cover a stall of the test's machine.
		b.with("--page-size", "7", "--overlap", b.pick("0s", "5s", "0s"), "--auto-ack=false")
		b.sql("CREATE TABLE t (id int PRIMARY KEY, v int, u "+b.pick("timestamptz", "timestamp(6)", "datetime")+" NOT NULL)", "CREATE INDEX i ON t (u,id)",
			"INSERT INTO t SELECT n,0,'2025-03-01 08:00:00' FROM "+b.numbers(100))
		output := filepath.Join(b.cdc.Home, "out")
		dbtest.Must(b, os.Mkdir(output, 0o700))
		b.with("--exec", `cat > out/.new && mv out/.new "out/$CDC_BATCH_ID"`)
		stop, plainMisses := b.slowWriters(), b.pagePlainly()
		random := rand.New(rand.NewPCG(2, 2))
		for range 12 {
			process := b.follow()
			time.Sleep(time.Duration(random.IntN(900)) * time.Millisecond) // the kill is to come at any point
			process.Kill()
			process.Wait()
		}
		process := b.follow()
		b.awaitState(capture.Polling)
		stop()
		b.Logf("plain paging misses %d of %s rows", plainMisses(), b.db.Value(b, "SELECT count(*) FROM t"))

		// No --once here: its early look at the newest rows would stand in for the second read.
		var replica cdctest.Replica
		var difference error
		defer func() {
			if b.Failed() {
				b.Log(difference, process.Stderr())
			}
		}()
		cdctest.Eventually(b, "the output rebuilds the table", func() bool {
			replica = cdctest.Replica{}
			replica.Apply(b.distinct(b.cdc.Shell("cat out/* 2>/dev/null || true").Events())...)
			difference = replica.Compare(b.db, "t", "id", "v")
			return difference == nil
		})
	})
}
