// Command cdc is change data capture as a Unix tool.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/urfave/cli/v2"

	"cdc/internal/console"
	"cdc/internal/fault"
)

func main() {
	// Go's runtime ends a crash with status 2, which means wrong usage here and keeps a supervisor from restarting cdc.
	debug.SetTraceback("crash")
	os.Exit(execute(os.Args))
}

// interrupted is the cause of the context that a signal ends.
type interrupted struct{ signal syscall.Signal }

func (i interrupted) Error() string { return "interrupted: " + i.signal.String() }

// execute runs one command. A command that a signal cuts short returns the context's error;
// one that was only following returns nil.
func execute(args []string) int {
	console.SetUp(false, false)
	ctx := untilSignal()
	app := newApp()
	err := app.RunContext(ctx, flagsFirst(app, args))

	if stop, ok := errors.AsType[interrupted](context.Cause(ctx)); ok && (errors.Is(err, context.Canceled) || errors.Is(err, stop)) {
		return 128 + int(stop.signal)
	}
	if _, ok := errors.AsType[cli.ExitCoder](err); ok && !errors.As(err, new(*fault.Error)) {
		err = fault.New(fault.Usage, "%w", err).Hint("cdc --help") // the library's own, as for help on an unknown command
	}
	status := fault.StatusOf(err)
	if status == fault.Failed && errors.Is(err, syscall.EPIPE) && isStdout(err) {
		status = fault.PipeClosed
	}
	if status != fault.PipeClosed {
		console.Error(err)
	}
	return int(status)
}

func isStdout(err error) bool {
	failed, ok := errors.AsType[*os.PathError](err)
	return ok && failed.Path == os.Stdout.Name()
}

func untilSignal() context.Context {
	// A write to a closed pipe then fails instead of killing cdc before it has confirmed the slot.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		received, _ := (<-signals).(syscall.Signal)
		signal.Stop(signals) // a second signal ends cdc at once
		cancel(interrupted{received})
	}()
	return ctx
}
