package journal

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"cdc/internal/vfs"
)

// Writer appends frames. A journal has at most one, used by one goroutine.
type Writer struct {
	journal  *Journal
	register *register
	head     Head

	segment     vfs.File // nil until the next frame needs one
	base        int64
	end         Point // past head.End while frames wait for their commit
	storedAt    int64
	continues   bool
	newSegment  bool
	appended    bool // since the last commit, even in part
	headInDoubt bool // a write of the head failed, and may have reached the disk
	failure     error
}

// NewWriter opens the journal for appending, and drops whatever lies past the head.
func (j *Journal) NewWriter() (*Writer, error) {
	opened, err := j.openRegister(j.path("head"), os.O_RDWR)
	if err != nil {
		return nil, err
	}
	w := &Writer{journal: j, register: opened}
	if w.head, err = j.decodeHead(opened.value); err == nil {
		err = w.dropTail()
	}
	if err != nil {
		return nil, errors.Join(err, w.closeSegment(), opened.file.Close())
	}
	w.publish()
	return w, nil
}

// Close gives back the room of the frames that were not committed, so that a transaction
// that filled the disk leaves it as it was.
func (w *Writer) Close() (err error) {
	if w.appended && !w.headInDoubt {
		err = w.dropTail()
	}
	if !w.headInDoubt { // else readers in this process keep to the last head that is known to be durable
		w.journal.announce(func() { w.journal.written = nil })
	}
	return errors.Join(err, w.closeSegment(), w.register.file.Close())
}

func (w *Writer) closeSegment() error {
	segment := w.segment
	if w.segment = nil; segment == nil {
		return nil
	}
	return segment.Close()
}

// Head returns the last commit.
func (w *Writer) Head() Head { return w.head }

// End returns where the next frame will start.
func (w *Writer) End() Point { return w.end }

// Append adds a frame, which readers see after the next Commit. It takes Events, Position, Continues and Payload from frame.
func (w *Writer) Append(frame Frame) error {
	return w.guard(func() error {
		if len(frame.Payload) > math.MaxUint32 {
			return fmt.Errorf("a row of %d bytes is over the journal's limit of 4 GiB", len(frame.Payload))
		}
		w.appended = true
		if w.segment == nil || w.end.Offset-w.base >= w.journal.segmentSize {
			if err := w.startSegment(); err != nil {
				return err
			}
		}
		frame.Start, frame.Continued, frame.length = w.end, w.continues, uint32(len(frame.Payload))
		frame.StoredAt = time.Now().UnixMicro()
		if _, err := w.segment.WriteAt(frame.header(), w.end.Offset-w.base); err != nil {
			return err
		}
		if _, err := w.segment.WriteAt(frame.Payload, w.end.Offset-w.base+frameHeaderSize); err != nil {
			return err
		}
		w.end, w.continues, w.storedAt = frame.End(), frame.Continues, frame.StoredAt
		return nil
	})
}

func (w *Writer) startSegment() (err error) {
	if w.segment != nil {
		if err := errors.Join(w.segment.Sync(), w.closeSegment()); err != nil {
			return err
		}
	}
	w.base, w.newSegment = w.end.Offset, true
	w.segment, err = w.journal.fs.OpenFile(w.journal.segmentPath(w.base), os.O_RDWR|os.O_CREATE|os.O_TRUNC)
	return err
}

// Commit makes the appended frames durable, together with the position, its mark and,
// unless it is nil, a new state for the source.
func (w *Writer) Commit(position Position, mark, state []byte) error {
	return w.guard(func() (err error) {
		if w.continues {
			return errors.New("commit inside a transaction")
		}
		next := Head{w.end, position, w.storedAt, slices.Clone(mark), w.head.state}
		if w.end != w.head.End {
			if err := w.segment.Sync(); err != nil {
				return err
			}
		}
		if w.newSegment {
			if err := w.journal.fs.SyncDir(w.journal.path("log")); err != nil {
				return err
			}
		}
		if state != nil {
			if next.state, err = w.writeState(state); err != nil {
				return err
			}
		}
		w.headInDoubt = true
		if err := w.register.write(append(pack(headRecord{next.End, position, next.StoredAt, next.state}), mark...)); err != nil {
			return err
		}
		w.head, w.newSegment, w.appended, w.headInDoubt = next, false, false, false
		w.publish()
		return nil
	})
}

func (w *Writer) publish() {
	head := w.head
	w.journal.announce(func() { w.journal.written = &head })
}

// dropTail removes what lies past the head, and opens the last segment.
func (w *Writer) dropTail() error {
	w.end, w.storedAt = w.head.End, w.head.StoredAt
	bases, err := w.journal.segments()
	if err = errors.Join(err, w.closeSegment()); err != nil {
		return err
	}
	if len(bases) == 0 {
		return vfs.MkdirAll(w.journal.fs, w.journal.path("log"))
	}
	last := segmentOf(bases, w.end.Offset-1)
	// A segment that a power cut brought back would hide the frames that are written in its place.
	if err := errors.Join(w.journal.removeSegments(bases[last+1:]), w.journal.fs.SyncDir(w.journal.path("log"))); err != nil || last < 0 {
		return err
	}
	return w.resumeSegment(bases[last])
}

func (w *Writer) resumeSegment(base int64) (err error) {
	w.base = base
	if w.segment, err = w.journal.fs.OpenFile(w.journal.segmentPath(base), os.O_RDWR); err != nil {
		return err
	}
	size, err := w.segment.Size()
	switch length := w.end.Offset - base; {
	case err != nil || size == length:
		return err
	case size < length:
		// Readers report the damage when they reach it; new frames must not land in the hole.
		return w.closeSegment()
	default:
		return errors.Join(w.segment.Truncate(length), w.segment.Sync())
	}
}

func (w *Writer) guard(operation func() error) error {
	if w.failure == nil {
		w.failure = operation()
	}
	return w.failure
}
