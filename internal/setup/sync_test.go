package setup

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func (s *shop) copied(query string) string {
	s.t.Helper()
	replica, err := dbtest.OpenSQLite(filepath.Join(s.cdc.Home, "copy.db"))
	dbtest.Must(s.t, err)
	defer replica.Close()
	return fmt.Sprint(replica.Rows(s.t, query))
}

func TestSyncFromSetupToDrop(t *testing.T) {
	s := newShop(t, keyed, "INSERT INTO t VALUES (1)", "CREATE TABLE log (id int)", "INSERT INTO log VALUES (5)")
	s.cdc.Run("sync", "--dsn", s.dsn, "--to", "file:copy.db", "-c", s.Name, "--setup", "--once").
		Want(0, "made publication cdc_"+s.Name+" and slot", "table public.log is not published", "REPLICA IDENTITY FULL")
	s.wantWritable()
	cdctest.WantMatch(t, s.cdc.Run("status", "--require-fresh").Want(8, "public.log is not followed").Stdout, `^  copy +file:.*copy.db$`)

	s.Exec(t, "ALTER TABLE log REPLICA IDENTITY FULL", "CREATE TABLE later (id int PRIMARY KEY)", "INSERT INTO later VALUES (2)", "ALTER TABLE t DROP CONSTRAINT t_pkey")
	s.cdc.Run("sync", "-c", s.Name, "--once").Want(0, "table public.t is not published")
	s.wantWritable()
	s.Exec(t, "UPDATE t SET id = 3", "ALTER TABLE t ADD PRIMARY KEY (id)")
	s.cdc.OK("sync", "-c", s.Name, "--once")
	if got := s.copied("SELECT * FROM t, log, later"); got != "[[3 5 2]]" {
		t.Errorf("the copy holds %s", got)
	}
	cdctest.WantAll(t, s.cdc.OK("status", "--require-fresh", "--format", "prometheus").Stdout, `cdc_sync_info{capture="`+s.Name+`",destination="file:`)
	s.cdc.Run("drop", "-c", s.Name, "--yes").Want(0, "copy.db stays")
	s.wantOnServer("0 0")
}

func TestARunningSyncTakesTablesInAndOut(t *testing.T) {
	s := newShop(t, keyed)
	sync := s.cdc.Start("sync", "--dsn", s.dsn, "--to", "file:copy.db", "-c", s.Name, "--setup")
	cdctest.Eventually(t, "t is published", func() bool {
		return s.Value(t, "SELECT count(*) FROM pg_replication_slots WHERE active AND slot_name = 'cdc_' || current_database()") == "1"
	})
	s.Exec(t, "CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1)", "ALTER TABLE t DROP CONSTRAINT t_pkey")
	cdctest.Eventually(t, "t takes updates again", func() bool { return s.Run("UPDATE t SET id = id") == nil })
	cdctest.Eventually(t, "later is published", func() bool {
		return s.Value(t, "SELECT count(*) FROM pg_publication_tables WHERE tablename = 'later'") == "1"
	})
	sync.Stop().Want(0, "table public.t is not published")
	s.cdc.OK("sync", "-c", s.Name, "--once")
	if got := s.copied("SELECT * FROM later"); got != "[[1]]" {
		t.Errorf("the copy holds %s", got)
	}
}

func TestARefusedFirstRunLeavesNothing(t *testing.T) {
	s := newShop(t, keyed)
	s.cdc.Run("listen", "--dsn", s.dsn, "-c", s.Name, "--setup", "--exclude-column", "t.typo").Want(2, "t.typo")
	s.wantOnServer("0 0")
	s.cdc.Run("sync", "--dsn", s.dsn, "--to", "file:nowhere/copy.db", "-c", s.Name, "--setup").Want(2)
	s.wantOnServer("0 0")
	s.cdc.Run("sync", "--dsn", s.dsn, "--to", s.dsn, "-c", s.Name, "--setup").Want(2)
	s.wantOnServer("0 0")
	if left, _ := os.ReadDir(s.cdc.Dir); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestARunThatIsKilledBetweenPublicationAndSlotCanBeRepeated(t *testing.T) {
	s := newShopAlone(t, keyed)
	writer := s.Session(t)
	writer("BEGIN", "INSERT INTO t VALUES (1)")
	command := []string{"sync", "--dsn", s.dsn, "--to", "file:copy.db", "-c", "shop", "--setup", "--once"}
	first := s.cdc.Start(command...)
	slots := func() string { return s.Value(t, "SELECT count(*) FROM pg_replication_slots") }
	cdctest.Eventually(t, "the slot is being made", func() bool { return slots() == "1" })
	first.Kill()
	first.Wait()
	cdctest.Eventually(t, "the server gives the slot up", func() bool { return slots() == "0" })
	writer("COMMIT")
	s.cdc.OK(command...)
	if got := s.copied("SELECT * FROM t"); got != "[[1]]" {
		t.Errorf("the copy holds %s", got)
	}
	s.cdc.OK("drop", "-c", "shop", "--yes")
	s.wantOnServer("0 0")
}

func TestAnInvalidatedSlotIsReplacedAfterAReset(t *testing.T) {
	t.Parallel()
	s := shopOn(t, dbtest.NewPostgres(t, "max_slot_wal_keep_size=1MB"), keyed)
	s.cdc.OK("sync", "--dsn", s.dsn, "--to", "file:copy.db", "-c", "shop", "--setup", "--once")
	for range 3 {
		s.Exec(t, "INSERT INTO t SELECT count(*) FROM t", "SELECT pg_switch_wal()", "CHECKPOINT")
	}
	s.cdc.Run("sync", "-c", "shop", "--once").Want(4, "invalidated")
	s.cdc.OK("reset", "-c", "shop", "--resync", "--yes")
	s.cdc.OK("sync", "-c", "shop", "--once")
	if got := s.copied("SELECT count(*) FROM t"); got != "[[3]]" {
		t.Errorf("the copy holds %s rows", got)
	}
	s.cdc.OK("drop", "-c", "shop", "--yes")
	s.wantOnServer("0 0")
}
