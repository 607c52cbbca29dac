// Package apply keeps tables in a destination database equal to their source.
//
// # Invariants
//
//  1. Rows are written in the transaction that records in cdc_progress how far their table has come.
//  2. That transaction locks the progress before it reads it, so two processes never apply the same event.
//  3. An event is skipped only if the progress shows that the table already has it.
//  4. A batch counts as stored only after a durable commit.
//  5. A schema or copy event is recorded as what the table is to become, in its definition. The statements that
//     bring that about are worked out from the catalog each time, so a process that stops among them leaves the rest to the next.
//
// So any failed attempt can be repeated, even one whose commit may have succeeded.
//
// # The way of a batch
//
//	session.go   finds each event's table, and cuts the batch at its schema and copy events
//	books.go     the transaction, and what cdc_progress holds: each table's progress and definition
//	prepare.go   makes sure that a table has the columns, the key and the labels that its rows need
//	plan.go      turns new events into changes, and writer.go hands those to the engine in runs
//	load.go      streams a long run of new rows, planning each as the engine takes it
//	notices.go   follows schema and copy events, by way of rename.go, fresh_copy.go and settle.go
//
// What differs between databases is behind [engine.Engine], with a folder for each under internal.
package apply

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"cdc/codec"
	"cdc/internal/batchline"
	"cdc/internal/console"
	"cdc/internal/destination"
	"cdc/internal/fault"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// Options are the flags of cdc apply.
type Options struct {
	To       string
	Driver   string
	Create   bool
	Map      []string // FROM=TO
	MaxLine  int64
	RetryFor time.Duration

	// From is the source, if the caller can reach it. Settle then takes the values of its sequences.
	From sqldb.DSN
	// CopyAgain, if set, asks the source for a fresh copy of a table whose rows the destination has lost.
	CopyAgain func(table schema.Name) error
}

// pace is how boldly an attempt writes. A batch that fails at one pace is rolled back and tried at the next.
type pace int

const (
	assumeNew pace = iota // inserted rows are taken to be new, which allows COPY
	inBulk
	oneByOne // in the source's order, so that a failure names its event
)

// Destination is a database that stores batches.
// It outlives its sessions: a failed attempt is rolled back by closing its session, which also forgets the catalog.
type Destination struct {
	dsn      sqldb.DSN
	names    mapping
	opts     Options
	identity codec.Source
	session  *session // nil until the next attempt connects

	hadRows   map[name]bool // tables where a row that was taken to be new was not
	warnings  console.Warnings
	sequences sourceSequences
	joined    []destination.Event // room for storeTogether
}

// Run applies the batches of input until it ends.
func Run(ctx context.Context, input io.Reader, receipts io.Writer, opts Options) error {
	d, err := Open(ctx, opts)
	if err != nil {
		return err
	}
	defer d.Close()
	var described bool
	err = batchline.RelayAhead(ctx, input, receipts, opts.MaxLine, batchline.Stores{
		One: func(batch *destination.Batch) error {
			err := d.Store(ctx, batch)
			described = described || err == nil && d.session.metDescribed
			return err
		},
		Together: func(batches []*destination.Batch) bool {
			stored := d.storeTogether(ctx, batches)
			described = described || stored && d.session.metDescribed
			return stored
		},
	})
	if err != nil {
		return err
	}
	d.session.warnOfOpenCopies()
	if !described {
		return nil
	}
	return d.Settle(ctx)
}

// Open connects, and tries that once. It makes no table.
func Open(ctx context.Context, opts Options) (*Destination, error) {
	if strings.TrimSpace(opts.To) == "" {
		return nil, fault.New(fault.Usage, "--to is required").Hint("cdc apply --to file:copy.db --create").Hint("cdc apply --to postgres://writer@host/copy")
	}
	dsn, err := sqldb.ParseDSN(opts.Driver, opts.To)
	if err != nil {
		return nil, err
	}
	names, err := parseMapping(opts.Map)
	if err != nil {
		return nil, err
	}
	d := &Destination{dsn: dsn, names: names, opts: opts, hadRows: map[name]bool{}, sequences: sourceSequences{dsn: opts.From}}
	if err := d.connect(ctx); err != nil {
		return nil, destinationFault(err)
	}
	return d, nil
}

// Store applies a batch, and returns once it is durable.
func (d *Destination) Store(ctx context.Context, batch *destination.Batch) error {
	return destinationFault(destination.Retry(ctx, d.opts.RetryFor, func() error { return d.apply(ctx, batch) }))
}

// Settle sets the sequences of described tables, so that the copy can take over from its source.
func (d *Destination) Settle(ctx context.Context) error {
	return destinationFault(destination.Retry(ctx, d.opts.RetryFor, func() error {
		return d.attempt(ctx, func(s *session) error { return s.setSequences(ctx, &d.sequences) })
	}))
}

// IsSource reports whether the destination is that very database.
func (d *Destination) IsSource(source codec.Source) bool { return isSameDatabase(source, d.identity) }

// Close ends the connections.
func (d *Destination) Close() {
	d.disconnect()
	d.sequences.close()
}

func (d *Destination) apply(ctx context.Context, batch *destination.Batch) (err error) {
	for pace := assumeNew; pace <= oneByOne; pace++ {
		err = d.attempt(ctx, func(s *session) error { return s.apply(ctx, batch, pace) })
		if err == nil || fault.IsTransient(err) || errors.Is(err, destination.ErrBehind) || ctx.Err() != nil {
			break
		}
		console.Debug(fmt.Sprintf("rolled back: %v", err))
	}
	return err
}

func (d *Destination) attempt(ctx context.Context, work func(*session) error) error {
	if d.session == nil {
		if err := d.connect(ctx); err != nil {
			return err
		}
	}
	err := sqldb.Classify(work(d.session))
	if err != nil {
		d.disconnect()
	}
	return err
}

func (d *Destination) connect(ctx context.Context) error {
	pool, err := d.dsn.OpenDestination(ctx)
	if err != nil {
		return err
	}
	if d.session, err = newSession(ctx, pool, d.names, d.opts, d.hadRows, &d.warnings); err != nil {
		_ = pool.Close()
		return sqldb.Classify(err)
	}
	d.identity = d.session.db.identity
	return nil
}

func (d *Destination) disconnect() {
	if d.session != nil {
		d.session.close()
		d.session = nil
	}
}

// destinationFault gives the destination's exit status to an error that has none more telling.
func destinationFault(err error) error {
	if fault.StatusOf(err) != fault.Failed || errors.Is(err, context.Canceled) {
		return err
	}
	failed := fault.New(fault.Destination, "%w", err)
	failed.Hints = fault.HintsOf(err)
	return failed
}

// blame names the event that an error arose from, and keeps the error's status and hints.
func blame(event *destination.Event, err error) error {
	err = sqldb.Classify(err)
	if fault.IsTransient(err) || errors.Is(err, context.Canceled) {
		return err
	}
	blamed := fault.New(fault.StatusOf(err), "cannot apply %s: %w", event, err)
	blamed.Hints = fault.HintsOf(err)
	if blamed.Hints == nil {
		return blamed.Hint("the batch was rolled back and stays pending; mend the destination's table and run the same command again")
	}
	return blamed
}
