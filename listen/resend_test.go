package listen_test

import (
	"strings"
	"testing"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func (s *source) capture() *capture.Capture {
	s.t.Helper()
	opened, err := capture.Open(s.cdc.Dir, s.slot)
	dbtest.Must(s.t, err)
	return opened
}

// askAgain asks for table t, or for its rows with these values of id.
func (s *source) askAgain(ids ...string) {
	s.t.Helper()
	request := capture.Resend{Schema: "public", Table: "t", KeyColumns: []string{"id"}}
	for _, id := range ids {
		request.Keys = append(request.Keys, []codec.Value{{State: codec.Present, Text: []byte(id)}})
	}
	_, err := s.capture().RequestResend(request)
	dbtest.Must(s.t, err)
}

func (s *source) stale() (tables string) {
	s.t.Helper()
	report, err := s.capture().Report()
	dbtest.Must(s.t, err)
	for _, stale := range report.Stale {
		tables += stale.Table
	}
	return tables
}

func TestWithoutAMirrorATableIsStaleUntilItIsCopiedAgain(t *testing.T) {
	t.Parallel()
	for name, test := range map[string][2]string{
		"a truncated partition":   {parted, "TRUNCATE lo"},
		"a column with a default": {keyless, "ALTER TABLE t ADD c int DEFAULT 7"},
		"a renamed label":         {mirrored, "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'"},
		"a rewrite":               {mirrored, "VACUUM FULL t"},
		"a filled table is added": {mirrored + "; CREATE TABLE u (id int PRIMARY KEY); CREATE PUBLICATION p FOR TABLE u", "ALTER PUBLICATION p ADD TABLE t"},
	} {
		t.Run(name, func(t *testing.T) {
			s := shared(t, test[0])
			events := s.start("--snapshot", "--allow", "all").Events()
			s.exec(test[1])
			s.want(s.once().Want(0, "stored values of table public.t may have changed", "cdc snapshot -c "+s.slot+" --table public.t"))
			s.want(s.once())
			equal(t, "stale tables", s.stale(), "t")

			s.askAgain()
			again := s.once().Want(0).Events()
			equal(t, "first event", again[0].String(), "truncate t")
			s.wantRebuilt(append(events, again...), "t", "id", "a")
			equal(t, "stale tables", s.stale(), "")
			s.want(s.once())
		})
	}
}

func TestSnapshotSaysHowToBeRidOfRowsThatHaveGone(t *testing.T) {
	s := shared(t, parted)
	events := s.start("--snapshot", "--allow", "schema-changes").Events()
	s.exec("TRUNCATE lo")
	s.once().Want(0, "cdc snapshot")
	s.cdc.OK("snapshot", "-c", s.slot, "--table", "t").Want(0, "will remain", "cdc listen -c "+s.slot+" --allow schema-changes,truncate")
	s.wantRebuilt(append(events, s.once("--allow", "schema-changes,truncate").Want(0).Events()...), "t", "id", "a")
	cdctest.WantNone(t, s.cdc.OK("snapshot", "-c", s.slot, "--table", "t").Stderr, "will remain")
}

func TestWhatTheStreamShowsMakesNoTableStale(t *testing.T) {
	s := shared(t, mirrored)
	s.start("--allow", "all")
	s.exec("ALTER TABLE t ADD c int", "TRUNCATE t", "ALTER TYPE mood ADD VALUE 'mad'", "CREATE TABLE u (id int PRIMARY KEY)")
	s.want(s.once(), "truncate t")
	equal(t, "stale tables", s.stale(), "")
}

func TestARunningListenerCopiesATableWhenAsked(t *testing.T) {
	s := shared(t, keyed, "INSERT INTO t VALUES (1)")
	s.start()
	listener := s.follow("--auto-ack")
	s.askAgain()
	wantEvents(t, listener.Events(1), "upsert t id=1")
	s.exec("INSERT INTO t VALUES (2)")
	wantEvents(t, listener.Events(1), "insert t id=2")
	listener.Stop().Want(0, "remain in your destination", "--allow truncate")
}

func TestRowsAreSentAgainByKey(t *testing.T) {
	s := shared(t, keyed, "INSERT INTO t VALUES (1), (2)")
	s.start("--mirror")
	s.exec("INSERT INTO t VALUES (3)")
	s.askAgain("2", "no number", "9", "03")
	s.want(s.once().Want(0, "a key that the table cannot have"), "insert t id=3", "delete t id=9", "delete t id=03", "upsert t id=2", "upsert t id=3")
	s.want(s.once())
}

func TestACatchUpIsAnsweredOnlyOnceTheJournalHasEverything(t *testing.T) {
	s := shared(t, mirrored)
	m := s.mirror()
	listener := s.follow("--capture-only")
	s.exec("SET synchronous_commit = off", "ALTER TABLE t ALTER a TYPE int USING a + 1", write)
	asker := s.capture()
	id, err := asker.AskCatchUp(capture.CatchUp{Schema: "public", Table: "t"})
	dbtest.Must(t, err)
	cdctest.Eventually(t, "the question is answered", func() bool {
		phase, err := asker.CatchUpPhase(id)
		return err == nil && phase == capture.CatchUpAnswered
	})
	listener.Kill()
	m.apply(s.cdc.OK("read", "-c", s.slot, "--once").Events()...)
	equal(t, "difference", strings.TrimSpace(m.differs(s)), "")
}
