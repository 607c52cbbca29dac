// Package history reads what a capture's journal keeps, acknowledged or not, by time, table and key.
//
// It is no consumer: it takes no lock, and holds nothing back from being trimmed.
//
// A change's time is that of its commit, by the source's clock. A polled or copied row has none, and counts
// from when it was stored. There is no index: a search finds its first segment by bisection, and reads on from there.
package history

import (
	"errors"
	"fmt"
	"math"
	"sort"
	"time"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/journal"
)

// frame is a stored frame with its events.
type frame struct {
	*journal.Frame
	events *codec.Frame
}

// timeOf returns an event's time in Unix microseconds.
func (f frame) timeOf(event int) int64 {
	if at, _ := f.events.CommittedAt(event); at != 0 {
		return at
	}
	return f.StoredAt
}

// lastCommit returns the latest commit time in the frame; zero if it has only polled or copied rows.
func (f frame) lastCommit() (latest int64) {
	for event := range f.events.Len() {
		at, _ := f.events.CommittedAt(event)
		latest = max(latest, at)
	}
	return latest
}

// kept is a journal as it stood at one moment. Its oldest segments may since have gone.
type kept struct {
	capture  *capture.Capture
	head     journal.Head
	segments []int64

	decoder codec.Decoder
	decoded codec.Frame
}

func open(c *capture.Capture, head journal.Head) (*kept, error) {
	segments, err := c.Journal.Segments(head)
	return &kept{capture: c, head: head, segments: segments}, err
}

// decode returns a frame that is valid until the next call.
func (k *kept) decode(stored *journal.Frame) (frame, error) {
	err := k.decoder.DecodeInto(&k.decoded, stored.Payload)
	if errors.Is(err, codec.ErrNewerFrame) {
		return frame{}, fault.New(fault.Usage, "the journal's frame at offset %d was %w", stored.Start.Offset, err).Hint("upgrade cdc")
	}
	if err == nil && (k.decoded.Len() != int(stored.Events) || stored.Events == 0) {
		err = fmt.Errorf("the frame does not hold %d events", stored.Events)
	}
	if err != nil {
		return frame{}, fault.New(fault.Continuity, "%w at offset %d: %w", journal.ErrDamaged, stored.Start.Offset, err)
	}
	return frame{stored, &k.decoded}, nil
}

// seek returns the offset of a segment before which every change is earlier than a time, and whether that is the oldest.
func (k *kept) seek(at int64) (offset int64, atFront bool) {
	if len(k.segments) == 0 {
		return k.head.End.Offset, true
	}
	if at == math.MinInt64 {
		return k.segments[0], true
	}
	reader := k.capture.Journal.NewReader()
	defer func() { _ = reader.Close() }() // nothing was written
	reaching := sort.Search(len(k.segments), func(index int) bool {
		// A segment that cannot be read goes by the next. The scan meets its error, if that matters.
		for _, base := range k.segments[index:] {
			if first, err := k.readFrame(reader, base); err == nil {
				// When it was stored would do, but for a source whose clock is ahead; and its commits would, but for copied rows.
				return max(first.StoredAt, first.lastCommit()) >= at
			}
		}
		return true
	})
	start := max(0, reaching-1)
	if k.capture.Config.Command != capture.Poll {
		start = k.backToEarlierCommits(reader, start, at)
	}
	return k.segments[start], start == 0
}

// backToEarlierCommits goes back from a segment to one before which no commit is as late as a time.
//
// Copied rows say nothing of the source's clock, so only a commit can show that. Commit times are in
// order only nearly, so it takes two segments that begin with an earlier one.
func (k *kept) backToEarlierCommits(reader *journal.Reader, from int, at int64) (start int) {
	start = from
	for index, earlier := from, 0; index >= 0 && earlier < 2; index-- {
		if 0 < index && index < from && k.standsStill(reader, index) {
			continue
		}
		first, err := k.readFrame(reader, k.segments[index])
		var commit int64
		if err == nil {
			commit = first.lastCommit()
		}
		if err == nil && commit == 0 && index < from && k.standsStill(reader, index) {
			continue // the journal begins with a copy, which need not be read
		}
		if start = index; commit != 0 && commit < at {
			earlier++
		}
	}
	return start
}

// standsStill reports whether no transaction lies between the first frame of a segment and that of the next.
func (k *kept) standsStill(reader *journal.Reader, index int) bool {
	first, err := reader.Describe(k.segments[index])
	if err != nil {
		return false
	}
	next, err := reader.Describe(k.segments[index+1])
	return err == nil && next.Position == first.Position && !next.Continues
}

func (k *kept) readFrame(reader *journal.Reader, offset int64) (frame, error) {
	stored, err := reader.Read(offset, nil)
	if err != nil {
		return frame{}, err
	}
	return k.decode(&stored)
}

// beginning is where the journal's first whole transaction starts.
type beginning struct {
	journal.Point
	at int64 // its time; with none, that of the last frame that there was
}

func (k *kept) beginning() (beginning, error) {
	if len(k.segments) > 0 {
		for stored, err := range k.capture.Journal.Scan(k.segments[0], k.head.End.Offset) {
			if err != nil {
				return beginning{Point: stored.Start}, err
			}
			if stored.Continued {
				continue
			}
			first, err := k.decode(stored)
			if err != nil {
				return beginning{Point: stored.Start}, err
			}
			return beginning{stored.Start, first.timeOf(0)}, nil
		}
	}
	return beginning{k.head.End, k.head.StoredAt}, nil
}

// lacks reports whether changes from that time on may be among those that were trimmed.
func (b beginning) lacks(since int64) bool { return b.Event > 0 && since <= b.at }

// spell writes a time as --since and --from read it.
func spell(unixMicro int64) string {
	return time.UnixMicro(unixMicro).UTC().Format("2006-01-02 15:04:05.000 UTC")
}
