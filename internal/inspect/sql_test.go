package inspect_test

import (
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// runClient feeds SQL to the engine's own client, which stops at the first error.
func runClient(t *testing.T, db *dbtest.Database, sql string) {
	t.Helper()
	var client *exec.Cmd
	switch db.Engine {
	case dbtest.PostgreSQL:
		psql, err := dbtest.PostgresProgram("psql")
		dbtest.Must(t, err)
		client = exec.Command(psql, "-X", "-v", "ON_ERROR_STOP=1", db.DSN())
	case dbtest.SQLite:
		client = exec.Command("sqlite3", "-bail", db.Name)
	default:
		host, port, err := net.SplitHostPort(db.Addr)
		dbtest.Must(t, err)
		client = exec.Command("mariadb", "--no-defaults", "--default-character-set=utf8mb4", "-h", host, "-P", port, "-u", "root", db.Name)
	}
	client.Stdin = strings.NewReader(sql)
	if output, err := client.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s\n%s", err, output, sql)
	}
}

// marked picks the lines of a script that start with a comment such as "-- undo: ".
func marked(script, mark string) string {
	var picked []string
	for line := range strings.SplitSeq(script, "\n") {
		if rest, found := strings.CutPrefix(line, "-- "+mark+": "); found {
			picked = append(picked, rest)
		}
	}
	return strings.Join(picked, "\n")
}

// catalog lists all that a set-up could leave behind.
func catalog(t *testing.T, db *dbtest.Database) string {
	t.Helper()
	query := `SELECT CONCAT(table_name, column_name) FROM information_schema.columns WHERE table_schema = DATABASE()
		UNION SELECT index_name FROM information_schema.statistics WHERE table_schema = DATABASE()
		UNION SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = DATABASE()`
	switch db.Engine {
	case dbtest.SQLite:
		query = "SELECT s.name || COALESCE(c.name, '') FROM sqlite_schema s LEFT JOIN pragma_table_info(s.name) c"
	case dbtest.PostgreSQL:
		query = `SELECT relname::text || attname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid WHERE c.oid > 16383 AND NOT attisdropped AND relname !~ '^pg_toast'
			UNION SELECT proname FROM pg_proc WHERE oid > 16383 UNION SELECT tgname FROM pg_trigger UNION SELECT pubname FROM pg_publication
			UNION SELECT prrelid::regclass::text FROM pg_publication_rel UNION SELECT slot_name FROM pg_replication_slots WHERE database = current_database()
			UNION SELECT grantee || privilege_type FROM information_schema.table_privileges WHERE grantee = current_database()
			UNION SELECT rolreplication::text FROM pg_roles WHERE rolname = current_database()`
	}
	return fmt.Sprint(db.Rows(t, query+" ORDER BY 1"))
}

func quote(engine dbtest.Engine, name string) string {
	mark := "`"
	if engine == dbtest.PostgreSQL {
		mark = `"`
	}
	return mark + strings.ReplaceAll(name, mark, mark+mark) + mark
}

const oddName = "O'd \"d`$$; --\n\x1b é"

