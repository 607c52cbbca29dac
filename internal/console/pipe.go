package console

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"cdc/internal/fault"
)

// ErrPipeClosed ends a command quietly.
var ErrPipeClosed = fault.New(fault.PipeClosed, "the reader closed the pipe")

// UntilPipeCloses returns a context that ends with ErrPipeClosed when the reader of standard output has gone,
// even while there is nothing to write.
func UntilPipeCloses(parent context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	go watchPipe(ctx, cancel)
	return ctx, cancel
}

func watchPipe(ctx context.Context, cancel context.CancelCauseFunc) {
	for stdoutIsPipe() {
		select {
		case <-ctx.Done():
			return
		case <-time.After(100 * time.Millisecond):
		}
		if PipeClosed() {
			cancel(ErrPipeClosed)
		}
	}
}

var stdoutIsPipe = sync.OnceValue(func() bool {
	info, err := os.Stdout.Stat()
	return err == nil && info.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0
})

// PipeClosed reports whether the reader of standard output has gone.
func PipeClosed() bool {
	watched := []unix.PollFd{{Fd: int32(unix.Stdout), Events: unix.POLLOUT}}
	_, err := unix.Poll(watched, 0)
	return stdoutIsPipe() && err == nil && watched[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
}

// StdoutClosed reports whether cdc was started without a standard output. Go's runtime hides that by opening
// /dev/null in its place, for reading and writing; a shell's > /dev/null is for writing only.
func StdoutClosed() bool {
	flags, flagsErr := unix.FcntlInt(uintptr(unix.Stdout), unix.F_GETFL, 0)
	stdout, stdoutErr := os.Stdout.Stat()
	null, nullErr := os.Stat(os.DevNull)
	return errors.Join(flagsErr, stdoutErr, nullErr) == nil && flags&unix.O_ACCMODE == unix.O_RDWR && os.SameFile(stdout, null)
}
