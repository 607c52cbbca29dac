package sqldb

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
	"cdc/internal/fault"
)

func TestMain(m *testing.M) { cdctest.Main(m) }

func openSource(t *testing.T, text string) (*DB, error) {
	dsn, err := ParseDSN("", text)
	dbtest.Must(t, err)
	db, err := dsn.OpenSource(t.Context())
	if err == nil {
		t.Cleanup(func() { _ = db.Close() })
	}
	return db, err
}

func onEveryEngine(t *testing.T, test func(*testing.T, *dbtest.Database, *DB)) {
	for _, engine := range dbtest.Engines() {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			admin := engine.Database(t)
			db, err := openSource(t, admin.Reader(t))
			dbtest.Must(t, err)
			test(t, admin, db)
		})
	}
}

func TestCatalog(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, admin *dbtest.Database, db *DB) {
		admin.Exec(t, "CREATE TABLE t (a bigint NOT NULL, b varchar(9) NOT NULL, born date, seen timestamp NULL, version int DEFAULT 7, twice int GENERATED ALWAYS AS (version*2) STORED, PRIMARY KEY (b,a))",
			"CREATE UNIQUE INDEX i ON t (seen, a)", "CREATE VIEW v AS SELECT a FROM t")
		tables, err := db.Tables(t.Context())
		dbtest.Must(t, err)
		table, err := db.Table(t.Context(), "", "t")
		dbtest.Must(t, err)
		missing, err := db.Table(t.Context(), "", "nope")
		dbtest.Must(t, err)
		var cursors []string
		for _, column := range db.Driver.Cursors(table) {
			cursors = append(cursors, column.Name)
		}
		got := fmt.Sprintln(len(tables), tables[0].Key, tables[1].View, missing == nil, cursors, table.Indexed("seen"), table.Indexed("a"),
			table.Column("A").TypeID, table.Column("a").Nullable, table.Column("born").Nullable, table.Column("version").Default, table.Column("twice").Generated)
		if want := "2 [b a] true true [version seen a twice] true false 20 false true 7 true\n"; got != want {
			t.Errorf("got  %swant %s", got, want)
		}
	})
}

func TestTextStaysText(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, _ *dbtest.Database, db *DB) {
		for _, text := range []string{"it's", `a\'; --`, "\"`é😀"} {
			var got string
			name := db.Driver.Quote(strings.TrimSuffix(text, "😀"))
			dbtest.Must(t, db.QueryRow("SELECT "+name+" FROM (SELECT "+db.Driver.Literal(text)+" AS "+name+") s").Scan(&got))
			if got != text {
				t.Errorf("%q came back as %q", text, got)
			}
		}
	})
}

func TestFaultsOfAConnection(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, admin *dbtest.Database, db *DB) {
		source, err := db.Identity(t.Context())
		if err != nil || source.ID == "" || !strings.HasSuffix(admin.Name, source.Database) {
			t.Errorf("identity %v, %v", source, err)
		}
		wrong := []string{admin.DSN() + "x"}
		if admin.Engine != dbtest.SQLite {
			wrong = append(wrong, admin.DSNFor("nobody", "secret"), admin.DSN()+map[Driver]string{Postgres: "?sslmode=verify-full", MySQL: "?tls=true"}[db.Driver], admin.DSN()+"?colour=1")
			proxy := dbtest.NewProxy(t, admin.Addr)
			proxy.Close()
			if _, err := openSource(t, admin.Via(proxy).DSN()); !fault.IsTransient(err) {
				t.Errorf("a closed port gives %v", err)
			}
		}
		for _, dsn := range wrong {
			if _, err := openSource(t, dsn); fault.StatusOf(err) != fault.Usage || fault.HintsOf(err) == nil || strings.ContainsAny(err.Error(), "\n") || strings.Contains(err.Error(), "secret") {
				t.Errorf("%s gives %v", dsn, err)
			}
		}
	})
}

func TestPostgresSettingsAndTypes(t *testing.T) {
	admin := dbtest.PostgreSQL.Database(t)
	for _, setting := range []string{"timezone='Asia/Tokyo'", "datestyle='German'", "bytea_output='escape'", "statement_timeout=900", "idle_session_timeout=9000"} {
		admin.Exec(t, "ALTER DATABASE "+admin.Name+" SET "+setting)
	}
	admin.Exec(t, "SET statement_timeout=0", "CREATE DOMAIN qty AS int", "CREATE DOMAIN lots AS qty[]")
	dsn, err := ParseDSN("", admin.DSN()+"?TimeZone=Europe/Berlin")
	dbtest.Must(t, err)
	conn, err := connectPostgres(t, dsn)
	dbtest.Must(t, err)
	defer func() { _ = conn.Close(t.Context()) }()
	var got string
	var lots uint32
	dbtest.Must(t, conn.QueryRow(t.Context(), `SELECT concat_ws(' ', '2025-03-01 08:00Z'::timestamptz, 'a'::bytea,
		current_setting('statement_timeout'), current_setting('idle_session_timeout')), 'lots'::regtype::oid`).Scan(&got, &lots))
	types, err := ResolveTypes(t.Context(), conn.PgConn(), []uint32{lots, pgtype.PointOID, 4000000000})
	dbtest.Must(t, err)
	got = fmt.Sprint(got, " ", types[lots], types[pgtype.PointOID], types[4000000000])
	if want := `2025-03-01 08:00:00+00 \x61 0 0 {23 true} {600 false} {4000000000 false}`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
