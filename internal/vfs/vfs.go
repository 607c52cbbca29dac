// Package vfs is the small filesystem that the journal runs on, so that tests can cut the power at every operation.
package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// FS is a filesystem. A new, renamed or removed entry is durable only after SyncDir of its directory.
type FS interface {
	OpenFile(path string, flag int) (File, error)
	Mkdir(path string) error
	Rename(from, to string) error
	RemoveAll(path string) error
	List(dir string) ([]string, error) // sorted names
	SyncDir(dir string) error
	// Lock takes an advisory lock. Without wait, it returns ErrLocked if another holds it.
	Lock(path string, wait bool) (io.Closer, error)
}

// File is an open file. What is written is durable only after Sync.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	Sync() error
}

// ErrLocked says that another holder has the lock.
var ErrLocked = errors.New("locked by another process")

// WriteFile creates or overwrites a file and syncs it.
func WriteFile(fsys FS, path string, content []byte) error {
	return writeWith(fsys, path, writing(content))
}

func writing(content []byte) func(io.Writer) error {
	return func(file io.Writer) error {
		_, err := file.Write(content)
		return err
	}
}

func writeWith(fsys FS, path string, write func(io.Writer) error) error {
	file, err := fsys.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	if err = write(io.NewOffsetWriter(file, 0)); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// Replace gives a file new content durably; a crash leaves the old content or the new.
func Replace(fsys FS, path string, content []byte) error {
	return ReplaceWith(fsys, path, writing(content))
}

// ReplaceWith is Replace for content that is made as it is written.
func ReplaceWith(fsys FS, path string, write func(io.Writer) error) error {
	draft := path + ".new"
	if err := writeWith(fsys, draft, write); err != nil {
		return errors.Join(err, fsys.RemoveAll(draft))
	}
	if err := fsys.Rename(draft, path); err != nil {
		return err
	}
	return fsys.SyncDir(filepath.Dir(path))
}

// MkdirAll makes a directory and its missing parents, durably.
func MkdirAll(fsys FS, path string) error {
	parent := filepath.Dir(path)
	err := fsys.Mkdir(path)
	if errors.Is(err, fs.ErrNotExist) && parent != path {
		if err = MkdirAll(fsys, parent); err == nil {
			err = fsys.Mkdir(path)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// A directory that exists may have been made by a process that was killed before this sync.
	if synced := fsys.SyncDir(parent); err == nil || !errors.Is(synced, fs.ErrPermission) {
		return synced
	}
	return nil
}
