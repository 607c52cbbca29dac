package debezium_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// These are the steps of docs/debezium.md, with a write between any two and a transaction that is open throughout.
func TestTakingOverFromDebeziumLeavesNoGap(t *testing.T) {
	realEngines(t, func(t *testing.T, engine dbtest.Engine) {
		s, debezium := newSource(t, engine, "CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)"), startPeer(t)
		old, rows := variant{name: "old"}, 1
		insert := func() string {
			rows++
			return fmt.Sprintf("INSERT INTO t VALUES (%d)", rows)
		}
		awaitLast := func() { debezium.await(old, fmt.Sprintf(`"after":{"id":%d}`, rows)) }
		debezium.start("values", s, old)
		awaitLast()
		straddling := s.Session(t)
		straddling("BEGIN", insert())
		first := []string{"listen", "--dsn", s.DSN(), "-c", "shop", "--allow", "all", "--once", "--capture-only"}
		if engine == dbtest.MySQL {
			s.write(insert())
			s.cdc.OK(first...)
		}
		s.write(insert())
		awaitLast()
		dbtest.Must(t, debezium.Do("stop"))
		s.write(insert())
		straddling(insert(), "COMMIT")
		if engine == dbtest.PostgreSQL {
			s.cdc.OK(append(first, "--slot", s.Name+"_old", "--publication", "dbz_publication")...)
		}
		s.write(insert())

		theirs, err := os.ReadFile(filepath.Join(debezium.dir, old.name))
		dbtest.Must(t, err)
		ours := s.listen(old.flags()...).Want(0).Stdout
		values, err := cdctest.ParseLines[struct{ After struct{ ID int } }](string(theirs) + ours)
		dbtest.Must(t, err)
		seen := map[int]bool{}
		for _, value := range values {
			seen[value.After.ID] = true
		}
		if len(seen) != rows || strings.Contains(ours, `"after":{"id":1}`) {
			t.Errorf("of %d rows, Debezium gave\n%s\nand cdc\n%s", rows, theirs, ours)
		}
	})
}

func TestACompactedTopicEqualsTheTable(t *testing.T) {
	brokers := dbtest.SharedKafka(t).Brokers()
	eachEngine(t, func(t *testing.T, engine dbtest.Engine) {
		s := newSource(t, engine, "CREATE TABLE t (id int PRIMARY KEY, n int)",
			"INSERT INTO t VALUES "+join(make([]int, 200), ", ", func(id, _ int) string { return fmt.Sprintf("(%d, 0)", id) })).capture("--snapshot")
		s.write(slices.Repeat([]string{"UPDATE t SET n = n + id"}, 10)...)
		s.write("DELETE FROM t WHERE id % 7 = 1", "UPDATE t SET id = id + 1000 WHERE id % 7 = 2", "INSERT INTO t VALUES (8, -1), (9, -1)")
		topic := s.Name + "." + s.Name + ".t"
		if engine == dbtest.PostgreSQL {
			topic = s.Name + ".public.t"
		}

		// Only closed segments are compacted, and a segment closes at a later write.
		var messages []string
		cdctest.Eventually(t, "the topic is compacted", func() bool {
			s.write("UPDATE t SET n = n + 1 WHERE id = 0")
			s.cdc.Shell("cdc listen -c shop --once | cdc publish --to kafka://" + brokers + " --format debezium -o topic.prefix=" + s.Name + " --create-topics --partitions 1 " +
				"--topic-config cleanup.policy=compact --topic-config segment.ms=100 --topic-config min.cleanable.dirty.ratio=0 | cdc ack").Want(0)
			read, err := exec.Command("kcat", "-C", "-q", "-e", "-Z", "-b", brokers, "-t", topic, "-f", `%k\t%s\n`).Output()
			dbtest.Must(t, err)
			messages = strings.Split(strings.TrimSpace(string(read)), "\n")
			return len(messages) < 300
		})

		// This reader knows nothing of deletes or key changes: a row is its key's last value, unless that is null.
		rows := map[string][]string{}
		for _, message := range messages {
			key, text, _ := strings.Cut(message, "\t")
			if delete(rows, key); text != "NULL" {
				var value struct {
					Payload struct{ After struct{ ID, N json.Number } }
				}
				dbtest.Must(t, json.Unmarshal([]byte(text), &value))
				rows[key] = []string{value.Payload.After.ID.String(), value.Payload.After.N.String()}
			}
		}
		got, want := slices.SortedFunc(maps.Values(rows), slices.Compare), s.Rows(t, "SELECT id, n FROM t")
		if slices.SortFunc(want, slices.Compare); !slices.EqualFunc(got, want, slices.Equal) {
			t.Fatalf("the topic holds %q, and the table %q", got, want)
		}
	})
}
