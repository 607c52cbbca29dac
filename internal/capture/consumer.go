package capture

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/goccy/go-json"

	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/journal"
)

const (
	// DefaultConsumer is the consumer of a run that names none.
	DefaultConsumer = "default"
	// SyncConsumer is the consumer through which cdc sync feeds its destination.
	SyncConsumer = "sync"
)

// AddConsumer makes a consumer at its first use. From then on the journal waits for it, and its name may be a
// typing mistake, so it is announced. Only a capture's sole, default consumer needs no word.
func (c *Capture) AddConsumer(name string) (journal.Progress, error) {
	progress, added, err := c.Journal.AddConsumer(name, false)
	if !added || err != nil {
		return progress, err
	}
	all, err := c.Journal.Consumers()
	drop := "if that is a mistake: " + c.DropConsumerCommand(name)
	switch {
	case progress.End.Event > 0 && c.Config.Settings.Retains():
		console.Warn(fmt.Sprintf("consumer %s is new, and starts near the slowest one: it does not get %d earlier events", name, progress.End.Event),
			drop, "to start one among the retained changes: "+c.Command("read")+" --consumer NAME --from TIME")
	case progress.End.Event > 0:
		console.Warn(fmt.Sprintf("consumer %s is new, and starts at the oldest transaction kept: %d earlier events were trimmed", name, progress.End.Event), drop)
	case name != DefaultConsumer || len(all) > 1:
		console.Note(fmt.Sprintf("consumer %s is new, and from now on the journal keeps every event until it has acknowledged it", name), drop)
	}
	return progress, err
}

// DropConsumerCommand returns the command that forgets a consumer.
func (c *Capture) DropConsumerCommand(name string) string {
	return c.Command("reset") + " --drop-consumer " + name + " --yes"
}

// CheckNotSyncs refuses the consumer of cdc sync to other commands: what they acknowledged, its destination would never get.
func (c *Capture) CheckNotSyncs(consumer string) error {
	if consumer != SyncConsumer || c.Config.Settings.To == "" {
		return nil
	}
	return fault.New(fault.Usage, "consumer %s of capture %s feeds its copy, and only cdc sync may advance it", consumer, c.Name).
		Hint("another reader needs a name of its own: %s --consumer NAME", c.Command("read"))
}

// readFailure is why a consumer's last cdc read ended. Like the report, it is not synced.
type readFailure struct {
	Error        string
	Acknowledged uint64 // the consumer's last batch at the time; a later one means that it has got past the failure
}

func (c *Capture) readFailurePath(consumer string) string {
	return filepath.Join(c.Path, "consumers", consumer, "failure.json")
}

// StoreReadFailure keeps an error of cdc read for status or, given nil, forgets it. The caller holds the consumer's lock.
func (c *Capture) StoreReadFailure(consumer string, failure error) error {
	if failure == nil {
		return os.RemoveAll(c.readFailurePath(consumer))
	}
	progress, err := c.Journal.Progress(consumer)
	if err != nil {
		return err
	}
	content, err := json.Marshal(readFailure{console.WithoutPasswords(fault.Message(failure)), progress.Number})
	return errors.Join(err, os.WriteFile(c.readFailurePath(consumer), content, 0o600))
}

// readFailure describes the first consumer that is stuck where its last cdc read failed, or returns "".
func (c *Capture) readFailure() string {
	consumers, _ := c.Journal.Consumers() // damage is reported by whoever reads the journal
	for _, consumer := range consumers {
		var failure readFailure
		content, err := os.ReadFile(c.readFailurePath(consumer))
		if err != nil || json.Unmarshal(content, &failure) != nil {
			continue
		}
		if progress, err := c.Journal.Progress(consumer); err == nil && progress.Number == failure.Acknowledged {
			return "consumer " + consumer + ": " + failure.Error
		}
	}
	return ""
}
