// Package mirror is cdc sync: it joins a capture with --mirror to a database or a lake, through the capture's journal.
//
// The source makes the events that keep a copy right, and package apply or export follows them. What is left here
// is to refuse every pairing of capture and destination whose result would be wrong although both did their work.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"cdc/codec"
	"cdc/internal/apply"
	"cdc/internal/buffer"
	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/deliver"
	"cdc/internal/destination"
	"cdc/internal/export"
	"cdc/internal/fault"
	"cdc/internal/run"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// A batch is one transaction of the destination, whose commit costs the same whatever it holds.
const (
	batchEvents = 20_000
	batchBytes  = 4 << 20
)

const heapLimit = 140 << 20

// Options are the flags of cdc sync.
type Options struct {
	Request  capture.Request // without the destination
	To       string          // may hold a password; empty for the capture's own
	ToDriver string
	Once     bool
	RetryFor time.Duration

	Lake     export.Options // without To and RetryFor
	LakeFlag string         // one of those flags that was given, which a database refuses
}

// Run keeps the copy until ctx ends or, with Once, until it has all that the source had at the start.
func Run(ctx context.Context, options Options, newSource func() capture.Source) error {
	buffer.LimitHeap(heapLimit)
	for {
		target := &target{options: options}
		err := target.run(ctx, newSource())
		if err != nil || !options.Once {
			return err
		}
		if !target.askedForTable { // else it may have done so after the source had ended
			return target.checkCaughtUp()
		}
	}
}

func (t *target) run(ctx context.Context, source capture.Source) error {
	options := t.options
	request, given := options.Request, options.Request.Given
	request.Consumers, request.Settings.Mirror = []string{capture.SyncConsumer}, true
	request.Given = func(flag string) bool {
		if flag == "to" || flag == "to-driver" {
			return options.To != ""
		}
		return flag == "mirror" || given(flag)
	}
	defer t.close()
	if options.To != "" && options.namesLake() {
		address, err := export.Address(options.To)
		if err != nil {
			return err
		}
		request.Settings.To, request.Settings.ToDriver = address, capture.LakeDriver
	} else if options.To != "" {
		to, err := sqldb.ParseDSN(options.ToDriver, options.To)
		if err != nil {
			return err
		}
		request.Settings.To, request.Settings.ToDriver, t.hadPassword = to.Redacted(), string(to.Driver), to.HasPassword()
	}
	return run.Capture(ctx, run.Options{
		Request:  request,
		Delivery: deliver.Options{Consumer: capture.SyncConsumer, Once: options.Once, BatchEvents: batchEvents, BatchBytes: batchBytes},
		Connect:  t.connect,
	}, source)
}

// target is the destination of one run.
type target struct {
	options       Options
	hadPassword   bool
	askedForTable bool

	copy interface {
		destination.Destination
		Close()
	} // nil until connect
	runner   *capture.Runner
	name     string // without its password
	resyncAt uint64
	resync   string // the command that copies everything again
}

func (t *target) connect(ctx context.Context, runner *capture.Runner) (destination.Destination, error) {
	settings := runner.Settings()
	if err := checkSettings(runner); err != nil {
		return nil, err
	}
	t.runner, t.name, t.resyncAt = runner, settings.To, runner.Config.ResyncAt
	t.resync = runner.Command("reset") + " --resync --discard-pending --yes"
	if settings.ToDriver == capture.LakeDriver {
		return t.connectLake(ctx, settings)
	}
	if t.options.LakeFlag != "" {
		return nil, fault.New(fault.Usage, "--%s is for a lake, and %s is a database", t.options.LakeFlag, t.name).Hint("a directory that does not exist yet needs a slash at its end: --to lake/")
	}
	return t.connectDatabase(ctx, runner, settings)
}

