package sqldb

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"cdc/internal/fault"
)

func clearLibpqVariables(t testing.TB) {
	for _, variable := range libpqVariables {
		t.Setenv(variable, "")
	}
	t.Setenv("PGPASSWORD", "")
}

func TestDSNForms(t *testing.T) {
	clearLibpqVariables(t)
	t.Chdir("/")
	t.Setenv("HOME", "/home/ada")
	for _, c := range []struct{ driver, text, want, password string }{
		{"", "postgres://r:secret@db:5433/shop", "pgx postgres://r@db:5433/shop", "secret"},
		{"", "\ufeff \"PostgreSQL+psycopg2://r:se%2Fcret@db/shop?sslmode=require\"\r\n", "pgx postgres://r@db/shop?sslmode=require", "se/cret"},
		{"", "postgres://r:se@c/r?et@db/shop", "pgx postgres://r@db/shop", "se@c/r?et"},
		{"", "jdbc:postgresql://db/shop?user=r@corp&password=se@cret&ssl=true", "pgx postgres://r%40corp@db/shop?sslmode=require", "se@cret"},
		{"", "postgres://r@a:1,[::1]:2/shop", "pgx postgres://r@/shop?host=a%2C%3A%3A1&port=1%2C2", ""},
		{"Postgres", `host=/run/postgresql DBNAME='my shop' password = 'se\'c ret' passfile=pass`, "pgx postgres:///my%20shop?host=/run/postgresql&passfile=/pass", "se'c ret"},
		{"", "r:se@c/ret@tcp(db:3307)/shop?parseTime=true", "mysql r@tcp(db:3307)/shop?parseTime=true", "se@c/ret"},
		{"", "r@unix(/run/mysqld.sock)/shop", "mysql r@unix(/run/mysqld.sock)/shop", ""},
		{"", "mariadb://r:se%40cret@db/shop?ssl-mode=REQUIRED", "mysql r@tcp(db:3306)/shop?tls=skip-verify", "se@cret"},
		{"", "mysql://r:secret@tcp(db)/shop", "mysql r@tcp(db:3306)/shop", "secret"},
		{"mariadb", "r:secret@db:3307/shop", "mysql r@tcp(db:3307)/shop", "secret"},
		{"", "data/my app.db", "sqlite file:/data/my%20app.db", ""},
		{"sqlite3", "file:app%3F.db?mode=rwc&_journal=wal", "sqlite file:/app%3F.db", ""},
		{"", "sqlite:///var/app.db", "sqlite file:/var/app.db", ""},
		{"", "file:~/app.db", "sqlite file:/home/ada/app.db", ""},
	} {
		dsn, err := ParseDSN(c.driver, c.text)
		if got := fmt.Sprint(dsn.Driver, " ", dsn); err != nil || got != c.want || dsn.HasPassword() != (c.password != "") || passwordOf(t, dsn) != c.password {
			t.Errorf("%q: got %s with password %q, %v; want %s", c.text, got, passwordOf(t, dsn), err, c.want)
		}
		if again, err := ParseDSN("", dsn.Redacted()); err != nil || again.Redacted() != dsn.Redacted() {
			t.Errorf("%s reads back as %s, %v", dsn, again, err)
		}
	}
}

func passwordOf(t *testing.T, dsn DSN) string {
	switch dsn.Driver {
	case Postgres:
		config, err := dsn.PostgresConfig()
		if err != nil {
			t.Fatal(err)
		}
		return config.Password
	case MySQL:
		config, err := mysql.ParseDSN(dsn.text)
		if err != nil {
			t.Fatal(err)
		}
		return config.Passwd
	}
	return ""
}

