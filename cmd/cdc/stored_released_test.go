package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/cdctest/migration"
	"cdc/internal/dbtest"
)

// These tests have the released binary begin a job, and today's finish it.

// publishedShop returns a database with the tables published, and the flags that start the capture "shop" on it.
func publishedShop(t *testing.T, tables ...string) (db *dbtest.Database, flags string) {
	db = dbtest.PostgreSQL.Database(t)
	db.Exec(t, tables...)
	db.Exec(t, "CREATE PUBLICATION shop FOR ALL TABLES", "SELECT pg_create_logical_replication_slot('"+db.Name+"', 'pgoutput')")
	return db, fmt.Sprintf("-c shop --dsn %s --slot %s --publication shop", db.DSN(), db.Name)
}

// killWhenPaused leaves a capture of the released binary as a crash would, with its backlog full.
func killWhenPaused(t *testing.T, cdc *cdctest.CDC, command string) {
	run := cdc.StartReleased("exec " + command + " --capture-only --consumer default --max-backlog 64KiB")
	cdctest.Eventually(t, "the released cdc has paused", func() bool {
		if !run.Running() {
			t.Fatal(run.Stderr())
		}
		return strings.Contains(cdc.Released("cdc status --offline --format json").Stdout, `"State":"paused"`)
	})
	run.Kill()
}

func wantRebuiltFrom(t *testing.T, events []cdctest.Event, db *dbtest.Database, table string, columns ...string) {
	t.Helper()
	var replica cdctest.Replica
	replica.Apply(events...)
	dbtest.Must(t, replica.Compare(db, table, columns...))
}

func TestEachConsumerOfAReleasedCaptureGoesOnWhereItStood(t *testing.T) {
	t.Parallel()
	cdc := cdctest.New(t)
	db, flags := publishedShop(t, "CREATE TABLE t (id int PRIMARY KEY, v text, secret text)")
	for id := range 4 {
		db.Exec(t, fmt.Sprintf(`INSERT INTO t VALUES (%d, 'é "%[1]d"', 'hunter2')`, id))
	}
	cdc.Released("cdc listen --once --capture-only --consumer ahead,behind,unread --exclude-column t.secret " + flags).Want(0)
	behind := cdc.Released("cdc read -c shop --once --consumer behind --batch-events 1").Want(0).Stdout
	ahead := cdc.Released("cdc read -c shop --once --consumer ahead --batch-events 2").Want(0)
	cdc.Released("cdc ack " + ahead.Batches()[0].Receipt).Want(0)
	_, pendingAhead, _ := strings.Cut(ahead.Stdout, "\n")

	db.Exec(t, "UPDATE t SET v = 'later' WHERE id = 0")
	cdc.OK("listen", "-c", "shop", "--once", "--capture-only")
	for consumer, pending := range map[string]string{"behind": behind, "ahead": pendingAhead} {
		got := cdc.OK("read", "-c", "shop", "--once", "--consumer", consumer)
		if !strings.HasPrefix(got.Stdout, pending) || strings.Count(got.Stdout, "\n") != strings.Count(pending, "\n")+1 {
			t.Errorf("%s was handed\n%sand now gets %v", consumer, pending, got)
		}
		cdc.Pipe(pending, "ack").Want(0)
		left := cdctest.Summaries(cdc.OK("read", "-c", "shop", "--once", "--consumer", consumer).Events())
		if !slices.Equal(left, []string{"update t id=0 v=later"}) {
			t.Errorf("the released receipts of %s left %q", consumer, left)
		}
	}
	wantRebuiltFrom(t, cdc.OK("read", "-c", "shop", "--once", "--consumer", "unread").Events(), db, "t", "id", "v")
}

func TestHalfAReleasedSnapshotIsFinished(t *testing.T) {
	t.Parallel()
	const rows = 2000
	cdc := cdctest.New(t)
	db, flags := publishedShop(t,
		"CREATE TABLE a_done AS SELECT 1 AS n", "CREATE TABLE z_waiting AS SELECT 2 AS n",
		"CREATE TABLE t (kind text, id int, doc text, PRIMARY KEY (kind, id))",
		fmt.Sprintf("INSERT INTO t SELECT chr(97 + n %% 3), n, repeat(md5(n::text), 30) FROM generate_series(1, %d) n", rows))
	killWhenPaused(t, cdc, "cdc listen --snapshot "+flags)
	begun := cdc.Released("cdc read -c shop --once").Want(0)
	if copied := len(begun.Events()); copied < 2 || copied >= rows {
		t.Fatalf("the released cdc copied %d rows of %d", copied, rows)
	}

	db.Exec(t, "UPDATE t SET doc = 'changed' WHERE id IN (3, 1997)", "DELETE FROM t WHERE id IN (6, 1994)", "INSERT INTO z_waiting VALUES (3)")
	finished := cdc.OK("listen", "-c", "shop", "--once", "--auto-ack")
	if !strings.HasPrefix(finished.Stdout, begun.Stdout) {
		t.Error("the pending batches came back altered")
	}
	events := finished.Events()
	if len(events) > rows+10 {
		t.Errorf("%d events for %d rows: the copy started over", len(events), rows)
	}
	wantRebuiltFrom(t, events, db, "t", "kind", "id", "doc")
	wantRebuiltFrom(t, events, db, "a_done", "n")
	wantRebuiltFrom(t, events, db, "z_waiting", "n")
}

