package txn

import (
	"bytes"
	"slices"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/catalog"
)

// maxReadAgain bounds Copy.Again, and so the state. Past it, the table's copy starts over.
const maxReadAgain = 10_000

// Key is the values of a row's key, as the server spells them.
type Key = [][]byte

// Copy is the progress of one table's copy.
type Copy struct {
	Table          ID `json:"OID"`
	Schema, Name   string
	Started        bool // until then the table's changes are dropped: the copy will hold their outcome
	Done           bool
	Rows, Expected int64

	Reason    string         `json:",omitempty"` // why the table is copied beside the stream; empty for a copy of a snapshot
	Was       *catalog.Table `json:",omitempty"` // in a mirror, until Started: the table as it was last described
	Displaced bool           `json:",omitempty"` // another table has taken its name, and that one's copy comes first
	Lead      bool           `json:",omitempty"` // a truncate is still to go before the rows
	Outdated  bool           `json:",omitempty"` // stored values may have changed since its first rows were read

	OrderBy  []string `json:",omitempty"`
	KeyIndex uint32   `json:",omitempty"` // the engine's token for how the key sorts
	After    Key      `json:",omitempty"` // of the last row copied
	UpTo     Key      `json:",omitempty"` // the highest when the copy started; the log brings the rows above it
	Again    []Key    `json:",omitempty"` // rows that the log has left incomplete
}

// StartOver forgets how far the copy has come.
func (c *Copy) StartOver() {
	c.After, c.UpTo, c.Again = nil, nil, nil
	c.Rows, c.Outdated = 0, false
}

// Finish marks the copy as whole.
func (c *Copy) Finish() {
	c.Started, c.Done = true, true
	c.After, c.UpTo = nil, nil
	c.Expected = c.Rows
}

func (c *Copy) keysFit() bool {
	misfits := func(key Key) bool { return len(key) != len(c.OrderBy) }
	return (c.After == nil || !misfits(c.After)) && (c.UpTo == nil || !misfits(c.UpTo)) && !slices.ContainsFunc(c.Again, misfits)
}

// CopyOf returns nil if the table is not being copied.
func (s *State) CopyOf(id ID) *Copy {
	for _, progress := range s.Copies {
		if progress.Table == id {
			return progress
		}
	}
	return nil
}

// Snapshotting reports whether the copy of every table, with which an epoch may begin, is unfinished.
func (s *State) Snapshotting() bool {
	return s.Copies != nil && (len(s.Copies) == 0 || slices.ContainsFunc(s.Copies, func(progress *Copy) bool { return progress.Reason == "" }))
}

// CopiesDue reports whether rows are to be read from any table.
func (s *State) CopiesDue() bool { return s.Copies != nil || len(s.Repairs) > 0 }

// plan adds a copy, in place of any other of its table.
func (s *State) plan(planned *Copy) {
	s.Touch()
	if earlier := s.CopyOf(planned.Table); earlier != nil {
		s.Copies[slices.Index(s.Copies, earlier)] = planned
		return
	}
	s.Copies = append(s.Copies, planned)
}

// DropCopies forgets the copies that match. Once none is left to make, it forgets the finished ones too.
func (s *State) DropCopies(matches func(*Copy) bool) {
	if s.Copies == nil {
		return
	}
	s.Touch()
	s.Copies = slices.DeleteFunc(s.Copies, matches)
	if !slices.ContainsFunc(s.Copies, func(progress *Copy) bool { return !progress.Done }) {
		s.Copies = nil
	}
}

// noteIncompleteRow handles a row that comes to a key without all its values. It may have moved there from the range that
// is still to be copied, and then the consumer has never seen the missing values. So the row is read again.
func (s *State) noteIncompleteRow(id ID, event *codec.Event) {
	keepsItsKey := event.Before == nil && event.Operation == codec.Update
	isUnchanged := func(value codec.Value) bool { return value.State == codec.Unchanged }
	if keepsItsKey || !slices.ContainsFunc(event.After, isUnchanged) {
		return
	}
	progress := s.CopyOf(id)
	if progress == nil || progress.Done || progress.After == nil {
		return
	}
	s.Touch()
	key := KeyOf(event.Table, event.After, progress.OrderBy)
	progress.Again = append(progress.Again, key)
	if key == nil || len(progress.Again) > maxReadAgain {
		progress.StartOver()
	}
}

// KeyOf copies the named values out of a row, or returns nil if one is not there.
func KeyOf(table *codec.Table, row []codec.Value, names []string) (key Key) {
	for _, name := range names {
		index := slices.IndexFunc(table.Columns, func(column codec.Column) bool { return column.Name == name })
		if index < 0 || row[index].State != codec.Present {
			return nil
		}
		key = append(key, bytes.Clone(row[index].Text))
	}
	return key
}

// ReportCopies shows every table's progress, and that of the one in hand, which may be nil, as the task.
func (w *Writer) ReportCopies(current *Copy) {
	copies := make([]capture.Copy, len(w.state.Copies))
	for i, progress := range w.state.Copies {
		copies[i] = capture.Copy{
			Schema: progress.Schema, Table: progress.Name,
			RowsDone: progress.Rows, RowsExpected: max(progress.Expected, progress.Rows), Finished: progress.Done, Reason: progress.Reason,
		}
	}
	var task *capture.Task
	if current != nil {
		task = &capture.Task{Name: "copying " + current.Schema + "." + current.Name, Done: current.Rows, Total: current.Expected}
	}
	w.recorder.Update(func(report *capture.Report) { report.Copies, report.Task = copies, task })
}
