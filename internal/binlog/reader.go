package binlog

import (
	"bytes"
	"context"
	"errors"
	"hash/crc32"
	"time"

	"cdc/internal/fault"
)

// Transaction is a transaction as its beginning describes it.
type Transaction struct {
	GTID     GTID
	Time     int64  // of its commit, in Unix microseconds; whole seconds on MariaDB
	Sequence uint64 // one less than the mark's Sequence after it

	File           string // of the log that holds it
	Server, Thread uint32 // that made it; MariaDB does not log the thread
}

// Handler takes committed transactions. What it is given is valid until it returns.
type Handler interface {
	Begin(Transaction) error
	Rows(*Rows) error
	Statement(*Statement) error
	// Gap is told of a change that the log does not hold in a form that can be read. If it returns nil, reading goes on.
	Gap(*Gap) error
	// Commit ends the transaction. The reader's mark moves past it if that succeeds.
	Commit() error
}

// Gap is a change that happened and cannot be delivered.
type Gap struct {
	What string
	Cure string // keeps it from happening again; may be empty
}

func (g *Gap) Error() string { return g.What }

// ErrReadAgain says that changes which the handler has been given were then rolled back. The caller drops the
// open transaction and opens a new Reader with the same Memory, which leaves them out.
var ErrReadAgain = errors.New("a large transaction was rolled back in part, and must be read again")

// Memory is what one Reader leaves to the next in the same process. The zero value is ready.
type Memory struct {
	undone   map[groupKey][]stretch
	charsets charsets
}

// Reader turns a dump into whole transactions.
type Reader struct {
	// Mark is past the last transaction that the handler has committed.
	Mark Mark
	// XA holds the transactions that are prepared at Mark. The caller stores it with the mark.
	XA XA

	server *Server
	memory *Memory
	log    *events
	heard  bool // a transaction has come, so the server had the position that was asked for
	place  place
	ended  place // of the last transaction

	group   group
	sources sourceNames
	content content
	errand  *errand // nil unless this reader fetches an XA transaction for another
}

// Next reads one event, and gives the handler whatever that completes. It returns ErrIdle at the deadline.
func (r *Reader) Next(ctx context.Context, h Handler) error {
	e, err := r.log.next()
	if err != nil {
		return r.explain(ctx, err)
	}
	return r.take(ctx, h, e)
}

func (r *Reader) take(ctx context.Context, h Handler, e event) error {
	switch kind := e.kind(); {
	case kind == gtidEvent, kind == taggedGTIDEvent, kind == mariaDBGTIDEvent:
		return r.open(e)
	case kind == mariaDBGTIDListEvent, e.ignorable():
		return nil
	case kind == incidentEvent && r.group.phase == between:
		return h.Gap(errIncident)
	case kind == anonymousGTIDEvent, r.group.phase == between:
		return fault.New(fault.Continuity, "the binary log holds a transaction without a GTID")
	}
	r.group.count(e)
	r.place.advance(r.log.file, e)
	switch e.kind() {
	case xidEvent:
		return r.commit(h)
	case xaPrepareEvent:
		return r.prepare(ctx, h, e)
	case queryEvent, compressedQueryEvent:
		return r.query(ctx, h, e)
	}
	return r.change(h, e)
}

var errIncident = &Gap{What: "the server has noted in its log that it failed to log some changes"}

// SetDeadline sets when Next is to return ErrIdle. It may pass it to finish an event.
func (r *Reader) SetDeadline(deadline time.Time) { r.log.wire.deadline = deadline }

// InTransaction reports whether a transaction has begun in the log and not ended.
func (r *Reader) InTransaction() bool { return r.group.phase != between }

// Behind reports whether the server is sending faster than the log is read.
func (r *Reader) Behind() bool { return r.log.wire.behind }

// HeardAt returns about when the server last sent anything. One that has nothing to send sends a heartbeat each second.
func (r *Reader) HeardAt() time.Time { return r.log.wire.heardAt }

// Close ends the dump.
func (r *Reader) Close() { r.log.close() }

func (r *Reader) explain(ctx context.Context, err error) error {
	if err == ErrIdle { //nolint:errorlint // it is never wrapped, and comes often
		return err
	}
	switch number := errorNumber(err); {
	case ctx.Err() != nil:
		return ctx.Err()
	case number == errCannotSendLog && !r.heard:
		return fault.New(fault.Continuity, "the server cannot send its binary log from position %s: %w", r.Mark.Position, err)
	case number == errCannotSendLog, number == errSameServerID:
		return fault.Transient("%w", err)
	}
	return r.server.explainRefusal(err)
}

