package verify_test

import (
	"fmt"
	"strings"
	"testing"

	"cdc/internal/dbtest"
)

// hasICU is false for some builds of PostgreSQL.
func hasICU(t *testing.T, db *dbtest.Database) bool {
	return db.Value(t, "SELECT count(*) FROM pg_collation WHERE collname = 'und-x-icu'") == "1"
}

// createShop makes a table whose keys each engine sorts in its own way, and one without a key.
func createShop(t *testing.T, db *dbtest.Database) {
	key := "varchar(40)"
	if db.Engine == dbtest.PostgreSQL && hasICU(t, db) {
		key += ` COLLATE "und-x-icu"`
	}
	db.Exec(t,
		"CREATE TABLE items (name "+key+" NOT NULL PRIMARY KEY, note varchar(40), weight double precision, price decimal(12,2), paid boolean, day date)",
		`INSERT INTO items VALUES ('apple', '', 0.1, 9.90, true, '2026-01-31'), ('Banana', NULL, 0.1, 10, false, NULL), ('_cherry', 'red', 0.1, -0.05, NULL, NULL),
			('élan', 'one', 1e300, 1, true, NULL), ('Zebra', 'two', -1e-300, 1, true, NULL), ('10', 'ten', 0, 0, true, NULL), ('9', 'Nine', 0, 0, true, NULL), ('a,b', 'é', 0, 0, true, NULL)`,
		"CREATE TABLE visits (page varchar(40), seconds int)",
		"INSERT INTO visits VALUES ('home', 1), ('home', 1), ('cart', 2), ('cart', 2), ('help', NULL), (NULL, NULL), ('', 3)")
	if db.Engine == dbtest.PostgreSQL {
		db.Exec(t, "ALTER TABLE visits REPLICA IDENTITY FULL")
	}
	fill(t, db, "items", "'item %[1]d', 'n%[1]d', %[1]d.5, %[1]d.25, true, '2026-02-01'", 100)
}

var damage = []string{
	"UPDATE items SET note = NULL WHERE name = 'apple'",
	"UPDATE items SET note = '', weight = 0.10000000000000002 WHERE name = 'Banana'",
	"UPDATE items SET note = 'red ' WHERE name = '_cherry'",
	"UPDATE items SET note = 'two' WHERE name = 'élan'",
	"UPDATE items SET note = 'one' WHERE name = 'Zebra'",
	"UPDATE items SET note = 'nine' WHERE name = '9'",
	"UPDATE items SET name = 'ITEM 7' WHERE name = 'item 7'",
	"UPDATE items SET price = 8.26, day = '2026-02-02' WHERE name = 'item 8'",
	"DELETE FROM items WHERE name = 'a,b'",
	"INSERT INTO items (name) VALUES ('stray')",
	"DELETE FROM visits WHERE page IN ('home', 'cart')",
	"INSERT INTO visits VALUES ('home', 1), (NULL, NULL)",
}

var damageFound = []string{
	"items changed apple note", "items changed Banana note,weight", "items changed _cherry note", "items changed élan note", "items changed Zebra note",
	"items changed 9 note", "items missing item 7", "items extra ITEM 7", "items changed item 8 price,day", "items missing a,b", "items extra stray",
	"visits missing -", "visits missing -", "visits missing -", "visits extra -",
}

func TestDamageIsFoundExactlyAndRepairedFromEverySourceInEveryCopy(t *testing.T) {
	t.Parallel()
	for _, from := range dbtest.Engines() {
		for _, to := range dbtest.Engines() {
			t.Run(string(from)+" to "+string(to), func(t *testing.T) {
				t.Parallel()
				r := newRig(t, sourceDatabase(t, from), to.Database(t))
				createShop(t, r.source)
				r.sync()
				if tables := r.want(); tables["items"].Rows != 108 || tables["visits"].Rows != 7 || !tables["items"].Equal {
					t.Fatalf("compared %+v", tables)
				}
				r.copied.Exec(t, damage...)
				items := r.want(damageFound...)["items"]
				if items.Equal || items.Missing != 2 || items.Extra != 2 || items.Changed != 7 {
					t.Fatalf("counted %+v", items)
				}
				r.repair()
			})
		}
	}
}

