package sqldb

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
	"cdc/internal/fault"
)

func TestNoMySQLParameterChangesAValue(t *testing.T) {
	t.Parallel()
	for _, engine := range dbtest.MySQLEngines() {
		cdc, db := cdctest.New(t), engine.Database(t)
		db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, flag tinyint(1), v char(4), at timestamp(6) NULL)",
			"INSERT INTO t VALUES (1, 1, 'é€', '2025-03-01 08:00:00.5'), (2, 0, 'b', NULL), (3, 5, 'c', NULL)")
		poll := func(name, parameters string) string {
			return fmt.Sprint(cdc.OK("poll", "-c", name, "--dsn", db.DSN()+parameters, "--table", "t", "--cursor", "id", "--once").Events())
		}
		want := poll("plain", "")
		cdctest.WantAll(t, want, "flag=5 id=3", "v=é€")
		for i, parameters := range []string{
			"tinyInt1IsBool=true", "parseTime=true&loc=Asia%2FTokyo&timeTruncate=1s", "charset=latin1&collation=latin1_bin",
			"character_set_results=latin1&CHARACTER_SET_CLIENT=latin1", "TIME_ZONE=%27%2B09:00%27&sql_mode=%27PAD_CHAR_TO_FULL_LENGTH%27",
			"SQL_SELECT_LIMIT=1&max_join_size=1&sql_auto_is_null=1", "columnsWithAlias=true&interpolateParams=true",
		} {
			if got := poll(fmt.Sprint("c", i), "?"+parameters); got != want {
				t.Errorf("%s with %s:\ngot  %s\nwant %s", engine, parameters, got, want)
			}
		}
	}
}

// readableCertificates are for a server that runs as another user.
func readableCertificates(t *testing.T) dbtest.Certificates {
	dir, err := os.MkdirTemp("", "cdc-certificates-")
	dbtest.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	files, err := dbtest.WriteCertificates(dir)
	dbtest.Must(t, err)
	for _, path := range []string{dir, files.CA, files.Cert, files.Key} {
		dbtest.Must(t, os.Chmod(path, 0o755))
	}
	return files
}

func TestMySQLTakesTheTLSOptionsOfItsOwnClient(t *testing.T) {
	t.Parallel()
	for _, engine := range dbtest.MySQLEngines() {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			ours, other := readableCertificates(t), readableCertificates(t)
			db := dbtest.NewMySQL(t, engine, "ssl-ca="+ours.CA, "ssl-cert="+ours.Cert, "ssl-key="+ours.Key).Database(t)
			db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY)", "CREATE USER holder REQUIRE X509", "GRANT SELECT ON *.* TO holder",
				"DROP USER IF EXISTS ''@localhost", "SET GLOBAL require_secure_transport = ON")
			cdc := cdctest.New(t)
			for _, parameters := range []string{"", "?ssl-mode=PREFERRED", "?ssl-ca=" + ours.CA, "?ssl-mode=VERIFY_CA&ssl-ca=" + ours.CA, "?sslMode=VERIFY_IDENTITY&ssl_ca=" + ours.CA} {
				cdc.OK("inspect", "--dsn", db.DSN()+parameters)
			}
			for _, parameters := range []string{"?ssl-ca=" + other.CA, "?ssl-mode=VERIFY_CA&ssl-ca=" + other.CA, "?ssl-mode=REQUIRED&ssl-ca=" + other.CA, "?ssl-mode=VERIFY_CA"} {
				cdc.Run("inspect", "--dsn", db.DSN()+parameters).Want(2, "certificate", "ssl-ca")
			}
			cdc.Run("inspect", "--dsn", db.DSN()+"?ssl-mode=DISABLED").Want(2)
			cdc.Run("inspect", "--dsn", db.DSN()+"?ssl-ca=missing.pem").Want(2, "cannot read ssl-ca")
			cdc.Run("inspect", "--dsn", db.DSN()+"?ssl-crl="+revocationList(t, ours.Cert)).Want(2, "revoked")
			cdc.Run("inspect", "--dsn", db.DSNFor("holder", "")).Want(2)
			cdc.OK("inspect", "--dsn", db.DSNFor("holder", "")+"?ssl-cert="+ours.Cert+"&ssl-key="+ours.Key)

			// A relative path is remembered whole.
			dbtest.Must(t, os.Symlink(ours.CA, filepath.Join(cdc.Home, "ca.pem")))
			cdc.OK("poll", "--dsn", db.DSN()+"?ssl-mode=VERIFY_CA&ssl-ca=ca.pem", "--table", "t", "--cursor", "id", "--once")
			cdc.Shell("cd / && cdc poll -c t --once").Want(0)

			source, err := openSource(t, db.DSN())
			dbtest.Must(t, err)
			if endpoint, err := source.MySQLEndpoint(t.Context()); endpoint.TLS == nil || endpoint.Address != db.Addr {
				t.Errorf("the endpoint is %s without TLS, %v", endpoint.Address, err)
			}
		})
	}
}

func TestAReadOnlyServerIsWorthAnotherAttempt(t *testing.T) {
	t.Parallel()
	for _, engine := range append(dbtest.MySQLEngines(), dbtest.PostgreSQL) {
		db := engine.Database(t)
		db.Exec(t, "CREATE TABLE t (id int)")
		tx, err := db.SQL.BeginTx(t.Context(), &sql.TxOptions{ReadOnly: true})
		dbtest.Must(t, err)
		_, err = tx.Exec("INSERT INTO t VALUES (1)")
		if !fault.IsTransient(Classify(err)) {
			t.Errorf("%s: %v", engine, err)
		}
		dbtest.Must(t, tx.Rollback())
	}
}
