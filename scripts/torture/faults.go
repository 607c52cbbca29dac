package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"

	"cdc/internal/dbtest"
)

// fault does harm, and returns when what it broke works again.
type fault struct {
	name   string
	inject func(context.Context, *rand.Rand) error
}

// holdMilliseconds is the longest that a fault lasts.
const holdMilliseconds = 400

func (t *trial) faults() []fault {
	p := t.pipeline
	killCDC := fault{"kill cdc", send(&p.cdc, syscall.SIGKILL)}
	faults := []fault{
		killCDC, killCDC, killCDC,
		{"terminate cdc", send(&p.cdc, syscall.SIGTERM)},
		{"freeze cdc", send(&p.cdc, syscall.SIGSTOP)},
		{"refuse cdc's writes", t.limitFileSize},
	}
	faults = append(faults, t.receiver.faults()...)
	if t.disk != "" {
		faults = append(faults, fault{"fill the disk", t.fillDisk}, fault{"fill the disk", t.fillDisk})
	}
	if t.engine == dbtest.SQLite {
		return append(faults, fault{"lock the database", t.lockSQLite})
	}
	restart := func(context.Context, *rand.Rand) error { return t.source.server.Restart() }
	faults = append(faults,
		fault{"cut the connection", t.cut},
		fault{"stall the connection", t.stall},
		fault{"crash the server", t.crash},
		fault{"restart the server, the consumer frozen", t.whileConsumerFrozen(restart)})
	if t.listen || t.engine == dbtest.PostgreSQL {
		faults = append(faults, fault{"fail over", func(context.Context, *rand.Rand) error { return t.source.failOver() }})
	}
	if t.hasFailoverSlots() {
		faults = append(faults, fault{slotFailover, t.failOverWithSlot})
	}
	if t.listen && t.engine != dbtest.PostgreSQL {
		faults = append(faults, fault{"rotate the log", func(context.Context, *rand.Rand) error { return t.source.db.Load().Run("FLUSH BINARY LOGS") }})
	}
	if t.favoured != "" && len(t.injected) == 1 {
		return slices.DeleteFunc(faults, func(f fault) bool { return f.name != t.favoured })
	}
	return faults
}

func hold(_ context.Context, random *rand.Rand) error {
	pause(random, holdMilliseconds)
	return nil
}

// send waits for a process to signal, so that every fault that is counted has struck.
func send(target *atomic.Pointer[process], signal syscall.Signal) func(context.Context, *rand.Rand) error {
	return func(ctx context.Context, random *rand.Rand) error {
		var victim *process
		if !await(ctx, func() bool { victim = target.Load(); return victim.signal(signal) }) {
			return errors.New("there is no process to signal")
		}
		if signal == syscall.SIGSTOP {
			pause(random, holdMilliseconds)
			victim.signal(syscall.SIGCONT)
		}
		return nil
	}
}

func (t *trial) sendToAck(signal syscall.Signal) func(context.Context, *rand.Rand) error {
	return func(ctx context.Context, random *rand.Rand) error {
		// An --exec run needs no ack, but acknowledging its batches as well does no harm.
		p := t.pipeline
		p.alwaysAck.Store(true)
		defer p.alwaysAck.Store(false)
		previous := p.ack.Load()
		await(ctx, func() bool { return p.ack.Load() != previous })
		pause(random, 15)
		return send(&p.ack, signal)(ctx, random)
	}
}

func (t *trial) killConsumer(ctx context.Context, _ *rand.Rand) error {
	doomed := filepath.Join(t.dir, "doomed")
	if err := os.WriteFile(doomed, nil, 0o600); err != nil {
		return err
	}
	await(ctx, func() bool {
		_, err := os.Stat(doomed)
		return err != nil || t.pipeline.cat.Load().signal(syscall.SIGKILL)
	})
	return os.RemoveAll(doomed)
}

func (t *trial) whileConsumerFrozen(meanwhile func(context.Context, *rand.Rand) error) func(context.Context, *rand.Rand) error {
	return func(ctx context.Context, random *rand.Rand) error {
		frozen, cat := filepath.Join(t.dir, "frozen"), t.pipeline.cat.Load()
		cat.signal(syscall.SIGSTOP)
		defer cat.signal(syscall.SIGCONT)
		return errors.Join(os.WriteFile(frozen, nil, 0o600), meanwhile(ctx, random), os.Remove(frozen))
	}
}

// limitFileSize makes the running cdc's writes fail, at once or part of the way through a file.
func (t *trial) limitFileSize(ctx context.Context, random *rand.Rand) error {
	prlimit, err := dbtest.SystemProgram("prlimit", "util-linux")
	if err != nil {
		return err
	}
	limit := func(cdc *process, bytes string) bool {
		return cdc.signal(0) && exec.Command(prlimit, "--pid", strconv.Itoa(cdc.cmd.Process.Pid), "--fsize="+bytes+":").Run() == nil
	}
	bytes := strconv.Itoa(random.IntN(1 << random.IntN(18)))
	var cdc *process
	limited := await(ctx, func() bool {
		if cdc = t.pipeline.cdc.Load(); cdc != nil {
			t.pipeline.excuseFailedWrite(cdc)
		}
		return limit(cdc, bytes)
	})
	if !limited {
		return errors.New("prlimit cannot limit cdc")
	}
	pause(random, holdMilliseconds)
	limit(cdc, "unlimited")
	return nil
}

// checkSmall keeps fillDisk away from a file system that holds anything else of weight.
func checkSmall(dir string) error {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(dir, &stat); err != nil {
		return fmt.Errorf("-disk %s: %w", dir, err)
	}
	if stat.Blocks*uint64(stat.Bsize) > 1<<30 {
		return fmt.Errorf("-disk %s: its file system is over 1 GiB, and would be filled", dir)
	}
	return nil
}

func (t *trial) fillDisk(_ context.Context, random *rand.Rand) error {
	t.pipeline.diskFaults.Add(1)
	defer t.pipeline.diskFaults.Add(1)
	filler, err := os.CreateTemp(t.disk, "filler-")
	if err != nil {
		return err
	}
	defer os.Remove(filler.Name())
	defer filler.Close()
	for block := make([]byte, 64<<10); err == nil; {
		_, err = filler.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		return err
	}
	pause(random, holdMilliseconds)
	return nil
}

func (t *trial) lockSQLite(_ context.Context, random *rand.Rand) error {
	// The count keeps the lock for a while, inside one statement.
	busy := fmt.Sprintf("WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < %d) SELECT count(*) FROM c", random.IntN(300_000))
	return t.source.db.Load().Run("BEGIN EXCLUSIVE", busy, "COMMIT")
}

func (t *trial) cut(context.Context, *rand.Rand) error {
	t.source.proxy.Cut()
	return nil
}

func (t *trial) stall(_ context.Context, random *rand.Rand) error {
	t.source.proxy.Stall()
	defer t.source.proxy.Resume()
	pause(random, holdMilliseconds)
	if random.IntN(2) == 0 {
		t.source.proxy.Cut()
	}
	return nil
}

func (t *trial) crash(context.Context, *rand.Rand) error {
	if err := t.source.server.Crash(); err != nil {
		return err
	}
	return t.source.server.Start()
}
