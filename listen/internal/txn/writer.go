package txn

import (
	"fmt"
	"time"

	"github.com/goccy/go-json"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/catalog"
)

// How long whole transactions, or a bare position, wait for others to share their commit.
const (
	liveCommitInterval   = 2 * time.Millisecond
	behindCommitInterval = 50 * time.Millisecond
	idleCommitInterval   = 500 * time.Millisecond
	checkpointInterval   = 100 * time.Millisecond
)

// trickle is how many bytes are too few to wait for more.
const trickle = 64 << 10

// Writer puts whole transactions into the journal.
type Writer struct {
	recorder *capture.Recorder
	state    *State
	allow    Allow
	mark     func() []byte

	open        openTransaction
	unstored    bool // whole transactions wait for a commit
	committedAt time.Time
	stateCost   time.Duration // of the last commit that wrote the state
}

type openTransaction struct {
	codec.Transaction
	active                   bool
	resent                   bool // the journal has it already
	spooled                  bool // it is partly on disk, so nothing can be committed before its end
	events, values, rowBytes int

	// What it teaches enters the state with its end.
	shapes    map[ID]*Table
	stepped   map[ID]bool // the tables whose next look has come into force
	truncated map[ID]bool // true once the table has been written again
}

// NewWriter writes through a recorder that has been bound. At each commit it asks mark for the engine's note on the
// position, which must describe the last transaction that has ended. It may also bring State.Engine up to date.
func NewWriter(recorder *capture.Recorder, state *State, allow Allow, mark func() []byte) *Writer {
	return &Writer{recorder: recorder, state: state, allow: allow, mark: mark}
}

// Position returns the position reached, committed or not.
func (w *Writer) Position() uint64 { return w.recorder.LSN() }

// Advance notes that the log has nothing more before the position. It is for between transactions.
func (w *Writer) Advance(position uint64) { w.recorder.Advance(position) }

// Begin opens a transaction. One that commits before Position is in the journal already, and its changes are dropped.
func (w *Writer) Begin(tx codec.Transaction) {
	w.open = openTransaction{Transaction: tx, active: true, resent: tx.CommitLSN < w.Position()}
	w.recorder.Begin(tx)
}

// Resent reports whether the open transaction is in the journal already.
func (w *Writer) Resent() bool { return w.open.resent }

// Spooled reports whether the open transaction is partly on disk.
func (w *Writer) Spooled() bool { return w.open.spooled }

// Unstored reports whether whole transactions wait for a commit.
func (w *Writer) Unstored() bool { return w.unstored }

// AllowsLarge reports whether a transaction may be of any size.
func (w *Writer) AllowsLarge() bool { return w.allow.Has(AllowLarge) }

// Add adds a change to the open transaction, or stops at one that needs --allow.
func (w *Writer) Add(id ID, event *codec.Event) error {
	open := &w.open
	if open.resent {
		return nil
	}
	if event.Operation == codec.Truncate && !w.allow.Has(AllowTruncate) {
		return w.allow.Stop(AllowTruncate, fmt.Sprintf("transaction %d truncates %s.%s", open.XID, event.Table.Schema, event.Table.Name))
	}
	if event.Operation == codec.Truncate || open.truncated != nil {
		open.noteTruncate(id, event.Operation)
	}
	if w.state.Copies != nil {
		w.state.noteIncompleteRow(id, event)
	}
	stored, err := w.recorder.Add(event)
	if err != nil || open.spooled {
		return err
	}
	open.events++
	open.values += len(event.Before) + len(event.After)
	open.rowBytes += event.Size()
	if over := excess(open.events, open.values, open.rowBytes, stored); over != "" {
		return w.spool(over)
	}
	return nil
}

func (o *openTransaction) noteTruncate(id ID, operation codec.Operation) {
	if o.truncated == nil {
		o.truncated = map[ID]bool{}
	}
	if _, earlier := o.truncated[id]; earlier || operation == codec.Truncate {
		o.truncated[id] = operation != codec.Truncate
	}
}

// notify adds a notice: to the open transaction if there is one, else between two.
func (w *Writer) notify(event *codec.Event) error {
	if !w.open.active {
		w.unstored = true
		return w.recorder.AddRow(event)
	}
	w.open.events++
	_, err := w.recorder.Add(event)
	return err
}

// spool lets a large transaction go to disk in parts, after committing all that came before it.
func (w *Writer) spool(over string) error {
	if !w.AllowsLarge() {
		return w.allow.Stop(AllowLarge, fmt.Sprintf("transaction %d is large: it has %s", w.open.XID, over))
	}
	err := w.Commit()
	w.open.spooled = true
	w.recorder.Spool()
	return err
}

// End closes the open transaction, which ends at the position.
func (w *Writer) End(position uint64) error {
	if err := w.recorder.End(position); err != nil {
		return err
	}
	for id, met := range w.open.shapes {
		w.state.learn(id, met)
	}
	for id, refilled := range w.open.truncated {
		w.state.noteTruncate(id, catalog.Truncate{XID: w.open.XID, Refilled: refilled})
	}
	for id := range w.open.stepped {
		w.state.step(id)
	}
	w.unstored = w.unstored || w.open.events > 0
	w.open = openTransaction{}
	return nil
}

// Stop drops the open transaction, if there is one, and commits all that is whole.
// A transaction that is partly on disk goes with the attempt instead; all before it is committed already.
func (w *Writer) Stop() error {
	if w.open.spooled {
		return nil
	}
	w.recorder.Abort()
	w.open = openTransaction{}
	return w.Commit()
}

// CheckRoom returns capture.ErrBacklogFull if capture is to pause.
func (w *Writer) CheckRoom() error {
	full, err := w.recorder.Full()
	if err == nil && full {
		return capture.ErrBacklogFull
	}
	return err
}

// Commit stores all that is whole, with the position, its mark and the state.
func (w *Writer) Commit() (err error) {
	mark := w.mark()
	var stored []byte
	if w.state.touched {
		defer func(start time.Time) { w.stateCost = time.Since(start) }(time.Now())
		if stored, err = json.Marshal(w.state); err != nil {
			return err
		}
	}
	err = w.recorder.Commit(mark, stored)
	w.state.touched, w.unstored = false, false
	w.committedAt = time.Now()
	return err
}

// CommittedAt returns the time of the last commit.
func (w *Writer) CommittedAt() time.Time { return w.committedAt }

// CheckpointDue reports whether a copy is to commit its progress. That writes the state, which takes long with thousands of tables.
func (w *Writer) CheckpointDue() bool {
	return time.Since(w.committedAt) > max(checkpointInterval, 10*w.stateCost)
}

// CommitDue returns when what is unstored is to be committed. A source that is far behind gains more from large commits than from early ones.
// A trickle is due as soon as the source has read all that has arrived; what arrives during that commit shares the next.
func (w *Writer) CommitDue(behind bool) time.Time {
	switch {
	case behind:
		return w.committedAt.Add(behindCommitInterval)
	case w.recorder.Uncommitted() < trickle:
		return w.committedAt
	}
	return w.committedAt.Add(liveCommitInterval)
}

// CommitIfDue commits whole transactions once they are due, and a bare position now and then.
func (w *Writer) CommitIfDue(behind bool) error {
	now := time.Now()
	due := w.unstored && !now.Before(w.CommitDue(behind)) || now.Sub(w.committedAt) > idleCommitInterval
	if !due || w.open.spooled {
		return nil
	}
	return w.Commit()
}
