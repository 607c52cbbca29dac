package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/jackc/pgx/v5/stdlib"

	"cdc/codec"
	"cdc/internal/console"
	"cdc/internal/fault"
)

// DB is an open database whose sessions have the pinned settings.
type DB struct {
	*sql.DB
	Driver Driver

	path string // SQLite's file
}

// OpenSource connects for reading. It never creates a SQLite file.
func (d DSN) OpenSource(ctx context.Context) (*DB, error) { return d.open(ctx, false) }

// OpenDestination connects for writing, and creates a missing SQLite file.
func (d DSN) OpenDestination(ctx context.Context) (*DB, error) { return d.open(ctx, true) }

func (d DSN) open(ctx context.Context, writable bool) (*DB, error) {
	pool, err := d.pool(writable)
	if err != nil {
		return nil, err
	}
	// SQLite reads nothing until asked, and MySQL's driver sets no limit on its handshake.
	probe := "SELECT 1"
	if d.Driver == SQLite {
		probe = "PRAGMA schema_version"
	}
	limited, cancel := context.WithTimeout(ctx, 2*connectTimeout)
	defer cancel()
	if _, err = pool.ExecContext(limited, probe); err == nil {
		return &DB{DB: pool, Driver: d.Driver, path: d.path}, nil
	}
	_ = pool.Close()
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fault.Transient("%s does not answer: %w", d, err)
	}
	if d.Driver == SQLite {
		err = fmt.Errorf("%s: %w", d.path, err)
	}
	err = Classify(err)
	if known, ok := errors.AsType[*fault.Error](err); ok && d.Driver == SQLite && known.Status == fault.Usage {
		return nil, known.Hint("ls -l %s*", console.ShellWord(d.path))
	}
	return nil, err
}

func (d DSN) pool(writable bool) (*sql.DB, error) {
	switch d.Driver {
	case Postgres:
		config, err := d.PostgresConfig()
		if err != nil {
			return nil, err
		}
		if !writable {
			config.RuntimeParams["default_transaction_read_only"] = "on"
		}
		return sql.OpenDB(stdlib.GetConnector(*config)), nil
	case MySQL:
		connector, err := d.mysqlConnector(writable)
		if err != nil {
			return nil, err
		}
		return sql.OpenDB(connector), nil
	}
	if err := d.checkFile(writable); err != nil {
		return nil, err
	}
	mode := "mode=ro"
	if writable {
		mode = "mode=rwc&_txlock=immediate&_pragma=synchronous(full)"
	}
	// Without _dqs=0 a quoted name that matches no column reads as a string.
	return sql.Open("sqlite", d.text+"?_dqs=0&_pragma=busy_timeout(5000)&"+mode)
}

// Identity says which server and database this is.
// ID is PostgreSQL's system identifier, MySQL's server UUID, MariaDB's host and port, or SQLite's file.
func (db *DB) Identity(ctx context.Context) (codec.Source, error) {
	source := codec.Source{Type: db.Driver.SourceType()}
	var err error
	switch db.Driver {
	case Postgres:
		err = db.QueryRowContext(ctx, "SELECT system_identifier::text, current_database() FROM pg_catalog.pg_control_system()").Scan(&source.ID, &source.Database)
	case MySQL:
		// Only MySQL has a UUID, and MariaDB skips a comment for versions from 5.7 on.
		err = db.QueryRowContext(ctx, "SELECT COALESCE(/*!50700 @@server_uuid, */ CONCAT(@@hostname, ':', @@port)), COALESCE(DATABASE(), '')").Scan(&source.ID, &source.Database)
	case SQLite:
		source.ID, err = filepath.EvalSymlinks(db.path)
		source.Database = filepath.Base(source.ID)
	}
	return source, Classify(err)
}

// Each runs a query and calls visit after scanning each row into targets.
func (db *DB) Each(ctx context.Context, query string, args, targets []any, visit func()) error {
	rows, err := db.QueryContext(ctx, query, args...)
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
