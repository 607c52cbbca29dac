package watch_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func onEachMySQL(t *testing.T, test func(t *testing.T, cdc *cdctest.CDC, server *dbtest.MySQLServer, db *dbtest.Database)) {
	t.Parallel()
	for _, engine := range dbtest.MySQLEngines() {
		t.Run(string(engine), func(t *testing.T) {
			server := dbtest.SharedBinlog(t, engine)
			test(t, cdctest.New(t), server, server.Database(t))
		})
	}
}

func TestMySQLRowsAreThoseOfListen(t *testing.T) {
	onEachMySQL(t, func(t *testing.T, cdc *cdctest.CDC, _ *dbtest.MySQLServer, db *dbtest.Database) {
		db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, j json, e enum('a','b'), b blob, d decimal(5,2), at datetime(3), ok bool, s varchar(9) CHARSET latin1 /*M! , u uuid, long_ text UNIQUE */)",
			"CREATE TABLE keyless (n int) /*M! WITH SYSTEM VERSIONING */", "/*M! CREATE SEQUENCE s NOCACHE */ /*!80000 DO 1 */")
		dsn := db.LogReader(t)
		cdc.OK("listen", "-c", "c", "--dsn", dsn, "--once", "--allow", "all")
		w := start(t, cdc, dsn, "--limit", "7")
		db.Exec(t, `INSERT INTO t VALUES (1, '{"a": 1}', 'b', x'00ff', 1.5, now(), true, 'é' /*M! , uuid(), 'l' */)`, "UPDATE t SET id = 2, j = NULL", "DELETE FROM t",
			"DO 1 /*M! + NEXTVAL(s) */", "INSERT INTO keyless VALUES (1)", "UPDATE keyless SET n = 2", "DELETE FROM keyless", "TRUNCATE t")
		wantSameRows(t, w.Wait().Want(0).Stdout, cdc.OK("listen", "-c", "c", "--once", "--format", "rows").Stdout)
	})
}

func TestMySQLFollowsItsTablesAndSaysWhatItCannotShow(t *testing.T) {
	onEachMySQL(t, func(t *testing.T, cdc *cdctest.CDC, server *dbtest.MySQLServer, db *dbtest.Database) {
		elsewhere := server.Database(t)
		for _, one := range []*dbtest.Database{db, elsewhere} {
			one.Exec(t, "CREATE TABLE users (id int PRIMARY KEY, plan text)", "INSERT INTO users VALUES (1, 'free')")
		}
		cdc.Run("watch", "--dsn", db.DSN(), "--table", "typo").Want(2, "matches no table")
		cdc.Run("watch", "--dsn", db.Reader(t)).Want(2, "GRANT REPLICATION SLAVE")
		all, named := start(t, cdc, db.DSN(), "--format", "diff"), start(t, cdc, db.DSN(), "--format", "diff", "--table", "USERS")
		far := start(t, cdc, db.DSN(), "--format", "diff", "--table", elsewhere.Name+".users")

		db.Exec(t, "CREATE TABLE late (n int)", "INSERT INTO late VALUES (1)")
		elsewhere.Exec(t, "DELETE FROM users")
		db.Session(t)("SET binlog_format = STATEMENT", "INSERT INTO late VALUES (2)", "SET binlog_format = ROW")
		db.Exec(t, "ALTER TABLE users ADD n int", "UPDATE users SET plan = 'paid'")
		update := "update " + db.Name + ".users id=1  plan: free → paid"
		all.want("insert "+db.Name+".late  n: 1", update)
		named.want(update)
		far.want("delete " + elsewhere.Name + ".users id=1  plan: free")
		all.Stop().Want(0, "a statement in place of the rows")
	})
}

func TestMySQLKeepsNoLogForASuspendedProcess(t *testing.T) {
	dbtest.OnlyWithAll(t, "it waits a minute for the server")
	t.Parallel()
	const dumps = "SELECT count(*) FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'"
	cdc, db := cdctest.New(t), dbtest.NewBinlog(t, dbtest.MariaDB).Database(t)
	db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, v text)")
	w := start(t, cdc, db.DSN())
	w.Signal(syscall.SIGSTOP)
	db.Exec(t, "INSERT INTO t SELECT seq, repeat('v', 60000) FROM seq_1_to_700") // more than the sockets hold
	awaitValue(t, db, dumps, "1")
	time.Sleep(time.Minute)
	awaitValue(t, db, dumps, "0")
	w.Kill()
}

func TestMySQLLetsGoDuringAStallAndMissesNothing(t *testing.T) {
	dbtest.OnlyWithAll(t, "it waits out a stall")
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.NewBinlog(t, dbtest.MariaDB).Database(t)
	db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, v text)")
	w := start(t, cdc, db.DSN())
	db.Exec(t, "INSERT INTO t SELECT seq, '' FROM seq_1_to_20000", "INSERT INTO t VALUES (20001, '')")
	awaitValue(t, db, "SELECT count(*) FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'", "0")
	for id := 1; id <= 20001; id++ {
		if got := w.Row().ID; got != fmt.Sprint(id) {
			t.Fatalf("row %s, want %d", got, id)
		}
	}

	// A temporary table makes the server log rows that it has rolled back, and these are too many to hold until that is known.
	db.Session(t)("BEGIN", "INSERT INTO t VALUES (-1, '')", "SAVEPOINT s", "INSERT INTO t SELECT seq, repeat('v', 60000) FROM seq_30001_to_30040",
		"CREATE TEMPORARY TABLE scratch (n int)", "ROLLBACK TO s", "INSERT INTO t VALUES (0, '')", "COMMIT")
	var last string
	for id := w.Row().ID; id != "0"; id = w.Row().ID {
		last = id
	}
	if last != "-1" || !strings.Contains(w.Stderr(), "does not count") {
		t.Errorf("row %s comes before the last; %s", last, w.Stderr())
	}
}
