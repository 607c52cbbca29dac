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
	at     *place   // on MariaDB
	sees   Position // on MySQL, all of these
	maySee Position // none but these
}

// SurelySees reports whether the view shows a transaction that a reader has met on its way to it.
func (v View) SurelySees(g GTID) bool { return v.at != nil || v.sees.Has(g) }

// Reached reports whether the reader has passed every transaction that the view may show.
// A caller that asks after each event stops, on MariaDB, before the first that it does not.
func (r *Reader) Reached(v View) bool {
	return r.Mark.Position.Contains(v.maySee) || v.at != nil && !v.at.reaches(r.place)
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
		if view.at = &at; err == nil {
			view.maySee, err = s.Position(ctx)
		}
		return view, err
	}
	if view.sees, err = s.Position(ctx); err != nil {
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
		view.maySee, err = ParsePosition(executed.String() + "," + ownerSuffix.ReplaceAllString(owned, ""))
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
	position, err := s.Position(ctx)
	if err != nil || !s.MariaDB {
		return position, err
	}
	at, err := s.placeAfter(ctx, position)
	if err == nil {
		err = s.awaitVisible(ctx, position, at)
	}
	return position, err
}

// placeAfter has MariaDB send what follows a position: a transaction, or at the end of the log a heartbeat.
// BINLOG_GTID_POS would lead the other way, but fails on a file with an event longer than max_allowed_packet.
func (s *Server) placeAfter(ctx context.Context, position Position) (place, error) {
	log, err := s.dump(ctx, &position, time.Millisecond)
	if err != nil {
		return place{}, err
	}
	defer log.close()
	for {
		e, err := log.next()
		if err != nil {
			return place{}, s.explainRefusal(err)
		}
		if e.kind() == heartbeatEvent || e.kind() == mariaDBGTIDEvent {
			return place{log.file, uint64(e.end())}, nil
		}
	}
}

// AwaitVisible returns when a SELECT can see every transaction that the reader has passed.
func (r *Reader) AwaitVisible(ctx context.Context) error {
	return r.server.awaitVisible(ctx, r.Mark.Position, r.ended)
}

func (s *Server) awaitVisible(ctx context.Context, position Position, at place) error {
	const patience = time.Minute // a primary that waits for its replica holds commits back
	for start, pause := time.Now(), 200*time.Microsecond; time.Since(start) < patience; pause = min(2*pause, 100*time.Millisecond) {
		if visible, err := s.isVisible(ctx, position, at); visible || err != nil {
			return err
		}
		time.Sleep(pause)
	}
	return fault.Transient("after %s, the server's tables still do not show position %s of its log", patience, position)
}

func (s *Server) isVisible(ctx context.Context, position Position, at place) (bool, error) {
	if s.MariaDB {
		visible, err := s.visiblePlace(ctx)
		return visible.reaches(at), err
	}
	executed, err := s.Position(ctx)
	return executed.Contains(position), err
}
