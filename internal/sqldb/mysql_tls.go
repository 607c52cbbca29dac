package sqldb

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// The TLS parameters of MySQL's own clients, which the driver lacks. A parsed DSN keeps them among its variables.
const (
	sslCA   = "ssl-ca"
	sslCert = "ssl-cert"
	sslKey  = "ssl-key"
	sslCRL  = "ssl-crl"
)

// mysqlTLSFiles maps the names of those parameters, without - and _, to their usual spelling.
var mysqlTLSFiles = map[string]string{"sslca": sslCA, "sslrootcert": sslCA, "sslcert": sslCert, "sslkey": sslKey, "sslcrl": sslCRL}

// mysqlTLSModes maps the ssl-mode of MySQL's own clients to the driver's tls.
var mysqlTLSModes = map[string]string{
	"disabled": "false", "disable": "false", "false": "false", "preferred": "preferred", "prefer": "preferred",
	"required": "skip-verify", "require": "skip-verify", "true": "true", "verify_ca": "true", "verify_identity": "true", "verify_full": "true",
}

// driverTLSMode translates an ssl-mode. With an authority named, the driver's skip-verify stands for VERIFY_CA: see secureMySQL.
// Without one, VERIFY_CA checks the host's name too, since anyone can get some certificate from a public authority.
func driverTLSMode(mode string, hasAuthority bool) string {
	mode = strings.ReplaceAll(strings.ToLower(mode), "-", "_")
	if mode == "verify_ca" && hasAuthority {
		return "skip-verify"
	}
	if known, ok := mysqlTLSModes[mode]; ok {
		return known
	}
	return "unknown"
}

// secureMySQL sets up TLS as the mysql client would. It is preferred by default, except on a local socket.
// Naming an authority makes it required, and the server's certificate is then always checked against that authority.
func secureMySQL(config *mysql.Config) error {
	files := map[string]string{}
	for _, name := range mysqlTLSFiles {
		if path, given := config.Params[name]; given {
			files[name] = path
			delete(config.Params, name)
		}
	}
	mode := config.TLSConfig
	if mode == "false" || mode == "" && config.Net == "unix" && len(files) == 0 {
		return nil
	}
	host, _, _ := net.SplitHostPort(config.Addr)
	config.TLS = &tls.Config{ServerName: host, InsecureSkipVerify: mode != "true"}
	if mode == "" || mode == "preferred" {
		config.AllowFallbackToPlaintext = true
	}
	if files[sslCA] != "" {
		config.AllowFallbackToPlaintext = false
	}
	if err := loadTLSFiles(config.TLS, files); err != nil {
		return usage(err, "check the DSN's ssl-ca, ssl-cert, ssl-key and ssl-crl")
	}
	return nil
}

func loadTLSFiles(config *tls.Config, files map[string]string) error {
	if file := files[sslCA]; file != "" {
		authorities, err := os.ReadFile(file)
		if err != nil {
			return fmt.Errorf("cannot read ssl-ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return fmt.Errorf("ssl-ca %s holds no certificate in PEM form", file)
		}
		if config.InsecureSkipVerify {
			verifyAuthorityOnly(config)
		}
	}
	if (files[sslCert] == "") != (files[sslKey] == "") {
		return errors.New("ssl-cert and ssl-key are needed together")
	}
	if files[sslCert] != "" {
		own, err := tls.LoadX509KeyPair(files[sslCert], files[sslKey])
		if err != nil {
			return fmt.Errorf("cannot read ssl-cert and ssl-key: %w", err)
		}
		config.Certificates = []tls.Certificate{own}
	}
	if files[sslCRL] == "" {
		return nil
	}
	return refuseRevoked(config, []string{files[sslCRL]})
}
