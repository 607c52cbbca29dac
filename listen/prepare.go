package listen

import (
	"context"
	"fmt"
	"slices"
	"time"

	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
)

// checkFlags finds what is wrong without a server.
func (a *attempt) checkFlags() (dsn sqldb.DSN, err error) {
	if a.settings.Slot == "" || a.settings.Publication == "" {
		return dsn, fault.New(fault.Usage, "a new capture needs --slot and --publication: there is no capture %s", a.recorder.Path).
			Hint("cdc listen --dsn postgres://USER@HOST/DATABASE --slot SLOT --publication PUBLICATION")
	}
	if a.settings.Allow, err = normalAllow(a.settings.Allow); err != nil {
		return dsn, err
	}
	if err := fault.Join(a.recorder.CheckBinding(a.settings), pg.CheckSlotName(a.settings.Slot)); err != nil {
		return dsn, err
	}
	return sqldb.ParseDSN(a.recorder.DSN())
}

// prepare validates the source, binds the capture, and finds where to go on.
func (a *attempt) prepare(ctx context.Context, dsn sqldb.DSN) (err error) {
	if a.server, a.slot, err = a.session.ReadState(ctx, a.settings.Slot); err != nil {
		return err
	}
	binding := capture.Binding{Source: a.server.Identity(), Driver: string(dsn.Driver), DSN: dsn.Redacted(), HadPassword: dsn.HasPassword()}
	if err := a.recorder.CheckSource(binding); err != nil {
		return err
	}
	anchor, err := a.loadState()
	if err != nil {
		return err
	}
	if err := a.validate(ctx, anchor); err != nil {
		return err
	}
	if anchor, err = a.skipNoGap(ctx, anchor); err != nil {
		return err
	}
	if err := a.setOnceGoal(ctx); err != nil {
		return err
	}
	if a.settings.Snapshot && !a.recorder.Config.Settings.Snapshot && !a.beginsWithCopy() {
		a.settings.Snapshot = false
		a.warnOnce("--snapshot copies nothing: it is for a new capture", "to copy the tables now: "+a.recorder.Command("reset")+" --resync")
	}
	if err := a.recorder.Bind(binding, a.settings); err != nil {
		return err
	}
	a.mark, a.confirmed = anchor.Mark, uint64(a.slot.ConfirmedLSN)
	a.reportSlot(a.recorder.Runner, a.slot)
	if a.recorder.Restart() != "" {
		return a.begin(anchor.Position)
	}
	a.reviewPublication(true)
	return a.commit()
}

// loadState returns where the journal stands or, at the start of an epoch, where the slot does.
func (a *attempt) loadState() (*pg.Anchor, error) {
	if a.recorder.Restart() != "" {
		// A state that cannot be read may be why there was a reset.
		if stored, err := a.recorder.State(); err == nil {
			a.beforeReset, _ = decodeState(stored)
		}
		a.state = &state{Version: stateVersion, Stream: fmt.Sprintf("%q", []string{a.server.SystemID, a.server.Database, a.settings.Slot, a.settings.Publication}), Tables: map[uint32]*knownTable{}}
		anchor := &pg.Anchor{Slot: a.settings.Slot, Publication: a.settings.Publication}
		if a.slot != nil {
			anchor.Position, anchor.Mark.LastEnd = uint64(a.slot.ConfirmedLSN), uint64(a.slot.ConfirmedLSN)
		}
		return anchor, nil
	}
	head, err := a.recorder.Journal.Head()
	if err != nil {
		return nil, err
	}
	stored, err := a.recorder.Journal.State(head)
	if err != nil {
		return nil, err
	}
	if a.state, err = decodeState(stored); err != nil {
		return nil, err
	}
	anchor, err := pg.NewAnchor(a.settings.Slot, a.settings.Publication, head.Position.LSN, head.Mark)
	return &anchor, err
}

