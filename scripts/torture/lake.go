package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"cdc/internal/dbtest"
)

// exportedLake is the Parquet files that cdc keeps, while the source is written to and migrated.
// The seed picks a directory or SeaweedFS, sync or listen | export | ack, and whether there is a Delta log.
type exportedLake struct {
	mirrored
	inBucket, piped, delta bool

	s3          *dbtest.S3 // nil for a directory, like proxy
	proxy       *dbtest.Proxy
	capture, to []string                     // the flags of each end
	seen        map[string][sha256.Size]byte // the files that a reader has met
	itemRows    itemCounts
}

// dir is the lake itself, or where a bucket is downloaded to.
func (l *exportedLake) dir() string { return filepath.Join(l.trial.dir, "lake") }

func (l *exportedLake) prepare() (err error) {
	t := l.trial
	l.to = []string{"--to", l.dir() + "/"}
	if l.inBucket {
		if l.s3, err = dbtest.StartS3(); err != nil {
			return err
		}
		if l.proxy, err = dbtest.StartProxy(l.s3.Addr()); err != nil {
			return err
		}
		l.to, t.pipeline.env = []string{"--to", "s3://" + dbtest.Bucket}, l.s3.Environ(l.proxy.Addr())
	}
	if l.delta {
		l.to = append(l.to, "--delta")
	}
	l.capture = []string{"-c", "c", "--dsn", t.source.dsn, "--max-backlog", pick(t.random(forSettings), "256KiB", "16MiB")}
	if t.engine == dbtest.PostgreSQL {
		l.capture = append(l.capture, "--setup")
	}
	return errors.Join(t.source.startCounts(), l.migrator.createTables())
}

func (l *exportedLake) start(ctx context.Context, group *errgroup.Group) {
	group.Go(func() error { return l.keepRunning(ctx) })
	group.Go(func() error {
		l.migrator.run(ctx)
		return nil
	})
}

// keepRunning gives each run other batches and other files, so that a replay is cut elsewhere.
func (l *exportedLake) keepRunning(ctx context.Context) error {
	random := l.trial.random(forRuns)
	for ctx.Err() == nil {
		reading := pick(random, "", "", "", "--once")
		if l.piped {
			reading += pick(random, "", " --batch-events 100", " --window 3")
		} else if !l.trial.listen {
			reading += " --reconcile 1s"
		}
		rolling := "--roll-idle 100ms " + pick(random, "--roll-every 300ms", "--roll-every 1s", "--roll-every 1s --roll-size 64KiB")
		if err := l.run(ctx, strings.Fields(reading), strings.Fields(rolling), random.IntN(3)); err != nil {
			return err
		}
	}
	return nil
}

// run has the lake written until cdc ends or ctx does. Of a pipe, the faults strike listen if target is zero, and otherwise export.
func (l *exportedLake) run(ctx context.Context, reading, rolling []string, target int) error {
	reading, writing := slices.Concat(l.capture, reading, l.trial.jobsFlag()), slices.Concat(l.to, rolling)
	if !l.piped {
		return l.runPipe(ctx, 0, slices.Concat([]string{"sync"}, reading, writing))
	}
	return l.runPipe(ctx, min(target, 1), append([]string{"listen", "--mirror"}, reading...), append([]string{"export"}, writing...), []string{"ack"})
}

// runPipe joins cdc commands as a shell does, and checks their statuses.
func (l *exportedLake) runPipe(ctx context.Context, target int, commands ...[]string) error {
	p := l.trial.pipeline
	var stages []*process
	var input io.ReadCloser
	for _, args := range commands {
		cmd := exec.Command(l.trial.binary, args...)
		cmd.Stdin = input
		stage, output, err := p.startPiped(cmd)
		if input != nil {
			_ = input.Close()
		}
		if err != nil {
			return err
		}
		defer stage.kill()
		defer context.AfterFunc(ctx, stage.kill)()
		stages, input = append(stages, stage), output
	}
	defer input.Close()
	p.cdc.Store(stages[target])
	p.ack.Store(stages[len(stages)-1])
	for _, stage := range stages {
		<-stage.exited
	}
	var failures []error
	for i, stage := range stages {
		if i > 0 && !stages[i-1].cmd.ProcessState.Success() {
			stage.excuse(5) // its last line may be cut short
		}
		if i+1 < len(stages) && !stages[i+1].cmd.ProcessState.Success() {
			stage.excuse(128 + int(syscall.SIGPIPE))
		}
		failures = append(failures, p.judge(stage))
	}
	return errors.Join(failures...)
}

var lastSeq = regexp.MustCompile(`"LastSeq":([1-9]\d*)`)

func (l *exportedLake) progress() string {
	time.Sleep(20 * time.Millisecond) // the caller asks again at once
	const name = "_cdc/state.json"
	var state []byte
	if l.inBucket {
		state, _ = l.s3.Read(name)
	} else {
		state, _ = os.ReadFile(filepath.Join(l.dir(), name))
	}
	return string(lastSeq.Find(state))
}

func (l *exportedLake) faults() []fault {
	faults := []fault{{"ask for a fresh copy", l.askForCopy}, {"rewrite the large table", l.migrator.rewriteItems}}
	if l.piped {
		faults = append(faults, fault{"kill ack", send(&l.trial.pipeline.ack, syscall.SIGKILL)})
	}
	if !l.inBucket {
		return append(faults, fault{"read the lake under writes", l.readUnderWrites})
	}
	return append(faults, fault{"stall and cut the store's connection", l.stallStore}, fault{"stall and cut the store's connection", l.stallStore})
}

func (l *exportedLake) stallStore(_ context.Context, random *rand.Rand) error {
	l.proxy.Stall()
	defer l.proxy.Resume()
	pause(random, holdMilliseconds)
	l.proxy.Cut()
	return nil
}

func (l *exportedLake) compare() error {
	reading := []string{"--once"}
	if !l.trial.listen {
		reading = append(reading, "--reconcile", "0s")
	}
	if err := runLast(func(ctx context.Context) error { return l.run(ctx, reading, []string{"--roll-idle", "100ms"}, 0) }); err != nil {
		return err
	}
	if l.inBucket {
		if err := l.s3.Download(l.dir()); err != nil {
			return err
		}
	}
	if err := errors.Join(l.checkFilesStay(), l.checkRows(), l.compareViews()); err != nil {
		return fmt.Errorf("%s: %w", l.summary(), err)
	}
	return nil
}

func (l *exportedLake) summary() string {
	summary := fmt.Sprintf("%d migrations, %d files", l.migrator.done, len(l.seen))
	if l.inBucket {
		summary += " in S3"
	}
	if l.piped {
		summary += ", through export"
	}
	if l.delta {
		summary += ", with Delta logs"
	}
	return summary
}

func (l *exportedLake) close() {
	if l.proxy != nil {
		l.proxy.Close()
	}
	if l.s3 != nil {
		l.s3.Close()
	}
}
