package listen

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"cdc/codec"
	"cdc/internal/console"
	"cdc/internal/pg"
)

// stallLimit is how long peek holds its temporary slot, and so WAL, for a reader that has stopped reading.
const stallLimit = 10 * time.Second

var (
	errStalled = errors.New("the output is not being read")
	errLimit   = errors.New("the limit is reached")
)

// rowPrinter streams a slot's copy and prints it in the rows format.
type rowPrinter struct {
	*peeker
	builder  *codec.Builder
	decoder  codec.Decoder
	renderer codec.Renderer
	lines    []byte
	written  chan error // the outcome of the write under way

	count int
	// The next event is to be the first at or after this one.
	commitLSN, ordinal uint64
}

func (p *rowPrinter) run(ctx context.Context) error {
	p.renderer.Format, p.written = codec.Rows, make(chan error, 1)
	p.builder = codec.NewBuilder(codec.Origin{Source: p.server.Identity(), Publication: strings.Join(p.Publications, ",")})
	for {
		err := p.stream(ctx)
		if errors.Is(err, errStalled) {
			select {
			case err = <-p.written:
			case <-ctx.Done():
				err = ctx.Err()
			}
			if err == nil && (p.Limit == 0 || p.count < p.Limit) {
				continue
			}
		}
		if errors.Is(err, errLimit) {
			return nil
		}
		if err == nil && p.count == 0 {
			console.Info("no published change waits in slot " + p.Slot)
		}
		return err
	}
}

// start streams a new temporary slot, from where the last one stopped if the WAL is still there.
func (p *rowPrinter) start(ctx context.Context, wire *pg.Wire) error {
	copied := &slotCopy{wire: wire, name: wire.TemporarySlotName("peek")}
	var err error
	if p.Slot == "" {
		_, err = wire.Run(ctx, "SELECT pg_create_logical_replication_slot('"+copied.name+"', 'pgoutput', true)", nil)
	} else {
		copied, err = copySlot(ctx, wire, p.Slot, "peek", nil)
	}
	if err != nil {
		return err
	}
	slot, err := copied.read(ctx, p.session)
	if err != nil {
		return err
	}
	if p.commitLSN != 0 && uint64(slot.ConfirmedLSN) > p.commitLSN {
		console.Warn(fmt.Sprintf("the output was not read for %s, so peek let go of the WAL; changes before %s are missing", stallLimit, slot.ConfirmedLSN))
	}
	if p.Follow {
		console.Info("watching for changes")
	}
	return wire.StartReplication(ctx, copied.name, p.commitLSN, p.Publications...)
}

func (p *rowPrinter) stream(ctx context.Context) error {
	wire, err := p.session.OpenWire(ctx, true, p.relayWarning)
	if err != nil {
		return err
	}
	defer wire.Close()
	if err := p.start(ctx, wire); err != nil {
		return err
	}
	var end, reached uint64
	if !p.Follow {
		end = uint64(p.server.FlushLSN)
	}
	changes := p.newChanges(ctx)
	sender := watchSender(p.session, wire, changes)
	for drained := false; !drained && (end == 0 || reached < end); {
		taken, err := changes.next(wire)
		switch {
		case err != nil:
			return errors.Join(p.flush(ctx), err)
		case taken == stepEvent:
			err = p.add(ctx, changes)
		case taken == stepBegin:
			reached = changes.begin.CommitLSN
		case taken == stepCommit, taken == stepKeepalive && !changes.inTransaction:
			reached = max(reached, changes.lsn)
		case taken == stepIdle:
			var replyWanted bool
			if err = errors.Join(ctx.Err(), p.flush(ctx)); err == nil {
				drained, replyWanted, err = sender.check(ctx, end)
			}
			if err == nil {
				err = wire.SendStatus(reached, reached, replyWanted) // the copy follows, and so holds no WAL of its own
			}
			wire.SetDeadline(time.Now().Add(pg.Tick))
		}
		if err != nil {
			return err
		}
	}
	return p.flush(ctx)
}

func (p *rowPrinter) add(ctx context.Context, changes *changes) error {
	if changes.begin.CommitLSN == p.commitLSN && changes.event.Ordinal < p.ordinal {
		return nil
	}
	p.commitLSN, p.ordinal, p.count = changes.begin.CommitLSN, changes.event.Ordinal+1, p.count+1
	// The rows format does not show where a transaction ends, so each event can stand alone.
	p.builder.Begin(changes.transaction())
	p.builder.Add(&changes.event)
	p.builder.End(p.commitLSN)
	if _, size := p.builder.Len(); size < 64<<10 && p.count != p.Limit {
		return nil
	}
	if err := p.flush(ctx); err != nil || p.count != p.Limit {
		return err
	}
	return errLimit
}

func (p *rowPrinter) flush(ctx context.Context) error {
	payload, events := p.builder.Take()
	frame, err := p.decoder.Decode(payload)
	if events == 0 || err != nil {
		return err
	}
	p.lines = p.lines[:0]
	for event := range events {
		p.lines = p.renderer.Event(p.lines, frame, event, 0)
	}
	go func() {
		_, err := p.output.Write(p.lines)
		p.written <- err
	}()
	select {
	case err := <-p.written:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(stallLimit):
		return errStalled
	}
}
