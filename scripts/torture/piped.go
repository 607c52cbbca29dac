package main

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// pipedCopy is a copy that listen --mirror | apply | ack keeps, where batches pile up and share a transaction.
type pipedCopy struct {
	*syncedCopy
	listenArgs, applyArgs []string
	apply                 atomic.Pointer[process]
}

func (c *pipedCopy) prepare() error {
	if err := c.syncedCopy.prepare(); err != nil {
		return err
	}
	// In a smaller backlog, few batches would pile up.
	c.listenArgs = []string{"listen", "-c", "c", "--dsn", c.trial.source.dsn, "--mirror", "--setup", "--max-backlog", "16MiB"}
	c.applyArgs = []string{"apply", "--create", "--to", c.args[slices.Index(c.args, "--to")+1]}
	return nil
}

func (c *pipedCopy) start(ctx context.Context, group *errgroup.Group) {
	group.Go(func() (err error) {
		for random := c.trial.random(forRuns); ctx.Err() == nil && err == nil; {
			err = c.runPipe(ctx, strings.Fields(pick(random, "", "", "", "--once")+pick(random, "", " --batch-events 10", " --batch-events 200"))...)
		}
		return err
	})
	group.Go(func() error { return c.keepReading(ctx) })
	group.Go(func() error {
		c.migrator.run(ctx)
		return nil
	})
}

// runPipe runs the three commands until they end or ctx does, and checks their statuses.
func (c *pipedCopy) runPipe(ctx context.Context, flags ...string) error {
	p, outages := c.trial.pipeline, c.outages.Load()
	listen, batches, err := p.startPiped(exec.Command(c.trial.binary, slices.Concat(c.listenArgs, flags, c.trial.jobsFlag())...))
	if err != nil {
		return err
	}
	defer listen.kill()
	defer context.AfterFunc(ctx, listen.kill)()

	cmd := exec.Command(c.trial.binary, c.applyArgs...)
	cmd.Stdin = batches
	apply, receipts, err := p.startPiped(cmd)
	_ = batches.Close()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, apply.kill)()

	cmd = exec.Command(c.trial.binary, "ack")
	cmd.Stdin = receipts
	ack, err := p.start(cmd)
	_ = receipts.Close()
	if err != nil {
		return err
	}
	p.cdc.Store(listen)
	c.apply.Store(apply)

	<-listen.exited
	<-apply.exited
	if !apply.cmd.ProcessState.Success() || apply.excused(128+int(syscall.SIGTERM)) {
		listen.excuse(128 + int(syscall.SIGPIPE))
	}
	if !listen.cmd.ProcessState.Success() && strings.Contains(apply.stderr.String(), "cut short") {
		apply.excuse(5)
	}
	c.excuseOutage(apply, outages)
	return errors.Join(p.judge(apply), p.judge(listen), p.judge(ack))
}

func (c *pipedCopy) faults() []fault {
	killApply := fault{"kill apply", send(&c.apply, syscall.SIGKILL)}
	freezeApply := fault{"freeze apply", send(&c.apply, syscall.SIGSTOP)}
	shared := slices.DeleteFunc(c.syncedCopy.faults(), func(f fault) bool { return strings.HasPrefix(f.name, "verify") })
	return append(shared, killApply, killApply, freezeApply, freezeApply, fault{"terminate apply", send(&c.apply, syscall.SIGTERM)})
}

func (c *pipedCopy) compare() error {
	if err := runLast(func(ctx context.Context) error { return c.runPipe(ctx, "--once") }); err != nil {
		return err
	}
	return c.compareWithSource()
}
