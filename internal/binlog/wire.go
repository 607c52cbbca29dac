package binlog

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"time"

	driver "github.com/go-sql-driver/mysql"

	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// ErrIdle says that the deadline has passed. Nothing is lost, and reading may go on.
var ErrIdle = errors.New("the deadline has passed")

const (
	wireBuffer = 256 << 10
	maxPacket  = 1<<24 - 1 // a packet of this size goes on in the next

	// A reader counts as behind when both of these are passed between two deadlines, in bytes and in bytes a second.
	behindSize = 32 << 10
	behindRate = 8 << 20

	// The server sends a heartbeat each second, except while MariaDB seeks a position in a file.
	usualHeartbeat = time.Second
	silenceLimit   = time.Minute
)

// wire reads the messages of a dump. A message is one packet, or several if it is long.
type wire struct {
	conn     net.Conn
	in       *bufio.Reader
	deadline time.Time
	patient  bool          // reads wait past the deadline, since a message cannot be left half read
	silence  time.Duration // spent waiting since the last byte
	heardAt  time.Time     // when the wait for that byte began

	idleAt   time.Time // when the deadline last passed
	received int       // since then
	behind   bool      // as of then

	left      int  // of the packet that Read is in
	continues bool // another packet follows it
}

func newWire(conn net.Conn) *wire {
	w := &wire{conn: conn}
	w.in = bufio.NewReaderSize(readerFunc(w.receive), wireBuffer)
	return w
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(into []byte) (int, error) { return f(into) }

func (w *wire) receive(into []byte) (int, error) {
	start, deadline := time.Now(), w.deadline
	if w.patient || deadline.IsZero() {
		deadline = start.Add(silenceLimit)
	}
	if err := w.conn.SetReadDeadline(deadline); err != nil {
		return 0, sqldb.Classify(err)
	}
	size, err := w.conn.Read(into)
	switch {
	case size > 0:
		w.silence, w.heardAt, w.received = 0, start, w.received+size
		return size, nil
	case !errors.Is(err, os.ErrDeadlineExceeded):
		return 0, fault.Transient("the connection for the binary log was lost: %v", err)
	}
	if w.silence += time.Since(start); w.silence >= silenceLimit {
		return 0, fault.Transient("the connection for the binary log has been silent for %s", silenceLimit)
	}
	w.behind = w.received >= max(behindSize, int(time.Since(w.idleAt).Seconds()*behindRate))
	w.received, w.idleAt = 0, time.Now()
	return 0, ErrIdle
}

// next returns a message that fits the buffer, valid until the next call.
// Of a longer one, whole is false and it returns the first bytes; Read then gives all of it.
func (w *wire) next() (message []byte, whole bool, err error) {
	w.patient = false
	header, err := w.in.Peek(4)
	if err != nil {
		return nil, false, err
	}
	size := 4 + packetSize(header)
	packet, err := w.in.Peek(min(size, wireBuffer))
	if err != nil {
		return nil, false, err
	}
	if size > wireBuffer {
		w.left, w.continues, w.patient = 0, true, true
		return packet[4:], false, nil
	}
	_, err = w.in.Discard(size)
	return packet[4:], true, err
}

// awaitStart waits for the server's first answer, and takes it only if it is a refusal.
func (w *wire) awaitStart() error {
	start, err := w.in.Peek(5)
	if err != nil || start[4] == 0 {
		return err
	}
	message, _, err := w.next()
	if err != nil {
		return err
	}
	return serverError(message)
}

func packetSize(header []byte) int { return int(binary.LittleEndian.Uint32(header) & maxPacket) }

// Read reads the long message that next has announced, up to io.EOF.
func (w *wire) Read(into []byte) (int, error) {
	for w.left == 0 {
		if !w.continues {
			return 0, io.EOF
		}
		var header [4]byte
		if _, err := io.ReadFull(w.in, header[:]); err != nil {
			return 0, err
		}
		w.left = packetSize(header[:])
		w.continues = w.left == maxPacket
	}
	size, err := w.in.Read(into[:min(len(into), w.left)])
	w.left -= size
	return size, err
}

// serverError reads a message that is no event.
func serverError(message []byte) error {
	in := cursor{rest: message}
	if in.byte() != 0xFF {
		return fault.Transient("the server ended the binary log")
	}
	refusal := &driver.MySQLError{Number: uint16(in.little(2))}
	if len(in.rest) > 0 && in.rest[0] == '#' {
		in.take(len("#HY000"))
	}
	refusal.Message = string(in.rest)
	return refusal
}
