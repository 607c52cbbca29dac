package verify_test

import (
	"errors"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func twoTables(t *testing.T) *rig {
	r := postgresRig(t)
	r.source.Exec(t, "CREATE TABLE first (id int PRIMARY KEY)", "INSERT INTO first SELECT generate_series(1, 300)",
		"CREATE TABLE second (id int PRIMARY KEY)", "INSERT INTO second SELECT generate_series(1, 3000)")
	return r
}

func (r *rig) wantNotCompared(result cdctest.Result, failed, equal string) {
	r.t.Helper()
	differences, tables := r.parse(result)
	if differences != nil || tables[failed].Equal || tables[failed].Error == nil || !tables[equal].Equal {
		r.t.Fatalf("want %s not compared and %s equal, got %v", failed, equal, result)
	}
	if status := r.cdc.OK("status", "-c", "shop", "--format", "json").Stdout; strings.Contains(status, `"Equal":true`) {
		r.t.Fatalf("status has the copy as verified: %s", status)
	}
}

func TestATableThatCannotBeReadWholeIsNeverEqual(t *testing.T) {
	r := twoTables(t)
	r.listen()
	r.to = []string{"--dsn", r.source.Reader(t), "--to", r.copied.Reader(t), "--format", "json"}

	// A policy that hides the same rows on both sides would make them look alike.
	policy := []string{"ALTER TABLE first ENABLE ROW LEVEL SECURITY", "CREATE POLICY few ON first USING (id < 10)"}
	r.copied.Exec(t, policy...)
	r.wantNotCompared(r.verify().Want(2, "table public.first: the copy: row-level security", "BYPASSRLS"), "first", "second")
	r.copied.Exec(t, "ALTER TABLE first DISABLE ROW LEVEL SECURITY")
	r.source.Exec(t, policy...)
	r.wantNotCompared(r.verify().Want(2, "table public.first: the source: row-level security"), "first", "second")

	role := r.source.Value(t, "SELECT grantee FROM information_schema.table_privileges WHERE table_name = 'second' AND grantee <> current_user")
	r.source.Exec(t, "ALTER ROLE "+role+" BYPASSRLS", "REVOKE SELECT ON second FROM "+role)
	r.wantNotCompared(r.verify().Want(2, "table public.second: the source: ", "permission denied"), "second", "first")

	r.source.Exec(t, "GRANT SELECT ON second TO "+role)
	r.verify().Want(0)
}

func TestALostConnectionIsAnErrorThatNamesTheTable(t *testing.T) {
	r := twoTables(t)
	r.listen()
	proxy := dbtest.NewProxy(t, r.copied.Addr)
	r.to = []string{"--to", r.copied.Via(proxy).DSN()}
	proxy.StallAt("hashtextextended")
	verifying := r.cdc.Start(r.args("--format", "json")...)
	cdctest.Eventually(t, "the copy is being hashed", proxy.Stalled)
	proxy.Cut()
	proxy.Resume()
	r.wantNotCompared(verifying.Wait().Want(1, "table public.first: the copy: "), "first", "second")
}

func TestAnInterruptedRunSaysHowFarItCame(t *testing.T) {
	r := twoTables(t)
	r.listen()
	start := time.Now()
	verifying := r.cdc.Start(r.args("--max-rate", "100")...)
	cdctest.Eventually(t, "the second table is being read", func() bool {
		return r.source.Value(t, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()
			AND query LIKE '%hashtextextended%"second"%' AND state = 'idle' AND xact_start IS NULL`) == "1"
	})
	if took := time.Since(start); took < 2*time.Second {
		t.Errorf("300 rows at 100 a second took %s", took)
	}
	verifying.Signal(syscall.SIGINT)
	result := verifying.Wait().Want(130, "interrupted after 1 of 2 tables, and ", "00 rows of public.second")
	if !strings.Contains(result.Stdout, "public.first") || strings.Contains(result.Stdout, "public.second") {
		t.Fatalf("want the first table alone from %v", result)
	}
}

func TestWhatWouldProveNothingIsRefused(t *testing.T) {
	r := twoTables(t)
	r.to = []string{"--map", "first=second", "--map", "second=second"}
	r.listen()
	r.verify("--repair").Want(2, "public.second also holds the rows of public.first")

	r.to = nil
	r.verify("--to", r.source.DSN()).Want(2, "the copy is the source itself")
	r.verify("--to", r.copied.DSN(), "--dsn", r.copied.DSN()).Want(2, "is not the source of capture shop")
	r.verify("--to", r.copied.DSN(), "--consumer", "nobody").Want(2, "has no consumer nobody")
	r.verify("--to", "file:absent.db").Want(2, "absent.db")
	r.cdc.Run("verify", "-c", "absent").Want(2, "no such capture")
}

func TestStatusTellsOfTheLastVerification(t *testing.T) {
	r := twoTables(t)
	r.listen()
	for _, want := range []string{`"Equal":true`, `"Equal":false`} {
		r.verify()
		if status := r.cdc.OK("status", "-c", "shop", "--format", "json").Stdout; !strings.Contains(status, want) {
			t.Fatalf("want %s in %s", want, status)
		}
		r.copied.Exec(t, "DELETE FROM first")
	}
	r.verify("--table", "second").Want(0)
	if status := r.cdc.OK("status", "-c", "shop", "--format", "json").Stdout; !strings.Contains(status, `"Equal":false`) {
		t.Fatalf("an equal table hid the differences of another: %s", status)
	}
}

// MySQL's catalog does not show what a user may not read.
func TestWhatMySQLHidesFromAUserIsNeverEqual(t *testing.T) {
	t.Parallel()
	for _, engine := range dbtest.MySQLEngines() {
		for name, flags := range map[string][]string{"listen": nil, "poll": {"--poll"}} {
			t.Run(string(engine)+" "+name, func(t *testing.T) {
				t.Parallel()
				r := newRig(t, sourceDatabase(t, engine), dbtest.SQLite.Database(t))
				r.source.Exec(t, "CREATE TABLE a (id int PRIMARY KEY, v int)", "CREATE TABLE b (id int PRIMARY KEY)")
				r.sync(flags...)
				user := r.source.Name + "_partial"
				r.source.Exec(t, "CREATE USER "+user, "GRANT SELECT (id) ON a TO "+user, "GRANT SELECT ON b TO "+user)
				r.to = []string{"--dsn", r.source.DSNFor(user, ""), "--format", "json"}
				r.wantNotCompared(r.verify().Want(2, "may not read all of its columns"), "a", "b")

				r.source.Exec(t, "GRANT SELECT ON a TO "+user, "REVOKE SELECT ON b FROM "+user)
				r.wantNotCompared(r.verify().Want(2, "table "+r.source.Name+".b"), "b", "a")
			})
		}
	}
}

func TestATableThatSetupLeavesOutIsNamed(t *testing.T) {
	r := twoTables(t)
	r.source.Exec(t, "CREATE TABLE loose (n int)")
	r.cdc.OK("sync", "-c", "shop", "--dsn", r.source.DSN(), "--to", r.copied.DSN(), "--setup", "--once")
	r.verify().Want(0, "table public.loose is not compared")
	r.verify("--table", "loose").Want(2, "the capture does not follow it")
}

func TestATerminalShowsABar(t *testing.T) {
	r := twoTables(t)
	r.listen()
	terminal, tty, err := pty.Open()
	dbtest.Must(t, err)
	defer terminal.Close()
	cmd := r.cdc.Command(r.args("--max-rate", "1500", "--table", "second")...)
	cmd.Stderr = tty
	dbtest.Must(t, errors.Join(cmd.Run(), tty.Close()))
	if shown, _ := io.ReadAll(terminal); !strings.Contains(string(shown), "comparing public.second") {
		t.Fatalf("the terminal shows %q", shown)
	}
}
