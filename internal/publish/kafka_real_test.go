package publish_test

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// keepCounting has every row of the table t count up, until the function that it returns is called.
func keepCounting(t *testing.T, db *dbtest.Database) (rounds *atomic.Int64, stop func()) {
	var stopped atomic.Bool
	done, rounds := make(chan error, 1), new(atomic.Int64)
	go func() {
		var err error
		for ; err == nil && !stopped.Load(); rounds.Add(1) {
			err = db.Run("UPDATE t SET n = n + 1", "SELECT pg_sleep(0.02)")
		}
		done <- err
	}()
	return rounds, func() {
		stopped.Store(true)
		dbtest.Must(t, <-done)
	}
}

func TestKilledLeadersLoseNothingAndKeepEachRowInOrder(t *testing.T) {
	cluster, db, cdc := dbtest.SharedKafka(t), dbtest.PostgreSQL.Database(t), cdctest.New(t)
	brokers := cluster.Brokers()
	topic := addTopic(t, brokers, "1000000")
	db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, n int)")
	cdc.OK("listen", "--dsn", db.DSN(), "-c", db.Name, "--setup", "--capture-only", "--once")
	db.Exec(t, fmt.Sprintf("INSERT INTO t SELECT id, 0 FROM generate_series(1, %d) id", counterRows))
	cdc.StartShell(fmt.Sprintf("cdc listen -c %s | cdc publish --to kafka://%s --topic %s | cdc ack", db.Name, brokers, topic))
	rounds, stop := keepCounting(t, db)
	awaitWritten := func() int {
		written := counterRows * int(rounds.Load()+1)
		kcat(t, "-C", "-q", "-b", brokers, "-t", topic, "-f", "", "-c", fmt.Sprint(written)).Wait().Want(0)
		return written
	}

	for id, node := range cluster.Nodes {
		survivor := cluster.Nodes[(id+1)%len(cluster.Nodes)].Addr()
		cdctest.Eventually(t, "the node leads a partition, and every replica is in step", func() bool {
			all := describe(t, survivor, topic)
			return slices.ContainsFunc(all, func(p kmsg.MetadataResponseTopicPartition) bool { return int(p.Leader) == id }) &&
				!slices.ContainsFunc(all, func(p kmsg.MetadataResponseTopicPartition) bool { return len(p.ISR) < len(cluster.Nodes) })
		})
		dbtest.Must(t, node.Crash())
		cdctest.Eventually(t, "others lead in its place", func() bool {
			return !slices.ContainsFunc(describe(t, survivor, topic), func(p kmsg.MetadataResponseTopicPartition) bool { return int(p.Leader) == id })
		})
		awaitWritten()
		dbtest.Must(t, node.Start())
	}
	stop()

	want := counters{sent: awaitWritten()}
	cdctest.Eventually(t, "all is acknowledged", func() bool { return cdc.Status(db.Name).Delivery[0].PendingEvents == 0 })
	want.check(t, consume(t, brokers, topic, "%s"))
}

func TestWorkersOfAGroupShareATopicAndEachGetsWholeRows(t *testing.T) {
	t.Parallel()
	brokers := dbtest.SharedKafka(t).Brokers()
	topic, cdc := addTopic(t, brokers, "1000000"), cdctest.New(t)
	var workers []*cdctest.Process
	for range 2 {
		workers = append(workers, kcat(t, "-u", "-b", brokers, "-X", "auto.offset.reset=earliest", "-G", topic, topic))
	}
	for _, worker := range workers {
		cdctest.Eventually(t, "the worker has half of the partitions", func() bool {
			_, latest, _ := strings.Cut(worker.Stderr()[max(0, strings.LastIndex(worker.Stderr(), "rebalanced")):], "assigned:")
			latest, _, _ = strings.Cut(latest, "\n")
			return strings.Count(latest, topic) == partitions/len(workers)
		})
	}
	var source counters
	wantReceipts(t, cdc.Pipe(source.batch(2*counterRows), "publish", "--to", "kafka://"+brokers, "--topic", topic).Want(0), "r")

	// Were a row shared, a worker would get other than both its changes, one after the other.
	inPartition := map[string]int{}
	for _, partition := range consume(t, brokers, topic, "%p") {
		inPartition[partition]++
	}
	var all []string
	for _, worker := range workers {
		var own []string
		assigned := worker.Stderr()[strings.LastIndex(worker.Stderr(), "assigned:"):]
		for partition, count := range inPartition {
			for i := 0; i < count && strings.Contains(assigned, "["+partition+"]"); i++ {
				own = append(own, worker.Line())
			}
		}
		if len(own) == 0 {
			t.Error("a worker got nothing")
		}
		(&counters{sent: len(own)}).check(t, own)
		all = append(all, own...)
	}
	source.check(t, all)
}

func TestACompactedTopicEqualsTheTable(t *testing.T) {
	t.Parallel()
	brokers, db, cdc := dbtest.SharedKafka(t).Brokers(), dbtest.PostgreSQL.Database(t), cdctest.New(t)
	topic := "cdc-test-" + rand.Text()
	db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, n int)", "INSERT INTO t SELECT id, 0 FROM generate_series(0, 200) id")
	cdc.OK("listen", "--dsn", db.DSN(), "-c", db.Name, "--setup", "--snapshot", "--capture-only", "--once")
	for range 10 {
		db.Exec(t, "UPDATE t SET n = n + id")
	}
	db.Exec(t, "DELETE FROM t WHERE id % 7 = 1", "UPDATE t SET id = id + 1000 WHERE id % 7 = 2", "INSERT INTO t VALUES (8, -1), (9, -1)")

	// Only closed segments are compacted, and a segment closes at a later write.
	var messages []string
	cdctest.Eventually(t, "the topic is compacted", func() bool {
		db.Exec(t, "UPDATE t SET n = n + 1 WHERE id = 0")
		cdc.Shell(fmt.Sprintf("cdc listen -c %s --once | cdc publish --to kafka://%s --topic %s --create-topics --partitions 1 "+
			"--topic-config cleanup.policy=compact --topic-config segment.ms=100 --topic-config min.cleanable.dirty.ratio=0 | cdc ack", db.Name, brokers, topic)).Want(0)
		messages = consume(t, brokers, topic, `%k\t%s`)
		return len(messages) < 300
	})

	// A row is the last message of its key, unless that deletes it or gives it another key.
	rows := map[string][]string{}
	for _, message := range messages {
		key, value, _ := strings.Cut(message, "\t")
		delete(rows, key)
		if after := parse(t, value).After; after != nil && key == fmt.Sprintf(`{"id":"%s"}`, after["id"]) {
			rows[key] = []string{after["id"].String(), after["n"].String()}
		}
	}
	got, want := slices.SortedFunc(maps.Values(rows), slices.Compare), db.Rows(t, "SELECT id, n FROM t")
	if slices.SortFunc(want, slices.Compare); !slices.EqualFunc(got, want, slices.Equal) {
		t.Fatalf("the topic holds %q, and the table %q", got, want)
	}
}
