package dbtest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

// The kernel hands out no port of this range by itself.
const lowestPort, portCount = 12000, 20000

// claims are UDP sockets, kept open so that no other test process chooses a port while its server is stopped.
var claims sync.Map

// FreePort returns a loopback port on which nothing listens, and which stays this process's own.
func FreePort() (int, error) {
	var err error
	for range 100 {
		port := lowestPort + rand.IntN(portCount)
		if err = claim(port); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("no loopback port is free: %w", err)
}

func claim(port int) error {
	address := fmt.Sprintf("127.0.0.1:%d", port)
	socket, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	claims.Store(port, socket)
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return listener.Close()
}
