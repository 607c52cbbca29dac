// Command torture runs cdc under mixed writes and random faults, and checks its promises.
//
//	go run ./scripts/torture [-faults N] [-seed N] [-lakes] [SCENARIO...]
//
// A run is a series of trials, each with a new source and capture. A trial's seed fixes
// its settings, its writes and its faults, though not how they interleave.
//
// A file size limit stands in for a failing disk. To fill a real one too, name a small file system:
//
//	sudo unshare --mount sh -c 'mount -t tmpfs -o size=128m tmpfs /mnt && go run ./scripts/torture -disk /mnt'
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/go-sql-driver/mysql"
	"golang.org/x/sync/errgroup"

	"cdc/internal/dbtest"
)

const faultsPerTrial = 25

type options struct {
	seed         uint64
	faults, jobs int
	limit        time.Duration
	lakes        bool
	disk, binary string
	planted      *bug
	scenarios    []scenario
}

// scenario is a command on an engine.
type scenario struct {
	name   string
	engine dbtest.Engine
	// listen reads the engine's log, and otherwise the source is polled.
	listen bool
	// snapshot begins with filled tables.
	snapshot bool
	// sync keeps a copy through migrations, in a destination that the seed picks.
	sync bool
	// lake makes that destination Parquet files, which are read with what scripts/test --install fetches.
	lake bool
	// piped has listen | apply | ack keep the copy, in place of sync.
	piped bool
	// favoured is the name of a fault that is sure to come, as the second.
	favoured string
}

func scenarios() []scenario {
	all := []scenario{
		{name: "listen", engine: dbtest.PostgreSQL, listen: true},
		{name: "snapshot", engine: dbtest.PostgreSQL, listen: true, snapshot: true},
		{name: "pipe", engine: dbtest.PostgreSQL, listen: true, snapshot: true, sync: true, piped: true},
	}
	for _, engine := range dbtest.Engines() {
		all = append(all, scenario{name: "poll-" + string(engine), engine: engine})
	}
	for _, engine := range dbtest.Engines() {
		all = append(all, scenario{name: "sync-" + string(engine), engine: engine, listen: engine != dbtest.SQLite, snapshot: true, sync: true})
	}
	for _, engine := range dbtest.Engines() {
		all = append(all, scenario{name: "lake-" + string(engine), engine: engine, listen: engine != dbtest.SQLite, snapshot: true, sync: true, lake: true})
	}
	for _, engine := range dbtest.MySQLEngines() {
		all = append(all,
			scenario{name: "listen-" + string(engine), engine: engine, listen: true},
			scenario{name: "snapshot-" + string(engine), engine: engine, listen: true, snapshot: true})
	}
	return all
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("torture: ")
	var opts options
	flag.CommandLine = flag.NewFlagSet("torture", flag.ExitOnError) // without those that the test libraries add
	flag.Uint64Var(&opts.seed, "seed", rand.Uint64N(1e9), "the first trial's seed; each later trial has the next")
	flag.IntVar(&opts.faults, "faults", 1000, "inject this many faults")
	flag.DurationVar(&opts.limit, "time", 30*time.Minute, "inject no more after this long")
	flag.IntVar(&opts.jobs, "jobs", 3, "run this many trials at once; 1 with -disk")
	flag.BoolVar(&opts.lakes, "lakes", false, "add the lake scenarios, which need what scripts/test --install fetches")
	flag.StringVar(&opts.disk, "disk", "", "keep the captures in `DIR`, on a file system of at most 1 GiB, and fill it at times")
	flag.Func("plant", "build cdc with a `BUG`, and succeed only if it is caught: "+strings.Join(slices.Sorted(maps.Keys(bugs)), ", "), func(name string) error {
		if opts.planted = bugs[name]; opts.planted == nil {
			return errors.New("no such bug")
		}
		return nil
	})
	flag.Parse()
	_ = mysql.SetLogger(&mysql.NopLogger{}) // the writers lose their connections on purpose

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := opts.choose(flag.Args())
	if err == nil {
		err = torture(ctx, opts)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func (o *options) choose(names []string) error {
	all := scenarios()
	if o.planted != nil && len(names) == 0 {
		names = []string{o.planted.scenario}
	}
	for _, name := range names {
		i := slices.IndexFunc(all, func(s scenario) bool { return s.name == name })
		if i < 0 {
			return fmt.Errorf("no scenario is named %q; there are %v, and flags go first", name, all)
		}
		o.scenarios = append(o.scenarios, all[i])
	}
	if len(names) == 0 {
		o.scenarios = slices.DeleteFunc(all, func(s scenario) bool { return s.lake && !o.lakes })
	}
	return nil
}

func (s scenario) String() string { return s.name }

func torture(ctx context.Context, opts options) error {
	if opts.disk != "" {
		if err := checkSmall(opts.disk); err != nil {
			return err
		}
		opts.jobs = 1 // one trial's full disk would be another's too
	}
	dir, err := os.MkdirTemp("", "cdc-torture-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if opts.binary, err = build(dir, opts.planted); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, opts.limit)
	defer cancel()
	total := tally{faults: map[string]int{}}
	var caught atomic.Bool
	var trials errgroup.Group
	trials.SetLimit(max(1, opts.jobs))
	for i := 0; i*faultsPerTrial < opts.faults; i++ {
		trials.Go(func() error {
			if ctx.Err() != nil {
				return nil
			}
			t := newTrial(opts, opts.scenarios[i%len(opts.scenarios)], opts.seed+uint64(i))
			err := t.run(ctx, min(faultsPerTrial, opts.faults-i*faultsPerTrial))
			if opts.planted.caughtBy(err) {
				fmt.Printf("caught by %s seed %d, after %d faults: %v\n", t.name, t.seed, len(t.injected), err)
				caught.Store(true)
				cancel()
				return t.removeFiles()
			}
			total.add(t, err)
			return err
		})
	}
	err = trials.Wait()
	if caught.Load() {
		return nil
	}
	total.print()
	if opts.planted != nil {
		return errors.New("the planted bug was not caught")
	}
	if err != nil {
		return fmt.Errorf("%d of %d trials failed; the first: %w", total.failed, total.trials, err)
	}
	return nil
}

type tally struct {
	mu                                       sync.Mutex
	faults                                   map[string]int
	trials, failed, events, batches, replays int
}

func (s *tally) add(t *trial, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trials++
	s.events += len(t.ledger.events)
	s.batches += len(t.ledger.batches)
	s.replays += t.ledger.replays
	for _, name := range t.injected {
		s.faults[name]++
	}
	if err == nil {
		fmt.Printf("ok    %-16s seed %d: %d faults, %s\n", t.name, t.seed, len(t.injected), t.receiver.summary())
		return
	}
	s.failed++
	fmt.Printf("FAIL  %-16s seed %d: %v\n      after: %s\n      kept in %s\n      again: go run ./scripts/torture -faults %d -seed %d %s\n",
		t.name, t.seed, err, strings.Join(t.injected, ", "), t.dir, faultsPerTrial, t.seed, t.name)
}

func (s *tally) print() {
	faults := 0
	fmt.Println()
	for _, name := range slices.Sorted(maps.Keys(s.faults)) {
		fmt.Printf("%6d  %s\n", s.faults[name], name)
		faults += s.faults[name]
	}
	fmt.Printf("%6d  faults in %d trials: %d events in %d batches, %d replays compared, %d trials failed\n",
		faults, s.trials, s.events, s.batches, s.replays, s.failed)
}
