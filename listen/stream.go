package listen

import (
	"errors"
	"time"

	"cdc/internal/fault"
	"cdc/internal/pg"
)

const statusInterval = time.Second

// errFarBehind ends a stream that the SQL route would outrun.
var errFarBehind = errors.New("far behind the server")

// streamer reads the slot itself, and sends it feedback.
type streamer struct {
	*recording
	wire *pg.Wire

	received     uint64
	statusAt     time.Time
	sender       *sender
	figuresCount int // messages, as of the last figures
}

func (r *recording) stream() error {
	wire, err := r.session.OpenWire(r.ctx, true, r.relayWarning)
	if err != nil {
		return err
	}
	defer wire.Close()
	if err := wire.StartReplication(r.ctx, r.settings.Slot, r.recorder.LSN(), r.settings.Publication); err != nil {
		return err
	}
	// Only now can nobody else move the slot; one that is past the journal would have started later without a word.
	if err := r.readFigures(r.ctx); err != nil {
		return err
	}
	s := &streamer{recording: r, wire: wire, sender: watchSender(r.session, wire, r.changes)}
	err = r.read(wire, s.tend, s.keepalive)
	if err == nil && !r.arrived() {
		err = fault.Transient("the server ended the stream")
	}
	if !fault.IsTransient(err) && s.sendStatus(false) == nil && !r.changes.inTransaction {
		wire.EndReplication()
	}
	return err
}

func (l *listener) relayWarning(message string) { l.warnOnce("the server warns: " + message) }

func (s *streamer) keepalive() error {
	s.received = max(s.received, s.changes.lsn)
	if s.changes.packet.ReplyWanted {
		return s.sendStatus(false)
	}
	return nil
}

// sendStatus confirms what feedback allows. While that is short of what was received,
// it ends with no flush position, for a server that is shutting down waits until one that it has catches up.
func (s *streamer) sendStatus(replyWanted bool) error {
	_, feedback, err := s.recorder.Feedback()
	if err != nil {
		return err
	}
	s.received, s.statusAt = max(s.received, s.reached), time.Now()
	if feedback > s.confirmed {
		if err := s.wire.SendStatus(s.received, feedback, false); err != nil {
			return err
		}
		s.noteFeedback(feedback)
	}
	if s.confirmed >= s.received {
		return s.wire.SendStatus(s.received, s.confirmed, replyWanted)
	}
	return s.wire.SendStatus(s.received, 0, replyWanted)
}

func (s *streamer) tend() error {
	if err := s.server.WouldWait(); err != nil { // the setting changes with a reload
		return err
	}
	drained, replyWanted, err := s.sender.check(s.ctx, s.end())
	if err != nil {
		return err
	}
	if drained {
		s.reached = s.end()
	}
	_, feedback, err := s.recorder.Feedback()
	if err == nil && (feedback > s.confirmed || replyWanted || time.Since(s.statusAt) > statusInterval) {
		err = s.sendStatus(replyWanted)
	}
	if err != nil || !s.figuresAreDue() {
		return err
	}
	const busy = 100_000 // messages between two readings of the figures
	wasBusy := s.changes.messages-s.figuresCount > busy
	if s.figuresCount, err = s.changes.messages, s.readFigures(s.ctx); err == nil && wasBusy && !s.open.spooled && s.worthLeavingStream() {
		return errFarBehind
	}
	return err
}
