package postgres

import (
	"context"
	"time"

	"cdc/internal/capture"
	"cdc/listen/internal/txn"
)

const requestInterval = time.Second

// inbox takes what other processes ask of the capture: to send tables or rows again, and to say when it has caught up.
type inbox struct {
	recorder *capture.Recorder
	state    *txn.State
	writer   *txn.Writer
	watch    *txn.Watch
	slot     *slotKeeper
	lookout  *lookout

	requestsAt time.Time
	questions  map[string]*question
}

// question is a capture.CatchUp that has been seen.
type question struct {
	seenAt  time.Time
	written uint64 // the WAL's end then, with what was not yet flushed
	goal    uint64 // zero until all that had committed then is flushed
}

func (i *inbox) takeRequests(ctx context.Context) error {
	if i.recorder.Restart() != "" {
		return nil // nothing may be committed before the epoch's snapshot
	}
	i.requestsAt = time.Now()
	return i.watch.TakeRequests(func() error { return i.lookout.look(ctx) })
}

// check is a chore of following. The server has sent all that commits before reached.
func (i *inbox) check(ctx context.Context, reached uint64) error {
	if i.writer.Spooled() {
		return nil // nothing can be committed
	}
	asked, err := i.recorder.Capture.CatchUps()
	if err != nil {
		return err
	}
	earlier, news := i.questions, false
	for _, one := range asked {
		news = news || earlier[one.ID] == nil
	}
	if news || time.Since(i.requestsAt) > requestInterval {
		if err := i.takeRequests(ctx); err != nil {
			return err
		}
	}
	if news {
		if err := i.lookout.look(ctx); err != nil {
			return err
		}
	}
	i.questions = nil
	for _, one := range asked {
		if i.questions == nil {
			i.questions = map[string]*question{}
		}
		open := earlier[one.ID]
		if open == nil {
			open = &question{seenAt: time.Now(), written: uint64(i.slot.server.InsertLSN)}
		}
		i.questions[one.ID] = open
		if err := i.answerIfTrue(ctx, one.ID, open, reached); err != nil {
			return err
		}
	}
	return nil
}

func (i *inbox) answerIfTrue(ctx context.Context, id string, open *question, reached uint64) error {
	if open.goal == 0 && i.slot.walEnd() < open.written {
		if err := i.slot.readFigures(ctx); err != nil {
			return err
		}
	}
	if open.goal == 0 && (i.slot.walEnd() >= open.written || time.Since(open.seenAt) > flushLimit) {
		open.goal = i.slot.walEnd()
	}
	if open.goal == 0 || reached < open.goal || !i.watch.Passed(open.goal) || i.state.CopiesDue() {
		return nil
	}
	if err := i.writer.Commit(); err != nil {
		return err
	}
	return i.recorder.Capture.RemoveCatchUp(id)
}
