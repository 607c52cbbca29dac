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

// rowPrinter streams a slot's copy and prints its events.
type rowPrinter struct {
	run *peeker
	out *Printer

	// The next event is to be the first at or after this one.
	commitLSN, ordinal uint64
}

func (p *peeker) newRowPrinter() *rowPrinter {
	return &rowPrinter{run: p, out: NewPrinter(p.output, p.options.Diff, p.options.Limit)}
}

func (p *rowPrinter) print(ctx context.Context) error {
	p.out.SetOrigin(codec.Origin{Source: p.run.server.Identity(), Publication: strings.Join(p.run.options.Publications, ",")})
	err := p.out.Run(ctx, p.stream)
	if err == nil && p.out.count == 0 {
		console.Info("no published change waits in slot " + p.run.options.Slot)
	}
	return err
}

// start streams a new temporary slot, from where the last one stopped if the WAL is still there.
func (p *rowPrinter) start(ctx context.Context, wire *pg.Wire) error {
	copied := &pgoutput.SlotCopy{Wire: wire, Name: wire.TemporarySlotName("peek")}
	var err error
	if p.run.options.Slot == "" {
		err = CreateSlot(ctx, p.run.session, wire, p.run.server.CreateTemporarySlotSQL(copied.Name, "pgoutput"))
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
		console.Warn(fmt.Sprintf("the output was not read for %s, so cdc let go of the WAL; changes before %s are missing", stallLimit, slot.ConfirmedLSN))
	}
	if ready := p.run.options.Ready; ready != nil {
		ready()
	} else if p.run.options.Follow {
		console.Info("watching for changes")
	}
	return wire.StartReplication(ctx, copied.Name, p.commitLSN, p.run.options.Publications...)
}

func (p *rowPrinter) stream(ctx context.Context) error {
	wire, err := OpenSender(ctx, p.run.session, p.run.relayWarning)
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
			return errors.Join(p.out.Flush(ctx), err)
		case taken == pgoutput.Event:
			err = p.add(ctx, reader)
		case taken == pgoutput.Begin:
			reached = reader.Begin.CommitLSN
		case taken == pgoutput.Commit, taken == pgoutput.Keepalive && !reader.InTransaction:
			reached = max(reached, reader.LSN)
		case taken == pgoutput.Idle:
			var replyWanted bool
			if err = errors.Join(ctx.Err(), p.out.Flush(ctx)); err == nil {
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
	return p.out.Flush(ctx)
}

func (p *rowPrinter) add(ctx context.Context, reader *pgoutput.Reader) error {
	if reader.Event.Table == nil || reader.Begin.CommitLSN == p.commitLSN && reader.Event.Ordinal < p.ordinal {
		return nil
	}
	p.commitLSN, p.ordinal = reader.Begin.CommitLSN, reader.Event.Ordinal+1
	return p.out.Add(ctx, reader.Transaction(), &reader.Event)
}
