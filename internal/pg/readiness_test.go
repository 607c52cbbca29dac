package pg

import (
	"fmt"
	"strings"
	"testing"
)

func TestNamesStandby(t *testing.T) {
	for setting, want := range map[string]bool{
		"": false, "a, b": false, "FIRST 1 (a, cdc2)": false, `"a,cdc"`: false,
		"*": true, "CDC": true, "a,cdc": true, `any 2 (a, "Cdc")`: true, "1 (*)": true, `"*"`: true,
	} {
		if got := namesStandby(setting, "cdc"); got != want {
			t.Errorf("%q names cdc: got %v, want %v", setting, got, want)
		}
	}
}

func TestSlotFaults(t *testing.T) {
	server := Server{Database: "shop", FreeSlots: 1}
	for want, slot := range map[string]*Slot{
		"[]":             {Database: "shop", Plugin: "pgoutput", Invalidated: true},
		"does not exist": nil,
		"physical":       {Physical: true},
		"database other": {Database: "other", Plugin: "pgoutput"},
		"wal2json":       {Database: "shop", Plugin: "wal2json"},
		"temporary":      {Database: "shop", Plugin: "pgoutput", Temporary: true},
		"two-phase":      {Database: "shop", Plugin: "pgoutput", TwoPhase: true},
	} {
		if faults := SlotFaults(server, "s", slot); len(faults) > 1 || !strings.Contains(fmt.Sprint(faults), want) {
			t.Errorf("got %v, want only %q", faults, want)
		}
	}
}
