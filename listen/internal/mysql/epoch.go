package mysql

import (
	"context"
	"errors"

	"cdc/internal/binlog"
	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/journal"
	"cdc/listen/internal/txn"
)

// epoch finds where in the log an attempt begins. An epoch is new at a capture's first run, and at the first after each reset.
type epoch struct {
	recorder *capture.Recorder
	server   *binlog.Server
	memory   *binlog.Memory
	mirror   bool

	shared *txn.State
	state  *state
	head   journal.Head
	mark   *binlog.Mark // where the journal ends; nil if it has no such place

	reader     *binlog.Reader
	continuous bool // the server has all that the journal has
	copiesAll  bool // the tables that the state knows are to be copied again
}

func (e *epoch) close() {
	if e.reader != nil {
		e.reader.Close()
	}
}

// load reads the state. After a reset it makes do without one that is damaged, or that is of another database.
func (e *epoch) load(binding capture.Binding) error {
	e.shared, e.state = txn.NewState(binding.Source.Database), &state{}
	if !e.recorder.Exists() {
		return nil
	}
	bound := e.recorder.Capture.Config.Source
	sameDatabase := bound.Type == binding.Source.Type && bound.Database == binding.Source.Database
	err := e.loadStored(sameDatabase)
	if isDamage(err) && e.recorder.Restart() != "" {
		return nil
	}
	if err != nil {
		return err
	}
	// Any server will do that has the transactions read so far. Until there are some, only the same one can be trusted.
	if !sameDatabase || e.mark != nil && e.mark.Position.Count() == 0 {
		return e.recorder.CheckSource(binding)
	}
	return nil
}

func (e *epoch) loadStored(sameDatabase bool) (err error) {
	if e.head, err = e.recorder.Capture.Journal.Head(); err != nil || !sameDatabase {
		return err
	}
	stored, err := e.recorder.State()
	if err != nil {
		return err
	}
	shared, own, err := decodeState(stored)
	if err == nil && own == nil && e.recorder.Restart() == "" {
		err = damaged(errors.New("there is none"))
	}
	if own == nil {
		return err
	}
	mark, err := binlog.DecodeMark(e.head.Mark, own.Base)
	if err != nil {
		return damaged(err)
	}
	e.shared, e.state, e.mark = shared, own, &mark
	return nil
}

// open opens the log.
func (e *epoch) open(ctx context.Context, snapshot bool, databases []string) (err error) {
	restart, reread := e.recorder.Restart(), e.recorder.Capture.Config.Reread
	if e.mark != nil {
		e.reader, err = e.server.Resume(ctx, *e.mark, e.state.XA, e.memory)
		e.continuous = err == nil
		if restart == "" || err != nil && fault.StatusOf(err) != fault.Continuity {
			return err
		}
	}
	if restart != capture.First {
		if e.state.Forgiven, err = e.server.Position(ctx); err != nil {
			return err
		}
	}
	switch {
	case restart == capture.AcceptGap && e.continuous && !reread:
		return nil
	case restart == capture.AcceptGap && !e.mirror:
		return e.openEarliest(ctx)
	case restart != capture.First:
		e.state.Opening, e.copiesAll = withResync, true // a mirror has no use for a gap
	case snapshot:
		e.state.Opening = withSnapshot
	default:
		e.state.Opening = withoutCopy
	}
	now, err := e.server.Visible(ctx)
	if err != nil {
		return err
	}
	// Read after the position, so that a foreign key is either among these or in the log that follows.
	if e.state.Cascades, err = e.server.Cascades(ctx, databases); err != nil {
		return err
	}
	e.state.Began = now.Clone()
	return e.openAt(ctx, now)
}

// openEarliest goes back as far as the log allows, but not before what the capture has had of this server's past.
func (e *epoch) openEarliest(ctx context.Context) error {
	from, err := e.server.Oldest(ctx)
	if err != nil {
		return err
	}
	switch {
	case e.continuous: // the journal has lost some of it
		from = from.Union(e.state.Began)
	case e.mark != nil && e.state.Forgiven.Contains(e.mark.Position) && !e.mark.Position.Contains(from): // the server has purged some
		from = from.Union(e.mark.Position)
	default:
		e.state.Began = from.Clone()
	}
	if e.mark == nil {
		e.state.Opening = withoutCopy
	}
	for _, t := range e.state.Tables {
		t.Unsettled = true
		if e.continuous {
			t.Met = nil
		}
	}
	return e.openAt(ctx, from)
}

func (e *epoch) openAt(ctx context.Context, position binlog.Position) error {
	mark, err := e.server.MarkAt(ctx, position)
	if err != nil {
		return err
	}
	if e.mark != nil {
		mark.Offset = e.mark.Offset
	}
	// A destination orders changes by their Sequence, so those of another past must not take the numbers of this one.
	if !e.continuous && mark.Sequence() < e.head.Position.LSN {
		mark.Offset += e.head.Position.LSN - mark.Sequence()
	}
	e.close()
	e.state.Base, e.state.XA = binlog.Position{}, binlog.XA{}
	e.reader, err = e.server.Resume(ctx, mark, e.state.XA, e.memory)
	return err
}
