package listen_test

import (
	"fmt"
	"strings"
	"testing"

	"cdc/internal/cdctest"
)

// stops checks that a run exits 3 after these events, names the flag, and does the same again with nothing more.
func (s *source) stops(name, why string, summaries ...string) {
	s.t.Helper()
	wantEvents(s.t, s.once().Want(3, why, "--allow ", name).Events(), summaries...)
	wantEvents(s.t, s.once().Want(3, why).Events())
}

func TestALargeTransactionStopsCaptureOrComesInParts(t *testing.T) {
	const rows = 150_000
	s := alone(t)
	s.exec("CREATE TABLE t (id int PRIMARY KEY, v text)")
	s.start()
	s.exec("INSERT INTO t VALUES (0, '')", fmt.Sprintf("INSERT INTO t SELECT g, md5(g::text) FROM generate_series(1, %d) g", rows))
	s.stops("large-transactions", "over 10,000 events", "insert t id=0 v=")

	c, args := s.consumer(), s.again("--once", "--allow", "large-transactions", "--max-backlog", "1MiB")
	spooling := c.run(args...)
	cdctest.Eventually(t, "the transaction is being spooled", func() bool { return s.stored(s.value("SELECT md5('1')")) })
	c.kill(spooling)
	equal(t, "killed halfway", c.killAfter(c.run(args...), 20<<20), true)
	s.wantHeld(c.batches()[0].Events[0])
	c.run(args...).Wait().Want(0)

	count, batches := 0, c.batches()
	for i, batch := range batches {
		equal(t, "Partial", batch.Partial, i < len(batches)-1)
		for _, event := range batch.Events {
			equal(t, "ordinal", *event.EventOrdinal, count)
			count++
			equal(t, "id", event.KeyAfter.String(), fmt.Sprint("id=", count))
			equal(t, "position", event.Position.EndLSN, batches[0].Events[0].Position.EndLSN)
		}
	}
	equal(t, "events", count, rows)
	s.awaitConfirmed(batches[0].Events[0].Position.EndLSN)
}

func TestATransactionIsLargeOnlyPastItsLimits(t *testing.T) {
	s := shared(t, "CREATE TABLE t (id int PRIMARY KEY, v text)")
	s.start()
	s.exec("INSERT INTO t SELECT generate_series(1, 10000)")
	equal(t, "events", len(s.once().Want(0).Batches()[0].Events), 10000)
	s.exec("INSERT INTO t VALUES (0, repeat('x', 7 * 1024 * 1024 + 1))")
	s.stops("large-transactions", "over 7 MiB")
	batches := s.once("--allow", "large-transactions").Want(0).Batches()
	equal(t, "size", len(*batches[0].Events[0].After["v"].Value), 7<<20+1)
	equal(t, "Partial", batches[0].Partial, false)
}

func TestAFullDiskUnderALargeTransactionLosesNothing(t *testing.T) {
	s := shared(t, "CREATE TABLE t (id int PRIMARY KEY, v text)")
	s.start("--allow", "all")
	s.exec("INSERT INTO t SELECT g, repeat('x', 200) FROM generate_series(1, 20000) g")
	equal(t, "output", s.cdc.Shell("ulimit -f 2048; cdc listen -c "+s.slot+" --once --auto-ack").Want(1, "too large").Stdout, "")
	s.awaitNothingLeft()
	s.wantRebuilt(s.once().Want(0).Events(), "t", "id")
}

func TestTruncateStopsCaptureOrIsAnEventForEachTable(t *testing.T) {
	s := shared(t, "CREATE TABLE a (id int PRIMARY KEY)", "CREATE TABLE b (id int PRIMARY KEY REFERENCES a)")
	s.start()
	s.Session(t)("SELECT pg_replication_origin_create('"+s.Name+"'), pg_replication_origin_session_setup('"+s.Name+"')", "INSERT INTO a VALUES (0)",
		"BEGIN; INSERT INTO a VALUES (1); TRUNCATE a CASCADE; INSERT INTO a VALUES (2); COMMIT")
	s.stops("truncate", "truncates public.a", "insert a id=0")
	for i, event := range s.want(s.once("--allow", "truncate"), "insert a id=1", "truncate a", "truncate b", "insert a id=2") {
		equal(t, "EventOrdinal", *event.EventOrdinal, i)
	}

	// The flag is remembered until it is given again.
	s.exec("TRUNCATE b")
	s.want(s.once(), "truncate b")
	s.exec("TRUNCATE b")
	s.once("--allow", "none").Want(3, "--allow truncate")
}

func TestAFollowingListenerStopsAfterDeliveringWhatCameBefore(t *testing.T) {
	s := shared(t, keyed)
	s.start("--allow", "schema-changes")
	listener := s.follow()
	s.exec("INSERT INTO t VALUES (1)", "TRUNCATE t", "INSERT INTO t VALUES (2)")
	wantEvents(t, listener.Wait().Want(3, "--allow schema-changes,truncate").Events(), "insert t id=1")
	s.want(s.once("--allow", "schema-changes,truncate"), "insert t id=1", "truncate t", "insert t id=2")
}

func TestEventsCarryTheColumnsAndTypesThatTheRowHad(t *testing.T) {
	s := shared(t, keyed, "INSERT INTO t VALUES (0)")
	s.want(s.start("--snapshot"), "upsert t id=0")
	s.exec("CREATE TYPE hue AS ENUM ('red')", "CREATE DOMAIN qty AS int", "CREATE DOMAIN lot AS qty", "ALTER TABLE t ADD h hue, ADD q lot",
		"ALTER TYPE hue ADD VALUE 'teal'", "INSERT INTO t VALUES (1, 'teal', 7)", "ALTER TABLE t DROP h", "DROP TYPE hue", "INSERT INTO t VALUES (2, 8)")
	s.stops("schema-changes", "column h was added")
	result := s.once("--allow", "schema-changes", "--format", "rows").Want(0, "column q was added", "column h was dropped")
	equal(t, "rows", len(result.Rows()), 2)
	wantText(t, result.Stdout, `"After":{"id":1,"h":"teal","q":7}`, `"After":{"id":2,"q":8}`)
}

