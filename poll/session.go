package poll

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"cdc/codec"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// engine is what differs between databases.
type engine interface {
	// start readies the session, and returns the server's number for it.
	start(ctx context.Context, s *session) (id int64, err error)
	// busy asks, on another connection, whether the server is still working for that session.
	busy(ctx context.Context, other *sqldb.DB, id int64) (bool, error)
	// refine adds to a shape what the catalog leaves open: expressions to select, sort values and types.
	// It returns errAgain if the catalog must be read once more.
	refine(ctx context.Context, s *session, shape *shape) error
	// bind returns the placeholder and the argument for the nth value of a statement.
	bind(column *sqldb.Column, sortValue []byte, n int) (string, any)
	// sortValue turns a column's text into the form that bind takes.
	sortValue(column *sqldb.Column, text string, quoted bool) ([]byte, error)
	// compare orders two sort values of a cursor as the server does.
	compare(cursor *sqldb.Column, a, b []byte) int
	// read adds a statement's rows to the page, until that is full.
	read(ctx context.Context, s *session, conn any, stmt statement, limit int, into *page) error
	// ceiling returns a cursor that no write from now on can fall below, or nil if that holds for the highest.
	ceiling(ctx context.Context, s *session, highest []byte, reached []position) ([]byte, error)
	// writers lists the open transactions that could still commit a row that the query would return.
	writers(ctx context.Context, s *session, q query) ([]writer, error)
}

// session is one connection to the source. It never has a transaction open between two statements.
type session struct {
	dsn      sqldb.DSN
	db       *sqldb.DB
	engine   engine
	shape    *shape
	identity codec.Source

	id       int64
	conn     any // the driver's, to notice when the pool has put another in its place
	prepared map[string]driver.Stmt
	rowsRead atomic.Int64
	scratch  page
}

// patience is how long a statement may stay silent before the server is asked about it.
const patience = 12 * time.Second

func connect(ctx context.Context, dsn sqldb.DSN) (*session, error) {
	db, err := dsn.OpenSource(ctx)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	s := &session{dsn: dsn, db: db, prepared: map[string]driver.Stmt{}}
	s.engine = map[sqldb.Driver]engine{sqldb.Postgres: &postgres{}, sqldb.MySQL: &mysql{}, sqldb.SQLite: &sqlite{}}[dsn.Driver]
	var id int64
	err = s.raw(ctx, func(context.Context, any) error { return nil })
	if err == nil {
		err = s.watch(ctx, func(ctx context.Context) (err error) {
			if id, err = s.engine.start(ctx, s); err == nil {
				s.identity, err = db.Identity(ctx)
			}
			return err
		})
	}
	if err != nil {
		s.close()
		return nil, err
	}
	s.id = id
	return s, nil
}

func (s *session) close() { _ = s.db.Close() }

func (s *session) forgetStatements() {
	for _, stmt := range s.prepared {
		_ = stmt.Close()
	}
	clear(s.prepared)
}

// watch runs work on the source, and ends it if the connection has gone silent. A slow statement is left alone.
func (s *session) watch(ctx context.Context, work func(context.Context) error) error {
	if s.db.Driver == sqldb.SQLite {
		return sqldb.Classify(work(ctx))
	}
	watched, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	id, seen := s.id, s.rowsRead.Load()
	timer := time.AfterFunc(patience, func() {
		for watched.Err() == nil {
			if now := s.rowsRead.Load(); now != seen {
				seen = now
			} else if !s.serverBusy(watched, id) && s.rowsRead.Load() == seen {
				cancel(fault.Transient("the connection to %s has gone silent", s.dsn))
			}
			sleep(watched, patience)
		}
	})
	defer timer.Stop()
	err := work(watched)
	if err != nil && watched.Err() != nil {
		return context.Cause(watched)
	}
	return sqldb.Classify(err)
}

