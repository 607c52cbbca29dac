package status_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
	"cdc/internal/sqldb"
)

func TestMain(m *testing.M) { cdctest.Main(m) }

func createSlot(name string) string {
	return "SELECT pg_create_logical_replication_slot('" + name + "', 'pgoutput')"
}

// listened makes the capture "s" on a slot of the database's name, with one batch of two events pending.
func listened(t *testing.T, cdc *cdctest.CDC, db *dbtest.Database, dsn string) cdctest.Batch {
	t.Helper()
	db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY)", "CREATE PUBLICATION p FOR TABLE t", createSlot(db.Name), "INSERT INTO t VALUES (1), (2)")
	return cdc.OK("listen", "-c", "s", "--dsn", dsn, "--slot", db.Name, "--publication", "p", "--allow", "truncate", "--once").Batches()[0]
}

// polled makes a capture of a SQLite table with one row, and leaves that pending.
func polled(t *testing.T, cdc *cdctest.CDC, name, table string, flags ...string) {
	t.Helper()
	db := dbtest.SQLite.Database(t)
	db.Exec(t, "CREATE TABLE "+sqldb.SQLite.Quote(table)+" (id int PRIMARY KEY, u int NOT NULL)", "INSERT INTO "+sqldb.SQLite.Quote(table)+" VALUES (1, 7)")
	cdc.OK(append([]string{"poll", "-c", name, "--dsn", db.DSN(), "--table", table, "--cursor", "u", "--once"}, flags...)...)
}

func TestStatusFollowsABatchToItsAcknowledgement(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.PostgreSQL.Database(t)
	batch := listened(t, cdc, db, db.DSN())
	confirmed := "SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = current_database()"

	got := cdc.Status("s")
	if pending := got.Delivery[0]; got.State != "stopped" || got.Capture.Events != 2 || string(got.Settings["Allow"]) != `["truncate"]` ||
		pending.PendingEvents != 2 || pending.PendingBatches != 1 || pending.PendingBytes == 0 || pending.NextReceipt != batch.Receipt || pending.OldestPendingAt == "" ||
		got.Source.SourceConfirmedPosition != db.Value(t, confirmed) || *got.Source.LagBytes == 0 {
		t.Errorf("with a batch pending: %+v", got)
	}
	text := cdc.OK("status").Stdout
	cdctest.WantMatch(t, text, `^s +stopped +default +2 +\d+s +\d+B +\d+B$`)
	cdctest.WantAll(t, text, "--allow=truncate", batch.Receipt)

	cdc.OK("ack", got.Delivery[0].NextReceipt)
	got = cdc.Status("s")
	if pending := got.Delivery[0]; pending.PendingEvents+pending.PendingBatches+pending.PendingBytes != 0 || pending.NextReceipt+pending.OldestPendingAt != "" ||
		pending.LastAcknowledgedAt == "" || got.Source.SourceConfirmedPosition != db.Value(t, confirmed) {
		t.Errorf("after the acknowledgement: %+v", got)
	}
}

func TestAKilledListenerIsNotRunning(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.PostgreSQL.Database(t)
	listened(t, cdc, db, db.DSN())
	listener := cdc.Start("listen", "-c", "s")
	cdctest.Eventually(t, "it streams", func() bool { return cdc.Status("s").State == "streaming" })
	if pid := cdc.Status("s").Pid; pid != listener.Pid() {
		t.Errorf("pid %d, want %d", pid, listener.Pid())
	}
	cdc.OK("status", "--require-running", "--offline", "--max-retained-wal", "1TiB")

	listener.Kill()
	listener.Wait()
	if got := cdc.Status("s"); got.State != "stopped" || got.Pid != 0 {
		t.Errorf("after kill -9: %+v", got)
	}
	cdc.Run("status", "--require-running").Want(8, "capture s: not running")
}

func TestChecks(t *testing.T) {
	t.Parallel()
	cdc, server := cdctest.New(t), dbtest.SharedPostgres(t)
	cdc.Run("status", "--require-running").Want(8, "there is no capture in "+cdc.Dir)
	db, proxy := server.Database(t), dbtest.NewProxy(t, server.Addr())
	listened(t, cdc, db, db.Via(proxy).DSN())
	polled(t, cdc, "unread", "t", "--capture-only")

	cdc.OK("status", "--max-pending-age", "1h", "--max-retained-wal", "1TiB")
	failed := cdc.Run("status", "--max-pending-age", "0", "--max-retained-wal", "1B", "--format", "json").
		Want(8, "for consumer default", "for a first consumer", "over --max-retained-wal")
	if strings.Count(failed.Stderr, "\n") != 3 || strings.Count(failed.Stdout, "\n") != 2 {
		t.Errorf("want a line for each breach, and one for each capture: %s", failed)
	}
	cdc.Run("status", "--max-retained-wal", "1TiB", "--offline").Want(8, "is unknown")

	proxy.Stall()
	cdc.Run("status", "--max-retained-wal", "1TiB").Want(8, "is unknown: the source did not answer")
	if got := cdc.Status("s"); got.Source.RetainedWalBytes == nil || got.Source.SourceMetricsAt == "" {
		t.Errorf("a silent source hid the latest run's figures: %+v", got.Source)
	}
	cdc.OK("status", "--max-retained-wal", "1TiB", "--dsn", db.DSN())

	proxy.Resume()
	db.Exec(t, "SELECT pg_drop_replication_slot(current_database())")
	cdc.Run("status", "--max-retained-wal", "1TiB").Want(8, "is missing")
}

