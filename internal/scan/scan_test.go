package scan

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"cdc/internal/dbtest"
	"cdc/internal/sqldb"
)

func TestMain(m *testing.M) { dbtest.Main(m) }

func on(t *testing.T, engines []dbtest.Engine, test func(*testing.T, *dbtest.Database)) {
	t.Parallel()
	for _, engine := range engines {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			test(t, engine.Database(t))
		})
	}
}

var onlyPostgres = []dbtest.Engine{dbtest.PostgreSQL}

// open opens a table by the spec's key, or else by its primary key.
func open(t *testing.T, db *dbtest.Database, name string, spec Spec) *Table {
	t.Helper()
	dsn, err := sqldb.ParseDSN("", db.DSN())
	dbtest.Must(t, err)
	session, err := Connect(t.Context(), dsn)
	dbtest.Must(t, err)
	t.Cleanup(session.Close)
	spec.Table, err = session.DB.Table(t.Context(), "", name)
	dbtest.Must(t, err)
	if spec.Key == nil {
		spec.Key = spec.Table.Key
	}
	table, err := session.Open(t.Context(), spec)
	dbtest.Must(t, err)
	return table
}

// collector gathers rows as "1/a".
type collector struct {
	table *Table
	rows  []string
}

func (c *collector) visit(page *Page) error {
	return page.EachRow(func(row Row) error {
		var texts []string
		for _, value := range c.table.Values(row) {
			texts = append(texts, string(value.Text))
		}
		c.rows = append(c.rows, strings.Join(texts, "/"))
		return nil
	})
}

func (c *collector) want(t *testing.T, want string) {
	t.Helper()
	if got := strings.Join(c.rows, " "); got != want {
		t.Fatalf("got  %s\nwant %s", got, want)
	}
	c.rows = nil
}

func keys(texts ...string) (all [][][]byte) {
	for _, text := range texts {
		var key [][]byte
		for part := range strings.SplitSeq(text, "/") {
			key = append(key, []byte(part))
		}
		all = append(all, key)
	}
	return all
}

func TestAStretchIsReadInKeyOrderAndResumes(t *testing.T) {
	on(t, dbtest.Engines(), func(t *testing.T, db *dbtest.Database) {
		db.Exec(t, "CREATE TABLE t (a int, b varchar(5), secret int, PRIMARY KEY (a, b))",
			"INSERT INTO t VALUES (10,'a',0), (2,'b',0), (2,'a',0), (2,'c',1), (1,'z',0), (10,'b',0)")
		table := open(t, db, "t", Spec{Exclude: []string{"secret"}, Filter: "secret = 0 OR a = 99"})
		c := &collector{table: table}
		through, err := table.Last(t.Context(), Query{Order: table.ByKey, Offset: 1})
		dbtest.Must(t, err)

		walk := table.Walk(Query{Order: table.ByKey, Through: through, Limit: 2})
		var after Position
		done, err := walk.Run(t.Context(), time.Now(), func(page *Page) error {
			after = page.Last().PositionIn(table.ByKey)
			return c.visit(page)
		})
		if done || err != nil {
			t.Fatalf("past its deadline the walk gives %v, %v", done, err)
		}
		c.want(t, "1/z 2/a")
		_, err = walk.Run(t.Context(), time.Time{}, c.visit)
		dbtest.Must(t, err)
		c.want(t, "2/b 10/a")
		dbtest.Must(t, table.Each(t.Context(), Query{Order: table.ByKey, After: after, Limit: 1}, c.visit))
		c.want(t, "2/b 10/a 10/b")

		dbtest.Must(t, table.Lookup(t.Context(), append(slices.Repeat(keys("7/x"), keysAtOnce), keys("10/b", "2/c", "1/z")...), c.visit))
		slices.Sort(c.rows)
		c.want(t, "1/z 10/b")
	})
}

func TestATableWithoutAKeyIsStreamed(t *testing.T) {
	on(t, dbtest.Engines(), func(t *testing.T, db *dbtest.Database) {
		db.Exec(t, "CREATE TABLE t (v int)", "INSERT INTO t VALUES (1)"+strings.Repeat(",(1)", 2*DefaultLimit+4))
		table := open(t, db, "t", Spec{})
		var sizes []int
		dbtest.Must(t, table.Stream(t.Context(), func(page *Page) error {
			sizes = append(sizes, page.Len())
			return nil
		}))
		if !slices.Equal(sizes, []int{DefaultLimit, DefaultLimit, 5}) {
			t.Fatal(sizes)
		}
		enough := errors.New("enough")
		if err := table.Stream(t.Context(), func(*Page) error { return enough }); !errors.Is(err, enough) {
			t.Fatal(err)
		}
	})
}

