// Package upstream does what ack and status need of a source's log while no listener reads it:
// confirm a position, measure how far behind a capture is, and spell a position.
//
// Each engine with a log has one file, chosen by the capture's source type.
package upstream

import (
	"cmp"
	"context"
	"time"

	"cdc/internal/capture"
	"cdc/internal/sqldb"
	"cdc/journal"
)

// sourceLog is one engine's log of changes.
type sourceLog interface {
	spell(head journal.Head) string
	measure(ctx context.Context, survey *Survey, dsn sqldb.DSN, config capture.Config, head journal.Head) (Figures, error)
}

// confirmer is a log that is kept for its reader until told otherwise.
type confirmer interface {
	confirm(ctx context.Context, dsn sqldb.DSN, config capture.Config, head journal.Head, to uint64) error
}

var logs = map[string]sourceLog{
	sqldb.Postgres.SourceType(): postgresLog{},
	sqldb.MySQL.SourceType():    mysqlLog{},
}

// logOf returns nil for a capture that queries tables, whatever its engine.
func logOf(config capture.Config) sourceLog {
	if config.Command == capture.Poll {
		return nil
	}
	return logs[config.Source.Type]
}

// HasLog reports whether the capture reads a log, so that there is something to measure.
func HasLog(config capture.Config) bool { return logOf(config) != nil }

// Confirms reports whether the capture's source keeps its log until Confirm, or a listener, lets it go.
func Confirms(config capture.Config) bool {
	_, confirms := logOf(config).(confirmer)
	return confirms
}

// Confirm tells the source how far the capture is done with its log. An empty dsn means the capture's own.
// Call it only while no listener runs.
func Confirm(ctx context.Context, c *capture.Capture, dsn string) error {
	log, confirms := logOf(c.Config).(confirmer)
	if !confirms {
		return nil
	}
	head, feedback, err := c.Feedback()
	if err != nil || feedback == 0 {
		return err
	}
	source, err := sqldb.ParseDSN(c.Config.Driver, cmp.Or(dsn, c.Config.DSN))
	if err != nil {
		return err
	}
	return log.confirm(ctx, source, c.Config, head, feedback)
}

// Spell writes the journal's position as the source's own tools do. It is empty if the capture has none in a log.
func Spell(config capture.Config, head journal.Head) string {
	if log := logOf(config); log != nil {
		return log.spell(head)
	}
	return ""
}

// Figures are what a source says of a capture's place in its log.
type Figures struct {
	At     time.Time
	Slot   *SlotFigures   // PostgreSQL's
	Binlog *BinlogFigures // MySQL's and MariaDB's
}

// Survey measures many captures at one moment, and asks a server only once where one answer serves them all.
// The zero value is ready, and any goroutine may use it.
type Survey struct {
	slots slotAnswers
}

// Measure asks the server at dsn about a capture for which HasLog holds.
func (s *Survey) Measure(ctx context.Context, dsn string, config capture.Config, head journal.Head) (Figures, error) {
	source, err := sqldb.ParseDSN(config.Driver, dsn)
	if err != nil {
		return Figures{}, err
	}
	figures, err := logOf(config).measure(ctx, s, source, config, head)
	figures.At = time.Now().UTC().Truncate(time.Microsecond)
	return figures, err
}
