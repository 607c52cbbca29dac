package journal

import (
	"errors"
	"os"

	"cdc/internal/vfs"
)

// Trim deletes the segments that every consumer has acknowledged, but for those that the Retention keeps. The one being written stays.
func (j *Journal) Trim() (err error) {
	lock, err := j.fs.Lock(j.path("trim.lock"), false)
	if errors.Is(err, vfs.ErrLocked) {
		return nil // the holder trims, or the next acknowledgement does
	}
	if err != nil {
		return err
	}
	return errors.Join(j.trim(j.expired), lock.Close())
}

func (j *Journal) underTrimLock(work func() error) error {
	lock, err := j.fs.Lock(j.path("trim.lock"), true)
	if err != nil {
		return err
	}
	return errors.Join(work(), lock.Close())
}

// removalRule says how many of the oldest segments go, of the first spent, which are acknowledged.
type removalRule func(bases []int64, spent int, acknowledged int64) (int, error)

// trim moves the tail up to the slowest consumer's segment, and removes what the rule lets go before it.
func (j *Journal) trim(rule removalRule) error {
	slowest, err := j.Slowest()
	if errors.Is(err, ErrDamaged) {
		return nil // that consumer reports it, and all is kept for it meanwhile
	}
	if err != nil {
		return err
	}
	bases, err := j.segments()
	if err != nil {
		return err
	}
	// The segment of the last byte acknowledged stays: the next one may yet be rolled back.
	spent := segmentOf(bases, slowest.End.Offset-1)
	if spent <= 0 {
		return nil
	}
	removed, err := rule(bases, spent, slowest.End.Offset)
	if err != nil {
		return err
	}
	if removed < spent {
		j.trimDue.Store(bases[spent] + j.segmentSize)
	}
	return j.trimTo(bases[spent], bases[:removed])
}

// trimTo stores where a new consumer now begins before it removes anything, so that a segment
// that is missing after that point is known for damage.
func (j *Journal) trimTo(offset int64, bases []int64) error {
	path := j.path("tail")
	tail, err := j.openRegister(path, os.O_RDWR)
	if err == nil {
		if current, _, _ := unpack[int64](tail.value); current < offset {
			err = tail.write(pack(offset))
		}
		err = errors.Join(err, tail.file.Close())
	} else if errors.Is(err, ErrDamaged) {
		err = vfs.Replace(j.fs, path, newRegister(pack(offset)))
	}
	if err != nil {
		return err
	}
	return j.removeSegments(bases)
}

func (j *Journal) removeSegments(bases []int64) error {
	for _, base := range bases {
		if err := j.fs.RemoveAll(j.segmentPath(base)); err != nil {
			return err
		}
	}
	return nil
}

// Purge is a Trim that keeps nothing acknowledged for a late consumer and, with no consumer, nothing at all.
// What the Retention keeps stays on disk. There must be no writer.
func (j *Journal) Purge() error { return j.purge(true, j.expired) }

func (j *Journal) purge(evenUnread bool, rule removalRule) (err error) {
	lock, err := j.fs.Lock(j.path("trim.lock"), true)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	// A reader may have the last segment open, and would take what a killed writer left in it for the next frame.
	writer, err := j.NewWriter()
	if err != nil {
		return err
	}
	end := writer.End()
	names, listing := j.Consumers()
	if err := errors.Join(writer.Close(), listing); err != nil {
		return err
	}
	slowest := Progress{End: end}
	if len(names) > 0 || !evenUnread {
		slowest, err = j.Slowest()
	}
	bases, listing := j.segments()
	if err := errors.Join(err, listing); err != nil {
		return err
	}
	spent := len(bases)
	if slowest.End != end {
		spent = max(0, segmentOf(bases, slowest.End.Offset))
	}
	removed, err := rule(bases, spent, slowest.End.Offset)
	if err != nil {
		return err
	}
	return j.trimTo(slowest.End.Offset, bases[:removed])
}

// Reclaim makes room on a full disk: it removes the last segment too, if every consumer is past it,
// and reports whether it removed any. There must be no writer.
func (j *Journal) Reclaim() (freed bool, err error) {
	names, err := j.Consumers()
	if err != nil || len(names) == 0 { // all is then kept for the first to come
		return false, err
	}
	before, err := j.segments()
	if err != nil {
		return false, err
	}
	if err := j.purge(false, func(_ []int64, spent int, _ int64) (int, error) { return spent, nil }); err != nil {
		return false, err
	}
	after, err := j.segments()
	return len(after) < len(before), err
}

// VerifyTail returns the damage that would keep a new consumer from starting.
func (j *Journal) VerifyTail() error {
	return j.underTrimLock(func() error {
		_, err := j.oldestTransaction()
		return err
	})
}

// oldestTransaction finds the start of the oldest whole transaction from the tail on.
func (j *Journal) oldestTransaction() (start Point, err error) {
	head, err := j.Head()
	if err != nil {
		return start, err
	}
	tail, err := j.readRegister(j.path("tail"))
	if err != nil {
		return start, err
	}
	reader := j.NewReader()
	defer func() { err = errors.Join(err, reader.Close()) }()
	for offset, _, _ := unpack[int64](tail); offset < head.End.Offset; {
		frame, err := reader.Describe(offset)
		if err != nil || !frame.Continued {
			return frame.Start, err
		}
		offset = frame.End().Offset
	}
	return head.End, nil
}
