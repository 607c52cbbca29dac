// Package feedback tells a source of acknowledgements while no listener runs to do it.
package feedback

import (
	"context"
	"sync"
	"time"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/upstream"
)

// Mover moves the slots that no listener reads, beside the acknowledgements so that it never holds them up.
type Mover struct {
	dir, dsn string
	ending   chan struct{}
	ended    sync.WaitGroup
	warnings console.Warnings

	mu      sync.Mutex
	waiting map[string]bool // names of captures
}

// Start returns a Mover for the captures in dir. An empty dsn stands for each capture's own.
func Start(ctx context.Context, dir, dsn string) *Mover {
	m := &Mover{dir: dir, dsn: dsn, ending: make(chan struct{}), waiting: map[string]bool{}}
	m.ended.Go(func() {
		for last := false; !last; m.moveWaiting(ctx) {
			select {
			case <-m.ending:
				last = true
			case <-time.After(500 * time.Millisecond):
			}
		}
	})
	return m
}

// Note says that a consumer of the capture has durably acknowledged something.
func (m *Mover) Note(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.waiting[name] = true
}

// Finish serves what was noted, and stops the Mover.
func (m *Mover) Finish() {
	close(m.ending)
	m.ended.Wait()
}

func (m *Mover) moveWaiting(ctx context.Context) {
	m.mu.Lock()
	waiting := m.waiting
	m.waiting = map[string]bool{}
	m.mu.Unlock()
	for name := range waiting {
		if err := m.move(ctx, name); err != nil && ctx.Err() == nil {
			m.warnings.OnceAbout("not moved", "the acknowledgement is stored, but the slot was not moved, which the next listen will do: "+fault.Message(err), fault.HintsOf(err)...)
		}
	}
}

// move looks for a listener after the progress is stored; a listener looks at the progress after it lets go
// of its lock. So one of the two confirms the last acknowledgement.
func (m *Mover) move(ctx context.Context, name string) error {
	c, err := capture.Open(m.dir, name) // afresh, since a reset may have come between
	if err != nil || !upstream.Confirms(c.Config) {
		return err
	}
	if running, err := c.Running(); running || err != nil {
		return err
	}
	err = upstream.Confirm(ctx, c, m.dsn)
	if running, _ := c.Running(); running {
		return nil // a listener has started meanwhile, and has the slot
	}
	return err
}
