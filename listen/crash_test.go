package listen_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestTheOutputRebuildsTheTableThroughKillsAndAServerCrash(t *testing.T) {
	t.Parallel()
	for _, feedback := range []string{"ack", "journal"} {
		t.Run("feedback "+feedback, func(t *testing.T) {
			s := alone(t)
			s.exec(withDoc)
			s.start("--feedback", feedback)
			s.copySlot("witness")
			stop := s.churn(3, func(random *rand.Rand) string { return mixedWrite(random, 60) })
			c, random := s.consumer(), seeded(0)
			for round := range 16 {
				run := c.run(s.again()...)
				if round%8 == 4 {
					dbtest.Must(t, s.server.Crash())
					dbtest.Must(t, s.server.Start())
				}
				if round%2 == 0 {
					c.killAfter(run, 1+random.Int64N(60<<10))
				} else {
					const written = "pg_snapshot_xmax(pg_current_snapshot())::text::int8"
					s.await("the writers have got further", fmt.Sprintf("%s >= %s + %d", written, s.value("SELECT "+written), random.IntN(60)))
					c.kill(run)
				}
			}
			stop()
			c.run(s.again("--once")...).Wait().Want(0)
			events := c.events()
			wantSome(t, "a key change with an unchanged value", events, movesUnchanged)
			s.wantRebuilt(events, "t", "id", "n", "doc")
			s.wantAsStreamed(events, "witness")
		})
	}
}

func (s *source) copySlot(name string) {
	s.t.Helper()
	s.exec("SELECT pg_copy_logical_replication_slot('" + s.slot + "', '" + name + "')")
}

// wantAsStreamed checks the events against those of one undisturbed stream from a copy of the slot.
func (s *source) wantAsStreamed(events []cdctest.Event, slot string) {
	s.t.Helper()
	want := s.cdc.OK(s.first("--slot", slot, "--once", "--stream-only", "--allow", "all")...).Events()
	equal(s.t, "events", len(events), len(want))
	for i := range want {
		if !reflect.DeepEqual(events[i], want[i]) {
			s.t.Fatalf("event %d is %s %.200v, want %s %.200v", i, events[i].EventID, events[i], want[i].EventID, want[i])
		}
	}
}
