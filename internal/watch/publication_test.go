package watch_test

import (
	"os"
	"path/filepath"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// withOnlyPgoutput returns a database whose new sessions find no other plugin.
func withOnlyPgoutput(t *testing.T) *dbtest.Database {
	db := dbtest.PostgreSQL.Database(t)
	dir, err := os.MkdirTemp("", "cdc-plugins-") // the server's user must get in, which it cannot below t.TempDir
	dbtest.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	dbtest.Must(t, os.Chmod(dir, 0o755))
	for _, name := range []string{"pgoutput.so", "pgoutput.dylib"} {
		dbtest.Must(t, os.Symlink(filepath.Join(db.Value(t, "SELECT setting FROM pg_config WHERE name = 'PKGLIBDIR'"), name), filepath.Join(dir, name)))
	}
	db.Exec(t, "ALTER DATABASE "+db.Name+" SET dynamic_library_path = '"+dir+"'")
	return db
}

const madeByWatch = "SELECT count(*) FROM pg_publication WHERE pubname LIKE 'cdc_watch%'"

func TestWithoutThePluginItsPublicationIsHarmlessAndGoes(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), withOnlyPgoutput(t)
	wantMade := func(when, want string) {
		t.Helper()
		if got := db.Value(t, madeByWatch); got != want {
			t.Fatalf("%s there are %s publications, want %s", when, got, want)
		}
	}
	db.Exec(t, "CREATE TABLE keyed (id int PRIMARY KEY)", "CREATE TABLE keyless (n int)")
	live, killed := start(t, cdc, db.DSN(), "--format", "diff"), start(t, cdc, db.DSN())
	cdctest.WantAll(t, live.Stderr(), "shows none for table public.keyed and 1 more", "CREATE PUBLICATION watched")
	wantMade("with two watches", "2")
	killed.Kill()
	awaitValue(t, db, "SELECT count(*) FROM pg_publication JOIN pg_stat_activity ON pubname LIKE 'cdc_watch_' || pid || '\\_%'", "1")
	wantMade("after kill -9", "2")
	db.Exec(t, "ALTER TABLE keyed DROP CONSTRAINT keyed_pkey", "CREATE TABLE late (n int)", "INSERT INTO late VALUES (1)", "UPDATE late SET n = 2",
		"UPDATE keyed SET id = 1", "UPDATE keyless SET n = 1", "DELETE FROM keyless")
	live.want("insert public.late  n: 1")

	start(t, cdc, db.DSN()).Stop().Want(0)
	wantMade("after the next run", "1")
	db.Exec(t, "TRUNCATE late")
	live.want("truncate public.late")
	live.Stop().Want(0)
	wantMade("after all have ended", "0")

	// What the hint says shows the updates, and then nothing needs making.
	db.Exec(t, "ALTER TABLE keyed ADD PRIMARY KEY (id)", "CREATE PUBLICATION watched FOR TABLE keyed")
	w := start(t, cdc, db.DSN(), "--format", "diff", "--table", "keyed")
	wantMade("with a publication that serves", "0")
	db.Exec(t, "INSERT INTO keyed VALUES (1)", "DELETE FROM keyed")
	w.want("insert public.keyed id=1", "delete public.keyed id=1")
	cdctest.WantNone(t, w.Stop().Want(0).Stderr, "warning")

	role := db.Name + "_owner"
	db.Exec(t, "CREATE ROLE "+role+" LOGIN REPLICATION", "GRANT CREATE ON DATABASE "+db.Name+" TO "+role, "ALTER TABLE keyless OWNER TO "+role)
	cdc.Run("watch", "--dsn", db.DSNFor(role, "")).Want(2, "may not publish table public.late")
	w = start(t, cdc, db.DSNFor(role, ""), "--format", "diff", "--table", "keyless,keyed")
	db.Exec(t, "INSERT INTO keyless VALUES (1)", "UPDATE keyless SET n = 2", "INSERT INTO keyed VALUES (2)")
	w.want("insert public.keyless  n: 1", "insert public.keyed id=2")
	w.Stop().Want(0)
	wantMade("after an owner's watch", "0")
}
