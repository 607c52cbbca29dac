package binlog

import (
	"context"
	"time"

	"cdc/internal/fault"
)

// Figures say how a reader's mark stands to the server's log.
type Figures struct {
	Position        string // the reader's
	ServerPosition  string
	LagTransactions int64
	Lag             time.Duration  // the age of the oldest transaction that it has not read; zero if there is none
	PurgeIn         *time.Duration // at the earliest, the server then removes what the reader needs; nil if it keeps all
	Lost            string         // why the reader cannot go on; empty if it can
}

// Measure takes a packed mark and its Sequence. If the mark has had to leave out
// the sources that have long been silent, it is taken to agree with the server on those.
func (s *Server) Measure(ctx context.Context, packed []byte, sequence uint64) (Figures, error) {
	own, err := s.Position(ctx)
	if err != nil {
		return Figures{}, err
	}
	mark, err := DecodeMark(packed, Position{})
	if err == nil && mark.Sequence() != sequence {
		mark, err = DecodeMark(packed, own)
	}
	if err != nil {
		return Figures{}, err
	}
	figures := Figures{Position: mark.Position.String(), ServerPosition: own.String(), LagTransactions: max(0, int64(mark.SequenceOf(own)-sequence))}
	figures.Lag, err = s.ageOfNext(ctx, mark, own)
	if fault.StatusOf(err) == fault.Continuity {
		figures.Lost = err.Error()
		return figures, nil
	}
	if err != nil {
		return figures, err
	}
	// A file expires by the time of its last transaction, which is not before that of the next one to read.
	retention, err := s.Retention(ctx)
	if retention != nil {
		figures.PurgeIn = new(max(0, *retention-figures.Lag))
	}
	return figures, err
}

// ageOfNext asks for the log as a capture would, so it also finds whether that could.
func (s *Server) ageOfNext(ctx context.Context, mark Mark, own Position) (time.Duration, error) {
	r, err := s.Resume(ctx, mark, XA{}, new(Memory))
	if err != nil {
		return 0, err
	}
	defer r.Close()
	if mark.Position.Contains(own) {
		return 0, nil
	}
	for err == nil && !r.InTransaction() {
		err = r.Next(ctx, discard{})
	}
	if err != nil {
		return 0, err
	}
	var now float64
	if err := s.db.QueryRowContext(ctx, "SELECT UNIX_TIMESTAMP(NOW(6))").Scan(&now); err != nil {
		return 0, err
	}
	return max(0, time.UnixMicro(int64(now*1e6)).Sub(time.UnixMicro(r.group.Time))), nil
}