func TestPollSetUpRunsAndIsUndone(t *testing.T) {
	t.Parallel()
	for _, engine := range dbtest.Engines() {
		for name, test := range map[string]struct{ table, columns, cursor string }{
			"new time":    {"t", "", "updated_at"},
			"new counter": {"t", "", "version"},
			"old time":    {"t", ", updated_at timestamp(6) NULL", "updated_at"},
			"odd names":   {oddName, "", oddName},
		} {
			t.Run(string(engine)+"/"+name, func(t *testing.T) {
				t.Parallel()
				cdc, db, table := cdctest.New(t), engine.Database(t), quote(engine, test.table)
				db.Exec(t, "CREATE TABLE "+table+" (id int PRIMARY KEY, v text"+test.columns+")", "INSERT INTO "+table+" (id, v) VALUES (1, 'a'), (2, 'b')")
				before := catalog(t, db)
				script := cdc.OK("inspect", "--dsn", db.DSN(), "--sql", "--table", test.table, "--cursor", test.cursor).Stdout
				if catalog(t, db) != before {
					t.Fatal("inspect changed the database")
				}
				runClient(t, db, script)

				poll := marked(script, "run") + " --once --auto-ack"
				if events := cdc.Shell(poll).Want(0).Events(); len(events) != 2 {
					t.Fatalf("the copy gave %v", events)
				}
				if engine == dbtest.SQLite {
					runClient(t, db, "PRAGMA recursive_triggers = on; UPDATE "+table+" SET v = 'x' WHERE id = 1;")
				}
				db.Exec(t, "UPDATE "+table+" SET v = 'changed' WHERE id = 1", "INSERT INTO "+table+" (id, v) VALUES (0, 'added')")
				moved := fmt.Sprintf("SELECT count(*) FROM %[1]s a, %[1]s b WHERE b.id = 2 AND (a.%[2]s > b.%[2]s OR a.%[2]s IS NOT NULL AND b.%[2]s IS NULL)", table, quote(engine, test.cursor))
				if stamped := db.Value(t, moved); stamped != "2" {
					t.Errorf("%s of two writes moved the cursor", stamped)
				}
				got := fmt.Sprint(cdc.Shell(poll).Want(0).Events())
				cdctest.WantAll(t, got, "v=changed", "v=added")
				cdctest.WantNone(t, got, "v=b")

				runClient(t, db, marked(script, "undo"))
				if after := catalog(t, db); after != before {
					t.Errorf("left behind:\n%s\nwant\n%s", after, before)
				}
			})
		}
	}
}

func TestPollSetUpLeavesOtherColumnsAlone(t *testing.T) {
	t.Parallel()
	for _, engine := range dbtest.Engines() {
		cdc, db := cdctest.New(t), engine.Database(t)
		db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, created_at timestamp NULL)", "CREATE TABLE log (n int)")
		script := cdc.OK("inspect", "--dsn", db.DSN(), "--sql", "--table", "t", "--cursor", "created_at").Stdout
		cdctest.WantAll(t, script, "left as it is", "CREATE INDEX")
		cdctest.WantNone(t, script, "TRIGGER")
		if refused := cdc.Run("inspect", "--dsn", db.DSN(), "--sql", "--table", "t", "--table", "log", "--cursor", "u").Want(2, "table log has no primary key"); refused.Stdout != "" {
			t.Errorf("a refusal printed %s", refused.Stdout)
		}
	}
}

func TestListenSetUpRunsAndIsUndone(t *testing.T) {
	t.Parallel()
	cdc, db, odd := cdctest.New(t), dbtest.PostgreSQL.Database(t), quote(dbtest.PostgreSQL, oddName)
	db.Exec(t, "CREATE ROLE "+db.Name+" LOGIN", "CREATE SCHEMA app", "CREATE TABLE app."+odd+" (id int PRIMARY KEY)", "INSERT INTO app."+odd+" VALUES (1)",
		"CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id)", "CREATE TABLE part PARTITION OF parts DEFAULT", "CREATE TABLE later (id int PRIMARY KEY)")
	before := catalog(t, db)
	setUp := func(tables ...string) string {
		return cdc.OK(append([]string{"inspect", "--dsn", db.DSNFor(db.Name, ""), "--sql", "--slot", db.Name, "--publication", "My Pub"}, tables...)...).Stdout
	}
	script := setUp("--table", "app."+oddName, "parts")
	cdctest.WantNone(t, script, "\x1b")
	runClient(t, db, script)
	listen := marked(script, "run") + " --once --auto-ack"
	if events := cdc.Shell(listen + " --snapshot").Want(0).Events(); len(events) != 1 || events[0].Table != oddName {
		t.Errorf("the copy gave %v", events)
	}
	db.Exec(t, "INSERT INTO parts VALUES (2)")
	cdctest.WantAll(t, fmt.Sprint(cdc.Shell(listen).Want(0).Events()), "insert parts id=2")

	more := setUp("--table", "parts", "--table", "later")
	cdctest.WantAll(t, more, `ADD TABLE "public"."later";`)
	cdctest.WantNone(t, more, "pg_create_logical", "pg_drop_replication", "DROP PUBLICATION")
	runClient(t, db, more)

	cdctest.Eventually(t, "the slot is free", func() bool {
		return db.Value(t, "SELECT active FROM pg_replication_slots WHERE slot_name = current_database()") == "f"
	})
	runClient(t, db, marked(more, "undo")+"\n"+marked(script, "undo"))
	if after := catalog(t, db); after != before {
		t.Errorf("left behind:\n%s\nwant\n%s", after, before)
	}
}

