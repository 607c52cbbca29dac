// Package sqldb holds what every user of a SQL database needs: DSNs, sessions with pinned settings,
// quoting, drivers' errors as faults, the catalog, and the reading of names as people type them.
//
// What differs between PostgreSQL, MySQL and SQLite is behind [engine], in the files named after each.
// No error or text that the package returns holds a password.
package sqldb

import (
	"context"
	"database/sql"
	"strings"

	"cdc/codec"
	"cdc/internal/fault"
)

// Driver is a kind of database.
type Driver string

// The drivers.
const (
	Postgres Driver = "pgx"
	MySQL    Driver = "mysql"
	SQLite   Driver = "sqlite"
)

// engine is what one kind of database does in its own way.
type engine interface {
	syntax() syntax
	literal(text string) string
	placeholder(n int) string

	parse(text string) (DSN, error)
	// open returns a pool that has connected once, so that a wrong DSN fails here and not at the first query.
	open(ctx context.Context, dsn DSN, writable bool) (*sql.DB, error)
	identify(ctx context.Context, db *DB) (codec.Source, error)
	// describe reads one table, or all if name is empty.
	describe(ctx context.Context, db *DB, schema, name string) ([]*Table, error)
	// classify returns nil for an error that is not the database's own answer.
	classify(err error) error
}

// syntax is the part of an engine that is plain data.
type syntax struct {
	title        string // for people
	sourceType   string
	quoteMark    string
	example      string // of a DSN, for hints
	passwordHint string
	timesAreText bool // it has no type for times
}

var engines = map[Driver]engine{Postgres: postgresEngine{}, MySQL: mysqlEngine{}, SQLite: sqliteEngine{}}

var driverNames = map[string]Driver{
	"pgx": Postgres, "postgres": Postgres, "postgresql": Postgres,
	"mysql": MySQL, "mariadb": MySQL,
	"sqlite": SQLite, "sqlite3": SQLite,
}

// ParseDriver reads a driver's name or alias. A source type, as events carry it, is such an alias.
func ParseDriver(name string) (Driver, error) {
	if driver, ok := driverNames[strings.ToLower(strings.TrimSpace(name))]; ok {
		return driver, nil
	}
	return "", fault.New(fault.Usage, "unknown driver %q", name).Hint("use --driver pgx, --driver mysql or --driver sqlite")
}

// SourceType is the name that events carry.
func (d Driver) SourceType() string {
	if known, ok := engines[d]; ok {
		return known.syntax().sourceType
	}
	return string(d)
}

// Title is the name that people know.
func (d Driver) Title() string { return engines[d].syntax().title }

// PasswordHint says where a password belongs when the DSN has none.
func (d Driver) PasswordHint() string { return engines[d].syntax().passwordHint }

// Quote writes a name for use in SQL. Several parts are joined by dots, and empty ones are left out.
func (d Driver) Quote(parts ...string) string {
	mark := engines[d].syntax().quoteMark
	var quoted []string
	for _, part := range parts {
		if part != "" {
			quoted = append(quoted, enclose(part, mark))
		}
	}
	return strings.Join(quoted, ".")
}

// Literal writes text as a string in SQL that means the same whatever the session makes of backslashes.
func (d Driver) Literal(text string) string { return engines[d].literal(text) }

// Placeholder stands for a statement's nth argument, counted from 1.
func (d Driver) Placeholder(n int) string { return engines[d].placeholder(n) }

func enclose(text, mark string) string {
	return mark + strings.ReplaceAll(text, mark, mark+mark) + mark
}
