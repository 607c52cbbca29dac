package poll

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

// The kinds of change. Each is followed by a key and a value, both sized; an empty value removes an entry.
const (
	changeEntry   = 'e'
	changeChunk   = 'c'
	changeNoChunk = 'x'
)

func (l *ledger) put(key []byte, e entry) {
	var room [40]byte
	l.change(changeEntry, key, seal(e.append(room[:0]), 0, key))
}

func (l *ledger) remove(key []byte) { l.change(changeEntry, key, nil) }

func (l *ledger) addChunk(number int64, c chunk) {
	key := binary.BigEndian.AppendUint64(nil, uint64(number))
	l.change(changeChunk, key, seal(c.append(nil), 0, key))
}

func (l *ledger) removeChunks() { l.change(changeNoChunk, nil, nil) }

func (l *ledger) change(kind byte, key, value []byte) {
	l.changes = appendSized(appendSized(append(l.changes, kind), key), value)
	if kind == changeEntry {
		l.pending[string(key)] = l.changes[len(l.changes)-len(value):]
		if l.lastChanged.jumpsTo(key) {
			l.jumps++
		}
	}
}

// crowded reports whether storing more changes at once would take too much memory.
func (l *ledger) crowded() bool { return len(l.pending) >= 32<<10 || l.jumps >= 1000 }

// store writes the changes to the file. They must be in the journal already.
func (l *ledger) store(now stamp) error {
	l.endReading()
	err := l.guard(func() error {
		return l.db.Update(func(tx *bbolt.Tx) error {
			l.size = tx.Size()
			if err := applyChanges(tx, l.changes); err != nil {
				return err
			}
			bucket, err := tx.CreateBucketIfNotExists(stampBucket)
			if err != nil {
				return err
			}
			return bucket.Put(stampBucket, now.bytes())
		})
	})
	if err == nil {
		l.touch(256)
	}
	l.changes, l.jumps = l.changes[:0], 0
	clear(l.pending)
	return err
}

func applyChanges(tx *bbolt.Tx, changes []byte) error {
	var entries [][2][]byte
	for len(changes) > 0 {
		kind := changes[0]
		key, rest, _ := cutSized(changes[1:])
		value, rest, ok := cutSized(rest)
		var err error
		switch changes = rest; {
		case ok && kind == changeEntry:
			entries = append(entries, [2][]byte{key, value})
		case ok && kind == changeChunk:
			err = putAll(tx, chunksBucket, [][2][]byte{{key, value}})
		case !ok || kind != changeNoChunk:
			err = errors.New("the journal's copy of its last changes is malformed")
		case tx.Bucket(chunksBucket) != nil:
			err = tx.DeleteBucket(chunksBucket)
		}
		if err != nil {
			return err
		}
	}
	// bbolt splits a page only at the commit, so keys out of order would cost quadratic time.
	slices.SortStableFunc(entries, func(a, b [2][]byte) int { return bytes.Compare(a[0], b[0]) })
	return putAll(tx, entriesBucket, entries)
}

func putAll(tx *bbolt.Tx, name []byte, pairs [][2][]byte) error {
	if len(pairs) == 0 {
		return nil
	}
	bucket, err := tx.CreateBucketIfNotExists(name)
	if err != nil {
		return err
	}
	bucket.FillPercent = 0.9
	for _, pair := range pairs {
		if len(pair[1]) == 0 {
			err = bucket.Delete(pair[0])
		} else {
			err = bucket.Put(pair[0], pair[1])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// shrinkFrom is the free room from which a ledger is written anew.
const shrinkFrom = 4 << 20

// shrink gives back the room that a copy or a burst of writes once took. The new file holds the same, so either may survive a crash.
func (l *ledger) shrink() error {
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
		l.close()
		l.db, l.size = small, 0
		return vfs.Disk.SyncDir(filepath.Dir(l.path))
	})
}
