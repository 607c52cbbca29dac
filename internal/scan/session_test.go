package scan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"cdc/internal/dbtest"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestASessionInAnotherUsersFunctionIsBusy(t *testing.T) {
	on(t, dbtest.MySQLEngines(), func(t *testing.T, db *dbtest.Database) {
		db.Exec(t, "CREATE FUNCTION nap() RETURNS int NO SQL SQL SECURITY DEFINER RETURN get_lock(database(), 60)", "CREATE VIEW t AS SELECT nap() AS id")
		holder := db.Session(t)
		holder("DO get_lock(database(), 60)")
		dsn, err := sqldb.ParseDSN("", db.Reader(t))
		dbtest.Must(t, err)
		s, err := Connect(t.Context(), dsn)
		dbtest.Must(t, err)
		defer s.Close()
		wantBusy := func(want bool) {
			t.Helper()
			if s.serverBusy(t.Context(), s.id) != want {
				t.Fatalf("busy is not %v", want)
			}
		}
		wantBusy(false)
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			_ = s.QueryRow(t.Context(), "SELECT id FROM t", new(int)) // it is killed below
		}()
		seen := func(state string) bool {
			return db.Value(t, fmt.Sprintf("SELECT count(*) FROM information_schema.processlist WHERE id = %d AND COALESCE(state, '') LIKE '%s'", s.id, state)) == "1"
		}
		eventually(t, "the function waits", func() bool { return seen("User lock") })
		wantBusy(true)
		db.Exec(t, fmt.Sprint("KILL ", s.id))
		holder("DO release_lock(database())")
		<-ended
		eventually(t, "the session is gone", func() bool { return !seen("%") })
		wantBusy(false)
	})
}

func TestASessionClosesAfterItsConnection(t *testing.T) {
	on(t, dbtest.Engines(), func(t *testing.T, db *dbtest.Database) {
		db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL)")
		table := open(t, db, "t", Spec{})
		_, err := table.Last(t.Context(), Query{Order: table.ByKey})
		dbtest.Must(t, err)
		table.session.DB.SetMaxIdleConns(0) // the pool closes it, as after an interrupted statement
		if _, err := table.Last(t.Context(), Query{Order: table.ByKey}); !fault.IsTransient(err) {
			t.Fatalf("a read on another connection gives %v", err)
		}
		table.session.Close()
	})
}

// TestPagingSeeks looks at what the engine does for a page deep inside a long tie, near the end of the table.
func TestPagingSeeks(t *testing.T) {
	on(t, dbtest.Engines(), func(t *testing.T, db *dbtest.Database) {
		analyze := "ANALYZE TABLE t"
		if db.Engine == dbtest.PostgreSQL || db.Engine == dbtest.SQLite {
			analyze = "ANALYZE t"
		}
		db.Exec(t, "CREATE TABLE t (id integer PRIMARY KEY, u int NOT NULL)", "CREATE INDEX i ON t (u,id)",
			`INSERT INTO t SELECT n, (n*7)%20 FROM (WITH RECURSIVE d(n) AS (SELECT 0 UNION ALL SELECT n+1 FROM d WHERE n < 999)
			SELECT a.n*1000+b.n+1 AS n FROM d a, d b WHERE a.n < 20) g`, analyze)
		table := open(t, db, "t", Spec{Cursor: "u"})
		q := Query{Order: table.ByCursor, Limit: 100}
		for i, text := range []string{"18", "19000"} {
			value, err := table.SortValue(q.Order[i], text, false)
			dbtest.Must(t, err)
			q.After = append(q.After, value)
		}
		var err error
		q.Through, err = table.Last(t.Context(), Query{Order: q.Order})
		dbtest.Must(t, err)

		var plan, line string
		each := table.session.DB.Each
		switch db.Engine {
		case dbtest.SQLite:
			for _, step := range table.statements(q) {
				dbtest.Must(t, each(t.Context(), "EXPLAIN QUERY PLAN "+step.text, step.args, []any{new(int), new(int), new(int), &line}, func() { plan += line + "\n" }))
			}
			if !strings.Contains(plan, "INDEX i (u=? AND id>?") || !strings.Contains(plan, "INDEX i (u>?") || strings.Count(plan, "\n") != 2 {
				t.Fatal(plan)
			}
		case dbtest.PostgreSQL:
			dbtest.Must(t, each(t.Context(), "EXPLAIN ANALYZE "+table.statements(q)[0].text, []any{18, 19000, 19, 20000}, []any{&line}, func() { plan += line + "\n" }))
			if !strings.Contains(plan, "Index Cond: ((ROW(u, id) > ROW(18, 19000))") || strings.Contains(plan, "Rows Removed") {
				t.Fatal(plan)
			}
		default:
			examined := func() (count int) {
				var reads int
				dbtest.Must(t, each(t.Context(), "SHOW SESSION STATUS LIKE 'Handler_read%'", nil, []any{&line, &reads}, func() { count += reads }))
				return count
			}
			before := examined()
			page, err := table.Peek(t.Context(), q)
			dbtest.Must(t, err)
			if count := examined() - before; page.Len() != 100 || count < 100 || count > 200 {
				t.Fatalf("a page of %d rows examined %d", page.Len(), count)
			}
		}
	})
}
