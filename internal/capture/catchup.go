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
)

const (
	catchUpDir  = "catch-ups"
	askedSuffix = ".asked"
	takenSuffix = ".taken"
)

// CatchUp asks a running source to say when the journal holds all that had happened to a table at the time of asking:
// its committed changes, its migrations, and any copy that is under way or that those call for.
//
// It adds no event that the source would not have sent anyway. Each is a file, which the source renames
// when it takes the question and removes as its answer. Nothing is synced, since the asker does not outlive a crash.
type CatchUp struct {
	ID     string `json:"-"`
	Schema string // as events spell them
	Table  string

	// The rows that the asker cares about, as in Resend; without keys, all. A log has no use for them,
	// but a poll that compares these rows can spare itself a reconcile.
	KeyColumns []string        `json:",omitempty"`
	Keys       [][]codec.Value `json:",omitempty"`
}

// CatchUpPhase is how far a source has come with a CatchUp.
type CatchUpPhase int

// The phases, in their order.
const (
	CatchUpAsked CatchUpPhase = iota
	CatchUpTaken
	CatchUpAnswered
)

// AskCatchUp adds a question, and returns its id.
func (c *Capture) AskCatchUp(question CatchUp) (id string, err error) {
	if err := c.checkOwner(); err != nil {
		return "", err
	}
	content, err := json.Marshal(question)
	if err != nil {
		return "", err
	}
	if err := os.Mkdir(filepath.Join(c.Path, catchUpDir), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	id = uid(time.Now().UnixMicro(), rand.Uint32())
	if err := os.WriteFile(c.catchUpPath(id, ""), content, 0o600); err != nil {
		return "", err
	}
	return id, os.Rename(c.catchUpPath(id, ""), c.catchUpPath(id, askedSuffix))
}

// CatchUpPhase tells the asker how far its question has come.
func (c *Capture) CatchUpPhase(id string) (CatchUpPhase, error) {
	// The names are tried in the order in which the file has them, so a rename in between cannot hide it.
	for phase, suffix := range []string{askedSuffix, takenSuffix} {
		if _, err := os.Stat(c.catchUpPath(id, suffix)); !errors.Is(err, fs.ErrNotExist) {
			return CatchUpPhase(phase), err
		}
	}
	return CatchUpAnswered, nil
}

// CatchUps returns to the source the questions that it has not answered, oldest first, with those that it has been given before.
func (c *Capture) CatchUps() ([]CatchUp, error) {
	entries, err := os.ReadDir(filepath.Join(c.Path, catchUpDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var questions []CatchUp
	for _, entry := range entries {
		id, suffix, _ := strings.Cut(entry.Name(), ".")
		if suffix == "" {
			continue // it is still being written
		}
		question, err := c.takeCatchUp(id, "."+suffix)
		if errors.Is(err, fs.ErrNotExist) {
			continue // withdrawn since the listing
		}
		if err != nil {
			return nil, err
		}
		questions = append(questions, question)
	}
	return questions, nil
}

func (c *Capture) takeCatchUp(id, suffix string) (CatchUp, error) {
	taken := c.catchUpPath(id, takenSuffix)
	if suffix == askedSuffix {
		if err := os.Rename(c.catchUpPath(id, askedSuffix), taken); err != nil {
			return CatchUp{}, err
		}
	}
	content, err := os.ReadFile(taken)
	question := CatchUp{ID: id}
	if err == nil && json.Unmarshal(content, &question) != nil {
		question = CatchUp{ID: id} // a power cut tore the file; it names no table, and is answered like any other
	}
	return question, err
}

// RemoveCatchUp is the source's answer, given after the commit that makes it true. The asker calls it to withdraw.
func (c *Capture) RemoveCatchUp(id string) error {
	return errors.Join(os.RemoveAll(c.catchUpPath(id, askedSuffix)), os.RemoveAll(c.catchUpPath(id, takenSuffix)))
}

func (c *Capture) catchUpPath(id, suffix string) string {
	return filepath.Join(c.Path, catchUpDir, id+suffix)
}
