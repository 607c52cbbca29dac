package capture

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"cdc/internal/vfs"
	"cdc/journal"
)

// Removal holds a capture still, so that its caller can clean up elsewhere before the capture goes.
type Removal struct {
	Capture *Capture // its Config is empty if capture.json is damaged
	locks   []io.Closer
}

// BeginRemoval locks out runs and consumers. A capture can be removed whatever has become of its files.
func BeginRemoval(dir, name string) (*Removal, error) {
	c, err := locate(dir, name)
	if err != nil {
		return nil, err
	}
	r := &Removal{Capture: c}
	if err := r.lock(); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Removal) lock() error {
	if err := r.load(); err != nil {
		return err
	}
	runner, err := r.Capture.lockRunner()
	if err != nil {
		return err
	}
	r.locks = append(r.locks, runner)
	consumers, _ := r.Capture.Journal.Consumers() // nobody delivers from a journal that cannot list them
	for _, name := range consumers {
		consumer, err := r.Capture.LockConsumer(name)
		if err != nil {
			return err
		}
		r.locks = append(r.locks, consumer)
	}
	return r.load() // the lock's last holder may have changed it
}

func (r *Removal) load() error {
	if err := r.Capture.loadConfig(); !errors.Is(err, journal.ErrDamaged) {
		return err
	}
	return nil
}

// Pending describes what the slowest consumer has yet to acknowledge.
func (r *Removal) Pending() (text string, some bool) { return (&reset{capture: r.Capture}).pending("") }

// Finish deletes the capture. The rename makes it go all at once, so that a crash leaves no half of one.
func (r *Removal) Finish() error {
	dir := filepath.Dir(r.Capture.Path)
	doomed := filepath.Join(dir, ".deleted-"+r.Capture.Name)
	if err := errors.Join(os.RemoveAll(doomed), os.Rename(r.Capture.Path, doomed)); err != nil {
		return err
	}
	return errors.Join(vfs.Disk.SyncDir(dir), os.RemoveAll(doomed))
}

// Close releases the locks.
func (r *Removal) Close() {
	for _, lock := range r.locks {
		_ = lock.Close() // nothing was written to it
	}
}
