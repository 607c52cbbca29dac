package dbtest

import (
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"
)

var lastServerID atomic.Int64

// StartBinlog starts a server whose binary log can be captured, and that can be a primary or a replica.
func StartBinlog(engine Engine, settings ...string) (*MySQLServer, error) {
	own := []string{"log-bin=binlog", "binlog-format=ROW", "binlog-row-metadata=FULL", "log-slave-updates", "sync-binlog=0",
		"relay-log=relay", "server-id=" + strconv.FormatInt(lastServerID.Add(1), 10)}
	if engine == MySQL {
		own = append(own, "gtid-mode=ON", "enforce-gtid-consistency=ON")
	}
	return StartMySQL(engine, append(own, settings...)...)
}

// NewBinlog is StartBinlog for a server that belongs to one test.
func NewBinlog(t testing.TB, engine Engine, settings ...string) *MySQLServer {
	t.Helper()
	m, err := StartBinlog(engine, settings...)
	Must(t, err)
	t.Cleanup(m.Close)
	return m
}

// SharedBinlog returns the package's server with a binary log, which starts on first use.
// A test that stops it, changes its global settings or purges its log needs [NewBinlog].
func SharedBinlog(t testing.TB, engine Engine) *MySQLServer {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	key := engine + " with a log"
	if shared.mysql[key] == nil {
		server, err := StartBinlog(engine)
		Must(t, err)
		shared.mysql[key] = server
	}
	return shared.mysql[key]
}

// either picks the engine's spelling.
func (m *MySQLServer) either(mariaDB, mysql string) string {
	if m.Engine == MariaDB {
		return mariaDB
	}
	return mysql
}

// GTIDPosition returns the end of the server's log.
func (m *MySQLServer) GTIDPosition() (string, error) {
	return m.Admin.QueryValue("SELECT " + m.either("@@gtid_binlog_pos", "@@gtid_executed"))
}

// Follow makes the server a replica of primary, from where its own log ends.
func (m *MySQLServer) Follow(primary *MySQLServer) error {
	if m.Engine == MariaDB {
		return m.Admin.Run("SET GLOBAL gtid_slave_pos = @@gtid_binlog_pos",
			fmt.Sprintf("CHANGE MASTER TO master_host = '127.0.0.1', master_port = %d, master_user = 'root', master_use_gtid = slave_pos, master_connect_retry = 1", primary.Port),
			"START SLAVE")
	}
	return m.Admin.Run(
		fmt.Sprintf("CHANGE REPLICATION SOURCE TO source_host = '127.0.0.1', source_port = %d, source_user = 'root', source_auto_position = 1, source_connect_retry = 1", primary.Port),
		"START REPLICA")
}

// AwaitReplication returns when the replica has all that its primary has now.
func (m *MySQLServer) AwaitReplication(primary *MySQLServer) error {
	position, err := primary.GTIDPosition()
	if err != nil {
		return err
	}
	wait := m.either("MASTER_GTID_WAIT", "WAIT_FOR_EXECUTED_GTID_SET")
	answer, err := m.Admin.QueryValue(fmt.Sprintf("SELECT %s('%s', %d)", wait, position, int(patience.Seconds())))
	if err == nil && answer != "0" {
		return fmt.Errorf("the replica has not reached %s:\n%s", position, m.Log())
	}
	return err
}

// Promote ends the server's replication.
func (m *MySQLServer) Promote() error { return m.Admin.Run("STOP REPLICA", "RESET REPLICA ALL") }

// PurgeLog begins a new file of the log, and removes all the others.
func (m *MySQLServer) PurgeLog() error {
	if err := m.Admin.Run("FLUSH LOCAL BINARY LOGS"); err != nil {
		return err
	}
	// A file stays while a reader that has gone is still listed, and on MariaDB until its commits are synced.
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		files, err := m.Admin.Query("SHOW BINARY LOGS")
		if err != nil || len(files) == 1 {
			return err
		}
		if err := m.Admin.Run("PURGE BINARY LOGS TO '" + files[len(files)-1][0] + "'"); err != nil {
			return err
		}
	}
	return fmt.Errorf("the old files of the log are still there after %v", patience)
}

// ResetLog removes the whole log, so that the server gives its GTIDs again.
func (m *MySQLServer) ResetLog() error {
	return m.Admin.Run(m.either("RESET MASTER", "RESET BINARY LOGS AND GTIDS"))
}

// CreateLogReader makes a user without a password who may read the log and the database, and returns its DSN.
func (d *Database) CreateLogReader() (dsn string, err error) {
	user := uniqueName("follower")
	err = d.Run("CREATE USER "+user, "GRANT SELECT ON "+d.Name+".* TO "+user, "GRANT REPLICATION SLAVE ON *.* TO "+user)
	return d.DSNFor(user, ""), err
}

// LogReader is CreateLogReader for a test.
func (d *Database) LogReader(t testing.TB) (dsn string) {
	t.Helper()
	dsn, err := d.CreateLogReader()
	Must(t, err)
	return dsn
}

// On returns the database of the same name on a replica.
func (d *Database) On(replica *MySQLServer) (*Database, error) {
	return replica.open(replica.Engine, d.Name, "root")
}
