package ledger

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
)

var errBadEntry = errors.New("an entry fails its checksum")

// Book is one table's part of a ledger: an entry for each key, the chunks of a copy, and a record that its owner may use for anything.
type Book struct {
	ledger    *Ledger
	number    uint64
	concealer Concealer // nil if keys are stored as they are
}

// Book returns the book of this number, which is empty until it is written to.
func (l *Ledger) Book(number uint64) Book { return Book{ledger: l, number: number} }

func entriesBucket(book uint64) []byte { return bucketName("entries", book) }
func chunksBucket(book uint64) []byte  { return bucketName("chunks", book) }

// bucketName leaves out the number of book zero, which is all that a capture of format version 1 has.
func bucketName(kind string, book uint64) []byte {
	if book == 0 {
		return []byte(kind)
	}
	return strconv.AppendUint([]byte(kind), book, 10)
}

func numberKey(number uint64) []byte { return binary.BigEndian.AppendUint64(nil, number) }

// Get returns a key's entry, stored or not.
func (b Book) Get(key []byte) (found Entry, known bool, err error) {
	l, key := b.ledger, b.conceal(key)
	sealed, isPending := l.pending[pendingKey{b.number, string(key)}]
	err = l.view(func() error {
		if entries := l.entriesOf(b.number); !isPending && entries != nil {
			if at, value := entries.Seek(key); bytes.Equal(at, key) {
				sealed = value
			}
			if l.lastRead.jumpsTo(key) {
				l.touch(1)
			}
		}
		if found, known = decodeEntry(key, sealed); !known && len(sealed) > 0 {
			return errBadEntry
		}
		return nil
	})
	return found, known, err
}

// Put sets a key's entry.
func (b Book) Put(key []byte, e Entry) {
	var room [40]byte
	key = b.conceal(key)
	b.setEntry(key, seal(e.append(room[:0]), 0, key))
}

// Remove forgets a key.
func (b Book) Remove(key []byte) { b.setEntry(b.conceal(key), nil) }

func (b Book) setEntry(key, sealed []byte) {
	l := b.ledger
	l.pending[pendingKey{b.number, string(key)}] = l.change(b.number, changeEntry, key, sealed)
	if l.lastChanged.jumpsTo(key) {
		l.jumps++
	}
}

// Sweep visits up to limit stored entries from a key on, but none with a change pending. It returns where to go on, or nil at the end.
func (b Book) Sweep(from []byte, limit int, visit func(key []byte, e Entry)) (next []byte, err error) {
	l := b.ledger
	err = l.view(func() error {
		entries := l.entriesOf(b.number)
		if entries == nil {
			return nil
		}
		key, sealed := entries.Seek(from)
		for ; key != nil && limit > 0; key, sealed = entries.Next() {
			e, intact := decodeEntry(key, sealed)
			revealed, ok := b.reveal(key)
			if !intact || !ok {
				return errBadEntry
			}
			if _, isPending := l.pending[pendingKey{b.number, string(key)}]; !isPending {
				visit(revealed, e)
			}
			limit--
		}
		next = bytes.Clone(key)
		l.touch(16)
		return nil
	})
	return next, err
}

// AddChunk adds a chunk under a number above zero, and above those of the earlier ones.
func (b Book) AddChunk(number int64, c Chunk) {
	key := numberKey(uint64(number))
	c.Through = slices.Clone(c.Through)
	for i, text := range c.Through {
		c.Through[i] = b.conceal(text)
	}
	b.ledger.change(b.number, changeChunk, key, seal(c.append(nil), 0, key))
}

// RemoveChunks forgets every chunk.
func (b Book) RemoveChunks() { b.ledger.change(b.number, changeNoChunk, nil, nil) }

// ChunkAfter returns the first stored chunk with a higher number, and that number; zero if there is none.
func (b Book) ChunkAfter(number int64) (c Chunk, found int64, err error) {
	l := b.ledger
	err = l.view(func() error {
		bucket := l.reading.Bucket(chunksBucket(b.number))
		if bucket == nil {
			return nil
		}
		key, sealed := bucket.Cursor().Seek(numberKey(uint64(number + 1)))
		if key == nil {
			return nil
		}
		var intact bool
		c, intact = decodeChunk(key, sealed)
		for i := 0; intact && i < len(c.Through); i++ {
			c.Through[i], intact = b.reveal(c.Through[i])
		}
		if !intact {
			return errors.New("a chunk fails its checksum")
		}
		found = int64(binary.BigEndian.Uint64(key))
		l.touch(1)
		return nil
	})
	return c, found, err
}

// SetRecord replaces the book's record.
func (b Book) SetRecord(record []byte) {
	key := numberKey(b.number)
	b.ledger.change(b.number, changeRecord, key, seal(bytes.Clone(record), 0, key))
}

// Drop removes the book with all that it holds. Its number must not be used again.
func (b Book) Drop() { b.ledger.change(b.number, changeDrop, nil, nil) }

// Records returns a copy of every book's stored record, in the order of their numbers.
func (l *Ledger) Records() (records [][]byte, err error) {
	err = l.view(func() error {
		bucket := l.reading.Bucket(recordsBucket)
		if bucket == nil {
			return nil
		}
		return bucket.ForEach(func(key, sealed []byte) error {
			record, intact := unseal(key, sealed)
			if !intact {
				return errors.New("a record fails its checksum")
			}
			records = append(records, bytes.Clone(record))
			return nil
		})
	})
	return records, err
}
