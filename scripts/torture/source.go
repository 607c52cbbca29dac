package main

import (
	"fmt"
	"path/filepath"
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
}

func (s *source) start(t *trial) error {
	db, err := s.open(t)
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
	if t.listen {
		s.dsn = db.DSN()
		return nil
	}
	s.dsn, err = db.CreateReader()
	return err
}

func (s *source) open(t *trial) (*dbtest.Database, error) {
	switch t.engine {
	case dbtest.SQLite:
		return dbtest.OpenSQLite(filepath.Join(t.dir, "source.sqlite"))
	case dbtest.PostgreSQL:
		postgres, err := dbtest.StartPostgres("logical_decoding_work_mem=256kB")
		if err != nil {
			return nil, err
		}
		s.server = postgres
		return postgres.Admin, nil
	default:
		mysql, err := dbtest.StartMySQL(t.engine)
		if err != nil {
			return nil, err
		}
		s.server = mysql
		return mysql.CreateDatabase()
	}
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
	columnType, _ := clock(t.engine)
	statements := []string{
		"CREATE TABLE items (id int PRIMARY KEY, version int NOT NULL, note text, doc text, gone boolean NOT NULL, changed " + columnType + " NOT NULL)",
		"CREATE INDEX items_changed ON items (changed, id)",
	}
	if t.engine == dbtest.SQLite {
		return append(statements, "PRAGMA journal_mode = "+pick(t.random(forSettings), "wal", "delete"))
	}
	if !t.listen {
		return statements
	}
	statements = append(statements,
		"ALTER TABLE items ALTER doc SET STORAGE EXTERNAL",
		"CREATE TABLE commits (id int PRIMARY KEY, version int NOT NULL)",
		"CREATE TABLE bulk (id int PRIMARY KEY, version int NOT NULL)",
		"CREATE PUBLICATION p FOR ALL TABLES",
		"SELECT pg_create_logical_replication_slot('s', 'pgoutput')",
		fmt.Sprintf("INSERT INTO commits SELECT generate_series(0, %d), 0", writers-1))
	if t.snapshot {
		statements = append(statements, fmt.Sprintf(`INSERT INTO items
			SELECT n, 0, 'first', repeat('d', CASE WHEN n %% 4 = 0 THEN %d ELSE 1 END), false, now()
			FROM generate_series(0, %d, 2) n`, toastBytes, snapshotKeys))
	}
	return statements
}

// failOver crashes PostgreSQL and sends everyone to a promoted standby that has the slot.
func (s *source) failOver(old *dbtest.Postgres) error {
	if err := old.Crash(); err != nil {
		return err
	}
	successor, err := old.StartSuccessor()
	if err != nil {
		return err
	}
	s.server = successor
	s.db.Store(successor.Admin)
	s.proxy.Redirect(successor.Addr())
	old.Close()
	return nil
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
