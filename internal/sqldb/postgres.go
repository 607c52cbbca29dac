package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"cdc/codec"
	"cdc/internal/fault"
)

// ErrPluginRefused is in the chain of the fault for a decoding plugin that the server does not allow.
var ErrPluginRefused = errors.New("output_plugin_libraries lacks the plugin")

type postgresEngine struct{}

func (postgresEngine) syntax() syntax {
	return syntax{
		title: "PostgreSQL", sourceType: "postgresql", quoteMark: `"`, example: "--dsn postgres://reader@host:5432/shop",
		passwordHint: "put the password in PGPASSWORD or ~/.pgpass",
	}
}

func (postgresEngine) literal(text string) string {
	if strings.Contains(text, `\`) {
		return "E" + strings.ReplaceAll(enclose(text, "'"), `\`, `\\`)
	}
	return enclose(text, "'")
}

func (postgresEngine) placeholder(n int) string { return "$" + strconv.Itoa(n) }

func (postgresEngine) open(ctx context.Context, dsn DSN, writable bool) (*sql.DB, error) {
	role := readingSession
	if writable {
		role = writingSession
	}
	config, err := dsn.postgresConfig(role)
	if err != nil {
		return nil, err
	}
	pool, err := connected(ctx, sql.OpenDB(stdlib.GetConnector(*config)), "SELECT 1")
	if !writable && dsn.listsOnlyStandbys(err) {
		config.ValidateConnect = nil
		return connected(ctx, sql.OpenDB(stdlib.GetConnector(*config)), "SELECT 1")
	}
	return pool, err
}

func (postgresEngine) identify(ctx context.Context, db *DB) (source codec.Source, err error) {
	err = db.reads.QueryRowContext(ctx, "SELECT system_identifier::text, current_database() FROM pg_catalog.pg_control_system()").Scan(&source.ID, &source.Database)
	return source, err
}

func (postgresEngine) classify(err error) error {
	server, answered := errors.AsType[*pgconn.PgError](err)
	if !answered {
		return nil
	}
	err = oneLine{err}
	switch code := server.Code; {
	case strings.Contains(server.Message, "unsupported startup parameter"):
		return usage(err, "connect to the server itself: a pooler cannot keep the session's settings")
	case passesWithTime(code):
		return fault.Transient("%w", err)
	case code == "28P01":
		return usage(err, "check the user's name, and "+Postgres.PasswordHint())
	case strings.HasPrefix(code, "28"):
		return usage(err, "check the user's name and sslmode in the DSN, and the server's pg_hba.conf")
	case code == "3D000", code == "57P04":
		return usage(err, databaseHint)
	case code == "42501" && strings.Contains(server.Message, "output plugin"):
		return fault.New(fault.Usage, "%w: %w", ErrPluginRefused, err).
			Hint("have a superuser add it to that list; for the usual one: ALTER SYSTEM SET output_plugin_libraries = pgoutput, test_decoding; SELECT pg_reload_conf();")
	case code == "42501":
		return usage(err, privilegeHint)
	case server.Severity == "FATAL" && (code == "42704" || code == "22023"):
		return usage(err, "check the DSN's parameters")
	}
	return err
}

// passesWithTime holds for the SQLSTATEs that another attempt, on a new connection, may get past.
func passesWithTime(code string) bool {
	switch code[:min(2, len(code))] {
	case "08", "40", "53": // the connection, a deadlock or conflict, the server's resources
		return true
	case "57": // a shutdown or a cancellation, but not a dropped database
		return code != "57P04"
	}
	return slices.Contains([]string{
		"55P03", "55006", "25P03", // a lock, an object in use, an idle transaction
		"25006", // read-only, as a primary is while it hands over
	}, code)
}

// awaitsPrimary reports whether one of the servers in a failed connection let us in, or would have, but is not the primary yet.
//
// pgx tries each host, and under sslmode=prefer each with TLS and then without. One of the two usually fails for good,
// because the server has no TLS or demands it. That refusal must not hide that the other attempt met a switchover.
func awaitsPrimary(err error) bool {
	failure, connecting := errors.AsType[*pgconn.ConnectError](err)
	if !connecting {
		return false
	}
	attempts, several := errors.Unwrap(failure).(interface{ Unwrap() []error })
	if !several {
		return false
	}
	waits := false
	for _, attempt := range attempts.Unwrap() {
		server, answered := errors.AsType[*pgconn.PgError](attempt)
		switch {
		case answered && (server.Code == "28P01" || server.Code == "3D000" || server.Code == "42501"):
			return false // the password, the database and its grants are the same on every member
		case answered && passesWithTime(server.Code), isAny(attempt, pgconn.ErrStandbyConnection, pgconn.ErrReadOnlyConnection):
			waits = true
		}
	}
	return waits
}