func (t *target) connectDatabase(ctx context.Context, runner *capture.Runner, settings capture.Settings) (destination.Destination, error) {
	from, err := sqldb.ParseDSN(runner.DSN())
	if err != nil {
		return nil, err
	}
	source, err := identifySource(ctx, runner.Config, from)
	if err != nil {
		return nil, err
	}
	database, err := apply.Open(ctx, apply.Options{
		To: cmp.Or(t.options.To, settings.To), Driver: settings.ToDriver, Map: settings.Map, Create: true, RetryFor: t.options.RetryFor, From: from,
		CopyAgain: func(table schema.Name) error {
			t.askedForTable = true
			_, err := runner.RequestResend(capture.Resend{Schema: table.Schema, Table: table.Name})
			return err
		},
	})
	if err != nil {
		return nil, err
	}
	t.copy = database
	if database.IsSource(source) {
		return nil, fault.New(fault.Usage, "the destination %s is the source, so each change would be written over itself and captured again", t.name).
			Hint("give --to another database")
	}
	if t.hadPassword && settings.To != runner.Config.Settings.To {
		console.Note("the password in --to is not kept", "for later runs, put it in "+capture.PasswordPlace(settings.ToDriver)+", or the whole DSN in CDC_TO")
	}
	return t, t.checkHistory(ctx, runner)
}

func checkSettings(runner *capture.Runner) error {
	stored, now := runner.Config.Settings, runner.Settings()
	copiesAll := !runner.Exists() || !runner.Config.Bound && runner.Config.Restart == capture.Resync
	switch {
	case runner.Exists() && stored.To == "":
		return fault.New(fault.Usage, "capture %s was made by cdc %s, and has not kept what a copy needs", runner.Name, runner.Config.Command).
			Hint("name a new capture with -c")
	case now.To == "":
		return fault.New(fault.Usage, "the first sync of capture %s needs --to", runner.Name).Hint("such as --to file:copy.db, or --to postgres://writer@host/copy")
	case !copiesAll && !slices.Equal(slices.Sorted(slices.Values(stored.Map)), slices.Sorted(slices.Values(now.Map))):
		return fault.New(fault.Usage, "capture %s has another --map, so a table would have its old rows under one name and its new ones under another", runner.Name).
			Hint("to copy everything again under the new names, first: %s --resync --discard-pending --yes", runner.Command("reset"))
	}
	return nil
}

// identifySource connects only for a capture that is not bound. One that is bound refuses any other source, and may start while its own is away.
func identifySource(ctx context.Context, config capture.Config, dsn sqldb.DSN) (codec.Source, error) {
	if config.Bound {
		return config.Source, nil
	}
	db, err := dsn.OpenSource(ctx)
	if err != nil {
		return codec.Source{}, err
	}
	defer func() { _ = db.Close() }()
	return db.Identity(ctx)
}

// checkHistory finds a copy that was removed, restored or exchanged, even if no change is waiting.
// It comes before the capture remembers a new --to, so a mistyped one is not kept.
func (t *target) checkHistory(ctx context.Context, runner *capture.Runner) error {
	if !runner.Exists() {
		return nil
	}
	progress, err := runner.AddConsumer(capture.SyncConsumer)
	if given := progress.End.Event; err == nil && given > t.resyncAt {
		return t.Store(ctx, &destination.Batch{CaptureID: runner.Name, Span: destination.Span{Capture: runner.Config.UID, From: given, To: given}})
	}
	return err
}

// checkCaughtUp fails a --once run that had to give up on a full backlog. For listen that is no failure, but here exit 0 vouches for the copy.
func (t *target) checkCaughtUp() error {
	var caughtUp bool
	t.runner.Update(func(report *capture.Report) { caughtUp = report.CaughtUp })
	if !caughtUp {
		return fault.New(fault.Failed, "the copy is behind: the backlog is full of events that another consumer has not acknowledged").
			Hint("to see which: %s", t.runner.Command("status")).
			Hint("to stop waiting for it: %s --drop-consumer NAME --yes", t.runner.Command("reset"))
	}
	console.Info("the copy in " + t.name + " has caught up")
	return nil
}

// Store implements destination.Destination.
func (t *target) Store(ctx context.Context, batch *destination.Batch) error {
	if batch.Span.From <= t.resyncAt {
		batch.Span.From = 0 // every table is copied after this, so what came before does not matter
	}
	err := t.copy.Store(ctx, batch)
	if errors.Is(err, destination.ErrBehind) {
		return fault.New(fault.Continuity, "the copy in %s lacks changes that the journal no longer has for it: it is another database, "+
			"it was removed or restored from a backup, or those changes were discarded", t.name).
			Hint("to copy every table into it again: %s", t.resync)
	}
	return err
}

// Settle implements destination.Settler.
func (t *target) Settle(ctx context.Context) error {
	if settler, settles := t.copy.(destination.Settler); settles {
		return settler.Settle(ctx)
	}
	return nil
}

func (t *target) close() {
	if t.copy != nil {
		t.copy.Close()
	}
}
