package listen_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestACopyEndsAtTheHighestKeyThatItBeganWith(t *testing.T) {
	s := shared(t, withDoc, hundredDocs)
	s.pauseCopy()
	s.exec("INSERT INTO t SELECT g, 0, '' FROM generate_series(101, 150) g", "UPDATE t SET id = 200 WHERE id = 99")
	events := s.once().Want(0).Events()
	s.wantRebuilt(events, "t", "id", "doc")
	equal(t, "rows copied", countOf(events, isCopied), 100)
}

func TestALockedTableHoldsUpNoOther(t *testing.T) {
	s := alone(t)
	s.needs(15, "a row filter")
	s.exec(keyed, "CREATE TABLE root (id int PRIMARY KEY) PARTITION BY RANGE (id)", "CREATE TABLE leaf PARTITION OF root DEFAULT", "CREATE TABLE b (id int PRIMARY KEY)",
		"CREATE PUBLICATION p FOR TABLE t WHERE (id > 0), root, b WITH (publish_via_partition_root)")
	s.start()
	s.Session(t)("BEGIN", "LOCK t, root")
	s.exec("INSERT INTO b VALUES (1)")
	s.want(s.once(), "insert b id=1")
}

func TestAResumedSnapshotSaysWhatItWaitsForAndStreamsMeanwhile(t *testing.T) {
	s := alone(t)
	s.exec(withDoc, hundredDocs)
	s.pauseCopy()
	other := on(t, s.server, keyed)
	elsewhere := other.Session(t)
	elsewhere("BEGIN", "INSERT INTO t VALUES (1)")
	s.exec("DELETE FROM t WHERE id = 1")
	listener := s.cdc.Start(s.again("--auto-ack")...)
	var events []cdctest.Event
	for len(events) == 0 || events[len(events)-1].Snapshot {
		events = append(events, listener.Batch().Events...)
	}
	wantText(t, listener.Stderr(), "waiting for 1 open transaction", "in database "+other.Name)
	elsewhere("COMMIT")
	s.wantRebuilt(append(events, listener.Events(101-len(events))...), "t", "id")
}

func TestPeekSumsUpUnderAnOpenTransaction(t *testing.T) {
	s := alone(t, "autovacuum=off")
	s.exec("CREATE TABLE t (v text)")
	s.publish()
	s.exec("INSERT INTO t VALUES ('')")
	session := s.Session(t)
	session("BEGIN")
	cdctest.Eventually(t, "the WAL is flushed to a page's end", func() bool {
		if s.value("SELECT (pg_current_wal_flush_lsn() - '0/0') % 8192 = 0") == "t" {
			return true
		}
		session("INSERT INTO t SELECT repeat('x', 500) FROM generate_series(1, 100)", "SELECT pg_sleep(0.3)")
		return false
	})
	// The background writer would write a record, and so have the rest flushed, within 15 seconds.
	writer, err := strconv.Atoi(s.value("SELECT pid FROM pg_stat_activity WHERE backend_type = 'background writer'"))
	dbtest.Must(t, err)
	dbtest.Must(t, syscall.Kill(writer, syscall.SIGSTOP))
	defer func() { dbtest.Must(t, syscall.Kill(writer, syscall.SIGCONT)) }()
	wantText(t, s.peek("--summary", "--format", "json").Want(0).Stdout, `"Transactions":1`)
}

func TestAChangeDoesNotWriteTheStateOfEveryTable(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--snapshot=false", "--mirror"} {
		t.Run(flag, func(t *testing.T) {
			s := shared(t, "CREATE TABLE a (id int PRIMARY KEY)", "CREATE TABLE b (id int PRIMARY KEY)")
			s.start(flag)
			before := s.stateFiles()
			s.exec("INSERT INTO a VALUES (1)", "INSERT INTO b VALUES (1)")
			s.want(s.once(), "insert a id=1", "insert b id=1")
			equal(t, "the state's files", s.stateFiles(), before)
		})
	}
}

// stateFiles returns when each was last written.
func (s *source) stateFiles() (written string) {
	s.t.Helper()
	dbtest.Must(s.t, filepath.WalkDir(s.cdc.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !strings.HasPrefix(entry.Name(), "state.") {
			return err
		}
		info, err := os.Stat(path)
		if err == nil {
			written += info.ModTime().String()
		}
		return err
	}))
	if written == "" {
		s.t.Fatal("the capture has no state")
	}
	return written
}

func TestATransactionOfVeryManyValuesIsLarge(t *testing.T) {
	s := shared(t, "DO $$ BEGIN EXECUTE (SELECT 'CREATE TABLE t (' || string_agg('c' || g || ' int', ', ') || ')' FROM generate_series(1, 1000) g); END $$")
	s.start()
	s.exec("INSERT INTO t SELECT FROM generate_series(1, 5001)")
	s.stops("large-transactions", "over 5,000,000 values")
}
