package postgres

import (
	"cmp"
	"context"
	"slices"

	"cdc/internal/fault"
	"cdc/internal/pg"
)

// validate reports every fault of the set-up at once, and then checks that the server can go on from the journal.
func (o *opening) validate(ctx context.Context) error {
	anchor, faults := &o.epoch.anchor, o.server.Faults()
	if o.source.wasReady && o.server.FreeSenders <= 0 {
		return fault.Transient("%w", faults[0]) // the last sender has yet to go
	}
	slotIsLost := o.slot != nil && o.slot.Invalidated || o.slot == nil && o.epoch.start == resuming
	if slotIsLost && !o.server.IsCopy(o.slot) {
		return o.withReset(anchor.CheckSlot(o.server, o.slot))
	}
	publicationExists := true
	if o.server.Major() >= 14 {
		var err error
		if o.survey, err = o.source.surveyor.survey(ctx, o.session, o.server, o.settings); err != nil {
			return err
		}
		publicationExists = o.survey != nil
	}
	faults = append(faults, pg.StreamFaults(o.server, o.settings.Slot, o.slot, o.settings.Publication, publicationExists)...)
	if o.survey != nil {
		faults = append(faults, o.checkTables(ctx))
	}
	if err := fault.Join(faults...); err != nil {
		return err
	}
	if o.slot.ActivePID != 0 || o.slot.ConfirmedLSN == 0 {
		return fault.Transient("slot %s is in use by the server's process %d", o.slot.Name, o.slot.ActivePID).Hint("to see who reads it: cdc inspect")
	}
	if err := anchor.CheckSlot(o.server, o.slot); err != nil {
		return o.withReset(err)
	}
	if err := cmp.Or(o.server.NotReplayed(anchor.Position), o.server.AwaitedStandby(o.slot)); err != nil {
		return err
	}
	return o.withReset(anchor.CheckPast(ctx, o.session, o.server, o.slot))
}

func (o *opening) withReset(err error) error {
	if fault.StatusOf(err) == fault.Continuity && o.epoch.start == resuming {
		return o.recorder.Capture.HintReset(err)
	}
	return err
}

// checkTables sets up the filter, and checks what a copy will need.
func (o *opening) checkTables(ctx context.Context) (err error) {
	state := o.epoch.state
	if err := o.survey.showTo(o.recorder.Masks()); err != nil {
		return err
	}
	if o.filter, err = newFilter(o.recorder.Capture, o.settings, state, o.survey); err != nil {
		return err
	}
	if o.settings.Mirror {
		if err := o.survey.checkForMirror(); err != nil {
			return err
		}
	}
	if !o.epoch.copies() && !state.Snapshotting() {
		return nil
	}
	var faults []error
	if !o.source.wasReady { // else the last round's slot may have yet to go; creating one tells
		faults = append(faults, o.server.NoFreeSlot())
	}
	passing := slices.DeleteFunc(slices.Clone(o.survey.tables), func(table *surveyed) bool { return !o.filter.Passes(table.candidate()) })
	return fault.Join(append(faults, checkReadable(ctx, o.session, o.server.Role, o.filter, passing))...)
}
