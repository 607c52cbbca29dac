package sqldb

import (
	"net/url"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/go-sql-driver/mysql"
)

var mysqlLogin = regexp.MustCompile(`^(?s)(.*@)?((?:tcp[46]?|unix)(?:\([^)]*\))?|[^@/()]*)(?:/([^?@]*))?(?:\?(.*))?$`)

func (mysqlEngine) parse(text string) (DSN, error) {
	if text == "" {
		return DSN{}, malformed(MySQL, "it is empty")
	}
	config, parameters, err := splitMySQL(text)
	if err != nil {
		return DSN{}, err
	}
	var passed []string
	var tlsMode string
	var hasAuthority bool
	for _, parameter := range parameters {
		name, escaped, found := strings.Cut(parameter, "=")
		value, err := url.PathUnescape(escaped)
		if err != nil || !found || !keywordName.MatchString(strings.ReplaceAll(name, "-", "_")) {
			return DSN{}, malformed(MySQL, "a parameter is malformed")
		}
		plain := strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(name))
		if usual, isFile := mysqlTLSFiles[plain]; isFile && value != "" {
			path, err := filepath.Abs(value)
			if err != nil {
				return DSN{}, err
			}
			passed = append(passed, usual+"="+url.QueryEscape(path))
			hasAuthority = hasAuthority || usual == sslCA
			continue
		}
		switch plain {
		case "user":
			config.User = value
		case "password", "pwd":
			config.Passwd = value
		case "socket", "unixsocket":
			config.Net, config.Addr = "unix", value
		case "sslmode", "ssl", "usessl":
			tlsMode = value
		case "strict": // the driver panics on it
		default:
			passed = append(passed, name+"="+strings.ReplaceAll(escaped, "/", "%2F"))
		}
	}
	if tlsMode != "" {
		passed = append(passed, "tls="+driverTLSMode(tlsMode, hasAuthority))
	}
	full, err := mysql.ParseDSN(config.Net + "(" + config.Addr + ")/" + url.PathEscape(config.DBName) + "?" + strings.Join(passed, "&"))
	if err != nil || hidesSecret.MatchString(full.FormatDSN()) {
		return DSN{}, malformed(MySQL, "its address or a parameter has a value that the driver does not know")
	}
	full.User = config.User
	dsn := DSN{Driver: MySQL, usualSchema: full.DBName, redacted: full.FormatDSN(), hasPassword: config.Passwd != ""}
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
