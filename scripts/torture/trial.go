package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// trial is one source, one capture and a series of faults.
type trial struct {
	scenario
	seed         uint64
	binary, disk string
	// reconcile lets a poll's writers delete rows and change keys. It would also
	// mend a missed late row, so half the trials go without.
	reconcile bool

	dir      string // the working directory, with the log
	captures string
	log      *os.File
	source   *source
	ledger   *ledger
	pipeline *pipeline
	receiver receiver
	injected []string
	runs     atomic.Uint64
	calm     atomic.Bool // no migration and no long transaction begins meanwhile
}

// receiver is where a trial's changes end up: a consumer of batches, or a copy.
type receiver interface {
	// prepare runs before the first write.
	prepare() error
	// start runs cdc, and whatever else the receiver needs, until ctx ends.
	start(ctx context.Context, group *errgroup.Group)
	// progress changes whenever something arrives.
	progress() string
	faults() []fault
	// compare wants one undisturbed --once run to bring all that is missing.
	compare() error
	summary() string
	close()
}

func newTrial(opts options, s scenario, seed uint64) *trial {
	return &trial{
		scenario: s, seed: seed, binary: opts.binary, disk: opts.disk,
		reconcile: !s.listen && (s.sync || rand.New(rand.NewPCG(seed, 0)).IntN(2) == 0),
		ledger:    newLedger(s),
	}
}

// random gives each part of a trial a sequence of its own, so that their pace does not matter.
func (t *trial) random(part uint64) *rand.Rand { return rand.New(rand.NewPCG(t.seed, part)) }

const (
	forSettings = iota + 1
	forFaults
	forRuns
	forMigrations
	forWriters
)

// jobsFlag gives each run of a copy from PostgreSQL another number of jobs than the run that it resumes.
func (t *trial) jobsFlag() []string {
	if !t.snapshot || t.engine != dbtest.PostgreSQL {
		return nil
	}
	return []string{"--jobs", strconv.FormatUint(1+(t.seed+t.runs.Add(1))%4, 10)}
}

func (t *trial) logf(format string, args ...any) {
	fmt.Fprintf(t.log, "%s %s\n", time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

// run injects faults until there have been enough or ctx ends. A failed trial keeps its directory.
func (t *trial) run(ctx context.Context, faults int) (err error) {
	if t.dir, err = os.MkdirTemp("", "cdc-trial-"); err != nil {
		return err
	}
	if t.captures, err = os.MkdirTemp(cmp.Or(t.disk, t.dir), "captures-"); err != nil {
		return err
	}
	if t.log, err = os.OpenFile(filepath.Join(t.dir, "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600); err != nil {
		return err
	}
	defer t.log.Close()
	t.source = &source{}
	defer t.source.close()
	if err := t.source.start(t); err != nil {
		return err
	}
	t.pipeline = &pipeline{trial: t}
	t.receiver = consumer{t}
	if t.sync {
		t.receiver = newCopy(t)
	}
	defer t.receiver.close()
	if err := t.receiver.prepare(); err != nil {
		return err
	}

	if err = t.underFaults(ctx, faults); err == nil {
		err = t.receiver.compare()
	}
	if err != nil {
		t.logf("the server's log:\n%s", t.source.serverLog())
		return err
	}
	return t.removeFiles()
}

func (t *trial) removeFiles() error {
	return errors.Join(os.RemoveAll(t.captures), os.RemoveAll(t.dir))
}

func (t *trial) underFaults(limit context.Context, faults int) error {
	// The limit ends only the faults, so that a trial cut short is still checked.
	ctx, finish := context.WithCancel(context.Background())
	defer finish()
	group, ctx := errgroup.WithContext(ctx)
	for id := range writers {
		group.Go(func() error {
			(&writer{trial: t, id: id, random: t.random(forWriters + uint64(id))}).run(ctx)
			return nil
		})
	}
	for id := 0; id < longWriters && t.spools(); id++ {
		group.Go(func() error {
			(&longWriter{trial: t, id: id, random: t.random(forWriters + writers + uint64(id))}).run(ctx)
			return nil
		})
	}
	t.receiver.start(ctx, group)
	group.Go(func() error {
		random := t.random(forFaults)
		for len(t.injected) < faults && limit.Err() == nil && ctx.Err() == nil {
			if err := t.injectOne(ctx, random); err != nil {
				return err
			}
		}
		finish()
		return nil
	})
	return group.Wait()
}

func (t *trial) injectOne(ctx context.Context, random *rand.Rand) error {
	// Most faults wait for cdc to be at work again; the rest fall on its recovery.
	if random.IntN(3) > 0 {
		before := t.receiver.progress()
		if !await(ctx, func() bool { return t.receiver.progress() != before }) && ctx.Err() == nil {
			t.pipeline.dumpStacks()
			return fmt.Errorf("nothing has arrived for %v, though all is well again", cdctest.Patience)
		}
	}
	pause(random, 100)
	fault := pick(random, t.faults()...)
	t.logf("fault: %s", fault.name)
	t.injected = append(t.injected, fault.name)
	return fault.inject(ctx, rand.New(rand.NewPCG(random.Uint64(), 0)))
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func pause(random *rand.Rand, maxMilliseconds int) {
	time.Sleep(time.Duration(random.IntN(maxMilliseconds*1000)) * time.Microsecond)
}

// await reports whether condition came true before ctx or our patience ended.
func await(ctx context.Context, condition func() bool) bool {
	for deadline := time.Now().Add(cdctest.Patience); !condition(); time.Sleep(time.Millisecond) {
		if ctx.Err() != nil || time.Now().After(deadline) {
			return false
		}
	}
	return true
}
