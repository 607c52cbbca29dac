package listen_test

import (
	"path/filepath"
	"reflect"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestApplyAndExportPassOverMessagesAndAcknowledgeThem(t *testing.T) {
	t.Parallel()
	cdc, db, copied := cdctest.New(t), dbtest.PostgreSQL.Database(t), dbtest.SQLite.Database(t)
	db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY)")
	copied.Exec(t, "CREATE TABLE t (id int PRIMARY KEY)")
	cdc.OK("listen", "--dsn", db.DSN(), "-c", db.Name, "--setup", "--messages", "*", "--once")
	for _, transaction := range []string{
		"SELECT pg_logical_emit_message(true, 'p', 'alone')",
		"INSERT INTO t VALUES (1); SELECT pg_logical_emit_message(true, 'p', ''), pg_logical_emit_message(false, 'p', '\\xff'::bytea); INSERT INTO t VALUES (2)",
	} {
		db.Exec(t, transaction)
		batches := cdc.OK("listen", "-c", db.Name, "--once").Stdout
		cdctest.WantAll(t, batches, `"Operation":"message"`)
		exported := cdc.Pipe(batches, "export", "--to", "lake").Want(0).Stdout
		if applied := cdc.Pipe(batches, "apply", "--to", copied.DSN()).Want(0).Stdout; applied != exported {
			t.Fatalf("apply gives the receipts %q, and export %q", applied, exported)
		}
		cdc.Pipe(exported, "ack").Want(0)
		if rest := cdc.OK("listen", "-c", db.Name, "--once").Stdout; rest != "" {
			t.Fatal("still pending:", rest)
		}
	}
	if got := copied.Rows(t, "SELECT id FROM t ORDER BY id"); !reflect.DeepEqual(got, [][]string{{"1"}, {"2"}}) {
		t.Errorf("the copy has %q", got)
	}
	if files, _ := filepath.Glob(filepath.Join(cdc.Home, "lake", "*", "*.parquet")); len(files) != 1 {
		t.Errorf("the export has %q", files)
	}
}
