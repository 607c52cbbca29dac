package run

import (
	"context"
	"errors"
	"syscall"
	"time"

	"cdc/internal/deliver"
)

// crampedBacklog is the backlog's limit after the disk has filled. Without a low one, a source that is behind
// would fill the disk again before its first commit. It doubles each time that it is reached in good order.
const crampedBacklog = 256 << 10

func isDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// makeRoom follows an attempt that filled the disk. Retained changes go first. Then, the journal keeps its last segment
// even when all of it is acknowledged, and on a small disk that segment can take all the room there is.
// It returns cause when another attempt would get no further.
func (s *session) makeRoom(ctx context.Context, cause error, progressed bool) error {
	if !s.runner.Exists() {
		return cause
	}
	if freed, err := s.runner.Journal.GiveWay(); freed && err == nil && s.runner.Settings().Retains() {
		s.warnOfGivingWay()
		return nil
	}
	wasCramped := s.runner.MaxBacklog() <= crampedBacklog
	s.setReady()
	if !s.awaitAcknowledgements(ctx) {
		return cause
	}
	freed, err := s.runner.Journal.Reclaim()
	if err != nil || wasCramped && !freed && !progressed {
		return cause
	}
	s.warnings.Once("the journal's disk is full; capture goes on in the room that acknowledged events took", "free some space in "+s.runner.Path)
	s.runner.LimitBacklog(crampedBacklog)
	// A removed segment takes its room until the last reader has closed it, which an idle one soon does.
	if !sleep(ctx, 2*deliver.IdleRelease) {
		return context.Canceled
	}
	return nil
}

// awaitAcknowledgements reports whether the backlog emptied. It gives up when no consumer moves.
func (s *session) awaitAcknowledgements(ctx context.Context) bool {
	var acknowledged uint64
	for movedAt := time.Now(); time.Since(movedAt) < deliver.Patience && sleep(ctx, 10*time.Millisecond); {
		slowest, err := s.runner.Journal.Slowest()
		if err != nil || slowest.End.Event >= s.head().End.Event {
			return err == nil
		}
		if slowest.End.Event != acknowledged || s.delivery.Busy() {
			acknowledged, movedAt = slowest.End.Event, time.Now()
		}
	}
	return false
}
