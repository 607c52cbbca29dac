package mysql_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/cdctest/migration"
	"cdc/internal/dbtest"
)

// shop is sixteen tables in a tree of foreign keys, of every kind of action, with fifty rows each.
func shop() string {
	actions := []string{"ON DELETE CASCADE ON UPDATE CASCADE", "ON DELETE SET NULL ON UPDATE CASCADE", "ON DELETE CASCADE ON UPDATE SET NULL", ""}
	var statements []string
	for i := range 16 {
		parent, key := max(i-1, 0)/2, "PRIMARY KEY"
		if i == 15 {
			key = "NOT NULL"
		}
		action := actions[i%3]
		if i == 14 {
			action = actions[3]
		}
		statements = append(statements,
			fmt.Sprintf("CREATE TABLE t%d (id int %s, up int, name varchar(40), price decimal(10,2), state enum('new', 'paid'), FOREIGN KEY (up) REFERENCES t%d (id) %s)", i, key, parent, action),
			fmt.Sprintf("INSERT INTO t%d SELECT n, IF(%[1]d IN (0, 14) AND n > 3, NULL, n), CONCAT('é', n), n / 4, 1 + n %% 2 FROM %s", i, series(50)))
	}
	return strings.Join(statements, "; ")
}

func TestSixteenTablesWithForeignKeysMoveToPostgreSQLUnderWrites(t *testing.T) {
	onSharedServers(t, shop(), func(t *testing.T, f *fixture) {
		copied := dbtest.PostgreSQL.Database(t)
		stop := f.write(func(random *rand.Rand) string {
			table, id, other := random.IntN(16), 1+random.IntN(60), 1+random.IntN(60)
			return []string{
				fmt.Sprintf("INSERT INTO t%d VALUES (%d, NULL, 'new', 1, 'new')", table, id),
				fmt.Sprintf("INSERT INTO t%d VALUES (%d, %d, 'new', 1, 'new')", table, id, other),
				fmt.Sprintf("UPDATE t%d SET price = price + 1, up = %d WHERE id = %d", table, other, id),
				fmt.Sprintf("UPDATE t%d SET name = 'changed' WHERE id = %d", table, id),
				fmt.Sprintf("UPDATE t%d SET id = %d WHERE id = %d", table, other, id),
				fmt.Sprintf("DELETE FROM t%d WHERE id = %d AND id %% 3 = 0", table, id),
			}[random.IntN(6)]
		})
		p := f.cdc.Start("sync", "--dsn", f.dsn, "--to", copied.DSN(), "-c", "c", "--map", f.db.Name+"=public")
		defer func() { t.Log(p.Stderr()) }()
		cdctest.Eventually(t, "the copy follows", func() bool {
			if !p.Running() {
				t.Fatal(p.Wait())
			}
			_, err := copied.Query("SELECT FROM t15, t9 LIMIT 1")
			return err == nil
		})
		begun := f.cdc.Status("c", "--offline").Capture.Events
		cdctest.Eventually(t, "changes and copies have come", func() bool { return f.cdc.Status("c", "--offline").Capture.Events > begun+2000 || !p.Running() })
		if dbtest.All() {
			f.cdc.OK("verify", "-c", "c") // slow, as it waits for a fresh copy each time that it looks at a row again
		}
		stop()
		f.cdc.OK("verify", "-c", "c")
		dbtest.Must(t, migration.CompareAll(f.db, copied, "t"))

		copied.Exec(t, "DELETE FROM t14 WHERE id % 2 = 0", "UPDATE t1 SET name = 'damaged'", "INSERT INTO t2 (id) VALUES (999)", "INSERT INTO t15 (id) VALUES (999)")
		f.cdc.Run("verify", "-c", "c", "--repair")
		f.cdc.OK("verify", "-c", "c")
		dbtest.Must(t, migration.CompareAll(f.db, copied, "t"))
		p.Stop().Want(0)
	})
}

func TestATableThatTheUserMayNotReadIsNotPassedOver(t *testing.T) {
	onSharedServers(t, simpleTable+"; CREATE TABLE hidden (id int PRIMARY KEY); CREATE TABLE gone (id int PRIMARY KEY)", func(t *testing.T, f *fixture) {
		f.cdc.OK("sync", "--dsn", f.dsn, "--to", dbtest.SQLite.Database(t).DSN(), "-c", "c", "--once")
		user := "lesser_" + f.db.Name
		f.exec("CREATE USER "+user, "GRANT SELECT ON t TO "+user, "DROP TABLE gone")
		f.cdc.OK("verify", "-c", "c")
		f.cdc.Run("verify", "-c", "c", "--dsn", f.db.DSNFor(user, "")).Want(2, "hidden", "may not read it")

		f.exec("GRANT REPLICATION SLAVE ON *.* TO " + user)
		sync := []string{"sync", "-c", "c", "--once", "--dsn", f.db.DSNFor(user, "")}
		f.exec(regexp.MustCompile("GRANT SELECT.*").FindString(f.cdc.Run(sync...).Want(2, "may no longer read").Stderr))
		f.cdc.OK(sync...)
	})
}
