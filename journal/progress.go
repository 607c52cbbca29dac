package journal

import (
	"errors"
	"io/fs"
	"os"
	"time"
)

// Progress is how far a consumer has acknowledged.
type Progress struct {
	CreatedAt      int64  // in Unix microseconds; with Nonce, tells the consumer from every other, past or future
	Nonce          uint32 // random
	Number         uint64 // of the last cut acknowledged
	End            Point
	Position       Position
	AcknowledgedAt int64 // in Unix microseconds; zero before the first time
}

// Errors of Progress and Acknowledge.
var (
	ErrNoConsumer = errors.New("no such consumer")
	ErrNoCut      = errors.New("no such batch was handed out")
	ErrOutOfOrder = errors.New("an earlier batch is pending")
)

// Progress returns a consumer's durable progress.
func (j *Journal) Progress(consumer string) (Progress, error) {
	path := j.path("consumers", consumer, "acked")
	value, err := j.readRegister(path)
	if errors.Is(err, ErrDamaged) {
		if _, listed := j.fs.List(j.path("consumers", consumer)); errors.Is(listed, fs.ErrNotExist) {
			return Progress{}, ErrNoConsumer
		}
		value, err = j.readRegister(path) // another process may have just added it
	}
	if err != nil {
		return Progress{}, err
	}
	return decodeProgress(path, value)
}

func decodeProgress(path string, value []byte) (Progress, error) {
	progress, _, ok := unpack[Progress](value)
	if !ok {
		return progress, damaged(path, 0, "the record is too short")
	}
	return progress, nil
}

// LastCut returns the number of a consumer's newest cut, given its progress.
func (j *Journal) LastCut(consumer string, progress Progress) (uint64, error) {
	cuts, err := j.openRing(consumer, os.O_RDONLY)
	if err != nil {
		return 0, err
	}
	last, err := cuts.last(progress.Number)
	return last, errors.Join(err, cuts.file.Close())
}

// Acknowledge durably moves a consumer past a cut, and trims the journal. A cut that is already
// acknowledged is no error. Without through, the cut must be the oldest one pending.
func (j *Journal) Acknowledge(consumer string, number uint64, through bool) error {
	return j.advance(consumer, func(progress *Progress, cuts *ring) error {
		if number <= progress.Number {
			return nil
		}
		switch last, err := cuts.last(progress.Number); {
		case err != nil:
			return err
		case number > last:
			return ErrNoCut
		case number > progress.Number+1 && !through:
			return ErrOutOfOrder
		}
		cut, err := cuts.read(number)
		progress.Number, progress.End, progress.Position = number, cut.End, cut.Position
		return err
	})
}

// Discard acknowledges all that the journal holds, handed out or not. The consumer must not be open.
func (j *Journal) Discard(consumer string) error {
	head, err := j.Head()
	if err != nil {
		return err
	}
	return j.advance(consumer, func(progress *Progress, cuts *ring) (err error) {
		progress.End, progress.Position = head.End, head.Position
		progress.Number, err = cuts.last(progress.Number)
		return err
	})
}

func (j *Journal) advance(consumer string, move func(*Progress, *ring) error) (err error) {
	lock, err := j.fs.Lock(j.path("consumers", consumer, "ack.lock"), true)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	path := j.path("consumers", consumer, "acked")
	acked, err := j.openRegister(path, os.O_RDWR)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, acked.file.Close()) }()
	before, err := decodeProgress(path, acked.value)
	if err != nil {
		return err
	}
	cuts, err := j.openRing(consumer, os.O_RDONLY)
	if err != nil {
		return err
	}
	progress := before
	if err := errors.Join(move(&progress, cuts), cuts.file.Close()); err != nil || progress == before {
		return err
	}
	progress.AcknowledgedAt = time.Now().UnixMicro()
	if err := acked.write(pack(progress)); err != nil {
		return err
	}
	j.announce(func() { j.synced[path] = acked.generation })
	if progress.End.Offset <= j.trimDue.Load() {
		return nil // a trim lists every segment, and there may be a great many
	}
	return j.Trim()
}
