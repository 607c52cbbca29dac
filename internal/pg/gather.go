package pg

import (
	"io"
	"time"
)

// gatheringReader pauses in a flood of small reads, so that the next finds many messages. The server sends
// each by itself, and waking the reader for each costs it more than the sending. A trickle is never delayed.
type gatheringReader struct {
	from  io.Reader
	since time.Time
	small int // reads since then
}

const (
	smallRead   = 32 << 10
	floodReads  = 16
	floodWithin = time.Millisecond
)

func (g *gatheringReader) Read(into []byte) (int, error) {
	if g.small >= floodReads {
		if time.Since(g.since) < floodWithin {
			time.Sleep(floodWithin)
		}
		g.small, g.since = 0, time.Now()
	}
	read, err := g.from.Read(into)
	if read < smallRead {
		g.small++
	}
	return read, err
}
