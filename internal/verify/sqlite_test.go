package verify_test

import (
	"fmt"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestACopyFollowsATableThatIsRenamedOnlyInLetterCase(t *testing.T) {
	t.Parallel()
	for _, to := range dbtest.Engines() {
		t.Run(string(to), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, dbtest.SQLite.Database(t), to.Database(t))
			r.source.Exec(t, "CREATE TABLE users (id INTEGER PRIMARY KEY)", "INSERT INTO users VALUES (1), (2)")
			r.sync()
			for _, name := range []string{"Users", "users"} {
				r.source.Exec(t, "ALTER TABLE users RENAME TO between_names", "ALTER TABLE between_names RENAME TO "+name, "UPDATE users SET id = id + 10")
				r.catchUp()
				if rows := r.want()[name].Rows; rows != 2 {
					t.Fatalf("%d rows of %s were compared, want 2", rows, name)
				}
			}
		})
	}
}

func TestABrokenTableMakesNoDifferenceInTheOthers(t *testing.T) {
	t.Parallel()
	r := newRig(t, dbtest.SQLite.Database(t), dbtest.SQLite.Database(t))
	r.source.Exec(t, "PRAGMA journal_mode = WAL", "CREATE TABLE broken (id TEXT PRIMARY KEY)", "CREATE TABLE busy (id INTEGER PRIMARY KEY)")
	r.sync()
	r.follow()
	r.source.Exec(t, "INSERT INTO broken VALUES (NULL)")
	cdctest.Eventually(t, "the poll has met the null", func() bool {
		return strings.Contains(r.cdc.Run("status", "-c", "shop", "--offline", "--format", "json").Stdout, "has a null in its key")
	})
	keepWriting(t, r.source, "INSERT INTO busy VALUES ($turn)")

	result := r.verify("--format", "json", "--wait", "6s").Want(8, "cannot read table main.broken")
	if _, tables := r.parse(result); tables["broken"].Missing != 1 || !tables["busy"].Equal {
		t.Fatalf("only the broken table differs: %v", result)
	}
}

func TestACopyKeepsTheTextOfSQLitesTimes(t *testing.T) {
	t.Parallel()
	times := []string{"2026-01-31T10:00:00", "2026-01-31 10:00:00.500", "2026-01-31 10:00:00.000000", "2026-01-31T10:00:00.120Z"}
	for _, to := range dbtest.Engines() {
		t.Run(string(to), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, dbtest.SQLite.Database(t), to.Database(t))
			r.source.Exec(t, "CREATE TABLE t (id INTEGER PRIMARY KEY, updated_at DATETIME)", "CREATE INDEX by_time ON t (updated_at)")
			for _, text := range times {
				r.source.Exec(t, "INSERT INTO t (updated_at) VALUES ('"+text+"')")
			}
			r.sync()
			for i, text := range times {
				if got := r.copied.Value(t, fmt.Sprintf("SELECT concat(updated_at, '') FROM t WHERE id = %d", i+1)); got != text {
					t.Errorf("the copy has %s for %s", got, text)
				}
			}
			r.want()
			if to == dbtest.SQLite {
				r.copied.Exec(t, "UPDATE t SET updated_at = '2026-01-31 10:00:00' WHERE id = 1")
				r.want("t changed 1 updated_at")
				r.repair()
			}
		})
	}
}

func TestAColumnWithoutATypeIsNamed(t *testing.T) {
	t.Parallel()
	r := newRig(t, dbtest.SQLite.Database(t), dbtest.SQLite.Database(t))
	r.source.Exec(t, "CREATE TABLE settings (name TEXT PRIMARY KEY, value)", "INSERT INTO settings VALUES ('size', 1)")
	r.cdc.Run("sync", "-c", "shop", "--dsn", r.source.DSN(), "--to", r.copied.DSN(), "--once").Want(0, "column value of ", "holds its values as text")
}
