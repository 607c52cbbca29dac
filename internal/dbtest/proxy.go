package dbtest

import (
	"bytes"
	"io"
	"net"
	"sync"
	"testing"
)

// Proxy forwards loopback TCP connections to a server, and fails as a network does.
type Proxy struct {
	listener net.Listener

	mu      sync.Mutex
	changed *sync.Cond
	target  string
	stalled bool
	stallAt []byte
	latency Latency
	clients map[net.Conn]bool
}

// StartProxy listens on a free port and forwards to target, a host:port.
func StartProxy(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, target: target, clients: map[net.Conn]bool{}}
	p.changed = sync.NewCond(&p.mu)
	go p.accept()
	return p, nil
}

// NewProxy starts a proxy that belongs to one test.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	p, err := StartProxy(target)
	Must(t, err)
	t.Cleanup(p.Close)
	return p
}

// Addr is the host:port that clients connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Stall forwards nothing and closes nothing, on open connections and new ones, until Resume.
func (p *Proxy) Stall() { p.change(func() { p.stalled = true }) }

// StallAt stalls the proxy once, before it forwards a read that holds text.
func (p *Proxy) StallAt(text string) { p.change(func() { p.stallAt = []byte(text) }) }

// Stalled says whether the proxy waits for Resume.
func (p *Proxy) Stalled() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stalled
}

// Resume forwards again, starting with what was held back.
func (p *Proxy) Resume() { p.change(func() { p.stalled = false }) }

// Redirect sends new connections to another server, as a failover does.
func (p *Proxy) Redirect(target string) { p.change(func() { p.target = target }) }

// Cut closes every open connection. New ones are still accepted.
func (p *Proxy) Cut() {
	p.change(func() {
		for client := range p.clients {
			_ = client.Close()
		}
		clear(p.clients)
	})
}

// Close stops listening and closes every connection.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Cut()
}

func (p *Proxy) change(apply func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	apply()
	p.changed.Broadcast()
}

// awaitFlow blocks while the proxy is stalled, unless client is cut.
func (p *Proxy) awaitFlow(client net.Conn, data []byte) (target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stallAt != nil && bytes.Contains(data, p.stallAt) {
		p.stalled, p.stallAt = true, nil
	}
	for p.stalled && p.clients[client] {
		p.changed.Wait()
	}
	return p.target
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.change(func() { p.clients[client] = true })
		go p.serve(client)
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer p.change(func() { delete(p.clients, client) })
	defer client.Close()
	server, err := net.Dial("tcp", p.awaitFlow(client, nil))
	if err != nil {
		return
	}
	defer server.Close()
	done := make(chan struct{}, 2)
	p.mu.Lock()
	latency := p.latency
	p.mu.Unlock()
	forward := func(to io.Writer, from net.Conn) {
		defer func() { done <- struct{}{} }()
		if latency.RoundTrip > 0 {
			delayed := newDelayedWriter(to, latency)
			defer delayed.drain()
			to = delayed
		}
		buffer := make([]byte, 64<<10)
		for {
			n, readErr := from.Read(buffer)
			p.awaitFlow(client, buffer[:n])
			if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
				return
			}
		}
	}
	go forward(server, client)
	go forward(client, server)
	<-done
}
