package run

import (
	"context"
	"sync"
	"time"

	"cdc/internal/console"
)

const (
	// diskCheckInterval is short enough that a capture at full speed cannot use up the reserve in between.
	diskCheckInterval = 100 * time.Millisecond
	expiryInterval    = 5 * time.Second
)

// startExpiring removes retained changes as they grow old or the disk fills, until the function returned is called.
// An acknowledgement does the same, but none comes while the source is idle or a consumer is stuck.
func (s *session) startExpiring() (stop func()) {
	if !s.runner.Settings().Retains() {
		return func() {
			if s.runner.Exists() && s.runner.Given("retain") {
				s.expire() // it has just been turned off
			}
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var expirer sync.WaitGroup
	expirer.Go(func() {
		var expiredAt time.Time
		for more := true; more; {
			// Until the source is ready, the capture may not have this run's --retain yet.
			if more = sleep(ctx, diskCheckInterval); !isClosed(s.ready) {
				continue
			}
			if expiredAt.IsZero() {
				s.warnOfNoConsumer()
			}
			shortfall, _ := s.runner.Shortfall() // the trim meets the error too
			if shortfall > 0 {
				s.warnOfGivingWay()
			}
			if shortfall > 0 || !more || time.Since(expiredAt) > expiryInterval {
				s.expire()
				expiredAt = time.Now()
			}
		}
	})
	return func() {
		cancel()
		expirer.Wait()
	}
}

func (s *session) expire() {
	if err := s.runner.Journal.Trim(); err != nil {
		s.warnings.Once("old changes could not be removed from the journal: " + err.Error())
	}
}

func (s *session) warnOfGivingWay() {
	s.warnings.Once("the journal's disk is nearly full, so it keeps less than --retain asks; the oldest acknowledged changes go first", "free some space in "+s.runner.Path)
}

func (s *session) warnOfNoConsumer() {
	if consumers, err := s.runner.Journal.Consumers(); err == nil && len(consumers) == 0 && s.options.CaptureOnly {
		console.Warn("--retain keeps what is acknowledged, and this capture has no consumer to acknowledge anything: it will pause at --max-backlog",
			"to keep changes for cdc log alone: "+s.runner.Command(s.options.Request.Command)+" --auto-ack > /dev/null")
	}
}