// filledProducts has a column of each common kind, since a poll remembers a row by a hash of its values and types.
func filledProducts(t *testing.T, engine dbtest.Engine, rows int) (db *dbtest.Database, poll string) {
	db = engine.Database(t)
	values := make([]string, rows)
	for id := range values {
		values[id] = fmt.Sprintf("(%d, %[1]d, '%s', 9.99, 0.5, true, '2026-01-31 23:59:59')", id, strings.Repeat("n", 500))
	}
	db.Exec(t, "CREATE TABLE products (id int PRIMARY KEY, version int NOT NULL, name text, price decimal(10,2), weight float, sold boolean, made timestamp)",
		"CREATE INDEX products_version ON products (version, id)", "INSERT INTO products VALUES "+strings.Join(values, ","))
	return db, fmt.Sprintf("cdc poll --dsn '%s' --table products --cursor version --reconcile 1h", db.DSN())
}

func TestAReleasedPollsLedgerStillKnowsWhatWasDelivered(t *testing.T) {
	t.Parallel()
	for _, engine := range dbtest.Engines() {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			cdc := cdctest.New(t)
			db, poll := filledProducts(t, engine, 50)
			cdc.Released(poll + " --once --auto-ack").Want(0)
			db.Exec(t, "DELETE FROM products WHERE id = 1", "UPDATE products SET name = 'cursor left alone' WHERE id = 2", "UPDATE products SET version = 100 WHERE id = 3")

			var got []string
			for _, row := range cdc.OK("poll", "-c", "products", "--once", "--reconcile", "0s", "--format", "rows").Rows() {
				got = append(got, row.Operation+" "+row.ID)
			}
			slices.Sort(got)
			if want := []string{"delete 1", "upsert 2", "upsert 3"}; !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestHalfAReleasedPollsCopyIsFinished(t *testing.T) {
	t.Parallel()
	const rows = 1000
	for _, engine := range dbtest.Engines() {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			cdc := cdctest.New(t)
			db, poll := filledProducts(t, engine, rows)
			killWhenPaused(t, cdc, poll+" --page-size 50")
			if copied := len(cdc.Released("cdc read -c products --once").Want(0).Events()); copied == 0 || copied >= rows {
				t.Fatalf("the released cdc copied %d rows of %d", copied, rows)
			}
			db.Exec(t, "UPDATE products SET version = 5000, name = 'later' WHERE id = 0")

			events := cdc.OK("poll", "-c", "products", "--once", "--auto-ack").Events()
			wantRebuiltFrom(t, events, db, "products", "id", "version", "name")
			ids := map[string]bool{}
			for _, event := range events {
				ids[event.EventID] = true
			}
			if len(events) != rows+1 || len(ids) != len(events) {
				t.Errorf("%d events under %d ids for %d rows and an update", len(events), len(ids), rows)
			}
		})
	}
}

func TestACopyThatTheReleaseMadeGoesOnWithoutRepeats(t *testing.T) {
	t.Parallel()
	for _, engine := range dbtest.Engines() {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			cdc, copied := cdctest.New(t), engine.Database(t)
			db, flags := publishedShop(t, "CREATE TYPE mood AS ENUM ('sad', 'f')", "CREATE DOMAIN zip AS text",
				"CREATE TABLE t (id int, code varchar(9), price numeric(10,2), mood mood, zip zip, PRIMARY KEY (id, code))",
				"CREATE TABLE log (n int)", "ALTER TABLE log REPLICA IDENTITY FULL",
				"INSERT INTO t VALUES (1, 'a', 9.99, 'sad', '00501'), (2, 'b', 11.90, 'f', NULL)", "INSERT INTO log VALUES (1), (1)")
			apply := fmt.Sprintf(" | cdc apply --create --to '%s'", copied.DSN())
			cdc.Released("cdc listen --once --snapshot --allow all " + flags + apply + " | cdc ack").Want(0)
			// These are stored but not acknowledged, so today's apply gets them again.
			db.Exec(t, "INSERT INTO log VALUES (2)", "UPDATE t SET price = 1.50 WHERE id = 1")
			cdc.Released("cdc listen -c shop --once" + apply).Want(0)

			db.Exec(t, "INSERT INTO log VALUES (3)", "DELETE FROM log WHERE ctid = '(0,1)'", "UPDATE t SET code = 'c' WHERE id = 2",
				"ALTER TABLE t ADD extra int", "INSERT INTO t VALUES (3, 'c', 100.10, 'f', '00042', 7)")
			cdc.Shell("cdc listen -c shop --once" + apply + " | cdc ack").Want(0)
			for _, query := range []string{"SELECT id, code, price, mood, zip, extra FROM t ORDER BY id", "SELECT n FROM log ORDER BY n"} {
				if got, want := copied.Rows(t, query), db.Rows(t, query); !slices.EqualFunc(got, want, slices.Equal) {
					t.Errorf("the copy has %q, want %q", got, want)
				}
			}
		})
	}
}

