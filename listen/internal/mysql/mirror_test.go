package mysql_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestAMigrationIsCopiedOnlyIfItMayHaveChangedValues(t *testing.T) {
	const setUp = `CREATE TABLE t (id int PRIMARY KEY, a varchar(9), b varchar(9), e enum('x', 'y'), n int); INSERT INTO t VALUES (1, 'aaaa', 'b', 'y', NULL), (2, 'c', 'd', 'x', 5);
		CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id) (PARTITION p0 VALUES LESS THAN (10), PARTITION p1 VALUES LESS THAN (20), PARTITION p2 VALUES LESS THAN (30));
		INSERT INTO p VALUES (1), (11), (21); CREATE TABLE k (v int); INSERT INTO k VALUES (1), (1)`
	steps := []struct{ statements, copied string }{
		{"ALTER TABLE t ADD c int AFTER id; UPDATE t SET c = id", ""},
		{"ALTER TABLE t ADD d int NOT NULL DEFAULT 7; ALTER TABLE t ALTER d DROP DEFAULT; ALTER TABLE t ADD s varchar(5) DEFAULT 'new'", ""},
		{"ALTER TABLE k ADD w decimal(5,2) DEFAULT 1.5; UPDATE k SET v = 2 LIMIT 1", ""},
		{"ALTER TABLE t CHANGE a b varchar(9), CHANGE b a varchar(9); UPDATE t SET n = 6 WHERE id = 2", ""},
		{"ALTER TABLE t DROP c; ALTER TABLE t ADD c int", ""},
		{"ALTER TABLE t MODIFY a varchar(300), MODIFY n bigint, MODIFY e enum('x', 'y', 'z'); UPDATE t SET e = 'z' WHERE id = 2", ""},
		{"CREATE INDEX i ON t (a); OPTIMIZE TABLE t; ALTER TABLE t COMMENT 'x'; CREATE TABLE IF NOT EXISTS t (other int)", ""},
		{"RENAME TABLE t TO u; UPDATE u SET c = 1; ALTER TABLE u ADD f int, RENAME TO t; UPDATE t SET c = 2 WHERE id = 1", ""},
		{"RENAME TABLE t TO x, k TO t, x TO k; DELETE FROM t LIMIT 1; RENAME TABLE t TO x, k TO t, x TO k", ""},
		{"TRUNCATE k; INSERT INTO k (v) VALUES (3)", ""},
		{"ALTER TABLE t ADD at datetime DEFAULT CURRENT_TIMESTAMP", "t"},
		{"SET sql_mode = ''; ALTER TABLE t MODIFY b varchar(2); ALTER TABLE t MODIFY b varchar(9)", "t"},
		{"SET sql_mode = ''; ALTER TABLE t MODIFY n bigint NOT NULL", "t"},
		{"ALTER TABLE t ADD g int; UPDATE t SET g = 1; ALTER TABLE t DROP g; ALTER TABLE t ADD g text; UPDATE t SET g = 'g' WHERE id = 1", "t"},
		{"ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (d, id); UPDATE t SET d = 8 WHERE id = 1", "t"},
		{"ALTER TABLE p TRUNCATE PARTITION p0", "p"},
		{"ALTER TABLE p DROP PARTITION p0, p1", "p"},
		{"CREATE TABLE q (id int PRIMARY KEY); INSERT INTO q VALUES (25)", "q"},
		{"ALTER TABLE p EXCHANGE PARTITION p2 WITH TABLE q", "p q"},
		{"DROP TABLE q; CREATE TABLE q AS SELECT id, a FROM t", "q"},
		{"ALTER TABLE q ADD UNIQUE (id); UPDATE q SET id = id + 10", "q"},
		{"SET sql_log_bin = 0; ALTER TABLE k ADD hidden int DEFAULT 3; SET sql_log_bin = 1; INSERT INTO k (v) VALUES (4)", "k"},
	}
	onSharedServers(t, setUp, func(t *testing.T, f *fixture) {
		if copied := f.catchUp(); copied != "k p t" {
			t.Fatalf("at first copied: %s", copied)
		}
		for _, step := range steps {
			f.alone(strings.Split(step.statements, "; ")...)
			if copied := f.catchUp(); copied != step.copied {
				t.Errorf("%s: copied %q, want %q", step.statements, copied, step.copied)
			}
		}
	})
}

