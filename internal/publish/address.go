package publish

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io/fs"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"

	"cdc/internal/fault"
)

// passwordVariable keeps a password or a token off the command line.
const passwordVariable = "CDC_BROKER_PASSWORD"

// TLSOptions turn TLS on, if any is set.
type TLSOptions struct {
	Required bool
	CA       string
	Cert     string
	Key      string
}

// address says where a broker is and how to log in.
type address struct {
	kafka    bool
	hosts    []string
	user     string
	password string
	tls      *tls.Config // nil for none
}

// String leaves out the user too, since a NATS token stands in its place.
func (a address) String() string {
	if a.kafka {
		return "Kafka at " + strings.Join(a.hosts, ",")
	}
	return "NATS at " + strings.Join(a.hosts, ",")
}

var hostAndPort = regexp.MustCompile(`^([\pL\pN._-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?$`)

// parseAddress reads scheme://user:password@host:port,host:port. Its errors never repeat the text, which may hold a password.
func parseAddress(opts Options) (address, error) {
	malformed := func(why string) (address, error) {
		return address{}, fault.New(fault.Usage, "--to %s", why).Hint("cdc publish --to nats://localhost:4222").Hint("cdc publish --to kafka://host1:9092,host2:9092")
	}
	scheme, rest, _ := strings.Cut(strings.TrimSpace(opts.To), "://")
	// Other tools list servers as whole URLs.
	rest = regexp.MustCompile(`, *`+regexp.QuoteMeta(strings.ToValidUTF8(scheme, ""))+`://([^,]*@)?`).ReplaceAllString(rest, ",")
	var to address
	switch strings.ToLower(scheme) {
	case "":
		return malformed("is required")
	case "kafka":
		to.kafka = true
	case "tls":
		opts.TLS.Required = true
	case "nats":
	default:
		return malformed("must start with nats://, tls:// (NATS over TLS) or kafka://")
	}
	if at := strings.LastIndexByte(rest, '@'); at >= 0 {
		user, password, _ := strings.Cut(rest[:at], ":")
		var userErr, passwordErr error
		to.user, userErr = url.PathUnescape(user)
		to.password, passwordErr = url.PathUnescape(password)
		if userErr != nil || passwordErr != nil {
			return malformed("has a % in its user or password that is not written as %25")
		}
		rest = rest[at+1:]
	}
	to.password = cmp.Or(to.password, os.Getenv(passwordVariable))
	for host := range strings.SplitSeq(rest, ",") {
		host = strings.TrimSuffix(strings.TrimSpace(host), "/")
		if !hostAndPort.MatchString(host) {
			return malformed("takes hosts and ports alone; name a subject or topic with --subject")
		}
		to.hosts = append(to.hosts, host)
	}
	switch {
	case to.kafka && opts.Credentials+opts.NKey != "":
		return address{}, fault.New(fault.Usage, "--creds and --nkey are for NATS").Hint("for Kafka: --to kafka://user@host:9092 --sasl scram-sha-256")
	case opts.Credentials != "" && opts.NKey != "":
		return address{}, fault.New(fault.Usage, "--creds and --nkey are two ways to log in").Hint("leave out --nkey: a credentials file holds its own seed")
	case !to.kafka && opts.SASL != "":
		return address{}, fault.New(fault.Usage, "--sasl is for Kafka").Hint("for NATS: --to nats://user@host:4222, --creds or --nkey")
	case !to.kafka && (opts.Compression != "" || opts.MaxMessage != 0):
		return address{}, fault.New(fault.Usage, "--compression and --max-message are for Kafka").Hint("leave them out: NATS sets both on the server")
	case opts.MaxMessage != 0 && (opts.MaxMessage < minMessageLimit || opts.MaxMessage > maxMessageLimit):
		return address{}, fault.New(fault.Usage, "--max-message must lie between 512B and 96MiB")
	}
	var err error
	to.tls, err = opts.TLS.config()
	return to, err
}

func (o TLSOptions) config() (*tls.Config, error) {
	if o == (TLSOptions{}) {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if o.CA != "" {
		authorities, err := os.ReadFile(o.CA)
		if err != nil {
			return nil, fault.New(fault.Usage, "--tls-ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fault.New(fault.Usage, "--tls-ca: %s holds no PEM certificate", o.CA)
		}
	}
	if o.Cert+o.Key != "" {
		certificate, err := tls.LoadX509KeyPair(cmp.Or(o.Cert, o.Key), cmp.Or(o.Key, o.Cert))
		if err != nil {
			return nil, secretFileFault("--tls-cert and --tls-key", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

// secretFileFault leaves out a name that cannot be opened, since it may be the secret itself.
func secretFileFault(flag string, err error) error {
	if unreadable, ok := errors.AsType[*fs.PathError](err); ok {
		return fault.New(fault.Usage, "%s: %w", flag, unreadable.Err).Hint("give the name of a file that you can read, not its content")
	}
	return fault.New(fault.Usage, "%s: %w", flag, err)
}

// connectFault tells a broker that is away from one that does not accept these settings.
func (a address) connectFault(err error, loginRefused bool) error {
	failed := fault.New(fault.Usage, "cannot connect to %s: %w", a, err)
	if loginRefused {
		return failed.Hint("name the user in --to, and give the password there or in %s; cdc publish --help has TLS and the other ways to log in", passwordVariable)
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return failed.Hint("name the authority that signed the broker's certificate: --tls-ca FILE")
	}
	if network, ok := errors.AsType[*net.OpError](err); ok && network.Op == "remote error" {
		return failed.Hint("if the broker asks for a client certificate: --tls-cert FILE --tls-key FILE")
	}
	failed.Status = fault.Destination
	return failed.Hint("check the address, that the broker runs, and whether it needs --tls or a login")
}
