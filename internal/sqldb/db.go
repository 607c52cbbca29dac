package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"net"
	"time"

	"cdc/codec"
	"cdc/internal/fault"
)

// DB is an open database whose sessions have the pinned settings.
type DB struct {
	*sql.DB
	Driver Driver

	dsn   DSN
	reads querier // for the catalog and Each: the pool, or one connection
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// On returns a view of the database whose catalog, Identity and Each are read on one connection, and so inside its transaction.
func (db *DB) On(conn *sql.Conn) *DB {
	view := *db
	view.reads = conn
	return &view
}

// OpenSource connects for reading. It never creates a SQLite file.
func (d DSN) OpenSource(ctx context.Context) (*DB, error) { return d.open(ctx, false) }

// OpenDestination connects for writing, and creates a missing SQLite file.
func (d DSN) OpenDestination(ctx context.Context) (*DB, error) { return d.open(ctx, true) }

func (d DSN) open(ctx context.Context, writable bool) (*DB, error) {
	pool, err := engines[d.Driver].open(ctx, d, writable)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fault.Transient("%s does not answer: %w", d, oneLine{err})
	}
	if err != nil {
		return nil, Classify(err)
	}
	return &DB{DB: pool, Driver: d.Driver, dsn: d, reads: pool}, nil
}

// DSN is the one that the database was opened with.
func (db *DB) DSN() DSN { return db.dsn }

const connectTimeout = 10 * time.Second

// dialer notices within half a minute that a host has gone.
func dialer(timeout time.Duration) *net.Dialer {
	return &net.Dialer{Timeout: timeout, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 15 * time.Second, Interval: 5 * time.Second, Count: 3}}
}

// connected makes a new pool connect by running a statement, and closes it if that fails.
// The time limit is for MySQL's driver, which sets none on its handshake.
func connected(ctx context.Context, pool *sql.DB, statement string) (*sql.DB, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*connectTimeout)
	defer cancel()
	if _, err := pool.ExecContext(ctx, statement); err != nil {
		_ = pool.Close()
		return nil, err
	}
	return pool, nil
}

// Identity says which server and database this is.
// ID is PostgreSQL's system identifier, MySQL's server UUID, MariaDB's host and port, or SQLite's file.
func (db *DB) Identity(ctx context.Context) (codec.Source, error) {
	source, err := engines[db.Driver].identify(ctx, db)
	source.Type = db.Driver.SourceType()
	return source, Classify(err)
}

// Each runs a query and calls visit after scanning each row into targets.
func (db *DB) Each(ctx context.Context, query string, args, targets []any, visit func()) error {
	rows, err := db.reads.QueryContext(ctx, query, args...)
	if err != nil {
		return Classify(err)
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return Classify(err)
		}
		visit()
	}
	return Classify(rows.Err())
}
