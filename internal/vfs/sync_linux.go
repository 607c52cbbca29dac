package vfs

import (
	"os"
	"syscall"
)

// Sync leaves out the file's times, which would cost a write in place a commit of the filesystem's own journal.
func (f diskFile) Sync() error {
	if err := syscall.Fdatasync(int(f.Fd())); err != nil {
		return &os.PathError{Op: "sync", Path: f.Name(), Err: err}
	}
	return nil
}
