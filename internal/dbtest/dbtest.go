// Package dbtest runs throwaway database servers for tests and scripts.
//
// Each server lives in a temporary directory and listens on a free loopback port.
// Functions that take a testing.TB fail the test and clean up after it; the
// others return errors, and their caller closes the server.
//
// Most tests need only a database on a server that their package shares:
//
//	func TestMain(m *testing.M) { dbtest.Main(m) }
//
//	func TestSomething(t *testing.T) {
//		db := dbtest.PostgreSQL.Database(t)
//		db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
//	}
//
// CDC_TEST_PG_BIN names the directory of the PostgreSQL binaries, by default
// Debian's newest. CDC_TEST_MYSQL_BIN names MySQL's, and adds it to [Engines].
package dbtest

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
)

// Engine is a kind of database.
type Engine string

// The engines that cdc supports.
const (
	PostgreSQL Engine = "postgresql"
	MariaDB    Engine = "mariadb"
	MySQL      Engine = "mysql"
	SQLite     Engine = "sqlite"
)

// Engines lists the engines that this run tests.
func Engines() []Engine {
	return append([]Engine{PostgreSQL, SQLite}, MySQLEngines()...)
}

// MySQLEngines lists those of [Engines] that speak MySQL's protocol.
func MySQLEngines() []Engine {
	if os.Getenv("CDC_TEST_MYSQL_BIN") != "" {
		return []Engine{MariaDB, MySQL}
	}
	return []Engine{MariaDB}
}

// Driver is the engine's name in database/sql and for --driver.
func (e Engine) Driver() string {
	switch e {
	case PostgreSQL:
		return "pgx"
	case SQLite:
		return "sqlite"
	default:
		return "mysql"
	}
}

// Database returns an empty database on the package's shared server, or in a new SQLite file.
func (e Engine) Database(t testing.TB) *Database {
	t.Helper()
	switch e {
	case PostgreSQL:
		return SharedPostgres(t).Database(t)
	case SQLite:
		db, err := OpenSQLite(filepath.Join(t.TempDir(), uniqueName("db")+".sqlite"))
		Must(t, err)
		t.Cleanup(db.Close)
		return db
	default:
		return SharedMySQL(t, e).Database(t)
	}
}

var shared = struct {
	sync.Mutex
	postgres *Postgres
	mysql    map[Engine]*MySQLServer
	kafka    *Kafka
}{mysql: map[Engine]*MySQLServer{}}

// SharedPostgres returns the package's PostgreSQL server, which starts on first use.
// A test that stops a server or changes its settings needs [NewPostgres].
func SharedPostgres(t testing.TB) *Postgres {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.postgres == nil {
		server, err := StartPostgres()
		Must(t, err)
		shared.postgres = server
	}
	return shared.postgres
}

// SharedMySQL returns the package's MariaDB or MySQL server, which starts on first use.
func SharedMySQL(t testing.TB, engine Engine) *MySQLServer {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.mysql[engine] == nil {
		server, err := StartMySQL(engine)
		Must(t, err)
		shared.mysql[engine] = server
	}
	return shared.mysql[engine]
}

// SharedKafka returns the package's Kafka cluster, which starts on first use. A test that kills a node must not be parallel.
func SharedKafka(t testing.TB) *Kafka {
	t.Helper()
	OnlyWithAll(t, "Kafka needs Java")
	shared.Lock()
	defer shared.Unlock()
	if shared.kafka == nil {
		cluster, err := StartKafka("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC") // these start sooner
		Must(t, err)
		shared.kafka = cluster
	}
	return shared.kafka
}

// Main runs a package's tests and then removes its shared servers. Call it from TestMain.
func Main(m *testing.M) {
	m.Run()
	shared.Lock()
	defer shared.Unlock()
	if shared.postgres != nil {
		shared.postgres.Close()
	}
	for _, server := range shared.mysql {
		server.Close()
	}
	if shared.kafka != nil {
		shared.kafka.Close()
	}
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var lastName atomic.Int64

func uniqueName(prefix string) string {
	return fmt.Sprintf("%s%d", prefix, lastName.Add(1))
}
