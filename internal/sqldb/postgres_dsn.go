package sqldb

import (
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// libpqVariables are those that choose a server or secure the way to it. A DSN takes them in, so that it works from cron.
var libpqVariables = map[string]string{
	"host": "PGHOST", "port": "PGPORT", "dbname": "PGDATABASE", "user": "PGUSER", "passfile": "PGPASSFILE",
	"service": "PGSERVICE", "servicefile": "PGSERVICEFILE", "target_session_attrs": "PGTARGETSESSIONATTRS",
	"sslmode": "PGSSLMODE", "sslcert": "PGSSLCERT", "sslkey": "PGSSLKEY", "sslrootcert": "PGSSLROOTCERT",
	"channel_binding": "PGCHANNELBINDING", "require_auth": "PGREQUIREAUTH",
	"hostaddr": "PGHOSTADDR", "sslcrl": "PGSSLCRL", "sslcrldir": "PGSSLCRLDIR",
	"ssl_min_protocol_version": "PGSSLMINPROTOCOLVERSION", "ssl_max_protocol_version": "PGSSLMAXPROTOCOLVERSION",
}

// keywords are libpq's connection settings.
type keywords map[string]string

func (postgresEngine) parse(text string) (DSN, error) {
	parse := parseKeywords
	if schemePrefix.MatchString(text) {
		parse = parsePostgresURL
	}
	settings, err := parse(text)
	if err != nil {
		return DSN{}, err
	}
	if err := settings.resolve(); err != nil {
		return DSN{}, err
	}
	dsn := DSN{Driver: Postgres, usualSchema: "public", text: settings.String(), hasPassword: settings["password"] != "" || settings["sslpassword"] != ""}
	dsn.choosesHost = settings["target_session_attrs"] != "" && settings["target_session_attrs"] != "any"
	dsn.listsAddresses = strings.Contains(settings["hostaddr"], ",")
	delete(settings, "password")
	delete(settings, "sslpassword")
	dsn.redacted = settings.url()
	return dsn, nil
}

var (
	keywordPair = regexp.MustCompile(`(?s)^([A-Za-z_][\w.]*)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|((?:[^'\s\\]|\\.)(?:[^\s\\]|\\.)*)|$)\s*`)
	keywordName = regexp.MustCompile(`^[A-Za-z_][\w.]*$`)
	escapedChar = regexp.MustCompile(`(?s)\\(.)`)
	hidesSecret = regexp.MustCompile(`(?i)(password|pwd)\s*=`)
	plainHost   = regexp.MustCompile(`^[\w.-]+$`)
	plainPort   = regexp.MustCompile(`^\d*$`)
)

func parseKeywords(text string) (keywords, error) {
	settings := keywords{}
	for text != "" {
		pair := keywordPair.FindStringSubmatch(text)
		if pair == nil {
			return nil, malformed(Postgres, "want a URL, or keyword=value pairs with single quotes around a value that has spaces")
		}
		settings.set(pair[1], escapedChar.ReplaceAllString(pair[2]+pair[3], "$1"))
		text = text[len(pair[0]):]
	}
	return settings, nil
}

func parsePostgresURL(text string) (keywords, error) {
	parts, err := splitURL(Postgres, text)
	if err != nil {
		return nil, err
	}
	var hosts, ports []string
	for address := range strings.SplitSeq(parts.hosts, ",") {
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			host = strings.Trim(address, "[]")
		}
		hosts, ports = append(hosts, host), append(ports, port)
	}
	pairs := []string{"user=" + parts.user, "password=" + parts.password, "dbname=" + parts.database, "host=" + strings.Join(hosts, ",")}
	if strings.Join(ports, "") != "" {
		pairs = append(pairs, "port="+strings.Join(ports, ","))
	}
	settings := keywords{}
	for _, pair := range append(pairs, parts.parameters...) {
		name, escaped, found := strings.Cut(pair, "=")
		value, err := url.PathUnescape(escaped)
		if err != nil || !found || !keywordName.MatchString(name) || strings.Contains(value, "\x00") {
			return nil, malformed(Postgres, "a parameter or an escape is malformed; "+reservedInLogin)
		}
		settings.set(name, value)
	}
	return settings, nil
}

func (k keywords) set(name, value string) {
	switch name = strings.ToLower(name); {
	case value == "":
	case name == "database":
		k["dbname"] = value
	case name == "pwd":
		k["password"] = value
	case name == "ssl" && value == "true":
		k["sslmode"] = "require"
	default:
		k[name] = value
	}
}

// resolve frees the settings from the environment and the working directory.
func (k keywords) resolve() error {
	for name, value := range k {
		if !strings.HasSuffix(name, "password") && hidesSecret.MatchString(value) {
			return malformed(Postgres, "a password stands inside another setting; keywords are parted by spaces, and a URL's parameters by &")
		}
	}
	// A service file outranks the variables, so beside one they must stay variables.
	hasService := k["service"] != "" || os.Getenv("PGSERVICE") != ""
	for name, variable := range libpqVariables {
		if k[name] == "" && (!hasService || strings.HasPrefix(name, "service")) {
			k.set(name, os.Getenv(variable))
		}
	}
	for _, name := range []string{"passfile", "servicefile", "sslcert", "sslkey", "sslrootcert", "sslcrl", "sslcrldir"} {
		if k[name] == "" || k[name] == "system" {
			continue
		}
		path, err := filepath.Abs(k[name])
		if err != nil {
			return err
		}
		k[name] = path
	}
	return nil
}

func (k keywords) String() string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(k)) {
		pairs = append(pairs, name+"='"+strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(k[name])+"'")
	}
	return strings.Join(pairs, " ")
}

func (k keywords) url() string {
	rest := maps.Clone(k)
	take := func(name, before, after string) string {
		delete(rest, name)
		if k[name] == "" {
			return ""
		}
		return before + escapeURL(k[name]) + after
	}
	text := "postgres://" + take("user", "", "@")
	if plainHost.MatchString(k["host"]) && plainPort.MatchString(k["port"]) {
		text += take("host", "", "") + take("port", ":", "")
	}
	text += "/" + take("dbname", "", "")
	separator := "?"
	for _, name := range slices.Sorted(maps.Keys(rest)) {
		text += separator + name + "=" + strings.ReplaceAll(escapeURL(rest[name]), "%2F", "/")
		separator = "&"
	}
	return text
}

func escapeURL(text string) string {
	return strings.ReplaceAll(url.QueryEscape(text), "+", "%20")
}
