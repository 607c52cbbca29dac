package listen_test

import (
	"bytes"
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestMain(m *testing.M) {
	// Many tests only wait for a time-out, so more of them run at once than there are cores.
	_ = flag.Set("test.parallel", "8")
	cdctest.Main(m)
}

const (
	keyed    = "CREATE TABLE t (id int PRIMARY KEY)"
	external = "ALTER TABLE t ALTER doc SET STORAGE EXTERNAL"
)

// source is a database with the publication p, and a slot and a capture that are named after it.
type source struct {
	*dbtest.Database
	t      *testing.T
	server *dbtest.Postgres
	cdc    *cdctest.CDC
	slot   string
	dsn    string
}

// shared is a source on the package's server.
func shared(t *testing.T, statements ...string) *source {
	t.Helper()
	t.Parallel()
	return on(t, dbtest.SharedPostgres(t), statements...)
}

// alone is a source on a server of its own, for a test that stops it, writes much WAL or keeps a transaction open.
func alone(t *testing.T, settings ...string) *source {
	t.Helper()
	t.Parallel()
	return on(t, dbtest.NewPostgres(t, settings...))
}

func on(t *testing.T, server *dbtest.Postgres, statements ...string) *source {
	t.Helper()
	db := server.Database(t)
	db.Exec(t, statements...)
	return &source{Database: db, t: t, server: server, cdc: cdctest.New(t), slot: db.Name, dsn: db.DSN()}
}

func (s *source) needs(version int, feature string) {
	s.t.Helper()
	if s.server.Version() < version {
		s.t.Skipf("%s needs PostgreSQL %d, and the server is %d", feature, version, s.server.Version())
	}
}

func (s *source) exec(statements ...string) {
	s.t.Helper()
	s.Exec(s.t, statements...)
}

func (s *source) value(query string) string {
	s.t.Helper()
	return s.Value(s.t, query)
}

func (s *source) await(what, condition string) {
	s.t.Helper()
	cdctest.Eventually(s.t, what, func() bool { return s.value("SELECT "+condition) == "t" })
}

// publish makes the publication, unless the test has made its own, and the slot.
func (s *source) publish() {
	s.t.Helper()
	if s.value("SELECT count(*) FROM pg_publication") == "0" {
		s.exec("CREATE PUBLICATION p FOR ALL TABLES")
	}
	s.createSlot()
}

func (s *source) createSlot() {
	s.t.Helper()
	s.exec("SELECT pg_create_logical_replication_slot('" + s.slot + "', 'pgoutput')")
}

func (s *source) dropSlot() {
	s.t.Helper()
	s.awaitNoReader()
	s.exec("SELECT pg_drop_replication_slot('" + s.slot + "')")
}

func (s *source) ofSlot(expression string) string {
	return "(SELECT " + expression + " FROM pg_replication_slots WHERE slot_name = '" + s.slot + "')"
}

func (s *source) confirmed() string { return s.value("SELECT " + s.ofSlot("confirmed_flush_lsn")) }
func (s *source) walEnd() string    { return s.value("SELECT pg_current_wal_flush_lsn()") }

func (s *source) awaitNoReader() {
	s.t.Helper()
	s.await("the slot has no reader", s.ofSlot("NOT active"))
}

func (s *source) awaitConfirmed(lsn string) {
	s.t.Helper()
	s.await("the slot is confirmed to "+lsn, s.ofSlot("confirmed_flush_lsn >= '"+lsn+"'"))
}

// wantHeld fails if the slot would no longer send the event.
func (s *source) wantHeld(event cdctest.Event) {
	s.t.Helper()
	if s.value("SELECT "+s.ofSlot("confirmed_flush_lsn <= '"+event.Position.CommitLSN+"'")) != "t" {
		s.t.Fatalf("the slot is at %s, past %v at %s", s.confirmed(), event, event.Position.CommitLSN)
	}
}

// awaitNothingLeft waits until cdc has no connection, and so no transaction, and no temporary slot.
func (s *source) awaitNothingLeft() {
	s.t.Helper()
	s.await("cdc has left nothing on the server", `
		NOT EXISTS (SELECT FROM pg_replication_slots WHERE temporary AND database = current_database()) AND
		NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'cdc' AND datname = current_database())`)
}

func (s *source) awaitState(state string) {
	s.t.Helper()
	cdctest.Eventually(s.t, "the capture is "+state, func() bool {
		return strings.Contains(s.cdc.Run("status", "-c", s.slot, "--offline", "--format", "json").Stdout, `"State":"`+state+`"`)
	})
}

// first is the command line of a first run.
func (s *source) first(flags ...string) []string {
	return append([]string{"listen", "--dsn", s.dsn, "--slot", s.slot, "--publication", "p"}, flags...)
}

// again is the command line of a later run.
func (s *source) again(flags ...string) []string {
	return append([]string{"listen", "-c", s.slot}, flags...)
}

// start publishes, and makes the capture with a run that must succeed.
func (s *source) start(flags ...string) cdctest.Result {
	s.t.Helper()
	s.publish()
	return s.cdc.OK(append(s.first("--once", "--auto-ack"), flags...)...)
}

// once catches up and acknowledges, whatever the exit status.
func (s *source) once(flags ...string) cdctest.Result {
	s.t.Helper()
	return s.cdc.Run(append(s.again("--once", "--auto-ack"), flags...)...)
}

// follow returns a listener that is streaming.
func (s *source) follow(flags ...string) *cdctest.Process {
	s.t.Helper()
	s.awaitNoReader()
	listener := s.cdc.Start(s.again(flags...)...)
	s.await("the listener streams", "EXISTS (SELECT FROM pg_stat_replication WHERE state = 'streaming' AND pid = "+s.ofSlot("active_pid")+")")
	return listener
}

func (s *source) reset(flags ...string) {
	s.t.Helper()
	s.cdc.OK(append([]string{"reset", "-c", s.slot}, flags...)...)
}

// want checks that a run exited 0 with just these events.
func (s *source) want(result cdctest.Result, summaries ...string) []cdctest.Event {
	s.t.Helper()
	return wantEvents(s.t, result.Want(0).Events(), summaries...)
}

func wantEvents(t *testing.T, events []cdctest.Event, summaries ...string) []cdctest.Event {
	t.Helper()
	if got := cdctest.Summaries(events); !slices.Equal(got, summaries) {
		t.Fatalf("got %d events: %.200q\nwant %.200q", len(got), got[:min(len(got), 20)], summaries)
	}
	return events
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %.300v, want %.300v", what, got, want)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("want %s in:\n%.3000s", part, text)
		}
	}
}

// stored reports whether any file of the captures holds the text.
func (s *source) stored(text string) (found bool) {
	s.t.Helper()
	dbtest.Must(s.t, filepath.WalkDir(s.cdc.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil // a running listener has renamed it
		}
		found = found || bytes.Contains(content, []byte(text))
		return err
	}))
	return found
}
