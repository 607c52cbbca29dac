package sqldb

import (
	"context"
	"crypto/tls"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"cdc/internal/fault"
)

const (
	tlsHint       = "check the DSN's TLS settings: sslmode and sslrootcert for PostgreSQL, tls for MySQL"
	privilegeHint = "have the database's owner GRANT this user the privilege"
	databaseHint  = "check the database's name in the DSN"
)

// Classify turns a driver's error into a fault: transient where another attempt may succeed, Usage where the set-up is wrong.
// The driver's error stays in the chain. nil, a fault, a cancellation and an error of no known kind come back as they are.
func Classify(err error) error {
	if _, known := errors.AsType[*fault.Error](err); known || err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	if server, ok := errors.AsType[*pgconn.PgError](err); ok {
		return classifyPostgres(oneLine{err}, server)
	}
	if server, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return classifyMySQL(err, server)
	}
	if library, ok := errors.AsType[*sqlite.Error](err); ok {
		return classifySQLite(err, library)
	}
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	lost := connectionLost(err)
	switch text := err.Error(); {
	case unverified || errors.Is(err, mysql.ErrNoTLS) || strings.Contains(text, "x509: ") || strings.Contains(text, "remote error: tls"),
		!lost && strings.Contains(text, "server refused TLS"):
		return usage(oneLine{err}, tlsHint)
	case isAny(err, mysql.ErrCleartextPassword, mysql.ErrNativePassword, mysql.ErrOldPassword, mysql.ErrUnknownPlugin):
		return usage(err, "check how this user authenticates")
	case lost || connecting:
		return fault.Transient("%w", oneLine{err})
	}
	return err
}

func connectionLost(err error) bool {
	_, network := errors.AsType[*net.OpError](err)
	_, lookup := errors.AsType[*net.DNSError](err)
	return network || lookup || pgconn.Timeout(err) || pgconn.SafeToRetry(err) ||
		isAny(err, io.EOF, io.ErrUnexpectedEOF, net.ErrClosed, context.DeadlineExceeded, driver.ErrBadConn, sql.ErrConnDone, mysql.ErrInvalidConn, pgconn.ErrConnClosed)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func classifyPostgres(err error, server *pgconn.PgError) error {
	switch code, class := server.Code, server.Code[:min(2, len(server.Code))]; {
	case strings.Contains(server.Message, "unsupported startup parameter"):
		return usage(err, "connect to the server itself: a pooler cannot keep the session's settings")
	case class == "08", class == "40", class == "53", class == "57" && code != "57P04", code == "55P03", code == "55006", code == "25P03":
		return fault.Transient("%w", err)
	case code == "28P01":
		return usage(err, "check the user's name, and "+Postgres.PasswordHint())
	case class == "28":
		return usage(err, "check the user's name and sslmode in the DSN, and the server's pg_hba.conf")
	case code == "3D000", code == "57P04":
		return usage(err, databaseHint)
	case code == "42501":
		return usage(err, privilegeHint)
	case server.Severity == "FATAL" && (code == "42704" || code == "22023"):
		return usage(err, "check the DSN's parameters")
	}
	return err
}

func classifyMySQL(err error, server *mysql.MySQLError) error {
	switch server.Number {
	case 1040, 1203, 1226, // too many connections
		1053, 1152, 1158, 1159, 1160, 1161, 1317, 1927, 4031, // shut down, killed or cut off
		1205, 1213, 1412, 1615, // a lock, a deadlock, or a table that was being altered
		1047, 1969, 3024: // a node that is not ready, or a statement's time limit
		return fault.Transient("%w", err)
	case 1045, 1698, 1130, 1820, 1862, 3118, 4151:
		return usage(err, "check the user's name and host, and "+MySQL.PasswordHint())
	case 1046, 1049:
		return usage(err, databaseHint)
	case 1044, 1142, 1143, 1227:
		return usage(err, privilegeHint)
	case 3159:
		return usage(err, tlsHint)
	case 1193, 1231, 1232:
		return usage(err, "check the DSN's parameters")
	}
	return err
}

func classifySQLite(err error, library *sqlite.Error) error {
	if code := library.Code(); code == sqlite3.SQLITE_READONLY_ROLLBACK || code == sqlite3.SQLITE_READONLY_RECOVERY {
		return fault.Transient("a writer crashed, and only the next one can recover the file: %w", err)
	}
	switch library.Code() & 0xff {
	case sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL:
		return fault.Transient("%w", err)
	case sqlite3.SQLITE_NOTADB:
		return usage(err, "check the path in the DSN")
	case sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM, sqlite3.SQLITE_READONLY:
		return usage(err, "check the permissions of the file and its directory; in WAL mode even a reader needs to create files beside it")
	}
	return err
}

func usage(err error, hint string) error {
	return fault.New(fault.Usage, "%w", err).Hint("%s", hint)
}

// oneLine folds pgx's report on each address that it tried, often the same one with and without TLS.
type oneLine struct{ error }

func (o oneLine) Unwrap() error { return o.error }

func (o oneLine) Error() string {
	lines := slices.Compact(strings.Split(o.error.Error(), "\n\t"))
	return strings.Replace(strings.Join(lines, "; "), ":; ", ": ", 1)
}

// FromServer reports whether err is the database's own answer, as against a failure to reach it.
func FromServer(err error) bool {
	_, fromPostgres := errors.AsType[*pgconn.PgError](err)
	_, fromMySQL := errors.AsType[*mysql.MySQLError](err)
	_, fromSQLite := errors.AsType[*sqlite.Error](err)
	return fromPostgres || fromMySQL || fromSQLite
}
