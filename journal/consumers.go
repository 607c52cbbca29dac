package journal

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"cdc/internal/vfs"
)

// Consumers lists the consumers by name.
func (j *Journal) Consumers() ([]string, error) {
	names, err := j.fs.List(j.path("consumers"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, damaged(j.path("consumers"), 0, "the directory is missing")
	}
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, ".") }), err
}

// Slowest returns the progress of the consumer that is furthest behind.
// With no consumer, it is that of one about to start at the oldest frame kept.
func (j *Journal) Slowest() (Progress, error) {
	names, err := j.Consumers()
	if err != nil {
		return Progress{}, err
	}
	var slowest *Progress
	for _, name := range names {
		progress, err := j.Progress(name)
		switch {
		case errors.Is(err, ErrNoConsumer): // dropped since the listing
		case err != nil:
			return Progress{}, err
		case slowest == nil || progress.End.Event < slowest.End.Event:
			slowest = &progress
		}
	}
	if slowest != nil {
		return *slowest, nil
	}
	start, err := j.oldestTransaction()
	return Progress{End: start}, err
}

// AddConsumer makes a consumer, unless it exists, and returns its progress.
// A new one starts at the oldest whole transaction that is not merely retained or, with atHead, past everything.
func (j *Journal) AddConsumer(name string, atHead bool) (progress Progress, added bool, err error) {
	return j.AddConsumerAt(name, func(head Head) (Point, error) {
		if atHead {
			return head.End, nil
		}
		return j.oldestTransaction()
	})
}

// AddConsumerAt is AddConsumer for one that starts where find says, which must be between two transactions.
// Nothing is trimmed while find runs.
func (j *Journal) AddConsumerAt(name string, find func(Head) (Point, error)) (progress Progress, added bool, err error) {
	if progress, err = j.Progress(name); !errors.Is(err, ErrNoConsumer) {
		// Whoever made it may have been killed short of this sync.
		return progress, false, errors.Join(err, j.fs.SyncDir(j.path("consumers")))
	}
	lock, err := j.fs.Lock(j.path("trim.lock"), true)
	if err != nil {
		return progress, false, err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if progress, err = j.Progress(name); !errors.Is(err, ErrNoConsumer) {
		return progress, false, err
	}
	if _, err := j.Consumers(); err != nil {
		return progress, false, err
	}
	head, err := j.Head()
	progress = Progress{CreatedAt: time.Now().UnixMicro(), Nonce: rand.Uint32()}
	if err == nil {
		progress.End, err = find(head)
	}
	if err != nil {
		return progress, false, err
	}
	return progress, true, j.writeConsumer(name, progress)
}

func (j *Journal) writeConsumer(name string, progress Progress) error {
	draft := j.path("consumers", ".draft")
	if err := errors.Join(j.fs.RemoveAll(draft), j.fs.Mkdir(draft)); err != nil {
		return err
	}
	err := errors.Join(
		vfs.WriteFile(j.fs, draft+"/acked", newRegister(pack(progress))),
		vfs.WriteFile(j.fs, draft+"/cuts", newRing(j.ringCapacity, 0)),
		vfs.WriteFile(j.fs, draft+"/ack.lock", nil),
		j.fs.SyncDir(draft))
	if err != nil {
		return err
	}
	if err := j.fs.Rename(draft, j.path("consumers", name)); err != nil {
		return err
	}
	return j.fs.SyncDir(j.path("consumers"))
}

// DropConsumer forgets a consumer, so that the journal no longer waits for it.
func (j *Journal) DropConsumer(name string) error {
	dropped := j.path("consumers", ".dropped-"+name)
	if err := j.fs.RemoveAll(dropped); err != nil {
		return err
	}
	if err := j.fs.Rename(j.path("consumers", name), dropped); err != nil {
		return err
	}
	return errors.Join(j.fs.SyncDir(j.path("consumers")), j.fs.RemoveAll(dropped), j.Trim())
}
