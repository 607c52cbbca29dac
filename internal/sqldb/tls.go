package sqldb

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
)

// refuseRevoked makes config refuse a server whose certificate, or one above it, is on a revocation list in the files.
func refuseRevoked(config *tls.Config, files []string) error {
	var lists []*x509.RevocationList
	for _, file := range files {
		more, err := readRevocationLists(file)
		if err != nil {
			return fmt.Errorf("cannot read the revocation list %s: %w", file, err)
		}
		lists = append(lists, more...)
	}
	if len(lists) == 0 {
		return nil
	}
	config.VerifyConnection = func(state tls.ConnectionState) error {
		for _, certificate := range state.PeerCertificates {
			if slices.ContainsFunc(lists, func(list *x509.RevocationList) bool { return revokes(list, certificate) }) {
				return &tls.CertificateVerificationError{Err: fmt.Errorf("the certificate of %s is revoked", certificate.Subject)}
			}
		}
		return nil
	}
	return nil
}

func revokes(list *x509.RevocationList, certificate *x509.Certificate) bool {
	return bytes.Equal(list.RawIssuer, certificate.RawIssuer) &&
		slices.ContainsFunc(list.RevokedCertificateEntries, func(entry x509.RevocationListEntry) bool {
			return entry.SerialNumber.Cmp(certificate.SerialNumber) == 0
		})
}

func readRevocationLists(file string) ([]*x509.RevocationList, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var lists []*x509.RevocationList
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "X509 CRL" {
			continue
		}
		list, err := x509.ParseRevocationList(block.Bytes)
		if err != nil {
			return nil, err
		}
		lists = append(lists, list)
	}
	if len(lists) == 0 {
		return nil, errors.New("it holds no list in PEM form")
	}
	return lists, nil
}

// verifyAuthorityOnly makes config accept any certificate that its RootCAs signed, whatever host it names.
func verifyAuthorityOnly(config *tls.Config) {
	config.InsecureSkipVerify = true
	config.VerifyPeerCertificate = func(chain [][]byte, _ [][]*x509.Certificate) error {
		certificates, err := x509.ParseCertificates(slices.Concat(chain...))
		if err != nil {
			return err
		}
		options := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
		for _, intermediate := range certificates[1:] {
			options.Intermediates.AddCert(intermediate)
		}
		_, err = certificates[0].Verify(options)
		return err
	}
}
