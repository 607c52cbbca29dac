package status

import (
	"math"
	"slices"
	"time"

	"cdc/internal/capture"
)

const (
	// paceWindow is how far back rates look: long enough to be steady, short enough to follow a change.
	paceWindow = 10 * time.Second
	// inFlight is how long an event may be pending at a consumer that is keeping up.
	inFlight = 2 * time.Second

	never = time.Duration(math.MaxInt64)
)

// history holds the recent readings of a watch, oldest first.
type history []reading

type reading struct {
	at      time.Time
	reports []*captureReport
}

// span is an earlier reading, and how long before the latest it was.
type span struct {
	reports []*captureReport
	seconds float64
}

// add takes in the latest reading, and returns the one to compare it with. The first has none.
func (h *history) add(at time.Time, reports []*captureReport) (earlier span) {
	for len(*h) > 1 && at.Sub((*h)[0].at) > paceWindow {
		*h = (*h)[1:]
	}
	if len(*h) > 0 {
		earlier = span{(*h)[0].reports, at.Sub((*h)[0].at).Seconds()}
	}
	*h = append(*h, reading{at, reports})
	return earlier
}

// pace is how one consumer is getting on. What is not known is nil.
type pace struct {
	stored, acknowledged *float64       // events a second
	left                 *time.Duration // until it has all that the source has
}

func (s span) paceOf(r *captureReport, consumer consumerReport, now time.Time) (p pace) {
	var consumerLeft *time.Duration
	before, was := s.find(r, consumer.Consumer)
	if before != nil {
		stored := float64(r.Capture.Events - before.Capture.Events)
		p.stored = new(stored / s.seconds)
		p.acknowledged = new(max(stored+float64(was.PendingEvents)-float64(consumer.PendingEvents), 0) / s.seconds)
		consumerLeft = new(s.timeToDrain(int64(was.PendingEvents), int64(consumer.PendingEvents)))
	}
	if oldest := consumer.OldestPendingAt; oldest == nil || now.Sub(*oldest) < inFlight {
		consumerLeft = new(time.Duration(0))
	}
	// Both ends work at once, so the slower decides. A consumer that is behind has a figure even if the source has none.
	switch sourceLeft := s.sourceLeft(before, r); {
	case consumerLeft != nil && sourceLeft != nil:
		p.left = new(max(*consumerLeft, *sourceLeft))
	case consumerLeft != nil && *consumerLeft > 0:
		p.left = consumerLeft
	}
	return p
}

// find returns nil unless the earlier reading has this very capture and consumer.
func (s span) find(r *captureReport, consumer string) (*captureReport, consumerReport) {
	for _, before := range s.reports {
		if before.CaptureID != r.CaptureID || before.unreadable != nil || before.config.UID != r.config.UID || before.Capture.Events > r.Capture.Events {
			continue
		}
		consumers := before.consumers()
		if i := slices.IndexFunc(consumers, func(one consumerReport) bool { return one.Consumer == consumer }); i >= 0 {
			return before, consumers[i]
		}
	}
	return nil, consumerReport{}
}

// sourceLeft is how long the capture needs to store what the source has, or nil if that is not known. before may be nil.
func (s span) sourceLeft(before, r *captureReport) *time.Duration {
	switch {
	case r.following() && r.Capture.CaughtUp:
		return new(time.Duration(0))
	case r.State == capture.Snapshotting:
		return r.copiesLeft()
	case before == nil || !r.running() || before.Source.lag() == nil || r.Source.lag() == nil:
		return nil
	}
	return new(s.timeToDrain(*before.Source.lag(), *r.Source.lag()))
}

func (r *captureReport) copiesLeft() (left *time.Duration) {
	var total time.Duration
	for _, table := range r.Copies {
		if table.SecondsLeft != nil {
			total += seconds(*table.SecondsLeft)
			left = new(max(total, time.Second))
		}
	}
	return left
}

// lag is in the log's own measure: transactions of a binary log, bytes of a slot.
func (s *sourceReport) lag() *int64 {
	if s.Binlog != nil {
		return &s.Binlog.LagTransactions
	}
	return s.LagBytes
}

// timeToDrain supposes that a backlog goes on shrinking as it did over the span.
func (s span) timeToDrain(was, is int64) time.Duration {
	if is == 0 {
		return 0
	}
	left := s.seconds * float64(is) / float64(was-is)
	if was <= is || left >= never.Seconds() {
		return never
	}
	return time.Duration(left * float64(time.Second))
}
