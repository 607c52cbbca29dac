package run

import (
	"context"
	"errors"
	"sync"

	"cdc/internal/capture"
	"cdc/internal/deliver"
	"cdc/internal/fault"
)

// Read delivers from the journal alone, without capturing. It calls acknowledged some time after each acknowledgement that it makes.
func Read(ctx context.Context, dir, name string, options deliver.Options, acknowledged func()) error {
	c, err := capture.Open(dir, name)
	if err != nil {
		return err
	}
	lock, err := lockConsumer(c, options)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	defer watchAcknowledgements(c, acknowledged)()
	ended := make(chan struct{})
	if options.Once {
		close(ended)
	}
	delivery := deliver.New(c, options)
	err = delivery.Run(ctx, ended)
	if errors.Is(err, deliver.ErrMoreWaiting) {
		warnMoreWaiting(c)
	}
	if fault.StatusOf(err) != fault.PipeClosed {
		delivery.Farewell()
	}
	if options.Once && err != nil && errors.Is(err, context.Cause(ctx)) {
		return context.Canceled
	}
	err = c.Explain(failure(ctx, err))
	if err != nil && fault.StatusOf(err) != fault.PipeClosed {
		_ = c.StoreReadFailure(options.Consumer, err) // it is only for status
	}
	return err
}

// watchAcknowledgements relies on this process being no writer, so that an acknowledgement is its only change to the journal.
func watchAcknowledgements(c *capture.Capture, acknowledged func()) (stop func()) {
	stopping := make(chan struct{})
	changed := c.Journal.Changed()
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for {
			select {
			case <-changed:
			case <-stopping:
			}
			if !isClosed(changed) {
				return
			}
			changed = c.Journal.Changed()
			acknowledged()
		}
	})
	return func() {
		close(stopping)
		watcher.Wait()
	}
}
