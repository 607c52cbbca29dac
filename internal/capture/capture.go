// Package capture is a named directory that holds a journal, with what binds it to a source:
// settings, locks, receipts and the report of its run. Events become frames here and nowhere else.
package capture

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/vfs"
	"cdc/journal"
)

// Capture is an open capture.
type Capture struct {
	Name    string
	Path    string
	Config  Config
	Journal *journal.Journal
}

// ErrNotFound is in the chain of the error for a capture that does not exist.
var ErrNotFound = errors.New("no such capture")

// Dir returns the directory of captures: the one given, or the user's own.
func Dir(given string) (string, error) {
	if given != "" {
		return filepath.Abs(given)
	}
	return defaultDir()
}

func defaultDir() (string, error) {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "cdc"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fault.New(fault.Usage, "no directory for captures: %w", err).Hint("give --dir, or set CDC_DIR")
	}
	return filepath.Join(home, ".local", "state", "cdc"), nil
}

var validName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$`)

// CheckName refuses a name that cannot be a capture's or a consumer's; flag is where to give another.
func CheckName(flag, name string) error {
	if name == "" {
		return fault.New(fault.Usage, "no %s named", flag).Hint("give --%s NAME", flag)
	}
	if !validName.MatchString(name) {
		return fault.New(fault.Usage, "%q cannot name a %s: use up to 128 letters, digits and _, and after the first also . and -", name, flag).
			Hint("give --%s NAME", flag)
	}
	return nil
}

func locate(dir, name string) (*Capture, error) {
	dir, err := Dir(dir)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, name)
	c := &Capture{Name: name, Path: path, Journal: journal.Open(vfs.Disk, path)}
	c.Journal.Retain(c.retention)
	return c, CheckName("capture", name)
}

// Open opens a capture that exists. It takes no lock and changes nothing.
func Open(dir, name string) (*Capture, error) {
	c, err := locate(dir, name)
	if err != nil {
		return nil, err
	}
	if err := c.loadConfig(); err != nil {
		return nil, err
	}
	return c, nil
}

// List names the captures in a directory, even those that are damaged or closed to this user.
func List(dir string) ([]string, error) {
	dir, err := Dir(dir)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		if _, err := Open(dir, entry.Name()); validName.MatchString(entry.Name()) && !errors.Is(err, ErrNotFound) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// Command returns a command for the user to paste, such as "cdc reset -c orders".
// Where cdc sync runs the capture, it stands in for listen and poll.
func (c *Capture) Command(name string) string {
	if (name == Listen || name == Poll) && c.Config.Settings.To != "" {
		name = "sync"
	}
	return fmt.Sprintf("cdc %s%s -c %s", name, c.DirFlag(), c.Name)
}

// DirFlag returns " --dir DIR", or nothing where a pasted command would find the capture without it.
func (c *Capture) DirFlag() string {
	dir := filepath.Dir(c.Path)
	if usual, err := Dir(os.Getenv("CDC_DIR")); err == nil && usual == dir {
		return ""
	}
	return " --dir " + console.ShellWord(dir)
}

// Feedback returns the head, and how far the source may be told that it is done with: zero for nowhere.
func (c *Capture) Feedback() (head journal.Head, lsn uint64, err error) {
	// The head comes first: progress that is read later is past it only if all of it is acknowledged.
	if head, err = c.Journal.Head(); err != nil || head.Position.Epoch != c.Config.Epoch {
		return head, 0, err
	}
	if c.Config.Settings.Feedback == FeedbackJournal {
		return head, head.Position.LSN, nil
	}
	slowest, err := c.Journal.Slowest()
	switch {
	case err != nil:
		return head, 0, err
	case slowest.End.Event >= head.End.Event:
		return head, head.Position.LSN, nil
	case slowest.Position.Epoch == head.Position.Epoch:
		return head, slowest.Position.LSN, nil
	}
	return head, 0, nil
}

// checkEssentials reads the parts of the journal that no reset can make again.
func (c *Capture) checkEssentials() error {
	if _, err := c.Journal.Head(); err != nil {
		return err
	}
	_, err := c.Journal.Consumers()
	return err
}

// Explain adds the way out to an error about a damaged journal.
func (c *Capture) Explain(err error) error {
	for _, one := range fault.Split(err) {
		if damage, ok := errors.AsType[*fault.Error](one); ok && errors.Is(one, journal.ErrDamaged) && len(damage.Hints) == 0 {
			if errors.Is(c.checkEssentials(), journal.ErrDamaged) {
				_ = damage.Hint("remove the capture and make it again; a slot keeps what was not confirmed: %s --delete --yes", c.Command("reset"))
				continue
			}
			if c.Config.Settings.Slot != "" && c.Config.Settings.Feedback == FeedbackAck {
				_ = damage.Hint("the slot still holds every streamed change that is not acknowledged, but no copied row; to read them again: %s --accept-gap --yes", c.Command("reset"))
			}
			_ = damage.Hint("to drop what is pending and copy the source again: %s --resync --yes", c.Command("reset"))
		}
	}
	return err
}
