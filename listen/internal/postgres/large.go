package postgres

import (
	"fmt"

	"cdc/internal/console"
	"cdc/internal/pgoutput"
)

// A call cannot go on with the transaction that the last one left open, so a large one has to fit into a single call.
const (
	minLargeSpan   = 4 * minSpan
	maxLargeSpan   = 768 << 20
	maxLargeAnswer = 512 << 20 // as foreseen from the transaction's beginning
)

// readLarge is for when calls have found little. If that is because a large transaction is under way, it takes
// the rest of the backlog in one call, in parts, which costs the server half as much as streaming them.
func (c *caller) readLarge() error {
	r := c.recording
	if !c.mayReadLarge() {
		return nil
	}
	// The beginning does not tell what follows, and a compressed value is a hundred times its WAL in an answer.
	if limited, err := c.current.HasBufferLimit(r.ctx); err != nil {
		return err
	} else if !limited {
		console.Debug("streaming the rest: with no temp_file_limit, one call for all of it might fill the server's disk")
		return nil
	}
	if err := c.current.AskForParts(r.ctx); err != nil {
		return err
	}
	yield, err := c.readParts(probeSpan)
	if err != nil || yield == 0 || r.ended() || r.follower.source.streamOnly {
		return err
	}
	if answer := yield * float64(remaining(r)); answer > maxLargeAnswer {
		console.Debug(fmt.Sprintf("streaming a large transaction, of which a call would buffer some %.0f MB on the server", answer/1e6))
		return nil
	}
	console.Debug("one call takes a large transaction")
	_, err = c.readParts(remaining(r))
	return err
}

// mayReadLarge wants the call to end the recording. A stream after it would have the server decode the transaction again, onto its disk.
func (c *caller) mayReadLarge() bool {
	r := c.recording
	if r.ended() || r.follower.source.streamOnly || !takesParts(r) {
		return false
	}
	span, rereading := remaining(r), r.reached-min(c.restart, r.reached)
	fits := span >= minLargeSpan && span <= min(maxLargeSpan, uint64(c.settings.MaxBacklog)) && rereading <= span/4
	return fits && r.reached+span == r.end()
}

// readParts makes one call, and returns the yield of the transactions that it has left open. Those are sent again from their beginning.
func (c *caller) readParts(span uint64) (yield float64, err error) {
	r := c.recording
	defer useSpool(r)()
	_, err = c.readOne(span)
	return r.reader.Spool.Yield(), err
}

// takesParts is false where large transactions are to come whole. A capture that
// must stop at one would only learn so at its commit, after it had taken all of it.
func takesParts(r *recording) bool { return !r.follower.source.wholeOnly && r.writer.AllowsLarge() }

// useSpool gives the reader a spool, for one stream or one call.
func useSpool(r *recording) (done func()) {
	f := r.follower
	spool := pgoutput.NewSpool(f.recorder.Capture.Path, func(xids []uint32) (bool, error) { return f.session.AnyAborted(r.ctx, xids) })
	spool.Prefixes, r.reader.Spool = r.reader.Prefixes, spool
	return func() {
		spool.Close()
		r.reader.Spool = nil
	}
}
