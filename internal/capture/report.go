package capture

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/goccy/go-json"
)

const reportFile = "run.json"

// State is what a capture is doing.
type State string

// The states.
const (
	Snapshotting State = "snapshotting"
	Streaming    State = "streaming"
	Polling      State = "polling"
	Paused       State = "paused"
	Reconnecting State = "reconnecting"
	Stopped      State = "stopped"
	Failed       State = "failed"
)

// Report is what the latest run says of itself. It is not synced, and nothing that is promised depends on it.
type Report struct {
	Version   int
	State     State
	Pid       int
	LastError string `json:",omitempty"`
	CaughtUp  bool
	Task      *Task       `json:",omitempty"`
	Copies    []Copy      `json:",omitempty"`
	CopyRate  float64     `json:",omitempty"` // rows a second, lately; the run works it out from Copies
	Stale     []Stale     `json:",omitempty"`
	Skipped   []Stale     `json:",omitempty"` // tables that the capture should follow and cannot
	Slot      *SlotReport `json:",omitempty"`
	Poll      *PollReport `json:",omitempty"`

	ProgressAt *time.Time `json:",omitempty"` // as of the last NoteProgress of any run
}

// NoteProgress records that the source has sent something, or shown that it has nothing: it may be idle, but has not stalled.
// It keeps whole seconds, so that an idle run does not store its report many times in each.
func (r *Report) NoteProgress(at time.Time) {
	if at = at.UTC().Truncate(time.Second); r.ProgressAt == nil || at.After(*r.ProgressAt) || r.ProgressAt.After(time.Now()) {
		r.ProgressAt = &at
	}
}

// Task is the long job in hand, for the progress bar.
type Task struct {
	Name    string // such as "copying public.orders", "catching up" or "reconciling"
	InBytes bool   // else in rows
	Done    int64
	Total   int64 // an estimate; zero if there is none
}

// Copy is the progress of one table's copy.
type Copy struct {
	Schema       string
	Table        string
	RowsDone     int64
	RowsExpected int64
	Finished     bool
	Reason       string `json:",omitempty"` // why it is copied again; empty for a first copy
}

// TimeLeft estimates how long the rest of a table's copy takes, once it is that table's turn.
func (r Report) TimeLeft(table Copy) (left time.Duration, known bool) {
	if table.Finished || r.CopyRate < 1 || table.RowsDone >= table.RowsExpected {
		return 0, false
	}
	seconds := float64(table.RowsExpected-table.RowsDone) / r.CopyRate
	return time.Duration(seconds+0.5) * time.Second, true
}

// Stale is a table whose stored values may have changed outside the stream, until it is copied again.
type Stale struct {
	Schema string
	Table  string
	Reason string
}

// SlotReport holds the figures of a listener's slot.
type SlotReport struct {
	LastFeedbackPosition    string // what was sent
	SourceConfirmedPosition string // what the server reports
	SourceMetricsAt         time.Time
	LagBytes                int64
	RetainedWalBytes        int64
	SafeWalBytes            *int64
	WalStatus               string
}

// PollReport holds the figures of a poll.
type PollReport struct {
	Position        json.RawMessage `json:",omitempty"`
	LastPollAt      *time.Time      `json:",omitempty"`
	LastReconcileAt *time.Time      `json:",omitempty"`
	OpenRange       *OpenRange      `json:",omitempty"`
	Tables          []PollTable     `json:",omitempty"`
}

// PollTable is one table of a poll of many.
type PollTable struct {
	Schema, Table   string
	Key             []string        `json:",omitempty"` // empty for a table without one
	Cursor          string          `json:",omitempty"` // empty if the table is only compared
	Only            bool            `json:",omitempty"` // tables that inherit from it are read on their own
	Position        json.RawMessage `json:",omitempty"`
	LastReconcileAt *time.Time      `json:",omitempty"` // when the last whole comparison began
	Error           string          `json:",omitempty"` // why it is not being followed
}

// OpenRange is the part of the cursor's range in which late rows may still appear.
type OpenRange struct {
	From   string // empty for the beginning
	To     string
	Since  time.Time
	HeldBy []OpenTransaction `json:",omitempty"`
}

// OpenTransaction is a transaction of the source that keeps a range open.
type OpenTransaction struct {
	Pid         int
	User        string
	Application string
	SeenAt      time.Time // when it was first found open
}

// Report returns the latest run's report. A run that was killed shows as stopped, with no Pid.
func (c *Capture) Report() (Report, error) {
	running, err := c.Running()
	report := c.storedReport()
	if !running {
		report.Pid, report.Task, report.CopyRate = 0, nil, 0
		if report.State != Failed {
			report.State = Stopped
		}
	}
	if failure := c.readFailure(); failure != "" && report.State != Failed {
		report.LastError = failure
		if !running {
			report.State = Failed
		}
	}
	return report, err
}

// storedReport takes a file that a power cut has torn for an empty one.
func (c *Capture) storedReport() Report {
	var report Report
	if content, err := os.ReadFile(filepath.Join(c.Path, reportFile)); err != nil || json.Unmarshal(content, &report) != nil {
		return Report{State: Reconnecting}
	}
	return report
}

func (c *Capture) storeReport(content []byte) error {
	path := filepath.Join(c.Path, reportFile)
	switch err := os.WriteFile(path+".new", content, 0o600); {
	case errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT):
		return overwrite(path, content)
	case err != nil:
		return err
	}
	return os.Rename(path+".new", path)
}

// overwrite uses the room that a file has, so that status tells of a full disk and not of the run before it.
func overwrite(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Truncate(int64(len(content))), file.Close())
}
