package poll

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"

	"go.etcd.io/bbolt"
	bbolterrors "go.etcd.io/bbolt/errors"

	"cdc/internal/vfs"
)

// errLedgerLost says that the ledger's file cannot be trusted.
var errLedgerLost = errors.New("the record of what was delivered is lost or damaged")

var (
	entriesBucket = []byte("entries")
	chunksBucket  = []byte("chunks")
	stampBucket   = []byte("stamp")
)

// stamp names a ledger and counts its commits.
type stamp struct{ ID, Commits uint64 }

func (s stamp) bytes() []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, s.ID), s.Commits)
}

// ledger remembers what was delivered. Its changes wait in memory, go into a commit of the journal, and only then into its file.
type ledger struct {
	db   *bbolt.DB
	path string

	reading *bbolt.Tx
	entries *bbolt.Cursor
	size    int64
	touches int

	changes               []byte
	pending               map[string][]byte // the entries in changes
	lastRead, lastChanged lastKey
	jumps                 int // about how many pages of the file the changes touch
}

func createLedger(path string) (*ledger, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	l, err := openLedger(path, stamp{}, nil)
	if err != nil {
		return nil, err
	}
	return l, vfs.Disk.SyncDir(filepath.Dir(path))
}

// openLedger opens the ledger that the journal's last commit names, and redoes that commit's changes if the file lacks them.
func openLedger(path string, want stamp, changes []byte) (*ledger, error) {
	l := &ledger{path: path, pending: map[string][]byte{}}
	var found []byte
	err := l.guard(func() (err error) {
		if l.db, err = openFile(path); err != nil {
			return err
		}
		return l.db.View(func(tx *bbolt.Tx) error {
			if bucket := tx.Bucket(stampBucket); bucket != nil {
				found = bytes.Clone(bucket.Get(stampBucket))
			}
			return nil
		})
	})
	switch {
	case err != nil, bytes.Equal(found, want.bytes()), found == nil && want.Commits == 0:
	case len(changes) > 0 && (found == nil && want.Commits == 1 || bytes.Equal(found, stamp{want.ID, want.Commits - 1}.bytes())):
		l.changes = changes
		err = l.store(want)
	default:
		err = fmt.Errorf("%w: %s is not the one that the journal knows", errLedgerLost, path)
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func openFile(path string) (*bbolt.DB, error) {
	return bbolt.Open(path, 0o600, &bbolt.Options{FreelistType: bbolt.FreelistMapType})
}

// guard tells damage from a failure of the disk. bbolt panics on a damaged page, or reads past its mapping.
func (l *ledger) guard(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %s: %v", errLedgerLost, l.path, cause)
		}
	}()
	if err = work(); err == nil || errors.Is(err, errLedgerLost) {
		return err
	}
	if _, ofDisk := errors.AsType[syscall.Errno](err); ofDisk || errors.Is(err, bbolterrors.ErrKeyTooLarge) {
		return fmt.Errorf("%s: %w", l.path, err)
	}
	return fmt.Errorf("%w: %s: %w", errLedgerLost, l.path, err)
}

func (l *ledger) close() {
	if l != nil && l.db != nil {
		l.endReading()
		_ = l.db.Close() // every write is synced already
		l.db = nil
	}
}

// discard removes a damaged file, so that the next attempt finds it lost.
func (l *ledger) discard() error {
	l.close()
	return os.Remove(l.path)
}

func (l *ledger) endReading() {
	if l.reading != nil {
		_ = l.reading.Rollback()
		l.reading, l.entries = nil, nil
	}
}

// view runs work with l.reading open, and l.entries too unless the file has none.
func (l *ledger) view(work func() error) error {
	return l.guard(func() (err error) {
		if l.reading == nil {
			if l.reading, err = l.db.Begin(false); err != nil {
				return err
			}
			if l.size = l.reading.Size(); l.reading.Bucket(entriesBucket) != nil {
				l.entries = l.reading.Bucket(entriesBucket).Cursor()
			}
		}
		return work()
	})
}

// touch hands the file's mapped pages back to the kernel now and then, since they count as this process's memory.
func (l *ledger) touch(pages int) {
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

func (l *ledger) get(key []byte) (found entry, known bool, err error) {
	sealed, isPending := l.pending[string(key)]
	err = l.view(func() error {
		if !isPending && l.entries != nil {
			if at, value := l.entries.Seek(key); bytes.Equal(at, key) {
				sealed = value
			}
			if l.lastRead.jumpsTo(key) {
				l.touch(1)
			}
		}
		if found, known = decodeEntry(key, sealed); !known && len(sealed) > 0 {
			return errors.New("an entry fails its checksum")
		}
		return nil
	})
	return found, known, err
}

// sweep calls visit for up to limit stored entries from a key on, but for none with a change pending. It returns where to go on, or nil.
func (l *ledger) sweep(from []byte, limit int, visit func(key []byte, e entry)) (next []byte, err error) {
	err = l.view(func() error {
		if l.entries == nil {
			return nil
		}
		key, sealed := l.entries.Seek(from)
		for ; key != nil && limit > 0; key, sealed = l.entries.Next() {
			e, intact := decodeEntry(key, sealed)
			if !intact {
				return errors.New("an entry fails its checksum")
			}
			if _, isPending := l.pending[string(key)]; !isPending {
				visit(key, e)
			}
			limit--
		}
		next = bytes.Clone(key)
		l.touch(16)
		return nil
	})
	return next, err
}

// chunkAfter returns the first chunk with a higher number, and that number; zero if there is none.
func (l *ledger) chunkAfter(number int64) (c chunk, found int64, err error) {
	err = l.view(func() error {
		bucket := l.reading.Bucket(chunksBucket)
		if bucket == nil {
			return nil
		}
		key, sealed := bucket.Cursor().Seek(binary.BigEndian.AppendUint64(nil, uint64(number+1)))
		if key == nil {
			return nil
		}
		var intact bool
		if c, intact = decodeChunk(key, sealed); !intact {
			return errors.New("a chunk fails its checksum")
		}
		found = int64(binary.BigEndian.Uint64(key))
		l.touch(1)
		return nil
	})
	return c, found, err
}