func (s *session) serverBusy(ctx context.Context, id int64) bool {
	ctx, cancel := context.WithTimeout(ctx, patience/2)
	defer cancel()
	other, err := s.dsn.OpenSource(ctx)
	if err != nil {
		return sqldb.FromServer(err) // a server that has no room for a second connection is still there
	}
	defer func() { _ = other.Close() }()
	busy, err := s.engine.busy(ctx, other, id)
	return busy && err == nil
}

// raw runs work on the driver's own connection, which spares database/sql's copy of each value.
func (s *session) raw(ctx context.Context, work func(ctx context.Context, conn any) error) error {
	return s.watch(ctx, func(ctx context.Context) error {
		conn, err := s.db.Conn(ctx)
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		return conn.Raw(func(current any) error {
			if s.conn == nil {
				s.conn = current
			}
			if s.conn != current {
				// The new one may lead to another server, which only a new attempt checks.
				return fault.Transient("the connection to %s was lost", s.dsn)
			}
			return work(ctx, current)
		})
	})
}

// read fills the page with the query's rows.
func (s *session) read(ctx context.Context, q query, into *page) error {
	into.reset(s.shape.width)
	defer func(start time.Time) { into.took = time.Since(start) }(time.Now())
	return s.raw(ctx, func(ctx context.Context, conn any) error {
		for _, stmt := range s.statements(q) {
			if err := s.engine.read(ctx, s, conn, stmt, q.limit, into); err != nil {
				return err
			}
			if into.more = into.len() == q.limit || into.full(); into.more {
				break
			}
		}
		return nil
	})
}

// first returns the position of a query's first row, or nil.
func (s *session) first(ctx context.Context, q query) (position, error) {
	q.limit, q.positionsOnly = 1, true
	if err := s.read(ctx, q, &s.scratch); err != nil || s.scratch.len() == 0 {
		return nil, err
	}
	return s.scratch.row(0).positionIn(q.order), nil
}

// last returns the position of a query's last row, or nil.
func (s *session) last(ctx context.Context, q query) (position, error) {
	q.newestFirst = true
	return s.first(ctx, q)
}

// find returns the row with this key, or nil. It is valid until the next look-up.
func (s *session) find(ctx context.Context, key position) (row, error) {
	if err := s.read(ctx, query{order: s.shape.byKey, equal: key, limit: 1}, &s.scratch); err != nil || s.scratch.len() == 0 {
		return nil, err
	}
	return s.scratch.row(0), nil
}

// queryRow scans a statement's only row.
func (s *session) queryRow(ctx context.Context, stmt statement, targets ...any) error {
	return s.watch(ctx, func(ctx context.Context) error {
		return s.db.QueryRowContext(ctx, stmt.text, stmt.args...).Scan(targets...)
	})
}

// readPrepared is engine.read for a database/sql driver; add spells one row into the page.
func (s *session) readPrepared(ctx context.Context, conn any, stmt statement, limit int, into *page, add func([]driver.Value)) (err error) {
	prepared := s.prepared[stmt.text]
	if prepared == nil {
		if len(s.prepared) >= 64 {
			s.forgetStatements()
		}
		if prepared, err = conn.(driver.ConnPrepareContext).PrepareContext(ctx, stmt.text); err != nil {
			return err
		}
		if s.db.Driver == sqldb.SQLite {
			// The pool closes an interrupted connection, and closing a statement after that would crash. Preparing costs no round trip here.
			defer func() { _ = prepared.Close() }()
		} else {
			s.prepared[stmt.text] = prepared
		}
	}
	args := make([]driver.NamedValue, len(stmt.args))
	for i, arg := range stmt.args {
		args[i] = driver.NamedValue{Ordinal: i + 1, Value: arg}
	}
	rows, err := prepared.(driver.StmtQueryContext).QueryContext(ctx, args)
	if err != nil {
		return err
	}
	values := make([]driver.Value, len(s.shape.selected))
	for err == nil && into.len() < limit && !into.full() {
		if err = rows.Next(values); err == nil {
			add(values)
			s.rowsRead.Add(1)
		}
	}
	if closeErr := rows.Close(); err == nil || errors.Is(err, io.EOF) {
		return closeErr
	}
	return err
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}
