package binlog

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"cdc/internal/fault"
)

// xaHoldLimit bounds the changes of prepared transactions that are kept in memory.
const xaHoldLimit = 8 << 20

// XA is the transactions that are prepared and not yet decided.
//
// The log has such a transaction's rows where it was prepared, and its commit in a later transaction without rows.
// They are delivered there. Until then the log itself keeps them safe: all that is stored is where to find them again.
type XA struct {
	Prepared map[string]Prepared `json:",omitempty"` // by XID, as the log spells it
	Changed  bool                `json:"-"`          // set by the reader, and cleared by whoever stores it

	held      map[string]*group // those that need not be read again
	heldBytes int
}

// Prepared says where the rows of an XA transaction are.
type Prepared struct {
	GTID GTID
	From Position // just before it
}

func (x *XA) add(g *group, from Position) {
	if x.Prepared == nil {
		x.Prepared = map[string]Prepared{}
	}
	x.Prepared[g.xid], x.Changed = Prepared{g.GTID, from}, true
	if g.phase != holding || x.heldBytes+len(g.held) > xaHoldLimit {
		return
	}
	if x.held == nil {
		x.held = map[string]*group{}
	}
	x.held[g.xid] = &group{held: slices.Clone(g.held), undone: g.undone}
	x.heldBytes += len(g.held)
}

func (x *XA) remove(xid string) {
	if held := x.held[xid]; held != nil {
		x.heldBytes -= len(held.held)
	}
	delete(x.held, xid)
	delete(x.Prepared, xid)
	x.Changed = true
}

// errand is the job of a reader that wants at most one transaction's changes.
type errand struct{ wanted GTID }

func (e *errand) passesOver(g GTID) bool { return e != nil && e.wanted != g }

func (r *Reader) xaCommand(ctx context.Context, h Handler, command string) error {
	verb, xid, _ := strings.Cut(command, " ")
	switch verb {
	case "START":
		r.group.begun, r.group.xa = true, true
		return nil
	case "END":
		r.group.xid = xid
		return nil
	case "COMMIT":
		if err := r.release(h); err != nil {
			return err
		}
		if err := r.deliverPrepared(ctx, h, xid); err != nil {
			return err
		}
	}
	err := r.commit(h)
	if err == nil {
		r.XA.remove(xid)
	}
	return err
}

// prepare ends the transaction that holds the rows. MySQL logs a commit in one phase that way too.
func (r *Reader) prepare(ctx context.Context, h Handler, e event) error {
	g, in := &r.group, e.body()
	onePhase := in.byte() != 0
	if r.errand != nil && r.errand.wanted == g.GTID || onePhase && g.phase == holding {
		return r.commit(h)
	}
	prepared, from := *g, r.Mark.Position.Clone()
	g.phase = passing
	if err := h.Begin(g.Transaction); err != nil {
		return err
	}
	if onePhase {
		if err := r.fetch(ctx, h, Prepared{g.GTID, from}); err != nil {
			return err
		}
	}
	err := r.commit(h)
	if err == nil && !onePhase {
		r.XA.add(&prepared, from)
	}
	return err
}

func (r *Reader) deliverPrepared(ctx context.Context, h Handler, xid string) (err error) {
	if r.errand != nil {
		return nil
	}
	if held := r.XA.held[xid]; held != nil {
		return held.eachHeld(func(e event) error { return r.content.deliver(h, e) })
	}
	prepared, known := r.XA.Prepared[xid]
	if !known {
		if prepared, known, err = r.search(ctx, xid); err != nil {
			return err
		}
	}
	if !known {
		return h.Gap(r.preparedTooEarly())
	}
	return r.fetch(ctx, h, prepared)
}

func (r *Reader) preparedTooEarly() *Gap {
	return &Gap{What: fmt.Sprintf("transaction %s commits an XA transaction whose rows are in a file of the log that is purged", r.group.GTID)}
}

// search looks through the whole log for a transaction that was prepared before the capture began.
func (r *Reader) search(ctx context.Context, xid string) (prepared Prepared, found bool, err error) {
	oldest, err := r.server.Oldest(ctx)
	if err != nil {
		return prepared, false, err
	}
	scout, err := r.server.open(ctx, oldest, r.memory)
	if err != nil {
		return prepared, false, err
	}
	defer scout.Close()
	scout.errand = &errand{}
	for err == nil && scout.group.GTID != r.group.GTID {
		err = scout.Next(ctx, discard{})
	}
	prepared, found = scout.XA.Prepared[xid]
	return prepared, found, err
}

// fetch reads a transaction again on a second connection, and gives its changes to the one that is open.
func (r *Reader) fetch(ctx context.Context, h Handler, prepared Prepared) error {
	second, err := r.server.open(ctx, prepared.From, r.memory)
	if fault.StatusOf(err) == fault.Continuity {
		return h.Gap(r.preparedTooEarly())
	}
	if err != nil {
		return err
	}
	defer second.Close()
	second.errand = &errand{prepared.GTID}
	for err == nil && !second.Mark.Position.Has(prepared.GTID) {
		err = second.Next(ctx, changesOnly{h})
	}
	return err
}

// changesOnly keeps the bounds of transactions from a handler.
type changesOnly struct{ Handler }

func (changesOnly) Begin(Transaction) error { return nil }
func (changesOnly) Commit() error           { return nil }
