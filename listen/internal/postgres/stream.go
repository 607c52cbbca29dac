package postgres

import (
	"errors"
	"time"

	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/pgoutput"
)

const statusInterval = time.Second

// errFarBehind ends a stream that the SQL route would outrun.
var errFarBehind = errors.New("far behind the server")

// streamer reads the slot itself, and sends it feedback.
type streamer struct {
	recording *recording
	reader    *pgoutput.Reader
	slot      *slotKeeper
	wire      *pg.Wire
	sender    *pgoutput.Sender

	received     uint64
	statusAt     time.Time
	figuresCount int // messages, as of the last figures
}

func stream(r *recording) error {
	f, settings := r.follower, r.follower.recorder.Settings()
	wire, err := f.session.OpenWire(r.ctx, true, f.source.relayWarning)
	if err != nil {
		return err
	}
	defer wire.Close()
	wire.Messages = len(r.reader.Prefixes) > 0
	start := wire.StartReplication
	if takesParts(r) {
		defer useSpool(r)()
		start = wire.StartReplicationInParts
	}
	if err := start(r.ctx, settings.Slot, r.writer.Position(), settings.Publication); err != nil {
		return err
	}
	// Only now can nobody else move the slot; one that is past the journal would have started later without a word.
	if err := f.slot.readFigures(r.ctx); err != nil {
		return err
	}
	s := &streamer{recording: r, reader: r.reader, slot: f.slot, wire: wire, sender: pgoutput.WatchSender(f.session, wire, r.reader)}
	err = r.read(wire, s.runChores, s.keepalive)
	if err == nil && !r.ended() {
		err = fault.Transient("the server ended the stream")
	}
	if !fault.IsTransient(err) && s.sendStatus(false) == nil && !r.reader.InTransaction {
		wire.EndReplication()
	}
	return err
}

func (s *streamer) keepalive() error {
	s.received = max(s.received, s.reader.LSN)
	if s.reader.ReplyWanted {
		return s.sendStatus(false)
	}
	return nil
}

// sendStatus confirms what feedback allows. A server that is shutting down waits until the flush position that it has
// catches up with what it sent. So while feedback is short of that, the last message has no flush position.
func (s *streamer) sendStatus(replyWanted bool) error {
	feedback, isNew, err := s.slot.feedback()
	if err != nil {
		return err
	}
	s.received, s.statusAt = max(s.received, s.recording.reached), time.Now()
	if isNew {
		if err := s.wire.SendStatus(s.received, feedback, false); err != nil {
			return err
		}
		s.slot.noteConfirmed(feedback)
	}
	if confirmed := *s.slot.confirmed; confirmed >= s.received {
		return s.wire.SendStatus(s.received, confirmed, replyWanted)
	}
	return s.wire.SendStatus(s.received, 0, replyWanted)
}

func (s *streamer) runChores() error {
	r := s.recording
	if err := s.slot.server.WouldWait(); err != nil { // the setting changes with a reload
		return err
	}
	drained, replyWanted, err := s.sender.Check(r.ctx, r.end())
	if err != nil {
		return err
	}
	if drained {
		r.reached = r.end()
		if err := r.pass(); err != nil {
			return err
		}
	}
	_, isNew, err := s.slot.feedback()
	if err == nil && (isNew || replyWanted || time.Since(s.statusAt) > statusInterval) {
		err = s.sendStatus(replyWanted)
	}
	if err != nil || !s.slot.figuresAreDue() {
		return err
	}
	return s.checkPace()
}

func (s *streamer) checkPace() error {
	const busy = 100_000 // messages between two readings of the figures
	wasBusy := s.reader.Messages-s.figuresCount > busy
	if s.figuresCount != 0 && s.reader.Messages != s.figuresCount {
		s.slot.noteProgress() // the journal shows none until a long transaction has ended
	}
	s.figuresCount = s.reader.Messages
	if err := s.slot.checkPace(s.recording.ctx); err != nil {
		return err
	}
	inLargeTransaction := s.recording.writer.Spooled() || s.reader.Spool != nil && !s.reader.Spool.Empty()
	if wasBusy && !inLargeTransaction && worthLeavingStream(s.recording) {
		return errFarBehind
	}
	return nil
}
