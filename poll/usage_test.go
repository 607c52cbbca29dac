package poll

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// refused wants exit 2 with a hint, no output, and no capture left behind.
func (b *bench) refused(flags string, inStderr ...string) {
	b.Helper()
	result := b.run(append(strings.Fields(flags), "-c", "refused")...).Want(2, append(inStderr, "cdc: hint: ")...)
	b.equal(result.Stdout, "")
	if _, err := os.Stat(filepath.Join(b.cdc.Dir, "refused")); err == nil {
		b.Fatal("a refused run left a capture")
	}
}

func TestBadInput(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u int, n int, x "+b.pick("json", "text", "blob")+")", "INSERT INTO t VALUES (1,1,NULL,NULL),(2,1,1,NULL)", "CREATE TABLE heap (id int, u int)")
		b.refused("--table nope", "table nope does not exist", "cdc inspect --dsn")
		b.refused("--schema nope", "does not exist")
		b.refused("--cursor nope", "no column nope", "id, u, n, x")
		b.refused("--cursor x", "cannot be ordered")
		b.refused("--cursor none", "--reconcile")
		b.refused("--cursor none --reconcile 1h --from now", "--from needs a cursor")
		b.refused("--table heap", "table heap has no primary key; sqlpoll needs one to page through rows", "--key id")
		b.refused("--key u", "not unique")
		b.refused("--key n", "null in its key")
		b.refused("--soft-delete nope", "no column nope")
		b.refused("--soft-delete u", "every row would be a delete")
		b.refused("--exclude-column nope", "no column nope")
		b.refused("--exclude-column id", "polling must read")
		b.refused("--interval 0", "--interval")
		b.refused("--page-size 0", "--page-size")
		b.refused("--reconcile often", "--reconcile")
		for _, from := range []string{"yesterday", "7", `{"pk":[1]}`, `{"cursor":1,"pk":[1,2]}`, `{"cursor":[1]}`, b.pick(`{"cursor":1.5}`, `{"cursor":"x"}`, "{")} {
			b.refused("--from "+from, "--from is not a position")
		}
		if b.db.Engine == dbtest.PostgreSQL {
			b.refused("--key x", "cannot be ordered")
		}
	})
}

func TestAMistypedSQLitePathCreatesNoFile(t *testing.T) {
	on(t, onlySQLite, func(b *bench) {
		for _, dsn := range []string{"typo.db", "file:typo.db?mode=rwc"} {
			b.refused("--dsn "+dsn, "typo.db does not exist")
		}
		found, err := filepath.Glob(filepath.Join(b.cdc.Home, "typo*"))
		b.equal(fmt.Sprint(found, err), "[] <nil>")
		dbtest.Must(b, os.WriteFile(filepath.Join(b.cdc.Home, "notes.txt"), []byte(strings.Repeat("text\n", 200)), 0o600))
		b.refused("--dsn notes.txt", "not a database")
	})
}

func TestOnlyGrantedColumnsAreSelected(t *testing.T) {
	on(t, servers, func(b *bench) {
		role := b.db.Name + "_few"
		b.dsn = b.db.DSNFor(role, "")
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL, j json, secret text)", "INSERT INTO t VALUES (1,1,'1','x')", "CREATE USER "+role)
		if b.db.Engine == dbtest.PostgreSQL {
			b.refused("", "permission denied", `GRANT SELECT ON "public"."t" TO "`+role+`";`)
			b.sql("CREATE SCHEMA closed", "CREATE TABLE closed.t (id int PRIMARY KEY, u int)")
			b.refused("--schema closed", "permission denied", `GRANT USAGE ON SCHEMA "closed" TO "`+role+`";`)
		}
		b.sql("GRANT SELECT (id, u, j) ON t TO " + role)
		b.equal(b.expect("id", "1", "--exclude-column", b.pick("secret", "", ""))[0].After.String(), "id=1 j=1 u=1")
	})
}

func TestCandidatesAreRankedAndTheHintWorks(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.flags = []string{"--table", "t"}
		quote := b.pick(`"`, "`", `"`)
		b.sql("CREATE TABLE t (id int PRIMARY KEY, note varchar(9), born "+b.timeType()+", ROW_VERSION int, "+quote+"updatedAt"+quote+" "+b.timeType()+")", "INSERT INTO t (id) VALUES (1)")
		stderr := b.run().Want(2, "--cursor is required").Stderr
		b.contains(strings.ToLower(stderr), "best first: updatedat, row_version, born, id\n")
		pasted := stderr[strings.LastIndex(stderr, "cdc poll"):]
		b.equal(shown(b.cdc.Shell(strings.TrimSpace(pasted)+" --once").Want(0).Events(), "id"), "1")
	})
}

func TestFirstRunWarnings(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL, version int NOT NULL DEFAULT 1)", "INSERT INTO t (id,u) VALUES (1,1),(2,2)")
		b.run("-c", "counter", "--cursor", "version").Want(0, "looks like a counter for each row")
		stderr := b.run("-c", "unindexed").Want(0, "has no index").Stderr
		_, hint, _ := strings.Cut(stderr, "cdc: hint: ")
		b.sql(hint)
		b.equal(b.run().Want(0).Stderr, "")
	})
}

