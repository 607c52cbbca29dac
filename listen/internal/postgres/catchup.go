package postgres

import (
	"fmt"

	"github.com/jackc/pglogrepl"

	"cdc/internal/console"
	"cdc/internal/pg"
	"cdc/internal/pgoutput"
)

// The server streams with one system call a message, which bounds a stream's speed. A backlog comes faster through
// pg_logical_slot_get_binary_changes, on a temporary copy of the slot so that the real one moves only by feedback.
// Each call buffers its result on the server, and first reads the WAL again from the copy's restart position.
const (
	minSpan      = 4 << 20          // of WAL; less is not worth a second connection
	probeSpan    = minSpan          // for the first call, which finds out how much the WAL yields
	maxSpan      = pgoutput.MaxSpan // a pair of calls covers two and a half at most
	maxRereading = 3                // times a call's span; each costs about a tenth of streaming it, and a call saves three tenths
	sparse       = 8 << 10          // bytes of WAL a message, past which streaming is as quick
	maxYield     = 4                // bytes of messages for one of WAL, which holds values compressed
)

// catchUp reads through SQL for as long as that is quicker than streaming.
func catchUp(r *recording) error {
	f := r.follower
	if !mayCatchUp(f) || nextSpan(r, r.reached) == 0 {
		return nil
	}
	if err := r.checkRoom(); err != nil {
		return err
	}
	// What an earlier catch-up confirmed is freed now, or every call would read it again.
	slot, err := f.session.Release(r.ctx, f.slot.slot)
	if err != nil || slot == nil || nextSpan(r, uint64(slot.RestartLSN)) == 0 {
		return err
	}
	from := r.reached
	f.slot.slot = slot
	err = readCalls(r)
	if pg.Code(err) != "" && !r.reader.InTransaction && r.ctx.Err() == nil {
		// No spare slot or connection, no privilege, a limit on temporary files: streaming needs none of them.
		console.Debug("streaming instead of catching up through SQL: " + err.Error())
		f.source.streamOnly, err = true, nil
	}
	console.Debug(fmt.Sprintf("caught up through SQL from %s to %s", pglogrepl.LSN(from), pglogrepl.LSN(r.reached)))
	return err
}

// mayCatchUp leaves a failover slot to streaming: its copy would not wait for the standbys as it does.
func mayCatchUp(f *follower) bool {
	if f.recorder.Settings().StreamOnly || f.source.streamOnly {
		return false
	}
	return !f.slot.slot.Failover && f.slot.server.FreeSlots > 0 && f.slot.server.CanAdvanceSlots()
}

// worthLeavingStream wants room for several calls, since each change of route reads the WAL again too.
func worthLeavingStream(r *recording) bool {
	restart := uint64(r.follower.slot.slot.RestartLSN)
	farBehind := remaining(r) > 2*maxSpan && r.reached <= restart+maxSpan
	return mayCatchUp(r.follower) && !r.goal.exact && farBehind && nextSpan(r, restart) == maxSpan
}

// remaining returns how much WAL calls may read without waiting.
func remaining(r *recording) uint64 {
	end := r.end()
	if end == 0 {
		end = r.follower.slot.walEnd()
	}
	if pgoutput.MayEndInRecord(end) {
		end -= min(end, 1<<20)
	}
	return max(end, r.reached) - r.reached
}

// nextSpan returns how much WAL the next call is to cover, or zero if streaming is the better way.
// The bound on what is read again also bounds the largest transaction that a call can buffer.
func nextSpan(r *recording, restart uint64) uint64 {
	limit := min(maxSpan, uint64(r.follower.recorder.Settings().MaxBacklog)/2)
	span := min(limit, remaining(r))
	rereading := r.reached - min(restart, r.reached)
	worth := span
	if r.end() != 0 && span == remaining(r) && r.reader.Messages > 0 {
		worth = limit // the last call spares the stream, which would read as much again
	}
	if worth < minSpan || rereading > maxRereading*worth {
		return 0
	}
	return span
}
