package pg

import (
	"testing"

	"github.com/jackc/pglogrepl"
)

func TestASlotHeldByAnOldTransactionIsAdvancedOnceAStep(t *testing.T) {
	const start, held, batch = 8 << 30, 4 << 30, 1 << 20
	slot, advances := &Slot{RestartLSN: start - held, ConfirmedLSN: start}, 0
	for to := uint64(start + batch); to <= start+3*advanceStep; to += batch {
		if worthAdvancing(slot, to) {
			advances++
		}
		slot.ConfirmedLSN = pglogrepl.LSN(to)
	}
	if advances != 3 {
		t.Errorf("three steps made %d advances", advances)
	}
}

func TestASlotThatIsCheapToReadIsAlwaysAdvanced(t *testing.T) {
	slot := &Slot{RestartLSN: 1 << 30, ConfirmedLSN: 1<<30 + 100}
	if !worthAdvancing(slot, 1<<30+cheapToRead) || worthAdvancing(slot, 1<<30+cheapToRead+1) {
		t.Errorf("the bound is not at %d bytes", cheapToRead)
	}
}

func TestOnlyMendedReleasesAdvanceSlots(t *testing.T) {
	for _, first := range []int{140018, 150013, 160009, 170005} {
		if (Server{Version: first - 1}).CanAdvanceSlots() || !(Server{Version: first}).CanAdvanceSlots() {
			t.Errorf("%d is the first of its line that can", first)
		}
	}
	if !(Server{Version: 180000}).CanAdvanceSlots() {
		t.Error("every release of 18 can")
	}
}
