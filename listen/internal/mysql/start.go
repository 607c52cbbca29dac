package mysql

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/goccy/go-json"

	"cdc/internal/binlog"
	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
	"cdc/journal"
	"cdc/listen/internal/txn"
)

// start validates the source, opens its log and binds the capture.
func (s *source) start(ctx context.Context, recorder *capture.Recorder) (_ *attempt, err error) {
	settings, allow, err := checkFlags(recorder)
	if err != nil {
		return nil, err
	}
	dsn, err := sqldb.ParseDSN(recorder.DSN())
	if err != nil {
		return nil, err
	}
	db, err := dsn.OpenSource(ctx)
	if err != nil {
		return nil, err
	}
	e := &epoch{recorder: recorder, memory: &s.memory, mirror: settings.Mirror}
	closeAll := func() { e.close(); _ = db.Close() }
	defer func() {
		if err != nil {
			closeAll()
		}
	}()
	if e.server, err = binlog.ReadServer(ctx, db); err != nil {
		return nil, err
	}
	binding := capture.Binding{Driver: string(dsn.Driver), DSN: dsn.Redacted(), HadPassword: dsn.HasPassword()}
	if binding.Source, err = db.Identity(ctx); err != nil {
		return nil, err
	}
	if err := e.load(binding); err != nil {
		return nil, err
	}
	catalog, database := &catalogReader{db, e.server}, e.server.Fold(binding.Source.Database)
	matched, err := catalog.matchNames(ctx, database, settings, e.state.Names)
	if err != nil {
		return nil, err
	}
	filter := newFilter(database, matched, recorder.Capture.Command(commandOf(settings)))
	if err := checkServer(ctx, e.server, filter.databases); err != nil {
		return nil, err
	}
	if err := catalog.resolveMasks(ctx, recorder.Masks(), filter); err != nil {
		return nil, err
	}
	settings.Snapshot = s.checkSnapshot(recorder, settings)
	if err := e.open(ctx, settings.Snapshot, filter.databases); err != nil {
		return nil, err
	}
	if e.continuous {
		binding.Source.ID = recorder.Capture.Config.Source.ID // a replica that has taken over is the same source
	}
	restart := recorder.Restart()
	if err := recorder.Bind(binding, settings); err != nil {
		return nil, err
	}

	a, err := s.assemble(ctx, e, dsn, catalog, newTables(e.state, filter, allow, recorder, &s.warnings))
	if err != nil {
		return nil, err
	}
	a.close = func() { a.copier.close(); closeAll() }
	if restart == capture.First {
		greet(allow, settings)
	}
	return a, a.begin(ctx, e, matched)
}

func commandOf(settings capture.Settings) string {
	if settings.To != "" {
		return "sync"
	}
	return "listen"
}

func checkFlags(recorder *capture.Recorder) (settings capture.Settings, allow txn.Allow, err error) {
	settings = recorder.Settings()
	for _, flag := range []string{"slot", "publication", "feedback", "stream-only", "setup", "messages"} {
		if recorder.Given(flag) {
			return settings, allow, fault.New(fault.Usage, "--%s is for PostgreSQL: the binary log needs nothing made for it, and is told nothing", flag).
				Hint("leave it out, and name the capture with -c; cdc inspect --dsn DSN says whether the server is ready")
		}
	}
	if settings.Jobs > 1 {
		return settings, allow, fault.New(fault.Usage, "--jobs is for PostgreSQL, whose connections can share a snapshot").Hint("leave it out")
	}
	settings.Feedback = ""
	allowed := settings.Allow
	if settings.Mirror {
		allowed = []string{"all"}
	}
	allow, err = txn.ParseAllow(allowed, recorder.Capture.Command(commandOf(settings)))
	settings.Allow, settings.ExcludeColumns = allow.Names(), txn.MergeExclusions(recorder)
	return settings, allow, fault.Join(err, recorder.CheckBinding(settings))
}

func checkServer(ctx context.Context, server *binlog.Server, databases []string) error {
	problems, err := server.Problems(ctx, databases)
	faults := []error{err}
	for _, problem := range problems {
		faults = append(faults, problem.Err())
	}
	if len(problems) == 0 {
		return err
	}
	return fault.Join(faults...)
}

