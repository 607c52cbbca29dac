package mysql_test

import (
	"regexp"
	"strings"
	"testing"

	"cdc/internal/dbtest"
)

func TestAnExcludedColumnStaysOutOfShadowTablesAndLaterOnes(t *testing.T) {
	steps := []string{
		"CREATE TABLE _t_gho LIKE t; ALTER TABLE _t_gho CHANGE ssn tax text; INSERT INTO _t_gho SELECT * FROM t; " +
			"RENAME TABLE t TO _t_del, _t_gho TO t; INSERT INTO t VALUES (2, 'secret', 'pin')",
		"CREATE TABLE _t_new (id int PRIMARY KEY, tax text, pin text); INSERT INTO _t_new SELECT * FROM t",
		"DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, tax text, pin text); INSERT INTO t VALUES (3, 'secret', 'pin')",
	}
	for _, mode := range []string{"--snapshot", "--mirror"} {
		t.Run(mode, func(t *testing.T) {
			onSharedServers(t, "CREATE TABLE t (id int PRIMARY KEY, ssn text, pin text); INSERT INTO t VALUES (1, 'secret', 'pin')", func(t *testing.T, f *fixture) {
				output := f.run(mode, "--allow", "all", "--exclude-column", "t.ssn", "--exclude-column", "t.pin").Want(0).Stdout
				for _, step := range steps {
					f.alone(strings.Split(step, "; ")...)
					output += f.run().Want(0).Stdout
				}
				f.exec("INSERT INTO t VALUES (4, 'secret', 'shown')")
				output += f.run("--exclude-column", "", "--exclude-column", "t.ssn").Want(0).Stdout
				if strings.Contains(output, "secret") || !strings.Contains(output, "shown") {
					t.Errorf("want the lifted column and no other: %s", output)
				}
			})
		})
	}
}

func TestAnExcludedColumnStaysOutOfATableThatWasRenamedOutsideTheLog(t *testing.T) {
	for _, next := range []string{"DO 0", "INSERT INTO renamed VALUES (2, 'secret')"} {
		t.Run(next, func(t *testing.T) {
			onSharedServers(t, "CREATE TABLE t (id int PRIMARY KEY, ssn text); INSERT INTO t VALUES (1, 'secret')", func(t *testing.T, f *fixture) {
				f.once("--mirror", "--exclude-column", "t.ssn")
				f.alone("SET sql_log_bin = 0", "ALTER TABLE t CHANGE ssn tax text, RENAME TO renamed")
				f.exec(next)
				output := f.run().Want(2, ".renamed may be it under another name").Stdout
				output += f.run("--exclude-column", "renamed.tax").Want(0).Stdout
				if strings.Contains(output, "secret") || !strings.Contains(output, "upsert") {
					t.Errorf("want the rows without the excluded column: %s", output)
				}
			})
		})
	}
}

// elsewhere makes a second database, with a chain of cascades from g to p, that the capture's user may not read.
func (f *fixture) elsewhere() *dbtest.Database {
	other := f.server.Database(f.t)
	other.Exec(f.t, "CREATE TABLE g (id int PRIMARY KEY)", "CREATE TABLE p (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES g (id) ON DELETE CASCADE)",
		"INSERT INTO g VALUES (1), (2), (3), (4)", "INSERT INTO p SELECT id FROM g")
	return other
}

func TestACascadeIsFollowedFromAnotherDatabase(t *testing.T) {
	onSharedServers(t, "CREATE TABLE c (id int PRIMARY KEY); INSERT INTO c VALUES (1), (2), (3), (4)", func(t *testing.T, f *fixture) {
		other := f.elsewhere()
		f.catchUp()
		f.exec("ALTER TABLE c ADD FOREIGN KEY (id) REFERENCES " + other.Name + ".p (id) ON DELETE CASCADE")
		other.Exec(t, "DELETE FROM g WHERE id = 1")
		for _, unread := range []string{"p", "g"} {
			if f.logsCascades() {
				break
			}
			stop := f.run().Want(2, "may not read the foreign keys of "+other.Name+"."+unread)
			f.mirror.apply(stop.Events())
			f.exec(regexp.MustCompile(`GRANT [^;]*`).FindString(stop.Stderr))
		}
		f.catchUp()
		other.Exec(t, "DELETE FROM g WHERE id = 2")
		f.catchUp()
		other.Session(t)("SET binlog_format = STATEMENT", "DELETE FROM g WHERE id = 3")
		f.catchUp()
	})
}

func TestACascadeIsFollowedFromAVersionedTableThatIsNotCaptured(t *testing.T) {
	t.Parallel()
	f := newFixture(t, dbtest.SharedBinlog(t, dbtest.MariaDB), `CREATE TABLE p (id int PRIMARY KEY) WITH SYSTEM VERSIONING;
		CREATE TABLE c (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES p (id) ON DELETE CASCADE); INSERT INTO p VALUES (1), (2); INSERT INTO c VALUES (1), (2)`)
	f.mirror.apply(f.once("--mirror", "--table", "c"))
	f.exec("DELETE FROM p WHERE id = 1")
	f.mirror.apply(f.once())
	f.checkMirrored("c")
}

func TestAMirrorGoesOnWithoutATableThatWasMovedOutOfReach(t *testing.T) {
	onSharedServers(t, simpleTable+"; CREATE TABLE old (id int PRIMARY KEY)", func(t *testing.T, f *fixture) {
		f.catchUp()
		f.exec("RENAME TABLE old TO "+f.server.Database(t).Name+".old", "INSERT INTO t VALUES (1, 'a')")
		f.mirror.apply(f.run().Want(0, ".old is not mirrored").Events())
		if f.checkMirror(); len(f.mirror.tables) != 1 {
			t.Errorf("the mirror has %d tables", len(f.mirror.tables))
		}
	})
}

func TestANewTableIsNotStaleAfterAStop(t *testing.T) {
	onSharedServers(t, simpleTable, func(t *testing.T, f *fixture) {
		f.once()
		f.exec("CREATE TABLE fresh (id int PRIMARY KEY)", "INSERT INTO fresh VALUES (1)", "TRUNCATE t")
		f.run().Want(3)
		if stderr := f.run("--allow", "truncate").Want(0).Stderr; strings.Contains(stderr, "may now be wrong") {
			t.Error(stderr)
		}
	})
}