func TestSQLiteFindsAKeyOfAnyKindByItsText(t *testing.T) {
	on(t, []dbtest.Engine{dbtest.SQLite}, func(t *testing.T, db *dbtest.Database) {
		db.Exec(t, "CREATE TABLE t (k PRIMARY KEY)", "INSERT INTO t VALUES (1), (2.5), ('3'), ('2026-01-01 00:00:00+00'), (x'00ff'), ('other')")
		table := open(t, db, "t", Spec{})
		c := &collector{table: table}
		dbtest.Must(t, table.Lookup(t.Context(), keys("1", "2.5", "3", "2026-01-01 00:00:00+00", `\x00ff`), c.visit))
		slices.Sort(c.rows)
		c.want(t, `1 2.5 2026-01-01 00:00:00+00 3 \x00ff`)
	})
}

func TestAPostgresKeyIsOrderedAsItsIndexOrdersIt(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, db *dbtest.Database) {
		db.Exec(t, "CREATE SCHEMA ext", "CREATE EXTENSION ltree SCHEMA ext", "CREATE EXTENSION citext SCHEMA ext",
			"CREATE TYPE ext.mood AS ENUM ('sad', 'ok', 'happy')", "CREATE DOMAIN feeling AS ext.mood", "CREATE DOMAIN route AS ext.ltree",
			"CREATE TYPE pair AS (x int, y int)")
		for i, test := range []struct{ kind, index, ascending string }{
			{"ext.ltree", "k", "a a.b b"},
			{"route", "k", "a a.b b"},
			{"ext.citext", "k", "a B c"},
			{"ext.citext", "k text_pattern_ops", "A B a"},
			{"text", `k COLLATE "C"`, "B a b"},
			{"feeling", "k", "sad ok happy"},
			{"pair", "k", "(1,2) (1,10) (2,1)"},
			{"ext.mood[]", "k", "{sad} {ok} {happy}"},
			{"varchar(3)", "k", "a b c"},
		} {
			name, values := fmt.Sprint("t", i), strings.Fields(test.ascending)
			db.Exec(t, fmt.Sprintf("CREATE TABLE %s (n int NOT NULL, k %s NOT NULL); CREATE UNIQUE INDEX ON %[1]s (n, %[3]s)", name, test.kind, test.index),
				fmt.Sprintf("INSERT INTO %s VALUES (1,'%s'), (2,'%[3]s'), (1,'%[3]s'), (1,'%s')", name, values[2], values[0], values[1]))
			rows := []string{"1/" + values[0], "1/" + values[1], "1/" + values[2], "2/" + values[0]}
			columns := []string{"n", "k"}

			table := open(t, db, name, Spec{Key: columns})
			c := &collector{table: table}
			last, err := table.Last(t.Context(), Query{Order: table.ByKey, Offset: 1})
			dbtest.Must(t, err)
			dbtest.Must(t, table.Each(t.Context(), Query{Order: table.ByKey, Through: last, Limit: 1}, c.visit))
			c.want(t, strings.Join(rows[:3], " "))
			dbtest.Must(t, table.Lookup(t.Context(), keys(rows[2]), c.visit))
			c.want(t, rows[2])
			table.session.Close()

			key, err := ParsePostgresKey(columns, db.Value(t, PostgresKeyQuery("public", name, columns)))
			dbtest.Must(t, err)
			if usual := test.index == "k"; usual != (key.Sorting() == "") {
				t.Errorf("%s is sorted by %q", test.index, key.Sorting())
			}
			where := key.After(keys(rows[0])[0]) + " AND " + key.Through(keys(rows[2])[0]) + " OR " + key.In(keys(rows[3]))
			for _, row := range db.Rows(t, "SELECT n, k::text AS text FROM "+name+" WHERE "+where+" ORDER BY "+key.OrderBy(false)) {
				c.rows = append(c.rows, strings.Join(row, "/"))
			}
			c.want(t, strings.Join(rows[1:], " "))
		}
	})
}

func TestMySQLSortsRowsWithLargeJSON(t *testing.T) {
	on(t, dbtest.MySQLEngines(), func(t *testing.T, db *dbtest.Database) {
		db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL, doc json)",
			"INSERT INTO t SELECT n, -n, JSON_OBJECT('a', REPEAT('x', 1000000)) FROM (SELECT 1 n UNION SELECT 2 UNION SELECT 3) g")
		table := open(t, db, "t", Spec{Cursor: "u"})
		var ids string
		dbtest.Must(t, table.Each(t.Context(), Query{Order: table.ByCursor}, func(page *Page) error {
			return page.EachRow(func(row Row) error {
				ids += string(row[0].Text)
				return nil
			})
		}))
		if ids != "321" {
			t.Fatal(ids)
		}
		if m := table.engine.(*mysql); !m.isMariaDB && m.sortBuffer <= 256<<10 {
			t.Fatal("the rows were sorted in the usual room, so they test nothing")
		}
	})
}
