package listen

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/pg"
)

// An epoch begins with a capture's first run, and with the first run after each reset.

// skipNoGap goes on from the journal's position if a gap was accepted and there is none,
// so that what is pending, acknowledged or discarded does not come again.
func (a *attempt) skipNoGap(ctx context.Context, atSlot *pg.Anchor) (*pg.Anchor, error) {
	if a.recorder.Restart() != capture.AcceptGap || a.recorder.Config.Reread || a.beforeReset == nil || a.beforeReset.Stream != a.state.Stream {
		return atSlot, nil
	}
	head, err := a.recorder.Journal.Head()
	if err != nil {
		return nil, err
	}
	old, err := pg.NewAnchor(a.settings.Slot, a.settings.Publication, head.Position.LSN, head.Mark)
	if err == nil {
		err = old.CheckSlot(a.server, a.slot)
	}
	if err == nil {
		err = old.CheckPast(ctx, a.session, a.server, a.slot)
	}
	if fault.StatusOf(err) == fault.Continuity {
		return atSlot, nil
	}
	a.noGap = true
	return &old, err
}

func (a *attempt) beginsWithCopy() bool {
	restart := a.recorder.Restart()
	unfinished := a.beforeReset != nil && a.beforeReset.Copies != nil // a gap is no reason to give up a snapshot
	return restart != "" && unfinished || restart == capture.Resync || restart == capture.First && a.settings.Snapshot
}

// begin starts an epoch. One with a new copy has its first commit when the snapshot is taken.
func (a *attempt) begin(position uint64) error {
	a.state.Publication, a.entries, a.stateChanged = a.publication.Version, a.publication.Entries, true
	if a.beginsWithCopy() {
		a.state.Copies = []*tableCopy{}
	}
	for _, published := range a.passingTables() {
		a.adopt(published)
	}
	if a.recorder.Restart() == capture.First && !a.wasReady {
		a.greet()
	}
	if a.noGap {
		a.resumeCopies()
	} else if a.beginsWithCopy() {
		return nil
	}
	a.recorder.Advance(position)
	return a.commit()
}

// resumeCopies goes on with a snapshot that the reset interrupted. A new one would skip the deletes that wait in the slot.
func (a *attempt) resumeCopies() {
	for i, planned := range a.state.Copies {
		planned.Started = a.beforeReset.Tables[planned.OID] != nil
		if earlier := a.beforeReset.copyOf(planned.OID); earlier != nil {
			a.state.Copies[i] = earlier
		}
	}
}

// greet tells a first run what to expect.
func (a *attempt) greet() {
	if len(a.state.Tables) == 0 {
		console.Warn("publication " + a.settings.Publication + " has no tables yet")
	}
	if a.server.Encoding == "SQL_ASCII" {
		console.Warn("the database's encoding is SQL_ASCII, so a byte that is not UTF-8 is printed as U+FFFD")
	}
	if stops := slices.DeleteFunc(slices.Clone(allowNames), a.allows); len(stops) > 0 {
		console.Note(fmt.Sprintf("capture will stop, with nothing lost, at: %s", strings.Join(stops, ", ")), "name those that your consumer handles with --allow")
	}
	if !a.settings.Snapshot {
		console.Note("rows that exist already are not sent: they need --snapshot on a new capture")
	}
}
