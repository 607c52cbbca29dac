package inspect_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
	"cdc/internal/pg"
)

type inspection struct {
	Problems, Hidden []struct {
		Message string
		Hints   []string
	}
	Server struct{ Ready, Standby bool }
	Slots  []struct {
		Name, Type, Reason, Explanation string
		RetainedWalBytes                int64
		Reader                          *struct{ Pid int }
		Transaction                     *struct {
			Pid        int
			AgeSeconds *int64
			PreparedAs string
		}
	}
	Publications []struct {
		Name                  string
		Tables                int
		TablesWithoutIdentity []string
	}
	Tables []struct {
		Name, Command string
		Key, Cursors  []string
	}
}

func inspect(t *testing.T, cdc *cdctest.CDC, dsn string, flags ...string) inspection {
	t.Helper()
	lines, err := cdctest.ParseLines[inspection](cdc.OK(append([]string{"inspect", "--dsn", dsn, "--format", "json"}, flags...)...).Stdout)
	dbtest.Must(t, err)
	return lines[0]
}

// receive reads a slot with pg_recvlogical, which confirms every so many seconds, or never for "0".
func receive(t *testing.T, cdc *cdctest.CDC, db *dbtest.Database, slot, confirmEvery string) (walsender string) {
	t.Helper()
	program, err := dbtest.PostgresProgram("pg_recvlogical")
	dbtest.Must(t, err)
	cdc.StartCommand(exec.Command(program, "-d", db.DSN(), "-S", slot, "--start", "-n", "-f", cdc.Home+"/"+slot, "-F", confirmEvery, "-s", confirmEvery,
		"-o", "proto_version=1", "-o", "publication_names=p"))
	cdctest.Eventually(t, "the reader holds the slot", func() bool {
		walsender = db.Value(t, "SELECT active_pid FROM pg_replication_slots WHERE slot_name = '"+slot+"'")
		return walsender != dbtest.Null
	})
	return walsender
}

func TestSlotWithoutReader(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.NewPostgres(t).Database(t)
	db.Exec(t, createSlot("idle"))
	if found := inspect(t, cdc, db.DSN()); len(found.Problems) > 0 || !found.Server.Ready || found.Slots[0].Reason != "no-reader" {
		t.Errorf("a new slot on a ready server: %+v", found)
	}

	db.Exec(t, "SELECT pg_create_physical_replication_slot('standby', true)", fillWAL(20))
	const position = "SELECT restart_lsn::text || confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = 'idle'"
	before := db.Value(t, position)
	text := cdc.OK("inspect", "--dsn", db.DSN()).Stdout
	cdctest.WantMatch(t, text, `\Aproblem: slot \w+ holds \d\d MiB of WAL`)
	cdctest.WantAll(t, text, "it has no reader", "pg_drop_replication_slot('idle')", "--slot idle --summary", "it is physical")
	cdctest.WantNone(t, text, "--slot standby")
	if after := db.Value(t, position); after != before {
		t.Errorf("the slot moved from %s to %s", before, after)
	}
	cdc.Run("inspect", "--dsn", db.DSN(), "--slot", "typo").Want(2, "slot typo does not exist")
	cdc.Run("inspect", "--dsn", db.DSN(), "--publication", "typo").Want(2, "publication typo does not exist")
}

func TestASlotThatIsReadThroughACopyIsNotCalledAbandoned(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.NewPostgres(t).Database(t)
	db.Exec(t, createSlot("behind"), createSlot("idle"), fillWAL(20))
	db.Session(t)("SELECT pg_copy_logical_replication_slot('behind', 'cdc_" + pg.CatchUpPurpose("behind") + "_1', true)")
	found := inspect(t, cdc, db.DSN())
	if len(found.Problems) != 1 || !strings.Contains(found.Problems[0].Message, "slot idle") {
		t.Errorf("want only the idle slot as a problem, got %+v", found.Problems)
	}
	if slot := inspect(t, cdc, db.DSN(), "--slot", "behind").Slots[0]; slot.Reason != "catching-up" || slot.Reader == nil {
		t.Errorf("got %+v, want catching-up with a reader", slot)
	}
}

