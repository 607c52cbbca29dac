// Package ledger remembers which version of each row was last delivered, in one bbolt file for all of a capture's tables.
//
// Each table has a [Book]. Changes to any of them wait in memory, go into a commit of the journal, and only then into the file:
//
//	journal.Commit(events, stamp, ledger.Changes())
//	ledger.Store(stamp)
//
// A crash between the two leaves the file one commit behind, and [Open] redoes that commit from the journal's copy.
// A ledger that were ahead of the journal would hold back rows that never went out. One that were behind would too:
// a row that goes from A to B and back to A would look unchanged.
//
// A Ledger is for one goroutine.
package ledger

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"syscall"

	"go.etcd.io/bbolt"
	bbolterrors "go.etcd.io/bbolt/errors"

	"cdc/internal/vfs"
)

// ErrLost says that the ledger's file cannot be trusted.
var ErrLost = errors.New("the record of what was delivered is lost or damaged")

var (
	stampBucket   = []byte("stamp")
	recordsBucket = []byte("records")
)

// Stamp names a ledger and counts its commits.
type Stamp struct{ ID, Commits uint64 }

func (s Stamp) bytes() []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, s.ID), s.Commits)
}

// Ledger is the open file, and the changes that wait for it.
type Ledger struct {
	db   *bbolt.DB
	path string

	reading *bbolt.Tx
	cursors map[uint64]*bbolt.Cursor // by book, within reading
	size    int64
	touches int

	changes               []byte
	changing              uint64                // the book of the last change
	pending               map[pendingKey][]byte // the entries in changes
	lastRead, lastChanged lastKey
	jumps                 int // about how many pages of the file the changes touch
}

type pendingKey struct {
	book uint64
	key  string
}

// Create makes an empty ledger, in place of any that is there.
func Create(path string) (*Ledger, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	l, err := Open(path, Stamp{}, nil)
	if err != nil {
		return nil, err
	}
	return l, vfs.Disk.SyncDir(filepath.Dir(path))
}

// Open opens the ledger that the journal's last commit names, and redoes that commit's changes if the file lacks them.
func Open(path string, want Stamp, changes []byte) (*Ledger, error) {
	l := &Ledger{path: path, cursors: map[uint64]*bbolt.Cursor{}, pending: map[pendingKey][]byte{}}
	if err := l.open(want, changes); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Ledger) open(want Stamp, changes []byte) error {
	var found []byte
	err := l.guard(func() (err error) {
		if l.db, err = openFile(l.path); err != nil {
			return err
		}
		return l.db.View(func(tx *bbolt.Tx) error {
			if bucket := tx.Bucket(stampBucket); bucket != nil {
				found = bytes.Clone(bucket.Get(stampBucket))
			}
			return nil
		})
	})
	isAt := func(commits uint64) bool {
		return bytes.Equal(found, Stamp{want.ID, commits}.bytes()) || found == nil && commits == 0
	}
	switch {
	case err != nil || isAt(want.Commits):
		return err
	case len(changes) > 0 && isAt(want.Commits-1):
		l.changes = changes
		return l.Store(want)
	}
	return fmt.Errorf("%w: %s is not the one that the journal knows", ErrLost, l.path)
}

func openFile(path string) (*bbolt.DB, error) {
	return bbolt.Open(path, 0o600, &bbolt.Options{FreelistType: bbolt.FreelistMapType})
}

// failedCall matches where bbolt keeps only the text of a system call's error. The file is whole then,
// and to discard it would lose the deletes since the last reconcile.
var failedCall = regexp.MustCompile(`file resize error|file sync error|mmap allocate error|madvise:`)

// guard tells damage from a failure of the disk. bbolt panics on a damaged page, or reads past its mapping.
func (l *Ledger) guard(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %s: %v", ErrLost, l.path, cause)
		}
	}()
	if err = work(); err == nil || errors.Is(err, ErrLost) {
		return err
	}
	if _, ofDisk := errors.AsType[syscall.Errno](err); ofDisk || failedCall.MatchString(err.Error()) || errors.Is(err, bbolterrors.ErrKeyTooLarge) {
		return fmt.Errorf("%s: %w", l.path, err)
	}
	return fmt.Errorf("%w: %s: %w", ErrLost, l.path, err)
}

// Close may be called on nil, and again.
func (l *Ledger) Close() {
	if l != nil && l.db != nil {
		l.endReading()
		_ = l.db.Close() // every write is synced already
		l.db = nil
	}
}

// Discard removes a damaged file, so that the next attempt finds it lost.
func (l *Ledger) Discard() error {
	l.Close()
	return os.Remove(l.path)
}

func (l *Ledger) endReading() {
	if l.reading != nil {
		_ = l.reading.Rollback()
		l.reading = nil
		clear(l.cursors)
	}
}

// view runs work with l.reading open.
func (l *Ledger) view(work func() error) error {
	return l.guard(func() (err error) {
		if l.reading == nil {
			if l.reading, err = l.db.Begin(false); err != nil {
				return err
			}
			l.size = l.reading.Size()
		}
		return work()
	})
}

// entriesOf returns a cursor over a book's stored entries, or nil if it has none. It is for work that view runs.
func (l *Ledger) entriesOf(book uint64) *bbolt.Cursor {
	cursor, opened := l.cursors[book]
	if !opened {
		if bucket := l.reading.Bucket(entriesBucket(book)); bucket != nil {
			cursor = bucket.Cursor()
		}
		l.cursors[book] = cursor
	}
	return cursor
}

// touch hands the file's mapped pages back to the kernel now and then, since they count as this process's memory.
func (l *Ledger) touch(pages int) {
	if l.touches += pages; l.touches >= 256 && l.size > 16<<20 {
		l.touches = 0
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, l.db.Info().Data, uintptr(l.size), syscall.MADV_DONTNEED)
	}
}

type lastKey []byte

// jumpsTo takes the next key, and reports whether that probably lies on another page of the file.
func (last *lastKey) jumpsTo(key []byte) bool {
	stem := max(len(key)-2, 0)
	near := len(*last) == len(key) && bytes.Equal((*last)[:stem], key[:stem])
	*last = append((*last)[:0], key...)
	return !near
}
