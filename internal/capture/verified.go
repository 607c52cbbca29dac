package capture

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/goccy/go-json"

	"cdc/internal/vfs"
)

const verifiedFile = "verified.json"

// Verification is the result of the last cdc verify that ran to its end. Only a run of all tables replaces one that found differences with "equal".
type Verification struct {
	At          time.Time
	Equal       bool
	Partial     bool `json:",omitempty"` // only some of the capture's tables were compared
	Tables      int
	Rows        int64
	Differences int64
}

// StoreVerification replaces the last result.
func (c *Capture) StoreVerification(result Verification) error {
	content, err := json.Marshal(result)
	if err != nil {
		return err
	}
	// Two runs that end together would write the same draft.
	lock, err := c.awaitLock("verified")
	if err != nil {
		return err
	}
	return errors.Join(vfs.Replace(vfs.Disk, filepath.Join(c.Path, verifiedFile), content), lock.Close())
}

// LastVerification returns nil if the capture's copy has never been verified.
func (c *Capture) LastVerification() (*Verification, error) {
	content, err := os.ReadFile(filepath.Join(c.Path, verifiedFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var result Verification
	return &result, json.Unmarshal(content, &result)
}
