package pg

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// AnswerLimit is how long a server may take over a short query before the connection counts as lost.
const AnswerLimit = 20 * time.Second

// Session is an ordinary connection, and the way to open wires to the very same server.
type Session struct {
	*pgx.Conn
	config  *pgx.ConnConfig
	address string
}

// Connect opens a session. Of several hosts it takes the primary.
func Connect(ctx context.Context, dsn sqldb.DSN) (*Session, error) {
	config, err := dsn.PostgresConfig()
	if err != nil {
		return nil, err
	}
	// A server notices that cdc is gone even while it waits for a lock or decodes, and drops its temporary slot.
	pin := config.AfterConnect
	config.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		_ = conn.Exec(ctx, "SET client_connection_check_interval = '500ms'").Close() // not every platform has it
		return pin(ctx, conn)
	}
	s := &Session{config: config.Copy()}
	s.config.ValidateConnect = nil // a wire goes to the address that this session took

	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := s.config.DialFunc(ctx, network, address)
		if s.Conn == nil {
			s.address = address
		}
		return conn, err
	}
	if s.Conn, err = pgx.ConnectConfig(ctx, config); err != nil {
		return nil, classify(ctx, err)
	}
	return s, nil
}

// End closes the session.
func (s *Session) End() { hangUp(s.PgConn()) }

func hangUp(conn *pgconn.PgConn) {
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	_ = conn.Close(ctx) // the socket is closed even if the goodbye fails
}

// Ask runs short queries, and takes a server that does not answer them for lost.
func Ask(ctx context.Context, queries func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, AnswerLimit)
	defer cancel()
	err := queries(limited)
	if err != nil && ctx.Err() == nil && limited.Err() != nil {
		return fault.Transient("the server has not answered for %s", AnswerLimit)
	}
	return classify(ctx, err)
}

func classify(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return sqldb.Classify(err)
}

// The SQLSTATEs that replication cares about.
const (
	UndefinedObject       = "42704"
	ObjectInUse           = "55006"
	LockNotAvailable      = "55P03"
	InsufficientPrivilege = "42501"
	UndefinedTable        = "42P01"
	UndefinedSchema       = "3F000"
	DuplicateObject       = "42710"
	InvalidParameter      = "22023"
	Deadlock              = "40P01"
	NotReady              = "55000"
)

// Code returns the SQLSTATE of a server's error, else "".
func Code(err error) string {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return failure.Code
	}
	return ""
}