func TestListenSetUpAcrossARestart(t *testing.T) {
	t.Parallel()
	cdc, server := cdctest.New(t), dbtest.NewPostgres(t, "wal_level=replica")
	db := server.Database(t)
	db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY)")
	script := cdc.Run("inspect", "--dsn", db.DSN(), "--sql", "--table", "t", "--slot", "s", "--publication", "p").Want(0, "restart").Stdout
	runClient(t, db, script)
	dbtest.Must(t, server.Restart())
	runClient(t, db, marked(script, "after restart")+"INSERT INTO t VALUES (1);")
	cdctest.WantAll(t, fmt.Sprint(cdc.Shell(marked(script, "run")+" --once").Want(0).Events()), "insert t id=1")
}

func TestListenSetUpRefusesHarm(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.PostgreSQL.Database(t)
	db.Exec(t, "CREATE TABLE ok (id int PRIMARY KEY)", "CREATE TABLE keyless (n int)", "CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE)",
		"CREATE TABLE parent (id int PRIMARY KEY)", "CREATE TABLE child () INHERITS (parent)", "CREATE UNLOGGED TABLE fast (id int PRIMARY KEY)",
		"CREATE VIEW seen AS TABLE ok", createSlot(db.Name))
	for args, want := range map[string]string{
		"--table keyless --slot s --publication p":            "public.keyless has no replica identity",
		"--table deferred --slot s --publication p":           "public.deferred has no replica identity",
		"--table parent --slot s --publication p":             "public.child has no replica identity",
		"--table fast --slot s --publication p":               "unlogged",
		"--table seen --slot s --publication p":               "is a view",
		"--table ok --slot Bad-Name --publication p":          "cannot be a slot's name",
		"--table ok --slot " + db.Name + " --publication p":   "older than its publication",
		"--table ok --slot s":                                 "both --slot and --publication",
		"--table ok --slot s --publication p --cursor u":      "either",
		"--slot s --publication p":                            "--table",
		"--table ok --slot s --publication p --format json":   "JSON",
		"--table missing --slot s --publication p --table ok": "table missing does not exist",
	} {
		if result := cdc.Run(append([]string{"inspect", "--dsn", db.DSN(), "--sql"}, strings.Fields(args)...)...).Want(2, want, "hint:"); result.Stdout != "" {
			t.Errorf("%s printed %s", args, result.Stdout)
		}
	}
}

func TestGeneratedIdentityIsRefusedWhereTheServerRefusesUpdates(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.PostgreSQL.Database(t)
	db.Exec(t, "CREATE TABLE t (n int, g int GENERATED ALWAYS AS (n * 2) STORED)", "ALTER TABLE t REPLICA IDENTITY FULL", "INSERT INTO t VALUES (1)")
	result := cdc.Run("inspect", "--dsn", db.DSN(), "--sql", "--table", "t", "--slot", db.Name, "--publication", "p")
	db.Exec(t, "CREATE PUBLICATION p FOR TABLE t")
	if db.Run("UPDATE t SET n = 2") == nil {
		result.Want(0)
	} else {
		result.Want(2, "generated column")
	}
}