// checkSnapshot returns the setting to remember.
func (s *source) checkSnapshot(recorder *capture.Recorder, settings capture.Settings) bool {
	restart := recorder.Restart()
	if !settings.Snapshot || settings.Mirror || recorder.Capture.Config.Settings.Snapshot || restart == capture.First || restart == capture.Resync {
		return settings.Snapshot
	}
	s.warnings.Once("--snapshot copies nothing: it is for a new capture", "to copy the tables now: "+recorder.Capture.Command("snapshot"))
	return false
}

// greet tells a first run what to expect.
func greet(allow txn.Allow, settings capture.Settings) {
	if stops := allow.Lacking(); len(stops) > 0 {
		console.Note(fmt.Sprintf("capture will stop, with nothing lost, at: %s", strings.Join(stops, ", ")), "name those that your consumer handles with --allow")
	}
	if !settings.Snapshot && !settings.Mirror {
		console.Note("rows that exist already are not sent: they need --snapshot on a new capture")
	}
}

func (s *source) assemble(ctx context.Context, e *epoch, dsn sqldb.DSN, catalog *catalogReader, ts *tables) (*attempt, error) {
	writer := txn.NewWriter(e.recorder, e.shared, ts.allow, func() []byte { return e.save(ts) })
	everything, err := txn.NewFilter(txn.FilterOptions{}, e.shared, nil)
	if err != nil {
		return nil, err
	}
	a := &attempt{run: s, recorder: e.recorder, tables: ts}
	a.stream = &stream{server: e.server, reader: e.reader, writer: writer, report: a.reportProgress, changes: &changes{
		ctx: ctx, writer: writer, reader: e.reader, tables: ts, shapes: txn.NewTables(writer, everything, ts.warnings),
		router: router{tables: ts, catalog: catalog, unseen: map[schema.Name]bool{}},
	}}
	a.settler = &settler{tables: ts, catalog: catalog, stream: a.stream}
	a.copier = &copier{dsn: dsn, tables: ts, catalog: catalog, stream: a.stream, history: &s.history}
	a.requests = &requests{capture: e.recorder.Capture, tables: ts, settler: a.settler, copier: a.copier, stream: a.stream, questions: map[string]question{}}
	return a, nil
}

// reportProgress keeps quiet during the first look of an epoch. The capture is ready only once it knows the tables' shapes.
func (a *attempt) reportProgress() {
	if a.phase != "" {
		a.report()
	}
}

// begin makes the attempt's first commit, from which the capture has a position.
func (a *attempt) begin(ctx context.Context, e *epoch, matched names) (err error) {
	if a.atConnect, err = e.server.Position(ctx); err != nil {
		return err
	}
	// After a failover the goal may hold transactions that only the old server had.
	if goal := a.run.goal; a.recorder.Once && (goal == nil || !a.atConnect.Contains(*goal)) {
		a.run.goal = &a.atConnect
	}
	a.stream.writer.Advance(e.reader.Mark.Sequence())
	if err := a.tables.refilter(matched, e.mirror); err != nil {
		return err
	}
	for _, t := range e.state.Tables {
		if e.copiesAll {
			t.Met, t.Unsettled = nil, true
			a.tables.copyAgain(t, "the capture was reset")
		}
	}
	return a.stream.writer.Commit()
}

// save is called at each commit. It brings the stored state up to date, and returns the mark.
func (e *epoch) save(ts *tables) []byte {
	mark, fits := e.reader.Mark.Encode(e.state.Base)
	if !fits {
		e.state.Base, ts.unsaved = e.reader.Mark.Position.Clone(), true
		mark, _ = e.reader.Mark.Encode(e.state.Base)
	}
	if xa := &e.reader.XA; ts.unsaved || xa.Changed {
		e.state.XA.Prepared, xa.Changed, ts.unsaved = xa.Prepared, false, false
		e.shared.Engine, _ = json.Marshal(e.state) // it holds nothing that JSON cannot
		e.shared.Touch()
	}
	return mark
}

func isDamage(err error) bool { return errors.Is(err, journal.ErrDamaged) }