func TestReaderThatDoesNotConfirm(t *testing.T) {
	t.Parallel()
	// Without a time-out the server never asks for a reply, which pg_recvlogical would answer by confirming.
	cdc, db := cdctest.New(t), dbtest.NewPostgres(t, "wal_sender_timeout=0").Database(t)
	db.Exec(t, "CREATE PUBLICATION p", createSlot("s"))
	pid := receive(t, cdc, db, "s", "0")
	db.Exec(t, fillWAL(20))

	var found inspection
	cdctest.Eventually(t, "the server has sent everything", func() bool {
		found = inspect(t, cdc, db.DSN())
		return strings.Contains(found.Slots[0].Explanation, "has sent all of it")
	})
	if slot := found.Slots[0]; slot.Reason != "not-confirming" || strconv.Itoa(slot.Reader.Pid) != pid {
		t.Errorf("got %+v, want not-confirming by %s", slot, pid)
	}
	cdctest.WantAll(t, found.Problems[0].Message, "pid "+pid+" (pg_recvlogical", "does not confirm")
}

func TestOpenTransactionBehindAReaderThatConfirms(t *testing.T) {
	t.Parallel()
	server := dbtest.NewPostgres(t, "max_prepared_transactions=1")
	cdc, db, elsewhere := cdctest.New(t), server.Database(t), server.Database(t)
	db.Exec(t, "CREATE PUBLICATION p", createSlot("s"))
	unprivileged := db.Reader(t)
	receive(t, cdc, db, "s", "1")
	session := elsewhere.Session(t)
	session("SET application_name = 'forgotten'", "BEGIN", "CREATE TABLE t ()")
	pid := db.Value(t, "SELECT pid FROM pg_stat_activity WHERE application_name = 'forgotten'")
	db.Exec(t, fillWAL(20))
	cdctest.Eventually(t, "the reader confirms", func() bool {
		return db.Value(t, "SELECT pg_current_wal_lsn() - confirmed_flush_lsn < 100000 FROM pg_replication_slots") == "t"
	})

	found := inspect(t, cdc, db.DSN())
	if slot := found.Slots[0]; slot.Reason != "open-transaction" || strconv.Itoa(slot.Transaction.Pid) != pid || slot.Transaction.AgeSeconds == nil || len(found.Hidden) > 0 {
		t.Fatalf("got %+v, want the transaction of %s with its age", found, pid)
	}
	cdctest.WantAll(t, fmt.Sprint(found.Problems[0]), "forgotten", "idle in transaction", "open for", "pg_terminate_backend("+pid+")")

	text := cdc.OK("inspect", "--dsn", unprivileged).Stdout
	cdctest.WantAll(t, text, "open transaction, pid "+pid, "whose age this role cannot see", "GRANT pg_read_all_stats", "may not replicate")

	session("PREPARE TRANSACTION 'it''s'")
	cdctest.WantAll(t, fmt.Sprint(inspect(t, cdc, db.DSN()).Problems[0]), "prepared as it's", "ROLLBACK PREPARED 'it''s';")
	session("ROLLBACK PREPARED 'it''s'")
	if found := inspect(t, cdc, db.DSN()); found.Slots[0].Reason != "none" || len(found.Problems) > 0 {
		t.Errorf("after the transaction ended: %+v", found)
	}
}

func TestSlotPastItsLimit(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.NewPostgres(t, "max_slot_wal_keep_size=1MB", "max_replication_slots=1").Database(t)
	db.Exec(t, createSlot("s"), fillWAL(1), "SELECT pg_switch_wal()", fillWAL(1), "SELECT pg_switch_wal()", fillWAL(1))
	cdctest.WantAll(t, fmt.Sprint(inspect(t, cdc, db.DSN()).Problems), "the next checkpoint will invalidate it", "SET max_slot_wal_keep_size")

	db.Exec(t, "CHECKPOINT")
	found := inspect(t, cdc, db.DSN())
	if found.Slots[0].Reason != "invalidated" {
		t.Fatalf("got %+v", found.Slots[0])
	}
	cdctest.WantAll(t, fmt.Sprint(found.Problems), "slot s is invalidated", "max_slot_wal_keep_size", "no replication slot is free")
}

func TestServerThatIsNotReady(t *testing.T) {
	t.Parallel()
	cdc, primary := cdctest.New(t), dbtest.NewPostgres(t, "wal_level=replica", "synchronous_standby_names=*", "synchronous_commit=local")
	found := inspect(t, cdc, primary.Admin.DSN())
	if found.Server.Ready {
		t.Error("the server is called ready")
	}
	cdctest.WantAll(t, fmt.Sprint(found.Problems), "ALTER SYSTEM SET wal_level = logical;", "synchronous standby")

	standby, err := primary.StartStandby()
	dbtest.Must(t, err)
	t.Cleanup(standby.Close)
	report := cdc.OK("inspect", "--dsn", standby.Admin.DSN()).Stdout
	cdctest.WantAll(t, report, "on the primary, and then here: ALTER SYSTEM SET wal_level = logical;")
	if refused := strings.Contains(report, "the server is a standby"); refused != (standby.Version() < 16) {
		t.Errorf("a standby can decode from PostgreSQL 16 on, but on %d inspect says:\n%s", standby.Version(), report)
	}
}

