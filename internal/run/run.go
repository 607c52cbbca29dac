// Package run joins a source to delivery. It retries and pauses the source, ends a --once run,
// and decides which error the user gets.
package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/deliver"
	"cdc/internal/destination"
	"cdc/internal/fault"
)

// Options say what to capture and how to hand it out.
type Options struct {
	Request     capture.Request
	Delivery    deliver.Options
	CaptureOnly bool

	// Connect, if set, gives the destination of the batches. It is called with the capture locked, before the source is touched.
	Connect func(ctx context.Context, runner *capture.Runner) (destination.Destination, error)
}

// Confirmer is a source that must be told of acknowledgements, even between its attempts.
type Confirmer interface {
	Confirm(ctx context.Context, runner *capture.Runner) error
}

type session struct {
	options  Options
	runner   *capture.Runner
	source   capture.Source
	delivery *deliver.Delivery
	warnings console.Warnings

	writingFrom uint64 // where the destination stood when it last fell behind; for the reporter alone

	ready    chan struct{} // closed when delivery may begin
	setReady func()
}

// Capture runs listen or poll.
func Capture(ctx context.Context, options Options, source capture.Source) (err error) {
	options.Request.Plugin = options.Delivery.Plugin()
	runner, err := capture.Acquire(ctx, options.Request)
	if err != nil {
		return err
	}
	defer func() { err = fault.Join(runner.Explain(err), runner.Close()) }()
	if options.Connect != nil {
		if options.Delivery.Destination, err = options.Connect(ctx, runner); err != nil {
			return fault.Join(err, finish(runner, err))
		}
	}
	if !options.CaptureOnly {
		lock, err := lockConsumer(runner.Capture, options.Delivery)
		if err != nil {
			return fault.Join(err, finish(runner, nil))
		}
		defer func() { _ = lock.Close() }()
	}
	s := &session{options: options, runner: runner, source: source, delivery: deliver.New(runner.Capture, options.Delivery), ready: make(chan struct{})}
	s.setReady = sync.OnceFunc(func() { close(s.ready) })

	stopReporting, stopExpiring := s.startReporting(), s.startExpiring()
	sourceErr, deliveryErr := s.captureAndDeliver(ctx)
	stopExpiring()
	stopReporting()

	err = s.outcome(ctx, sourceErr, deliveryErr)
	// The lock goes first: an ack that still sees it has already stored its progress, which is read next.
	if err := finish(runner, err); err != nil {
		return err
	}
	if isClosed(s.ready) {
		if mayConfirm(sourceErr) {
			s.lastConfirmation(ctx, deliveryErr)
		}
		if !options.CaptureOnly && options.Connect == nil && fault.StatusOf(err) != fault.PipeClosed {
			s.delivery.Farewell()
		}
	}
	return err
}

func lockConsumer(c *capture.Capture, options deliver.Options) (io.Closer, error) {
	if err := c.CheckNotSyncs(options.Consumer); err != nil && options.Destination == nil {
		return nil, err
	}
	lock, err := c.LockConsumer(options.Consumer)
	if err == nil {
		_ = c.StoreReadFailure(options.Consumer, nil) // it is only for status
	}
	return lock, err
}

// captureAndDeliver ends when delivery does. A source's error does not cancel delivery: what is stored still goes out.
func (s *session) captureAndDeliver(ctx context.Context) (sourceErr, deliveryErr error) {
	sourceCtx, stopSource := context.WithCancel(ctx)
	defer stopSource()
	ended := make(chan struct{})
	var source sync.WaitGroup
	source.Go(func() {
		sourceErr = s.attempts(sourceCtx)
		// What a wrong set-up has in its journal is not printed: it may be another source's.
		if fault.StatusOf(sourceErr) != fault.Usage && s.runner.Exists() && sourceCtx.Err() == nil {
			s.setReady()
		}
		close(ended)
		for mayConfirm(sourceErr) && sleep(sourceCtx, confirmInterval) {
			s.confirm(sourceCtx)
		}
	})
	select {
	case <-s.ready:
	case <-ended:
	}
	if s.options.CaptureOnly || !isClosed(s.ready) {
		<-ended
	} else {
		deliveryErr = s.delivery.Run(ctx, ended)
	}
	stopSource()
	source.Wait()
	return sourceErr, deliveryErr
}

// outcome merges the errors of both sides. The first decides the exit status: lost continuity
// needs a person most, then a batch that is stuck.
func (s *session) outcome(ctx context.Context, sourceErr, deliveryErr error) error {
	interrupted := ctx.Err() != nil && (errors.Is(sourceErr, context.Canceled) || errors.Is(deliveryErr, context.Cause(ctx)))
	if errors.Is(sourceErr, deliver.ErrMoreWaiting) || errors.Is(deliveryErr, deliver.ErrMoreWaiting) {
		s.runner.Update(func(report *capture.Report) { report.CaughtUp = false })
		if s.options.Connect == nil { // else nobody acknowledges by hand
			warnMoreWaiting(s.runner.Capture)
		}
	}
	sourceErr, deliveryErr = failure(ctx, sourceErr), failure(ctx, deliveryErr)
	switch {
	case sourceErr == nil && deliveryErr == nil && interrupted && s.options.Delivery.Once:
		return context.Canceled
	case sourceErr != nil && fault.StatusOf(deliveryErr) == fault.PipeClosed:
		return sourceErr
	case fault.StatusOf(sourceErr) == fault.Continuity:
		return fault.Join(sourceErr, deliveryErr)
	}
	return fault.Join(deliveryErr, sourceErr)
}

// failure returns nil for the ways in which a run ends well.
func failure(ctx context.Context, err error) error {
	if errors.Is(err, context.Canceled) || errors.Is(err, deliver.ErrMoreWaiting) || ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
		return nil
	}
	return err
}

func warnMoreWaiting(c *capture.Capture) {
	console.Warn(fmt.Sprintf("more is waiting, but no acknowledgement came for %s", deliver.Patience),
		"acknowledge what was handed out with cdc ack"+c.DirFlag()+", and run again")
}

func finish(runner *capture.Runner, err error) error {
	runner.Update(func(report *capture.Report) {
		report.State, report.Task = capture.Stopped, nil
		if err != nil && !errors.Is(err, context.Canceled) && fault.StatusOf(err) != fault.PipeClosed {
			report.State, report.LastError = capture.Failed, err.Error()
		}
	})
	runner.StoreReport()
	return runner.Retire()
}

// sleep reports whether it slept to the end.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}
