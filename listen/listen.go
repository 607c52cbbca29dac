// Package listen captures the changes in a database's log into a journal. It only picks the engine:
// internal/txn has what every log needs, and internal/postgres and internal/mysql what is each engine's.
package listen

import (
	"context"
	"io"

	"cdc/internal/capture"
	"cdc/internal/peek"
	"cdc/internal/sqldb"
	"cdc/listen/internal/mysql"
	"cdc/listen/internal/postgres"
)

// Source returns the source of one run of cdc listen.
func Source() capture.Source { return &source{mysql: mysql.Source()} }

// source hands each call to the engine that the run's DSN names.
type source struct {
	postgres postgres.Source
	mysql    capture.Source
}

// isMySQL leaves a DSN that cannot be read to PostgreSQL's source, which says what is wrong with it.
func isMySQL(driver, text string) bool {
	dsn, err := sqldb.ParseDSN(driver, text)
	return err == nil && dsn.Driver == sqldb.MySQL
}

// Attempt implements capture.Source.
func (s *source) Attempt(ctx context.Context, recorder *capture.Recorder) error {
	if isMySQL(recorder.DSN()) {
		return s.mysql.Attempt(ctx, recorder)
	}
	return s.postgres.Attempt(ctx, recorder)
}

// Confirm tells the server of acknowledgements while no attempt is reading its log.
func (s *source) Confirm(ctx context.Context, runner *capture.Runner) error {
	if isMySQL(runner.DSN()) {
		return nil // a binlog is kept for nobody
	}
	return s.postgres.Confirm(ctx, runner)
}

// Covered lists what a capture sends of each table, as the source's catalog has it now. It only reads, and any process may call it.
func Covered(ctx context.Context, c *capture.Capture, dsn sqldb.DSN) ([]capture.Covered, error) {
	if dsn.Driver == sqldb.MySQL {
		return mysql.Covered(ctx, c, dsn)
	}
	return postgres.Covered(ctx, c, dsn)
}

// PeekOptions are the flags of cdc peek.
type PeekOptions struct {
	DSN          string
	Slot         string   // may be empty with Follow
	Publications []string // empty for all
	Limit        int      // zero for none
	Follow       bool
	Summary      bool
	JSON         bool  // of the summary
	MaxWAL       int64 // that the summary reads
}

// Peek prints what waits in a slot, or sums it up.
func Peek(ctx context.Context, output io.Writer, options PeekOptions) error {
	return peek.Run(ctx, output, peek.Options{
		DSN: options.DSN, Slot: options.Slot, Publications: options.Publications, Limit: options.Limit,
		Follow: options.Follow, Summary: options.Summary, JSON: options.JSON, MaxWAL: options.MaxWAL,
	})
}
