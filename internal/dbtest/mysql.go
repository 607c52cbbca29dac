package dbtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
)

// MySQLServer is a throwaway MariaDB or MySQL server whose root has no password.
type MySQLServer struct {
	server
	Engine Engine
	// Admin is the database "mysql".
	Admin *Database

	program string
	flags   []string
}

// StartMySQL creates and starts a MariaDB or MySQL server. Settings look like "autocommit=0".
func StartMySQL(engine Engine, settings ...string) (_ *MySQLServer, err error) {
	m := &MySQLServer{Engine: engine}
	defer func() {
		if err != nil {
			m.Close()
		}
	}()
	if err := m.prepare(); err != nil {
		return nil, err
	}
	// With 2, a commit is written but not synced, which survives Crash.
	m.flags = []string{"--no-defaults", "--datadir=" + m.DataDir(), "--innodb-flush-log-at-trx-commit=2"}
	install := m.installMariaDB
	if engine == MySQL {
		install = m.installMySQL
	}
	if err := install(); err != nil {
		return nil, err
	}
	m.flags = append(m.flags, "--bind-address=127.0.0.1", "--port="+strconv.Itoa(m.Port),
		"--socket="+filepath.Join(m.Dir, "socket"), "--character-set-server=utf8mb4", "--max-connections=300")
	for _, setting := range settings {
		m.flags = append(m.flags, "--"+setting)
	}
	if m.Admin, err = m.open(engine, "mysql", "root"); err != nil {
		return nil, err
	}
	return m, m.Start()
}

// NewMySQL starts a server that belongs to one test.
func NewMySQL(t testing.TB, engine Engine, settings ...string) *MySQLServer {
	t.Helper()
	m, err := StartMySQL(engine, settings...)
	Must(t, err)
	t.Cleanup(m.Close)
	return m
}

func (m *MySQLServer) installMariaDB() (err error) {
	if m.program, err = SystemProgram("mariadbd", "mariadb-server-core"); err != nil {
		return err
	}
	m.flags = append(m.flags, "--innodb-log-file-size=32M")
	return m.run("mariadb-install-db", append(m.flags, "--auth-root-authentication-method=normal", "--skip-test-db")...)
}

func (m *MySQLServer) installMySQL() error {
	m.program = filepath.Join(os.Getenv("CDC_TEST_MYSQL_BIN"), "mysqld")
	if _, err := os.Stat(m.program); err != nil {
		return fmt.Errorf("%w; set CDC_TEST_MYSQL_BIN to the directory of mysqld, as `scripts/test --all` does", err)
	}
	m.flags = append(m.flags, "--skip-log-bin", "--loose-mysqlx=OFF")
	return m.run(m.program, append(m.flags, "--initialize-insecure")...)
}

// SystemProgram finds a program on PATH or in /usr/sbin, which an ordinary user's
// PATH lacks. Its error names the Debian package to install.
func SystemProgram(name, debianPackage string) (string, error) {
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed: run `apt-get install %s`", name, debianPackage)
}

// Start starts a stopped server and waits until it takes connections.
func (m *MySQLServer) Start() error {
	return m.launch(m.command(m.program, m.flags...), m.Admin.SQL.PingContext)
}

// Stop shuts the server down cleanly.
func (m *MySQLServer) Stop() error { return m.halt(syscall.SIGTERM) }

// Crash kills the server: the next start runs crash recovery.
func (m *MySQLServer) Crash() error { return m.halt(syscall.SIGKILL) }

// Restart is Stop and then Start.
func (m *MySQLServer) Restart() error {
	if err := m.Stop(); err != nil {
		return err
	}
	return m.Start()
}

// Close ends the server and removes its files.
func (m *MySQLServer) Close() { m.remove(syscall.SIGKILL) }

// CreateDatabase makes an empty database.
func (m *MySQLServer) CreateDatabase() (*Database, error) {
	name := uniqueName("db")
	if err := m.Admin.Run("CREATE DATABASE " + name); err != nil {
		return nil, err
	}
	return m.Open(name)
}

// Open returns a database that exists.
func (m *MySQLServer) Open(name string) (*Database, error) { return m.open(m.Engine, name, "root") }

// Database makes an empty database for one test.
func (m *MySQLServer) Database(t testing.TB) *Database {
	t.Helper()
	db, err := m.CreateDatabase()
	Must(t, err)
	t.Cleanup(db.Close)
	return db
}
