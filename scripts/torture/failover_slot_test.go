package main

import (
	"slices"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestMain(m *testing.M) { cdctest.Main(m) }

// A run on the default PostgreSQL may be too old to meet this fault.
func TestAFailoverToAStandbysCopyOfTheSlotLosesNothing(t *testing.T) {
	dbtest.OnlyWithAll(t, "it needs PostgreSQL 17")
	programs, err := dbtest.Installed("postgresql-17/bin")
	dbtest.Must(t, err)
	t.Setenv("CDC_TEST_PG_BIN", programs)
	for _, s := range scenarios() {
		if s.engine != dbtest.PostgreSQL || !s.listen {
			continue
		}
		t.Run(s.name, func(t *testing.T) {
			s.favoured = slotFailover
			trial := newTrial(options{binary: cdctest.Binary(t)}, s, 1)
			if err := trial.run(t.Context(), 3); err != nil || !slices.Contains(trial.injected, slotFailover) {
				t.Fatalf("after %q: %v; kept in %s", trial.injected, err, trial.dir)
			}
			t.Log(trial.injected, trial.receiver.summary())
		})
	}
}
