package sqldb

import (
	"cmp"
	"context"
	"crypto/tls"
	"database/sql"
	"encoding/hex"
	"errors"
	"net"
	"os"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"cdc/codec"
	"cdc/internal/fault"
)

type mysqlEngine struct{}

func (mysqlEngine) syntax() syntax {
	return syntax{title: "MySQL", sourceType: "mysql", quoteMark: "`", example: "--dsn 'reader@tcp(host:3306)/shop'", passwordHint: "put the password in MYSQL_PWD"}
}

func (mysqlEngine) literal(text string) string {
	if strings.ContainsAny(text, "\\\x00") {
		return "_utf8mb4 X'" + hex.EncodeToString([]byte(text)) + "'"
	}
	return enclose(text, "'")
}

func (mysqlEngine) placeholder(int) string { return "?" }

func (mysqlEngine) open(ctx context.Context, dsn DSN, writable bool) (*sql.DB, error) {
	config, err := dsn.mysqlConfig()
	if err != nil {
		return nil, err
	}
	if err := pinMySQL(config, writable); err != nil {
		return nil, err
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return connected(ctx, sql.OpenDB(connector), "SELECT 1")
}

// mysqlConfig says how to reach the server and log in.
func (d DSN) mysqlConfig() (*mysql.Config, error) {
	config, err := mysql.ParseDSN(d.text)
	if err != nil {
		return nil, malformed(MySQL, "the driver refuses it")
	}
	config.Passwd = cmp.Or(config.Passwd, os.Getenv("MYSQL_PWD"))
	config.Timeout = cmp.Or(config.Timeout, connectTimeout)
	config.DialFunc = dialer(config.Timeout).DialContext
	config.Logger = &mysql.NopLogger{}
	return config, secureMySQL(config)
}

// pinMySQL overrides whatever in a DSN changes how values are read or written, since people reuse their application's.
// The session has UTF-8, UTC, dates as text, and no transaction left open.
func pinMySQL(config *mysql.Config, writable bool) error {
	config.ParseTime, config.Loc = false, time.UTC
	config.InterpolateParams, config.ColumnsWithAlias, config.AllowAllFiles = false, false, false
	config.MultiStatements, config.ClientFoundRows = writable, writable
	// A source's modes would pad CHAR and refuse zero dates. A destination refuses what does not fit, and keeps a key of 0.
	mode := "''"
	if writable {
		mode = "'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION'"
	}
	// The driver sends all variables in one SET, and these last, so they win over any spelling of the same name.
	return config.Apply(
		mysql.TinyInt1IsBool(false), mysql.TimeTruncate(0), mysql.Charset("utf8mb4", ""),
		mysql.AddParam("character_set_client", "utf8mb4"), mysql.AddParam("character_set_connection", "utf8mb4"), mysql.AddParam("character_set_results", "utf8mb4"),
		mysql.AddParam("time_zone", "'+00:00'"), mysql.AddParam("sql_mode", mode), mysql.AddParam("autocommit", "1"),
		mysql.AddParam("sql_select_limit", "18446744073709551615"), mysql.AddParam("wait_timeout", "2147483"),
		mysql.AddParam("sql_auto_is_null", "0"), mysql.AddParam("sql_safe_updates", "0"), mysql.AddParam("sql_big_selects", "1"),
	)
}

// MySQLEndpoint is what another client library needs to reach a server as a DB does. It holds the password: never print it.
type MySQLEndpoint struct {
	Network, Address string // tcp and host:port, or unix and a path
	User, Password   string
	Database         string
	TLS              *tls.Config // nil if the connection is plain
	Dial             func(ctx context.Context, network, address string) (net.Conn, error)
}

// MySQLEndpoint describes the way to this MySQL server. Where TLS is only preferred, it asks the server whether that is in use,
// and so needs a free connection of the pool.
func (db *DB) MySQLEndpoint(ctx context.Context) (MySQLEndpoint, error) {
	config, err := db.dsn.mysqlConfig()
	if err != nil {
		return MySQLEndpoint{}, err
	}
	if config.TLS != nil && config.AllowFallbackToPlaintext {
		var name, cipher string
		if err := db.reads.QueryRowContext(ctx, "SHOW SESSION STATUS LIKE 'Ssl_cipher'").Scan(&name, &cipher); err != nil {
			return MySQLEndpoint{}, Classify(err)
		}
		if cipher == "" {
			config.TLS = nil
		}
	}
	return MySQLEndpoint{
		Network: config.Net, Address: config.Addr, User: config.User, Password: config.Passwd,
		Database: config.DBName, TLS: config.TLS, Dial: config.DialFunc,
	}, nil
}

func (mysqlEngine) identify(ctx context.Context, db *DB) (source codec.Source, err error) {
	// Only MySQL has a UUID, and MariaDB skips a comment for versions from 5.7 on.
	const query = "SELECT COALESCE(/*!50700 @@server_uuid, */ CONCAT(@@hostname, ':', @@port)), COALESCE(DATABASE(), '')"
	err = db.reads.QueryRowContext(ctx, query).Scan(&source.ID, &source.Database)
	return source, err
}

func (mysqlEngine) classify(err error) error {
	server, answered := errors.AsType[*mysql.MySQLError](err)
	if !answered {
		return nil
	}
	switch server.Number {
	case 1040, 1203, 1226, // too many connections
		1053, 1152, 1158, 1159, 1160, 1161, 1317, 1927, 4031, // shut down, killed or cut off
		1205, 1213, 1412, 1615, // a lock, a deadlock, or a table that was being altered
		1047, 1969, 3024, // a node that is not ready, or a statement's time limit
		1792, 1836: // read-only, as a primary is while it hands over
		return fault.Transient("%w", err)
	case 1290: // some option forbids the statement, and the message names it
		if strings.Contains(strings.ReplaceAll(server.Message, "_", "-"), "read-only") {
			return fault.Transient("%w", err)
		}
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
