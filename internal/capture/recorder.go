package capture

import (
	"bytes"
	"context"
	"errors"

	"cdc/codec"
	"cdc/internal/mask"
	"cdc/journal"
)

// frameSize is how much is gathered before it is written, unless a commit comes first.
const frameSize = 512 << 10

// Source fills a capture.
type Source interface {
	// Attempt connects, validates, calls Bind and Ready, and records until ctx ends or, with Once, it has caught up.
	// It never retries, waits for a consumer or prints data. To pause it returns ErrBacklogFull, and
	// to be tried again a fault.Transient. What it has not committed when it returns never happened.
	Attempt(ctx context.Context, recorder *Recorder) error
}

// ErrBacklogFull ends an attempt until consumers have made room.
var ErrBacklogFull = errors.New("the backlog is full")

// Recorder turns one attempt's events into frames. It is for one goroutine, but for Update.
type Recorder struct {
	Capture *Capture
	Runner  *Runner
	Once    bool // stop when all that was committed before the run began is stored

	ready   func()
	writer  *journal.Writer
	builder *codec.Builder
	masker  *mask.Masker
	lsn     uint64 // all before it has been added
	large   bool   // the open transaction may span frames
	acked   int64  // where the backlog starts, as last read
}

// NewRecorder begins an attempt. ready is called when the source has passed validation.
func (r *Runner) NewRecorder(once bool, ready func()) *Recorder {
	return &Recorder{Capture: r.Capture, Runner: r, Once: once, ready: ready}
}

// Settings returns the remembered settings, with the flags of this run on top.
func (r *Recorder) Settings() Settings { return r.Runner.Settings() }

// Given reports whether this run's command line has the flag.
func (r *Recorder) Given(flag string) bool { return r.Runner.Given(flag) }

// DSN returns the driver and the DSN to connect with.
func (r *Recorder) DSN() (driver, dsn string) { return r.Runner.DSN() }

// Exists reports whether the capture is on disk. That of a first run is from Bind.
func (r *Recorder) Exists() bool { return r.Runner.Exists() }

// CheckBinding refuses settings that name another slot, table or column than the capture is bound to.
func (r *Recorder) CheckBinding(settings Settings) error { return r.Runner.CheckBinding(settings) }

// CheckSource refuses another server or database than the capture is bound to.
func (r *Recorder) CheckSource(binding Binding) error { return r.Runner.CheckSource(binding) }

// Update changes the run's report, or reads it. Any goroutine may call it.
func (r *Recorder) Update(change func(*Report)) { r.Runner.Update(change) }

// Upgrade closes the capture to releases that read only the first format. A source calls it, before or after Bind,
// ahead of committing a state or a mark that they would misread. Notices and settings need no call.
func (r *Recorder) Upgrade() error { return r.Runner.upgrade() }

// Bind checks the source against the capture, or makes the capture, and opens the journal.
// The settings are those of Settings, with names as the source spells them.
func (r *Recorder) Bind(binding Binding, settings Settings) (err error) {
	if err := r.Runner.bind(binding, settings); err != nil {
		return err
	}
	if r.writer, err = r.Capture.Journal.NewWriter(); err != nil {
		return err
	}
	r.builder = codec.NewBuilder(codec.Origin{Source: binding.Source, Publication: settings.Publication, CaptureUID: r.Capture.Config.UID})
	r.masker = r.Masks().NewMasker(binding.Source.Type)
	if r.Restart() == "" {
		r.lsn = r.writer.Head().Position.LSN
	}
	return nil
}

// Remember durably replaces the settings, after Bind.
func (r *Recorder) Remember(settings Settings) error { return r.Runner.remember(settings) }

// Ready lets delivery begin, and sets the state. It may be called again when the state changes.
func (r *Recorder) Ready(state State) {
	r.Update(func(report *Report) { report.State, report.LastError = state, "" })
	r.Runner.StoreReport()
	r.ready()
}

// Restart says how to begin, until the first commit of a new capture or after a reset. Else it is empty: go on.
func (r *Recorder) Restart() Restart {
	// An error shows when the journal is opened or read.
	if head, err := r.Capture.Journal.Head(); r.Exists() && (err != nil || head.Position.Epoch == r.Capture.Config.Epoch) {
		return ""
	}
	return r.Capture.Config.Restart
}

// State returns the source's state as of the last commit, even one before a reset; nil if there is none.
func (r *Recorder) State() ([]byte, error) {
	head, err := r.Capture.Journal.Head()
	if err != nil {
		return nil, err
	}
	stored, err := r.Capture.Journal.State(head)
	if err != nil {
		return nil, err
	}
	return unsealState(r.Masks(), stored)
}

