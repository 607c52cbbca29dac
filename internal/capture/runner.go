package capture

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/goccy/go-json"

	"cdc/codec"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/vfs"
	"cdc/journal"
)

// Request is what a command line asks of a capture.
type Request struct {
	Dir, Name   string
	Command     string                 // Listen or Poll
	Driver, DSN string                 // empty where not given
	Settings    Settings               // the flags, with their defaults where not given
	Given       func(flag string) bool // tells which were
	Consumers   []string               // made with the capture, or now if it exists
}

// Binding is the source that an attempt has reached.
type Binding struct {
	Source      codec.Source
	Driver      string
	DSN         string // without its password
	HadPassword bool
}

// Runner is the one process that fills a capture. The capture of a first run exists from Bind.
type Runner struct {
	*Capture
	request      Request
	settings     Settings
	lock, alive  io.Closer
	boundThisRun bool
	firstRun     bool

	numbersChecked bool
	backlogLimit   int64 // zero for none but the setting

	mu           sync.Mutex
	exists       bool
	report       Report
	storedReport []byte
}

// Acquire locks a capture, or the place for a new one.
func Acquire(ctx context.Context, request Request) (*Runner, error) {
	c, err := locate(request.Dir, request.Name)
	if err != nil {
		return nil, err
	}
	if err := c.makeRoom(); err != nil {
		return nil, err
	}
	r := &Runner{Capture: c, request: request}
	if r.lock, err = c.lockRunner(); err != nil {
		return nil, err
	}
	if err := r.load(ctx); err != nil {
		return nil, errors.Join(err, r.lock.Close())
	}
	return r, nil
}

// makeRoom refuses a directory that holds anything but a capture, or the remains of a first run that never stored a frame.
func (c *Capture) makeRoom() error {
	if err := c.loadConfig(); !errors.Is(err, ErrNotFound) {
		return err
	}
	segments, _ := vfs.Disk.List(filepath.Join(c.Path, "log"))
	names, err := vfs.Disk.List(c.Path)
	if errors.Is(err, syscall.ENOTDIR) {
		return fault.New(fault.Usage, "%w", err).Hint("give another --dir or --capture")
	}
	ours := []string{locksDir, "log", "consumers", "state.0", "state.1", "trim.lock", "tail", "head", "head.new", configFile, configFile + ".new"}
	if slices.Contains(names, configFile) {
		return nil // another first run has just made it
	}
	// A first run that fails removes the directory, so a stranger's "log" or "head" must not pass for its own. It begins with the locks.
	begun := len(names) == 0 || slices.Contains(names, locksDir)
	if !begun || len(segments) > 0 || slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(ours, name) }) {
		return fault.New(fault.Usage, "%s holds files and is not a capture", c.Path).Hint("give another --dir or --capture")
	}
	return vfs.MkdirAll(vfs.Disk, c.Path)
}

func (r *Runner) load(ctx context.Context) (err error) {
	switch err := r.loadConfig(); {
	case errors.Is(err, ErrNotFound):
		r.Config, r.settings, r.firstRun = newConfig(r.request.Command, time.Now().UnixMicro()), r.request.Settings, true
	case err != nil:
		return err
	case r.Config.Command != r.request.Command:
		return fault.New(fault.Usage, "capture %s is bound to cdc %s, not cdc %s", r.Name, r.Config.Command, r.request.Command).Hint("name another capture with -c")
	default:
		r.exists, r.settings, r.report = true, r.Config.Settings.with(r.request.Settings, r.request.Given), r.Capture.storedReport()
	}
	if r.settings.To != "" && !r.settings.Mirror {
		return fault.New(fault.Usage, "capture %s keeps a copy, which would go wrong without --mirror", r.Name).Hint("%s", r.Command("sync"))
	}
	r.report.Version, r.report.Pid, r.report.State, r.report.CaughtUp, r.report.Task = firstVersion, os.Getpid(), Reconnecting, false, nil
	r.StoreReport()
	r.alive, err = r.lockAlive(ctx)
	return err
}

// Exists reports whether the capture is on disk.
func (r *Runner) Exists() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.exists
}

// Settings returns the remembered settings, with the flags of this run on top.
func (r *Runner) Settings() Settings { return r.settings }

// Given reports whether this run's command line has the flag.
func (r *Runner) Given(flag string) bool { return r.request.Given(flag) }

// DSN returns the driver and the DSN to connect with: this run's, else the capture's own.
func (r *Runner) DSN() (driver, dsn string) {
	if r.request.DSN == "" && r.Config.DSN != "" {
		return r.Config.Driver, r.Config.DSN
	}
	return r.request.Driver, r.request.DSN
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
	if config.Command == Listen && settings.Slot == "" {
		config.Version = newestVersion // the first release takes every listener for a slot's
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

// skipUsedNumbers is called before a run first gives an event a number.
//
// A capture that is restored from a backup would give again the numbers that it gave after the backup, to other
// events, and a destination would pass over those as replays. A row's cursor gives that away, and nothing else does.
// So without one, each run goes on from the time in microseconds, which no earlier run has reached.
func (r *Runner) skipUsedNumbers(events uint64) error {
	if r.numbersChecked || r.firstRun || r.Config.Version == firstVersion && r.settings.Cursor != NoCursor {
		return nil
	}
	config := r.Config
	now := uint64(time.Now().UnixMicro())
	config.Version, config.NumberBase = newestVersion, max(config.NumberBase, now-min(now, events))
	if err := r.saveConfig(config); err != nil {
		return err
	}
	r.Config.Version, r.Config.NumberBase, r.numbersChecked = config.Version, config.NumberBase, true
	return nil
}

// LimitBacklog lowers the backlog's limit, for a disk that is nearly full. It must not be called during an attempt.
func (r *Runner) LimitBacklog(size int64) { r.backlogLimit = size }

// MaxBacklog returns how much of the journal may be unacknowledged now.
func (r *Runner) MaxBacklog() int64 {
	if r.backlogLimit > 0 {
		return min(r.backlogLimit, r.settings.MaxBacklog)
	}
	return r.settings.MaxBacklog
}

// upgrade durably raises the capture to the newest format.
func (r *Runner) upgrade() error {
	if r.Config.Version == newestVersion {
		return nil
	}
	config := r.Config
	config.Version = newestVersion
	if r.Exists() { // else bind stores it
		if err := r.saveConfig(config); err != nil {
			return err
		}
	}
	r.Config.Version = newestVersion
	return nil
}

// Update changes the run's report, or reads it. Any goroutine may call it, and often: run stores the report now and then.
func (r *Runner) Update(change func(*Report)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.report)
}

// StoreReport writes the report if it has changed. A failure costs only the figures of status, and a full disk must not stop delivery.
func (r *Runner) StoreReport() {
	r.mu.Lock()
	defer r.mu.Unlock()
	content, err := json.Marshal(r.report)
	if err == nil && r.exists && !bytes.Equal(content, r.storedReport) && r.storeReport(content) == nil {
		r.storedReport = content
	}
}

// Retire tells ack and status that the run is over, while other runners are still kept out.
func (r *Runner) Retire() error { return r.alive.Close() }

// Close releases the capture. A first run that never bound it leaves nothing behind.
func (r *Runner) Close() error {
	var err error
	if !r.Exists() {
		err = os.RemoveAll(r.Path)
	}
	return errors.Join(err, r.Retire(), r.lock.Close())
}
