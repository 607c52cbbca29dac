package deliver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/mask"
	"cdc/internal/vfs"
)

const (
	statusDeadLetter = 65 // EX_DATAERR: the batch itself is at fault
	finishGrace      = 3 * time.Second
	killGrace        = 2 * time.Second
	orphanPatience   = 30 * time.Second
)

// command runs --exec for one batch at a time.
type command struct {
	capture *capture.Capture
	options Options
	printer *printer
	shell   []string
	lock    *os.File // the command inherits it, so the lock outlives a cdc that is killed
}

func newCommand(c *capture.Capture, options Options) (*command, error) {
	shell := []string{"bash", "-eo", "pipefail", "-c", options.Exec}
	if _, err := exec.LookPath("bash"); err != nil {
		shell = []string{"/bin/sh", "-ec", options.Exec}
	}
	if options.DeadLetter != "" {
		err := vfs.MkdirAll(vfs.Disk, filepath.Clean(options.DeadLetter))
		if err == nil {
			_, err = os.Stat(options.DeadLetter + "/.") // fails for a file
		}
		if err != nil {
			return nil, fault.New(fault.Usage, "--dead-letter: %w", err)
		}
	}
	printer, err := newPrinter(options)
	if err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(c.CommandLockPath(options.Consumer), os.O_RDONLY|os.O_CREATE, 0o600)
	return &command{c, options, printer, shell, lock}, err
}

func (c *command) idle(context.Context, bool) error { return nil }

func (c *command) close() error { return c.lock.Close() }

func (c *command) send(ctx context.Context, b *batch) error {
	if err := c.awaitOrphan(ctx); err != nil {
		return err
	}
	// Unlocking frees the lock from any daemon that the command left behind.
	defer func() { _ = syscall.Flock(int(c.lock.Fd()), syscall.LOCK_UN) }()

	if err := c.process(ctx, b, b.heading); err != nil {
		return err
	}
	return c.capture.Journal.Acknowledge(c.options.Consumer, b.cut.Number, b.joined)
}

// process returns nil once the command has taken b, or b is set aside. b is the batch named by whole, or a slice of it.
func (c *command) process(ctx context.Context, b *batch, whole codec.Heading) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.Multiplier, pauses.MaxInterval = 200*time.Millisecond, 2, 30*time.Second
	for retry := 0; ; retry++ {
		err := c.run(ctx, b)
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == statusDeadLetter && c.options.DeadLetter != "" {
			return c.setAside(ctx, b, whole)
		}
		switch _, isUnprintable := errors.AsType[unprintable](err); {
		case err == nil:
			return nil
		case isUnprintable:
			return fmt.Errorf("printing batch %s, which stays pending: %w", whole.BatchID, err)
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case console.PipeClosed(): // the command shares standard output, and has met the closed pipe first
			return console.ErrPipeClosed
		case retry == c.options.Retries:
			return fault.New(fault.Destination, "the command failed (%w) on batch %s, which stays pending; its receipt is %s", err, whole.BatchID, whole.Receipt).
				Hint("mend the command and run again, or skip the batch: cdc ack%s %s", c.ackFlags(b), whole.Receipt)
		}
		pause := pauses.NextBackOff()
		console.Warn(fmt.Sprintf("the command failed (%v) on batch %s; retry %d of %d in %s", err, b.heading.BatchID, retry+1, c.options.Retries, pause.Round(time.Millisecond)))
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

func (c *command) ackFlags(b *batch) string {
	if b.joined {
		return c.capture.DirFlag() + " --through"
	}
	return c.capture.DirFlag()
}

// awaitOrphan takes the lock, which a command of a killed run may still hold.
func (c *command) awaitOrphan(ctx context.Context) error {
	hint := "to find it: fuser -v " + console.ShellWord(c.lock.Name())
	for start, warned := time.Now(), false; ; warned = true {
		if err := syscall.Flock(int(c.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			return err
		}
		if c.options.Once && time.Since(start) > orphanPatience {
			return fault.New(fault.Busy, "the command of an earlier run on capture %s is still running", c.capture.Name).Hint("%s", hint)
		}
		if !warned {
			console.Warn("waiting for the command of an earlier run to end", hint)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// run returns nil only if the command exits 0 of its own accord.
func (c *command) run(ctx context.Context, b *batch) error {
	process := exec.Command(c.shell[0], c.shell[1:]...)
	process.Stdout, process.Stderr, process.ExtraFiles = os.Stdout, os.Stderr, inheritedAs9(c.lock)
	// In a mere group of its own, a command that prompts on the terminal would be stopped there for ever.
	process.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	// With the key, a consumer could test its guesses at a hashed value.
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, mask.KeyVariable+"=") })
	process.Env = append(inherited, "CDC_DIR="+filepath.Dir(c.capture.Path), "CDC_CAPTURE="+c.capture.Name,
		"CDC_BATCH_ID="+b.heading.BatchID, "CDC_RECEIPT="+b.heading.Receipt,
		"CDC_BATCH_TIME="+time.UnixMicro(b.cut.CutAt).UTC().Format(time.RFC3339))
	input, err := process.StdinPipe()
	if err != nil {
		return err
	}
	if err := process.Start(); err != nil {
		return err
	}
	fed, exited := make(chan error, 1), make(chan error, 1)
	go func() { fed <- c.feed(input, b, process.Process.Pid) }()
	go func() {
		err := process.Wait()
		exited <- cmp.Or(<-fed, err)
	}()

	var timeout, grace <-chan time.Time
	if c.options.ExecTimeout > 0 {
		timeout = time.After(c.options.ExecTimeout)
	}
	for interrupted := ctx.Done(); ; {
		select {
		case err := <-exited:
			return err
		case <-interrupted:
			if interrupted, grace = nil, time.After(finishGrace); errors.Is(context.Cause(ctx), console.ErrPipeClosed) {
				grace = time.After(lineGrace)
			}
		case <-grace:
			endGroup(process.Process.Pid, exited)
			return context.Cause(ctx)
		case <-timeout:
			endGroup(process.Process.Pid, exited)
			return fmt.Errorf("it ran for over %s", c.options.ExecTimeout)
		}
	}
}

// feed gives a command its batch. If the batch cannot be printed to its end, the command is killed before it sees the end of its input.
// A write fails only if the command has stopped reading, and its exit status says what that means.
func (c *command) feed(input io.WriteCloser, b *batch, leader int) error {
	defer func() { _ = input.Close() }()
	failure, failed := errors.AsType[unprintable](c.printer.print(input, b))
	if !failed {
		return nil
	}
	_ = syscall.Kill(-leader, syscall.SIGKILL) // fails only if the group is gone
	return failure
}

// inheritedAs9 keeps the file clear of descriptors 3 to 8, which scripts take for their own.
func inheritedAs9(file *os.File) []*os.File { return append(make([]*os.File, 9-3), file) }

// endGroup drops how the command exits, which means nothing once it has been told to end.
func endGroup(leader int, exited <-chan error) {
	_ = syscall.Kill(-leader, syscall.SIGTERM) // fails only if the group is gone
	select {
	case <-exited:
		_ = syscall.Kill(-leader, syscall.SIGKILL)
	case <-time.After(killGrace):
		_ = syscall.Kill(-leader, syscall.SIGKILL)
		<-exited
	}
}
