package main

import (
	"fmt"
	"strings"
	"testing"

	"cdc/internal/dbtest"
)

// batchLine is a batch of one event, which writes a version of row 1.
func batchLine(batch, event, operation string, version int, note string) string {
	key, keyBefore := `{"id":{"State":"Value","Value":"1"}}`, "null"
	if operation == "update" {
		keyBefore = key
	}
	return fmt.Sprintf(`{"BatchId":%q,"Events":[{"EventId":%q,"Operation":%q,"KeyBefore":%s,"KeyAfter":%s,"Position":{"CommitLsn":"0/1"},`+
		`"After":{"version":{"State":"Value","Value":"%d"},"note":{"State":"Value","Value":%q}}}]}`+"\n",
		batch, event, operation, keyBefore, key, version, note)
}

func TestLedgerNoticesEachBrokenPromise(t *testing.T) {
	const restart, ack = "restart", "ack"
	first, second := batchLine("b1", "e1", "insert", 0, "a"), batchLine("b2", "e2", "update", 1, "b")
	for _, c := range []struct {
		want  string // empty if the promises hold
		poll  bool
		steps []string
	}{
		{want: "", steps: []string{first, restart, first, ack, restart, second}},
		{want: "came back altered", steps: []string{first, restart, batchLine("b1", "e1", "insert", 0, "other")}},
		{want: "after it was acknowledged", steps: []string{first, ack, restart, first}},
		{want: "did not come back", steps: []string{first, restart, second}},
		{want: "after a later one", steps: []string{first, second, first}},
		{want: "sorts before", steps: []string{first, batchLine("b0", "e2", "update", 1, "b")}},
		{want: "earlier batch too", steps: []string{first, batchLine("b2", "e1", "insert", 0, "a")}},
		{want: "version 2 where 1 is next", steps: []string{first, batchLine("b2", "e2", "update", 2, "b")}},
		{want: "never arrived", steps: []string{second}},
		{want: "never deleted", steps: []string{first, batchLine("b2", "e2", "insert", 0, "b")}},
		{want: "was rolled back", steps: []string{batchLine("b1", "e1", "insert", 0, rolledBack)}},
		{want: "repeats the write", poll: true, steps: []string{batchLine("b1", "e1", "upsert", 0, "a"), batchLine("b2", "e2", "upsert", 0, "a")}},
	} {
		l := newLedger(scenario{engine: dbtest.PostgreSQL, listen: !c.poll})
		run := l.beginRun()
		var err error
		for _, step := range c.steps {
			switch {
			case err != nil:
				t.Fatalf("want %q at the last step, but an earlier one failed: %v", c.want, err)
			case step == restart:
				run = l.beginRun()
			case step == ack:
				l.offer(run.last)
				l.acknowledge(run.last)
			default:
				err = l.receive(run, step)
			}
		}
		if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
