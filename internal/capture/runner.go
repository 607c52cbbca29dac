package capture

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/goccy/go-json"

	"cdc/internal/fault"
	"cdc/internal/mask"
	"cdc/internal/vfs"
)

// Request is what a command line asks of a capture.
type Request struct {
	Dir, Name   string
	Command     string                 // Listen or Poll
	Driver, DSN string                 // empty where not given
	Settings    Settings               // the flags, with their defaults where not given
	Given       func(flag string) bool // tells which were
	Masks       []mask.Flag            // they add to those that the capture has
	Consumers   []string               // made with the capture, or now if it exists
	Plugin      *Plugin                // nil unless this run's output stands in for wal2json's
}

// Plugin is what a consumer of wal2json expects, so that the source can say where it will fall short.
type Plugin struct {
	Prefixes []string // of the messages that it asks for by name
}

// Runner is the one process that fills a capture. The capture of a first run exists from Bind.
type Runner struct {
	*Capture
	request      Request
	settings     Settings
	masks        *mask.Set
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
	if err := r.openMasks(); err != nil {
		return err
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

// Plugin is that of the Request.
func (r *Runner) Plugin() *Plugin { return r.request.Plugin }

// Given reports whether this run's command line has the flag.
func (r *Runner) Given(flag string) bool { return r.request.Given(flag) }

// DSN returns the driver and the DSN to connect with: this run's, else the capture's own.
func (r *Runner) DSN() (driver, dsn string) {
	if r.request.DSN == "" && r.Config.DSN != "" {
		return r.Config.Driver, r.Config.DSN
	}
	return r.request.Driver, r.request.DSN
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
