package postgres

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"

	"cdc/internal/pg"
	"cdc/internal/sqldb"
)

// crew is the connections that --jobs adds to a round. Each has the round's snapshot.
//
// They only read ahead: small tables whole (ahead.go), and the next key ranges of a large one (ranges.go).
// The round records their rows in the order in which it would have read them itself, so the journal and
// the place to resume at are the same for any number of jobs.
//
// Whatever one of them fails to bring, the round reads on its own connection, and meets the fault there if it lasts.
// That includes a lock, for which none of them waits: behind an ALTER TABLE that itself waits for the round,
// it would close a circle that the server cannot see.
type crew struct {
	source   *Source
	session  *pg.Session
	snapshot string

	wires   chan *pg.Wire // those that are free; nil stands for one that is yet to connect
	running sync.WaitGroup
	refused atomic.Bool // the server has no room for them
}

// newCrew shares the snapshot of a round's wire. It connects only when there is something to read.
func (r *rounds) newCrew(ctx context.Context, wire *pg.Wire, jobs int) (*crew, error) {
	f := r.follower
	exported, err := wire.Run(ctx, "SELECT pg_catalog.pg_export_snapshot()", func() error { return f.slot.runChores(ctx) })
	if err != nil {
		return nil, err
	}
	c := &crew{source: f.source, session: f.session, snapshot: strings.Join(exported, ""), wires: make(chan *pg.Wire, jobs)}
	for range jobs {
		c.wires <- nil
	}
	return c, nil
}

// size is how many readings can be under way at once. A nil crew has none.
func (c *crew) size() int {
	if c == nil || c.refused.Load() {
		return 0
	}
	return cap(c.wires)
}

// start has read fill a queue on the next free connection. The reading ends with ctx.
func (c *crew) start(ctx context.Context, read func(*pg.Wire, *rowQueue) error) *rowQueue {
	queue := newRowQueue()
	c.running.Go(func() {
		queue.end(c.lend(ctx, func(wire *pg.Wire) error { return read(wire, queue) }))
	})
	return queue
}

func (c *crew) lend(ctx context.Context, use func(*pg.Wire) error) (err error) {
	var wire *pg.Wire
	select {
	case wire = <-c.wires:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { c.wires <- wire }()
	if wire == nil {
		if wire, err = c.connect(ctx); err != nil {
			if ctx.Err() == nil && sqldb.FromServer(err) {
				c.refused.Store(true)
				c.source.warnings.OnceAbout("jobs", "the copy goes on over one connection, as the server refuses more: "+err.Error(), "give a lower --jobs")
			}
			return err
		}
	}
	if err = use(wire); err != nil {
		wire.Close() // it may be in the middle of an answer, and hold a lock
		wire = nil
	}
	return err
}

func (c *crew) connect(ctx context.Context) (*pg.Wire, error) {
	wire, err := c.session.OpenWire(ctx, false, c.source.relayWarning)
	if err != nil {
		return nil, err
	}
	join := beginReading + "; SET TRANSACTION SNAPSHOT " + sqldb.Postgres.Literal(c.snapshot) + "; " + readingSettings
	if _, err := wire.Run(ctx, join, nil); err != nil {
		wire.Close()
		return nil, err
	}
	return wire, nil
}

// close waits for the readings, whose context must have ended, and hangs up.
func (c *crew) close() {
	c.running.Wait()
	for range cap(c.wires) {
		if wire := <-c.wires; wire != nil {
			wire.Close()
		}
	}
}
