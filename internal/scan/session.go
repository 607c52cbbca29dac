package scan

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

// engine is what differs between databases. One serves one session.
type engine interface {
	// start readies the session, and returns the server's number for it; zero if there is no server to go silent.
	start(ctx context.Context, s *Session) (id int64, err error)
	// busy asks, on another connection, whether the server is still working for that session.
	busy(ctx context.Context, other *sqldb.DB, id int64) (bool, error)
	// prepare adds to a table what the catalog leaves open: expressions to select, sort values, operators and types.
	prepare(ctx context.Context, s *Session, t *Table, spec Spec) error

	// comparesRows reports whether the server uses an index for (a, b) > (x, y).
	comparesRows() bool
	// seeksPastTies reports whether one statement finds a position in this order without reading all that ties with its first value.
	seeksPastTies(order Order) bool
	// withAlternatives runs work whose statements need an index for conditions that are joined by OR.
	withAlternatives(ctx context.Context, s *Session, work func() error) error
	// bind returns the placeholder and the argument for the nth value of a statement.
	bind(column *sqldb.Column, sortValue []byte, n int) (string, any)
	// read adds a statement's rows to the page. It asks wantsMore before each.
	read(ctx context.Context, conn driver.Conn, t *Table, stmt statement, into *Page, wantsMore func() bool) error

	// sortValue turns a column's text into the form that bind takes.
	sortValue(column *sqldb.Column, text string, quoted bool) ([]byte, error)
	// readings returns every sort value that an event would spell as this text.
	readings(column *sqldb.Column, text string) [][]byte
	// compare orders two sort values of a cursor as the server does.
	compare(cursor *sqldb.Column, a, b []byte) int
}

func newEngine(driver sqldb.Driver) engine {
	return map[sqldb.Driver]engine{sqldb.Postgres: &postgres{}, sqldb.MySQL: &mysql{}, sqldb.SQLite: &sqlite{}}[driver]
}

// soleReading is engine.readings where a text has one meaning, or none.
func soleReading(sortValue []byte, err error) [][]byte {
	if err != nil {
		return nil
	}
	return [][]byte{sortValue}
}

// Session is one connection to a source, for one goroutine. It opens no transaction of its own accord.
type Session struct {
	DSN      sqldb.DSN
	DB       *sqldb.DB // a pool of that one connection
	Identity codec.Source

	engine   engine
	id       int64
	conn     driver.Conn // to notice when the pool has put another in its place
	rowsRead atomic.Int64
	visiting atomic.Bool // a statement is silent because its reader is busy

	scratch    Page
	sparePages []*[2]Page

	metLargeValue bool // in the last Read
}

// Patience is how long a statement may stay silent before the server is asked about it.
const Patience = 12 * time.Second

