package binlog

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	driver "github.com/go-sql-driver/mysql"

	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

const loginTimeout = 20 * time.Second

// dump opens a connection on which the server sends its log, until ctx ends. A nil position is the start of the oldest file.
func (s *Server) dump(ctx context.Context, from *Position, heartbeat time.Duration) (*events, error) {
	conn, err := s.logIn(ctx)
	if err != nil {
		return nil, classify(err)
	}
	socket := conn.Conn.Conn
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	log := &events{wire: newWire(socket), close: func() { stop(); _ = socket.Close() }}
	if err := s.askForLog(conn, from, heartbeat); err != nil {
		log.close()
		return nil, classify(err)
	}
	return log, nil
}

func (s *Server) logIn(ctx context.Context) (*client.Conn, error) {
	to, err := s.db.MySQLEndpoint(ctx)
	if err != nil {
		return nil, err
	}
	socket, err := to.Dial(ctx, to.Network, to.Address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	dial := func(context.Context, string, string) (net.Conn, error) {
		return socket, socket.SetDeadline(time.Now().Add(loginTimeout))
	}
	return client.ConnectWithDialer(ctx, to.Network, to.Address, to.User, to.Password, "", dial, func(conn *client.Conn) error {
		conn.SetTLSConfig(to.TLS)
		return nil
	})
}

func (s *Server) askForLog(conn *client.Conn, from *Position, heartbeat time.Duration) error {
	answer, err := conn.Execute("SELECT " + identitySQL)
	if err != nil {
		return err
	}
	if identity, _ := answer.GetString(0, 0); identity != s.identity {
		return fault.Transient("two connections to one address reached different servers")
	}
	patience := 24 * time.Hour // a reader that is copying a table reads nothing for a while
	if s.Impatient {
		patience = time.Minute
	}
	settings := fmt.Sprintf("SET net_write_timeout = %[2]d, @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE',"+
		" @master_heartbeat_period = %[1]d, @source_heartbeat_period = %[1]d, @mariadb_slave_capability = 4", heartbeat.Nanoseconds(), patience/time.Second)
	if s.MariaDB && from != nil {
		settings += ", @slave_gtid_strict_mode = 1, @slave_connect_state = '" + from.String() + "'"
	}
	if _, err := conn.Execute(settings); err != nil {
		return err
	}
	command, err := s.dumpCommand(from)
	if err != nil {
		return err
	}
	conn.ResetSequence()
	return conn.WritePacket(append(make([]byte, 4), command...))
}

func (s *Server) dumpCommand(from *Position) ([]byte, error) {
	const firstEvent = 4
	order := binary.LittleEndian
	// A second reader with the same id would evict the first, which may be a real replica. People choose low ones.
	id := 1<<31 | rand.Uint32()
	if s.MariaDB || from == nil {
		command := order.AppendUint32([]byte{mysql.COM_BINLOG_DUMP}, firstEvent)
		return order.AppendUint32(order.AppendUint16(command, 0), id), nil
	}
	set, err := mysql.ParseMysqlGTIDSet(from.String())
	if err != nil {
		return nil, err
	}
	encoded := set.Encode()
	command := order.AppendUint32(order.AppendUint16([]byte{mysql.COM_BINLOG_DUMP_GTID}, 0), id)
	command = order.AppendUint64(order.AppendUint32(command, 0), firstEvent) // no file's name
	return append(order.AppendUint32(command, uint32(len(encoded))), encoded...), nil
}

// classify gives go-mysql's errors the statuses that those of the SQL driver have.
func classify(err error) error {
	if refusal, ok := errors.AsType[*mysql.MyError](err); ok {
		return sqldb.Classify(&driver.MySQLError{Number: refusal.Code, Message: refusal.Message})
	}
	if errors.Is(err, mysql.ErrBadConn) || strings.Contains(err.Error(), mysql.ErrBadConn.Error()) {
		return fault.Transient("%v", err)
	}
	return sqldb.Classify(err)
}

// The server's numbers for errors.
const (
	errAccessDenied   = 1045
	errNeedsPrivilege = 1227
	errCannotSendLog  = 1236
	errSameServerID   = 4052
	errNoSuchTable    = 1146
	errTableDenied    = 1142
)

func errorNumber(err error) uint16 {
	if refusal, ok := errors.AsType[*driver.MySQLError](err); ok {
		return refusal.Number
	}
	return 0
}
