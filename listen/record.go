package listen

import (
	"context"
	"fmt"
	"time"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/pg"
)

// How long whole transactions, or a bare position, wait for others to share their commit.
const (
	liveCommitInterval   = 2 * time.Millisecond
	behindCommitInterval = 50 * time.Millisecond
	idleCommitInterval   = 500 * time.Millisecond
	behindBy             = 1 << 20 // bytes of WAL
)

// recording puts the steps of either route into the journal.
type recording struct {
	*attempt
	ctx     context.Context //nolint:containedctx // it lives for one call of follow
	changes *changes
	goal    uint64 // zero for none

	reached   uint64 // the server has sent all that commits before this
	unstored  bool   // whole transactions wait for a commit
	choresDue time.Time

	open openTransaction
}

type openTransaction struct {
	resent, hasChange, spooled bool
	events, rowBytes           int
	shapes                     map[uint32]*knownTable // they enter the state only with the transaction's end
}

func (a *attempt) newRecording(ctx context.Context, goal uint64) *recording {
	r := &recording{attempt: a, ctx: ctx, goal: goal, reached: a.recorder.LSN()}
	r.changes = newChanges(a.catalog.builtins, r.describe)
	return r
}

// end is where the recording is to end, or zero.
func (r *recording) end() uint64 {
	if r.state.StopAt != 0 {
		return r.state.StopAt
	}
	return r.goal
}

func (r *recording) arrived() bool { return r.end() != 0 && r.reached >= r.end() }

// read records until the goal, the end of a call or an error. It runs chores about ten times a second, and
// keepalive, which may be nil, at each of those. All that is whole is committed when it returns.
func (r *recording) read(wire *pg.Wire, chores, keepalive func() error) error {
	r.choresDue = time.Now().Add(pg.Tick)
	wire.SetDeadline(r.choresDue)
	err := r.checkRoom()
	for done := false; err == nil && !done && !r.arrived(); {
		var taken step
		if taken, err = r.changes.next(wire); err != nil {
			break
		}
		switch taken {
		case stepBegin:
			r.beginTransaction()
		case stepEvent:
			err = r.addEvent()
		case stepCommit:
			if err = r.endTransaction(); r.unstored {
				wire.SetDeadline(r.wakeAt())
			}
		case stepKeepalive:
			if r.reach(r.changes.lsn); keepalive != nil {
				err = keepalive()
			}
		case stepIdle:
			err = r.idle(chores)
			wire.SetDeadline(r.wakeAt())
		case stepDone:
			done = true
		case stepNothing:
		}
	}
	// An open transaction that is partly on disk is dropped with the attempt; all before it is committed already.
	if !r.open.spooled {
		r.recorder.Abort()
		if failed := r.store(); failed != nil {
			return failed
		}
	}
	return r.explain(r.ctx, err)
}

func (r *recording) store() error {
	r.unstored = false
	return r.commit()
}

func (r *recording) commitDue() time.Time {
	if r.reached+behindBy < uint64(r.server.FlushLSN) {
		return r.committedAt.Add(behindCommitInterval)
	}
	return r.committedAt.Add(liveCommitInterval)
}

func (r *recording) wakeAt() time.Time {
	if due := r.commitDue(); r.unstored && due.Before(r.choresDue) {
		return due
	}
	return r.choresDue
}

func (r *recording) idle(chores func() error) error {
	now := time.Now()
	if !r.open.spooled && (r.unstored && !now.Before(r.commitDue()) || now.Sub(r.committedAt) > idleCommitInterval) {
		if err := r.store(); err != nil {
			return err
		}
	}
	if now.Before(r.choresDue) {
		return nil
	}
	if err := r.ctx.Err(); err != nil {
		return err
	}
	r.reportProgress()
	err := chores()
	if err == nil && now.After(r.chores.publicationDue) && !r.changes.inTransaction {
		err = r.recheckPublication(r.ctx)
	}
	r.choresDue = time.Now().Add(pg.Tick)
	return err
}

// reach takes in a position up to which the server has nothing more. Short of a stop
// the journal keeps to its last transaction, since the change of the publication may lie anywhere after it.
func (r *recording) reach(lsn uint64) {
	if r.changes.inTransaction {
		return
	}
	if r.reached = max(r.reached, lsn); r.state.StopAt == 0 {
		r.advance(lsn)
	}
}

// advance never passes the goal of a snapshot's round, which its copy must line up with.
func (r *recording) advance(lsn uint64) {
	if r.state.Copies != nil && r.goal != 0 {
		lsn = min(lsn, r.goal)
	}
	r.recorder.Advance(lsn)
}

func (r *recording) checkRoom() error {
	full, err := r.recorder.Full()
	if err == nil && full && !r.arrived() {
		return capture.ErrBacklogFull
	}
	return err
}

func (r *recording) beginTransaction() {
	commitLSN := r.changes.begin.CommitLSN
	r.reached = max(r.reached, commitLSN)
	r.open = openTransaction{resent: commitLSN < r.recorder.LSN()}
	r.recorder.Begin(r.changes.transaction())
}

func (r *recording) addEvent() error {
	event, open := &r.changes.event, &r.open
	if open.hasChange = true; event.Table == nil || open.resent {
		return nil
	}
	if event.Operation == codec.Truncate && !r.allows(allowTruncate) {
		return r.stop(allowTruncate, fmt.Sprintf("transaction %d truncates %s.%s", r.changes.begin.XID, event.Table.Schema, event.Table.Name))
	}
	if r.state.Copies != nil {
		r.noteIncompleteRow(r.changes.table.oid, event)
	}
	stored, err := r.recorder.Add(event)
	if err != nil || open.spooled {
		return err
	}
	open.events, open.rowBytes = open.events+1, open.rowBytes+event.Size()
	over := excess(open.events, open.rowBytes, stored)
	switch {
	case over == "":
		return nil
	case !r.allows(allowLarge):
		return r.stop(allowLarge, fmt.Sprintf("transaction %d is large: it has %s", r.changes.begin.XID, over))
	}
	err = r.store()
	open.spooled = true
	r.recorder.Spool()
	return err
}

func (r *recording) endTransaction() error {
	endLSN := r.changes.lsn
	if err := r.recorder.End(endLSN); err != nil {
		return err
	}
	if r.open.hasChange && !r.open.resent {
		r.mark.Last, r.mark.LastEnd = r.changes.begin, endLSN
	}
	for oid, known := range r.open.shapes {
		if current := r.state.Tables[oid]; current != nil {
			known.Entries, known.LeftAt = current.Entries, current.LeftAt
		}
		r.state.Tables[oid], r.stateChanged = known, true
	}
	r.unstored, r.reached, r.open = r.unstored || r.open.events > 0, max(r.reached, endLSN), openTransaction{}
	return r.checkRoom()
}

// explain names the cause of the one failure that no retry gets past.
func (a *attempt) explain(ctx context.Context, err error) error {
	if pg.Code(err) != pg.UndefinedObject {
		return err
	}
	if missing := a.readPublication(ctx); fault.StatusOf(missing) == fault.Usage {
		return missing
	}
	slot := a.settings.Slot
	return fault.New(fault.Usage, "slot %s holds changes that are older than publication %s, and the server cannot send them or get past them: %w", slot, a.settings.Publication, err).
		Hint("%s %s", pg.DropSlotSQL(slot), pg.CreateSlotSQL(slot)).
		Hint("then: %s --resync (or --accept-gap)", a.recorder.Command("reset"))
}