// Connect opens a session.
func Connect(ctx context.Context, dsn sqldb.DSN) (*Session, error) {
	db, err := dsn.OpenSource(ctx)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	s := &Session{DSN: dsn, DB: db, engine: newEngine(dsn.Driver)}
	if err := s.start(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Session) start(ctx context.Context) error {
	if err := s.Check(ctx); err != nil {
		return err
	}
	var id int64
	err := s.Watch(ctx, func(ctx context.Context) (err error) {
		if id, err = s.engine.start(ctx, s); err == nil {
			s.Identity, err = s.DB.Identity(ctx)
		}
		return err
	})
	s.id = id
	return err
}

// Close ends the session.
func (s *Session) Close() { _ = s.DB.Close() }

// Check fails if the session's connection is known to be lost.
func (s *Session) Check(ctx context.Context) error {
	return s.Raw(ctx, func(context.Context, driver.Conn) error { return nil })
}

// RowsRead counts the rows that the server has sent for this session's tables.
func (s *Session) RowsRead() int64 { return s.rowsRead.Load() }

// Watch runs work on the source, and ends it if the connection has gone silent. A slow statement is left alone.
// The error is classified.
func (s *Session) Watch(ctx context.Context, work func(context.Context) error) error {
	if s.DSN.Path() != "" { // a file has no connection
		return sqldb.Classify(work(ctx))
	}
	watched, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	id, seen := s.id, s.rowsRead.Load()
	timer := time.AfterFunc(Patience, func() {
		if s.awaitSilence(watched, id, seen) {
			cancel(fault.Transient("the connection to %s has gone silent", s.DSN))
		}
	})
	defer timer.Stop()
	err := work(watched)
	if err != nil && watched.Err() != nil {
		return context.Cause(watched)
	}
	return sqldb.Classify(err)
}

// awaitSilence returns true when no row has come for a while and the server is not working on any; false when ctx ends.
func (s *Session) awaitSilence(ctx context.Context, id, seen int64) bool {
	stalled := func() bool { return s.rowsRead.Load() == seen && !s.visiting.Load() }
	for {
		if stalled() && !s.serverBusy(ctx, id) && stalled() {
			return true
		}
		seen = s.rowsRead.Load()
		select {
		case <-ctx.Done():
			return false
		case <-time.After(Patience):
		}
	}
}

func (s *Session) serverBusy(ctx context.Context, id int64) bool {
	ctx, cancel := context.WithTimeout(ctx, Patience/2)
	defer cancel()
	other, err := s.DSN.OpenSource(ctx)
	if err != nil {
		return sqldb.FromServer(err) // a server that has no room for a second connection is still there
	}
	defer func() { _ = other.Close() }()
	busy, err := s.engine.busy(ctx, other, id)
	return busy && err == nil
}

// QueryRow scans a statement's only row.
func (s *Session) QueryRow(ctx context.Context, query string, targets ...any) error {
	return s.Watch(ctx, func(ctx context.Context) error { return s.DB.QueryRowContext(ctx, query).Scan(targets...) })
}

// Exec runs a statement that returns no rows.
func (s *Session) Exec(ctx context.Context, query string) error {
	return s.Watch(ctx, func(ctx context.Context) error {
		_, err := s.DB.ExecContext(ctx, query)
		return err
	})
}

// Raw runs work on the driver's own connection, which spares database/sql's copy of each value.
func (s *Session) Raw(ctx context.Context, work func(context.Context, driver.Conn) error) error {
	return s.Watch(ctx, func(ctx context.Context) error {
		conn, err := s.DB.Conn(ctx)
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		return conn.Raw(func(current any) error {
			if s.conn == nil {
				s.conn = current.(driver.Conn)
			}
			if s.conn != current {
				// The new one may lead to another server, which only a new session checks.
				return fault.Transient("the connection to %s was lost", s.DSN)
			}
			return work(ctx, s.conn)
		})
	})
}

func (s *Session) borrowPages() *[2]Page {
	if len(s.sparePages) == 0 {
		return new([2]Page)
	}
	pages := s.sparePages[len(s.sparePages)-1]
	s.sparePages = s.sparePages[:len(s.sparePages)-1]
	return pages
}

func (s *Session) returnPages(pages *[2]Page) {
	pages[0].shrink()
	pages[1].shrink()
	s.sparePages = append(s.sparePages, pages)
}

// readPrepared is engine.read for a database/sql driver; add spells one row into the page.
func (t *Table) readPrepared(ctx context.Context, prepared driver.Stmt, args []any, wantsMore func() bool, add func([]driver.Value) error) error {
	named := make([]driver.NamedValue, len(args))
	for i, arg := range args {
		named[i] = driver.NamedValue{Ordinal: i + 1, Value: arg}
	}
	rows, err := prepared.(driver.StmtQueryContext).QueryContext(ctx, named)
	if err != nil {
		return err
	}
	values := make([]driver.Value, len(t.selected))
	for err == nil && wantsMore() {
		if err = rows.Next(values); err == nil {
			err = add(values)
			t.session.rowsRead.Add(1)
		}
	}
	if closeErr := rows.Close(); err == nil || errors.Is(err, io.EOF) {
		return closeErr
	}
	return err
}