func TestNullCursorsAndViews(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u int)", "CREATE VIEW tv AS SELECT * FROM t")
		b.equal(b.run().Want(0, "nullable").Stdout, "")
		b.expect("", "", "-c", "reconciled", "--reconcile", "1h")
		b.sql("INSERT INTO t VALUES (1,NULL),(2,NULL),(3,-4),(4,0)")
		b.expect("id", "3 4")
		b.expect("id", "3 4", "-c", "reconciled")
		b.expect("id", "1 2", "-c", "reconciled", "--reconcile", "0s")
		b.equal(string(b.expect("id", "1 2 3 4", "-c", "copied")[0].Position.Cursor), "null")
		b.refused("--table tv", "table tv has no primary key; ")
		b.expect("id", "1 2 3 4", "--table", "tv", "--key", "id")
	})
}

func TestNamesAsPeopleTypeThem(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		odd := func(name string) string {
			return b.pick(`"`+name+`"""`, "`"+name+"\"`", `"`+name+`"""`)
		}
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL)", "INSERT INTO t VALUES (1,1)",
			"CREATE TABLE "+odd("a.b; ?")+" ("+odd("k ?")+" int PRIMARY KEY, "+odd("$1 '")+" int)", "INSERT INTO "+odd("a.b; ?")+" VALUES (1,1),(2,2)")
		schema := b.pick("public", b.db.Name, "main")
		b.expect("id", "1", "-c", "t", "--table", schema+".T", "--cursor", "U", "--key", "ID")
		b.expect("", "", "--schema", schema)
		b.equal(b.cdc.OK("poll", "-c", "t", "--once").Stdout, "")
		b.expect(`k ?"`, "1 2", "-c", "odd", "--table", `a.b; ?"`, "--cursor", `$1 '"`)
		b.run("--cursor", "id").Want(2, `--cursor "u", not "id"`)
	})
}

func TestSoftDeletes(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL, gone boolean, gone_at "+b.timeType()+")",
			"INSERT INTO t VALUES (1,1,false,NULL),(2,2,true,'2025-03-01 00:00:00'),(3,3,NULL,NULL)")
		each := func(want string, flags ...string) (events []cdctest.Event) {
			b.Helper()
			for _, column := range []string{"gone", "gone_at"} {
				events = b.expect("id", want, append(flags, "-c", column, "--soft-delete", column, "--reconcile", "0s")...)
			}
			return events
		}
		deleted := each("1 -2 3")[1]
		b.equal(fmt.Sprint(deleted.BeforeImageKind, " ", deleted.Before, " ", string(deleted.Position.Cursor)), "key-only id=2 2")
		b.sql("UPDATE t SET u=4, gone=true, gone_at='2025-03-02 00:00:00' WHERE id=1", "UPDATE t SET u=5, gone=false, gone_at=NULL WHERE id=2")
		each("-1 2")
		b.sql("DELETE FROM t WHERE id <> 2")
		each("-3")
	})
}

func TestFrom(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.sql("CREATE TABLE t (a int, id varchar(9), u "+b.pick("timestamptz", "timestamp(3) NULL", "datetime")+", PRIMARY KEY (a, id))",
			"INSERT INTO t VALUES (1,'x','2025-03-01T08:00:00.120'),(1,'y','2025-03-01T08:00:00.120'),(0,'z','2025-03-01T09:00:00.000')")
		first := b.expect("id", "z x y")[1].Position
		b.expect("id", "y z", "-c", "after", "--from", fmt.Sprintf("\ufeff {\"cursor\": %s, \"pk\": %s}\r\n", first.Cursor, first.PK))
		b.expect("id", "z x y", "-c", "null", "--from", `{"cursor":null,"pk":[]}`)
		b.expect("", "", "-c", "now", "--from", "NOW")
		b.equal(b.run("-c", "beyond", "--from", `{"cursor":"2026-01-01T00:00:00Z"}`).Want(0, "lies beyond every row").Stdout, "")
		b.sql("INSERT INTO t VALUES (0,'w','2025-03-02T08:00:00')")
		b.expect("id", "w", "-c", "now", "--from", "now")
	})
}

func TestAPasswordIsNeitherKeptNorShown(t *testing.T) {
	on(t, mysqlEngines, func(b *bench) {
		role := b.db.Name + "_pw"
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u int)", "CREATE USER "+role+" IDENTIFIED BY 's3@/:cret'", "GRANT SELECT ON t TO "+role)
		b.dsn = "mysql://" + role + ":s3@/:cret@" + b.db.Addr + "/" + b.db.Name
		b.run("--verbose").Want(0, "MYSQL_PWD")
		b.cdc.Shell("! grep -r cret " + b.cdc.Dir).Want(0)
		b.cdc.Run("poll", "-c", "t", "--once").Want(2, "MYSQL_PWD")
		b.cdc.Shell("MYSQL_PWD='s3@/:cret' cdc poll -c t --once").Want(0)
	})
}