func (r *Reader) open(e event) error {
	// The open transaction has no end if the server crashed while logging it, and then it never committed.
	if r.group.phase == passing {
		r.group.undoFrom(0)
		return r.readAgain()
	}
	o, err := r.sources.parse(e)
	if err != nil {
		return err
	}
	held := r.group.held[:0]
	key := groupKey{o.GTID, crc32.ChecksumIEEE(e)}
	r.group = group{Transaction: o.Transaction, phase: holding, key: key, begun: o.begun, xa: o.xa, noEffect: o.noEffect, held: held, undone: r.memory.undone[key]}
	r.group.Sequence = r.sequenceOf(o.GTID)
	r.group.count(e)
	r.heard = true
	r.place.advance(r.log.file, e)
	r.group.File, r.group.Server = r.log.file, e.server()
	r.content.opened = e.start()
	r.content.forgetOldMaps()
	return nil
}

// sequenceOf leaves room for the numbers that MariaDB skips, and still rises where they fall.
func (r *Reader) sequenceOf(g GTID) uint64 {
	sequence := r.Mark.Sequence()
	if last := r.Mark.Position.last(g.Source).Number; isDomain(g.Source) && g.Number > last {
		sequence += g.Number - last - 1
	}
	return sequence
}

func (r *Reader) query(ctx context.Context, h Handler, e event) error {
	q, err := r.content.parseQuery(e)
	if err != nil {
		return err
	}
	g := &r.group
	after := func(prefix string) (rest []byte, found bool) { return bytes.CutPrefix(q.text, []byte(prefix)) }
	switch string(q.text) {
	case "BEGIN":
		g.begun, g.Thread = true, q.thread
		return nil
	case "COMMIT":
		return r.commit(h)
	case "ROLLBACK":
		r.undoFrom(0)
		return r.commit(h)
	}
	if name, found := after("SAVEPOINT "); found {
		if g.savepoints == nil {
			g.savepoints = map[string]int{}
		}
		g.savepoints[savepointName(name)] = g.changes
		return nil
	}
	if name, found := after("ROLLBACK TO "); found {
		// A savepoint that was set before the first change is not logged.
		r.undoFrom(g.savepoints[savepointName(name)])
		return nil
	}
	if command, found := after("XA "); found {
		return r.xaCommand(ctx, h, string(command))
	}
	if !g.noEffect {
		err = r.change(h, e)
	}
	if err != nil || g.begun {
		return err
	}
	return r.commit(h)
}

// undoFrom follows a rollback. The server logs the undone rows first if the transaction
// also did something that cannot be undone, such as making a temporary table.
func (r *Reader) undoFrom(change int) {
	if r.group.undoFrom(change) && r.group.phase == passing {
		r.group.phase = skipping
	}
}

func (r *Reader) readAgain() error {
	if r.memory.undone == nil {
		r.memory.undone = map[groupKey][]stretch{}
	}
	r.memory.undone[r.group.key] = r.group.undone
	return ErrReadAgain
}

func (r *Reader) change(h Handler, e event) error {
	g := &r.group
	number := g.changes
	g.changes++
	switch {
	case g.phase == skipping || g.isUndone(number) || r.errand.passesOver(g.GTID):
		return nil
	case g.phase == holding && len(g.held)+len(e) <= holdLimit:
		g.hold(number, e)
		return nil
	case g.phase == holding && g.xa && r.errand == nil:
		g.phase = skipping
		return nil
	case g.phase == holding:
		if err := r.release(h); err != nil {
			return err
		}
	}
	return r.content.deliver(h, e)
}

// release begins the transaction for the handler, and gives it what was held.
func (r *Reader) release(h Handler) error {
	g := &r.group
	g.phase = passing
	if err := h.Begin(g.Transaction); err != nil {
		return err
	}
	return g.eachHeld(func(e event) error { return r.content.deliver(h, e) })
}

func (r *Reader) commit(h Handler) error {
	g := &r.group
	switch g.phase {
	case skipping:
		return r.readAgain()
	case holding:
		if err := r.release(h); err != nil {
			return err
		}
	}
	if err := h.Commit(); err != nil {
		return err
	}
	r.Mark.Last = Witness{GTID: g.GTID, Previous: r.Mark.Position.last(g.GTID.Source), Time: g.Time, Sum: g.sum, SentBy: r.server.id}
	r.Mark.Position.Add(g.GTID)
	r.Mark.Offset += g.Sequence + 1 - r.Mark.Sequence()
	r.ended, g.phase = r.place, between
	if g.undone != nil {
		delete(r.memory.undone, g.key)
	}
	return nil
}
