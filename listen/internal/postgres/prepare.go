package postgres

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/pgoutput"
	"cdc/internal/setup"
	"cdc/internal/sqldb"
	"cdc/listen/internal/txn"
)

// opening is the first part of an attempt. It validates the source, binds the capture, and finds where to go on.
type opening struct {
	source   *Source
	recorder *capture.Recorder
	settings capture.Settings
	allow    txn.Allow
	dsn      sqldb.DSN

	session *pg.Session
	server  pg.Server
	slot    *pg.Slot
	survey  *survey
	filter  *txn.Filter
	epoch   epoch
}

// newOpening finds what is wrong without a server.
func newOpening(source *Source, recorder *capture.Recorder) (o *opening, err error) {
	o = &opening{source: source, recorder: recorder, settings: recorder.Settings()}
	settings := &o.settings
	setup.Name(settings, recorder.Capture.Name)
	if settings.Slot == "" || settings.Publication == "" {
		return nil, fault.New(fault.Usage, "a new capture needs --slot and --publication, or --setup: there is no capture %s", recorder.Capture.Path).
			Hint("cdc listen --dsn postgres://USER@HOST/DATABASE --slot SLOT --publication PUBLICATION").
			Hint("to have them made: %s --dsn postgres://USER@HOST/DATABASE --setup", recorder.Capture.Command("listen"))
	}
	if o.allow, err = txn.SettleFlags(recorder, settings); err != nil {
		return nil, err
	}
	if err := fault.Join(recorder.CheckBinding(*settings), pg.CheckSlotName(settings.Slot)); err != nil {
		return nil, err
	}
	o.dsn, err = sqldb.ParseDSN(recorder.DSN())
	return o, err
}

func (o *opening) open(ctx context.Context, session *pg.Session) (_ *follower, _ *rounds, err error) {
	// Until the first look is taken in, every table is described twice: as stored, and as it is now.
	// With thousands of tables that is the run's peak, which the collector would otherwise double.
	defer debug.SetGCPercent(debug.SetGCPercent(20))

	o.session = session
	if o.server, o.slot, err = session.ReadState(ctx, o.settings.Slot); err != nil {
		return nil, nil, err
	}
	binding := capture.Binding{Source: o.server.Identity(), Driver: string(o.dsn.Driver), DSN: o.dsn.Redacted(), HadPassword: o.dsn.HasPassword(), OnStandby: o.onStandby()}
	if err := o.recorder.CheckSource(binding); err != nil {
		return nil, nil, err
	}
	if err := o.checkStandby(); err != nil {
		return nil, nil, err
	}
	if err := o.setUp(ctx); err != nil {
		return nil, nil, err
	}
	if o.epoch, err = loadEpoch(o.recorder, o.settings, o.server, o.slot); err != nil {
		return nil, nil, err
	}
	if err := o.validate(ctx); err != nil {
		return nil, nil, err
	}
	if err := o.epoch.skipNoGap(ctx, o.recorder, session, o.server, o.slot); err != nil {
		return nil, nil, err
	}
	o.forgetTimeline()
	o.dropLateSnapshot()
	if err := o.bind(ctx, binding); err != nil {
		return nil, nil, err
	}
	follower, rounds := o.assemble()
	if err := o.begin(ctx, follower); err != nil {
		return nil, nil, err
	}
	return follower, rounds, o.setOnceGoal(ctx, follower.slot)
}

// setUp does what --setup asks before the first look: it makes the publication and the slot, or brings the publication up to date.
func (o *opening) setUp(ctx context.Context) (err error) {
	if !o.settings.Setup && !o.settings.MadeSlot && !o.settings.MadePublication {
		return nil
	}
	if o.recorder.Capture.Config.Bound {
		_, err = o.source.keeper.Maintain(ctx, o.recorder, o.session.Conn)
	} else {
		err = o.source.keeper.Make(ctx, o.recorder, o.session, o.dsn, &o.settings)
	}
	if err == nil {
		o.server, o.slot, err = o.session.ReadState(ctx, o.settings.Slot)
	}
	return err
}

func (o *opening) dropLateSnapshot() {
	if o.settings.Snapshot && !o.recorder.Capture.Config.Settings.Snapshot && !o.epoch.copies() && !o.settings.Mirror {
		o.settings.Snapshot = false
		command := o.recorder.Capture.Command
		o.source.warnings.Once("--snapshot copies nothing: it is for a new capture",
			fmt.Sprintf("to copy the tables now: %s, or %s --resync", command("snapshot"), command("reset")))
	}
}

