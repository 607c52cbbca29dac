package sqldb

import (
	"regexp"
	"strings"

	"cdc/internal/fault"
)

// DSN says how to reach a database. Printing one shows no password.
type DSN struct {
	Driver Driver

	text        string // in the driver's own form, password included
	redacted    string
	hasPassword bool
	path        string // SQLite's file
	usualSchema string

	choosesHost    bool // PostgreSQL's target_session_attrs says which of its hosts to take
	listsAddresses bool // PostgreSQL's hostaddr has several
}

var (
	schemePrefix  = regexp.MustCompile(`^(?i:jdbc:)?([A-Za-z][A-Za-z0-9]*)(?:\+[A-Za-z0-9_]+)?://`)
	sqlitePrefix  = regexp.MustCompile(`^(?i:(?:jdbc:)?(?:file|sqlite3?):)`)
	keywordPrefix = regexp.MustCompile(`^[A-Za-z_]+\s*=`)
	mysqlAddress  = regexp.MustCompile(`(^|@)(tcp[46]?|unix)(\(|/)|@/`)
	credentials   = regexp.MustCompile(`^[^/]*:.*@|^[^/]*@[^/]*:\d+(/|$)|(?i:\b(password|pwd)\s*=)`)
)

// ParseDSN reads a DSN. Without a driver's name, the DSN's form tells it. An empty text stands for libpq's variables.
func ParseDSN(driverName, text string) (DSN, error) {
	text = unwrap(text)
	if strings.Contains(text, "\x00") {
		return DSN{}, fault.New(fault.Usage, "the DSN holds a NUL byte")
	}
	driver, err := chooseDriver(driverName, text)
	if err != nil {
		return DSN{}, err
	}
	dsn, err := engines[driver].parse(text)
	if err != nil {
		return DSN{}, err
	}
	// Later runs have only the stored form, which must lead to the same place.
	if stored, err := engines[driver].parse(unwrap(dsn.redacted)); err != nil || stored.redacted != dsn.redacted || stored.hasPassword {
		return DSN{}, malformed(driver, "its user, address or a parameter holds a character that does not belong there")
	}
	return dsn, nil
}

// Redacted is the DSN without its password, in a form that reaches the same database from any directory and environment.
func (d DSN) Redacted() string { return d.redacted }

// String is Redacted.
func (d DSN) String() string { return d.redacted }

// GoString is Redacted.
func (d DSN) GoString() string { return d.redacted }

// UsualSchema is where a table's name without a schema is usually found: public, the DSN's MySQL database, or main.
func (d DSN) UsualSchema() string { return d.usualSchema }

// HasPassword reports whether the DSN itself, and not the environment, holds a password.
func (d DSN) HasPassword() bool { return d.hasPassword }

// unwrap drops the mark, spaces and quotes that an environment file leaves around a value.
func unwrap(text string) string {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	if len(text) >= 2 && text[0] == text[len(text)-1] && (text[0] == '"' || text[0] == '\'') {
		return strings.TrimSpace(text[1 : len(text)-1])
	}
	return text
}

func chooseDriver(name, text string) (Driver, error) {
	evident, err := evidentDriver(text)
	if err != nil {
		return "", err
	}
	if strings.TrimSpace(name) != "" {
		named, err := ParseDriver(name)
		if err == nil && evident != "" && evident != named {
			return "", fault.New(fault.Usage, "the DSN is for %s, but the driver is %s", evident, named).Hint("leave out --driver")
		}
		return named, err
	}
	switch {
	case evident != "":
		return evident, nil
	case text == "" || keywordPrefix.MatchString(text):
		return Postgres, nil
	case mysqlAddress.MatchString(text):
		return MySQL, nil
	}
	return SQLite, nil
}

// evidentDriver is the driver that a DSN's scheme names, if it has one.
func evidentDriver(text string) (Driver, error) {
	if sqlitePrefix.MatchString(text) && !mysqlAddress.MatchString(text) {
		return SQLite, nil
	}
	scheme := schemePrefix.FindStringSubmatch(text)
	if scheme == nil {
		return "", nil
	}
	if driver, ok := driverNames[strings.ToLower(scheme[1])]; ok {
		return driver, nil
	}
	return "", withEveryForm(fault.New(fault.Usage, "no driver reads %s:// DSNs", scheme[1]))
}

func (d Driver) example() string { return engines[d].syntax().example }

func withEveryForm(err *fault.Error) error {
	return err.Hint("PostgreSQL: %s", Postgres.example()).Hint("MySQL: %s", MySQL.example()).Hint("SQLite: %s", SQLite.example())
}

// malformed never quotes the DSN: where it cannot be parsed, any part of it may be the password.
func malformed(driver Driver, reason string) error {
	return fault.New(fault.Usage, "cannot read the %s DSN: %s", driver.SourceType(), reason).Hint("write it as %s", driver.example())
}

// dsnURL is a URL cut at its delimiters and not yet unescaped. net/url refuses lists of hosts, and quotes passwords in its errors.
type dsnURL struct {
	user, password, hosts, database string
	parameters                      []string
}

var (
	hostList       = regexp.MustCompile(`^(?:(?:\[[^\]]*\]|[^:,@\[\]]*)(?::\d*)?(?:,|$))*$`)
	firstParameter = regexp.MustCompile(`^(?:[^:@/?]*(?::\d*)?|[^@/?]*@[^@/?]*)(?:/[^@?]*)?\?[A-Za-z_]+=`)
	// What reads as a password, or as a port, and then parameters with an @ could all be one password.
	mayEndInParameter = regexp.MustCompile(`(?s)^[^:@/?]*:(?:[^@?]*@[^?]*\?.*@|[^?]*\?.*@[^&]*/)`)
	reservedInLogin   = "a password or user name in a URL must spell / ? # @ % as %2F %3F %23 %40 %25"
)

func splitURL(driver Driver, text string) (dsnURL, error) {
	rest := text[len(schemePrefix.FindString(text)):]
	// People paste passwords unescaped, so the login runs to the last @ that is not in a parameter.
	searched := rest
	if prefix := firstParameter.FindString(rest); prefix != "" {
		if mayEndInParameter.MatchString(rest) {
			return dsnURL{}, malformed(driver, "an @ in a parameter could also end a password; there too, "+reservedInLogin)
		}
		searched = prefix
	}
	var parts dsnURL
	if at := strings.LastIndexByte(searched, '@'); at >= 0 {
		parts.user, parts.password, _ = strings.Cut(rest[:at], ":")
		rest = rest[at+1:]
	}
	rest, query, _ := strings.Cut(rest, "?")
	parts.hosts, parts.database, _ = strings.Cut(rest, "/")
	parts.parameters = strings.FieldsFunc(query, func(char rune) bool { return char == '&' })
	if !hostList.MatchString(parts.hosts) || strings.ContainsAny(parts.user, "/?") {
		return dsnURL{}, malformed(driver, "its host or port is malformed; "+reservedInLogin)
	}
	return parts, nil
}
