package vfs

import (
	"errors"
	"io"
	"os"

	"github.com/gofrs/flock"
)

// Disk is the real filesystem. What it creates is private to the user.
var Disk FS = disk{}

type disk struct{}

func (disk) OpenFile(path string, flag int) (File, error) {
	file, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	return diskFile{file}, nil
}

func (disk) Mkdir(path string) error      { return os.Mkdir(path, 0o700) }
func (disk) Rename(from, to string) error { return os.Rename(from, to) }
func (disk) RemoveAll(path string) error  { return os.RemoveAll(path) }

func (disk) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

func (disk) SyncDir(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func (disk) Lock(path string, wait bool) (io.Closer, error) {
	lock := flock.New(path)
	if wait {
		return lock, lock.Lock()
	}
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = ErrLocked
	}
	return lock, err
}

type diskFile struct{ *os.File }

func (f diskFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
