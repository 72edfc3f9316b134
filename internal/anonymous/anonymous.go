// Package anonymous lets the demo run a server without sign-in. It is internal
// so that no program which mounts the server can turn that on.
package anonymous

import (
	"context"
	"net"
	"net/http"
	"net/url"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/loopback"
)

type key struct{}

// Allow returns a handler whose requests the server takes as those of one
// person, who is a reviewer and, where only an agent can act, an agent too.
func Allow(server http.Handler, name string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		server.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), key{}, name)))
	})
}

// Person returns the name that Allow gave a request, or "". It is an error if
// such a request comes from another machine, or from another site's page.
func Person(r *http.Request) (string, error) {
	name, _ := r.Context().Value(key{}).(string)
	if name == "" {
		return "", nil
	}
	local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	site, origin := r.Header.Get("Sec-Fetch-Site"), r.Header.Get("Origin")
	switch {
	case local == nil || !onLoopback(local.String()) || !onLoopback(r.RemoteAddr) ||
		r.Header.Get("Forwarded") != "" || r.Header.Get("X-Forwarded-For") != "":
		return "", call.Errorf(call.ErrForbidden, "without sign-in, only this machine is served, on loopback")
	case !onLoopback(r.Host): // a page can point its own name at 127.0.0.1
		return "", call.Errorf(call.ErrForbidden, "without sign-in, the Host must be localhost or a loopback address")
	case site != "" && site != "same-origin" && site != "none", origin != "" && origin != "http://"+r.Host && origin != "https://"+r.Host:
		return "", call.Errorf(call.ErrForbidden, "without sign-in, requests from other sites are refused")
	}
	return name, nil
}

func onLoopback(hostPort string) bool {
	return loopback.Is((&url.URL{Host: hostPort}).Hostname())
}
