package listen

import (
	"fmt"

	"github.com/jackc/pglogrepl"

	"cdc/internal/console"
	"cdc/internal/pg"
)

// catchUp reads through SQL for as long as that is quicker than streaming. See backlog.go.
func (r *recording) catchUp() error {
	if !r.mayCatchUp() || r.nextSpan(r.reached) == 0 {
		return nil
	}
	if err := r.checkRoom(); err != nil {
		return err
	}
	// What an earlier catch-up confirmed is freed now, or every call would read it again.
	slot, err := r.session.Release(r.ctx, r.slot)
	if err != nil || slot == nil || r.nextSpan(uint64(slot.RestartLSN)) == 0 {
		return err
	}
	from := r.reached
	r.slot = slot
	err = r.readCalls()
	if pg.Code(err) != "" && !r.changes.inTransaction && r.ctx.Err() == nil {
		// No spare slot or connection, no privilege, a limit on temporary files: streaming needs none of them.
		console.Debug("streaming instead of catching up through SQL: " + err.Error())
		r.streamOnly, err = true, nil
	}
	console.Debug(fmt.Sprintf("caught up through SQL from %s to %s", pglogrepl.LSN(from), pglogrepl.LSN(r.reached)))
	return err
}

// mayCatchUp leaves a failover slot to streaming: its copy would not wait for the standbys as it does.
func (r *recording) mayCatchUp() bool {
	return !r.settings.StreamOnly && !r.streamOnly && !r.slot.Failover && r.server.FreeSlots > 0 && r.server.CanAdvanceSlots()
}

// worthLeavingStream wants room for several calls, since each change of route reads the WAL again too.
func (r *recording) worthLeavingStream() bool {
	restart := uint64(r.slot.RestartLSN)
	return r.mayCatchUp() && r.state.Copies == nil && r.remaining() > 2*maxSpan && r.reached <= restart+maxSpan && r.nextSpan(restart) == maxSpan
}

func (r *recording) remaining() uint64 {
	end := r.end()
	if end == 0 {
		end = uint64(r.server.FlushLSN)
	}
	return max(callable(end), r.reached) - r.reached
}

// nextSpan returns how much WAL the next call is to cover, or zero if streaming is the better way.
// The bound on what is read again also bounds the largest transaction that a call can buffer.
func (r *recording) nextSpan(restart uint64) uint64 {
	limit := min(maxSpan, uint64(r.settings.MaxBacklog)/2)
	span, rereading := min(limit, r.remaining()), r.reached-min(restart, r.reached)
	worth := span
	if r.end() != 0 && span == r.remaining() && r.changes.messages > 0 {
		worth = limit // the last call spares the stream, which would read as much again
	}
	if worth < minSpan || rereading > maxRereading*worth {
		return 0
	}
	return span
}
