// Package loopback says which hosts are this machine, where a secret may travel in the clear.
package loopback

import (
	"net/netip"
	"strings"
)

// Is reports whether a host, given without port or brackets, is localhost or a loopback address.
func Is(host string) bool {
	addr, _ := netip.ParseAddr(host) // a name gives the zero address
	return addr.IsLoopback() || strings.EqualFold(host, "localhost")
}
