package run

import (
	"context"
	"errors"

	"cdc/internal/capture"
	"cdc/internal/deliver"
	"cdc/internal/fault"
)

// Read delivers from the journal alone, without capturing.
func Read(ctx context.Context, dir, name string, options deliver.Options) error {
	c, err := capture.Open(dir, name)
	if err != nil {
		return err
	}
	lock, err := c.LockConsumer(options.Consumer)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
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
	return c.Explain(failure(ctx, err))
}
