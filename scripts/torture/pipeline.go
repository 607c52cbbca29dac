package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"cdc/internal/cdctest"
)

// delivery is how batches reach the ledger and get acknowledged.
type delivery int

const (
	throughPipe delivery = iota // cdc | cat, with cdc ack beside it
	throughExec                 // cdc --exec
)

// execConsumer obeys the files that the faults create. The dash marks a line as cut short,
// since a killed cdc may leave it half a batch.
const execConsumer = `while [ -e frozen ]; do sleep 0.02; done
if rm doomed 2>/dev/null; then echo consumer doomed >&2; kill -9 $$; fi
cat; echo -`

// pipeline keeps cdc, its consumer and ack running, as a supervisor would.
type pipeline struct {
	trial   *trial
	capture []string
	env     []string // beyond what every command gets

	cdc, cat, ack atomic.Pointer[process]
	// received is the last batch that came through a pipe, and so needs cdc ack.
	received atomic.Int64
	// alwaysAck has cdc ack also take the batches that --exec acknowledges.
	alwaysAck atomic.Bool
	// diskFaults is odd while the disk is full.
	diskFaults atomic.Int64
}

func (p *pipeline) keepRunning(ctx context.Context) error {
	random := p.trial.random(forRuns)
	for ctx.Err() == nil {
		sizes := pick(random, "", " --batch-events 10", " --linger 30ms", " --batch-bytes 16KiB")
		if random.IntN(5) == 0 {
			if err := p.runIntoFile(ctx, sizes); err != nil {
				return err
			}
			continue
		}
		flags := strings.Fields(pick(random, "", "", "", "--once", "--max-batches 20") + sizes)
		how := pick(random, throughPipe, throughPipe, throughExec)
		if how == throughPipe && random.IntN(4) == 0 {
			flags = append(flags, "--window", "3")
		}
		if err := p.runOnce(ctx, how, flags); err != nil {
			return err
		}
	}
	return nil
}

// runOnce runs cdc until it ends or ctx does, and checks its output and its status.
func (p *pipeline) runOnce(ctx context.Context, how delivery, flags []string) error {
	args := slices.Concat(p.capture, flags, p.trial.jobsFlag())
	if how == throughExec {
		args = append(args, "--exec", execConsumer)
	}
	reading := p.trial.ledger.beginRun()
	cdc, output, err := p.startPiped(exec.Command(p.trial.binary, args...))
	if err != nil {
		return err
	}
	defer cdc.kill()
	defer context.AfterFunc(ctx, cdc.kill)()
	var cat *process
	if how == throughPipe {
		cmd, pipe := exec.Command("cat"), output
		cmd.Stdin = pipe
		cat, output, err = p.startPiped(cmd)
		_ = pipe.Close()
		if err != nil {
			return err
		}
		defer cat.kill()
		p.cat.Store(cat)
	}
	defer output.Close()
	p.cdc.Store(cdc)
	if err := p.consume(output, how, reading); err != nil {
		return err
	}
	if cat != nil && cat.excused(128+int(syscall.SIGKILL)) {
		cdc.excuse(128 + int(syscall.SIGPIPE))
	}
	return p.judge(cdc)
}

func (p *pipeline) consume(output io.Reader, how delivery, r *reading) error {
	ledger, lines := p.trial.ledger, bufio.NewReader(output)
	for {
		line, err := lines.ReadString('\n')
		if err != nil {
			return nil // a consumer drops a last line that is cut short
		}
		if strings.HasSuffix(line, "-\n") {
			continue
		}
		previous := r.last
		if err := ledger.receive(r, line); err != nil {
			return err
		}
		if how == throughPipe {
			p.received.Store(int64(r.last))
			continue
		}
		// --exec acknowledges each batch before it starts on the next.
		ledger.offer(r.last)
		if r.last > previous {
			ledger.acknowledge(previous)
		}
	}
}

func (p *pipeline) keepAcknowledging(ctx context.Context) error {
	for ; ctx.Err() == nil; time.Sleep(30 * time.Millisecond) {
		last := int(p.received.Load())
		if p.alwaysAck.Load() {
			last = p.trial.ledger.size()
		}
		receipts := p.trial.ledger.offer(last)
		if len(receipts) == 0 {
			continue
		}
		cmd := exec.Command(p.trial.binary, "ack")
		cmd.Stdin = strings.NewReader(strings.Join(receipts, "\n") + "\n")
		ack, err := p.start(cmd)
		if err != nil {
			return err
		}
		p.ack.Store(ack)
		stop := context.AfterFunc(ctx, ack.kill)
		err = p.judge(ack)
		stop()
		if err != nil {
			return err
		}
		if ack.cmd.ProcessState.Success() {
			p.trial.ledger.acknowledge(last)
		}
	}
	return nil
}

// judge waits for a cdc process, and accepts only a status that some fault explains.
func (p *pipeline) judge(cdc *process) error {
	<-cdc.exited
	status, stderr := cdctest.ExitStatus(cdc.cmd.ProcessState), cdc.stderr.String()
	if status != 0 || stderr != "" || cdc.cmd.Args[1] != "ack" {
		p.trial.logf("pid %d %.200q: status %d\n%s", cdc.cmd.Process.Pid, cdc.cmd.Args[1:], status, stderr)
	}
	// ack must work on a full disk; the others may fail there.
	if now := p.diskFaults.Load(); cdc.cmd.Args[1] != "ack" && (now != cdc.diskFaults || now%2 == 1) {
		p.excuseFailedWrite(cdc)
	}
	// sync waits for its source only once the capture exists.
	_, unmade := os.Stat(filepath.Join(p.trial.captures, "c", "capture.json"))
	if unmade != nil && cdc.cmd.Args[1] == "sync" && strings.Contains(stderr, "connect") {
		cdc.excuse(1)
	}
	if strings.Contains(stderr, "consumer doomed") {
		cdc.excuse(7)
	}
	if status != 0 && !cdc.excused(status) || strings.Contains(stderr, "goroutine ") {
		return fmt.Errorf("cdc %s exited %d: %.1000s", cdc.cmd.Args[1], status, stderr)
	}
	return nil
}

// excuseFailedWrite allows for a journal that cannot be written, and under sync for a copy in a file.
func (p *pipeline) excuseFailedWrite(cdc *process) {
	cdc.excuse(1)
	if p.trial.sync {
		cdc.excuse(7)
	}
}

func (p *pipeline) start(cmd *exec.Cmd) (*process, error) {
	cmd.Dir = p.trial.dir
	cmd.Env = slices.Concat(cdctest.Environ(p.trial.binary, p.trial.dir), []string{"CDC_DIR=" + p.trial.captures}, p.env)
	return startProcess(cmd, p.diskFaults.Load())
}

func (p *pipeline) startPiped(cmd *exec.Cmd) (_ *process, output *os.File, err error) {
	output, input, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer input.Close()
	cmd.Stdout = input
	started, err := p.start(cmd)
	return started, output, err
}

// dumpStacks puts the goroutines of a cdc that seems stuck into the log.
func (p *pipeline) dumpStacks() {
	if cdc := p.cdc.Load(); cdc != nil && cdc.signal(syscall.SIGQUIT) {
		<-cdc.exited
	}
}
