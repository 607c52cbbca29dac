package peek

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"cdc/codec"
	"cdc/internal/console"
	"cdc/internal/pg"
	"cdc/internal/pgoutput"
)

// stallLimit is how long peek holds its temporary slot, and so WAL, for a reader that has stopped reading.
const stallLimit = 10 * time.Second

var (
	errStalled = errors.New("the output is not being read")
	errLimit   = errors.New("the limit is reached")
)

// rowPrinter streams a slot's copy and prints it in the rows format.
type rowPrinter struct {
	run      *peeker
	builder  *codec.Builder
	decoder  codec.Decoder
	renderer codec.Renderer
	lines    []byte
	written  chan error // the outcome of the write under way

	count int
	// The next event is to be the first at or after this one.
	commitLSN, ordinal uint64
}

func (p *rowPrinter) print(ctx context.Context) error {
	p.renderer.Format, p.written = codec.Rows, make(chan error, 1)
	p.builder = codec.NewBuilder(codec.Origin{Source: p.run.server.Identity(), Publication: strings.Join(p.run.options.Publications, ",")})
	for {
		err := p.stream(ctx)
		if errors.Is(err, errStalled) {
			select {
			case err = <-p.written:
			case <-ctx.Done():
				err = ctx.Err()
			}
			if err == nil && (p.run.options.Limit == 0 || p.count < p.run.options.Limit) {
				continue
			}
		}
		if errors.Is(err, errLimit) {
			return nil
		}
		if err == nil && p.count == 0 {
			console.Info("no published change waits in slot " + p.run.options.Slot)
		}
		return err
	}
}

// start streams a new temporary slot, from where the last one stopped if the WAL is still there.
func (p *rowPrinter) start(ctx context.Context, wire *pg.Wire) error {
	copied := &pgoutput.SlotCopy{Wire: wire, Name: wire.TemporarySlotName("peek")}
	var err error
	if p.run.options.Slot == "" {
		_, err = wire.Run(ctx, "SELECT pg_create_logical_replication_slot('"+copied.Name+"', 'pgoutput', true)", nil)
	} else {
		copied, err = pgoutput.CopySlot(ctx, wire, p.run.options.Slot, "peek", nil)
	}
	if err != nil {
		return err
	}
	slot, err := copied.Read(ctx, p.run.session)
	if err != nil {
		return err
	}
	if p.commitLSN != 0 && uint64(slot.ConfirmedLSN) > p.commitLSN {
		console.Warn(fmt.Sprintf("the output was not read for %s, so peek let go of the WAL; changes before %s are missing", stallLimit, slot.ConfirmedLSN))
	}
	if p.run.options.Follow {
		console.Info("watching for changes")
	}
	return wire.StartReplication(ctx, copied.Name, p.commitLSN, p.run.options.Publications...)
}

func (p *rowPrinter) stream(ctx context.Context) error {
	wire, err := p.run.session.OpenWire(ctx, true, p.run.relayWarning)
	if err != nil {
		return err
	}
	defer wire.Close()
	if err := p.start(ctx, wire); err != nil {
		return err
	}
	var end, reached uint64
	if !p.run.options.Follow {
		end = uint64(p.run.server.FlushLSN)
	}
	reader := p.run.newReader(ctx)
	sender := pgoutput.WatchSender(p.run.session, wire, reader)
	for drained := false; !drained && (end == 0 || reached < end); {
		taken, err := reader.Next(wire)
		switch {
		case err != nil:
			return errors.Join(p.flush(ctx), err)
		case taken == pgoutput.Event:
			err = p.add(ctx, reader)
		case taken == pgoutput.Begin:
			reached = reader.Begin.CommitLSN
		case taken == pgoutput.Commit, taken == pgoutput.Keepalive && !reader.InTransaction:
			reached = max(reached, reader.LSN)
		case taken == pgoutput.Idle:
			var replyWanted bool
			if err = errors.Join(ctx.Err(), p.flush(ctx)); err == nil {
				drained, replyWanted, err = sender.Check(ctx, end)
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

func (p *rowPrinter) add(ctx context.Context, reader *pgoutput.Reader) error {
	if reader.Begin.CommitLSN == p.commitLSN && reader.Event.Ordinal < p.ordinal {
		return nil
	}
	p.commitLSN, p.ordinal, p.count = reader.Begin.CommitLSN, reader.Event.Ordinal+1, p.count+1
	// The rows format does not show where a transaction ends, so each event can stand alone.
	p.builder.Begin(reader.Transaction())
	p.builder.Add(&reader.Event)
	p.builder.End(p.commitLSN)
	if _, size := p.builder.Len(); size < 64<<10 && p.count != p.run.options.Limit {
		return nil
	}
	if err := p.flush(ctx); err != nil || p.count != p.run.options.Limit {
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
		_, err := p.run.output.Write(p.lines)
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