func TestEachChangeOfShapeStopsCaptureAcrossARestart(t *testing.T) {
	s := shared(t, "CREATE TABLE t (id int PRIMARY KEY, a int, b varchar(5))")
	s.start()
	for id, change := range [][2]string{
		{"ALTER TABLE t ALTER a TYPE bigint", "column a has another type"},
		{"ALTER TABLE t ALTER b TYPE varchar(9)", "column b has another type"},
		{"ALTER TABLE t RENAME b TO c", "column c was added, column b was dropped"},
		{"ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, a)", "its key was (id) and is (id, a)"},
		{"ALTER TABLE t RENAME TO u; CREATE VIEW t AS SELECT * FROM u", "renamed from public.t"},
	} {
		s.exec(change[0], fmt.Sprintf("INSERT INTO t VALUES (%d, 0)", id))
		wantEvents(t, s.once("--allow", "none").Want(3, change[1]).Events())
		equal(t, "events", len(s.once("--allow", "schema-changes").Want(0, change[1]).Events()), 1)
	}
}

func TestChangesThatLeaveTheShapeAloneStopNothing(t *testing.T) {
	s := shared(t, keyed)
	s.start()
	s.exec("CREATE INDEX ON t (id)", "ALTER TABLE t ALTER id SET DEFAULT 5", "VACUUM (FULL, FREEZE) pg_publication", "INSERT INTO t VALUES (1)")
	result := s.once()
	s.want(result, "insert t id=1")
	equal(t, "standard error", result.Stderr, "")
}

const swapTable = "CREATE TABLE t2 (LIKE t INCLUDING ALL); DROP TABLE t; ALTER TABLE t2 RENAME TO t"

func TestATableSwappedForANewOneStopsCapture(t *testing.T) {
	s := shared(t, keyed, "CREATE PUBLICATION p FOR TABLE t")
	s.start()
	s.exec("INSERT INTO t VALUES (1)", swapTable, "INSERT INTO t VALUES (2)")
	s.stops("schema-changes", "public.t has left the publication", "insert t id=1")
	s.want(s.once("--allow", "schema-changes").Want(0, "public.t has left the publication"))
}

func TestAFollowingListenerNoticesThatATableHasLeft(t *testing.T) {
	s := shared(t, keyed, "CREATE PUBLICATION p FOR TABLE t")
	s.start()
	listener := s.follow()
	s.exec("INSERT INTO t VALUES (1)", swapTable, "INSERT INTO t VALUES (2)")
	wantEvents(t, listener.Wait().Want(3, "public.t has left the publication").Events(), "insert t id=1")
}

func TestAPublicationThatHidChangesStopsCapture(t *testing.T) {
	t.Parallel()
	for why, statements := range map[string][2]string{
		"came back":   {"ALTER PUBLICATION p DROP TABLE t", "ALTER PUBLICATION p ADD TABLE t"},
		"was altered": {"ALTER PUBLICATION p SET (publish = 'update')", "ALTER PUBLICATION p SET (publish = 'insert, update, delete, truncate')"},
	} {
		t.Run(why, func(t *testing.T) {
			s := shared(t, keyed, "CREATE PUBLICATION p FOR TABLE t")
			s.start()
			s.exec("INSERT INTO t VALUES (1)", statements[0], "INSERT INTO t VALUES (2)", statements[1])
			s.stops("schema-changes", why, "insert t id=1")
			s.exec("INSERT INTO t VALUES (3)")
			wantEvents(t, s.once().Want(3, "--resync").Events())
			s.want(s.once("--allow", "schema-changes").Want(0, why), "insert t id=3")
			s.want(s.once("--allow", "none"))
		})
	}
}

func TestADroppedPublicationIsNamed(t *testing.T) {
	s := shared(t, keyed)
	s.start()
	listener := s.follow()
	s.exec("DROP PUBLICATION p", "INSERT INTO t VALUES (1)")
	wantEvents(t, listener.Wait().Want(2, "publication p does not exist").Events())
}

func TestATableAddedByNameStopsARunAndIsAcceptedByTheNext(t *testing.T) {
	s := shared(t, keyed, "CREATE TABLE u (id int PRIMARY KEY)", "INSERT INTO u VALUES (0)", "CREATE PUBLICATION p FOR TABLE t")
	s.start()
	listener := s.follow()
	s.exec("ALTER PUBLICATION p ADD TABLE u", "INSERT INTO u VALUES (1)")
	wantEvents(t, listener.Wait().Want(3, "public.u was added").Events())
	s.want(s.once().Want(0, "rows that it had before are not sent"), "insert u id=1")
}

func TestANewTableOfAPublicationForAllTablesJustArrives(t *testing.T) {
	s := shared(t, keyed)
	s.start()
	s.exec("CREATE TABLE brief (id int PRIMARY KEY)", "INSERT INTO brief VALUES (1)", "DROP TABLE brief")
	listener := s.follow()
	s.exec("CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (2)")
	wantEvents(t, listener.Events(2), "insert brief id=1", "insert u id=2")
	equal(t, "an error", strings.Contains(listener.Stop().Want(0).Stderr, "error"), false)
}