func TestAMirrorOfOneTableFollowsItsNameThroughAnOnlineMigration(t *testing.T) {
	onSharedServers(t, simpleTable+"; INSERT INTO t VALUES (1, 'a')", func(t *testing.T, f *fixture) {
		f.catchUp("--table", "t")
		f.exec("CREATE TABLE _t_new (id int PRIMARY KEY, w int)", "INSERT INTO _t_new VALUES (1, 5)", "RENAME TABLE t TO _t_old, _t_new TO t", "INSERT INTO t VALUES (2, 6)", "DROP TABLE _t_old")
		events := f.once()
		same(t, events, "schema t", "copy-begin t", "upsert t id=1 w=5", "upsert t id=2 w=6", "copy-end t")
	})
}

const family = `CREATE TABLE a (id int PRIMARY KEY, code int UNIQUE, v int);
	CREATE TABLE b (id int PRIMARY KEY, a int, FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE ON UPDATE CASCADE);
	CREATE TABLE c (b int, FOREIGN KEY (b) REFERENCES b (id) ON DELETE SET NULL ON UPDATE CASCADE);
	CREATE TABLE d (id int PRIMARY KEY, code int, FOREIGN KEY (code) REFERENCES a (code) ON UPDATE SET NULL);
	CREATE TABLE tree (id int PRIMARY KEY, up int, FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE);
	INSERT INTO a VALUES (1, 1, 0), (2, 2, 0), (3, 3, 0), (4, 4, 0), (5, 5, 0); INSERT INTO b SELECT id, id FROM a; INSERT INTO c SELECT id FROM b;
	INSERT INTO d VALUES (1, 3); INSERT INTO tree VALUES (1, NULL), (2, 1), (3, 2), (4, NULL)`

// logsCascades is so for MySQL from 9.6.
func (f *fixture) logsCascades() bool {
	return fmt.Sprint(f.db.Rows(f.t, "SHOW VARIABLES LIKE 'innodb_native_foreign_keys'")) == "[[innodb_native_foreign_keys OFF]]"
}

func TestAMirrorStaysRightThroughCascades(t *testing.T) {
	steps := []struct{ statements, copied string }{
		{"UPDATE a SET v = 1; INSERT INTO a VALUES (9, 9, 9)", ""},
		{"DELETE FROM a WHERE id = 1; DELETE FROM c WHERE b IS NULL", "b c"},
		{"UPDATE a SET id = 20 WHERE id = 2", "b"},
		{"UPDATE a SET code = 30 WHERE id = 3", "d"},
		{"DELETE FROM tree WHERE id = 1", "tree"},
		{"SET foreign_key_checks = 0; DELETE FROM a WHERE id = 9", ""},
		{"RENAME TABLE a TO z; ALTER TABLE z RENAME COLUMN id TO zid; UPDATE z SET v = 2", ""},
		{"UPDATE z SET zid = 40 WHERE zid = 4", "b"},
		{"INSERT INTO d VALUES (4, NULL); DELETE FROM d WHERE id = 1; ALTER TABLE d ADD CONSTRAINT brief FOREIGN KEY (id) REFERENCES tree (id) ON DELETE CASCADE; DELETE FROM tree; ALTER TABLE d DROP FOREIGN KEY brief", "d tree"},
	}
	onSharedServers(t, family, func(t *testing.T, f *fixture) {
		f.catchUp()
		for _, step := range steps {
			f.alone(strings.Split(step.statements, "; ")...)
			if copied := f.catchUp(); copied != step.copied && !f.logsCascades() {
				t.Errorf("%s: copied %q, want %q", step.statements, copied, step.copied)
			}
		}
	})
}

func TestACascadeIsFollowedFromATableThatIsNotCaptured(t *testing.T) {
	onSharedServers(t, family, func(t *testing.T, f *fixture) {
		f.mirror.apply(f.once("--mirror", "--table", "c"))
		f.exec("DELETE FROM a WHERE id = 1")
		f.mirror.apply(f.once())
		f.checkMirrored("c")
	})
}