func TestPublicationThatBreaksUpdates(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.PostgreSQL.Database(t)
	db.Exec(t, "CREATE TABLE keyed (id int PRIMARY KEY)", "CREATE TABLE log (n int)",
		"CREATE TABLE parts (n int) PARTITION BY RANGE (n)", "CREATE TABLE part PARTITION OF parts DEFAULT",
		"CREATE PUBLICATION everything FOR ALL TABLES WITH (publish_via_partition_root = true)",
		"CREATE PUBLICATION inserts FOR TABLE log WITH (publish = 'insert')", "CREATE PUBLICATION rooted FOR TABLE parts", "CREATE PUBLICATION void")
	// The transaction that holds the WAL is often a migration, so inspect must not wait for its locks.
	db.Session(t)("BEGIN", "LOCK keyed, log, parts")
	found := inspect(t, cdc, db.DSN())
	if got := fmt.Sprint(found.Publications); got != "[{everything 3 [public.log public.part]} {inserts 1 []} {rooted 1 [public.part]} {void 0 []}]" {
		t.Errorf("got %s", got)
	}
	cdctest.WantAll(t, fmt.Sprint(found.Problems), "ALTER TABLE public.log REPLICA IDENTITY FULL;")
}

func TestEveryTablesCommandRuns(t *testing.T) {
	t.Parallel()
	for _, engine := range dbtest.Engines() {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			cdc, db := cdctest.New(t), engine.Database(t)
			db.Exec(t,
				"CREATE TABLE a (id int PRIMARY KEY, created_at timestamp NULL, updated_at timestamp NULL)", "INSERT INTO a VALUES (1, NULL, '2025-03-01 08:00:00')",
				"CREATE TABLE b (code varchar(9) NOT NULL UNIQUE, amount int)", "INSERT INTO b VALUES ('x', 1)",
				"CREATE TABLE c (note text)")
			tables := inspect(t, cdc, db.Reader(t)).Tables
			if len(tables) != 3 || !slices.Equal(tables[0].Cursors, []string{"updated_at", "created_at", "id"}) || tables[2].Command != "" {
				t.Fatalf("got %+v", tables)
			}
			cdctest.WantAll(t, tables[0].Command, "--cursor updated_at")
			cdctest.WantAll(t, tables[1].Command, "--key code --cursor none --reconcile")
			for _, table := range tables[:2] {
				if events := cdc.Shell(table.Command + " --once").Want(0).Events(); len(events) != 1 {
					t.Errorf("%s gave %v", table.Command, events)
				}
			}
			if got := inspect(t, cdc, db.DSN(), "--table", "C,a", "b").Tables; len(got) != 3 {
				t.Errorf("three named tables gave %+v", got)
			}
			cdc.Run("inspect", "--dsn", db.DSN(), "--table", "typo").Want(2, "table typo does not exist")
		})
	}
}

func TestInspectOnATerminal(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.PostgreSQL.Database(t)
	long := strings.Repeat("long_", 12)
	db.Exec(t, "CREATE TABLE \"a\x1b[2J\nb\" (id int)", "CREATE TABLE "+long+" ("+long+" int, updated_at timestamp)", "CREATE PUBLICATION p FOR ALL TABLES")
	cdc.Env = append(cdc.Env, "TERM=xterm")
	cdctest.WantAll(t, cdctest.OnTerminal(t, cdc.Command("inspect", "--dsn", db.DSN())), "\x1b[31mproblem: \x1b[0m")

	cdc.Env = append(cdc.Env, "NO_COLOR=1")
	screen := cdctest.OnTerminal(t, cdc.Command("inspect", "--dsn", db.DSN()))
	cdctest.WantAll(t, screen, `a\x1b[2J\nb`, "…")
	cdctest.WantNone(t, screen, "\x1b")
	for line := range strings.SplitSeq(screen, "\n") {
		if pasted := strings.Contains(line, "cdc ") || strings.HasSuffix(line, ";"); utf8.RuneCountInString(line) > 80 && !pasted {
			t.Errorf("wider than the terminal: %s", line)
		}
	}
	piped := cdc.OK("inspect", "--dsn", db.DSN()).Stdout
	cdctest.WantAll(t, piped, "public."+long)
	cdctest.WantNone(t, piped, "\x1b", "…")
}
