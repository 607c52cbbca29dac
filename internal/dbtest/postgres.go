package dbtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// Postgres is a throwaway PostgreSQL server with wal_level=logical.
// It trusts every role until [Postgres.RequireTLS].
type Postgres struct {
	server
	// Admin is the database "postgres".
	Admin *Database

	version int
}

// Without fsync a server still survives Crash, which leaves the page cache intact.
var postgresDefaults = []string{
	"listen_addresses=127.0.0.1", "unix_socket_directories=", "wal_level=logical",
	"max_replication_slots=200", "max_wal_senders=100", "max_connections=300",
	"fsync=off", "shared_buffers=32MB", "timezone=UTC", "log_timezone=UTC",
}

// PostgresProgram returns the path of one of PostgreSQL's programs, such as psql.
func PostgresProgram(name string) (string, error) {
	dir := os.Getenv("CDC_TEST_PG_BIN")
	if dir == "" {
		// Every supported version has two digits, so the newest sorts last.
		found, _ := filepath.Glob("/usr/lib/postgresql/[1-9][0-9]/bin/initdb")
		if len(found) == 0 {
			return "", errors.New("PostgreSQL is not installed: run `apt-get install postgresql`, or set CDC_TEST_PG_BIN to the directory of initdb")
		}
		dir = filepath.Dir(slices.Max(found))
	}
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%w; CDC_TEST_PG_BIN must name the directory of PostgreSQL's programs", err)
	}
	return path, nil
}

// StartPostgres creates and starts a server. Settings look like "wal_sender_timeout=2s".
func StartPostgres(settings ...string) (*Postgres, error) {
	return startPostgres(func(p *Postgres) error {
		err := p.runProgram("initdb", "--pgdata", p.DataDir(), "--username=postgres", "--auth=trust",
			"--encoding=UTF8", "--locale=C", "--no-sync")
		if err != nil {
			return err
		}
		plugins, err := allowWal2json()
		if err != nil {
			return err
		}
		return p.Configure(slices.Concat(postgresDefaults, plugins, settings)...)
	})
}

// HasPostgresSetting reports whether the PostgreSQL under test knows a setting. One that it does not know keeps it from starting.
func HasPostgresSetting(name string) (bool, error) {
	described, err := postgresSettings()
	return strings.Contains("\n"+described, "\n"+name+"\t"), err
}

var postgresSettings = sync.OnceValues(func() (string, error) {
	program, err := PostgresProgram("postgres")
	if err != nil {
		return "", err
	}
	described, err := exec.Command(program, "--describe-config").Output()
	return string(described), err
})

// allowWal2json returns the setting that recent minor releases need before a slot may use wal2json, our oracle and peer.
func allowWal2json() ([]string, error) {
	if known, err := HasPostgresSetting("output_plugin_libraries"); !known {
		return nil, err
	}
	return []string{"output_plugin_libraries=pgoutput, test_decoding, wal2json"}, nil
}

// NewPostgres starts a server that belongs to one test.
func NewPostgres(t testing.TB, settings ...string) *Postgres {
	t.Helper()
	p, err := StartPostgres(settings...)
	Must(t, err)
	t.Cleanup(p.Close)
	return p
}

func startPostgres(fillDataDir func(*Postgres) error) (_ *Postgres, err error) {
	p := &Postgres{}
	defer func() {
		if err != nil {
			p.Close()
		}
	}()
	if err := p.prepare(); err != nil {
		return nil, err
	}
	if err := fillDataDir(p); err != nil {
		return nil, err
	}
	version, err := os.ReadFile(filepath.Join(p.DataDir(), "PG_VERSION"))
	if err != nil {
		return nil, err
	}
	if p.version, err = strconv.Atoi(strings.TrimSpace(string(version))); err != nil {
		return nil, err
	}
	if p.Admin, err = p.Open("postgres"); err != nil {
		return nil, err
	}
	return p, p.Start()
}

func (p *Postgres) runProgram(name string, args ...string) error {
	program, err := PostgresProgram(name)
	if err != nil {
		return err
	}
	return p.run(program, args...)
}

// Version is the major version, such as 15.
func (p *Postgres) Version() int { return p.version }

// Configure adds settings such as "port=5433", which take effect at the next start or reload.
func (p *Postgres) Configure(settings ...string) error {
	path := filepath.Join(p.DataDir(), "postgresql.conf")
	conf, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		conf = fmt.Appendf(conf, "%s = '%s'\n", name, strings.ReplaceAll(value, "'", "''"))
	}
	return p.writeFile(path, conf)
}

// Start starts a stopped server and waits until it takes connections.
func (p *Postgres) Start() error {
	program, err := PostgresProgram("postgres")
	if err != nil {
		return err
	}
	return p.launch(p.command(program, "-D", p.DataDir(), "-p", strconv.Itoa(p.Port)), p.Admin.SQL.PingContext)
}

// Stop is a fast shutdown: it ends sessions, and waits for replication clients to catch up.
func (p *Postgres) Stop() error { return p.halt(syscall.SIGINT) }

// Crash is an immediate shutdown: the next start runs crash recovery.
func (p *Postgres) Crash() error { return p.halt(syscall.SIGQUIT) }

// Restart is Stop and then Start.
func (p *Postgres) Restart() error {
	if err := p.Stop(); err != nil {
		return err
	}
	return p.Start()
}

// Close ends the server and removes its files.
func (p *Postgres) Close() { p.remove(syscall.SIGQUIT) }

// Open returns a database that exists, such as the one a standby has from its primary.
func (p *Postgres) Open(name string) (*Database, error) { return p.open(PostgreSQL, name, "postgres") }

// CreateDatabase makes an empty database. Its name is unique on the server, so it also serves as a slot's.
func (p *Postgres) CreateDatabase() (*Database, error) {
	name := uniqueName("db")
	if err := p.Admin.Run("CREATE DATABASE " + name); err != nil {
		return nil, err
	}
	return p.Open(name)
}

// Database makes an empty database whose slots are dropped when the test ends.
func (p *Postgres) Database(t testing.TB) *Database {
	t.Helper()
	db, err := p.CreateDatabase()
	Must(t, err)
	t.Cleanup(func() {
		db.Close()
		// The test may have left the server stopped, and then the slots do no harm.
		_ = p.Admin.Run("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE NOT active AND database = '" + db.Name + "'")
	})
	return db
}
