package dbtest

import (
	"context"
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

func TestMain(m *testing.M) { Main(m) }

func TestEveryEngineReturnsText(t *testing.T) {
	for _, engine := range Engines() {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			db := engine.Database(t)
			db.Reader(t)
			db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, v text)", "INSERT INTO t VALUES (1, ''), (2, NULL)")
			got, want := db.Rows(t, "SELECT * FROM t ORDER BY id"), [][]string{{"1", ""}, {"2", Null}}
			if !reflect.DeepEqual(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestPostgresCrashesRestoresAndFailsOver(t *testing.T) {
	t.Parallel()
	primary := NewPostgres(t)
	db := primary.Database(t)
	wantRows := func(db *Database, want string) {
		t.Helper()
		if got := db.Value(t, "SELECT count(*) FROM t"); got != want {
			t.Fatalf("%s rows, want %s", got, want)
		}
	}
	db.Exec(t, "CREATE TABLE t AS SELECT 1 AS n")
	Must(t, primary.SaveCopy())
	db.Exec(t, "INSERT INTO t VALUES (2)")
	Must(t, primary.Crash())
	Must(t, primary.Start())
	wantRows(db, "2")
	Must(t, primary.RestoreCopy())
	wantRows(db, "1")

	standby, err := primary.StartStandby()
	Must(t, err)
	t.Cleanup(standby.Close)
	db.Exec(t, "INSERT INTO t VALUES (3)")
	Must(t, standby.CatchUp(primary))
	Must(t, standby.Promote())
	promoted, err := standby.Open(db.Name)
	Must(t, err)
	promoted.Exec(t, "INSERT INTO t VALUES (4)")
	wantRows(promoted, "3")
}

func TestRequireTLSRefusesPlainConnections(t *testing.T) {
	t.Parallel()
	server := NewPostgres(t)
	ca, err := server.RequireTLS()
	Must(t, err)
	server.Admin.Exec(t, "CREATE ROLE r LOGIN PASSWORD 'secret'")
	dsn := server.Admin.DSNFor("r", "secret")
	conn, err := pgconn.Connect(t.Context(), dsn+"?sslmode=verify-full&sslrootcert="+ca)
	Must(t, err)
	Must(t, conn.Close(t.Context()))
	if _, err := pgconn.Connect(t.Context(), dsn+"?sslmode=disable"); err == nil {
		t.Error("connected without TLS")
	}
}

func TestProxyStallsResumesAndCuts(t *testing.T) {
	t.Parallel()
	db := PostgreSQL.Database(t)
	proxy := NewProxy(t, db.Addr)
	conn, err := pgconn.Connect(t.Context(), db.Via(proxy).DSN())
	Must(t, err)

	proxy.Stall()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := pgconn.Connect(ctx, db.Via(proxy).DSN()); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("connecting while stalled: %v, want a time-out", err)
	}
	proxy.Resume()
	Must(t, conn.Ping(t.Context()))
	proxy.Cut()
	if conn.Ping(t.Context()) == nil {
		t.Error("the connection survived a cut")
	}
}
