package sqldb

import (
	"context"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"cdc/codec"
	"cdc/internal/console"
	"cdc/internal/fault"
)

type sqliteEngine struct{}

func (sqliteEngine) syntax() syntax {
	return syntax{title: "SQLite", sourceType: "sqlite", quoteMark: `"`, example: "--dsn file:/var/data/app.sqlite", timesAreText: true}
}

func (sqliteEngine) literal(text string) string {
	if strings.Contains(text, "\x00") {
		return "CAST(X'" + hex.EncodeToString([]byte(text)) + "' AS TEXT)"
	}
	return enclose(text, "'")
}

func (sqliteEngine) placeholder(int) string { return "?" }

func (sqliteEngine) open(ctx context.Context, dsn DSN, writable bool) (*sql.DB, error) {
	if err := dsn.checkFile(writable); err != nil {
		return nil, err
	}
	pool, err := sqlitePool(dsn, writable)
	if err == nil {
		pool, err = connected(ctx, pool, "PRAGMA schema_version") // SQLite reads nothing until asked
	}
	if err == nil {
		return pool, nil
	}
	err = Classify(fmt.Errorf("%s: %w", dsn.path, err))
	if known, ok := errors.AsType[*fault.Error](err); ok && known.Status == fault.Usage {
		return nil, known.Hint("ls -l %s*", console.ShellWord(dsn.path))
	}
	return nil, err
}

func sqlitePool(dsn DSN, writable bool) (*sql.DB, error) {
	// Without _dqs=0 a quoted name that matches no column reads as a string.
	uri := dsn.text + "?_dqs=0&_pragma=busy_timeout(5000)"
	if writable {
		return sql.Open("sqlite", uri+"&mode=rwc&_txlock=immediate&_pragma=synchronous(full)")
	}
	if isGuest(dsn.path) {
		return sql.OpenDB(guestConnector{dsn.path, uri + "&mode=ro"}), nil
	}
	return sql.Open("sqlite", uri+"&mode=ro")
}

func (sqliteEngine) identify(_ context.Context, db *DB) (codec.Source, error) {
	file, err := filepath.EvalSymlinks(db.dsn.path)
	return codec.Source{ID: file, Database: filepath.Base(file)}, err
}

func (sqliteEngine) classify(err error) error {
	library, answered := errors.AsType[*sqlite.Error](err)
	if !answered {
		return nil
	}
	if code := library.Code(); code == sqlite3.SQLITE_READONLY_ROLLBACK || code == sqlite3.SQLITE_READONLY_RECOVERY {
		return fault.Transient("a writer crashed, and only the next one can recover the file: %w", err)
	}
	switch library.Code() & 0xff {
	case sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL:
		return fault.Transient("%w", err)
	case sqlite3.SQLITE_NOTADB:
		return usage(err, "check the path in the DSN")
	case sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM, sqlite3.SQLITE_READONLY:
		return usage(err, "check the permissions of the file and its directory")
	}
	return err
}
