package export

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	"cdc/internal/batchline"
	"cdc/internal/buffer"
	"cdc/internal/destination"
)

const heapLimit = 120 << 20

// Run is cdc export: it stores the batches of input, and prints their receipts as they are committed.
func Run(ctx context.Context, input io.Reader, receipts io.Writer, maxLine int64, options Options) error {
	buffer.LimitHeap(heapLimit)
	lake, err := Open(ctx, options)
	if err != nil {
		return err
	}
	defer lake.Close()

	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	r := &relay{lake: lake, out: receipts}
	var clock sync.WaitGroup
	clock.Go(func() { stop(r.commitWhenDue(ctx, reading.Done())) })
	err = batchline.RelayRows(reading, input, io.Discard, maxLine, func(batch *destination.Batch) error { return r.take(ctx, batch) })
	stop(nil)
	clock.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// The batches before a bad line, or before a value that does not fit, still get their receipts.
	if last := r.commit(ctx); err == nil || last != nil && errors.Is(err, context.Canceled) {
		return last
	}
	return err
}

// relay holds receipts back until their batches are committed.
type relay struct {
	mu      sync.Mutex
	lake    *Lake
	out     io.Writer
	held    []string
	takenAt time.Time
	window  windowGuess
}

func (r *relay) take(ctx context.Context, batch *destination.Batch) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.window.batchCame(time.Now())
	if err := r.lake.Store(ctx, batch); err != nil {
		return err
	}
	r.held, r.takenAt = append(r.held, batch.Receipt), time.Now()
	if r.lake.Due(0) || r.window.isFull(len(r.held), time.Now()) {
		return r.commit(ctx)
	}
	return nil
}

func (r *relay) commitWhenDue(ctx context.Context, done <-chan struct{}) error {
	ticks := time.NewTicker(20 * time.Millisecond)
	defer ticks.Stop()
	for {
		select {
		case <-done:
			return nil
		case <-ticks.C:
		}
		if err := r.commitIfQuiet(ctx); err != nil {
			return err
		}
	}
}

func (r *relay) commitIfQuiet(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	held, quiet := len(r.held), time.Since(r.takenAt)
	if held == 0 || !r.lake.Due(quiet) {
		return nil
	}
	err := r.commit(ctx)
	if quiet >= promptly {
		r.window.stalled(held, time.Now())
	}
	return err
}

func (r *relay) commit(ctx context.Context) error {
	if err := r.lake.Commit(ctx); err != nil || len(r.held) == 0 {
		return err
	}
	_, err := io.WriteString(r.out, strings.Join(r.held, "\n")+"\n")
	r.held = r.held[:0]
	return err
}

const (
	promptly   = 250 * time.Millisecond
	guessLasts = 10 * time.Second
)

// windowGuess finds out that the input has a --window, so that its every turn need not wait for --roll-idle.
//
// The sign is that twice in a row the input stopped after the same number of batches, and went on promptly at their receipts.
// Chance can give that sign too, at the cost of small files, so a guess is soon tested again.
type windowGuess struct {
	stalledWith int
	stalledAt   time.Time // zero once a batch has come
	suspected   int
	trustUntil  time.Time
}

func (g *windowGuess) stalled(batches int, now time.Time) { g.stalledWith, g.stalledAt = batches, now }

func (g *windowGuess) batchCame(now time.Time) {
	switch {
	case g.stalledAt.IsZero():
	case now.Sub(g.stalledAt) > promptly:
		*g = windowGuess{}
	case g.suspected == g.stalledWith:
		g.trustUntil = now.Add(guessLasts)
	default:
		*g = windowGuess{suspected: g.stalledWith}
	}
	g.stalledAt = time.Time{}
}

func (g *windowGuess) isFull(batches int, now time.Time) bool {
	return batches == g.suspected && now.Before(g.trustUntil)
}
