package capture

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize/english"

	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/journal"
)

// ResetOptions are the flags of cdc reset.
type ResetOptions struct {
	Restart        Restart // AcceptGap, Resync, or empty
	DiscardPending bool
	DropConsumer   string
	Delete         bool
	Yes            bool
}

// reset is a plan: it is told whole before any of it is done.
type reset struct {
	capture  *Capture
	options  ResetOptions
	locks    []io.Closer
	steps    []func() error
	discards bool
	damaged  bool
}

// Reset changes a capture as asked. It discards nothing unacknowledged without Yes.
func Reset(dir, name string, options ResetOptions) error {
	if options.Delete {
		return resetDelete(dir, name, options.Yes)
	}
	c, err := locate(dir, name)
	if err != nil {
		return err
	}
	r := &reset{capture: c, options: options}
	defer func() {
		for _, lock := range r.locks {
			_ = lock.Close() // nothing was written to it
		}
	}()
	if err := r.plan(); err != nil {
		return err
	}
	if r.discards && r.options.Restart != "" && r.capture.Config.Command == Poll && (!r.capture.Config.Settings.Mirror || r.options.Restart != Resync) {
		console.Warn("a hard delete among the discarded events is not sent again, even by --reconcile, so its row remains at the destination")
	}
	if r.discards && !r.options.Yes {
		return needsYes()
	}
	for _, step := range r.steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func needsYes() error {
	return fault.New(fault.Usage, "nothing was changed, since that discards what is not acknowledged").Hint("to go ahead, add --yes")
}

// resetDelete removes the capture and leaves its source alone.
func resetDelete(dir, name string, yes bool) error {
	removal, err := BeginRemoval(dir, name)
	if err != nil {
		return err
	}
	defer removal.Close()
	c := removal.Capture
	pending, discards := removal.Pending()
	console.Note(fmt.Sprintf("reset will delete %s, with %s", c.Path, pending))
	if discards && !yes {
		if c.Config.Settings.MadeSlot {
			console.Note("its slot would stay", "to remove that too: "+c.Command("drop"))
		}
		return needsYes()
	}
	if err := removal.Finish(); err != nil {
		return err
	}
	if slot := c.Config.Settings.Slot; slot != "" {
		console.Warn("slot "+slot+" still holds WAL on the server", "unless another capture will read it: SELECT pg_drop_replication_slot('"+slot+"');")
	}
	return nil
}

func (r *reset) will(step func() error, format string, args ...any) {
	console.Note("reset will " + fmt.Sprintf(format, args...))
	r.steps = append(r.steps, step)
}

func (r *reset) hold(lock io.Closer, err error) error {
	if err == nil {
		r.locks = append(r.locks, lock)
	}
	return err
}

func (r *reset) plan() error {
	if err := r.capture.loadConfig(); err != nil {
		return err
	}
	// A consumer can be dropped while capture runs: that is how to stop waiting for a stuck one.
	if r.options.DiscardPending || r.options.Restart != "" {
		if err := r.hold(r.capture.lockRunner()); err != nil {
			return err
		}
		if err := r.capture.loadConfig(); err != nil { // the lock's last holder may have changed it
			return err
		}
	}
	consumers, err := r.capture.Journal.Consumers()
	if err := cmp.Or(err, r.capture.checkEssentials()); err != nil {
		return r.capture.Explain(err)
	}
	if r.options.DropConsumer != "" {
		if consumers, err = r.planDrop(consumers); err != nil {
			return err
		}
	}
	if r.options.Restart != "" {
		// The new epoch comes first: after a crash in between, the slot is not confirmed past what is discarded.
		r.planRestart()
	}
	if r.options.DiscardPending || r.options.Restart != "" {
		return r.planDiscard(consumers)
	}
	return nil
}

// pending describes what a consumer, or with no name the slowest, has yet to acknowledge.
func (r *reset) pending(consumer string) (text string, some bool) {
	progress, err := r.progressOf(consumer)
	head, failed := r.capture.Journal.Head()
	if err != nil || failed != nil {
		return "whatever is unacknowledged", true
	}
	events := max(head.End.Event, progress.End.Event) - progress.End.Event
	return english.Plural(int(events), "unacknowledged event", ""), events > 0
}

func (r *reset) progressOf(consumer string) (journal.Progress, error) {
	if consumer == "" {
		return r.capture.Journal.Slowest()
	}
	return r.capture.Journal.Progress(consumer)
}

func (r *reset) planDrop(consumers []string) (left []string, err error) {
	name := r.options.DropConsumer
	if !slices.Contains(consumers, name) {
		return nil, fault.New(fault.Usage, "capture %s has no consumer %q", r.capture.Name, name).Hint("%s", r.capture.Command("status"))
	}
	pending, discards := r.pending(name)
	r.discards = r.discards || discards
	r.will(func() error { return r.capture.Journal.DropConsumer(name) }, "drop consumer %s, with %s", name, pending)
	return slices.DeleteFunc(consumers, func(other string) bool { return other == name }), r.hold(r.capture.LockConsumer(name))
}

func (r *reset) planRestart() {
	how := "go on from the earliest point that it can serve; changes in the gap are not sent"
	if r.options.Restart == Resync {
		how = "copy it again"
	}
	r.will(func() error {
		head, err := r.capture.Journal.Head()
		if err != nil {
			return err
		}
		config := r.capture.Config
		// Accepting a gap does not cancel a copy that has yet to begin.
		if r.options.Restart == Resync || head.Position.Epoch == config.Epoch {
			config.Restart = r.options.Restart
		}
		if r.options.Restart == Resync && config.Settings.To != "" {
			config.ResyncAt = head.End.Event
		}
		config.Reread = r.damaged && !r.options.DiscardPending || config.Reread && head.Position.Epoch != config.Epoch
		config.Epoch, config.Bound = config.Epoch+1, false
		if err := r.capture.saveConfig(config); err != nil {
			return err
		}
		return os.RemoveAll(filepath.Join(r.capture.Path, reportFile))
	}, "let the next run bind to the source as it now is, and %s", how)
}

// planDiscard acknowledges everything: for every consumer if that was asked, and else for those that damage holds up.
func (r *reset) planDiscard(consumers []string) error {
	if len(consumers) == 0 {
		consumers = []string{""}
	}
	purge := errors.Is(r.capture.Journal.VerifyTail(), journal.ErrDamaged)
	for _, name := range consumers {
		damage := r.findDamage(name)
		if damage != nil && !errors.Is(damage, journal.ErrDamaged) {
			return damage
		}
		if damage == nil && !r.options.DiscardPending {
			continue
		}
		if damage != nil {
			console.Warn(damage.Error())
			r.damaged = true
		}
		pending, discards := r.pending(name)
		r.discards, purge = r.discards || discards, true
		if name == "" {
			console.Note("reset will discard " + pending)
			continue
		}
		if err := r.hold(r.capture.LockConsumer(name)); err != nil {
			return err
		}
		r.will(func() error { return r.discard(name) }, "discard, for consumer %s, %s", name, pending)
	}
	if purge {
		r.steps = append(r.steps, r.capture.Journal.Purge)
	}
	return nil
}

// findDamage counts a failure only if the progress has stood still, since an acknowledgement may trim what is being read.
func (r *reset) findDamage(consumer string) error {
	progress, err := r.progressOf(consumer)
	for err == nil {
		damage, before := r.verify(consumer, progress), progress
		if progress, err = r.progressOf(consumer); damage == nil || progress == before {
			return damage
		}
	}
	return err
}

func (r *reset) verify(consumer string, progress journal.Progress) (err error) {
	if consumer != "" {
		err = r.capture.Journal.VerifyCuts(consumer, progress)
	}
	if err != nil || r.options.DiscardPending {
		return err
	}
	return r.capture.Journal.Verify(progress.End.Offset)
}

func (r *reset) discard(consumer string) error {
	err := r.capture.Journal.Discard(consumer)
	if errors.Is(err, journal.ErrDamaged) { // its own files are, so it is made anew
		if err = r.capture.Journal.DropConsumer(consumer); err == nil {
			_, _, err = r.capture.Journal.AddConsumer(consumer, true)
		}
	}
	return err
}
