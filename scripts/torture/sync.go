package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"cdc/internal/cdctest/migration"
	"cdc/internal/dbtest"
)

// syncedCopy is the database that cdc sync keeps, while the source is written to and migrated.
type syncedCopy struct {
	mirrored
	engine dbtest.Engine
	db     *dbtest.Database
	server server // nil for SQLite, like proxy
	proxy  *dbtest.Proxy
	args   []string
	// outages is odd while the destination is away.
	outages atomic.Int64
}

func (c *syncedCopy) prepare() (err error) {
	t := c.trial
	if c.server, c.db, err = startDatabase(c.engine, filepath.Join(t.dir, "copy.sqlite"), false); err != nil {
		return err
	}
	to := c.db
	if c.server != nil {
		if c.proxy, err = dbtest.StartProxy(c.db.Addr); err != nil {
			return err
		}
		to = c.db.Via(c.proxy)
	}
	c.args = []string{"sync", "-c", "c", "--dsn", t.source.dsn, "--to", to.DSN(), "--max-backlog", pick(t.random(forSettings), "256KiB", "16MiB")}
	if t.engine == dbtest.PostgreSQL {
		c.args = append(c.args, "--setup")
	}
	return errors.Join(t.source.startCounts(), c.migrator.createTables())
}

func (c *syncedCopy) start(ctx context.Context, group *errgroup.Group) {
	group.Go(func() error { return c.keepRunning(ctx) })
	group.Go(func() error { return c.keepReading(ctx) })
	group.Go(func() error {
		c.migrator.run(ctx)
		return nil
	})
}

func (c *syncedCopy) keepRunning(ctx context.Context) error {
	random := c.trial.random(forRuns)
	for ctx.Err() == nil {
		if err := c.runSync(ctx, "1s", pick(random, nil, nil, nil, []string{"--once"})...); err != nil {
			return err
		}
	}
	return nil
}

// runSync runs cdc sync until it ends or ctx does, and checks its status.
func (c *syncedCopy) runSync(ctx context.Context, reconcile string, flags ...string) error {
	if !c.trial.listen {
		flags = append(flags, "--reconcile", reconcile)
	}
	flags = append(flags, c.trial.jobsFlag()...)
	p, outages := c.trial.pipeline, c.outages.Load()
	cdc, err := p.start(exec.Command(c.trial.binary, slices.Concat(c.args, flags)...))
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, cdc.kill)()
	p.cdc.Store(cdc)
	<-cdc.exited
	c.excuseOutage(cdc, outages)
	return p.judge(cdc)
}

// excuseOutage is for a process that has ended, given the count of outages at its start.
func (c *syncedCopy) excuseOutage(cdc *process, outages int64) {
	// Only the first connection is given up at once. A later one is tried again for longer than an outage lasts.
	if outages%2 == 1 || c.outages.Load() != outages && strings.Contains(cdc.stderr.String(), "connect") {
		cdc.excuse(7)
	}
}

// keepReading plays a user of the copy, who must never see a table shrink because it is being copied again.
func (c *syncedCopy) keepReading(ctx context.Context) error {
	var counts itemCounts
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		count, err := c.db.QueryValue("SELECT count(*) FROM items")
		if err != nil {
			continue // the destination is away, or the table is yet to be made
		}
		rows, _ := strconv.Atoi(count)
		if err := counts.note(rows); err != nil {
			return err
		}
	}
	return nil
}

// itemCounts follows how many rows a reader finds in the copy of items.
type itemCounts struct{ most int }

func (c *itemCounts) note(rows int) error {
	if c.most = max(c.most, rows); c.most > snapshotKeys/2*9/10 && rows < c.most/2 {
		return fmt.Errorf("a reader found %d rows in the copy of items, which had %d", rows, c.most)
	}
	return nil
}

func (c *syncedCopy) progress() string {
	time.Sleep(10 * time.Millisecond) // the caller asks again at once
	commits, _ := c.db.QueryValue("SELECT sum(version) FROM commits")
	return commits
}

func (c *syncedCopy) summary() string {
	return fmt.Sprintf("%d migrations, into %s", c.migrator.done, c.engine)
}

func (c *syncedCopy) close() {
	if c.proxy != nil {
		c.proxy.Close()
	}
	if c.db != nil {
		c.db.Close()
	}
	if c.server != nil {
		c.server.Close()
	}
}

func (c *syncedCopy) faults() []fault {
	faults := []fault{{"ask for a fresh copy", c.askForCopy}, {"rewrite the large table", c.migrator.rewriteItems}, {"verify under writes", c.verifyUnderWrites}}
	if c.server == nil {
		return faults
	}
	return append(faults,
		fault{"cut the destination's connection", c.outage(func() error { c.proxy.Cut(); return nil })},
		fault{"crash the destination", c.outage(func() error { return errors.Join(c.server.Crash(), c.server.Start()) })})
}

func (c *syncedCopy) outage(cause func() error) func(context.Context, *rand.Rand) error {
	return func(context.Context, *rand.Rand) error {
		c.outages.Add(1)
		defer c.outages.Add(1)
		return cause()
	}
}

func (c *syncedCopy) compare() error {
	if err := c.catchUpAndCompare(); err != nil {
		return err
	}
	return c.checkVerify()
}

func (c *syncedCopy) catchUpAndCompare() error {
	if err := runLast(func(ctx context.Context) error { return c.runSync(ctx, "0s", "--once") }); err != nil {
		return err
	}
	return c.compareWithSource()
}

func (c *syncedCopy) compareWithSource() error {
	if err := migration.CompareAll(c.trial.source.db.Load(), c.db, ""); err != nil {
		return fmt.Errorf("into %s: %w", c.engine, err)
	}
	return nil
}
