package listen_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"cdc/internal/dbtest"
)

func emit(transactional bool, prefix, content string) string {
	return fmt.Sprintf("SELECT pg_logical_emit_message(%t, '%s', '%s')", transactional, prefix, content)
}

// flush commits a transaction with no change, since a message that is not transactional is read only once it is flushed.
const flush = "SELECT pg_logical_emit_message(true, 'other', '')"

// told sums up rows as "insert 1" and "billing:paid", and returns their ids too.
func told(t *testing.T, output string) (summary string, ids []string) {
	t.Helper()
	var words []string
	for line := range strings.Lines(output) {
		var row struct {
			EventID, Operation, ID string
			Message                *struct{ Prefix, Content, ContentBase64 string }
		}
		dbtest.Must(t, json.Unmarshal([]byte(line), &row))
		if ids = append(ids, row.EventID); row.Operation == "message" {
			words = append(words, row.Message.Prefix+":"+row.Message.Content+row.Message.ContentBase64)
		} else {
			words = append(words, row.Operation+" "+row.ID)
		}
	}
	return strings.Join(words, ", "), ids
}

func TestMessagesComeInTheirPlaceAndOnlyToThoseWhoAsk(t *testing.T) {
	s := shared(t, keyed)
	s.start("--messages", "billing", "--messages", "audit, a,b")
	s.copySlot(s.slot + "_plain")
	s.copySlot(s.slot + "_all")
	s.exec("BEGIN", rows("t", 1, 1), emit(true, "billing", "paid"), emit(true, "billing2", "no"), "SAVEPOINT a", emit(true, "billing", "undone"),
		"ROLLBACK TO a", emit(false, "audit", "at once"), rows("t", 2, 1), "COMMIT",
		"BEGIN", emit(true, "billing", "never"), emit(false, "audit", "tried"), "ROLLBACK",
		`SELECT pg_logical_emit_message(true, 'billing', '\xff00'::bytea)`)

	got, ids := told(t, s.once("--format", "rows").Want(0).Stdout)
	equal(t, "the events", got, "audit:at once, insert 1, billing:paid, insert 2, audit:tried, billing:/wA=")
	equal(t, "distinct ids", len(slices.Compact(slices.Sorted(slices.Values(ids)))), len(ids))

	plain, plainIDs := told(t, s.cdc.OK(s.first("--slot", s.slot+"_plain", "--once", "--format", "rows")...).Stdout)
	equal(t, "without the flag", fmt.Sprint(plain, plainIDs), fmt.Sprint("insert 1, insert 2", []string{ids[1], ids[3]}))
	all, allIDs := told(t, s.cdc.OK(s.first("--slot", s.slot+"_all", "--once", "--format", "rows", "--messages", "*")...).Stdout)
	wantText(t, all, "billing:paid, billing2:no, insert 2")
	equal(t, "the ids in another capture", fmt.Sprint(slices.Delete(allIDs, 3, 4)), fmt.Sprint(ids))

	s.exec(emit(true, "billing", "late"), rows("t", 3, 1))
	s.want(s.once("--messages", ""), "insert t id=3")
}

func TestAMessageOutsideATransactionIsHeldUntilAcknowledgedAndComesOnce(t *testing.T) {
	s := alone(t)
	s.exec(keyed)
	s.start("--messages", "m")
	s.exec(emit(false, "m", "1"), emit(false, "m", "2"), flush)
	first := s.cdc.OK(s.again("--once", "--batch-events", "1")...)
	batches := first.Batches()
	equal(t, "batches", len(batches), 2)
	s.cdc.OK("ack", batches[0].Receipt)
	s.awaitConfirmed(batches[0].Events[0].Position.EndLSN)

	// The journal is lost, and the slot sends again just what was not acknowledged.
	s.reset("--delete", "--yes")
	again := s.cdc.OK(s.first("--once", "--auto-ack", "--messages", "m")...).Events()
	equal(t, "what came again", fmt.Sprint(len(again), again[0].EventID), fmt.Sprint(1, batches[1].Events[0].EventID))

	// The slot falls back in a crash, and the last transaction, which proves the server's past, has only a message.
	s.exec(emit(false, "m", "3"), emit(true, "m", "4"))
	equal(t, "events", len(s.cdc.OK(s.again("--once")...).Events()), 2)
	dbtest.Must(t, s.server.Crash())
	dbtest.Must(t, s.server.Start())
	s.exec(emit(false, "m", "5"), flush)
	got, _ := told(t, s.once("--format", "rows").Want(0).Stdout)
	equal(t, "after the crash", got, "m:3, m:4, m:5")
}

func TestAServerRestoredToBeforeAMessageIsLostContinuity(t *testing.T) {
	s := alone(t)
	s.exec(keyed)
	s.start("--messages", "m")
	dbtest.Must(t, s.server.SaveCopy())
	s.exec(emit(true, "m", "first"))
	equal(t, "events", len(s.once().Want(0).Events()), 1)
	dbtest.Must(t, s.server.RestoreCopy())
	s.exec(emit(true, "m", "other"), filler)
	s.lost("was restored")
}

// In a part, the server does not say which subtransaction a message is from.
func TestAMessageThatASavepointUndoesInALargeTransactionNeverComes(t *testing.T) {
	s := inParts(t, "--messages", "m")
	s.exec("BEGIN", rows("t", 1, 1500), emit(true, "other", ""), emit(false, "m", "between"), rows("t", 2001, 1500), "COMMIT")
	spooled := s.once("--format", "rows", "--verbose").Want(0)
	got, _ := told(t, spooled.Stdout)
	equal(t, "only the spool was used", strings.HasPrefix(got, "m:between, insert 1,") && !strings.Contains(spooled.Stderr, "in parts"), true)

	s.exec("BEGIN", rows("u", 1, 1500), emit(true, "m", "kept"), rows("u", 1501, 1), "SAVEPOINT a", emit(true, "m", "undone"), rows("u", 2001, 3000), "ROLLBACK TO a", "COMMIT")
	got, ids := told(t, s.once("--format", "rows", "--verbose").Want(0, "has a message").Stdout)
	equal(t, "events", len(ids), 1502)
	equal(t, "the end", strings.HasSuffix(got, "insert 1500, m:kept, insert 1501"), true)
}