// A script's output must not depend on which of the two it runs, and the way back stays open until a capture needs the newer format.
func TestTheReleaseAndTodayPrintTheSameEventsAndShareAPlainCapture(t *testing.T) {
	t.Parallel()
	cdc := cdctest.New(t)
	db, flags := publishedShop(t, "CREATE TABLE t (id int PRIMARY KEY, price numeric, at timestamptz, tags text[], doc jsonb, raw bytea)")
	cdc.Shell("cdc listen --once --allow all " + flags).Want(0)
	db.Exec(t, "SELECT pg_copy_logical_replication_slot('"+db.Name+"', '"+db.Name+"_twin')",
		`INSERT INTO t VALUES (1, 1.50, now(), '{a,NULL}', '{"k": "é"}', '\x00ff'), (2, NULL, NULL, NULL, NULL, NULL)`,
		"UPDATE t SET id = 3 WHERE id = 1", "DELETE FROM t WHERE id = 2", "ALTER TABLE t ADD extra int", "INSERT INTO t VALUES (4)", "TRUNCATE t")

	const events = " --once --allow all | jq -c '.Events[]'"
	today := cdc.Shell("cdc listen -c shop" + events).Want(0).Stdout
	twin := strings.NewReplacer("-c shop", "-c twin", "--slot "+db.Name, "--slot "+db.Name+"_twin").Replace(flags)
	released := cdc.Released("cdc listen " + twin + events).Want(0).Stdout
	if released = strings.ReplaceAll(released, db.Name+"_twin", db.Name); today != released || strings.Count(today, "\n") != 6 {
		t.Errorf("the release prints\n%sand today\n%s", released, today)
	}

	db.Exec(t, "INSERT INTO t VALUES (5)")
	if got := cdc.Released("cdc listen -c shop" + events).Want(0).Stdout; !strings.HasPrefix(got, today) || strings.Count(got, "\n") != 7 {
		t.Errorf("from today's capture the release prints\n%s", got)
	}
}

// The release would rewrite capture.json without the settings that it does not know, so it must not open such a capture at all.
func TestTheReleaseRefusesAMirrorAndLeavesItUntouched(t *testing.T) {
	t.Parallel()
	cdc := cdctest.New(t)
	_, flags := publishedShop(t, "CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	pending := cdc.Shell("cdc listen --once --mirror " + flags + " | tee pending.json").Want(0).Stdout
	const contents = "cd captures && find . -type f | sort | xargs cksum"
	before := cdc.Shell(contents).Want(0).Stdout
	for _, command := range []string{"listen -c shop --once", "read -c shop --once", "status -c shop", "reset -c shop --resync --yes", "ack < pending.json"} {
		cdc.Released("cdc "+command).Want(2, "format version 2", "upgrade cdc")
	}
	if after := cdc.Shell(contents).Want(0).Stdout; after != before {
		t.Errorf("the files were\n%s\nand are\n%s", before, after)
	}
	if again := cdc.OK("read", "-c", "shop", "--once").Stdout; again != pending || !strings.Contains(pending, "copy-end") {
		t.Errorf("the batches were\n%sand are\n%s", pending, again)
	}
}

// Someone who ran the released pipe turns to sync, on the same slot and into the same copy.
func TestSyncTakesOverACopyThatTheReleaseMade(t *testing.T) {
	t.Parallel()
	for _, engine := range dbtest.Engines() {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			cdc, copied := cdctest.New(t), engine.Database(t)
			db, flags := publishedShop(t, "CREATE TABLE t (id int PRIMARY KEY, price numeric(10,2), name text)",
				"CREATE TABLE log (n int)", "ALTER TABLE log REPLICA IDENTITY FULL",
				"INSERT INTO t VALUES (1, 9.99, 'a'), (2, 11.90, 'b')", "INSERT INTO log VALUES (1), (1)")
			cdc.Released(fmt.Sprintf("cdc listen --once --snapshot %s | cdc apply --create --to '%s' | cdc ack", flags, copied.DSN())).Want(0)
			db.Exec(t, "DELETE FROM t WHERE id = 1", "INSERT INTO log VALUES (2)")
			cdc.Shell(fmt.Sprintf("cdc reset -c shop --delete --yes; cdc sync --once %s --to '%s'", flags, copied.DSN())).Want(0)
			dbtest.Must(t, migration.CompareAll(db, copied, ""))

			db.Exec(t, "ALTER TABLE t RENAME name TO title", "ALTER TABLE t ADD stock int DEFAULT 7", "INSERT INTO t VALUES (3, 1.10, 'c')")
			cdc.OK("sync", "-c", "shop", "--once")
			dbtest.Must(t, migration.CompareAll(db, copied, ""))
		})
	}
}
