package listen

import (
	"github.com/jackc/pglogrepl"

	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/pg"
)

// caller makes the calls of one catch-up. The server sends nothing until it has decoded a whole call,
// so where slots are to spare a second copy decodes the next span meanwhile.
type caller struct {
	*recording
	current, ahead *slotCopy // ahead may be nil
	restart        uint64    // of current
}

func (r *recording) readCalls() error {
	mayPair := r.server.FreeSlots > 2 // one is left for others
	c := &caller{recording: r}
	defer c.close()
	if err := c.open(); err != nil {
		return err
	}
	dense, err := c.readOne(min(probeSpan, r.nextSpan(c.restart)))
	for dense && err == nil {
		if span := r.nextSpan(c.restart); mayPair && span >= 2*minSpan {
			dense, err = c.readPair(span)
		} else {
			dense, err = c.readOne(span)
		}
	}
	if err != nil {
		return err
	}
	return r.store()
}

func (c *caller) close() {
	for _, copied := range []*slotCopy{c.current, c.ahead} {
		if copied != nil {
			copied.wire.Close()
		}
	}
}

func (c *caller) tend() error { return c.tendSlot(c.ctx) }

// open makes a copy that stands where the journal ends.
func (c *caller) open() (err error) {
	if c.current, err = c.copy(c.settings.Slot); err != nil {
		return err
	}
	slot, err := c.current.read(c.ctx, c.session)
	if err != nil {
		return err
	}
	c.restart = uint64(slot.RestartLSN)
	switch position := c.recorder.LSN(); {
	case uint64(slot.ConfirmedLSN) > position:
		return fault.Transient("slot %s has been moved", c.settings.Slot)
	case uint64(slot.ConfirmedLSN) < position:
		return c.current.advance(c.ctx, position, c.tend)
	}
	return nil
}

func (c *caller) copy(slot string) (*slotCopy, error) {
	wire, err := c.session.OpenWire(c.ctx, false, c.relayWarning)
	if err != nil {
		return nil, err
	}
	copied, err := copySlot(c.ctx, wire, slot, pg.CatchUpPurpose(c.settings.Slot), []string{c.settings.Publication})
	if err == nil {
		err = copied.limitBuffer(c.ctx)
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
	if err := c.current.call(c.reached + span); err != nil {
		return false, err
	}
	return c.readAnswer(span)
}

// readPair covers about two spans, and leaves the second copy as the current one.
func (c *caller) readPair(span uint64) (dense bool, err error) {
	if c.ahead, err = c.copy(c.current.name); pg.Code(err) != "" {
		return c.readOne(span) // no spare slot or connection after all
	} else if err != nil {
		return false, err
	}
	whole := c.remaining()
	if whole > 2*span+span/2 { // a short rest is not worth reading the WAL again for
		whole = 2 * span
	}
	first := whole / 3 // so that the output starts early
	middle, end := c.reached+first, c.reached+whole
	console.Debug("a second call starts at " + pglogrepl.LSN(middle).String())
	if err := c.current.call(middle); err != nil {
		return false, err
	}
	if err := c.ahead.advance(c.ctx, middle, c.tend); err != nil {
		return false, err
	}
	if err := c.ahead.call(end); err != nil {
		return false, err
	}
	// The second answer counts only if the first has left no gap before it.
	if dense, err = c.readAnswer(first); !dense || err != nil || c.reached < middle {
		return false, err
	}
	c.current.wire.Close()
	c.current, c.ahead = c.ahead, nil
	return c.readAnswer(whole - first)
}

// readAnswer records the current copy's answer, and reports whether it was dense enough to call again.
// Few messages mean WAL that is not published, or a large transaction, which a call would buffer whole.
func (c *caller) readAnswer(span uint64) (dense bool, err error) {
	before, bytesBefore := c.changes.messages, c.changes.bytes
	err = c.read(c.current.wire, c.tend, nil)
	if c.changes.bytes-bytesBefore > maxYield*max(span, minSpan) {
		console.Debug("streaming from here on: the changes are far larger than their WAL, and a call buffers them on the server")
		c.streamOnly = true
	}
	if err != nil || c.arrived() || c.streamOnly {
		return false, err
	}
	slot, err := c.current.read(c.ctx, c.session)
	if err != nil {
		return false, err
	}
	c.reach(uint64(slot.ConfirmedLSN))
	c.restart = uint64(slot.RestartLSN)
	return uint64(c.changes.messages-before)*sparse >= span, nil
}
