// Package sqldb holds what every user of a SQL database needs: DSNs, sessions with pinned settings,
// quoting, drivers' errors as faults, and the catalog.
//
// No error or text that it returns holds a password.
package sqldb

import (
	"encoding/hex"
	"strconv"
	"strings"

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

var driverNames = map[string]Driver{
	"pgx": Postgres, "postgres": Postgres, "postgresql": Postgres,
	"mysql": MySQL, "mariadb": MySQL,
	"sqlite": SQLite, "sqlite3": SQLite,
}

// ParseDriver reads a driver's name or alias.
func ParseDriver(name string) (Driver, error) {
	if driver, ok := driverNames[strings.ToLower(strings.TrimSpace(name))]; ok {
		return driver, nil
	}
	return "", fault.New(fault.Usage, "unknown driver %q", name).Hint("use --driver pgx, --driver mysql or --driver sqlite")
}

// SourceType is the name that events carry.
func (d Driver) SourceType() string {
	if d == Postgres {
		return "postgresql"
	}
	return string(d)
}

// Quote writes a name for use in SQL. Several parts are joined by dots, and empty ones are left out.
func (d Driver) Quote(parts ...string) string {
	mark := `"`
	if d == MySQL {
		mark = "`"
	}
	var quoted []string
	for _, part := range parts {
		if part != "" {
			quoted = append(quoted, mark+strings.ReplaceAll(part, mark, mark+mark)+mark)
		}
	}
	return strings.Join(quoted, ".")
}

// Literal writes text as a string in SQL that means the same whatever the session makes of backslashes.
func (d Driver) Literal(text string) string {
	quoted := "'" + strings.ReplaceAll(text, "'", "''") + "'"
	switch {
	case d == Postgres && strings.Contains(text, `\`):
		return "E" + strings.ReplaceAll(quoted, `\`, `\\`)
	case d == MySQL && strings.ContainsAny(text, "\\\x00"):
		return "_utf8mb4 X'" + hex.EncodeToString([]byte(text)) + "'"
	case d == SQLite && strings.Contains(text, "\x00"):
		return "CAST(X'" + hex.EncodeToString([]byte(text)) + "' AS TEXT)"
	}
	return quoted
}

// Placeholder stands for a statement's nth argument, counted from 1.
func (d Driver) Placeholder(n int) string {
	if d == Postgres {
		return "$" + strconv.Itoa(n)
	}
	return "?"
}
