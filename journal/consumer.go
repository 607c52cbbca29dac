package journal

import (
	"errors"
	"os"
	"syscall"
	"time"
)

// Consumer cuts batches for one consumer. Each has at most one open, used by one goroutine.
type Consumer struct {
	journal *Journal
	name    string
	ring    *ring
	last    uint64
	failure error
}

// OpenConsumer opens a consumer that AddConsumer has made.
func (j *Journal) OpenConsumer(name string) (*Consumer, error) {
	progress, err := j.Progress(name)
	if err != nil {
		return nil, err
	}
	cuts, err := j.openRing(name, os.O_RDWR)
	if err != nil {
		return nil, err
	}
	c := &Consumer{journal: j, name: name, ring: cuts}
	c.last, err = cuts.last(progress.Number)
	if err == nil && c.last == progress.Number && cuts.capacity > j.ringCapacity {
		err = cuts.resize(j.fs, j.ringCapacity, c.last, c.last)
		if errors.Is(err, syscall.ENOSPC) {
			err = nil // the large ring serves as well
		}
	}
	if err == nil {
		// The last run may have been killed short of a sync.
		err = errors.Join(cuts.file.Sync(), j.fs.SyncDir(j.path("consumers", name)))
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Close closes the consumer's files.
func (c *Consumer) Close() error { return c.ring.file.Close() }

// Last returns the number of the newest cut.
func (c *Consumer) Last() uint64 { return c.last }

// Recall returns a cut that is still pending.
func (c *Consumer) Recall(number uint64) (Cut, error) { return c.ring.read(number) }

// Cut durably records the next batch. acknowledged is the consumer's Progress.Number, as lately read.
func (c *Consumer) Cut(start, end Point, position Position, acknowledged uint64) (Cut, error) {
	cut := Cut{c.last + 1, start, end, position, time.Now().UnixMicro()}
	if c.failure == nil && cut.Number-acknowledged > c.ring.capacity {
		c.failure = c.ring.resize(c.journal.fs, 2*c.ring.capacity+1, acknowledged, c.last)
	}
	if c.failure == nil {
		c.failure = c.ring.write(cut)
	}
	if c.failure != nil {
		return Cut{}, c.failure
	}
	c.last++
	return cut, nil
}
