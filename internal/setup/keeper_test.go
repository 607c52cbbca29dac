package setup

import (
	"context"
	"fmt"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

const keyed = "CREATE TABLE t (id int PRIMARY KEY)"

func TestOnlySafeTablesArePublishedAndEachCureWorks(t *testing.T) {
	s := newShop(t, keyed, "CREATE TABLE keyless (id int)", "CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE)", "CREATE UNLOGGED TABLE fast (id int PRIMARY KEY)",
		"CREATE TABLE child () INHERITS (t)", "CREATE TABLE mute (id int PRIMARY KEY)", "ALTER TABLE mute REPLICA IDENTITY NOTHING",
		"CREATE TABLE indexed (id int NOT NULL UNIQUE)", "ALTER TABLE indexed REPLICA IDENTITY USING INDEX indexed_id_key",
		"CREATE TABLE \"O'd \"\"x\n\" (id int PRIMARY KEY)", "CREATE VIEW seen AS TABLE t", "CREATE TABLE cdc_progress (id int PRIMARY KEY)")
	s.look("O'd \"x\n indexed t")
	s.wantOnServer("1 1")
	s.wantWritable()
	if len(s.skipped) != 5 {
		t.Fatalf("skipped %v", s.skipped)
	}
	s.cure()
	s.look("O'd \"x\n child deferred fast indexed keyless mute t")
	s.wantWritable()
	if s.skipped != nil {
		t.Errorf("still skipped %v", s.skipped)
	}
}

func TestLaterTablesJoinAndLeave(t *testing.T) {
	s := newShop(t)
	s.look("")
	s.Exec(t, keyed, "CREATE TABLE log (id int)", "CREATE SCHEMA other", "CREATE TABLE other.u (id int PRIMARY KEY)", "CREATE TABLE child () INHERITS (t)")
	s.wantWritable()
	s.look("t u")
	s.Exec(t, "ALTER TABLE t DROP CONSTRAINT t_pkey", "ALTER TABLE child ADD PRIMARY KEY (id)")
	s.look("child u")
	s.wantWritable()
	cdctest.WantAll(t, fmt.Sprint(s.skipped), "public t it has no replica identity", "public log")
	s.Exec(t, "ALTER TABLE t ADD PRIMARY KEY (id)")
	s.look("child t u")
}

func TestALaterPartitionNeverRefusesUpdates(t *testing.T) {
	s := newShop(t, "CREATE TABLE whole (id int PRIMARY KEY) PARTITION BY LIST (id)", "CREATE TABLE w1 PARTITION OF whole FOR VALUES IN (1)",
		"CREATE TABLE parts (id int) PARTITION BY LIST (id)", "CREATE TABLE p1 PARTITION OF parts (PRIMARY KEY (id)) FOR VALUES IN (1)")
	s.look("p1 whole")
	s.Exec(t, "CREATE TABLE w2 PARTITION OF whole FOR VALUES IN (2)", "CREATE TABLE p2 PARTITION OF parts FOR VALUES IN (2)")
	s.wantWritable()
	s.look("p1 whole")
	s.Exec(t, "ALTER TABLE w2 REPLICA IDENTITY NOTHING")
	s.look("p1")
	s.wantWritable()
	cdctest.WantAll(t, fmt.Sprint(s.skipped), "its partition public.w2 has no replica identity")
	s.cure()
	s.look("p1 p2 whole")
	s.Exec(t, "ALTER TABLE parts ADD PRIMARY KEY (id)", "ALTER TABLE whole DETACH PARTITION w1")
	s.look("parts w1 whole")
	s.wantWritable()
}

func TestGeneratedColumnsInAnIdentity(t *testing.T) {
	s := newShop(t, "CREATE TABLE stored (id int, g int GENERATED ALWAYS AS (id * 2) STORED)", "ALTER TABLE stored REPLICA IDENTITY FULL",
		"CREATE TABLE keyed (id int, g int GENERATED ALWAYS AS (id * 2) STORED PRIMARY KEY)")
	if dbtest.SharedPostgres(t).Version() < 18 {
		s.look("stored")
		s.cure()
	} else {
		s.Exec(t, "CREATE TABLE virtual (id int, g int GENERATED ALWAYS AS (id * 2) VIRTUAL)", "ALTER TABLE virtual REPLICA IDENTITY FULL")
	}
	s.look("keyed stored")
	s.wantWritable()
}

func TestNamedTablesAloneArePublished(t *testing.T) {
	s := newShop(t, keyed, "CREATE TABLE child (PRIMARY KEY (id)) INHERITS (t)", "CREATE TABLE other (id int PRIMARY KEY)", "CREATE TABLE log (id int)")
	s.settings.Tables = []string{"T,typo", "log"}
	s.refused("--table typo matches no table", "public.log cannot be published")
	s.wantOnServer("0 0")
	s.settings.Tables = []string{"T"}
	s.look("child t")
	s.Exec(t, "ALTER TABLE t RENAME TO old", "CREATE TABLE t (LIKE old INCLUDING ALL)")
	s.look("child old t")
}

func TestMissingRightsMakeNothingAndTheSQLCuresThem(t *testing.T) {
	s := newShop(t, keyed, "CREATE SCHEMA app", "CREATE TABLE app.u (id int PRIMARY KEY)")
	s.Exec(t, "CREATE ROLE "+s.Name+" LOGIN")
	s.dsn = s.DSNFor(s.Name, "")
	hints := s.refused("may not replicate", "may not create a publication", "does not own table app.u and 1 more", "may not read")
	s.wantOnServer("0 0")
	s.Exec(t, hints...)
	// The next run may be in another container.
	s.Exec(t, "UPDATE pg_description SET description = description || '-other' WHERE classoid = 'pg_publication'::regclass")
	s.look("t u")
	s.wantOnServer("1 1")

	// The role cannot add a table that is not its own, but it can take one out.
	s.Exec(t, "CREATE TABLE later (id int PRIMARY KEY)", "ALTER TABLE t DROP CONSTRAINT t_pkey")
	s.look("u")
	s.wantWritable()
	s.Exec(t, "ALTER TABLE t OWNER TO "+s.Name)
	s.cure()
	s.look("later t u")
	s.cdc.OK("drop", "-c", s.Name, "--yes")
	s.wantOnServer("0 0")
}

func TestAFirstRunThatFailsLeavesNothing(t *testing.T) {
	s := newShop(t, keyed)
	dbtest.Must(t, s.attempt(t.Context(), failed))
	s.wantOnServer("0 0")
}

func TestAnInterruptedWaitForTheSlotLeavesNothing(t *testing.T) {
	s := newShopAlone(t, keyed)
	s.Session(t)("BEGIN", "INSERT INTO t VALUES (1)")
	ctx, interrupt := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- s.attempt(ctx, bound) }()
	cdctest.Eventually(t, "the slot is being made", func() bool { return s.Value(t, "SELECT count(*) FROM pg_replication_slots") == "1" })
	interrupt()
	if err := <-ended; err == nil {
		t.Fatal("the slot was made beside an open transaction")
	}
	s.wantOnServer("0 0")
}

