package publish

import "github.com/nats-io/nats.go/jetstream"

// duplicateWindow watches one stream's answers for a replay that lies across the edge of its duplicate window.
//
// A stream forgets the oldest ids first, so it may store a row's earlier change again and then drop the later one as a repeat.
// The row's last message would so be out of date.
type duplicateWindow struct {
	firstStored   uint64 // the sequence of the first message that this run has added
	firstStoredAt int    // how many messages of the run came before that one
	lastDropped   uint64 // the highest sequence that a repeat was found at
	lastRestored  uint64 // the sequence of the latest repeat that was stored after all
}

// overtaken takes the answer to the run's message number i, which belongs after the first mustPrecede of them.
// It returns the sequence that the stream's copy should follow but does not, or else zero.
func (w *duplicateWindow) overtaken(answer *jetstream.PubAck, i, mustPrecede int) uint64 {
	switch {
	case !answer.Duplicate:
		if w.firstStored == 0 {
			w.firstStored, w.firstStoredAt = answer.Sequence, i
		}
	case answer.Sequence < w.lastRestored:
		return w.lastRestored
	case answer.Sequence <= w.lastDropped: // the input itself repeats
	case answer.Sequence < w.firstStored && w.firstStoredAt < mustPrecede:
		return w.firstStored
	default:
		w.lastDropped = answer.Sequence
	}
	return 0
}
