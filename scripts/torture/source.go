package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"

	"cdc/internal/dbtest"
)

// server is what the faults need of PostgreSQL, MariaDB and MySQL.
type server interface {
	Start() error
	Restart() error
	Crash() error
	Close()
	Log() string
}

// source is the database under capture. cdc reaches it through the proxy; the writers go direct.
type source struct {
	server server // nil for SQLite, like proxy
	proxy  *dbtest.Proxy
	db     atomic.Pointer[dbtest.Database] // a failover replaces it
	dsn    string

	resting atomic.Bool // the writers begin no transaction
}

func (s *source) start(t *trial) error {
	started, db, err := startDatabase(t.engine, filepath.Join(t.dir, "source.sqlite"), t.listen)
	s.server = started
	if err != nil {
		return err
	}
	s.db.Store(db)
	if err := db.Run(schema(t)...); err != nil {
		return err
	}
	if s.server != nil {
		if s.proxy, err = dbtest.StartProxy(db.Addr); err != nil {
			return err
		}
		db = db.Via(s.proxy)
	}
	if t.listen || t.sync {
		s.dsn = db.DSN()
		return nil
	}
	s.dsn, err = db.CreateReader()
	return err
}

// startDatabase returns an empty database on a new server, or for SQLite in the file.
func startDatabase(engine dbtest.Engine, file string, withLog bool) (server, *dbtest.Database, error) {
	switch engine {
	case dbtest.SQLite:
		db, err := dbtest.OpenSQLite(file)
		return nil, db, err
	case dbtest.PostgreSQL:
		postgres, err := dbtest.StartPostgres("logical_decoding_work_mem=256kB")
		if err != nil {
			return nil, nil, err
		}
		return postgres, postgres.Admin, nil
	default:
		mysql, err := startMySQL(engine, withLog)
		if err != nil {
			return nil, nil, err
		}
		db, err := mysql.CreateDatabase()
		return mysql, db, err
	}
}

func startMySQL(engine dbtest.Engine, withLog bool) (*dbtest.MySQLServer, error) {
	if !withLog {
		return dbtest.StartMySQL(engine)
	}
	// With these, the log and the tables agree after a crash.
	return dbtest.StartBinlog(engine, "sync-binlog=1", "innodb-flush-log-at-trx-commit=1")
}

// clock is an engine's type for the cursor column, and how it tells the time.
func clock(engine dbtest.Engine) (columnType, now string) {
	switch engine {
	case dbtest.SQLite:
		return "datetime", "strftime('%Y-%m-%d %H:%M:%f', 'now')"
	case dbtest.PostgreSQL:
		return "timestamptz", "now()"
	default:
		return "timestamp(6)", "now(6)"
	}
}

func schema(t *trial) []string {
	columnType, now := clock(t.engine)
	statements := []string{
		"CREATE TABLE items (id int PRIMARY KEY, version int NOT NULL, note text, doc text, gone boolean NOT NULL, changed " + columnType + " NOT NULL)",
		"CREATE INDEX items_changed ON items (changed, id)",
	}
	if t.engine == dbtest.SQLite {
		statements = append(statements, "PRAGMA journal_mode = "+pick(t.random(forSettings), "wal", "delete"))
	}
	if !t.listen && !t.sync {
		return statements
	}
	statements = append(statements,
		"CREATE TABLE commits (id int PRIMARY KEY, version int NOT NULL)",
		"CREATE TABLE bulk (id int PRIMARY KEY, version int NOT NULL)")
	if t.listen && t.sync {
		statements = append(statements, "CREATE TABLE history (writer int, writes int)")
	}
	if t.engine == dbtest.PostgreSQL {
		statements = append(statements, postgresSchema(t.scenario)...)
	}
	if t.snapshot {
		statements = append(statements, fmt.Sprintf(
			"INSERT INTO items SELECT 2 * n, 0, 'first', CASE WHEN n %% 2 = 0 THEN '%s' ELSE 'd' END, false, %s FROM %s",
			strings.Repeat("d", toastBytes), now, numbers(snapshotKeys/2)))
	}
	return statements
}

func postgresSchema(s scenario) []string {
	const toast = "ALTER TABLE items ALTER doc SET STORAGE EXTERNAL"
	if s.sync {
		return []string{toast, longTable, "ALTER TABLE history REPLICA IDENTITY FULL"} // --setup makes the rest
	}
	return []string{toast, longTable, "CREATE PUBLICATION p FOR ALL TABLES", "SELECT pg_create_logical_replication_slot('s', 'pgoutput')"}
}

// numbers is a table of n from 0 to count - 1, for up to 100,000 on any engine.
func numbers(count int) string {
	const digit = "(SELECT 0 AS d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 " +
		"UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
	return fmt.Sprintf("(SELECT a.d + 10 * b.d + 100 * c.d + 1000 * e.d + 10000 * f.d AS n FROM %[1]s a, %[1]s b, %[1]s c, %[1]s e, %[1]s f) numbers WHERE n < %d", digit, count)
}

// startCounts gives each writer the row in which it counts its commits.
func (s *source) startCounts() error {
	return s.db.Load().Run("INSERT INTO commits SELECT n, 0 FROM " + numbers(writers))
}

func (s *source) serverLog() string {
	if s.server == nil {
		return ""
	}
	return s.server.Log()
}

func (s *source) close() {
	if s.proxy != nil {
		s.proxy.Close()
	}
	if db := s.db.Load(); db != nil {
		db.Close()
	}
	if s.server != nil {
		s.server.Close()
	}
}
