package ledger

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"go.etcd.io/bbolt"

	"cdc/internal/vfs"
)

// The kinds of change. Each is followed by a key and a value, both sized.
const (
	changeEntry   = 'e' // an empty value removes it
	changeChunk   = 'c'
	changeNoChunk = 'x'
	changeRecord  = 'r'
	changeDrop    = 'd'
	changeBook    = 'b' // the key is the number of the book that later changes are to; at first that is zero
)

var errMalformed = errors.New("the journal's copy of its last changes is malformed")

// change notes a change, and returns the noted copy of its value.
func (l *Ledger) change(book uint64, kind byte, key, value []byte) []byte {
	if book != l.changing {
		l.changing = book
		l.change(book, changeBook, numberKey(book), nil)
	}
	l.changes = AppendSized(AppendSized(append(l.changes, kind), key), value)
	return l.changes[len(l.changes)-len(value):]
}

// Changes returns what waits to be stored. It is valid until the next change.
func (l *Ledger) Changes() []byte { return l.changes }

// Crowded reports whether storing more changes at once would take too much memory.
func (l *Ledger) Crowded() bool { return len(l.pending) >= 32<<10 || l.jumps >= 1000 }

// Store writes the changes to the file. They must be in the journal already.
func (l *Ledger) Store(now Stamp) error {
	l.endReading()
	err := l.guard(func() error {
		return l.db.Update(func(tx *bbolt.Tx) error {
			l.size = tx.Size()
			if err := applyChanges(tx, l.changes); err != nil {
				return err
			}
			return putAll(tx, stampBucket, []pair{{stampBucket, now.bytes()}})
		})
	})
	if err == nil {
		l.touch(256)
	}
	l.changes, l.changing, l.jumps = l.changes[:0], 0, 0
	clear(l.pending)
	return err
}

type pair struct{ key, value []byte }

func applyChanges(tx *bbolt.Tx, changes []byte) error {
	var book uint64
	entries := map[uint64][]pair{}
	for len(changes) > 0 {
		kind := changes[0]
		key, rest, _ := cutSized(changes[1:])
		value, rest, ok := cutSized(rest)
		changes = rest
		var err error
		switch {
		case !ok:
			err = errMalformed
		case kind == changeEntry:
			entries[book] = append(entries[book], pair{key, value})
		case kind == changeBook && len(key) == 8:
			book = binary.BigEndian.Uint64(key)
		case kind == changeChunk:
			err = putAll(tx, chunksBucket(book), []pair{{key, value}})
		case kind == changeNoChunk:
			err = removeBucket(tx, chunksBucket(book))
		case kind == changeRecord:
			err = putAll(tx, recordsBucket, []pair{{key, value}})
		case kind == changeDrop:
			delete(entries, book)
			err = errors.Join(removeBucket(tx, entriesBucket(book)), removeBucket(tx, chunksBucket(book)),
				putAll(tx, recordsBucket, []pair{{numberKey(book), nil}}))
		default:
			err = errMalformed
		}
		if err != nil {
			return err
		}
	}
	for book, pairs := range entries {
		// bbolt splits a page only at the commit, so keys out of order would cost quadratic time.
		slices.SortStableFunc(pairs, func(a, b pair) int { return bytes.Compare(a.key, b.key) })
		if err := putAll(tx, entriesBucket(book), pairs); err != nil {
			return err
		}
	}
	return nil
}

func removeBucket(tx *bbolt.Tx, name []byte) error {
	if tx.Bucket(name) == nil {
		return nil
	}
	return tx.DeleteBucket(name)
}

func putAll(tx *bbolt.Tx, name []byte, pairs []pair) error {
	bucket, err := tx.CreateBucketIfNotExists(name)
	if err != nil {
		return err
	}
	bucket.FillPercent = 0.9
	for _, one := range pairs {
		if len(one.value) == 0 {
			err = bucket.Delete(one.key)
		} else {
			err = bucket.Put(one.key, one.value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// shrinkFrom is the free room from which a ledger is written anew.
const shrinkFrom = 4 << 20

// Shrink gives back the room that a copy or a burst of writes once took. The new file holds the same, so either may survive a crash.
func (l *Ledger) Shrink() error {
	l.endReading()
	free := int64(l.db.Stats().FreePageN+l.db.Stats().PendingPageN) * int64(l.db.Info().PageSize)
	if free < shrinkFrom || l.size-free > shrinkFrom/2 {
		return nil
	}
	return l.guard(func() error {
		draft := l.path + ".new"
		if err := os.RemoveAll(draft); err != nil {
			return err
		}
		small, err := openFile(draft)
		if err != nil {
			return err
		}
		if err = bbolt.Compact(small, l.db, 0); err == nil {
			err = os.Rename(draft, l.path)
		}
		if err != nil {
			return errors.Join(err, small.Close())
		}
		l.Close()
		l.db, l.size = small, 0
		return vfs.Disk.SyncDir(filepath.Dir(l.path))
	})
}