func (a *attempt) validate(ctx context.Context, anchor *pg.Anchor) error {
	faults := a.server.Faults()
	if a.wasReady && (a.server.InRecovery || a.server.FreeSenders <= 0) {
		return fault.Transient("%w", faults[0]) // a failover is under way, or the last sender has yet to go
	}
	resuming := a.recorder.Restart() == ""
	if !a.server.InRecovery && (a.slot != nil && a.slot.Invalidated || a.slot == nil && resuming) {
		return a.withReset(anchor.CheckSlot(a.server, a.slot))
	}
	faults = append(faults, pg.SlotFaults(a.server, a.settings.Slot, a.slot)...)
	if !a.server.InRecovery && a.server.Major() >= 14 {
		if err := a.readPublication(ctx); fault.StatusOf(err) == fault.Usage {
			faults = append(faults, err)
		} else if err != nil {
			return err
		} else {
			faults = append(faults, a.checkTables())
		}
	}
	if err := fault.Join(faults...); err != nil {
		return err
	}
	if a.slot.ActivePID != 0 || a.slot.ConfirmedLSN == 0 {
		return fault.Transient("slot %s is in use by the server's process %d", a.slot.Name, a.slot.ActivePID).Hint("to see who reads it: cdc inspect")
	}
	if err := anchor.CheckSlot(a.server, a.slot); err != nil {
		return a.withReset(err)
	}
	return a.withReset(anchor.CheckPast(ctx, a.session, a.server, a.slot))
}

func (a *attempt) withReset(err error) error {
	if fault.StatusOf(err) == fault.Continuity && a.recorder.Restart() == "" {
		return a.recorder.HintReset(err)
	}
	return err
}

// checkTables sets up the filter, and checks what a copy will need.
func (a *attempt) checkTables() (err error) {
	var candidates []candidate
	for i := range a.publication.Tables {
		candidates = append(candidates, candidate{a.publication.Tables[i].OID, shapeOf(&a.publication.Tables[i])})
	}
	for oid, known := range a.state.Tables {
		candidates = append(candidates, candidate{oid, known.Shape})
	}
	if a.filter, err = newFilter(a.settings, candidates); err != nil || !a.beginsWithCopy() && a.state.Copies == nil {
		return err
	}
	faults := []error{a.server.NoFreeSlot()}
	if a.wasReady && faults[0] != nil {
		faults[0] = nil // the last round's slot may have yet to go; creating one tells
	}
	for _, published := range a.passingTables() {
		excluded := a.filter.excluded[published.OID]
		if slices.ContainsFunc(published.Unreadable, func(name string) bool { return !slices.Contains(excluded, name) }) {
			quote := sqldb.Postgres.Quote
			faults = append(faults, fault.New(fault.Usage, "role %s may not read %s.%s, and a snapshot needs SELECT", a.server.Role, published.Schema, published.Name).
				Hint("GRANT USAGE ON SCHEMA %s TO %[3]s; GRANT SELECT ON %[2]s TO %[3]s;", quote(published.Schema), quote(published.Schema, published.Name), quote(a.server.Role)))
		}
	}
	return fault.Join(faults...)
}

// setOnceGoal fixes where --once ends. With asynchronous commit, the server may take a moment to flush what has committed.
func (a *attempt) setOnceGoal(ctx context.Context) (err error) {
	if !a.recorder.Once || a.onceGoal != 0 {
		return nil
	}
	const flushLimit = 700 * time.Millisecond // three rounds of the WAL writer
	written := a.server.InsertLSN
	for start := time.Now(); a.server.SynchronousCommit == "off" && a.server.FlushLSN < written && time.Since(start) < flushLimit; {
		time.Sleep(10 * time.Millisecond)
		if a.server, _, err = a.session.ReadState(ctx, a.settings.Slot); err != nil {
			return err
		}
	}
	a.onceGoal = uint64(a.server.FlushLSN)
	return nil
}
