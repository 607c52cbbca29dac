// Package apply keeps tables in a destination database equal to their source.
//
// # Invariants
//
//  1. A batch is one transaction, which also records in cdc_progress how far each table has come.
//  2. That transaction locks the progress before it reads it, so two processes never apply the same event.
//  3. An event is skipped only if the progress shows that the table already has it.
//  4. A receipt is printed only after a durable commit.
//
// So any failed attempt can be repeated, even one whose commit may have succeeded.
package apply

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"cdc/internal/batchline"
	"cdc/internal/console"
	"cdc/internal/fault"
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
}

// pace is how boldly an attempt writes. A batch that fails at one pace is rolled back and tried at the next.
type pace int

const (
	assumeNew pace = iota // inserted rows are taken to be new, which allows COPY
	inBulk
	oneByOne // in the source's order, so that a failure names its event
)

// applier outlives sessions: a failed attempt is rolled back by closing its session, which also forgets the catalog.
type applier struct {
	dsn     sqldb.DSN
	create  bool
	names   mapping
	session *session // nil until the next attempt connects

	hadRows map[name]bool // tables where a row that was taken to be new was not
	warned  map[string]bool
}

// Run applies the batches of input until it ends.
func Run(ctx context.Context, input io.Reader, receipts io.Writer, opts Options) error {
	if strings.TrimSpace(opts.To) == "" {
		return fault.New(fault.Usage, "--to is required").Hint("cdc apply --to file:copy.db --create").Hint("cdc apply --to postgres://writer@host/copy")
	}
	dsn, err := sqldb.ParseDSN(opts.Driver, opts.To)
	if err != nil {
		return err
	}
	names, err := parseMapping(opts.Map)
	if err != nil {
		return err
	}
	a := &applier{dsn: dsn, create: opts.Create, names: names, hadRows: map[name]bool{}, warned: map[string]bool{}}
	if a.session, err = a.connect(ctx); err != nil {
		return destinationFault(err)
	}
	defer a.disconnect()
	return batchline.Relay(ctx, input, receipts, opts.MaxLine, func(batch *batchline.Batch) error {
		return destinationFault(batchline.Retry(ctx, opts.RetryFor, func() error { return a.apply(ctx, batch.Events) }))
	})
}

func (a *applier) apply(ctx context.Context, events []batchline.Event) (err error) {
	for pace := assumeNew; pace <= oneByOne; pace++ {
		if a.session == nil {
			if a.session, err = a.connect(ctx); err != nil {
				return err
			}
		}
		if err = sqldb.Classify(a.session.apply(ctx, events, pace)); err == nil {
			return nil
		}
		a.disconnect()
		if fault.IsTransient(err) || ctx.Err() != nil {
			break
		}
		console.Debug(fmt.Sprintf("rolled back: %v", err))
	}
	return err
}

func (a *applier) disconnect() {
	if a.session != nil {
		a.session.close()
		a.session = nil
	}
}

func (a *applier) warnOnce(topic, message string, hints ...string) {
	if !a.warned[topic] {
		a.warned[topic] = true
		console.Warn(message, hints...)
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