func TestACopyBehindListenAndApplyIsVerifiedAndRepaired(t *testing.T) {
	t.Parallel()
	for _, to := range dbtest.Engines() {
		t.Run(string(to), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, dbtest.PostgreSQL.Database(t), to.Database(t))
			createShop(t, r.source)
			r.listen()
			r.cdc.Run("verify", "-c", "shop").Want(2, "does not know where its copy is", "--to DSN")
			r.want()
			r.copied.Exec(t, damage...)
			r.want(damageFound...)

			r.verify("--repair").Want(2, "table public.visits: not repaired", "--allow truncate", "to repair 1 table")
			r.cdc.Shell(strings.Replace(r.feed, "%s", "--once --allow truncate", 1)).Want(0)
			r.want(damageFound[11:]...)
			r.repair()
		})
	}
}

func TestACopyBehindPollAndApplyIsVerifiedThroughItsSoftDeletes(t *testing.T) {
	t.Parallel()
	for _, engine := range dbtest.Engines() {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, engine.Database(t), engine.Database(t))
			r.source.Exec(t, "CREATE TABLE users (id int NOT NULL PRIMARY KEY, name varchar(20), secret varchar(20), gone int, serial int NOT NULL)",
				"INSERT INTO users VALUES (1, 'ada', 'hunter2', NULL, 1), (2, 'bob', 'hunter2', 1, 2), (3, 'cy', 'hunter2', 0, 3), (4, 'di', 'hunter2', 0, 4)")
			r.poll("--table", "users", "--cursor", "serial", "--soft-delete", "gone", "--exclude-column", "secret")
			if rows := r.want()["users"].Rows; rows != 3 {
				t.Fatalf("compared %d rows", rows)
			}
			// A poll by its cursor sees neither of these.
			r.source.Exec(t, "DELETE FROM users WHERE id = 1", "UPDATE users SET name = 'cyd' WHERE id = 3")
			r.copied.Exec(t, "INSERT INTO users (id, name, gone, serial) VALUES (2, 'bob', 1, 2)")
			r.want("users extra 1", "users extra 2", "users changed 3 name")
			r.repair()
		})
	}
}

func TestTheReportForPeopleShowsWhereAndHow(t *testing.T) {
	r := postgresRig(t)
	r.source.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, note text, card text)", "INSERT INTO t SELECT g, repeat('x', 60 * (g % 2)), '4111' FROM generate_series(1, 30) g",
		"CREATE TABLE same (id int PRIMARY KEY)", "INSERT INTO same VALUES (1)")
	r.listen("--exclude-column", "t.card")
	r.copied.Exec(t, "ALTER TABLE t ADD card text DEFAULT '5500'", "UPDATE t SET note = note || chr(27) WHERE id = 1", "UPDATE t SET note = NULL WHERE id = 2",
		"DELETE FROM t WHERE id > 20", "INSERT INTO t VALUES (0)")
	const want = `TABLE        ROWS  MISSING  EXTRA  CHANGED  RESULT
public.same     1        0      0        0  equal
public.t       30       10      1        2  differs

public.t
  extra    0
  changed  1
           note: …"xxxxxxxxxxxxxxxxxxxxxxxx" at the source, …"xxxxxxxxxxxxxxxxxxxxxxxx\x1b" in the copy
  changed  2
           note: "" at the source, null in the copy
  missing  21
  missing  22
  missing  23
  missing  24
  missing  25
  missing  26
  missing  27
  and 3 more, which --format json lists
`
	if got := r.verify().Want(8, "the copy has 13 differences, in 1 table", "--repair").Stdout; got != want {
		t.Fatalf("got\n%s\nwant\n%s", got, want)
	}
	r.verify("--table", "SAME").Want(0)
	r.verify("--table", "same", "--table", "public.t").Want(8)
	r.verify("--table", "same,nothing").Want(2, "--table nothing matches no table")
}

