// Package deliver hands out a journal's batches: it cuts them, prints them, runs a command on them
// or gives them to a destination, and repeats them until they are acknowledged. It knows nothing of SQL.
package deliver

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/format"
	"cdc/journal"
)

// Patience is how long a run that is to end waits for an acknowledgement.
const Patience = 5 * time.Second

// IdleRelease is how soon a delivery that has nothing to do lets go of the journal's files, so that their room can be freed.
const IdleRelease = 60 * time.Millisecond

// ErrMoreWaiting ends a run that is to end, when only an acknowledgement could take it further.
var ErrMoreWaiting = errors.New("more is waiting, but no acknowledgement came")

// outlet takes batches: standard output, the --exec command, or a destination.
type outlet interface {
	send(ctx context.Context, b *batch) error
	// idle is called, often, while there is no batch to send; with last, when there will be none.
	idle(ctx context.Context, last bool) error
	close() error
}

// Delivery serves one consumer, whose lock its caller holds.
type Delivery struct {
	capture *capture.Capture
	options Options
	busy    atomic.Int32 // how many batches are on their way out

	consumer  *journal.Consumer
	gatherer  gatherer
	undivided bool // no batch is to end inside a transaction
	progress  journal.Progress
	handed    journal.Cut // the last one handed out or acknowledged
	draft     *batch      // gathered, and lingering for more
	draftAt   time.Time
}

// New prepares a delivery. The capture need not exist until Run.
func New(c *capture.Capture, options Options) *Delivery {
	return &Delivery{capture: c, options: options}
}

// Busy reports whether a batch is on its way out.
func (d *Delivery) Busy() bool { return d.busy.Load() > 0 }

// Run hands out batches until ctx ends or, once ended is closed, until all that the journal then holds is out.
func (d *Delivery) Run(ctx context.Context, ended <-chan struct{}) (err error) {
	if err := d.open(); err != nil {
		return err
	}
	defer d.close()

	ctx, cancel := d.untilReaderGoes(ctx)
	defer cancel(nil)
	out, err := d.newOutlet(ctx, cancel)
	if err != nil {
		return err
	}
	err = d.loop(ctx, ended, out)
	if closing := out.close(); closing != nil {
		return closing
	}
	return err
}

func (d *Delivery) untilReaderGoes(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	if d.options.Destination != nil { // standard output plays no part
		return context.WithCancelCause(ctx)
	}
	return console.UntilPipeCloses(ctx)
}

// newOutlet gives the outlet a way to end the run, since some of its work goes on between batches.
func (d *Delivery) newOutlet(ctx context.Context, fail context.CancelCauseFunc) (outlet, error) {
	switch {
	case d.options.Destination != nil:
		return newStore(d.capture, d.options, &d.busy, fail), nil
	case d.options.Exec != "":
		return newCommand(d.capture, d.options)
	}
	go d.remind(ctx)
	return newOutput(d.capture, d.options, fail)
}

func (d *Delivery) open() (err error) {
	if _, err := d.capture.AddConsumer(d.options.Consumer); err != nil {
		return err
	}
	chosen, err := d.options.newFormat()
	if err != nil {
		return err
	}
	check, _ := chosen.(format.Checker)
	_, d.undivided = chosen.(format.Undivided)
	d.gatherer = newGatherer(d.capture.Journal, check)
	d.consumer, err = d.capture.Journal.OpenConsumer(d.options.Consumer)
	return err
}

// close passes over errors, since nothing in these files is unsynced.
func (d *Delivery) close() { _, _ = d.consumer.Close(), d.gatherer.reader.Close() }

