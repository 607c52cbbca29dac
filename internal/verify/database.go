package verify

import (
	"context"
	"errors"
	"fmt"
	"time"

	"cdc/internal/scan"
	"cdc/internal/sqldb"
)

// database is a connection to the source or to the copy. It only reads.
type database struct {
	role    string // "source" or "copy", for messages
	session *scan.Session
	engine  engine
	hasher  hasher // nil if the server has none
	pace    pace
}

func connect(ctx context.Context, role string, dsn sqldb.DSN, rowsPerSecond int) (*database, error) {
	session, err := scan.Connect(ctx, dsn)
	if err != nil {
		return nil, fmt.Errorf("the %s: %w", role, err)
	}
	db := &database{role: role, session: session, engine: engines[dsn.Driver], pace: pace{rowsPerSecond: rowsPerSecond}}
	if db.hasher, err = db.engine.start(ctx, session); err != nil {
		session.Close()
		return nil, db.blame(err)
	}
	return db, nil
}

// blame says in which of the two databases an error arose.
func (db *database) blame(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("the %s: %w", db.role, db.engine.explain(err))
}

// table describes a table as it is now, or returns nil if there is none.
func (db *database) table(ctx context.Context, name sqldb.Name) (table *sqldb.Table, err error) {
	err = db.session.Watch(ctx, func(ctx context.Context) error {
		table, err = db.session.DB.Table(ctx, name.Schema, name.Table)
		return err
	})
	return table, db.blame(err)
}

// pace holds a reader to a number of rows a second.
type pace struct {
	rowsPerSecond int // zero for no limit
	due           time.Time
}

// limit shortens a statement's rows to a second's worth.
func (p *pace) limit(rows int) int {
	if p.rowsPerSecond == 0 {
		return rows
	}
	return min(rows, p.rowsPerSecond)
}

// pay waits until rows that have just been read are within the limit. The time of reading them counts, up to a second.
func (p *pace) pay(ctx context.Context, rows int) error {
	if p.rowsPerSecond == 0 {
		return nil
	}
	if earliest := time.Now().Add(-time.Second); p.due.Before(earliest) {
		p.due = earliest
	}
	p.due = p.due.Add(time.Duration(rows) * time.Second / time.Duration(p.rowsPerSecond))
	return sleep(ctx, time.Until(p.due))
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
