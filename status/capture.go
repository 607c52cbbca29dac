package status

import (
	"errors"
	"time"

	"github.com/goccy/go-json"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/upstream"
	"cdc/journal"
)

// captureReport is one capture. Its JSON form is described in docs/monitoring.md.
type captureReport struct {
	CaptureID    string `json:"CaptureId"`
	SourceType   string
	SourceID     string `json:"SourceId"`
	Database     string
	State        capture.State
	Pid          *int
	LastError    *string
	Settings     capture.Settings
	Capture      journalReport
	Delivery     []consumerReport
	Source       sourceReport
	Destination  *string // of cdc sync
	Verification *capture.Verification
	Copies       []copyReport        `json:",omitempty"`
	Stale        []capture.Stale     `json:",omitempty"`
	Skipped      []capture.Stale     `json:",omitempty"`
	Requests     int                 `json:",omitempty"` // of cdc snapshot and verify --repair, that the source has yet to take
	Poll         *capture.PollReport `json:",omitempty"`

	config          capture.Config
	head            journal.Head
	snapshotCommand string
	unreadable      error // why the figures are missing, if they are
}

type journalReport struct {
	Position    json.RawMessage
	Events      uint64
	LastEventAt *time.Time
	CaughtUp    bool

	LastProgressAt *time.Time

	// The backlog is what the slowest consumer has yet to acknowledge, or everything if there is no consumer.
	BacklogEvents   uint64
	BacklogBytes    int64
	OldestBacklogAt *time.Time
}

type consumerReport struct {
	Consumer           string
	PendingEvents      uint64
	PendingBatches     uint64 // handed out; events that are in no batch yet add none
	PendingBytes       int64
	OldestPendingAt    *time.Time
	NextReceipt        *string
	LastAcknowledgedAt *time.Time
}

var jsonNull = json.RawMessage("null")

func readCapture(dir, name string) *captureReport {
	report := &captureReport{CaptureID: name, Capture: journalReport{Position: jsonNull}, Delivery: []consumerReport{}}
	c, err := capture.Open(dir, name)
	if err == nil {
		err = c.Explain(report.read(c))
	}
	if err != nil {
		report.State, report.LastError, report.unreadable = capture.Failed, new(fault.Message(err)), err
	}
	return report
}

func (r *captureReport) read(c *capture.Capture) error {
	r.config, r.Settings, r.snapshotCommand = c.Config, c.Config.Settings, c.Command("snapshot")
	r.SourceType, r.SourceID, r.Database = c.Config.Source.Type, c.Config.Source.ID, c.Config.Source.Database
	r.Destination = console.NullIfZero(r.Settings.To)
	run, err := c.Report()
	if err != nil {
		return err
	}
	r.State, r.Pid, r.LastError = run.State, console.NullIfZero(run.Pid), console.NullIfZero(run.LastError)
	r.Copies, r.Stale, r.Skipped, r.Poll = copyReports(run), run.Stale, skippedTables(run), run.Poll
	r.Source = rememberedSource(run.Slot)
	if err := r.readJournal(c, run); err != nil {
		return err
	}
	requests, err := c.Resends()
	if err != nil {
		return err
	}
	r.Requests = len(requests)
	r.Verification, err = c.LastVerification()
	return err
}

func (r *captureReport) readJournal(c *capture.Capture, run capture.Report) error {
	head, err := c.Journal.Head()
	if err != nil {
		return err
	}
	r.Capture.Events, r.Capture.LastEventAt, r.Capture.CaughtUp = head.End.Event, moment(head.StoredAt), run.CaughtUp
	r.head, r.Capture.LastProgressAt = head, run.ProgressAt
	switch position := upstream.Spell(c.Config, head); {
	case position != "":
		r.Capture.Position = json.RawMessage(`"` + position + `"`)
	case run.Poll != nil && run.Poll.Position != nil:
		r.Capture.Position = run.Poll.Position
	}

	_, backlog, err := pendingAfter(c.Journal, head, c.Journal.Slowest)
	if err != nil {
		return err
	}
	r.Capture.BacklogEvents, r.Capture.BacklogBytes, r.Capture.OldestBacklogAt = backlog.PendingEvents, backlog.PendingBytes, backlog.OldestPendingAt
	names, err := c.Journal.Consumers()
	for _, name := range names {
		switch consumer, err := readConsumer(c, head, name); {
		case err == nil:
			r.Delivery = append(r.Delivery, consumer)
		case !dropped(c, name):
			return err
		}
	}
	return err
}

func (r *captureReport) missing() bool { return errors.Is(r.unreadable, capture.ErrNotFound) }

func (r *captureReport) hasSlot() bool { return r.Settings.Slot != "" }

func (r *captureReport) hasBinlog() bool { return upstream.HasLog(r.config) && !r.hasSlot() }

func (r *captureReport) running() bool {
	return r.Pid != nil && r.State != capture.Failed && r.State != capture.Stopped
}

// following reports whether a run is connected to its source and reading.
func (r *captureReport) following() bool {
	return r.State == capture.Streaming || r.State == capture.Polling || r.State == capture.Snapshotting
}

// consumers has a nameless one for a capture that waits for its first.
func (r *captureReport) consumers() []consumerReport {
	if len(r.Delivery) == 0 {
		return []consumerReport{{PendingEvents: r.Capture.BacklogEvents, OldestPendingAt: r.Capture.OldestBacklogAt}}
	}
	return r.Delivery
}

func dropped(c *capture.Capture, consumer string) bool {
	_, err := c.Journal.Progress(consumer)
	return errors.Is(err, journal.ErrNoConsumer)
}

func readConsumer(c *capture.Capture, head journal.Head, name string) (consumerReport, error) {
	progress, report, err := pendingAfter(c.Journal, head, func() (journal.Progress, error) { return c.Journal.Progress(name) })
	if err != nil {
		return report, err
	}
	report.Consumer, report.LastAcknowledgedAt = name, moment(progress.AcknowledgedAt)
	last, err := c.Journal.LastCut(name, progress)
	if last > progress.Number {
		report.PendingBatches, report.NextReceipt = last-progress.Number, new(c.Receipt(name, progress, progress.Number+1).String())
	}
	return report, err
}

// pendingAfter measures the journal between a consumer's progress and the head. An acknowledgement
// may trim the oldest frame before it is read, so a failure counts only if the progress has stood still.
func pendingAfter(j *journal.Journal, head journal.Head, readProgress func() (journal.Progress, error)) (journal.Progress, consumerReport, error) {
	frames := j.NewReader()
	defer func() { _ = frames.Close() }()
	progress, err := readProgress()
	for err == nil && progress.End.Event < head.End.Event {
		oldest, unread := frames.Describe(progress.End.Offset)
		if unread == nil {
			return progress, consumerReport{
				PendingEvents: head.End.Event - progress.End.Event, PendingBytes: head.End.Offset - progress.End.Offset, OldestPendingAt: moment(oldest.StoredAt),
			}, nil
		}
		before := progress.End
		if progress, err = readProgress(); err == nil && progress.End == before {
			err = unread
		}
	}
	return progress, consumerReport{}, err
}

// moment is nil for a time that has not been set.
func moment(unixMicro int64) *time.Time {
	if unixMicro == 0 {
		return nil
	}
	return new(time.UnixMicro(unixMicro).UTC())
}