func TestLibpqVariablesAreTakenIn(t *testing.T) {
	clearLibpqVariables(t)
	for variable, value := range map[string]string{"PGHOST": "db", "PGUSER": "r", "PGDATABASE": "shop", "PGPASSWORD": "secret", "PGTZ": "Asia/Tokyo"} {
		t.Setenv(variable, value)
	}
	dsn, err := ParseDSN("", "")
	if err != nil || dsn.Redacted() != "postgres://r@db/shop" || dsn.HasPassword() || passwordOf(t, dsn) != "secret" {
		t.Fatalf("got %s, %v", dsn, err)
	}
}

func TestAMalformedDSNShowsNoPassword(t *testing.T) {
	clearLibpqVariables(t)
	for _, c := range [][2]string{
		{"", "postgres://r:secret@db:port/shop"}, {"", "postgres://r:secret%zz@db/shop"}, {"", "postgres://r:secret/shop"},
		{"", "host=db password=very secret"}, {"", "host=db password='secret"}, {"", "Host=db;Password=secret"}, {"", "user= password=secret"},
		{"", "host=db password=secret port=x"}, {"", "postgres://r:secret@db/shop?sslmode=maybe"}, {"", "postgres://db/shop?sslmode=require;password=secret"},
		{"", "r:secret@db:3306/shop"}, {"", "postgres:/r:secret@db/shop"}, {"", "oracle://r:secret@db"}, {"", "r:secret@tcp(db/shop"}, {"", "r:secret@tcp(db)/shop?tls=secret"},
		{"mysql", "postgres://r:secret@db/shop"}, {"mysql", "r:secret"}, {"pgx", "r:secret@tcp(db)/shop"}, {"mysql", ""}, {"", "mysql://r:secret@d)b"}, {"oracle", "app.db"}, {"", ":memory:"},
	} {
		dsn, err := ParseDSN(c[0], c[1])
		if err == nil && dsn.Driver == Postgres {
			_, err = dsn.PostgresConfig()
		}
		if shown := fmt.Sprint(dsn, err, fault.HintsOf(err)); fault.StatusOf(err) != fault.Usage || fault.HintsOf(err) == nil || strings.Contains(shown, "secret") {
			t.Errorf("%q: %s", c, shown)
		}
	}
}

func TestAPasswordThatCouldBeParametersIsRefusedUnshown(t *testing.T) {
	for _, text := range []string{"postgres://r:12?a=Zq7@db/shop", "mysql://r:x@y?a=Zq7@db"} {
		if _, err := ParseDSN("", text); err == nil || !strings.Contains(err.Error(), "%40") || strings.Contains(err.Error(), "Zq7") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

// FuzzPassword puts any password, unescaped, into each form.
func FuzzPassword(f *testing.F) {
	clearLibpqVariables(f)
	for _, seed := range []string{"", "@", "/?a=", "%", "' ", ")/", "#:", "@?A=", "@x/y?a=\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, middle string) {
		for _, form := range []string{"postgres://r:%s@db/shop", "mysql://r:%s@db/shop", "r:%s@tcp(db)/shop"} {
			dsn, err := ParseDSN("", fmt.Sprintf(form, "Zq7"+middle+"Zq7"))
			if shown := fmt.Sprint(dsn, err, fault.HintsOf(err)); strings.Contains(shown, "Zq7") {
				t.Fatalf("%s with %q shows %s", form, middle, shown)
			}
		}
	})
}

func FuzzDSN(f *testing.F) {
	clearLibpqVariables(f)
	for _, seed := range []string{"postgres://r:p@a:1,b/d?x=y", "host=a dbname='b'", "r:p@tcp(a)/d?tls=true", "mysql://r@a/d", "mysql:// r@", "file:a%20b?x", os.DevNull} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		dsn, err := ParseDSN("", text)
		if err != nil {
			if fault.StatusOf(err) != fault.Usage {
				t.Fatalf("%q: %v", text, err)
			}
			return
		}
		if again, err := ParseDSN(string(dsn.Driver), dsn.Redacted()); err != nil || again.Redacted() != dsn.Redacted() || again.HasPassword() {
			t.Fatalf("%q is stored as %s, which reads back as %s, %v", text, dsn, again, err)
		}
	})
}
