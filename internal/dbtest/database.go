package dbtest

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"
	"testing"

	_ "github.com/go-sql-driver/mysql" // the driver "mysql"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // the driver "sqlite"
)

// Null stands for SQL's NULL among values read as text.
const Null = `\N`

const idleConnections = 4

// Database is one database, with a pool of its superuser's connections.
type Database struct {
	Engine Engine
	// Name is the database's name, or a SQLite file's path.
	Name string
	// Addr is the server's host:port, and empty for SQLite.
	Addr string
	// SQL serves what the helpers here do not, such as parameters.
	SQL *sql.DB

	superuser string
}

// OpenSQLite creates or opens a SQLite file.
func OpenSQLite(path string) (*Database, error) {
	db := &Database{Engine: SQLite, Name: path}
	if err := db.connect(); err != nil {
		return nil, err
	}
	return db, db.SQL.Ping()
}

func (d *Database) connect() (err error) {
	dsn := d.DSN()
	switch d.Engine {
	case SQLite:
		dsn += "?_pragma=busy_timeout(60000)&_pragma=synchronous(off)&_txlock=immediate"
	case MariaDB, MySQL:
		dsn += "?multiStatements=true"
	case PostgreSQL:
		dsn += "?sslmode=disable"
	}
	if d.SQL, err = sql.Open(d.Engine.Driver(), dsn); err != nil {
		return err
	}
	d.SQL.SetMaxIdleConns(idleConnections)
	return nil
}

func (d *Database) dropIdleConnections() {
	d.SQL.SetMaxIdleConns(0)
	d.SQL.SetMaxIdleConns(idleConnections)
}

// Close closes the pool and leaves the database in place.
func (d *Database) Close() { _ = d.SQL.Close() }

// DSN is the superuser's DSN. It has no query string, so a caller may append one.
func (d *Database) DSN() string { return d.DSNFor(d.superuser, "") }

// DSNFor is the DSN of a role. The password may be empty.
func (d *Database) DSNFor(role, password string) string {
	switch d.Engine {
	case SQLite:
		return "file:" + (&url.URL{Path: d.Name}).EscapedPath()
	case PostgreSQL:
		account := url.User(role)
		if password != "" {
			account = url.UserPassword(role, password)
		}
		return (&url.URL{Scheme: "postgres", User: account, Host: d.Addr, Path: d.Name}).String()
	default:
		if password != "" {
			role += ":" + password
		}
		return fmt.Sprintf("%s@tcp(%s)/%s", role, d.Addr, d.Name)
	}
}

// Via returns a copy whose DSNs lead through the proxy. Its own queries still go direct.
func (d *Database) Via(proxy *Proxy) *Database {
	via := *d
	via.Addr = proxy.Addr()
	return &via
}

// CreateReader makes a role without a password that has SELECT alone, on present and future tables, and returns its DSN.
func (d *Database) CreateReader() (dsn string, err error) {
	role := uniqueName("reader")
	switch d.Engine {
	case PostgreSQL:
		err = d.Run("CREATE ROLE "+role+" LOGIN",
			"GRANT SELECT ON ALL TABLES IN SCHEMA public TO "+role,
			"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO "+role,
			"ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO "+role)
	case MariaDB, MySQL:
		err = d.Run("CREATE USER "+role, "GRANT SELECT ON "+d.Name+".* TO "+role)
	case SQLite:
	}
	return d.DSNFor(role, ""), err
}

// Run executes statements in order on one connection, each in a round trip of its own.
// PostgreSQL runs a string that holds several statements as one transaction.
func (d *Database) Run(statements ...string) error {
	conn, err := d.SQL.Conn(context.Background())
	if err != nil {
		return err
	}
	defer conn.Close()
	return execAll(conn, statements)
}

func execAll(conn *sql.Conn, statements []string) error {
	for _, statement := range statements {
		if _, err := conn.ExecContext(context.Background(), statement); err != nil {
			return fmt.Errorf("%.300s: %w", statement, err)
		}
	}
	return nil
}

// Query returns rows as the server's text, with [Null] for NULL.
func (d *Database) Query(query string) (rows [][]string, err error) {
	conn, err := d.SQL.Conn(context.Background())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if d.Engine == PostgreSQL {
		rows, err = queryPostgres(conn, query)
	} else {
		rows, err = queryText(conn, query)
	}
	if err != nil {
		return nil, fmt.Errorf("%.300s: %w", query, err)
	}
	return rows, nil
}

// queryPostgres goes beneath database/sql, which would parse times and booleans.
func queryPostgres(conn *sql.Conn, query string) (rows [][]string, err error) {
	err = conn.Raw(func(driverConn any) error {
		result := driverConn.(*stdlib.Conn).Conn().PgConn().ExecParams(context.Background(), query, nil, nil, nil, nil)
		for result.NextRow() {
			row := make([]string, len(result.Values()))
			for i, value := range result.Values() {
				row[i] = string(value)
				if value == nil {
					row[i] = Null
				}
			}
			rows = append(rows, row)
		}
		_, err := result.Close()
		return err
	})
	return rows, err
}

func queryText(conn *sql.Conn, query string) (rows [][]string, err error) {
	result, err := conn.QueryContext(context.Background(), query)
	if err != nil {
		return nil, err
	}
	defer result.Close()
	columns, err := result.Columns()
	if err != nil {
		return nil, err
	}
	values := make([]sql.NullString, len(columns))
	targets := make([]any, len(columns))
	for i := range values {
		targets[i] = &values[i]
	}
	for result.Next() {
		if err := result.Scan(targets...); err != nil {
			return nil, err
		}
		row := make([]string, len(values))
		for i, value := range values {
			row[i] = value.String
			if !value.Valid {
				row[i] = Null
			}
		}
		rows = append(rows, row)
	}
	return rows, result.Err()
}

// QueryValue returns the first column of a query's only row.
func (d *Database) QueryValue(query string) (string, error) {
	rows, err := d.Query(query)
	if err != nil {
		return "", err
	}
	if len(rows) != 1 {
		return "", fmt.Errorf("%.300s: %d rows, want one", query, len(rows))
	}
	return rows[0][0], nil
}

// Exec is Run for a test.
func (d *Database) Exec(t testing.TB, statements ...string) {
	t.Helper()
	Must(t, d.Run(statements...))
}

// Rows is Query for a test.
func (d *Database) Rows(t testing.TB, query string) [][]string {
	t.Helper()
	rows, err := d.Query(query)
	Must(t, err)
	return rows
}

// Value is QueryValue for a test.
func (d *Database) Value(t testing.TB, query string) string {
	t.Helper()
	value, err := d.QueryValue(query)
	Must(t, err)
	return value
}

// Reader is CreateReader for a test.
func (d *Database) Reader(t testing.TB) (dsn string) {
	t.Helper()
	dsn, err := d.CreateReader()
	Must(t, err)
	return dsn
}

// Session returns a function that runs statements on a connection of its own,
// so that a transaction can stay open between calls.
func (d *Database) Session(t testing.TB) func(statements ...string) {
	t.Helper()
	conn, err := d.SQL.Conn(context.Background())
	Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return func(statements ...string) {
		t.Helper()
		Must(t, execAll(conn, statements))
	}
}
