package upstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"cdc/internal/binlog"
	"cdc/internal/capture"
	"cdc/internal/sqldb"
	"cdc/journal"
)

// BinlogFigures say how a capture stands to a binary log, which the server purges by age whether or not it has been read.
type BinlogFigures struct {
	ServerPosition  string
	LagTransactions int64
	Lag             time.Duration  // the age of the oldest transaction that is not read yet
	PurgeIn         *time.Duration // nil if the server keeps its log for ever, or does not tell
	Lost            string         // why the capture cannot go on; empty if it can
}

type mysqlLog struct{}

func (mysqlLog) spell(head journal.Head) string { return binlog.Spell(head.Mark) }

func (mysqlLog) measure(ctx context.Context, _ *Survey, dsn sqldb.DSN, config capture.Config, head journal.Head) (Figures, error) {
	if head.Position.Epoch != config.Epoch {
		return Figures{}, errors.New("the capture has no position in the log until its next run")
	}
	db, err := dsn.OpenSource(ctx)
	if err != nil {
		return Figures{}, err
	}
	defer func() { _ = db.Close() }()
	server, err := binlog.ReadServer(ctx, db)
	if err != nil {
		return Figures{}, err
	}
	found, err := server.Measure(ctx, head.Mark, head.Position.LSN)
	if err != nil {
		return Figures{}, err
	}
	// A replica may stand in for the first server, so an identity proves nothing. But a server that was named for
	// some other capture, and lacks this one's position, is just not its source.
	if found.Lost != "" && dsn.Redacted() != config.DSN {
		if source, err := db.Identity(ctx); err != nil || source.ID != config.Source.ID {
			return Figures{}, fmt.Errorf("%s is not the capture's source", dsn)
		}
	}
	return Figures{Binlog: &BinlogFigures{
		ServerPosition: found.ServerPosition, LagTransactions: found.LagTransactions, Lag: found.Lag, PurgeIn: found.PurgeIn, Lost: found.Lost,
	}}, nil
}
