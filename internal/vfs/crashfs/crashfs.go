// Package crashfs is a filesystem in memory for tests. It fails from a chosen operation on,
// and then shows what a disk might hold after a power cut.
package crashfs

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"cdc/internal/vfs"
)

// ErrCut is what every operation returns once the cut has come.
var ErrCut = errors.New("the power is cut")

// FS implements vfs.FS. Its root is "/".
type FS struct {
	mu        sync.Mutex
	root      *node
	remaining int // changes left before the cut; negative for no cut
	cut       bool
}

// node is a file or a directory, as the page cache has it and as the disk has it.
type node struct {
	data, syncedData       []byte
	unsynced               []write
	entries, syncedEntries map[string]*node
}

// write puts data at an offset or, without data, truncates there.
type write struct {
	offset int64
	data   []byte
}

func newDir() *node { return &node{entries: map[string]*node{}, syncedEntries: map[string]*node{}} }

// New returns an empty filesystem with the power on.
func New() *FS { return &FS{root: newDir(), remaining: -1} }

// CutAfter lets that many more changes or syncs succeed. A negative number never cuts.
// Calling it after a cut goes on with the page cache intact, as after kill -9.
func (f *FS) CutAfter(operations int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.remaining, f.cut = operations, false
}

// Reboot returns what survives a power cut: all that was synced, and a random part of the rest, torn.
// With a nil random, only what was synced survives.
func (f *FS) Reboot(random *rand.Rand) *FS {
	f.mu.Lock()
	defer f.mu.Unlock()
	return &FS{root: f.root.survivor(random), remaining: -1}
}

func (n *node) survivor(random *rand.Rand) *node {
	lucky := func() bool { return random != nil && random.IntN(2) == 0 }
	if n.entries == nil {
		data := slices.Clone(n.syncedData)
		for _, change := range n.unsynced {
			if lucky() {
				if change.data != nil && lucky() {
					change.data = change.data[:random.IntN(len(change.data)+1)]
				}
				data = change.apply(data)
			}
		}
		return &node{data: data, syncedData: slices.Clone(data)}
	}
	names := maps.Clone(n.entries)
	maps.Copy(names, n.syncedEntries)
	dir := newDir()
	for _, name := range slices.Sorted(maps.Keys(names)) {
		child := n.syncedEntries[name]
		if lucky() {
			child = n.entries[name]
		}
		if child != nil {
			dir.entries[name] = child.survivor(random)
		}
	}
	dir.syncedEntries = maps.Clone(dir.entries)
	return dir
}

func (w write) apply(data []byte) []byte {
	if missing := int(w.offset) + len(w.data) - len(data); missing > 0 {
		data = append(data, make([]byte, missing)...)
	}
	if w.data == nil {
		return data[:w.offset]
	}
	copy(data[w.offset:], w.data)
	return data
}

// do runs one operation, unless the power is cut.
func (f *FS) do(changes bool, operation func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if changes && f.remaining >= 0 {
		f.cut = f.cut || f.remaining == 0
		f.remaining--
	}
	if f.cut {
		return ErrCut
	}
	return operation()
}

// in runs an operation on the directory that holds path.
func (f *FS) in(path string, changes bool, operation func(dir *node, name string) error) error {
	return f.do(changes, func() error {
		dir, err := f.find(filepath.Dir(path))
		if err != nil {
			return err
		}
		return operation(dir, filepath.Base(path))
	})
}

func (f *FS) find(path string) (*node, error) {
	found := f.root
	for name := range strings.FieldsFuncSeq(path, func(char rune) bool { return char == '/' }) {
		if found = found.entries[name]; found == nil {
			return nil, fs.ErrNotExist
		}
	}
	return found, nil
}

// OpenFile implements vfs.FS.
func (f *FS) OpenFile(path string, flag int) (vfs.File, error) {
	opened := &file{fs: f}
	err := f.in(path, flag&(os.O_CREATE|os.O_TRUNC) != 0, func(dir *node, name string) error {
		if dir.entries[name] == nil {
			if flag&os.O_CREATE == 0 {
				return fs.ErrNotExist
			}
			dir.entries[name] = &node{}
		}
		opened.node = dir.entries[name]
		if flag&os.O_TRUNC != 0 {
			opened.change(write{})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return opened, nil
}

// Mkdir implements vfs.FS.
func (f *FS) Mkdir(path string) error {
	return f.in(path, true, func(dir *node, name string) error {
		if dir.entries[name] != nil || path == "/" {
			return fs.ErrExist
		}
		dir.entries[name] = newDir()
		return nil
	})
}

// Rename implements vfs.FS, within one directory.
func (f *FS) Rename(from, to string) error {
	return f.in(from, true, func(dir *node, name string) error {
		if dir.entries[name] == nil || filepath.Dir(from) != filepath.Dir(to) {
			return fs.ErrNotExist
		}
		dir.entries[filepath.Base(to)] = dir.entries[name]
		delete(dir.entries, name)
		return nil
	})
}

// RemoveAll implements vfs.FS.
func (f *FS) RemoveAll(path string) error {
	return f.in(path, true, func(dir *node, name string) error {
		delete(dir.entries, name)
		return nil
	})
}

// List implements vfs.FS.
func (f *FS) List(path string) (names []string, err error) {
	err = f.do(false, func() error {
		dir, err := f.find(path)
		if err == nil {
			names = slices.Sorted(maps.Keys(dir.entries))
		}
		return err
	})
	return names, err
}

// SyncDir implements vfs.FS.
func (f *FS) SyncDir(path string) error {
	return f.do(true, func() error {
		dir, err := f.find(path)
		if err == nil {
			dir.syncedEntries = maps.Clone(dir.entries)
		}
		return err
	})
}

// Lock implements vfs.FS for a test that runs one thing at a time.
func (f *FS) Lock(string, bool) (io.Closer, error) { return io.NopCloser(nil), nil }
