package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// consumer takes the batches that listen or poll print, and checks each against the ledger.
type consumer struct{ trial *trial }

func captureArgs(t *trial) []string {
	random := t.random(forSettings)
	args := "poll --table items --cursor changed --interval 50ms --page-size " + pick(random, "7", "1000")
	switch {
	case t.snapshot:
		args = "listen --snapshot"
	case t.listen:
		args = "listen"
	case t.reconcile:
		args += " --reconcile 1s"
	}
	switch {
	case t.listen && t.engine == dbtest.PostgreSQL:
		args += " --slot s --publication p --allow large-transactions,truncate --feedback " + pick(random, "ack", "journal")
	case t.listen:
		args += " --allow large-transactions,truncate"
	case t.engine.Driver() == "mysql":
		args += " --soft-delete gone --overlap 10s" // here only the overlap covers a slow transaction
	default:
		args += " --soft-delete gone --overlap 200ms"
	}
	return append(strings.Fields(args), "-c", "c", "--dsn", t.source.dsn, "--max-backlog", pick(random, "256KiB", "16MiB"))
}

func (c consumer) prepare() error {
	t := c.trial
	t.pipeline.capture = captureArgs(t)
	if !t.listen {
		return nil
	}
	// A binlog has no slot, so a capture has the changes since its first run.
	if t.engine != dbtest.PostgreSQL && !t.snapshot {
		if err := t.pipeline.runOnce(context.Background(), throughExec, []string{"--once"}); err != nil {
			return err
		}
	}
	return t.source.startCounts()
}

func (c consumer) start(ctx context.Context, group *errgroup.Group) {
	group.Go(func() error { return c.trial.pipeline.keepRunning(ctx) })
	group.Go(func() error { return c.trial.pipeline.keepAcknowledging(ctx) })
}

func (c consumer) progress() string { return fmt.Sprint(c.trial.ledger.size()) }

func (c consumer) summary() string { return fmt.Sprint(len(c.trial.ledger.events), " events") }

func (c consumer) close() {}

func (c consumer) faults() []fault {
	t := c.trial
	return []fault{
		{"kill the consumer", t.killConsumer},
		{"freeze the consumer", t.whileConsumerFrozen(hold)},
		{"kill ack", t.sendToAck(syscall.SIGKILL)},
		{"freeze ack", t.sendToAck(syscall.SIGSTOP)},
	}
}

func (c consumer) compare() error {
	t := c.trial
	flags := []string{"--once"}
	if t.reconcile {
		flags = append(flags, "--reconcile", "0s")
	}
	if err := runLast(func(ctx context.Context) error { return t.pipeline.runOnce(ctx, throughExec, flags) }); err != nil {
		return err
	}
	db, replica := t.source.db.Load(), &t.ledger.replica
	if t.spools() {
		if err := replica.Compare(db, "parts", "id", "version", "note"); err != nil {
			return err
		}
	}
	if t.listen {
		return errors.Join(
			replica.Compare(db, "items", "id", "version", "note", "doc"),
			replica.Compare(db, "commits", "id", "version"),
			replica.Compare(db, "bulk", "id", "version"))
	}
	// A soft delete arrives as a delete.
	if err := db.Run("DELETE FROM items WHERE gone"); err != nil {
		return err
	}
	return replica.Compare(db, "items", "id", "version", "note", "doc")
}

// runLast runs the --once that ends a trial. A run takes the end of its context for a stop, so a hang shows only there.
func runLast(run func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), cdctest.Patience)
	defer cancel()
	if err := run(ctx); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return errors.New("the last --once run hangs")
	}
	return nil
}
