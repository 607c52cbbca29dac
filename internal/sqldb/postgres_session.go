package sqldb

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"cdc/internal/fault"
)

// pinnedSettings make values read the same on every server, and keep a role's time-outs from ending a long read.
//
// They are sent twice. As start-up parameters they make a pooler refuse us, which would otherwise run our queries in sessions
// that lack them. Some proxies, such as Neon's, drop start-up parameters without a word, so they are also SET.
var pinnedSettings = map[string]string{
	"client_encoding": "UTF8", "datestyle": "ISO, MDY", "intervalstyle": "postgres",
	"extra_float_digits": "3", "bytea_output": "hex", "standard_conforming_strings": "on",
	"array_nulls": "on", "xmloption": "content", "quote_all_identifiers": "off",
	"default_transaction_isolation": "read committed", "jit": "off",
	"statement_timeout": "0", "lock_timeout": "0", "idle_in_transaction_session_timeout": "0",
}

// sessionRole is what a connection is for.
type sessionRole int

const (
	adminSession   sessionRole = iota // replication, slots and publications
	readingSession                    // a source's rows
	writingSession                    // a destination
)

// PostgresConfig returns a new configuration with the pinned settings. Of several hosts it takes the primary,
// unless the DSN has target_session_attrs. It suits replication connections too.
// Its AfterConnect finishes the pinning, so keep it.
func (d DSN) PostgresConfig() (*pgx.ConnConfig, error) { return d.postgresConfig(adminSession) }

// ConnectPostgresOrStandby is ConnectPostgres for a reader, which any of a list of standbys serves.
func (d DSN) ConnectPostgresOrStandby(ctx context.Context) (*pgx.Conn, error) {
	config, err := d.PostgresConfig()
	if err != nil {
		return nil, err
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if d.listsOnlyStandbys(err) {
		config.ValidateConnect = nil
		conn, err = pgx.ConnectConfig(ctx, config)
	}
	return conn, Classify(err)
}

// listsOnlyStandbys reports whether a search for the primary failed although every host answered, as with a list of replicas.
// In a failover the old primary does not answer, so a reader then still waits for the new one.
func (d DSN) listsOnlyStandbys(err error) bool {
	return !d.choosesHost && errors.Is(err, pgconn.ErrStandbyConnection) && !connectionLost(err)
}

func (d DSN) postgresConfig(role sessionRole) (*pgx.ConnConfig, error) {
	if d.Driver != Postgres {
		return nil, fault.New(fault.Usage, "this needs PostgreSQL, but %s is a %s DSN", d, d.Driver).Hint("write it as %s", Postgres.example())
	}
	config, err := parseLibpq(d.text)
	if err != nil {
		if parseErr, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
			parseErr.ConnString = d.redacted
		}
		return nil, fault.New(fault.Usage, "%v", err).Hint("write it as %s", Postgres.example())
	}
	// A DSN that was made for an application may choose another protocol, in which pgx spells arguments differently.
	config.DefaultQueryExecMode, config.StatementCacheCapacity, config.DescriptionCacheCapacity = pgx.QueryExecModeCacheStatement, 512, 512
	delete(config.RuntimeParams, "timezone") // see pinSession
	maps.Copy(config.RuntimeParams, pinnedSettings)
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "cdc"
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	config.DialFunc = dialer(config.ConnectTimeout).DialContext
	if config.ValidateConnect == nil && d.listsHosts(config) {
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
		if role == writingSession {
			config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
		}
	}
	config.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error { return pinSession(ctx, conn, role) }
	return config, nil
}

func (d DSN) listsHosts(config *pgx.ConnConfig) bool {
	return d.listsAddresses || slices.ContainsFunc(config.Fallbacks, func(other *pgconn.FallbackConfig) bool {
		return other.Host != config.Host || other.Port != config.Port
	})
}

// pinSession sets the pinned settings, and those that cannot be start-up parameters:
//   - the zone and lc_monetary, which would hide the database's own;
//   - read-only mode, which would make target_session_attrs=read-write pass over every host;
//   - those that only some servers have.
func pinSession(ctx context.Context, conn *pgconn.PgConn, role sessionRole) error {
	settings := maps.Clone(pinnedSettings)
	settings["timezone"], settings["lc_monetary"] = "UTC", "C"
	if role == readingSession {
		settings["default_transaction_read_only"] = "on"
	}
	var major int
	_, _ = fmt.Sscanf(conn.ParameterStatus("server_version"), "%d", &major) // an unreadable version counts as old
	if major >= 14 {
		settings["idle_session_timeout"] = "0"
	}
	if major >= 17 {
		settings["transaction_timeout"] = "0"
	}
	// Such a database holds any bytes, and would fail a UTF-8 client on the same row for ever.
	if conn.ParameterStatus("server_encoding") == "SQL_ASCII" {
		settings["client_encoding"] = "SQL_ASCII"
	}
	statements := []string{moneyScaleQuery}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		statements = append(statements, "SET "+name+" = '"+settings[name]+"'")
	}

	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	results, err := conn.Exec(ctx, strings.Join(statements, ";")).ReadAll()
	if err != nil {
		return err
	}
	scale, err := strconv.Atoi(string(results[0].Rows[0][0]))
	conn.CustomData()[moneyScaleKey] = MoneyScale(scale)
	return err
}
