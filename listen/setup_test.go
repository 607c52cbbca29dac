package listen_test

import (
	"os"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// refused checks that a first run exits 2, prints nothing and makes no capture.
func (s *source) refused(args []string, inStderr ...string) cdctest.Result {
	s.t.Helper()
	result := s.cdc.Run(append(args, "--once")...).Want(2, inStderr...)
	equal(s.t, "standard output", result.Stdout, "")
	captures, _ := os.ReadDir(s.cdc.Dir)
	equal(s.t, "captures", len(captures), 0)
	return result
}

// runHints runs the SQL that an error offers.
func (s *source) runHints(result cdctest.Result) {
	s.t.Helper()
	for line := range strings.Lines(result.Stderr) {
		if hint, ok := strings.CutPrefix(line, "cdc: hint: "); ok && strings.Contains(hint, ";") && strings.ToUpper(hint[:5]) == hint[:5] {
			hint, _, _ = strings.Cut(strings.ReplaceAll(hint, "your_table", "t"), " -- ")
			s.exec(strings.Split(strings.TrimSpace(hint), "; ")...)
		}
	}
}

func TestEveryFaultIsReportedAtOnceWithSQLThatMendsIt(t *testing.T) {
	s := alone(t, "wal_level=replica", "max_wal_senders=0", "max_replication_slots=0")
	s.exec(keyed, "CREATE ROLE r LOGIN")
	s.dsn = s.DSNFor("r", "")
	result := s.refused(s.first(), "wal_level is replica", "max_wal_senders is 0", "max_replication_slots is 0", "role r may not replicate",
		"slot "+s.slot+" does not exist", "publication p does not exist", "pg_create_logical_replication_slot")
	// A slot can be made only after the restart.
	result.Stderr = strings.ReplaceAll(result.Stderr, "hint: SELECT pg_create", "")
	s.runHints(result)
	dbtest.Must(t, s.server.Restart())
	s.runHints(s.refused(s.first(), "slot "+s.slot+" does not exist"))
	s.exec("INSERT INTO t VALUES (1)")
	s.want(s.cdc.Run(s.first("--once")...), "insert t id=1")
}

func TestASlotThatDoesNotFitIsRefused(t *testing.T) {
	s := shared(t, keyed, "CREATE PUBLICATION p FOR TABLE t")
	other := on(t, s.server)
	other.createSlot()
	s.slot = other.slot
	s.refused(s.first(), "belongs to database "+other.Name)
	s.slot = "Not-a-slot"
	s.refused(s.first(), "cannot be a slot's name")
	s.slot = s.Name
	for create, message := range map[string]string{
		"pg_create_physical_replication_slot('%')":                         "is physical",
		"pg_create_logical_replication_slot('%', 'test_decoding')":         "uses the plugin test_decoding",
		"pg_create_logical_replication_slot('%', 'pgoutput', false, true)": "is two-phase",
		"pg_create_logical_replication_slot('%', 'pgoutput', true)":        "is temporary",
	} {
		session := s.Session(t)
		session("SELECT " + strings.ReplaceAll(create, "%", s.slot))
		s.refused(s.first(), message, "_logical_replication_slot(")
		session("SELECT pg_drop_replication_slot('" + s.slot + "')")
	}
}

func TestWrongFlagsAreRefused(t *testing.T) {
	s := shared(t, keyed)
	s.publish()
	s.refused(s.first("--allow", "everything"), "large-transactions")
	s.refused(s.first("--allow", "none,truncate"), "--allow")
	s.refused(s.first("--feedback", "never"), "journal")
	s.refused([]string{"listen", "--dsn", s.dsn, "--slot", s.slot}, "--publication")
	s.refused([]string{"listen", "--dsn", s.dsn + "_missing", "--slot", s.slot, "--publication", "p"}, "does not exist")
	s.refused([]string{"listen", "--dsn", "file:app.db", "--slot", s.slot, "--publication", "p"}, "PostgreSQL")
}

func TestACaptureStaysBoundToItsSource(t *testing.T) {
	s := shared(t, keyed)
	s.start()
	s.exec("CREATE PUBLICATION q FOR TABLE t", "INSERT INTO t VALUES (1)")
	equal(t, "output", s.once("--publication", "q").Want(2, `"p"`, `"q"`).Stdout, "")
	equal(t, "output", s.once("--dsn", s.server.Admin.DSN()).Want(2, s.Name, "database postgres").Stdout, "")
	result := s.once()
	s.want(result, "insert t id=1")
	equal(t, "standard error of a good run", result.Stderr, "")
}

func TestASecondListenerIsTurnedAway(t *testing.T) {
	s := shared(t, keyed)
	s.start()
	listener := s.follow()
	s.once().Want(6)
	listener.Stop().Want(0)
}

func TestAServerThatWouldWaitForTheListenerIsRefused(t *testing.T) {
	s := alone(t, "synchronous_standby_names=*", "synchronous_commit=local")
	s.exec(keyed)
	s.publish()
	s.refused(s.first(), "synchronous standby", "ALTER SYSTEM SET synchronous_standby_names")
}

func TestAListenerLeavesAServerThatComesToWaitForIt(t *testing.T) {
	s := alone(t, "synchronous_commit=local")
	s.exec(keyed)
	s.start()
	listener := s.follow()
	s.exec("ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()")
	listener.Wait().Want(2, "synchronous standby")
}

func TestSCRAMOverVerifiedTLSAndThePasswordIsNotKept(t *testing.T) {
	const password = "s3cr3t-w0rd"
	s := alone(t)
	s.exec(keyed, "INSERT INTO t VALUES (1)", "CREATE ROLE r LOGIN REPLICATION PASSWORD '"+password+"'", "GRANT SELECT ON t TO r")
	authority, err := s.server.RequireTLS()
	dbtest.Must(t, err)
	stranger, err := dbtest.WriteCertificates(t.TempDir())
	dbtest.Must(t, err)
	const verify = "?sslmode=verify-full&sslrootcert="

	s.dsn = s.DSNFor("r", "wr0ng") + verify + authority
	equal(t, "the password is shown", strings.Contains(s.refused(s.first(), "password authentication failed").Stderr, "wr0ng"), false)
	s.dsn = s.DSNFor("r", password) + verify + stranger.CA
	s.refused(s.first(), "certificate")
	s.dsn = s.DSNFor("r", password) + verify + authority
	result := s.start("--snapshot", "--verbose").Want(0, "PGPASSWORD")
	s.want(result, "upsert t id=1")
	equal(t, "the password is shown or stored", strings.Contains(result.Stderr, password) || s.stored(password), false)

	s.once().Want(2, "PGPASSWORD")
	s.cdc.Env = append(s.cdc.Env, "PGPASSWORD="+password)
	listener := s.follow()
	s.exec("INSERT INTO t VALUES (2)")
	wantEvents(t, listener.Events(1), "insert t id=2")
}

func TestASlotOlderThanItsPublicationIsExplained(t *testing.T) {
	s := shared(t, keyed)
	s.createSlot()
	s.exec("INSERT INTO t VALUES (1)", "CREATE PUBLICATION p FOR TABLE t", "INSERT INTO t VALUES (2)")
	result := s.cdc.Run(s.first("--once")...)
	if s.server.Version() >= 18 {
		s.want(result.Want(0, "the server warns", `"p"`), "insert t id=2")
		return
	}
	equal(t, "output", result.Want(2, "older than publication p").Stdout, "")
	s.awaitNoReader()
	s.runHints(result)
	s.reset("--resync")
	s.want(s.once(), "upsert t id=1", "upsert t id=2")
}
