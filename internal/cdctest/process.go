package cdctest

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"cdc/internal/dbtest"
	"cdc/internal/dbtest/child"
)

// Process is a command in the background. Its standard output is a pipe that is
// read only on request, so a test that does not read plays a stalled consumer.
// Its process group is killed when the test ends.
type Process struct {
	t      testing.TB
	cmd    *exec.Cmd
	exited chan struct{}
	pipe   *os.File
	stdout *bufio.Reader
	stderr string // a file, since an orphan could keep a pipe open
}

// Start runs cdc in the background.
func (c *CDC) Start(args ...string) *Process {
	c.t.Helper()
	return c.StartCommand(c.Command(args...))
}

// StartShell runs a bash script in the background, with -e and pipefail.
func (c *CDC) StartShell(script string) *Process {
	c.t.Helper()
	return c.StartCommand(c.shell(script))
}

// StartCommand runs cmd in the background. It keeps a standard input or output that cmd already has.
func (c *CDC) StartCommand(cmd *exec.Cmd) *Process {
	c.t.Helper()
	stderr, err := os.CreateTemp(c.t.TempDir(), "stderr")
	dbtest.Must(c.t, err)
	defer stderr.Close()
	reader, writer, err := os.Pipe()
	dbtest.Must(c.t, err)
	defer writer.Close()
	if cmd.Stdout == nil {
		cmd.Stdout = writer
	}
	cmd.Stderr = stderr
	exited, err := child.Start(cmd)
	dbtest.Must(c.t, err)
	p := &Process{t: c.t, cmd: cmd, exited: exited, pipe: reader, stdout: bufio.NewReader(reader), stderr: stderr.Name()}
	c.t.Cleanup(func() {
		if p.Running() && c.t.Failed() {
			c.t.Logf("%q was still running; standard error:\n%s", cmd.Args[1:], p.Stderr())
		}
		p.Kill()
		_ = reader.Close()
	})
	return p
}

// Pid is the process's id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Line waits for the next line of standard output, and returns it without its newline.
func (p *Process) Line() string {
	p.t.Helper()
	dbtest.Must(p.t, p.pipe.SetReadDeadline(time.Now().Add(Patience)))
	line, err := p.stdout.ReadString('\n')
	if err != nil {
		p.t.Fatalf("reading a line from %q: %v\nstderr: %s", p.cmd.Args[1:], err, p.Stderr())
	}
	return strings.TrimSuffix(line, "\n")
}

// Batch waits for the next line and parses it as a batch.
func (p *Process) Batch() Batch {
	p.t.Helper()
	return parse[Batch](p.t, p.Line()+"\n")[0]
}

// Events reads batches until they have brought at least n events.
func (p *Process) Events(n int) (events []Event) {
	p.t.Helper()
	for len(events) < n {
		events = append(events, p.Batch().Events...)
	}
	return events
}

// Row waits for the next line and parses it in rows format.
func (p *Process) Row() Row {
	p.t.Helper()
	return parse[Row](p.t, p.Line()+"\n")[0]
}

// Stderr is all that the process has written to standard error so far.
func (p *Process) Stderr() string {
	p.t.Helper()
	text, err := os.ReadFile(p.stderr)
	dbtest.Must(p.t, err)
	return string(text)
}

// CloseStdout closes the reading end of the pipe, as `head` does.
func (p *Process) CloseStdout() {
	p.t.Helper()
	dbtest.Must(p.t, p.pipe.Close())
	p.stdout = nil
}

// Signal signals the process alone, not its children.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("signalling %q: %v\nstderr: %s", p.cmd.Args[1:], err, p.Stderr())
	}
}

// Kill is kill -9 of the process group. Wait still returns what was written before it.
func (p *Process) Kill() {
	if p.Running() {
		_ = syscall.Kill(-p.Pid(), syscall.SIGKILL)
	}
	<-p.exited
}

// Stop sends SIGTERM and waits.
func (p *Process) Stop() Result {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Wait reads the rest of standard output and waits for the process to exit.
func (p *Process) Wait() Result {
	p.t.Helper()
	var stdout strings.Builder
	if p.stdout != nil {
		dbtest.Must(p.t, p.pipe.SetReadDeadline(time.Now().Add(Patience)))
		if _, err := io.Copy(&stdout, p.stdout); err != nil {
			p.t.Fatalf("reading from %q: %v\nstderr: %s", p.cmd.Args[1:], err, p.Stderr())
		}
	}
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("%q did not exit within %v", p.cmd.Args[1:], Patience)
	}
	return Result{Status: ExitStatus(p.cmd.ProcessState), Stdout: stdout.String(), Stderr: p.Stderr(), t: p.t, args: p.cmd.Args[1:]}
}

// ExitStatus is the status that a shell would show.
func ExitStatus(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
