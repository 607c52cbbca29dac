package journal

import (
	"errors"
	"time"
)

// Retention says how much a journal keeps of what every consumer has acknowledged. The zero value keeps nothing.
//
// What it keeps are the segments before the tail. No consumer starts there unless it asks to, so they
// count towards no backlog and hold back no position.
type Retention struct {
	Age       time.Duration // keep at least what was stored this lately
	Size      int64         // keep at least this many bytes
	Shortfall int64         // but remove this many bytes in any case, the oldest first
}

// Retain gives the journal a way to learn its retention, which another process may change at any time.
// It must be called before the journal is used.
func (j *Journal) Retain(current func() (Retention, error)) { j.retention = current }

// expired returns how many of the oldest segments go. All of the first spent are acknowledged, and so is everything before that offset.
func (j *Journal) expired(bases []int64, spent int, acknowledged int64) (count int, err error) {
	if spent == 0 || j.retention == nil {
		return spent, nil
	}
	retention, err := j.retention()
	if err != nil || retention.Age == 0 && retention.Size == 0 {
		return spent, err
	}
	reader := j.NewReader()
	defer func() { err = errors.Join(err, reader.Close()) }()
	cutoff := time.Now().Add(-retention.Age).UnixMicro()
	for index := range min(spent, len(bases)-1) {
		next := bases[index+1]
		switch {
		case bases[index]-bases[0] < retention.Shortfall:
		case retention.Size > 0:
			if acknowledged-next < retention.Size {
				return count, nil
			}
		default:
			// Nothing in a segment is newer than the first frame of the next. If that is damaged, a later one tells.
			first, err := reader.Describe(next)
			if errors.Is(err, ErrDamaged) {
				continue
			}
			if err != nil || first.StoredAt >= cutoff {
				return count, err
			}
		}
		count = index + 1
	}
	return count, nil
}

// GiveWay removes the older half of what is retained, for a disk that has filled, and reports whether there was any.
func (j *Journal) GiveWay() (freed bool, err error) {
	err = j.underTrimLock(func() error {
		return j.trim(func(_ []int64, spent int, _ int64) (int, error) {
			freed = spent > 0
			return (spent + 1) / 2, nil
		})
	})
	return freed, err
}

// BacklogStart returns the offset from which the journal is backlog. A consumer that replays what is
// retained takes no more room by it, so only what came after the tail counts.
func (j *Journal) BacklogStart(slowest Progress) int64 {
	tail, err := j.readRegister(j.path("tail"))
	if err != nil { // the next trim mends it, and meanwhile more is counted
		return slowest.End.Offset
	}
	offset, _, _ := unpack[int64](tail)
	return max(offset, slowest.End.Offset)
}

// Segments returns the offset at which each segment below a head begins, the oldest first.
// Those that every consumer has acknowledged may go at any time.
func (j *Journal) Segments(head Head) ([]int64, error) {
	bases, err := j.segments()
	return bases[:segmentOf(bases, head.End.Offset-1)+1], err
}
