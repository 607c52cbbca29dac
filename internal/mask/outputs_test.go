package mask_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// These formats show a column's declaration, in which an enum's labels and a default are values too.
func TestEveryFormatIsMaskedAndItsReadersNeedNoKey(t *testing.T) {
	twoWays(t, func(r *rig) {
		t, kind, formats := r.t, "enum('topsecret1', 'topsecret2')", []string{"batch", "rows", "diff"}
		switch r.engine {
		case dbtest.PostgreSQL:
			r.source.Exec(t, "CREATE TYPE kind AS "+kind)
			kind = "kind"
		case dbtest.SQLite:
			kind = "text"
		}
		r.source.Exec(t, "CREATE TABLE users (login varchar(20) PRIMARY KEY, kind "+kind+" DEFAULT 'topsecret1', born date)",
			"INSERT INTO users VALUES ('topsecret', 'topsecret1', '2000-01-02')")
		r.capturePending(masks("users.login=hash", "users.kind=hash", "users.born=keep:4")...).Want(0)
		r.source.Exec(t, "UPDATE users SET kind = 'topsecret2'")
		r.capturePending().Want(0)

		if !r.polls {
			formats = append(formats, "debezium")
		}
		if !r.polls && r.engine == dbtest.PostgreSQL {
			formats = append(formats, "wal2json")
		}
		r.cdc.Env = append(r.cdc.Env, "CDC_MASK_KEY=")
		for _, format := range formats {
			args := []string{"read", "-c", r.name, "--once", "--format", format}
			if format == "debezium" {
				args = append(args, "-o", "topic.prefix=shop", "-o", "value.converter.schemas.enable")
			}
			printed := r.run(args...).Want(0).Stdout
			cdctest.WantAll(t, printed, hashOf("topsecret2")[:20], "2000")
			cdctest.WantNone(t, printed, "2000-01-02")
		}
		if status := r.run("status", "-c", r.name); status.Status > 1 {
			t.Fatal(status)
		}
	})
}

func TestACopyOverSeveralConnectionsAndItsExportAreMasked(t *testing.T) {
	dbtest.OnlyWithAll(t, "a table must be large to be copied over several connections")
	const rows = 100_000
	r := newRig(t, way{engine: dbtest.PostgreSQL})
	r.source.Exec(t, "CREATE TABLE users (login text PRIMARY KEY, n int)", "CREATE TABLE cards (id int PRIMARY KEY, number text)",
		fmt.Sprintf("INSERT INTO users SELECT 'topsecret' || n, n FROM generate_series(1, %d) n", rows), "INSERT INTO cards VALUES (1, 'topsecret')", "ANALYZE")
	events := r.capture(append(masks("users.login=hash", "cards.number=keep:3"), "--jobs", "4", "--verbose", "--format", "rows")...).Want(0).Stdout
	if got := strings.Count(events, `"Operation":"upsert"`); got != rows+1 {
		t.Fatalf("got %d rows", got)
	}
	cdctest.WantAll(t, events, hashOf(fmt.Sprint(secret, rows)), `"number":"top"`)

	r.run("sync", "-c", r.name+"_lake", "--dsn", r.source.DSN(), "--setup", "--once", "--table", "cards", "--mask", "cards.number=hash", "--to", "lake/").Want(0)
	files, err := filepath.Glob(filepath.Join(r.cdc.Home, "lake", "public.cards", "*.parquet"))
	if err != nil || len(files) != 1 {
		t.Fatal(files, err)
	}
	content, err := os.ReadFile(files[0]) // its statistics are not compressed
	dbtest.Must(t, err)
	cdctest.WantAll(t, string(content), hashOf(secret)[:16])
}

func TestAnErrorOfTheCopyNamesItsRowByTheHash(t *testing.T) {
	r := newRig(t, way{dbtest.SQLite, true})
	copied := dbtest.PostgreSQL.Database(t)
	r.source.Exec(t, "CREATE TABLE users (login text PRIMARY KEY, n int)", "INSERT INTO users VALUES ('topsecret', 1)")
	r.sync(copied, masks("users.login=hash")...).Want(0)
	copied.Exec(t, "ALTER TABLE users ADD CHECK (n < 2)")
	r.source.Exec(t, "UPDATE users SET n = 2")
	r.sync(nil, "--verbose").Want(7, hashOf(secret))
}

func TestLogFindsARowByItsHashedKeyAndSaysHow(t *testing.T) {
	r := newRig(t, way{dbtest.SQLite, true})
	r.source.Exec(t, users, "INSERT INTO users VALUES (42, 'a', 'free', 'Oslo'), (43, 'b', 'free', 'Bergen')")
	r.capture(masks("users.id=hash")...).Want(0)
	cdctest.WantNone(t, r.run("log", "-c", r.name, "--id", "42").Want(0, "give the hash").Stdout, "Oslo")
	found := r.run("log", "-c", r.name, "--id", hashOf("42")).Want(0)
	cdctest.WantAll(t, found.Stdout, "Oslo")
	cdctest.WantNone(t, found.Stdout+found.Stderr, "Bergen", "give the hash")
}

func TestASoftDeleteShowsThroughItsMask(t *testing.T) {
	r := newRig(t, way{dbtest.SQLite, true})
	r.source.Exec(t, "CREATE TABLE users (id int PRIMARY KEY, version int NOT NULL, gone text)", "INSERT INTO users VALUES (1, 1, NULL)")
	poll := func(flags ...string) cdctest.Result {
		return r.run(append([]string{"poll", "--dsn", r.source.DSN(), "--table", "users", "--cursor", "version", "--soft-delete", "gone", "--reconcile", "0s", "--once", "--auto-ack"}, flags...)...)
	}
	poll(hinted(t, poll("--mask", "users.gone=null").Want(2, "marks the deleted rows"), "give")...).Want(0)
	r.source.Exec(t, "UPDATE users SET gone = 'topsecret'")
	cdctest.WantAll(t, poll().Want(0).Stdout, `"Operation":"delete"`)
}
