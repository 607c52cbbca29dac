package run

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/deliver"
	"cdc/internal/fault"
	"cdc/journal"
)

const (
	onceRetryLimit  = 30 * time.Second
	quietRetries    = time.Second // a slot lingers for a moment after its last reader, which is no news
	confirmInterval = 500 * time.Millisecond
)

// attempts runs the source until it has caught up, fails for good, or ctx ends.
func (s *session) attempts(ctx context.Context) error {
	announce := sync.OnceFunc(func() { console.Info("capture " + s.runner.Name + " is ready") })
	var retry retrier
	for {
		before, started := s.head(), time.Now()
		recorder := s.runner.NewRecorder(s.options.Delivery.Once, func() { announce(); s.setReady() })
		err := s.source.Attempt(ctx, recorder)
		if closing := recorder.Close(); closing != nil && (err == nil || fault.IsTransient(err)) {
			err = closing
		}
		s.runner.Update(func(report *capture.Report) {
			report.CaughtUp, report.Task = err == nil && ctx.Err() == nil || report.CaughtUp && ctx.Err() != nil, nil
		})
		after := s.head()
		if after.End != before.End || after.Position != before.Position || !s.options.Delivery.Once && time.Since(started) > time.Minute {
			retry = retrier{}
		}
		switch {
		case ctx.Err() != nil && (err == nil || errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx)) || fault.IsTransient(err)):
			return context.Canceled
		case errors.Is(err, capture.ErrBacklogFull):
			retry, err = retrier{}, s.pause(ctx)
			s.runner.LimitBacklog(2 * min(s.runner.MaxBacklog(), math.MaxInt64/2))
		case isDiskFull(err):
			err = s.makeRoom(ctx, err, after.End != before.End)
		case fault.IsTransient(err):
			s.setState(capture.Reconnecting, err)
			if s.runner.Exists() && retry.failing() > quietRetries {
				s.setReady()
			}
			err = retry.wait(ctx, err, s.options.Delivery.Once)
		case err == nil:
			return nil
		}
		if err != nil {
			if failure(ctx, err) != nil {
				s.setState(capture.Failed, err)
			}
			return err
		}
	}
}

// head is only compared with itself, so an error, which the attempt meets too, may leave it zero.
func (s *session) head() journal.Head {
	head, _ := s.runner.Journal.Head()
	return head
}

func (s *session) setState(state capture.State, err error) {
	s.runner.Update(func(report *capture.Report) {
		if report.State = state; err != nil {
			report.LastError = err.Error()
		}
	})
	s.runner.StoreReport()
}

// retrier paces the attempts of one outage.
type retrier struct {
	since  time.Time
	pauses *backoff.ExponentialBackOff
	told   string
}

func (r *retrier) failing() time.Duration {
	if r.pauses == nil {
		r.since, r.pauses = time.Now(), backoff.NewExponentialBackOff()
		r.pauses.InitialInterval, r.pauses.Multiplier, r.pauses.MaxInterval = 25*time.Millisecond, 2, 3*time.Second
	}
	return time.Since(r.since)
}

func (r *retrier) wait(ctx context.Context, cause error, once bool) error {
	failing := r.failing()
	if once && failing >= onceRetryLimit {
		return fmt.Errorf("gave up after %s: %w", onceRetryLimit, cause)
	}
	if failing > quietRetries && cause.Error() != r.told {
		r.told = cause.Error()
		console.Warn(r.told+"; trying again", fault.HintsOf(cause)...)
	} else {
		console.Debug(cause.Error() + "; trying again")
	}
	pause := r.pauses.NextBackOff()
	if once {
		pause = min(pause, onceRetryLimit-failing)
	}
	if !sleep(ctx, pause) {
		return context.Canceled
	}
	return nil
}

// pause waits, with the source disconnected, for room in the backlog. It holds out a second for half of it,
// so that the source does not reconnect for every batch.
func (s *session) pause(ctx context.Context) error {
	s.setState(capture.Paused, nil)
	console.Debug("the backlog is full; capture is paused")
	limit := s.runner.MaxBacklog()
	var last journal.Point
	fullAt, movedAt, confirmedAt := time.Now(), time.Now(), time.Now()
	for {
		slowest, err := s.runner.Journal.Slowest()
		if err != nil {
			return err
		}
		backlog := s.head().End.Offset - s.runner.Journal.BacklogStart(slowest)
		if backlog >= limit {
			fullAt = time.Now()
		}
		if backlog <= limit/2 || time.Since(fullAt) > time.Second {
			return nil
		}
		if slowest.End != last || s.delivery.Busy() {
			last, movedAt = slowest.End, time.Now()
		}
		if s.options.Delivery.Once && time.Since(movedAt) > deliver.Patience {
			return deliver.ErrMoreWaiting
		}
		if time.Since(confirmedAt) > confirmInterval {
			s.confirm(ctx)
			confirmedAt = time.Now()
		}
		if !sleep(ctx, 10*time.Millisecond) {
			return context.Canceled
		}
	}
}

// mayConfirm reports whether the source may still be told of acknowledgements after it ended that way.
func mayConfirm(sourceErr error) bool {
	status := fault.StatusOf(sourceErr)
	return status != fault.Usage && status != fault.Continuity && !fault.IsTransient(sourceErr)
}

// confirm tells a disconnected source of acknowledgements. After a failure the next try, or the next run, does.
func (s *session) confirm(ctx context.Context) {
	if confirmer, ok := s.source.(Confirmer); ok && s.runner.Exists() {
		if err := confirmer.Confirm(ctx, s.runner); err != nil {
			console.Debug("confirming the slot: " + err.Error())
		}
	}
}

func (s *session) lastConfirmation(ctx context.Context, deliveryErr error) {
	confirmer, ok := s.source.(Confirmer)
	if !ok {
		return
	}
	if ctx.Err() != nil || fault.StatusOf(deliveryErr) == fault.PipeClosed {
		// The user is waiting, and the next run confirms what this one cannot.
		hurried, cancel := context.WithTimeout(context.WithoutCancel(ctx), 500*time.Millisecond)
		defer cancel()
		s.confirm(hurried)
	} else if err := confirmer.Confirm(ctx, s.runner); err != nil {
		console.Warn("the slot was not confirmed, which the next run will do: " + err.Error())
	}
	s.runner.StoreReport()
}
