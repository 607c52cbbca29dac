package deliver

import (
	"cmp"
	"context"
	"runtime/debug"
	"sync/atomic"
	"time"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/destination"
)

const (
	// storeValues is the preferred number of values in a batch for a destination, where each takes memory even if it is null.
	storeValues = 400_000

	// A destination settles when no batch has come for a moment or, if they trickle in for ever, now and then.
	settleAfter = time.Second
	settleEvery = 10 * time.Second
)

// store gives batches to a destination in this process, and acknowledges each when it is durable there.
// While one is stored the next is read, cut and converted, so two buffers take turns; and the one before is acknowledged.
type store struct {
	capture     *capture.Capture
	uid         string
	consumer    string
	destination destination.Destination
	fail        context.CancelCauseFunc
	busy        *atomic.Int32

	reader      codec.Reader
	converter   destination.Converter
	next, spare *destination.Buffer
	storing     chan error    // nil unless a batch has been started and its result not yet taken
	stored      chan struct{} // closed when that batch is durable and only its acknowledgement is left

	held   uint64 // the last batch that an accumulator has and has not committed, or zero
	heldAt time.Time

	settled           bool
	sentAt, settledAt time.Time
}

func newStore(c *capture.Capture, options Options, busy *atomic.Int32, fail context.CancelCauseFunc) *store {
	return &store{
		capture: c, uid: c.Config.UID, consumer: options.Consumer, destination: options.Destination, fail: fail, busy: busy,
		next: &destination.Buffer{}, spare: &destination.Buffer{}, sentAt: time.Now(), settledAt: time.Now(),
	}
}

func (s *store) send(ctx context.Context, b *batch) error {
	if b.values > 2*storeValues {
		return s.sendAlone(ctx, b)
	}
	if err := s.convert(b, s.next); err != nil {
		return err
	}
	if err := s.awaitStored(); err != nil {
		return err
	}
	s.start(ctx, b.cut.Number, &s.next.Batch)
	s.next, s.spare = s.spare, s.next
	return nil
}

// sendAlone puts memory before speed, for one transaction of very many values.
func (s *store) sendAlone(ctx context.Context, b *batch) error {
	if err := s.await(); err != nil {
		return err
	}
	defer debug.SetGCPercent(debug.SetGCPercent(15))
	s.next, s.spare = &destination.Buffer{}, &destination.Buffer{}
	var buffer destination.Buffer
	if err := s.convert(b, &buffer); err != nil {
		return err
	}
	s.start(ctx, b.cut.Number, &buffer.Batch)
	return s.await()
}

func (s *store) convert(b *batch, buffer *destination.Buffer) error {
	values := 0
	for _, part := range b.parts {
		for event := part.from; event < part.to; event++ {
			values += part.events.Values(event) + 3*len(part.events.Table(event).Key)
		}
	}
	buffer.Reset(b.events(), values)
	buffer.Batch.CaptureID, buffer.Batch.Receipt = b.heading.CaptureID, b.heading.Receipt
	buffer.Batch.Span = destination.Span{Capture: s.uid, From: b.start.Event, To: b.end.Event}
	for change := range b.changes(&s.reader) {
		if err := s.converter.Append(buffer, change); err != nil {
			return err
		}
	}
	return nil
}

func (s *store) start(ctx context.Context, number uint64, batch *destination.Batch) {
	earlier, storing, stored := s.storing, make(chan error, 1), make(chan struct{})
	s.storing, s.stored, s.settled, s.sentAt = storing, stored, false, time.Now()
	s.busy.Add(1)
	go func() {
		defer s.busy.Add(-1)
		err := s.destination.Store(ctx, batch)
		if earlier != nil {
			err = cmp.Or(<-earlier, err)
		}
		if accumulator, accumulates := s.destination.(destination.Accumulator); accumulates {
			err = s.hold(ctx, accumulator, number, err)
		} else if err == nil {
			close(stored)
			err = s.capture.Journal.Acknowledge(s.consumer, number, false)
		}
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx) // the interruption is the cause, however the driver spells it
		}
		if err != nil {
			s.fail(err)
		}
		storing <- err
	}()
}

// hold follows an accumulator's Store, which has returned err.
func (s *store) hold(ctx context.Context, accumulator destination.Accumulator, number uint64, err error) error {
	if err != nil {
		if s.held > 0 {
			_ = s.commit(ctx, accumulator) // the batches before this one need not wait for it; if that fails too, they come again
		}
		return err
	}
	s.held, s.heldAt = number, time.Now()
	if accumulator.Due(0) {
		return s.commit(ctx, accumulator)
	}
	return nil
}

func (s *store) commit(ctx context.Context, accumulator destination.Accumulator) error {
	if err := accumulator.Commit(ctx); err != nil {
		return err
	}
	last := s.held
	s.held = 0
	return s.capture.Journal.Acknowledge(s.consumer, last, true)
}

// commitIfDue runs while no batch is to be sent.
func (s *store) commitIfDue(ctx context.Context, accumulator destination.Accumulator, last bool) error {
	if !last && s.busy.Load() > 0 {
		return nil
	}
	if err := s.await(); err != nil || s.held == 0 || !last && !accumulator.Due(time.Since(s.heldAt)) {
		return err
	}
	s.busy.Add(1)
	defer s.busy.Add(-1)
	err := s.commit(ctx, accumulator)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// awaitStored returns when the destination can take another batch.
func (s *store) awaitStored() (err error) {
	if s.storing != nil {
		select {
		case <-s.stored:
		case err = <-s.storing:
			s.storing = nil
		}
	}
	return err
}

func (s *store) await() (err error) {
	if s.storing != nil {
		err, s.storing = <-s.storing, nil
	}
	return err
}

func (s *store) idle(ctx context.Context, last bool) error {
	if accumulator, accumulates := s.destination.(destination.Accumulator); accumulates {
		return s.commitIfDue(ctx, accumulator, last)
	}
	if !last && (s.busy.Load() > 0 || time.Since(s.sentAt) < settleAfter && time.Since(s.settledAt) < settleEvery) {
		return nil
	}
	settler, settles := s.destination.(destination.Settler)
	if err := s.await(); err != nil || !settles || s.settled {
		return err
	}
	s.busy.Add(1)
	defer s.busy.Add(-1)
	s.settled, s.settledAt = true, time.Now()
	err := settler.Settle(ctx)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (s *store) close() error { return s.await() }
