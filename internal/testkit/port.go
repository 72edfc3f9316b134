package testkit

import (
	"fmt"
	"math/rand/v2"
	"net"
)

// FreeAddress returns a loopback address for a program that cannot listen on
// port 0. The port is below those that the system hands out, so no other
// socket is given it before the program starts, or while it restarts.
func FreeAddress() (address string) {
	for range 100 {
		address = fmt.Sprint("127.0.0.1:", 10000+rand.N(22000))
		if listener, err := net.Listen("tcp", address); err == nil && listener.Close() == nil {
			break
		}
	}
	return address
}
