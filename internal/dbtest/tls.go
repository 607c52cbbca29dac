package dbtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Certificates names the PEM files of a new authority and of a certificate
// that it signed for localhost and 127.0.0.1.
type Certificates struct{ CA, Cert, Key string }

// WriteCertificates generates [Certificates] in dir.
func WriteCertificates(dir string) (Certificates, error) {
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "cdc test authority"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	caDER, caKey, err := sign(ca, ca, nil)
	if err != nil {
		return Certificates{}, err
	}
	certDER, key, err := sign(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost"},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, ca, caKey)
	if err != nil {
		return Certificates{}, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return Certificates{}, err
	}
	files := Certificates{filepath.Join(dir, "ca.crt"), filepath.Join(dir, "server.crt"), filepath.Join(dir, "server.key")}
	return files, errors.Join(
		writePEM(files.CA, "CERTIFICATE", caDER),
		writePEM(files.Cert, "CERTIFICATE", certDER),
		writePEM(files.Key, "PRIVATE KEY", keyDER))
}

// sign issues cert for a new key; without issuerKey it signs itself.
func sign(cert, issuer *x509.Certificate, issuerKey *ecdsa.PrivateKey) ([]byte, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if issuerKey == nil {
		issuerKey = key
	}
	cert.NotBefore, cert.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, cert, issuer, key.Public(), issuerKey)
	return der, key, err
}

func writePEM(path, kind string, der []byte) error {
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
}

// RequireTLS restarts the server so that every role but postgres needs TLS and a
// SCRAM password. It returns the file to give as sslrootcert.
func (p *Postgres) RequireTLS() (caFile string, err error) {
	files, err := WriteCertificates(p.Dir)
	if err != nil {
		return "", err
	}
	const rules = "host all,replication postgres 127.0.0.1/32 trust\nhostssl all,replication all 127.0.0.1/32 scram-sha-256\n"
	err = errors.Join(
		p.own(files.Cert), p.own(files.Key),
		p.writeFile(filepath.Join(p.DataDir(), "pg_hba.conf"), []byte(rules)),
		p.Configure("ssl=on", "ssl_cert_file="+files.Cert, "ssl_key_file="+files.Key))
	if err != nil {
		return "", err
	}
	return files.CA, p.Restart()
}
