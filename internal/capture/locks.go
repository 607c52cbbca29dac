package capture

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/vfs"
)

// The runner holds two locks. Others probe only the second, so that a probe never makes a cron job exit 6.
const (
	locksDir   = "locks"
	runnerLock = "runner"
	aliveLock  = "alive"
)

func (c *Capture) lockPath(name string) string { return filepath.Join(c.Path, locksDir, name) }

// checkOwner keeps root from leaving files in a user's capture, which would lock that user out of it.
func (c *Capture) checkOwner() error {
	var config syscall.Stat_t
	if os.Geteuid() == 0 && syscall.Stat(filepath.Join(c.Path, configFile), &config) == nil && config.Uid != 0 {
		return fault.New(fault.Usage, "capture %s belongs to user %d, who could not read the files that root would make in it", c.Name, config.Uid).
			Hint("run the same command as that user: sudo -u '#%d' cdc ... --dir %s", config.Uid, console.ShellWord(filepath.Dir(c.Path)))
	}
	return nil
}

// tryLock returns nil if another process holds the lock. Whatever makes files in a capture takes a lock first.
func (c *Capture) tryLock(name string) (*flock.Flock, error) {
	if err := c.checkOwner(); err != nil {
		return nil, err
	}
	if err := os.Mkdir(filepath.Join(c.Path, locksDir), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	lock := flock.New(c.lockPath(name))
	if locked, err := lock.TryLock(); !locked {
		return nil, err
	}
	// A lock on a file that its last holder has just removed keeps nobody out.
	held, _ := lock.Stat()
	if named, err := os.Stat(lock.Path()); err != nil || !os.SameFile(held, named) {
		return nil, lock.Close()
	}
	return lock, nil
}

// awaitLock is for locks that are held only for a moment.
func (c *Capture) awaitLock(name string) (io.Closer, error) {
	if err := c.checkOwner(); err != nil {
		return nil, err
	}
	return vfs.Disk.Lock(c.lockPath(name), true)
}

func (c *Capture) lockRunner() (io.Closer, error) {
	lock, err := c.tryLock(runnerLock)
	if lock == nil && err == nil {
		err = fault.New(fault.Busy, "capture %s is busy: another cdc is running on it", c.Name).Hint("%s", c.Command("status"))
	}
	return lock, err
}

// LockConsumer keeps every other process from handing out batches to that consumer.
func (c *Capture) LockConsumer(name string) (io.Closer, error) {
	lock, err := c.tryLock("consumer." + name)
	if lock == nil && err == nil {
		err = fault.New(fault.Busy, "consumer %s of capture %s is busy: another cdc is delivering to it", name, c.Name).
			Hint("a second reader needs a name of its own: %s --consumer NAME", c.Command("read"))
	}
	return lock, err
}

// CommandLockPath names the file that a consumer's --exec command holds locked while it runs.
func (c *Capture) CommandLockPath(consumer string) string { return c.lockPath("exec." + consumer) }

func (c *Capture) lockAlive(ctx context.Context) (io.Closer, error) {
	lock := flock.New(c.lockPath(aliveLock))
	_, err := lock.TryLockContext(ctx, time.Millisecond)
	return lock, err
}

// Running reports whether a listen or a poll is running on the capture.
func (c *Capture) Running() (bool, error) {
	probe := flock.New(c.lockPath(aliveLock), flock.SetFlag(os.O_RDONLY))
	free, err := probe.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return !free && err == nil, errors.Join(err, probe.Close())
}
