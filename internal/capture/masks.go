package capture

import (
	"cdc/internal/fault"
	"cdc/internal/mask"
	"cdc/journal"
)

// HasMasks reports whether the capture has ever been given --mask.
func (c *Capture) HasMasks() bool { return c.Config.Masks != nil }

// ReadMasks returns the capture's masks as they are stored now, for a process that only reads.
func (c *Capture) ReadMasks() (*mask.Set, error) {
	now := &Capture{Name: c.Name, Path: c.Path, Journal: c.Journal}
	if err := now.loadConfig(); err != nil {
		return nil, err
	}
	return mask.Open(mask.Options{Stored: now.Config.Masks, Command: func() string { return c.Command(c.Config.Command) }})
}

func (r *Runner) openMasks() (err error) {
	r.masks, err = mask.Open(mask.Options{
		Stored: r.Config.Masks, Flags: r.request.Masks, HasStored: r.exists, Store: r.storeMasks,
		Command: func() string { return r.Command(r.Config.Command) },
	})
	return err
}

// storeMasks closes the capture to a release that knows of none. Those of a first run wait for bind.
func (r *Runner) storeMasks(stored []byte) error {
	if !r.Exists() {
		return nil
	}
	config := r.Config
	config.Version, config.Masks = newestVersion, stored
	if err := r.saveConfig(config); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Config.Version, r.Config.Masks = newestVersion, stored
	return nil
}

// Masks returns nil if there are none. The source resolves them before Bind, and tells them what it learns of renames.
func (r *Recorder) Masks() *mask.Set { return r.Runner.masks }

// unsealState undoes what Commit does to the state of a capture that hashes: it may hold clear keys.
func unsealState(masks *mask.Set, stored []byte) ([]byte, error) {
	state, err := masks.Key().Unseal(stored)
	if err != nil {
		return nil, fault.New(fault.Continuity, "%w: the source's state: %w", journal.ErrDamaged, err)
	}
	return state, nil
}
