package listen_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

const peekSlots = "(SELECT FROM pg_replication_slots WHERE temporary AND confirmed_flush_lsn IS NOT NULL AND database = current_database())"

func (s *source) peek(flags ...string) cdctest.Result {
	s.t.Helper()
	return s.cdc.Run(append([]string{"peek", "--dsn", s.dsn, "--slot", s.slot}, flags...)...)
}

func (s *source) slotPositions() string {
	return s.value("SELECT " + s.ofSlot("concat_ws(' ', restart_lsn, confirmed_flush_lsn, catalog_xmin, active_pid)"))
}

func TestPeekPrintsEverythingAndLeavesTheSlotAsItWas(t *testing.T) {
	s := shared(t, keyed)
	s.publish()
	equal(t, "output of an empty slot", s.peek().Want(0).Stdout, "")
	s.exec("INSERT INTO t SELECT generate_series(1, 10001)", "TRUNCATE t", "ALTER TABLE t ADD v text", "INSERT INTO t VALUES (1, 'a')")
	before := s.slotPositions()
	all := s.peek().Want(0)
	rows := all.Rows()
	equal(t, "rows", len(rows), 10003)
	equal(t, "the last two", rows[10001].Operation+" "+string(rows[10002].After["v"]), `truncate "a"`)
	limited := s.peek("--limit", "3").Want(0)
	equal(t, "rows with --limit", len(limited.Rows()), 3)
	equal(t, "they come first", strings.HasPrefix(all.Stdout, limited.Stdout), true)
	s.cdc.Shell("cdc peek --dsn " + s.dsn + " --slot " + s.slot + " | head -n 1").Want(141)
	s.awaitNothingLeft()
	equal(t, "the slot", s.slotPositions(), before)
	equal(t, "the output", all.Stdout, s.cdc.OK(s.first("--once", "--allow", "all", "--format", "rows")...).Stdout)
}

func TestPeekReadsASlotThatAnotherProgramIsReading(t *testing.T) {
	s := shared(t, keyed, "CREATE PUBLICATION p FOR TABLE t")
	s.exec("SELECT pg_create_logical_replication_slot('" + s.slot + "', 'test_decoding')")
	program, err := dbtest.PostgresProgram("pg_recvlogical")
	dbtest.Must(t, err)
	received := filepath.Join(s.cdc.Home, "received")
	// It never syncs its file, and so never confirms.
	reader := s.cdc.StartCommand(exec.Command(program, "--dbname", s.dsn, "--slot", s.slot, "--start", "--no-loop", "--fsync-interval=0", "--file", received))
	insert := func(id int) {
		s.exec(fmt.Sprintf("INSERT INTO t VALUES (%d)", id))
		cdctest.Eventually(t, "the reader has the row", func() bool {
			text, _ := os.ReadFile(received)
			return strings.Contains(string(text), fmt.Sprint("id[integer]:", id))
		})
	}
	insert(1)
	before := s.slotPositions()
	wantText(t, s.peek().Want(0).Stdout, `"After":{"id":1}`)
	wantText(t, s.peek("--summary").Want(0).Stdout, "1 event in 1 transaction\n")
	insert(2)
	equal(t, "the slot and its reader", s.slotPositions(), before)
	equal(t, "the reader runs", reader.Running(), true)
}

func TestPeekFollowsAndLeavesNothingWhenKilled(t *testing.T) {
	s := shared(t, keyed)
	s.publish()
	s.exec("INSERT INTO t VALUES (1)")
	before := s.slotPositions()
	ofSlot := s.cdc.Start("peek", "--dsn", s.dsn, "--slot", s.slot, "--follow")
	live := s.cdc.Start("peek", "--dsn", s.dsn, "--follow")
	s.await("both have their slots", "(SELECT count(*) = 2 FROM "+peekSlots+" made)")
	s.exec("INSERT INTO t VALUES (2)")
	equal(t, "rows of the slot", ofSlot.Row().ID+ofSlot.Row().ID, "12")
	equal(t, "live row", live.Row().ID, "2")
	ofSlot.Kill()
	live.Stop().Want(0)
	s.awaitNothingLeft()
	equal(t, "the slot", s.slotPositions(), before)
}

func TestPeekLetsGoOfTheWALWhileItsReaderStalls(t *testing.T) {
	s := shared(t, keyed)
	s.publish()
	ofSlot := s.cdc.Start("peek", "--dsn", s.dsn, "--slot", s.slot, "--follow")
	live := s.cdc.Start("peek", "--dsn", s.dsn, "--follow")
	s.await("both have their slots", "(SELECT count(*) = 2 FROM "+peekSlots+" made)")
	s.exec("INSERT INTO t SELECT generate_series(1, 5000)")
	s.await("both have let go", "NOT EXISTS "+peekSlots)

	// The slot still has everything, so that peek goes on with no gap. The other says what it missed.
	for id := 1; id <= 5000; id++ {
		equal(t, "row", ofSlot.Row().ID, fmt.Sprint(id))
	}
	stop := s.churn(1, constant("INSERT INTO t VALUES (0); DELETE FROM t WHERE id = 0"))
	for live.Row().ID != "0" {
	}
	stop()
	wantText(t, live.Stderr(), "are missing")
}

