package poll

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/goccy/go-json"

	"cdc/codec"
	"cdc/internal/capture"
)

// A long read commits this often. Each commit costs a few syncs, and a crash costs what came after the last.
const (
	commitEvery = 250 * time.Millisecond
	commitBytes = 8 << 20
)

// outbox takes the events of all tables, and commits them together with the store.
type outbox struct {
	recorder *capture.Recorder
	store    *store

	confirm     func(*look) error // may refuse the rows that were read under a look
	afterCommit func()

	unconfirmed []*look
	commits     int64
	added       int64 // events, in this attempt
	committed   int64
	committedAt time.Time
	roomChecked bool // the page in hand may add events
	mayShrink   bool // the ledger has lost many entries
	failure     error
}

// fail notes an error that is no single table's. Nothing is committed after it, so it must end the attempt.
func (o *outbox) fail(err error) error {
	o.failure = cmp.Or(o.failure, err)
	return err
}

// addRow adds an event, unless the backlog is full.
func (o *outbox) addRow(event *codec.Event) error {
	if err := o.pauseIfFull(); err != nil {
		return err
	}
	return o.addAtOnce(event)
}

// addAtOnce is for an event that must be in one commit with those around it.
func (o *outbox) addAtOnce(event *codec.Event) error {
	o.added++
	if err := o.recorder.AddRow(event); err != nil {
		return o.fail(err)
	}
	return nil
}

// pauseIfFull pauses only before a page's first event: the state then covers all that has been added, and an idle poll is never paused.
func (o *outbox) pauseIfFull() error {
	if o.roomChecked {
		return nil
	}
	full, err := o.recorder.Full()
	if err != nil {
		return o.fail(err)
	}
	if full {
		if touched := o.store.touched; o.store.many && len(touched) > 0 {
			o.store.header.Paused = touched[len(touched)-1].Book + 1
		}
		return cmp.Or(o.commit(), capture.ErrBacklogFull)
	}
	o.roomChecked = true
	return nil
}

// endPage follows each page, once the state has moved past it. It commits if that is due.
func (o *outbox) endPage() error {
	o.roomChecked = false
	firstRows := o.added > 0 && o.committed == 0 // they wait for nothing
	if firstRows || time.Since(o.committedAt) >= commitEvery || o.recorder.Uncommitted() >= commitBytes || o.store.ledger.Crowded() {
		return o.commit()
	}
	return nil
}

// commit stores the events, the states and the ledger's changes in the journal, and then the changes in the ledger.
func (o *outbox) commit() error {
	if o.failure != nil {
		return o.failure
	}
	for _, step := range []func() error{o.confirmLooks, o.recordStates, o.write, o.shrink} {
		if err := step(); err != nil {
			return o.fail(err)
		}
	}
	o.commits++
	o.committed, o.committedAt = o.added, time.Now()
	o.afterCommit()
	return nil
}

func (o *outbox) confirmLooks() error {
	for _, sent := range o.unconfirmed {
		if err := o.confirm(sent); err != nil {
			return err
		}
	}
	o.unconfirmed = nil
	return nil
}

// recordStates puts the states that have changed among the ledger's changes, where a capture of many tables keeps them.
func (o *outbox) recordStates() error {
	s := o.store
	touched := s.touched
	s.touched = s.touched[max(len(touched)-1, 0):]
	if !s.many {
		return nil
	}
	for _, one := range touched {
		record, err := json.Marshal(one)
		if err != nil {
			return err
		}
		if !bytes.Equal(record, s.records[one]) {
			s.records[one] = record
			s.ledger.Book(one.Book).SetRecord(s.key.Seal(record))
		}
	}
	return nil
}

func (o *outbox) write() error {
	s := o.store
	changes := s.ledger.Changes()
	if len(changes) > 0 {
		s.header.Ledger.Commits++
	}
	now := stored{header: s.header}
	if !s.many {
		now.only = s.states[0]
	}
	if now.only != nil && now.only.Owed != nil {
		// The first release would pass over the order, and never make the copy. Only a failure to plan it leads here.
		if err := o.recorder.Upgrade(); err != nil {
			return err
		}
	}
	line, err := now.encode()
	if err != nil {
		return err
	}
	if o.recorder.Uncommitted() > 0 || o.recorder.Restart() != "" || !bytes.Equal(line, s.line) {
		if err := o.recorder.Commit(nil, slices.Concat(line, changes)); err != nil {
			return err
		}
		s.line = line
	}
	if len(changes) == 0 {
		return nil
	}
	return s.ledger.Store(s.header.Ledger)
}

func (o *outbox) shrink() error {
	if !o.mayShrink {
		return nil
	}
	o.mayShrink = false
	return o.store.ledger.Shrink()
}
