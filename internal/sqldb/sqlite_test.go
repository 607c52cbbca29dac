package sqldb

import (
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
	"cdc/internal/fault"
)

const walTable = "PRAGMA journal_mode = wal; CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1);"

// application runs SQL in a process of its own, which closes the database again.
func application(t *testing.T, user *syscall.Credential, path, statements string) {
	t.Helper()
	client := exec.Command("sqlite3", "-bail", path, statements)
	client.SysProcAttr = &syscall.SysProcAttr{Credential: user}
	if output, err := client.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", statements, err, output)
	}
}

func TestAGuestMakesNoFileAndNoticesTheOwner(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "app.db")
	application(t, nil, path, walTable)
	visit := func() *sql.DB {
		guest := sql.OpenDB(guestConnector{path, "file:" + path + "?mode=ro"})
		t.Cleanup(func() { _ = guest.Close() })
		return guest
	}
	count := func(guest *sql.DB) (rows int, err error) {
		return rows, guest.QueryRow("SELECT count(*) FROM t").Scan(&rows)
	}
	first := visit()
	if rows, err := count(first); rows != 1 || exists(path+"-wal") || exists(path+"-shm") {
		t.Fatalf("got %d rows, %v, or a file was made", rows, err)
	}
	application(t, nil, path, "INSERT INTO t VALUES (2); PRAGMA wal_checkpoint(TRUNCATE)")
	if rows, err := count(first); !fault.IsTransient(err) {
		t.Fatalf("after the owner has come and gone: %d rows, %v", rows, err)
	}
	second := visit()
	for want := 2; want < 4; want++ {
		if rows, err := count(second); rows != want {
			t.Fatalf("got %d rows, %v; want %d", rows, err, want)
		}
		application(t, nil, path, "INSERT INTO t VALUES (NULL)")
	}
}

func TestTheOwnerCanWriteAfterAnotherUserHasPolled(t *testing.T) {
	t.Parallel()
	var owner, reader *syscall.Credential
	if os.Geteuid() == 0 {
		owner, reader = &syscall.Credential{Uid: 61001, Gid: 61001}, &syscall.Credential{Uid: 61002, Gid: 61002}
	} else {
		t.Log("only root can be two users, so the owner also polls")
	}
	dir, err := os.MkdirTemp("", "cdc-shared-")
	dbtest.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	dbtest.Must(t, os.Chmod(dir, 0o777))
	path, binary := filepath.Join(dir, "app.db"), filepath.Join(dir, "cdc")
	dbtest.Must(t, exec.Command("install", "-m", "755", cdctest.Binary(t), binary).Run())
	application(t, owner, path, walTable)

	poll := exec.Command(binary, "poll", "--dir", filepath.Join(dir, "captures"), "--dsn", path, "--table", "t", "--cursor", "id", "--format", "rows", "--auto-ack", "--interval", "20ms")
	poll.SysProcAttr = &syscall.SysProcAttr{Credential: reader, Setpgid: true}
	polling := cdctest.New(t).StartCommand(poll)
	for _, want := range []string{"1", "2", "3"} {
		if row := polling.Row(); string(row.After["id"]) != want {
			t.Fatalf("got %+v, want row %s", row, want)
		}
		application(t, owner, path, "INSERT INTO t VALUES (NULL)")
	}
	polling.Stop().Want(0)
	application(t, owner, path, "INSERT INTO t VALUES (NULL)")
}

func TestAnotherSystemsDSNMakesNoSQLiteFile(t *testing.T) {
	t.Parallel()
	cdc := cdctest.New(t)
	for _, to := range []string{"duckdb:x", "clickhouse:9000/shop", "localhost:5432", "postgres:shop", "copy.duckdb", "out.parquet"} {
		cdc.Pipe("", "apply", "--create", "--to", to).Want(2, "not for PostgreSQL, MySQL or SQLite", "file:")
		if exists(filepath.Join(cdc.Home, to)) {
			t.Errorf("%s was made", to)
		}
	}
	cdc.Pipe("", "apply", "--create", "--to", "file:duckdb:x").Want(0)
	cdc.Pipe("", "apply", "--create", "--to", "duckdb:x").Want(0) // now that it exists
}