func TestATableOrColumnThatTheCopyLacksIsADifference(t *testing.T) {
	r := postgresRig(t)
	r.source.Exec(t, "CREATE TABLE a (id int PRIMARY KEY, x int, y int)", "INSERT INTO a VALUES (1, 1, 1), (2, 2, 2)", "CREATE TABLE b (id int PRIMARY KEY)")
	r.sync()
	r.copied.Exec(t, "ALTER TABLE a DROP x", "UPDATE a SET y = 0 WHERE id = 2", "DROP TABLE b")
	tables := r.want("a missing - x", "a changed 2 y", "b missing - id")
	if !tables["b"].MissingTable || len(tables["a"].MissingColumns) != 1 {
		t.Fatalf("got %+v", tables)
	}
	r.repair()

	r.source.Exec(t, "CREATE TABLE later (id int PRIMARY KEY)")
	r.want("later missing - id")
}

func TestOnlyWhatTheCaptureSendsIsCompared(t *testing.T) {
	r := postgresRig(t)
	r.source.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, kept int, card text, double int GENERATED ALWAYS AS (id * 2) STORED)", "CREATE TABLE heir (PRIMARY KEY (id)) INHERITS (t)",
		"INSERT INTO t SELECT g, g, '4111' FROM generate_series(1, 9) g", "INSERT INTO heir VALUES (1, 100, '4111')",
		"CREATE TABLE unwanted (id int PRIMARY KEY)", "INSERT INTO unwanted VALUES (1)")
	rows := 9
	if dbtest.SharedPostgres(t).Version() >= 15 {
		r.source.Exec(t, "CREATE PUBLICATION shop FOR TABLE t WHERE (id < 6), unwanted")
		rows = 5
	}
	r.to = []string{"--map", "t=renamed"}
	r.listen("--table", "t", "--table", "heir", "--exclude-column", "t.card", "--exclude-column", "heir.card")
	if tables := r.want(); len(tables) != 2 || tables["t"].Rows != rows || tables["heir"].Rows != 1 {
		t.Fatalf("compared %+v", tables)
	}
	r.source.Exec(t, "ALTER TABLE t RENAME card TO pan")
	r.want()
	r.copied.Exec(t, "INSERT INTO renamed VALUES (70, 7)")
	r.want("t extra 70")
}

// A table that somebody else has made may hold what apply never would.
func TestRowsThatPagingWouldPassOverAreFound(t *testing.T) {
	t.Parallel()
	for _, to := range dbtest.Engines() {
		t.Run(string(to), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, dbtest.PostgreSQL.Database(t), to.Database(t))
			r.source.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, v int)", "INSERT INTO t SELECT g, g FROM generate_series(1, 9000) g")
			r.copied.Exec(t, "CREATE TABLE t (id int, v int)", "CREATE UNIQUE INDEX t_id ON t (id)")
			r.listen()
			r.copied.Exec(t, "INSERT INTO t VALUES (NULL, 1)")
			r.want("t extra -")
			r.verify("--repair").Want(2, "delete that row from the copy")

			r.copied.Exec(t, "CREATE TABLE loose AS SELECT * FROM t WHERE id IS NOT NULL", "DROP TABLE t", "ALTER TABLE loose RENAME TO t", "INSERT INTO t VALUES (4000, 4000)")
			r.want("t extra 4000")
		})
	}
}

// More rows differ than are kept in memory, rechecked at once, or repaired by key.
func TestACopyThatDiffersWhollyIsCountedExactlyAndCopiedAgain(t *testing.T) {
	t.Parallel()
	rows := 60_000
	if dbtest.All() {
		rows = 600_000
	}
	r := newRig(t, dbtest.SQLite.Database(t), dbtest.SQLite.Database(t))
	r.source.Exec(t, "CREATE TABLE t (id text PRIMARY KEY, v int)", fmt.Sprintf(`WITH RECURSIVE g(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM g LIMIT %d)
		INSERT INTO t SELECT printf('%%040d', n), n FROM g`, rows))
	r.sync()
	r.copied.Exec(t, "UPDATE t SET v = -v", "DELETE FROM t WHERE v % 1000 = 0", "INSERT INTO t VALUES ('stray', 0)")
	want := fmt.Sprintf("main.t %d %d 1 %d differs", rows, rows/1000, rows-rows/1000)
	if result := r.verify("--repair").Want(8); !strings.Contains(strings.Join(strings.Fields(result.Stdout), " "), want) {
		t.Fatalf("want %q from %v", want, result)
	}
	r.catchUp()
	r.want()
}
