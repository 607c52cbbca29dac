package postgres

import (
	"github.com/jackc/pglogrepl"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/pgoutput"
)

// caller makes the calls of one catch-up. The server sends nothing until it has decoded a whole call,
// so where slots are to spare a second copy decodes the next span meanwhile.
type caller struct {
	recording      *recording
	session        *pg.Session
	settings       capture.Settings
	current, ahead *pgoutput.SlotCopy // ahead may be nil
	restart        uint64             // of current
}

func readCalls(r *recording) error {
	mayPair := r.follower.slot.server.FreeSlots > 2 // one is left for others
	c := &caller{recording: r, session: r.follower.session, settings: r.follower.recorder.Settings()}
	defer c.close()
	if err := c.open(); err != nil {
		return err
	}
	dense, err := c.readOne(min(probeSpan, nextSpan(r, c.restart)))
	for dense && err == nil {
		if span := nextSpan(r, c.restart); mayPair && span >= 2*minSpan {
			dense, err = c.readPair(span)
		} else {
			dense, err = c.readOne(span)
		}
	}
	if err == nil {
		c.closeAhead()
		err = c.readLarge()
	}
	if err != nil {
		return err
	}
	return r.writer.Commit()
}

func (c *caller) close() {
	if c.current != nil {
		c.current.Wire.Close()
	}
	c.closeAhead()
}

func (c *caller) closeAhead() {
	if c.ahead != nil {
		c.ahead.Wire.Close()
		c.ahead = nil
	}
}

func (c *caller) runChores() error { return c.recording.follower.slot.runChores(c.recording.ctx) }

// open makes a copy that stands where the journal ends.
func (c *caller) open() (err error) {
	if c.current, err = c.copy(c.settings.Slot); err != nil {
		return err
	}
	slot, err := c.current.Read(c.recording.ctx, c.session)
	if err != nil {
		return err
	}
	c.restart = uint64(slot.RestartLSN)
	switch position := c.recording.writer.Position(); {
	case uint64(slot.ConfirmedLSN) > position:
		return fault.Transient("slot %s has been moved", c.settings.Slot)
	case uint64(slot.ConfirmedLSN) < position:
		return c.current.Advance(c.recording.ctx, position, c.runChores)
	}
	return nil
}

func (c *caller) copy(slot string) (*pgoutput.SlotCopy, error) {
	wire, err := c.session.OpenWire(c.recording.ctx, false, c.recording.follower.source.relayWarning)
	if err != nil {
		return nil, err
	}
	wire.Messages = len(c.recording.reader.Prefixes) > 0
	copied, err := pgoutput.CopySlot(c.recording.ctx, wire, slot, pg.CatchUpPurpose(c.settings.Slot), []string{c.settings.Publication})
	if err == nil {
		err = copied.LimitBuffer(c.recording.ctx)
	}
	if err != nil {
		wire.Close()
		return nil, err
	}
	return copied, nil
}

func (c *caller) readOne(span uint64) (dense bool, err error) {
	if span == 0 {
		return false, nil
	}
	if err := c.current.Call(c.recording.reached + span); err != nil {
		return false, err
	}
	return c.readAnswer(span)
}

// readPair covers about two spans, and leaves the second copy as the current one.
func (c *caller) readPair(span uint64) (dense bool, err error) {
	if c.ahead, err = c.copy(c.current.Name); pg.Code(err) != "" {
		return c.readOne(span) // no spare slot or connection after all
	} else if err != nil {
		return false, err
	}
	whole := remaining(c.recording)
	if whole > 2*span+span/2 { // a short rest is not worth reading the WAL again for
		whole = 2 * span
	}
	// The first is the shorter, so that its output is under way while the second is decoded. Two fifths keep two cores busy.
	first := whole * 2 / 5
	middle, end := c.recording.reached+first, c.recording.reached+whole
	console.Debug("a second call starts at " + pglogrepl.LSN(middle).String())
	if err := c.current.Call(middle); err != nil {
		return false, err
	}
	if err := c.ahead.Advance(c.recording.ctx, middle, c.runChores); err != nil {
		return false, err
	}
	if err := c.ahead.Call(end); err != nil {
		return false, err
	}
	// The second answer counts only if the first has left no gap before it.
	if dense, err = c.readAnswer(first); !dense || err != nil || c.recording.reached < middle {
		return false, err
	}
	c.current.Wire.Close()
	c.current, c.ahead = c.ahead, nil
	return c.readAnswer(whole - first)
}

// readAnswer records the current copy's answer, and reports whether it was dense enough to call again.
// Few messages mean WAL that is not published, or a large transaction, which a call would buffer whole.
func (c *caller) readAnswer(span uint64) (dense bool, err error) {
	r := c.recording
	before, bytesBefore := r.reader.Messages, r.reader.Bytes
	err = r.read(c.current.Wire, c.runChores, nil)
	if r.reader.Bytes-bytesBefore > maxYield*max(span, minSpan) {
		console.Debug("streaming from here on: the changes are far larger than their WAL, and a call buffers them on the server")
		r.follower.source.streamOnly = true
	}
	if err != nil || r.ended() || r.follower.source.streamOnly {
		return false, err
	}
	slot, err := c.current.Read(r.ctx, c.session)
	if err != nil {
		return false, err
	}
	if err := r.reach(uint64(slot.ConfirmedLSN)); err != nil {
		return false, err
	}
	c.restart = uint64(slot.RestartLSN)
	return uint64(r.reader.Messages-before)*sparse >= span, nil
}
