package capture

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"cdc/journal"
)

// maxReserve bounds the tenth of its disk that retained changes leave free.
const maxReserve = 2 << 30

// Retains reports whether acknowledged changes are kept.
func (s Settings) Retains() bool { return s.RetainFor > 0 || s.RetainSize > 0 }

// retention reads capture.json anew. A cdc read or cdc ack may have been running since before --retain was given,
// and must not remove what that keeps.
func (c *Capture) retention() (journal.Retention, error) {
	path := filepath.Join(c.Path, configFile)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return journal.Retention{}, nil
	}
	if err != nil {
		return journal.Retention{}, err
	}
	config, err := c.decodeConfig(path, content)
	if err != nil || !config.Settings.Retains() {
		return journal.Retention{}, err
	}
	shortfall, err := c.Shortfall()
	return journal.Retention{Age: time.Duration(config.Settings.RetainFor), Size: config.Settings.RetainSize, Shortfall: shortfall}, err
}

// Shortfall returns how many bytes the capture's disk lacks of the room that retained changes must leave free.
func (c *Capture) Shortfall() (int64, error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(c.Path, &disk); err != nil {
		return 0, &fs.PathError{Op: "statfs", Path: c.Path, Err: err}
	}
	size, free := disk.Blocks*uint64(disk.Bsize), disk.Bavail*uint64(disk.Bsize)
	reserve := min(size/10, maxReserve)
	return int64(reserve - min(reserve, free)), nil
}