// AddRow adds a polled or copied row, or a notice between transactions. It keeps nothing of the event but its Table.
func (r *Recorder) AddRow(event *codec.Event) error {
	event, err := r.masker.Mask(event)
	if err != nil {
		return err
	}
	number, err := r.number(event)
	if err != nil {
		return err
	}
	r.builder.AddRow(event, number, r.lsn)
	return r.writeIfFull()
}

// number returns what makes the id of the next event, for one that has no place in the source's log.
func (r *Recorder) number(event *codec.Event) (uint64, error) {
	if event.Operation.IsNotice() {
		if err := r.Upgrade(); err != nil {
			return 0, err
		}
	}
	waiting, _ := r.builder.Len()
	count := r.writer.End().Event + uint64(waiting)
	err := r.Runner.skipUsedNumbers(count)
	return r.Capture.Config.NumberBase + count + 1, err
}

// Begin opens a transaction.
func (r *Recorder) Begin(tx codec.Transaction) { r.builder.Begin(tx) }

// Add adds an event to the open transaction. Until Spool, it returns the transaction's size as stored.
func (r *Recorder) Add(event *codec.Event) (int, error) {
	event, err := r.masker.Mask(event)
	if err != nil {
		return 0, err
	}
	// Writing before the event, not after, leaves one for the frame that closes the transaction.
	if _, size := r.builder.Len(); r.large && size >= frameSize {
		payload, events := r.builder.TakePart()
		if err := r.write(payload, events, true); err != nil {
			return 0, err
		}
	}
	if !event.Operation.IsNotice() {
		return r.builder.Add(event), nil
	}
	// A notice is numbered like a copied row, so the transaction's changes have the same ids with it as without.
	number, err := r.number(event)
	if err != nil {
		return 0, err
	}
	notice := *event
	notice.Ordinal = number
	return r.builder.Add(&notice), nil
}

// Spool lets the open transaction go to disk in parts. All before it must be committed, and nothing can be until it ends.
func (r *Recorder) Spool() {
	r.large = true
	r.builder.MarkLarge()
}

// End closes the open transaction.
func (r *Recorder) End(endLSN uint64) error {
	r.builder.End(endLSN)
	r.Advance(endLSN)
	if r.large {
		// The closing frame's position is this transaction's end, for the earlier parts to look up.
		r.large = false
		return r.flush()
	}
	return r.writeIfFull()
}

// Abort drops the open transaction, if there is one. One that is spooled goes with the attempt instead.
func (r *Recorder) Abort() { r.builder.Abort() }

// Advance notes that the source has nothing more before lsn.
func (r *Recorder) Advance(lsn uint64) { r.lsn = max(r.lsn, lsn) }

// LSN returns the position reached, committed or not.
func (r *Recorder) LSN() uint64 { return r.lsn }

// Uncommitted returns how many bytes wait for a commit.
func (r *Recorder) Uncommitted() int64 {
	events, size := r.builder.Len()
	if events == 0 {
		size = 0
	}
	return r.writer.End().Offset - r.writer.Head().End.Offset + int64(size)
}

// Commit makes all that is whole durable, together with the position, the source's short mark on it,
// and its state, of any size. A nil state keeps the last one.
func (r *Recorder) Commit(mark, state []byte) error {
	if err := r.flush(); err != nil {
		return err
	}
	head := r.writer.Head()
	if state == nil && head.End == r.writer.End() && head.Position == r.position() && bytes.Equal(head.Mark, mark) {
		return nil
	}
	return r.writer.Commit(r.position(), mark, r.Masks().Key().Seal(state))
}

// Full reports whether the backlog has reached its limit. The source then commits, and returns ErrBacklogFull.
func (r *Recorder) Full() (bool, error) {
	end := r.writer.Head().End.Offset + r.Uncommitted()
	if end-r.acked < r.Runner.MaxBacklog() {
		return false, nil
	}
	slowest, err := r.Capture.Journal.Slowest()
	r.acked = r.Capture.Journal.BacklogStart(slowest)
	return end-r.acked >= r.Runner.MaxBacklog(), err
}

// Close ends the attempt, and gives back the room of whatever was not committed.
func (r *Recorder) Close() error {
	if r.writer == nil {
		return nil
	}
	return r.writer.Close()
}

func (r *Recorder) position() journal.Position {
	return journal.Position{Epoch: r.Capture.Config.Epoch, LSN: r.lsn}
}

func (r *Recorder) writeIfFull() error {
	if _, size := r.builder.Len(); size < frameSize {
		return nil
	}
	return r.flush()
}

func (r *Recorder) flush() error {
	if events, _ := r.builder.Len(); events == 0 {
		return nil
	}
	payload, events := r.builder.Take()
	return r.write(payload, events, false)
}

func (r *Recorder) write(payload []byte, events int, continues bool) error {
	if events == 0 {
		return nil
	}
	return r.writer.Append(journal.Frame{Events: uint32(events), Position: r.position(), Continues: continues, Payload: payload})
}
