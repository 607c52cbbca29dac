package sqldb

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// clientKeywords are those that libpq takes for itself. pgx would send them to the server, which refuses them.
var clientKeywords = []string{
	"hostaddr", "sslcrl", "sslcrldir", "ssl_min_protocol_version", "ssl_max_protocol_version",
	"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "load_balance_hosts",
	"gssencmode", "gsslib", "gssdelegation", "sslcompression", "fallback_application_name", "replication",
}

// parseLibpq is pgx.ParseConfig with the keywords that pgx lacks. They are read from its result, since a service file may hold them too.
func parseLibpq(text string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(text)
	if err != nil {
		return nil, err
	}
	addresses := config.RuntimeParams["hostaddr"]
	if addresses != "" && filepath.IsAbs(config.Host) {
		// No host was named, and pgx has chosen the local socket.
		if config, err = pgx.ParseConfig(text + " " + keywords{"host": addresses}.String()); err != nil {
			return nil, err
		}
	}
	first := &pgconn.FallbackConfig{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}
	attempts := append([]*pgconn.FallbackConfig{first}, config.Fallbacks...)
	if addresses != "" {
		if config.LookupFunc, err = fixedAddresses(attempts, strings.Split(addresses, ","), config.LookupFunc); err != nil {
			return nil, err
		}
	}
	for _, attempt := range attempts {
		if attempt.TLSConfig == nil {
			continue
		}
		if err := restrictTLS(attempt.TLSConfig, config.RuntimeParams); err != nil {
			return nil, err
		}
	}
	for _, name := range clientKeywords {
		delete(config.RuntimeParams, name)
	}
	return config, nil
}

// fixedAddresses is hostaddr: it finds each host at the address in the same place of that list.
// The host's name still serves for its certificate and the password file.
func fixedAddresses(attempts []*pgconn.FallbackConfig, addresses []string, lookUp pgconn.LookupFunc) (pgconn.LookupFunc, error) {
	// A host has two attempts in a row where TLS is optional.
	hosts := slices.CompactFunc(slices.Clone(attempts), func(a, b *pgconn.FallbackConfig) bool { return a.Host == b.Host && a.Port == b.Port })
	if len(hosts) == 1 {
		hosts = slices.Repeat(hosts, len(addresses))
	}
	if len(hosts) != len(addresses) {
		return nil, fmt.Errorf("the DSN has %d hosts, and %d addresses in hostaddr", len(hosts), len(addresses))
	}
	fixed := map[string][]string{}
	for i, address := range addresses {
		if address == "" {
			continue
		}
		if net.ParseIP(address) == nil {
			return nil, fmt.Errorf("hostaddr %q is not an IP address", address)
		}
		fixed[hosts[i].Host] = append(fixed[hosts[i].Host], net.JoinHostPort(address, strconv.Itoa(int(hosts[i].Port))))
	}
	return func(ctx context.Context, host string) ([]string, error) {
		if found, ok := fixed[host]; ok {
			return found, nil
		}
		return lookUp(ctx, host)
	}, nil
}

var tlsVersions = map[string]uint16{"": 0, "tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13}

func restrictTLS(config *tls.Config, settings map[string]string) error {
	for name, field := range map[string]*uint16{"ssl_min_protocol_version": &config.MinVersion, "ssl_max_protocol_version": &config.MaxVersion} {
		version, known := tlsVersions[strings.ToLower(settings[name])]
		if !known {
			return fmt.Errorf("%s is %q; want TLSv1.2 or TLSv1.3", name, settings[name])
		}
		*field = version
	}
	lists, err := revocationFiles(settings["sslcrl"], settings["sslcrldir"])
	if err != nil {
		return err
	}
	return refuseRevoked(config, lists)
}

// revocationFiles falls back on libpq's default file, if that exists.
func revocationFiles(file, dir string) ([]string, error) {
	var files []string
	if file != "" {
		files = append(files, file)
	}
	if dir != "" {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, fmt.Errorf("cannot read sslcrldir: %w", err)
		}
		for _, entry := range entries {
			// OpenSSL reads only the names that its rehash gives to lists, such as 1a2b3c4d.r0.
			if hashed, _ := filepath.Match("*.r[0-9]*", entry.Name()); hashed {
				files = append(files, filepath.Join(dir, entry.Name()))
			}
		}
	}
	if home, err := os.UserHomeDir(); err == nil && file+dir == "" {
		usual := filepath.Join(home, ".postgresql", "root.crl")
		if _, err := os.Stat(usual); err == nil {
			files = append(files, usual)
		}
	}
	return files, nil
}
