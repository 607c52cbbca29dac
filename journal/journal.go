// Package journal keeps captured events on disk until every consumer has acknowledged them.
//
// One process appends; others may read, cut batches and acknowledge at the same time.
// Frames are opaque here. docs/journal.md describes the files.
//
// # Invariants
//
//  1. Frames, the position that covers them and the source's state become durable together.
//  2. A reader sees only what is durable, and only whole transactions.
//  3. A cut is durable before its batch leaves, and never changes.
//  4. A consumer's progress never moves back.
//
// After a failed write or sync every call on that Writer or Consumer returns the error: the kernel may
// have dropped the dirty pages, so a retry would prove nothing.
package journal

import (
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"sync"
	"sync/atomic"

	"cdc/internal/fault"
	"cdc/internal/vfs"
)

// formatVersion stands in every frame, cut and register.
const formatVersion = 1

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// Position is a place in the source's log. Positions of different epochs cannot be compared.
type Position struct {
	Epoch uint64
	LSN   uint64
}

// Point is a place between two events.
type Point struct {
	Offset int64  // of the frame that holds the next event
	Event  uint64 // how many events came before, since the journal began
}

// Head is the end of what is durable.
type Head struct {
	End      Point
	Position Position // all that the source sent up to here is in the journal
	StoredAt int64    // when the last frame was stored, in Unix microseconds
	Mark     []byte   // the source's note on Position, at most a few hundred bytes
	state    stateRef
}

// headRecord is the fixed part of the head on disk; the mark follows it.
type headRecord struct {
	End      Point
	Position Position
	StoredAt int64
	State    stateRef
}

// ErrDamaged is in the chain of every error about a file that fails its checks.
var ErrDamaged = errors.New("the journal is damaged")

func damaged(path string, offset int64, what string) error {
	return fault.New(fault.Continuity, "%w: %s at offset %d: %s", ErrDamaged, path, offset, what)
}

func newerFormat(path string, version uint8) error {
	return fault.New(fault.Usage, "%s was made by a newer cdc: it has format version %d, and this cdc reads version %d", path, version, formatVersion).Hint("upgrade cdc")
}

// Journal is a directory of segments, with a head and its consumers' progress. It is safe for concurrent use.
type Journal struct {
	fs           vfs.FS
	dir          string
	segmentSize  int64
	ringCapacity uint64
	retention    func() (Retention, error) // nil for none
	trimDue      atomic.Int64              // while segments are retained, the offset at which an acknowledgement can next free one

	mu      sync.Mutex
	written *Head         // the head, while this process is the writer
	changed chan struct{} // closed at the next commit or acknowledgement by this process
	synced  map[string]uint64
}

// Create makes an empty journal in a directory that exists.
func Create(fsys vfs.FS, dir string) error {
	for _, name := range []string{"log", "consumers"} {
		if err := vfs.MkdirAll(fsys, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	for _, name := range []string{"state.0", "state.1", "trim.lock"} {
		if err := vfs.WriteFile(fsys, filepath.Join(dir, name), nil); err != nil {
			return err
		}
	}
	if err := vfs.WriteFile(fsys, filepath.Join(dir, "tail"), newRegister(pack(int64(0)))); err != nil {
		return err
	}
	return vfs.Replace(fsys, filepath.Join(dir, "head"), newRegister(pack(headRecord{})))
}

// Open returns the journal in dir. It reads nothing yet.
func Open(fsys vfs.FS, dir string) *Journal {
	return &Journal{fs: fsys, dir: dir, segmentSize: 4 << 20, ringCapacity: 255, changed: make(chan struct{}), synced: map[string]uint64{}}
}

func (j *Journal) path(names ...string) string {
	return filepath.Join(j.dir, filepath.Join(names...))
}

// Head returns the durable end of the journal.
func (j *Journal) Head() (Head, error) {
	j.mu.Lock()
	written := j.written
	j.mu.Unlock()
	if written != nil {
		return *written, nil
	}
	value, err := j.readRegister(j.path("head"))
	if err != nil {
		return Head{}, err
	}
	return j.decodeHead(value)
}

func (j *Journal) decodeHead(value []byte) (Head, error) {
	record, mark, ok := unpack[headRecord](value)
	if !ok {
		return Head{}, damaged(j.path("head"), 0, fmt.Sprintf("a record of %d bytes is too short", len(value)))
	}
	return Head{record.End, record.Position, record.StoredAt, mark, record.State}, nil
}

// Changed returns a channel that is closed when this process next commits or acknowledges.
// What other processes do shows only by looking again.
func (j *Journal) Changed() <-chan struct{} {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.changed
}

func (j *Journal) announce(change func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change()
	close(j.changed)
	j.changed = make(chan struct{})
}
