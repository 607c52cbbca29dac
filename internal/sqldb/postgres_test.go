package sqldb

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
	"cdc/internal/fault"
)

// revocationList writes a list that revokes the certificate in a file.
func revocationList(t *testing.T, certificateFile string) string {
	text, err := os.ReadFile(certificateFile)
	dbtest.Must(t, err)
	block, _ := pem.Decode(text)
	revoked, err := x509.ParseCertificate(block.Bytes)
	dbtest.Must(t, err)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	dbtest.Must(t, err)
	list, err := x509.CreateRevocationList(rand.Reader, &x509.RevocationList{
		Number: big.NewInt(1), RevokedCertificateEntries: []x509.RevocationListEntry{{SerialNumber: revoked.SerialNumber, RevocationTime: time.Now()}},
	}, &x509.Certificate{RawSubject: revoked.RawIssuer, KeyUsage: x509.KeyUsageCRLSign, SubjectKeyId: []byte{1}}, key)
	dbtest.Must(t, err)
	path := filepath.Join(t.TempDir(), "0a1b2c3d.r0")
	dbtest.Must(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: list}), 0o600))
	return path
}

func TestEveryCommandTakesThePrimaryOfSeveralHosts(t *testing.T) {
	t.Parallel()
	cdc, primary := cdctest.New(t), dbtest.NewPostgres(t)
	db := primary.Database(t)
	db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY)", "CREATE PUBLICATION p FOR TABLE t", "SELECT pg_create_logical_replication_slot('s', 'pgoutput')")
	standby, err := primary.StartStandby("recovery_min_apply_delay=1h")
	dbtest.Must(t, err)
	t.Cleanup(standby.Close)
	db.Exec(t, "INSERT INTO t VALUES (1)")
	both := fmt.Sprintf("host=127.0.0.1,127.0.0.1 port=%d,%d user=postgres dbname=%s", standby.Port, primary.Port, db.Name)

	for i, dsn := range []string{both, both + " target_session_attrs=read-write", db.DSN() + "?target_session_attrs=read-write"} {
		cdctest.WantAll(t, cdc.OK("inspect", "--dsn", dsn, "--format", "json").Stdout, `"Standby":false`)
		if events := cdc.OK("poll", "-c", fmt.Sprint("p", i), "--dsn", dsn, "--table", "t", "--cursor", "id", "--once").Events(); len(events) != 1 {
			t.Errorf("%s gave %v", dsn, events)
		}
	}
	cdc.OK("listen", "--dsn", both, "--slot", "s", "--publication", "p", "--once")
	cdc.OK("status", "-c", "s", "--max-retained-wal", "1TiB")
	cdctest.WantAll(t, cdc.OK("inspect", "--dsn", both+" target_session_attrs=standby", "--format", "json").Stdout, `"Standby":true`)
	replicas := fmt.Sprintf("host=127.0.0.1,localhost hostaddr=127.0.0.1,127.0.0.1 port=%d user=postgres dbname=%s", standby.Port, db.Name)
	cdctest.WantAll(t, cdc.OK("inspect", "--dsn", replicas, "--format", "json").Stdout, `"Standby":true`)

	// In a switchover each host is a standby for a moment. Neither has TLS, which sslmode=prefer also hears from both.
	dsn, err := ParseDSN("", replicas+" sslmode=prefer")
	dbtest.Must(t, err)
	if _, err := connectPostgres(t, dsn); !fault.IsTransient(err) {
		t.Errorf("a switchover gives %v", err)
	}
	if _, err := dsn.OpenDestination(t.Context()); !fault.IsTransient(err) {
		t.Errorf("a destination's switchover gives %v", err)
	}
}

