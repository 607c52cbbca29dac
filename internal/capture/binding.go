package capture

import (
	"errors"
	"reflect"
	"strings"

	"cdc/codec"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/vfs"
	"cdc/journal"
)

// Binding is the source that an attempt has reached.
type Binding struct {
	Source      codec.Source
	Driver      string
	DSN         string // without its password
	HadPassword bool
	OnStandby   bool
}

// CheckBinding refuses settings that name another slot, table or column than the capture is bound to.
func (r *Runner) CheckBinding(settings Settings) error {
	if found := r.Config.Settings.differences(settings); r.Config.Bound && len(found) > 0 {
		return r.boundElsewhere(strings.Join(found, "; "))
	}
	return nil
}

func (r *Runner) boundElsewhere(differences string) error {
	return fault.New(fault.Usage, "capture %s is bound to %s", r.Name, differences).
		Hint("name another capture with -c, or let this one bind again: %s --accept-gap", r.Command("reset"))
}

// CheckSource refuses another server or database. It is a mistake if the DSN names it,
// and lost continuity if it answers at the capture's own DSN.
func (r *Runner) CheckSource(binding Binding) error {
	bound, found := r.Config.Source, binding.Source
	if !r.Config.Bound || bound == found {
		return nil
	}
	if binding.DSN != r.Config.DSN {
		return r.boundElsewhere(describe(bound, r.Config.DSN) + ", not " + describe(found, binding.DSN))
	}
	return r.Lost("another server answers: capture %s is bound to %s, and found %s", r.Name, describe(bound, r.Config.DSN), describe(found, binding.DSN))
}

// CheckGiven refuses another source than the capture's, for a command that only borrows its settings.
func (c *Capture) CheckGiven(found codec.Source) error {
	if found == c.Config.Source {
		return nil
	}
	return fault.New(fault.Usage, "capture %s is bound to %s, but database %s of server %s answers", c.Name, describe(c.Config.Source, c.Config.DSN), found.Database, found.ID).
		Hint("check --dsn and CDC_DSN, or leave out -c")
}

func describe(source codec.Source, dsn string) string {
	return "database " + source.Database + " of " + source.Type + " server " + source.ID + " (" + dsn + ")"
}

// Lost is the error for lost continuity.
func (c *Capture) Lost(format string, args ...any) error {
	return c.HintReset(fault.New(fault.Continuity, format, args...))
}

// HintReset adds the ways past lost continuity to an error.
func (c *Capture) HintReset(err error) error {
	if lost, ok := errors.AsType[*fault.Error](err); ok {
		_ = lost.Hint("to copy the source again: %s --resync", c.Command("reset")).
			Hint("to go on without the changes in between: %s --accept-gap", c.Command("reset"))
	}
	return err
}

// bind makes the capture on a first run, and remembers the settings.
func (r *Runner) bind(binding Binding, settings Settings) error {
	if err := fault.Join(r.CheckBinding(settings), r.CheckSource(binding)); err != nil || r.boundThisRun {
		return err
	}
	masks, err := r.masks.Stored()
	if err != nil {
		return err
	}
	if !r.Exists() {
		if err := journal.Create(vfs.Disk, r.Path); err != nil {
			return err
		}
	}
	for _, name := range r.request.Consumers {
		if err := r.addConsumer(name); err != nil {
			return err
		}
	}
	config := r.Config
	config.Bound, config.Driver, config.DSN, config.Source, config.Settings = true, binding.Driver, binding.DSN, binding.Source, settings
	config.Version = max(config.Version, settings.version())
	if masks != nil && !r.Exists() {
		config.Version, config.Masks = newestVersion, masks
	}
	config.OnStandby = binding.OnStandby
	if config.Command == Listen && settings.Slot == "" || config.OnStandby {
		config.Version = newestVersion // the first release takes every listener for that of a primary's slot
	}
	if !reflect.DeepEqual(config, r.Config) {
		if err := r.saveConfig(config); err != nil {
			return err
		}
		r.Config = config
	}
	if r.firstRun && binding.HadPassword {
		console.Note("the password in the DSN is not kept", "for later runs, put it in "+PasswordPlace(binding.Driver))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.exists, r.boundThisRun, r.settings = true, true, settings
	return nil
}

// PasswordPlace names where a driver finds a password that is not in the DSN.
func PasswordPlace(driver string) string {
	return map[string]string{"pgx": "PGPASSWORD or ~/.pgpass", "mysql": "MYSQL_PWD"}[driver]
}

func (r *Runner) remember(settings Settings) error {
	config := r.Config
	config.Version, config.Settings = max(config.Version, settings.version()), settings
	if err := r.saveConfig(config); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Config.Version, r.Config.Settings, r.settings = config.Version, settings, settings
	return nil
}

// addConsumer does not announce those that a capture is made with.
func (r *Runner) addConsumer(name string) (err error) {
	if r.firstRun {
		_, _, err = r.Journal.AddConsumer(name, false)
	} else {
		_, err = r.AddConsumer(name)
	}
	return err
}
