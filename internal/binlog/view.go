package binlog

import (
	"context"
	"database/sql"
	"regexp"
	"strconv"
	"strings"
	"time"

	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// View is a transaction that sees the tables as they were at one moment.
//
// A transaction is in the log, and sent to readers, a moment before a SELECT can see it. MariaDB says exactly where in
// its log a view stands. MySQL does so only under a global lock, so there a view is known to lie between two positions.
type View struct {
	Sees   Position // all of these
	MaySee Position // none but these
}

// Session is the one connection on which a view is opened.
type Session interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// OpenView begins a transaction on the session, which the caller ends.
func (s *Server) OpenView(ctx context.Context, session Session) (view View, err error) {
	if s.MariaDB {
		at, err := openSnapshot(ctx, session)
		if err == nil {
			view.Sees, err = s.positionAt(ctx, at)
		}
		view.MaySee = view.Sees
		return view, err
	}
	if view.Sees, err = s.Position(ctx); err != nil {
		return view, err
	}
	if err := beginSnapshot(ctx, session); err != nil {
		return view, err
	}
	// A transaction owns its GTID from before it can be seen until it counts as executed. So the order of these two matters.
	var owned string
	if err := s.db.QueryRowContext(ctx, "SELECT @@global.gtid_owned").Scan(&owned); err != nil {
		return view, sqldb.Classify(err)
	}
	executed, err := s.Position(ctx)
	if err == nil {
		view.MaySee, err = ParsePosition(executed.String() + "," + ownerSuffix.ReplaceAllString(owned, ""))
	}
	return view, err
}

var ownerSuffix = regexp.MustCompile(`#\d+`)

func beginSnapshot(ctx context.Context, session Session) error {
	for _, statement := range []string{"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"} {
		if _, err := session.ExecContext(ctx, statement); err != nil {
			return sqldb.Classify(err)
		}
	}
	return nil
}

// openSnapshot is for MariaDB.
func openSnapshot(ctx context.Context, session Session) (at place, err error) {
	if err := beginSnapshot(ctx, session); err != nil {
		return at, err
	}
	rows, err := session.QueryContext(ctx, `SHOW SESSION STATUS LIKE 'binlog\_snapshot\_%'`)
	if err != nil {
		return at, sqldb.Classify(err)
	}
	defer func() { _ = rows.Close() }()
	for name, value := "", ""; err == nil && rows.Next(); {
		err = rows.Scan(&name, &value)
		switch strings.ToLower(name) {
		case "binlog_snapshot_file":
			at.file = value
		case "binlog_snapshot_position":
			at.offset, err = strconv.ParseUint(value, 10, 64)
		}
	}
	if err == nil {
		err = rows.Err()
	}
	return at, sqldb.Classify(err)
}

// positionAt has MariaDB read the file up to that place, so it is not for every page of a copy.
func (s *Server) positionAt(ctx context.Context, at place) (Position, error) {
	var text sql.NullString
	if err := s.db.QueryRowContext(ctx, "SELECT BINLOG_GTID_POS(?, ?)", at.file, at.offset).Scan(&text); err != nil {
		return Position{}, sqldb.Classify(err)
	}
	if !text.Valid {
		return Position{}, fault.Transient("the server has no GTID position for offset %d of %s", at.offset, at.file)
	}
	return ParsePosition(text.String)
}

// visiblePlace is for MariaDB.
func (s *Server) visiblePlace(ctx context.Context) (place, error) {
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return place{}, sqldb.Classify(err)
	}
	defer func() { _ = conn.Close() }()
	at, err := openSnapshot(ctx, conn)
	if err == nil {
		_, err = conn.ExecContext(ctx, "COMMIT")
	}
	return at, sqldb.Classify(err)
}

// Visible returns a recent position whose transactions a SELECT can all see.
func (s *Server) Visible(ctx context.Context) (Position, error) {
	if !s.MariaDB {
		return s.Position(ctx)
	}
	at, err := s.visiblePlace(ctx)
	if err != nil {
		return Position{}, err
	}
	return s.positionAt(ctx, at)
}

// AwaitVisible returns when a SELECT can see every transaction that the reader has passed.
func (r *Reader) AwaitVisible(ctx context.Context) error {
	const patience = time.Minute // a primary that waits for its replica holds commits back
	for start, pause := time.Now(), 200*time.Microsecond; time.Since(start) < patience; pause = min(2*pause, 100*time.Millisecond) {
		if visible, err := r.isVisible(ctx); visible || err != nil {
			return err
		}
		time.Sleep(pause)
	}
	return fault.Transient("after %s, the server's tables still do not show transaction %s of its log", patience, r.Mark.Last.GTID)
}

func (r *Reader) isVisible(ctx context.Context) (bool, error) {
	if r.server.MariaDB {
		at, err := r.server.visiblePlace(ctx)
		return at.reaches(r.ended), err
	}
	executed, err := r.server.Position(ctx)
	return executed.Contains(r.Mark.Position), err
}
