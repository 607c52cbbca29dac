package postgres

import (
	"context"
	"errors"
	"time"

	"cdc/internal/capture"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
)

// Confirm moves the slot while no attempt is reading it, and does what else cannot wait for the next one.
func (s *Source) Confirm(ctx context.Context, runner *capture.Runner) error {
	head, feedback, err := runner.Feedback()
	if err != nil {
		return err
	}
	dsn, err := sqldb.ParseDSN(runner.DSN())
	if err != nil {
		return err
	}
	visitErr := s.visit(ctx, dsn, runner.Config)
	if feedback <= s.confirmed {
		return visitErr
	}
	settings := runner.Config.Settings
	anchor, err := pg.NewAnchor(settings.Slot, settings.Publication, head.Position.LSN, head.Mark)
	if err != nil {
		return err
	}
	slot, err := pg.Confirm(ctx, dsn, runner.Config.Source, anchor, feedback)
	if err == nil && slot != nil {
		s.confirmed = feedback
		reportSlot(runner, slot, feedback)
	}
	return errors.Join(err, visitErr)
}

// visit is for a long pause. A server that invalidates idle slots must not take the capture for an abandoned one,
// and a table that has lost its replica identity must leave a publication that --setup made, or the application's updates fail.
func (s *Source) visit(ctx context.Context, dsn sqldb.DSN, config capture.Config) error {
	interval := lookMinimum
	if s.idleSlotTimeout > 0 {
		interval = min(interval, s.idleSlotTimeout/3)
	}
	needed := s.idleSlotTimeout > 0 || config.Settings.MadePublication
	if !needed || s.lastRecorder == nil || time.Since(s.visitedAt) < interval {
		return nil
	}
	s.visitedAt = time.Now()
	session, err := pg.Connect(ctx, dsn)
	if err != nil {
		return err
	}
	defer session.End()
	server, slot, err := session.ReadState(ctx, config.Settings.Slot)
	if err != nil || slot == nil || server.Identity() != config.Source || server.InRecovery && !config.OnStandby {
		return err
	}
	if s.idleSlotTimeout > 0 {
		session.KeepSlotInUse(ctx, slot, config.Settings.Publication)
	}
	_, err = s.keeper.Maintain(ctx, s.lastRecorder, session.Conn)
	return err
}
