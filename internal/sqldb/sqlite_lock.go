package sqldb

import (
	"context"
	"errors"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"cdc/internal/fault"
)

// lockFile is a database file, opened beside SQLite to read its header and to hold a reader's lock.
//
// Closing any descriptor of a file drops the locks that SQLite holds on it in this process. So ours are kept for the next
// connection, and closed only once the file has been deleted.
type lockFile struct{ *os.File }

var idleFiles struct {
	sync.Mutex
	files []*lockFile
}

func borrowFile(path string) (*lockFile, error) {
	wanted, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	idleFiles.Lock()
	defer idleFiles.Unlock()
	var found *lockFile
	idleFiles.files = slices.DeleteFunc(idleFiles.files, func(file *lockFile) bool {
		info, err := file.Stat()
		switch {
		case err != nil || info.Sys().(*syscall.Stat_t).Nlink == 0:
			_ = file.Close()
		case found == nil && os.SameFile(info, wanted):
			found = file
		default:
			return false
		}
		return true
	})
	if found != nil {
		return found, nil
	}
	file, err := os.Open(path)
	return &lockFile{file}, err
}

func (f *lockFile) giveBack() {
	_ = f.setLock(syscall.F_UNLCK) // fails only where locking did
	idleFiles.Lock()
	defer idleFiles.Unlock()
	idleFiles.files = append(idleFiles.files, f)
}

func (f *lockFile) inWALMode() bool {
	const readVersionAt, wal = 19, 2
	var version [1]byte
	_, err := f.ReadAt(version[:], readVersionAt)
	return err == nil && version[0] == wal
}

// lockShared waits as long as SQLite's own readers do. The last program to close a database locks it for a moment.
func (f *lockFile) lockShared(ctx context.Context) error {
	for start := time.Now(); ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		err := f.setLock(syscall.F_RDLCK)
		if !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EACCES) {
			return err
		}
		if time.Since(start) > 5*time.Second {
			return fault.Transient("%s is locked", f.Name())
		}
	}
	return ctx.Err()
}

// setLock uses F_OFD_SETLK, whose lock belongs to the descriptor and so is apart from SQLite's own.
func (f *lockFile) setLock(kind int16) error {
	const sharedFirst, sharedSize = 1<<30 + 2, 510 // the bytes that SQLite's readers lock
	command := map[string]int{"linux": 37, "darwin": 90}[runtime.GOOS]
	return syscall.FcntlFlock(f.Fd(), command, &syscall.Flock_t{Type: kind, Start: sharedFirst, Len: sharedSize})
}
