package pgoutput

import "cdc/internal/pg"

// spool hands a message to the spool. If that was a commit, its transaction begins at once:
// the server has sent all of it, so nobody may take the stream for idle and pass it.
func (r *Reader) spool(packet *pg.Packet, wire *pg.Wire) (Step, error) {
	r.Messages++
	if r.InTransaction {
		return Nothing, ErrMalformed
	}
	if err := r.Spool.take(packet.Data, packet.LSN); err != nil || r.Spool.replaying == nil {
		return Nothing, err
	}
	return r.replay(wire)
}

// replay takes a step through a spooled transaction. That may last minutes, in which the wire
// is not read, so it keeps the wire's deadline itself.
func (r *Reader) replay(wire *pg.Wire) (Step, error) {
	const messagesPerClockReading = 256
	if r.InTransaction && r.Messages%messagesPerClockReading == 0 && wire.Overdue() {
		r.Messages++
		return Idle, nil
	}
	data, lsn, err := r.Spool.next()
	if err != nil {
		return Nothing, err
	}
	return r.decode(data, lsn)
}
