// Package mcpdial reaches an MCP server in the same way for the agent and for the proxy.
package mcpdial

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/sayso/sayso/internal/childenv"
)

// Command returns a server's process, not yet started. stderr may be nil.
func Command(program string, args []string, env map[string]string, dir string, stderr io.Writer) *exec.Cmd {
	cmd := exec.Command(program, args...) //nolint:noctx // closing the connection ends it
	cmd.Env, cmd.Dir, cmd.Stderr = childenv.ForServer(env), dir, stderr
	cmd.WaitDelay = time.Second // its own children may hold stderr open
	return cmd
}

// Client returns the HTTP client of one connection. It sends no request twice,
// and the headers to no other host.
func Client(headers map[string]string) *http.Client {
	r := &remote{headers: headers}
	return &http.Client{Transport: r, CheckRedirect: r.checkRedirect}
}

type remote struct {
	headers map[string]string
	// settled is the first address that gave a good answer. Later requests go
	// straight there, so that no redirect ever makes a call travel twice.
	settled atomic.Pointer[url.URL]
}

func (r *remote) checkRedirect(req *http.Request, via []*http.Request) error {
	first := via[0]
	switch {
	case req.URL.Scheme != first.URL.Scheme || req.URL.Host != first.URL.Host:
		return errors.New("the server redirects to another host, which would get its headers; if that is right, configure that url")
	case r.settled.Load() != nil || req.Method != first.Method || len(via) > 3:
		return errors.New("the server's redirect was not followed")
	}
	return nil
}

func (r *remote) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.GetBody = nil // without it, net/http cannot replay the request
	if u := r.settled.Load(); u != nil {
		req.URL = u
	}
	for name, value := range r.headers {
		if req.Header.Get(name) == "" {
			req.Header.Set(name, value)
		}
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode < 300 {
		r.settled.CompareAndSwap(nil, req.URL)
	}
	return resp, nil
}