func TestADamagedCaptureHidesNoOther(t *testing.T) {
	t.Parallel()
	cdc := cdctest.New(t)
	cdc.Run("status").Want(0, "there is no capture")
	cdc.Run("status", "-c", "typo").Want(2, "no such capture", cdc.Dir)
	polled(t, cdc, "bad", "t")
	polled(t, cdc, "good", "t")
	dbtest.Must(t, os.WriteFile(filepath.Join(cdc.Dir, "bad", "head"), []byte("garbage"), 0o600))

	text := cdc.Run("status").Want(4, "damaged").Stdout
	cdctest.WantMatch(t, text, `^bad +failed`)
	cdctest.WantMatch(t, text, `^good +stopped +default +1 `)
	cdc.Run("status", "--max-pending-age", "1h").Want(8, "capture bad: cannot be read")
	cdctest.WantAll(t, cdc.OK("status", "good").Stdout, `"cursor":7`, "polled")
}

func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	program, err := dbtest.SystemProgram("promtool", "prometheus")
	dbtest.Must(t, err)
	check := exec.Command(program, args...)
	check.Stdin = strings.NewReader(stdin)
	if output, err := check.CombinedOutput(); err != nil {
		t.Errorf("%v: %s\n%s", err, output, stdin)
	}
}

func TestMetricsAndTheManualsAlertRules(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.PostgreSQL.Database(t)
	listened(t, cdc, db, db.DSN())
	polled(t, cdc, "odd", "O'd \"d`$$; --\n\x1b é\\", "--reconcile", "0s")
	cdc.OK("read", "-c", "s", "--consumer", "audit", "--once", "--auto-ack")

	metrics := documentedMetrics(t, cdc)
	cdctest.WantAll(t, metrics, `cdc_consumer_pending_events{capture="s",consumer="default"} 2`+"\n", `cdc_consumer_pending_events{capture="s",consumer="audit"} 0`+"\n",
		`cdc_capture_state{capture="odd",state="stopped"} 1`, "cdc_slot_retained_wal_bytes{", "cdc_poll_last_reconcile_timestamp_seconds{")
	cdctest.WantNone(t, metrics, "\x1b", `cdc_slot_lag_bytes{capture="odd"`)

	manual, err := os.ReadFile("../docs/monitoring.md")
	dbtest.Must(t, err)
	_, rules, _ := strings.Cut(string(manual), "```yaml\n")
	rules, _, _ = strings.Cut(rules, "```")
	cdctest.WantAll(t, rules, "alert:")
	path := filepath.Join(t.TempDir(), "rules.yml")
	dbtest.Must(t, os.WriteFile(path, []byte(rules), 0o600))
	promtool(t, "", "check", "rules", path)
}

func TestStatusOnATerminal(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.PostgreSQL.Database(t)
	listened(t, cdc, db, db.DSN())
	polled(t, cdc, strings.Repeat("long", 20), "t")
	cdc.Env = append(cdc.Env, "TERM=xterm", "NO_COLOR=1")
	screen := cdctest.OnTerminal(t, cdc.Command("status"))
	cdctest.WantMatch(t, screen, `^s +stopped +default +2 +\w+ +[\d.]+ \w*B +[\d.]+ \w*B$`)
	cdctest.WantMatch(t, screen, `^long\w+… +stopped`)
	for line := range strings.SplitSeq(screen, "\n") {
		if utf8.RuneCountInString(line) > 80 || strings.Contains(line, "\x1b") {
			t.Errorf("too wide, or in colour: %q", line)
		}
	}
}

// The copy cannot start while a transaction is open, so the bar stays until the test has seen it.
func TestTheBarMakesWayForMessages(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.NewPostgres(t).Database(t)
	db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY)", "CREATE PUBLICATION p FOR TABLE t", createSlot("s"))
	writer := db.Session(t)
	writer("BEGIN", "INSERT INTO t VALUES (1)")
	cdc.Env = append(cdc.Env, "TERM=xterm")
	listen := cdc.Command("listen", "--dsn", db.DSN(), "--slot", "s", "--publication", "p", "--snapshot", "--once", "--capture-only", "--verbose")
	terminal := bufio.NewReader(cdctest.StartOnTerminal(t, listen))
	var screen string
	for !strings.HasSuffix(screen, "\x1b[K\r") {
		more, err := terminal.ReadString('\r')
		if screen += more; err != nil {
			t.Fatalf("no bar in %q", screen)
		}
	}
	cdctest.WantAll(t, screen, "waiting for open transactions")
	db.Exec(t, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'cdc'")
	writer("COMMIT")
	rest, _ := terminal.ReadString(0)
	dbtest.Must(t, listen.Wait())
	cdctest.WantAll(t, rest, "trying again")
	for _, after := range strings.Split(screen+rest, "\x1b[K\r")[1:] {
		if stillABar := !strings.Contains(after, "\n") && after != ""; !stillABar && !strings.HasPrefix(after, "\x1b[K") {
			t.Errorf("the bar was not erased before %q", after)
		}
	}
}
