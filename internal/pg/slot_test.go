package pg

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"cdc/internal/dbtest"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

func TestThePublicationIsMendedBeforeTheSlot(t *testing.T) {
	faults := StreamFaults(Server{FreeSlots: 1}, "s", nil, "p", false)
	if len(faults) != 2 || !strings.HasPrefix(fault.HintsOf(faults[0])[0], "CREATE PUBLICATION") || fault.HintsOf(faults[1])[0] != (Server{}).CreateSlotSQL("s") {
		t.Errorf("got %v", faults)
	}
	older := StreamFaults(Server{}, "s", &Slot{Plugin: "pgoutput"}, "p", false)
	if hints := fmt.Sprint(fault.HintsOf(older[0])); !strings.Contains(hints, DropSlotSQL("s")+" "+(Server{}).CreateSlotSQL("s")) {
		t.Errorf("got %s", hints)
	}
}

func TestAnUnreadSlotCanBeKeptFromTimingOut(t *testing.T) {
	server := dbtest.NewPostgres(t)
	db := server.Database(t)
	db.Exec(t, "CREATE PUBLICATION p", Server{}.CreateSlotSQL("s"), "CREATE TABLE t ()")
	hasTimeout := server.Version() >= 18
	if hasTimeout {
		dbtest.Must(t, server.Configure("idle_replication_slot_timeout=90min"))
		dbtest.Must(t, server.Restart())
	}
	dsn, err := sqldb.ParseDSN("", db.DSN())
	dbtest.Must(t, err)
	session, err := Connect(t.Context(), dsn)
	dbtest.Must(t, err)
	defer session.End()
	state, before, err := session.ReadState(t.Context(), "s")
	dbtest.Must(t, err)
	session.KeepSlotInUse(t.Context(), before, "p")
	_, after, err := session.ReadState(t.Context(), "s")
	dbtest.Must(t, err)
	if after.ConfirmedLSN != before.ConfirmedLSN || (len(state.Cautions()) == 1) != hasTimeout {
		t.Errorf("the slot went from %s to %s, with cautions %v", before.ConfirmedLSN, after.ConfirmedLSN, state.Cautions())
	}
	if hasTimeout && (state.IdleSlotTimeout != 90*time.Minute || after.InactiveSince != nil && !after.InactiveSince.After(*before.InactiveSince)) {
		t.Errorf("with a time-out of %s, inactive since %v and then %v", state.IdleSlotTimeout, before.InactiveSince, after.InactiveSince)
	}
}
