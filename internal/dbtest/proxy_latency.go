package dbtest

import (
	"bytes"
	"context"
	"io"
	"time"

	"golang.org/x/sync/semaphore"
)

// Latency is a long way between a client and its server.
type Latency struct {
	RoundTrip time.Duration
	// Window is the bytes that one connection may have on the way in each direction. As in TCP, they count
	// until word of their arrival has come back, so a connection carries one window in a round trip at most.
	Window int64
}

// Delay gives new connections a latency.
func (p *Proxy) Delay(latency Latency) { p.change(func() { p.latency = latency }) }

// delayedWriter passes on what it is given half a round trip later.
type delayedWriter struct {
	latency Latency
	window  *semaphore.Weighted
	packets chan packet
	drained chan struct{}
}

type packet struct {
	data   []byte
	sentAt time.Time
}

func newDelayedWriter(to io.Writer, latency Latency) *delayedWriter {
	w := &delayedWriter{latency, semaphore.NewWeighted(latency.Window), make(chan packet, 1<<14), make(chan struct{})}
	go func() {
		defer close(w.drained)
		for each := range w.packets {
			time.Sleep(time.Until(each.sentAt.Add(latency.RoundTrip / 2)))
			_, _ = to.Write(each.data) // the other direction meets a closed connection too, and ends both
			time.AfterFunc(latency.RoundTrip/2, func() { w.window.Release(w.weight(each.data)) })
		}
	}()
	return w
}

func (w *delayedWriter) weight(data []byte) int64 { return min(int64(len(data)), w.latency.Window) }

func (w *delayedWriter) Write(data []byte) (int, error) {
	if err := w.window.Acquire(context.Background(), w.weight(data)); err != nil {
		return 0, err
	}
	w.packets <- packet{bytes.Clone(data), time.Now()}
	return len(data), nil
}

// drain waits until all that is on the way has arrived.
func (w *delayedWriter) drain() {
	close(w.packets)
	<-w.drained
}
