package inspect_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

var sqlHint = regexp.MustCompile(`(?m)hint: (?:[a-z][^\n]*: )?([A-Z]{5,} [^\n]*;)`)

// followHints runs the SQL that a command's hints offer, in their order.
func followHints(t *testing.T, db *dbtest.Database, text string) {
	t.Helper()
	hints := sqlHint.FindAllStringSubmatch(text, -1)
	if hints == nil {
		t.Fatalf("no SQL in %s", text)
	}
	for _, hint := range hints {
		runClient(t, db, strings.ReplaceAll(hint[1], "your_table", "t"))
	}
}

func TestASlotThatACaptureReadsIsNotOfferedForDropping(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.NewPostgres(t).Database(t)
	db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY)", "CREATE PUBLICATION p FOR TABLE t", createSlot("s"))
	cdc.OK("listen", "-c", "orders", "--dsn", db.DSN(), "--slot", "s", "--publication", "p", "--once")
	db.Exec(t, fillWAL(20))
	text := cdc.OK("inspect", "--dsn", db.DSN(), "--slot", "s").Stdout
	cdctest.WantAll(t, text, "belongs to capture orders", "start it: cdc listen -c orders\n")
	cdctest.WantNone(t, text, "pg_drop_replication_slot")
	cdctest.WantAll(t, cdc.OK("inspect", "--dsn", db.DSN(), "--format", "json").Stdout, `"Capture":"orders"`, `"Command":"cdc listen -c orders"`)
}

func TestASlotOfAnotherPluginIsCopiedWithItsBacklog(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.PostgreSQL.Database(t)
	db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY)", "CREATE PUBLICATION p FOR TABLE t",
		"SELECT pg_create_logical_replication_slot(current_database(), 'test_decoding')", "INSERT INTO t VALUES (1)")
	listen := []string{"listen", "-c", "c", "--dsn", db.DSN(), "--publication", "p", "--once", "--slot"}
	followHints(t, db, cdc.Run(append(listen, db.Name)...).Want(2, "then use --slot "+db.Name+"_cdc").Stderr)
	cdctest.WantAll(t, fmt.Sprint(cdc.OK(append(listen, db.Name+"_cdc")...).Events()), "insert t id=1")
}

func TestAServerThatRefusesPgoutputNamesTheSetting(t *testing.T) {
	t.Parallel()
	known, err := dbtest.HasPostgresSetting("output_plugin_libraries")
	dbtest.Must(t, err)
	if !known {
		t.Log("this release has no output_plugin_libraries, so every ready server shows that nothing is wrong")
		return
	}
	cdc, db := cdctest.New(t), dbtest.NewPostgres(t).Database(t)
	db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY)", "CREATE PUBLICATION p FOR TABLE t", createSlot("s"), "CREATE ROLE r LOGIN REPLICATION")
	// An ordinary role cannot read the setting, so it is tried too.
	for _, dsn := range []string{db.DSN(), db.DSNFor("r", "")} {
		listen := []string{"listen", "--dsn", dsn, "--slot", "s", "--publication", "p", "--once"}
		db.Exec(t, "ALTER SYSTEM SET output_plugin_libraries = wal2json, test_decoding", "SELECT pg_reload_conf()", "INSERT INTO t SELECT count(*) FROM t")
		cdctest.Eventually(t, "inspect says so", func() bool { return !inspect(t, cdc, dsn).Server.Ready })
		cdctest.WantAll(t, fmt.Sprint(inspect(t, cdc, dsn).Problems), "output_plugin_libraries lacks")
		refused := cdc.Run(listen...).Want(2, "output_plugin_libraries lacks")
		cdctest.WantNone(t, refused.Stderr, "GRANT")
		followHints(t, db, refused.Stderr)
		cdctest.Eventually(t, "the server is ready", func() bool { return inspect(t, cdc, dsn).Server.Ready })
		cdctest.WantAll(t, fmt.Sprint(cdc.OK(listen...).Events()), "insert t")
	}
	if slots := db.Value(t, "SELECT count(*) FROM pg_replication_slots WHERE slot_name ~ 'probe' AND NOT active"); slots != "0" {
		t.Errorf("%s slots are left", slots)
	}
}

func TestAManagedServerIsNotToldToAlterSystem(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.NewPostgres(t, "wal_level=replica", "max_replication_slots=0").Database(t)
	db.Exec(t, "CREATE ROLE rds_superuser", "CREATE ROLE rds_replication", "CREATE TABLE t (id int PRIMARY KEY)")
	dsn := db.Reader(t)
	for _, text := range []string{
		cdc.OK("inspect", "--dsn", dsn).Stdout,
		cdc.OK("inspect", "--dsn", dsn, "--sql", "--table", "t", "--slot", "s", "--publication", "p").Stdout,
		cdc.Run("listen", "--dsn", dsn, "--slot", "s", "--publication", "p").Want(2).Stderr,
	} {
		cdctest.WantAll(t, text, "parameter group", "rds.logical_replication = 1", "max_replication_slots = 10", `GRANT "rds_replication"`)
		cdctest.WantNone(t, text, "ALTER SYSTEM")
	}
}

func TestTheHintsMakeThePublicationBeforeTheSlot(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.PostgreSQL.Database(t)
	db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY)")
	listen := []string{"listen", "--dsn", db.DSN(), "--slot", db.Name, "--publication", "p", "--once"}
	// The application writes between any two hints.
	for line := range strings.Lines(cdc.Run(listen...).Want(2).Stderr) {
		if sqlHint.MatchString(line) {
			followHints(t, db, line)
			db.Exec(t, "INSERT INTO t SELECT count(*) FROM t")
		}
	}
	cdctest.WantAll(t, fmt.Sprint(cdc.OK(listen...).Events()), "insert t id=1")
}
