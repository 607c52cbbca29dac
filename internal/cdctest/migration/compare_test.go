package migration_test

import (
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/cdctest/migration"
	"cdc/internal/dbtest"
)

func TestMain(m *testing.M) { cdctest.Main(m) }

// Every proof that a copy is right rests on this comparison, so it must be able to fail.
func TestTheComparisonFindsEachKindOfDifference(t *testing.T) {
	const rows = "INSERT INTO t VALUES (1, 9.90, 'a', true, '2026-01-31 23:59:59'), (1, 9.90, 'a', true, '2026-01-31 23:59:59'), (2, 0, '', false, NULL)"
	source := dbtest.PostgreSQL.Database(t)
	source.Exec(t, "CREATE TABLE t (n int, price numeric(10,2), b text, ok boolean, at timestamptz)", "ALTER TABLE t REPLICA IDENTITY FULL", rows)
	for _, damage := range []string{
		"", "DROP TABLE t", "ALTER TABLE t ADD extra int", "ALTER TABLE t RENAME b TO c", "DELETE FROM t WHERE rowid = 1",
		"UPDATE t SET b = NULL WHERE n = 2", "UPDATE t SET b = 'a ' WHERE n = 1", "UPDATE t SET price = 9.91 WHERE n = 1",
		"UPDATE t SET ok = NOT ok", "UPDATE t SET at = '2026-01-31 23:59:59+01:00' WHERE n = 1",
	} {
		copied := dbtest.SQLite.Database(t)
		copied.Exec(t, "CREATE TABLE t (n integer, price numeric, b text, ok boolean, at text)", rows, damage)
		if err := migration.CompareAll(source, copied, ""); (err != nil) != (damage != "") {
			t.Errorf("after %q: %v", damage, err)
		}
	}
}
