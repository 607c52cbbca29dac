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

	"cdc/internal/fault"
)

const (
	tlsHint       = "check the DSN's TLS settings: sslmode and sslrootcert for PostgreSQL, ssl-mode and ssl-ca for MySQL"
	privilegeHint = "have the database's owner GRANT this user the privilege"
	databaseHint  = "check the database's name in the DSN"
)

// Classify turns a driver's error into a fault: transient where another attempt may succeed, Usage where the set-up is wrong.
// The driver's error stays in the chain. nil, a fault, a cancellation and an error of no known kind come back as they are.
func Classify(err error) error {
	if _, known := errors.AsType[*fault.Error](err); known || err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	if awaitsPrimary(err) {
		return fault.Transient("%w", oneLine{err})
	}
	if answer := classifyAnswer(err); answer != nil {
		return answer
	}
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	lost := connectionLost(err)
	switch text := err.Error(); {
	case unverified || errors.Is(err, mysql.ErrNoTLS) || strings.Contains(text, "x509: ") || strings.Contains(text, "remote error: tls"),
		strings.Contains(text, "tls: server selected unsupported"),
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
	unwritten := strings.HasSuffix(err.Error(), "bad connection") // MySQL's driver lets this error out at times, and does not export it
	return network || lookup || unwritten || pgconn.Timeout(err) || pgconn.SafeToRetry(err) ||
		isAny(err, io.EOF, io.ErrUnexpectedEOF, net.ErrClosed, context.DeadlineExceeded, driver.ErrBadConn, sql.ErrConnDone, mysql.ErrInvalidConn, pgconn.ErrConnClosed)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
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
func FromServer(err error) bool { return classifyAnswer(err) != nil }

// classifyAnswer returns nil unless err is some database's own answer.
func classifyAnswer(err error) error {
	for _, engine := range engines {
		if classified := engine.classify(err); classified != nil {
			return classified
		}
	}
	return nil
}
