package main

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestReadMovesTheSlotWhenNoListenerRuns(t *testing.T) {
	s := newStage(t)
	for _, acknowledging := range []string{"--exec=cat", "--auto-ack"} {
		s.insert(1, 1, 1)
		s.OK(s.listen("--once", "--capture-only")...)
		end := s.OK("read", "-c", "c", "--once", acknowledging).Events()[0].Position.EndLSN
		if s.db.Value(t, "SELECT (confirmed_flush_lsn >= '"+end+"')::int FROM pg_replication_slots WHERE slot_name = current_database()") != "1" {
			t.Errorf("%s left the slot behind", acknowledging)
		}
	}
}

func TestANewConsumerIsAnnouncedWithHowToDropIt(t *testing.T) {
	s := newStage(t)
	s.insert(1, 1, 1)
	for _, command := range []string{"read", "listen", "listen --capture-only"} {
		told := s.Shell("cdc "+command+" -c c --once --consumer serach").Want(0, "consumer serach is new").Stderr
		if again := s.OK("read", "-c", "c", "--once", "--consumer", "serach"); again.Stderr != "" {
			t.Error(again)
		}
		s.Shell(regexp.MustCompile("cdc reset .*").FindString(told)).Want(0)
		if left := s.Status("c", "--offline").Delivery; len(left) != 1 {
			t.Fatal(left)
		}
	}
}

func TestStatusTellsOfAFailedReadUntilItsConsumerGoesOn(t *testing.T) {
	s := newStage(t)
	for _, cure := range []string{"cdc read -c c --once --exec true", "cdc ack $(cdc status c --offline --format json | jq -r .Delivery[0].NextReceipt)"} {
		s.insert(1, 1, 1)
		s.OK(s.listen("--once", "--capture-only")...)
		s.Run("read", "-c", "c", "--once", "--exec", "false").Want(7)
		if now := s.Status("c", "--offline"); now.State != "failed" || !strings.Contains(now.LastError, "consumer default: the command failed") {
			t.Fatal(now.State, now.LastError)
		}
		s.Shell(cure).Want(0)
		if now := s.Status("c", "--offline"); now.State != "stopped" || now.LastError != "" {
			t.Fatal(now.State, now.LastError)
		}
	}
}

func TestAutoAckRefusesAClosedOutput(t *testing.T) {
	s := newStage(t)
	s.insert(1, 1, 1)
	s.OK(s.listen("--once", "--capture-only")...)
	for _, command := range []string{"listen", "read"} {
		s.Shell("cdc "+command+" -c c --once --auto-ack >&-").Want(2, "standard output is closed")
	}
	if s.pending() != 1 {
		t.Fatal("the batch was acknowledged")
	}
	if s.Shell("cdc read -c c --once --auto-ack > /dev/null").Want(0); s.pending() != 0 {
		t.Fatal("the batch was not discarded")
	}
}

func TestNarrowSetsAsideOnlyTheTransactionsThatFail(t *testing.T) {
	s := newStage(t)
	s.insert(9, 2, 1)
	s.OK(s.listen("--once", "--capture-only")...)
	const load = `rows=$(jq -r .Id); if grep -qxE '4|15' <<< "$rows"; then exit 65; fi; echo $rows`
	result := s.OK("read", "-c", "c", "--once", "--format", "rows", "--dead-letter", "dead", "--narrow", "--exec", load)
	if got := strings.Join(strings.Fields(result.Stdout), " "); got != "1 2 5 6 7 8 9 10 11 12 13 14 17 18" || s.pending() != 0 {
		t.Fatal(result)
	}
	files, err := filepath.Glob(filepath.Join(s.Home, "dead", "*"))
	dbtest.Must(t, err)
	if got := s.Shell("cat dead/* | jq -r .Id | xargs").Stdout; got != "3 4 15 16\n" || !strings.HasSuffix(files[0], ".000003-000004.ndjson") {
		t.Fatal(got, files)
	}
}

func TestARestoredCaptureWithoutACursorGivesNoIDTwice(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.SQLite.Database(t)
	db.Exec(t, "CREATE TABLE t (id integer PRIMARY KEY, v text)", "INSERT INTO t VALUES (1, 'a')")
	poll := func() cdctest.Event {
		return cdc.OK("poll", "--dsn", db.DSN(), "--table", "t", "--cursor", "none", "--reconcile", "0s", "--once", "--auto-ack").Events()[0]
	}
	poll()
	cdc.Shell("cp -a captures backup").Want(0)
	db.Exec(t, "UPDATE t SET v = 'b'")
	first := poll()
	cdc.Shell("rm -r captures; mv backup captures").Want(0)
	db.Exec(t, "UPDATE t SET v = 'c'")
	if second := poll(); len(second.EventID) != len(first.EventID) || second.EventID <= first.EventID {
		t.Fatalf("%s came after %s", second.EventID, first.EventID)
	}
}