func TestLibpqKeywordsThatTheDriverLacks(t *testing.T) {
	t.Parallel()
	cdc, server := cdctest.New(t), dbtest.NewPostgres(t)
	ca, err := server.RequireTLS()
	dbtest.Must(t, err)
	server.Admin.Exec(t, "CREATE ROLE r LOGIN PASSWORD 'secret'")
	login := fmt.Sprintf("port=%d user=r password=secret dbname=postgres ", server.Port)
	verified := login + "sslmode=verify-full sslrootcert=" + ca + " "
	revoking, harmless := revocationList(t, filepath.Join(server.Dir, "server.crt")), revocationList(t, readableCertificates(t).Cert)

	cdc.OK("inspect", "--dsn", login+"hostaddr=127.0.0.1")
	cdc.OK("inspect", "--dsn", verified+"host=localhost hostaddr=127.0.0.1 ssl_min_protocol_version=TLSv1.3 sslcompression=0 sslcrl="+harmless)
	cdc.Run("inspect", "--dsn", verified+"host=other.invalid hostaddr=127.0.0.1").Want(2, "not other.invalid")
	cdc.Run("inspect", "--dsn", verified+"hostaddr=db").Want(2, "not an IP address")
	cdc.Run("inspect", "--dsn", verified+"host=127.0.0.1 sslcrl="+revoking).Want(2, "revoked")
	cdc.Run("inspect", "--dsn", verified+"host=127.0.0.1 sslcrldir="+filepath.Dir(revoking)).Want(2, "revoked")
	cdc.Run("inspect", "--dsn", verified+"host=127.0.0.1 sslcrl=missing.crl").Want(2, "cannot read the revocation list")
	cdc.Env = append(cdc.Env, "PGSSLCRL="+revoking)
	cdc.Run("inspect", "--dsn", verified+"host=127.0.0.1").Want(2, "revoked")

	// This server demands TLS, so the attempt without it is refused. That must not hide what the attempt with it met.
	dsn, err := ParseDSN("", login+"host=127.0.0.1 sslmode=prefer target_session_attrs=read-write")
	dbtest.Must(t, err)
	server.Admin.Exec(t, "ALTER ROLE r SET default_transaction_read_only = on")
	if _, err := connectPostgres(t, dsn); !fault.IsTransient(err) {
		t.Errorf("a switchover gives %v", err)
	}
}

func TestSettingsHoldBehindAProxyThatDropsStartUpParameters(t *testing.T) {
	t.Parallel()
	admin := dbtest.PostgreSQL.Database(t)
	for _, setting := range []string{"datestyle=German", "intervalstyle=iso_8601", "bytea_output=escape", "extra_float_digits=-3", "array_nulls=off", "client_encoding=latin1"} {
		admin.Exec(t, "ALTER DATABASE "+admin.Name+" SET "+setting)
	}
	dsn, err := ParseDSN("", admin.DSN())
	dbtest.Must(t, err)
	for _, forwarded := range []map[string]string{{}, {"replication": "database"}} {
		config, err := dsn.PostgresConfig()
		dbtest.Must(t, err)
		config.RuntimeParams = forwarded
		conn, err := pgconn.ConnectConfig(t.Context(), &config.Config)
		dbtest.Must(t, err)
		results, err := conn.Exec(t.Context(), `SELECT '2025-03-01'::date, '1 day'::interval, 'a'::bytea, 1/3::float8, '{NULL}'::text[], chr(233)`).ReadAll()
		dbtest.Must(t, err)
		if got := fmt.Sprintf("%s", results[0].Rows[0]); got != `[2025-03-01 1 day \x61 0.3333333333333333 {NULL} é]` {
			t.Errorf("with %v: %s", forwarded, got)
		}
		dbtest.Must(t, conn.Close(t.Context()))
	}
}

func TestNotNullCountsOnlyOnceItIsValidated(t *testing.T) {
	t.Parallel()
	admin := dbtest.PostgreSQL.Database(t)
	admin.Exec(t, "CREATE TABLE t (a int NOT NULL, b int)", "INSERT INTO t VALUES (1, NULL)")
	if dbtest.SharedPostgres(t).Version() >= 18 {
		admin.Exec(t, "ALTER TABLE t ADD NOT NULL b NOT VALID")
	}
	db, err := openSource(t, admin.DSN())
	dbtest.Must(t, err)
	table, err := db.Table(t.Context(), "", "t")
	dbtest.Must(t, err)
	if table.Column("a").Nullable || !table.Column("b").Nullable {
		t.Errorf("got %+v", table.Columns)
	}
}

// connectPostgres opens one ordinary connection, as package pg does.
func connectPostgres(t *testing.T, dsn DSN) (*pgx.Conn, error) {
	t.Helper()
	config, err := dsn.PostgresConfig()
	dbtest.Must(t, err)
	conn, err := pgx.ConnectConfig(t.Context(), config)
	return conn, Classify(err)
}
