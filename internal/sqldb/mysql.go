package sqldb

import (
	"cmp"
	"database/sql/driver"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

// mysqlTLSModes maps the ssl-mode of MySQL's own clients to the driver's tls.
var mysqlTLSModes = map[string]string{
	"disabled": "false", "disable": "false", "false": "false", "preferred": "preferred", "prefer": "preferred",
	"required": "skip-verify", "require": "skip-verify", "true": "true", "verify_ca": "true", "verify_identity": "true",
}

var mysqlLogin = regexp.MustCompile(`^(?s)(.*@)?((?:tcp[46]?|unix)(?:\([^)]*\))?|[^@/()]*)(?:/([^?@]*))?(?:\?(.*))?$`)

func parseMySQL(text string) (DSN, error) {
	config, parameters, err := splitMySQL(text)
	if err != nil {
		return DSN{}, err
	}
	var passed []string
	for _, parameter := range parameters {
		name, escaped, found := strings.Cut(parameter, "=")
		value, err := url.PathUnescape(escaped)
		if err != nil || !found || !keywordName.MatchString(strings.ReplaceAll(name, "-", "_")) {
			return DSN{}, malformed(MySQL, "a parameter is malformed")
		}
		switch strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(name)) {
		case "user":
			config.User = value
		case "password", "pwd":
			config.Passwd = value
		case "socket", "unixsocket":
			config.Net, config.Addr = "unix", value
		case "sslmode", "ssl", "usessl":
			passed = append(passed, "tls="+cmp.Or(mysqlTLSModes[strings.ToLower(value)], "unknown"))
		case "strict": // the driver panics on it
		default:
			passed = append(passed, name+"="+strings.ReplaceAll(escaped, "/", "%2F"))
		}
	}
	full, err := mysql.ParseDSN(config.Net + "(" + config.Addr + ")/" + url.PathEscape(config.DBName) + "?" + strings.Join(passed, "&"))
	if err != nil || hidesSecret.MatchString(full.FormatDSN()) {
		return DSN{}, malformed(MySQL, "its address or a parameter has a value that the driver does not know")
	}
	full.User = config.User
	dsn := DSN{Driver: MySQL, redacted: full.FormatDSN(), hasPassword: config.Passwd != ""}
	full.Passwd = config.Passwd
	dsn.text = full.FormatDSN()
	return dsn, nil
}

// splitMySQL reads a URL or the driver's form, and either with the other's kind of address.
func splitMySQL(text string) (config mysql.Config, parameters []string, err error) {
	scheme := schemePrefix.FindString(text)
	parts := mysqlLogin.FindStringSubmatch(text[len(scheme):])
	if scheme != "" && (parts == nil || !strings.Contains(parts[2], "(")) {
		return splitMySQLURL(text)
	}
	if parts == nil {
		return config, nil, malformed(MySQL, "want user:password@tcp(host:port)/database, or a URL")
	}
	config.User, config.Passwd, _ = strings.Cut(strings.TrimSuffix(parts[1], "@"), ":")
	switch network, address, _ := strings.Cut(strings.TrimSuffix(parts[2], ")"), "("); {
	case network == "unix" || network == "tcp" || address != "":
		config.Net, config.Addr = network, address
	case hostList.MatchString(network):
		config.Net, config.Addr = "tcp", network
	default:
		return config, nil, malformed(MySQL, "its host or port is malformed")
	}
	if config.DBName, err = url.PathUnescape(parts[3]); err != nil {
		return config, nil, malformed(MySQL, "the database's name has a malformed escape")
	}
	return config, strings.FieldsFunc(parts[4], func(char rune) bool { return char == '&' }), nil
}

func splitMySQLURL(text string) (config mysql.Config, parameters []string, err error) {
	parts, err := splitURL(MySQL, text)
	if err != nil {
		return config, nil, err
	}
	config.Net, config.Addr = "tcp", parts.hosts
	if config.DBName, err = url.PathUnescape(parts.database); err != nil {
		return config, nil, malformed(MySQL, "the database's name has a malformed escape")
	}
	return config, append([]string{"user=" + parts.user, "password=" + parts.password}, parts.parameters...), nil
}

// mysqlConnector pins the session: UTF-8, UTC, dates as text, and no transaction left open.
func (d DSN) mysqlConnector(writable bool) (driver.Connector, error) {
	config, err := mysql.ParseDSN(d.text)
	if err != nil {
		return nil, malformed(MySQL, "the driver refuses it")
	}
	config.Passwd = cmp.Or(config.Passwd, os.Getenv("MYSQL_PWD"))
	config.Timeout = cmp.Or(config.Timeout, connectTimeout)
	config.DialFunc = dialer(config.Timeout).DialContext
	config.ParseTime, config.Loc = false, time.UTC
	config.InterpolateParams, config.ColumnsWithAlias, config.AllowAllFiles = false, false, false
	config.MultiStatements, config.ClientFoundRows = writable, writable
	config.Logger = &mysql.NopLogger{}
	pinned := map[string]string{"time_zone": "'+00:00'", "autocommit": "1", "sql_select_limit": "18446744073709551615", "wait_timeout": "2147483"}
	// A source's modes would pad CHAR and refuse zero dates. A destination refuses what does not fit, and keeps a key of 0.
	if pinned["sql_mode"] = "''"; writable {
		pinned["sql_mode"] = "'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION'"
	}
	for name, value := range config.Params {
		if pinned[strings.ToLower(name)] == "" {
			pinned[name] = value
		}
	}
	config.Params = pinned
	if err := config.Apply(mysql.Charset("utf8mb4", "")); err != nil {
		return nil, err
	}
	return mysql.NewConnector(config)
}
