package mysql

import (
	"context"
	"errors"
	"time"

	"cdc/internal/binlog"
	"cdc/internal/fault"
	"cdc/listen/internal/txn"
)

// tick is how often a source that is busy with the log looks up from it.
const tick = 100 * time.Millisecond

// stream reads the log into the journal, and commits as that falls due.
type stream struct {
	server  *binlog.Server
	reader  *binlog.Reader
	writer  *txn.Writer
	changes *changes
	report  func() // is called at each tick
}

// has reports whether the log has been read up to a position.
func (s *stream) has(position binlog.Position) bool { return s.reader.Mark.Position.Contains(position) }

// catchUp reads all that has been committed by now.
func (s *stream) catchUp(ctx context.Context) error {
	now, err := s.server.Position(ctx)
	if err != nil {
		return err
	}
	return s.read(ctx, time.Time{}, func() bool { return s.has(now) })
}

// read returns between two transactions: when arrived says so, or at the limit, if that is not zero.
func (s *stream) read(ctx context.Context, limit time.Time, arrived func() bool) error {
	if arrived() {
		return nil
	}
	if err := s.writer.CheckRoom(); err != nil {
		return err
	}
	nextTick := time.Now().Add(tick)
	s.wakeBy(nextTick)
	for position := s.writer.Position(); ; {
		switch err := s.reader.Next(ctx, s.changes); {
		case err == nil && !s.changes.tables.inTransaction && arrived():
			return nil
		case err == nil && s.writer.Position() == position:
		case err == nil:
			position = s.writer.Position()
			if err := s.writer.CheckRoom(); err != nil {
				return err
			}
			s.wakeBy(nextTick)
		case errors.Is(err, binlog.ErrIdle):
			if err := s.writer.CommitIfDue(s.reader.Behind()); err != nil {
				return err
			}
			now := time.Now()
			if !now.Before(nextTick) {
				s.report()
				nextTick = now.Add(tick)
			}
			if !limit.IsZero() && !now.Before(limit) && !s.changes.tables.inTransaction {
				return nil
			}
			s.wakeBy(nextTick)
		case errors.Is(err, binlog.ErrReadAgain):
			return fault.Transient("%w", err)
		default:
			return err
		}
	}
}

func (s *stream) wakeBy(latest time.Time) {
	if due := s.writer.CommitDue(s.reader.Behind()); s.writer.Unstored() && !s.writer.Spooled() && due.Before(latest) {
		latest = due
	}
	s.reader.SetDeadline(latest)
}
