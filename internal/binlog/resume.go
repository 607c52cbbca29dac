package binlog

import (
	"context"
	"fmt"
	"maps"
	"time"

	"cdc/internal/fault"
)

// Resume opens the log at a mark, and fails with fault.Continuity unless what follows there is what follows the mark.
//
// The servers refuse a position whose log is purged. They do not refuse one that they never had, and after a reset
// they skip as many new transactions as the position counts. So the server's position must contain the mark's,
// and the mark's witness must be in the log as it was, for as long as the log reaches back to it.
func (s *Server) Resume(ctx context.Context, mark Mark, xa XA, memory *Memory) (*Reader, error) {
	if err := s.checkContains(ctx, mark.Position); err != nil {
		return nil, err
	}
	r, err := s.rereadWitness(ctx, &mark, memory)
	if err == nil && r == nil {
		if err = s.checkNotPurged(ctx, mark.Position); err == nil {
			r, err = s.open(ctx, mark.Position, memory)
		}
	}
	if err != nil {
		return nil, err
	}
	r.Mark, r.XA, r.heard = mark.Clone(), XA{Prepared: maps.Clone(xa.Prepared)}, false
	return r, nil
}

func (s *Server) open(ctx context.Context, from Position, memory *Memory) (*Reader, error) {
	log, err := s.dump(ctx, &from, usualHeartbeat)
	if err != nil {
		return nil, err
	}
	r := &Reader{Mark: Mark{Position: from.Clone()}, server: s, memory: memory, log: log}
	r.content = content{mariaDB: s.MariaDB, fold: s.Fold, charsets: memory.charsets.askingOf(ctx, s.db)}
	if err := log.wire.awaitStart(); err != nil {
		r.Close()
		return nil, r.explain(ctx, err)
	}
	return r, nil
}

func (s *Server) checkNotPurged(ctx context.Context, position Position) error {
	oldest, err := s.Oldest(ctx)
	if err != nil || position.Contains(oldest) {
		return err
	}
	return fault.New(fault.Continuity, "the server has purged binary logs that were not read: its oldest begins at %q, and the capture is at %q", oldest, position)
}

func (s *Server) checkContains(ctx context.Context, position Position) error {
	// MySQL sends a transaction a moment before it counts it as executed.
	for deadline := time.Now().Add(time.Second); ; time.Sleep(20 * time.Millisecond) {
		own, err := s.Position(ctx)
		if err != nil || own.Contains(position) {
			return err
		}
		if time.Now().After(deadline) {
			return fault.New(fault.Continuity, "the server lacks transactions that were read from it: its binary log ends at %q, and the capture is at %q;"+
				" the log was reset, the server was restored, or this is a replica that is behind or another server", own, position)
		}
	}
}

// isSame reports whether two readings are of one transaction. Only one server's bytes can be compared.
func (s *Server) isSame(want, found Witness) bool {
	apart := (time.Duration(found.Time-want.Time) * time.Microsecond).Abs()
	switch {
	case found.GTID != want.GTID:
		return false
	case found.SentBy == want.SentBy:
		return apart == 0 && found.Sum == want.Sum
	case s.MariaDB:
		// A primary dates a transaction by its COMMIT, and a replica by the statement before that, in whole seconds.
		return apart <= time.Second
	}
	return apart == 0
}

// rereadWitness compares the witness, or fills it in if it has never been read. It returns its reader if that stands at the mark.
func (s *Server) rereadWitness(ctx context.Context, mark *Mark, memory *Memory) (*Reader, error) {
	want := mark.Last
	if want.GTID.Number == 0 {
		return nil, nil
	}
	r, err := s.open(ctx, mark.Position.before(want.GTID, want.Previous), memory)
	if fault.StatusOf(err) == fault.Continuity {
		return nil, nil // its log is purged, and what follows it may not be
	}
	if err != nil {
		return nil, err
	}
	r.errand = &errand{}
	passedOthers, err := r.passUntil(ctx, want.GTID)
	r.errand = nil
	switch found := r.Mark.Last; {
	case fault.StatusOf(err) == fault.Continuity && !r.heard:
		err = nil // MariaDB has not found the one before it
	case err != nil:
	case want.Time != 0 && !s.isSame(want, found):
		err = fault.New(fault.Continuity, "transaction %s is not the one that was read under that name%s: the binary log was reset, or the server was restored",
			want.GTID, describeTimes(want.Time, found.Time))
	default:
		if mark.Last = found; !passedOthers {
			return r, nil
		}
	}
	r.Close()
	return nil, err
}

// passUntil reads past a transaction. A replica may have those of other sources before it, which the caller has yet to read.
func (r *Reader) passUntil(ctx context.Context, last GTID) (passedOthers bool, err error) {
	for r.Mark.Last.GTID.Source != last.Source || !r.Mark.Position.Has(last) {
		if err := r.Next(ctx, discard{}); err != nil {
			return false, err
		}
		passedOthers = passedOthers || r.InTransaction() && r.group.GTID != last
	}
	return passedOthers, nil
}

func describeTimes(was, is int64) string {
	if was == is {
		return ""
	}
	spell := func(micros int64) string { return time.UnixMicro(micros).UTC().Format(time.RFC3339Nano) }
	return fmt.Sprintf(" (it committed at %s, not %s)", spell(is), spell(was))
}

// MarkAt returns a mark for a position that no reader has come to. Resume fills in its witness.
func (s *Server) MarkAt(ctx context.Context, position Position) (Mark, error) {
	mark := Mark{Position: position}
	oldest, err := s.Oldest(ctx)
	for _, source := range position.sources {
		// MariaDB may refuse this guess of the one before it, and there is then no witness until the next transaction.
		if last := source.last(); !oldest.Has(last) {
			mark.Last = Witness{GTID: last, Previous: GTID{last.Source, last.Server, last.Number - 1}}
		}
	}
	return mark, err
}

// discard is the handler of a reader that only moves on.
type discard struct{}

func (discard) Begin(Transaction) error    { return nil }
func (discard) Rows(*Rows) error           { return nil }
func (discard) Statement(*Statement) error { return nil }
func (discard) Gap(*Gap) error             { return nil }
func (discard) Commit() error              { return nil }