func (o *opening) bind(ctx context.Context, binding capture.Binding) error {
	wasBound := o.recorder.Capture.Config.Bound
	if err := o.recorder.Bind(binding, o.settings); err != nil || wasBound {
		return err
	}
	// Now that the capture records what --setup made, the user is told of it, and of the tables that were left out.
	_, err := o.source.keeper.Maintain(ctx, o.recorder, o.session.Conn)
	return err
}

// assemble makes the parts that record, once the capture is bound.
func (o *opening) assemble() (*follower, *rounds) {
	source, state, mark := o.source, o.epoch.state, &o.epoch.anchor.Mark
	source.confirmed, source.idleSlotTimeout = uint64(o.slot.ConfirmedLSN), o.server.IdleSlotTimeout
	reportSlot(o.recorder.Runner, o.slot, source.confirmed)

	writer := txn.NewWriter(o.recorder, state, o.allow, func() []byte { return mark.Bytes() })
	tables := txn.NewTables(writer, o.filter, &source.warnings)
	watch := txn.NewWatch(writer, o.filter, &source.warnings)
	slot := &slotKeeper{
		session: o.session, recorder: o.recorder, state: state, confirmed: &source.confirmed,
		server: o.server, slot: o.slot, paceMark: uint64(o.server.FlushLSN), figuresDue: time.Now().Add(checkInterval),
	}
	lookout := &lookout{
		session: o.session, slot: slot, surveyor: &source.surveyor, keeper: &source.keeper, state: state, filter: o.filter, watch: watch, views: map[uint32]viewed{},
		reviewer: &reviewer{capture: o.recorder.Capture, state: state, tables: tables, watch: watch, allow: o.allow, warnings: &source.warnings, asPlugin: o.recorder.Runner.Plugin() != nil},
	}
	describer := &describer{
		catalog: pgoutput.NewCatalog(o.session), lookout: lookout, state: state, filter: o.filter, tables: tables, watch: watch,
		warnings: &source.warnings, probes: map[uint32]*typeProbe{},
	}
	follower := &follower{
		source: source, recorder: o.recorder, session: o.session, state: state, mark: mark, writer: writer, watch: watch,
		slot: slot, lookout: lookout, describer: describer,
		inbox: &inbox{recorder: o.recorder, state: state, writer: writer, watch: watch, slot: slot, lookout: lookout},
	}
	return follower, &rounds{follower: follower, tables: tables, filter: o.filter, allow: o.allow, patience: firstPatience}
}

// begin takes in the first look, and stores it. An epoch with a new copy has its first commit only when the snapshot is taken.
func (o *opening) begin(ctx context.Context, f *follower) error {
	state, opens := o.epoch.state, o.epoch.start != resuming
	if o.epoch.copies() && state.Copies == nil {
		state.Copies = []*txn.Copy{}
	}
	if o.settings.Mirror && !state.Mirror {
		f.watch.BecomeMirror()
	}
	if err := f.lookout.begin(ctx, o.survey, opens); err != nil {
		return err
	}
	f.watch.ReportStale()
	if !o.source.wasReady {
		o.greet()
	}
	switch o.epoch.start {
	case atSnapshot:
		return nil
	case atJournal:
		o.epoch.resumeCopies()
	}
	f.writer.Advance(o.epoch.anchor.Position)
	return f.writer.Commit()
}

// setOnceGoal fixes where --once ends, which is after the first look. With asynchronous commit, the server may take a moment to flush what has committed.
func (o *opening) setOnceGoal(ctx context.Context, slot *slotKeeper) (err error) {
	if !o.recorder.Once || o.source.onceGoal != 0 {
		return nil
	}
	server, written := slot.server, slot.server.InsertLSN
	for start := time.Now(); server.SynchronousCommit == "off" && server.FlushLSN < written && time.Since(start) < flushLimit; {
		time.Sleep(10 * time.Millisecond)
		if server, _, err = o.session.ReadState(ctx, o.settings.Slot); err != nil {
			return err
		}
	}
	o.source.onceGoal = uint64(server.FlushLSN)
	return nil
}