func TestPeekSumsUpWhatFillsASlot(t *testing.T) {
	s := alone(t)
	s.exec(keyed, "CREATE TABLE \"e\x1b[2J\" (id int)", "CREATE TABLE noisy (v text)", "CREATE PUBLICATION p FOR TABLE t, \"e\x1b[2J\"")
	s.publish()
	s.exec("INSERT INTO t SELECT generate_series(1, 500)", "DELETE FROM t WHERE id <= 20", "INSERT INTO \"e\x1b[2J\" VALUES (1)",
		"INSERT INTO noisy SELECT repeat('z', 500) FROM generate_series(1, 10000)", "TRUNCATE t")
	type summary struct {
		Events, Transactions, UnpublishedWalBytes, UnreadWalBytes int
		Tables, LargestTransactions                               []struct {
			Table, Operation string
			Events           int
		}
	}
	read := func(flags ...string) summary {
		parsed, err := cdctest.ParseLines[summary](s.peek(append(flags, "--summary", "--format", "json")...).Want(0).Stdout)
		dbtest.Must(t, err)
		return parsed[0]
	}
	before, whole, part := s.slotPositions(), read(), read("--max-wal", "1MiB")
	equal(t, "totals", fmt.Sprint(whole.Events, whole.Transactions, whole.UnreadWalBytes), "522 4 0")
	equal(t, "tables", fmt.Sprint(whole.Tables[:2]), "[{t insert 500} {t delete 20}]")
	equal(t, "largest", whole.LargestTransactions[0].Events, 500)
	equal(t, "the noise is unpublished", whole.UnpublishedWalBytes > 5_000_000, true)
	equal(t, "events within --max-wal", part.Events, 521)
	equal(t, "the rest is unread", part.UnreadWalBytes > 3_000_000, true)
	text := s.peek("--summary").Want(0).Stdout
	wantText(t, text, "522 events", "public.t")
	equal(t, "a control character reaches the terminal", strings.Contains(text, "\x1b"), false)
	s.awaitNothingLeft()
	equal(t, "the slot", s.slotPositions(), before)
}

func TestPeekExplainsEachSlotThatItCannotRead(t *testing.T) {
	s := alone(t, "max_replication_slots=4", "max_slot_wal_keep_size=1MB")
	s.exec(keyed, "CREATE ROLE r LOGIN")
	s.peek().Want(2, "slot "+s.slot+" does not exist", "has no publication")
	s.publish()
	s.peek("--publication", "typo").Want(2, "publication typo does not exist")
	s.peek("--dsn", s.DSNFor("r", "")).Want(2, "may not replicate")
	s.peek("--dsn", s.server.Admin.DSN()).Want(2, "belongs to database "+s.Name)
	s.peek("--summary", "--follow").Want(2, "--summary")
	s.cdc.Run("peek", "--dsn", s.dsn).Want(2, "--slot")

	standby := s.standby()
	s.peek("--dsn", standby.DSN()).Want(2, "standby")
	standby.server.Close()
	s.exec("SELECT pg_create_physical_replication_slot('physical')", "SELECT pg_create_physical_replication_slot('last')")
	s.peek().Want(2, "no replication slot is free", "max_replication_slots")
	s.exec("SELECT pg_drop_replication_slot('last')")
	s.peek("--slot", "physical").Want(2, "is physical")
	s.invalidateSlot()
	equal(t, "output", s.peek().Want(4, "was invalidated").Stdout, "")
}

func TestPeekExplainsAPublicationYoungerThanTheWAL(t *testing.T) {
	s := shared(t, keyed)
	s.publish()
	s.exec("INSERT INTO t VALUES (1)", "CREATE PUBLICATION young FOR TABLE t", "INSERT INTO t VALUES (2)")
	equal(t, "rows through the older one", len(s.peek().Want(0, "young").Rows()), 2)
	wantText(t, s.peek("--summary").Want(0, "young").Stdout, "2 events")
	if result := s.peek("--publication", "young"); s.server.Version() >= 18 {
		equal(t, "rows", len(result.Want(0, "younger than the WAL").Rows()), 1)
	} else {
		result.Want(2, "younger than the WAL")
	}
	s.awaitNothingLeft()
}