func TestWithoutAMirrorATableIsNamedUntilItIsCopied(t *testing.T) {
	t.Parallel()
	f := newFixture(t, dbtest.SharedBinlog(t, dbtest.MariaDB), family)
	f.run("--allow", "all").Want(0, ".b references "+f.db.Name+".a ON DELETE CASCADE ON UPDATE CASCADE")
	f.exec("DELETE FROM tree WHERE id = 1", "ALTER TABLE d ADD w int DEFAULT 7")
	const treeIsStale, dIsStale = ".tree may now be wrong: a foreign key", ".d may now be wrong: its column w was added"
	same(t, f.run().Want(0, treeIsStale, dIsStale, "cdc snapshot -c c --table").Events(), "delete tree id=1")
	f.cdc.OK("snapshot", "-c", "c", "--table", "tree")
	same(t, f.run().Want(0, dIsStale).Events(), "truncate tree", `upsert tree id=4 up=\N`)
	if status := f.cdc.Run("status", "-c", "c").Stdout; strings.Contains(f.run().Stderr, treeIsStale) || !strings.Contains(status, "column w was added") {
		t.Errorf("after the copy: %s", status)
	}
}

// refusals are what random writers must expect: a key that is taken or missing, a deadlock, or a cascade that runs in a circle.
var refusals = regexp.MustCompile(`\(23000\)|\(40001\)|Error (1296|3008) `)

// write runs random statements in three sessions until the function that it returns is called.
func (f *fixture) write(statement func(*rand.Rand) string) (stop func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	var writers errgroup.Group
	for seed := range uint64(3) {
		writers.Go(func() error {
			for random := rand.New(rand.NewPCG(seed, 0)); ctx.Err() == nil; {
				if err := f.db.Run(statement(random), "DO SLEEP(0.002)"); err != nil && !refusals.MatchString(err.Error()) {
					return err
				}
			}
			return nil
		})
	}
	f.t.Cleanup(cancel)
	return func() {
		cancel()
		dbtest.Must(f.t, writers.Wait())
	}
}

func TestASnapshotUnderWritesPausesAndKillsIsExact(t *testing.T) {
	const rows = 45_000
	onSharedServers(t, "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t SELECT 2 * n, 0 FROM "+series(rows), func(t *testing.T, f *fixture) {
		stop := f.write(func(random *rand.Rand) string {
			id := random.IntN(2 * rows)
			return []string{
				fmt.Sprintf("UPDATE t SET v = v + 1 WHERE id BETWEEN %d AND %[1]d + 20", id),
				fmt.Sprintf("UPDATE t SET id = %d WHERE id = %d", random.IntN(2*rows), id),
				fmt.Sprintf("DELETE FROM t WHERE id = %d", id),
				fmt.Sprintf("INSERT INTO t VALUES (%d, 0)", id+rows),
			}[random.IntN(4)]
		})
		var events []cdctest.Event
		for copied := 0; copied < rows/2; {
			p := f.cdc.Start(f.args("--snapshot", "--max-backlog", "64KiB")...)
			events = append(events, p.Events(12_000)...)
			p.Kill()
			rest := p.Wait()
			rest.Stdout = rest.Stdout[:strings.LastIndexByte(rest.Stdout, '\n')+1]
			events, copied = append(events, rest.Events()...), copied+12_000
		}
		events = append(events, f.once()...)
		stop()

		var replica cdctest.Replica
		seen, copied := map[string]bool{}, map[string]bool{}
		for _, event := range append(events, f.once()...) {
			if seen[event.EventID] {
				continue
			}
			if key := event.KeyAfter.String(); event.Snapshot && copied[key] {
				t.Fatalf("the copy did not go on where it had stopped: %v", event)
			} else if event.Snapshot {
				copied[key] = true
			}
			seen[event.EventID] = true
			replica.Apply(event)
		}
		dbtest.Must(t, replica.Compare(f.db, "t", "id", "v"))
	})
}

func TestATableWithoutAKeyIsCopiedExactlyUnderWrites(t *testing.T) {
	onSharedServers(t, "CREATE TABLE k (v int); INSERT INTO k SELECT n % 20 FROM "+series(200), func(t *testing.T, f *fixture) {
		stop := f.write(func(random *rand.Rand) string {
			return fmt.Sprintf([]string{"INSERT INTO k VALUES (%d)", "DELETE FROM k WHERE v = %d LIMIT 1", "UPDATE k SET v = (v + 1) %% 20 WHERE v = %d LIMIT 1"}[random.IntN(3)], random.IntN(20))
		})
		for i := range 8 {
			capture := []string{"listen", "--dsn", f.dsn, "-c", fmt.Sprint("c", i), "--mirror", "--once", "--auto-ack"}
			events := f.cdc.OK(capture...).Events()
			defer func() {
				f.mirror = mirror{t: t}
				f.mirror.apply(append(events, f.cdc.OK(capture...).Events()...))
				f.checkMirror()
			}()
		}
		stop()
	})
}
