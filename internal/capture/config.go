package capture

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/goccy/go-json"

	"cdc/codec"
	"cdc/internal/fault"
	"cdc/internal/vfs"
	"cdc/journal"
)

const configFile = "capture.json"

// A capture keeps the first version until it holds something that the first release would misread or drop.
// That release refuses a newer capture.json before it touches any other file.
const (
	firstVersion  = 1
	newestVersion = 2
)

// The commands that fill a capture.
const (
	Listen = "listen"
	Poll   = "poll"
)

// Restart says how a source is to begin an epoch.
type Restart string

// The ways to begin.
const (
	First     Restart = "first"      // the capture is new
	AcceptGap Restart = "accept-gap" // go on from the earliest point that the source can serve
	Resync    Restart = "resync"     // copy the source again
)

// Config is the content of capture.json.
type Config struct {
	Version  int
	UID      string // never reused, and sorts by the time of creation
	Command  string // Listen or Poll
	Epoch    uint64 // rises at every reset; the journal's head has it from the epoch's first commit
	Restart  Restart
	Reread   bool `json:",omitempty"` // the reset discarded damaged frames, so the source is to send again what it can
	Bound    bool // false from a reset until the next run
	Driver   string
	DSN      string // without its password
	Source   codec.Source
	Settings Settings
	Masks    json.RawMessage `json:",omitempty"` // the record of a mask.Set

	OnStandby  bool   `json:",omitempty"` // it was bound to a standby, whose own slot it reads
	NumberBase uint64 `json:",omitempty"` // is added to an event's count to make the number in its id
	ResyncAt   uint64 `json:",omitempty"` // for cdc sync: the events before its last reset --resync, which its copy need not have
}

// uid is 16 letters and digits that sort by the time given, in Unix microseconds.
func uid(createdAt int64, nonce uint32) string {
	padded := func(number uint64, width int) string {
		digits := strings.Repeat("0", width) + strconv.FormatUint(number, 36)
		return digits[len(digits)-width:]
	}
	return padded(uint64(createdAt), 11) + padded(uint64(nonce), 5)
}

// CreatedAt returns when the capture was made, in Unix microseconds.
func (c Config) CreatedAt() int64 {
	createdAt, _ := strconv.ParseInt(c.UID[:min(11, len(c.UID))], 36, 64) // zero is before any time that matters
	return createdAt
}

func newConfig(command string, now int64) Config {
	return Config{Version: firstVersion, UID: uid(now, rand.Uint32()), Command: command, Epoch: 1, Restart: First}
}

func (c *Capture) loadConfig() error {
	path := filepath.Join(c.Path, configFile)
	used := c.hasSegments() // seen first, since a first run may be making both just now
	content, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && used:
		return c.damagedConfig(path, errors.New("the file is missing"))
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		return fault.New(fault.Usage, "%w %q in %s", ErrNotFound, c.Name, filepath.Dir(c.Path)).Hint("to list the captures: cdc status%s", c.DirFlag())
	case err == nil:
		c.Config, err = c.decodeConfig(path, content)
	}
	return err
}

// hasSegments reports whether the directory holds a journal that has stored events.
func (c *Capture) hasSegments() bool {
	names, _ := vfs.Disk.List(c.Path)
	segments, _ := vfs.Disk.List(filepath.Join(c.Path, "log"))
	return slices.Contains(names, "head") && slices.ContainsFunc(segments, func(name string) bool { return filepath.Ext(name) == ".seg" })
}

func (c *Capture) damagedConfig(path string, cause error) error {
	return fault.New(fault.Continuity, "%w: %s: %w", journal.ErrDamaged, path, cause).
		Hint("restore the file, or remove the capture: %s --delete --yes", c.Command("reset"))
}

func (c *Capture) decodeConfig(path string, content []byte) (Config, error) {
	// The version is read alone, since a newer format may give other fields other types.
	var versioned struct{ Version int }
	if json.Unmarshal(content, &versioned) == nil && versioned.Version > newestVersion {
		return Config{}, fault.New(fault.Usage, "%s was made by a newer cdc: it has format version %d, and this cdc reads up to version %d", path, versioned.Version, newestVersion).Hint("upgrade cdc")
	}
	var config Config
	err := json.Unmarshal(content, &config)
	if err == nil && (config.Version < firstVersion || config.UID == "" || config.Epoch == 0 || config.Settings.MaxBacklog <= 0) {
		err = errors.New("a field is missing")
	}
	if err != nil {
		return Config{}, c.damagedConfig(path, err)
	}
	return config, nil
}

func (c *Capture) saveConfig(config Config) error {
	content, err := json.MarshalIndentWithOption(config, "", "  ", json.DisableHTMLEscape())
	if err != nil {
		return err
	}
	return vfs.Replace(vfs.Disk, filepath.Join(c.Path, configFile), append(content, '\n'))
}
