package poll

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/scan"
	"cdc/internal/sqldb"
)

// newEnvironment resolves the settings against the source. It stores nothing.
func newEnvironment(ctx context.Context, session *scan.Session, of *capture.Capture, in *invocation, exists func() bool) (*environment, error) {
	engine := newEngine(session)
	env := &environment{session: session, engine: engine, finder: &finder{session: session, engine: engine}}
	env.advice = advisor{capture: of, in: in, dsn: session.DSN, exists: exists, hasSchemas: !engine.traits().isFile}
	if err := in.chooseForm(); err != nil {
		return nil, err
	}
	if err := env.finder.resolveNames(ctx, in); err != nil {
		return nil, err
	}
	env.rules = policyOf(in.settings)
	return env, engine.start(ctx, env.rules.many)
}

// newAttempt takes up what the last commit left.
func (s *source) newAttempt(ctx context.Context, session *scan.Session, recorder *capture.Recorder) (*attempt, error) {
	if err := recorder.CheckSource(bindingOf(session)); err != nil {
		return nil, err
	}
	config := recorder.Capture.Config
	in := &invocation{settings: recorder.Settings(), before: config.Settings, bound: config.Bound, given: recorder.Given}
	env, err := newEnvironment(ctx, session, recorder.Capture, in, recorder.Exists)
	if err != nil {
		return nil, err
	}
	env.rules.once, env.warnings = recorder.Once, &s.warnings
	stored, err := loadStore(recorder, in.settings, env.rules)
	if err != nil {
		return nil, err
	}
	if stored.ledger == nil {
		clear(s.memories)
	}
	if !env.rules.mirror { // a mirror's consumer needs all of a description, such as its sequences' names
		env.finder.stored = map[sqldb.Name]*state{}
		for _, one := range stored.states {
			env.finder.stored[one.name()] = one
		}
	}
	env.outbox = &outbox{recorder: recorder, store: stored}
	tables := &roster{
		env: env, in: in, chooser: chooser{in, session.DB.Driver, env.advice}, store: stored,
		memories: s.memories, options: s.options, checkBinding: recorder.CheckBinding,
	}
	a := &attempt{recorder: recorder, env: env, roster: tables, desk: newDesk(recorder.Capture, env, tables, s.keysServed)}
	env.outbox.confirm = func(sent *look) error { return confirmSent(ctx, env.finder, sent) }
	env.outbox.afterCommit = func() { recorder.Update(a.report) }
	return a, nil
}

func bindingOf(session *scan.Session) capture.Binding {
	dsn := session.DSN
	return capture.Binding{Source: session.Identity, Driver: string(dsn.Driver), DSN: dsn.Redacted(), HadPassword: dsn.HasPassword()}
}

// confirmSent refuses rows that may have been read after a migration, under the description from before it.
// A column's name may then stand for an excluded column, or hold a type that a mirror's consumer has not been told of.
func confirmSent(ctx context.Context, finder *finder, sent *look) error {
	err := finder.describeAgain(ctx, sent)
	if errors.Is(err, errAltered) {
		return fault.Transient("table %s was altered while it was read", sent.table.Name)
	}
	return err
}

// begin validates the settings, binds the capture, and brings every table's state in line with them.
func (a *attempt) begin(ctx context.Context) error {
	a.polledAt = time.Now()
	v, err := a.validate(ctx)
	if errors.Is(err, errAltered) {
		return fault.Transient("%w", err)
	}
	if err != nil {
		return err
	}
	from, err := a.readFrom(ctx, v)
	if err != nil {
		return err
	}
	if err := a.bind(); err != nil {
		return err
	}
	if err := a.roster.apply(v); err != nil {
		return err
	}
	if err := a.env.readChangeMark(ctx); err != nil {
		return err
	}
	if from != nil {
		if err := a.roster.followers[0].startFrom(ctx, *from); err != nil {
			return err
		}
	}
	return a.roster.commitOrders(ctx)
}

func (a *attempt) validate(ctx context.Context) (*review, error) {
	r, in := a.roster, a.roster.in
	found, err := a.env.finder.find(ctx, in.settings, r.store.names())
	if err != nil {
		return nil, err
	}
	if err := r.requireTheOnlyTable(found); err != nil {
		return nil, err
	}
	if err := a.keepBoundTable(found); err != nil {
		return nil, err
	}
	flagErr := fault.Join(r.chooser.checkChoices(found.looks), r.chooser.resolveExclusions(found.looks, r.options, r.store.header.Guarded != nil))
	if flagErr != nil {
		return nil, flagErr
	}
	v, err := r.review(ctx, found)
	if err != nil || a.recorder.Exists() {
		return v, err
	}
	return v, a.refuseFirstRun(v)
}

// keepBoundTable lets a capture of one table take others beside it, but not in its place.
func (a *attempt) keepBoundTable(found findings) error {
	in := a.roster.in
	isBound := func(one *look) bool { return one.table.Schema == in.before.Schema && one.table.Name == in.before.Table }
	if !a.env.rules.many || !in.bound || in.before.Table == "" || slices.ContainsFunc(found.looks, isBound) {
		return nil
	}
	return fault.New(fault.Usage, "capture %s is bound to --table %q, which is not among these tables", a.recorder.Capture.Name, in.before.Table).
		Hint("name it too, name another capture with -c, or let this one bind again: %s --accept-gap", a.env.advice.reset())
}

// refuseFirstRun makes no capture if a table that was named cannot be followed, or if none can.
func (a *attempt) refuseFirstRun(v *review) error {
	settings := a.roster.in.settings
	if len(v.entries) == 0 && settings.Schema != "" {
		return fault.New(fault.Usage, "schema %s has no table, or none that this user may see", settings.Schema).Hint("%s", a.env.advice.listTables())
	}
	var errs []error
	for _, e := range v.entries {
		if trouble := e.follower.health.trouble; fault.StatusOf(trouble) == fault.Usage {
			errs = append(errs, trouble)
		}
	}
	if settings.AllTables && len(errs) < len(v.entries) {
		return nil
	}
	return fault.Join(errs...)
}

func (a *attempt) bind() error {
	stored := a.env.outbox.store
	if a.env.rules.many {
		if err := a.recorder.Upgrade(); err != nil {
			return err
		}
	}
	if err := a.recorder.Bind(bindingOf(a.env.session), a.roster.in.settings); err != nil {
		return err
	}
	in := a.roster.in
	in.before, in.bound = in.settings, true
	// The only table gets its ledger when it first orders a copy.
	if stored.ledger == nil && (stored.many || len(stored.states) > 0) {
		return stored.newLedger()
	}
	return nil
}

func (a *attempt) close() {
	a.env.outbox.store.ledger.Close()
	console.Debug(fmt.Sprintf("read %d rows and delivered %d", a.env.session.RowsRead(), a.env.outbox.added))
}
