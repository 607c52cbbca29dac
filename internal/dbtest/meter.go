package dbtest

import (
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
)

// Meter forwards loopback TCP connections to a server, and counts the bytes that pass in both directions.
type Meter struct {
	listener net.Listener
	bytes    atomic.Int64
}

// StartMeter listens on a free port and forwards to target, a host:port.
func StartMeter(target string) (*Meter, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	m := &Meter{listener: listener}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go m.forward(client, target)
		}
	}()
	return m, nil
}

// NewMeter starts a meter that belongs to one test.
func NewMeter(t testing.TB, target string) *Meter {
	t.Helper()
	m, err := StartMeter(target)
	Must(t, err)
	t.Cleanup(m.Close)
	return m
}

// DSN is a database's, through the meter.
func (m *Meter) DSN(db *Database) string {
	return strings.Replace(db.DSN(), db.Addr, m.listener.Addr().String(), 1)
}

// Bytes returns the count so far.
func (m *Meter) Bytes() int64 { return m.bytes.Load() }

// Close stops listening. A connection ends with its client or its server.
func (m *Meter) Close() { _ = m.listener.Close() }

func (m *Meter) forward(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, io.TeeReader(client, counter{&m.bytes}))
		_ = server.Close()
	}()
	_, _ = io.Copy(client, io.TeeReader(server, counter{&m.bytes}))
}

type counter struct{ bytes *atomic.Int64 }

func (c counter) Write(data []byte) (int, error) {
	c.bytes.Add(int64(len(data)))
	return len(data), nil
}
