package history

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize/english"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/journal"
)

// Start is the --from of cdc read.
type Start struct {
	Typed string
	At    time.Time // zero for the oldest transaction kept
}

// AddConsumer makes a consumer that starts with the first transaction from a time on.
// One that was made with the same words goes on where it is, so that a service can be started again with its own command line.
func AddConsumer(dir, name, consumer string, start Start) error {
	c, err := capture.Open(dir, name)
	if err != nil {
		return err
	}
	if err := c.CheckNotSyncs(consumer); err != nil {
		return err
	}
	lock, err := c.LockConsumer(consumer)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()

	var pending uint64
	_, added, err := c.Journal.AddConsumerAt(consumer, func(head journal.Head) (journal.Point, error) {
		point, err := findStart(c, head, start.At)
		pending = head.End.Event - point.Event
		return point, err
	})
	if err != nil {
		return err
	}
	note := filepath.Join(c.Path, "consumers", consumer, "from")
	if added {
		console.Note(fmt.Sprintf("consumer %s is new, and starts %s back; from now on the journal keeps every event until it has acknowledged it",
			consumer, english.Plural(int(pending), "event", "")), "when it has done its job: "+c.DropConsumerCommand(consumer))
		return os.WriteFile(note, []byte(start.Typed), 0o600)
	}
	if typed, _ := os.ReadFile(note); string(typed) != start.Typed {
		return fault.New(fault.Usage, "--from starts a new consumer, and capture %s has a consumer %s already", c.Name, consumer).
			Hint("name a new one with --consumer; or leave out --from, to go on where that one is").
			Hint("to look at the past without a consumer: %s --since TIME", c.Command("log"))
	}
	console.Note(fmt.Sprintf("consumer %s was made with this --from before, and goes on where it is", consumer))
	return nil
}

func findStart(c *capture.Capture, head journal.Head, at time.Time) (journal.Point, error) {
	k, err := open(c, head)
	if err != nil {
		return journal.Point{}, err
	}
	if at.IsZero() {
		first, err := k.beginning()
		if err == nil && first.Event > 0 {
			console.Warn(goneMessage(first))
		}
		return first.Point, err
	}
	since := at.UnixMicro()
	missing := gaps{capture: c, since: since, until: since}
	offset, atFront := k.seek(since)
	for stored, err := range c.Journal.Scan(offset, head.End.Offset) {
		if err != nil {
			return journal.Point{}, err
		}
		if stored.Continued {
			continue
		}
		read, err := k.decode(stored)
		if err == nil && atFront && missing.epoch == 0 {
			err = missing.refuseGone(beginning{stored.Start, read.timeOf(0)})
		}
		if err != nil {
			return journal.Point{}, err
		}
		missing.pass(read)
		for event := range read.events.Len() {
			if read.timeOf(event) >= since {
				return journal.Point{Offset: stored.Start.Offset, Event: stored.Start.Event + uint64(event)}, nil
			}
		}
	}
	if atFront && missing.epoch == 0 {
		err = missing.refuseGone(beginning{head.End, head.StoredAt})
	}
	return head.End, err
}

// refuseGone is tellOfBeginning for a consumer, which would go on as if it had everything since its start.
func (g *gaps) refuseGone(first beginning) error {
	if first.lacks(g.since) {
		return fault.New(fault.Usage, "%s", goneMessage(first)).Hint("to start there, give --from oldest")
	}
	g.tellOfBeginning(first)
	return nil
}
