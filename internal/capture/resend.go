package capture

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/goccy/go-json"

	"cdc/codec"
	"cdc/internal/fault"
	"cdc/internal/vfs"
)

const (
	resendDir    = "requests"
	resendSuffix = ".json"
)

// Resend asks a capture's source to send a table, or some of its rows, again.
//
// Each is a file, so any process can add one whether or not the source runs. The source commits a request
// into its own state and only then removes the file: a crash in between repeats the work, and never loses it.
type Resend struct {
	ID     string `json:"-"` // sorts by the time of asking
	Schema string // as events spell them
	Table  string // empty for every table

	// Without keys the whole table is copied. Each key has a value for each of KeyColumns, spelt as in events.
	KeyColumns []string        `json:",omitempty"`
	Keys       [][]codec.Value `json:",omitempty"`
}

// RequestResend durably adds a request, and returns its id.
func (c *Capture) RequestResend(request Resend) (id string, err error) {
	if err := c.checkOwner(); err != nil {
		return "", err
	}
	content, err := json.Marshal(request)
	if err != nil {
		return "", err
	}
	if err := vfs.MkdirAll(vfs.Disk, filepath.Join(c.Path, resendDir)); err != nil {
		return "", err
	}
	id = uid(time.Now().UnixMicro(), rand.Uint32())
	return id, vfs.Replace(vfs.Disk, c.resendPath(id), content)
}

// Resends returns the requests that the source has yet to take, oldest first.
func (c *Capture) Resends() ([]Resend, error) {
	names, err := vfs.Disk.List(filepath.Join(c.Path, resendDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var requests []Resend
	for _, name := range names {
		id, isWhole := strings.CutSuffix(name, resendSuffix)
		if !isWhole {
			continue
		}
		request, err := c.readResend(id)
		if errors.Is(err, fs.ErrNotExist) {
			continue // taken since the listing
		}
		if err != nil {
			return nil, err
		}
		requests = append(requests, request)
	}
	return requests, nil
}

func (c *Capture) readResend(id string) (Resend, error) {
	request := Resend{ID: id}
	content, err := os.ReadFile(c.resendPath(id))
	if err != nil {
		return request, err
	}
	if err := json.Unmarshal(content, &request); err != nil {
		return request, fault.New(fault.Usage, "the request %s is damaged: %w", c.resendPath(id), err).
			Hint("remove that file, and ask again: %s --table TABLE", c.Command("snapshot"))
	}
	return request, nil
}

// RemoveResend removes a request that the source has committed into its state, or served.
func (c *Capture) RemoveResend(id string) error {
	if err := vfs.Disk.RemoveAll(c.resendPath(id)); err != nil {
		return err
	}
	return vfs.Disk.SyncDir(filepath.Join(c.Path, resendDir))
}

func (c *Capture) resendPath(id string) string {
	return filepath.Join(c.Path, resendDir, id+resendSuffix)
}