func (d *Delivery) loop(ctx context.Context, ended <-chan struct{}, out outlet) error {
	var limit *journal.Point // set once the source has ended
	waitingSince := time.Now()
	for sent := 0; d.options.MaxBatches == 0 || sent < d.options.MaxBatches; {
		changed := d.capture.Journal.Changed()
		if isClosed(ended) {
			ended = nil
			limit = new(journal.Point)
		}
		head, err := d.capture.Journal.Head()
		if err != nil {
			return err
		}
		if limit != nil && *limit == (journal.Point{}) {
			*limit = head.End
		}
		if acknowledged, err := d.refresh(); err != nil {
			return err
		} else if acknowledged {
			waitingSince = time.Now()
		}
		if limit != nil && d.handed.End.Event >= limit.Event {
			return out.idle(ctx, true)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		b, err := d.next(head, limit != nil)
		switch {
		case err != nil:
			// An acknowledgement from elsewhere may have trimmed what was being read.
			if acknowledged, _ := d.refresh(); !acknowledged || !errors.Is(err, journal.ErrDamaged) {
				return err
			}
		case b != nil:
			d.busy.Add(1)
			err = out.send(ctx, b)
			d.busy.Add(-1)
			if err != nil {
				return err
			}
			sent, waitingSince = sent+1, time.Now()
		case (d.options.Once || limit != nil) && d.windowFull() && d.handed.End.Event < head.End.Event && time.Since(waitingSince) > Patience:
			return ErrMoreWaiting
		default:
			if err := out.idle(ctx, false); err != nil {
				return err
			}
			d.wait(ctx, changed, ended, time.Since(waitingSince))
		}
	}
	return nil
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

// wait looks for other processes' work often after a batch, and seldom when all is quiet.
func (d *Delivery) wait(ctx context.Context, changed, ended <-chan struct{}, waited time.Duration) {
	if waited > IdleRelease/2 {
		d.gatherer.close()
	}
	pause := min(max(waited/8, time.Millisecond), 50*time.Millisecond)
	if d.draft != nil {
		pause = min(pause, max(d.options.Linger-time.Since(d.draftAt), 0))
	}
	select {
	case <-ctx.Done():
	case <-changed:
	case <-ended:
	case <-time.After(pause):
	}
}

// refresh reads the consumer's progress, and reports whether it has moved.
func (d *Delivery) refresh() (moved bool, err error) {
	progress, err := d.capture.Journal.Progress(d.options.Consumer)
	if err != nil {
		return false, err
	}
	moved, d.progress = progress != d.progress, progress
	if progress.Number >= d.handed.Number {
		d.handed = journal.Cut{Number: progress.Number, End: progress.End, Position: progress.Position}
	}
	return moved, nil
}

func (d *Delivery) windowFull() bool {
	return d.options.Window > 0 && d.handed.Number-d.progress.Number >= uint64(d.options.Window)
}

// next returns the batch to hand out now, its cut durable, or nil if there is none yet.
func (d *Delivery) next(head journal.Head, ending bool) (b *batch, err error) {
	switch {
	case d.windowFull():
		return nil, nil
	case d.handed.Number < d.consumer.Last():
		if b, err = d.replay(d.handed.Number + 1); err == nil && d.undivided && b.partial {
			err = d.joinTransaction(b)
		}
	case d.handed.End.Event < head.End.Event:
		b, err = d.cut(head, ending)
	}
	if b == nil || err != nil {
		return nil, err
	}
	d.handed = b.cut
	receipt := d.capture.Receipt(d.options.Consumer, d.progress, b.cut.Number)
	b.heading = codec.Heading{CaptureID: d.capture.Name, BatchID: receipt.BatchID(), Receipt: receipt.String(), Partial: b.partial}
	console.Debug(fmt.Sprintf("batch %s: %d events", b.heading.BatchID, b.events()))
	return b, nil
}

func (d *Delivery) replay(number uint64) (*batch, error) {
	cut, err := d.consumer.Recall(number)
	if err != nil {
		return nil, err
	}
	return d.gatherer.regather(cut, d.options.Destination == nil)
}

func (d *Delivery) cut(head journal.Head, ending bool) (*batch, error) {
	if d.draft == nil {
		d.draft, d.draftAt = &batch{start: d.handed.End, end: d.handed.End, position: d.handed.Position}, time.Now()
	}
	b := d.draft
	full, err := d.gatherer.gather(b, head.End, d.options.preferredSize())
	if b.events() == 0 {
		return nil, err
	}
	// What precedes damage still goes out; the next batch meets the damage again.
	if err == nil && !full && !ending && time.Since(d.draftAt) < d.options.Linger {
		return nil, nil
	}
	d.draft = nil
	if d.undivided && b.partial {
		d.gatherer.finishTransaction(b)
	}
	b.cut, err = d.consumer.Cut(b.start, b.end, b.position, d.progress.Number)
	return b, err
}
