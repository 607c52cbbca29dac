package destination

import (
	"context"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"cdc/internal/console"
	"cdc/internal/fault"
)

// Retry repeats an attempt to store a batch for as long as it fails with a transient fault,
// and gives up when patience has passed since the first failure.
func Retry(ctx context.Context, patience time.Duration, attempt func() error) error {
	err := attempt()
	if !fault.IsTransient(err) {
		return err
	}
	pauses := backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, Multiplier: 2, MaxInterval: 2 * time.Second}
	if patience > 0 && ctx.Err() == nil {
		console.Warn(fmt.Sprintf("%v; trying again for %s", err, patience))
	}
	for deadline := time.Now().Add(patience); fault.IsTransient(err); err = attempt() {
		if !time.Now().Before(deadline) {
			return fault.New(fault.Destination, "%w", err).Hint("the batch stays pending; to wait longer for the destination, raise --retry-for")
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}