func TestWhatAKilledRunMadeIsTakenOverOnlyByItsOwnCapture(t *testing.T) {
	s := newShop(t, keyed)
	dbtest.Must(t, s.attempt(t.Context(), killed))
	namesake := &shop{Database: s.Database, t: t, cdc: cdctest.New(t), dsn: s.dsn, settings: s.settings}
	namesake.refused("which --setup did not make for this capture", s.cdc.Dir)
	namesake.cdc.Run("drop", "-c", s.Name, "--dsn", s.dsn, "--yes").Want(2, "no such capture")
	s.wantOnServer("1 1")
	s.cdc.OK("drop", "-c", s.Name, "--dsn", s.dsn, "--yes")
	s.wantOnServer("0 0")

	dbtest.Must(t, s.attempt(t.Context(), killed))
	s.Exec(t, "SELECT pg_drop_replication_slot('cdc_' || current_database())") // as if killed between the two
	s.keeper = Keeper{}
	s.look("t")
	s.cdc.OK("drop", "-c", s.Name, "--yes")
	s.wantOnServer("0 0")
}

func TestALostSlotIsMadeAgainOnlyAfterAReset(t *testing.T) {
	s := newShop(t, keyed)
	s.look("t")
	s.Exec(t, "SELECT pg_drop_replication_slot('cdc_' || current_database())")
	s.look("t")
	s.wantOnServer("1 0")
	s.cdc.OK("reset", "-c", s.Name, "--resync")
	s.look("t")
	s.wantOnServer("1 1")
}

func TestALockedTableHoldsUpNeitherTheOthersNorTheApplication(t *testing.T) {
	s := newShopAlone(t, keyed)
	s.look("t")
	s.Exec(t, "CREATE TABLE busy (id int PRIMARY KEY)", "CREATE TABLE free (id int PRIMARY KEY)")
	migration := s.Session(t)
	migration("BEGIN", "LOCK t", "LOCK busy")
	s.look("free t")
	s.look("free t")
	cdctest.WantAll(t, fmt.Sprint(s.skipped), "busy a migration or a VACUUM has it locked")
	migration("COMMIT")
	s.look("busy free t")
}

func TestAKeyThatIsDroppedWhileWeWaitKeepsItsTableOut(t *testing.T) {
	s := newShopAlone(t, keyed)
	migration := s.Session(t)
	migration("BEGIN", "ALTER TABLE t DROP CONSTRAINT t_pkey")
	ended := make(chan error)
	go func() { ended <- s.attempt(t.Context(), killed) }()
	cdctest.Eventually(t, "ALTER PUBLICATION waits", func() bool { return s.Value(t, "SELECT count(*) FROM pg_locks WHERE NOT granted") == "1" })
	migration("COMMIT")
	dbtest.Must(t, <-ended)
	s.wantWritable()
}
