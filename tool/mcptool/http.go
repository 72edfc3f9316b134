package mcptool

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// A remote makes the HTTP requests of one connection.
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
	ctx := req.Context()
	x := exchangeOf(ctx)
	var first bool // later requests of an exchange resume or cancel it
	if x != nil {
		x.locked(func() { first = !x.sent })
		if !first && req.Method == http.MethodPost {
			defer x.told()
		}
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
			GotConn: func(httptrace.GotConnInfo) { x.locked(func() { x.sent = true }) },
		})
	}
	req = req.Clone(ctx)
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
	if x != nil && (first || req.Method == http.MethodGet && resp.StatusCode < 300) {
		b := &body{ReadCloser: resp.Body, x: x, stream: strings.Contains(strings.ToLower(resp.Header.Get("Content-Type")), "text/event-stream")}
		resp.Body = b
		x.locked(func() {
			if x.bodies = append(x.bodies, b); first {
				x.sent, x.status = true, resp.StatusCode
			}
		})
	}
	return resp, nil
}

// A body keeps what the SDK reads of a response.
type body struct {
	io.ReadCloser
	x      *exchange
	stream bool
	data   []byte // guarded by x.mu
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.x.locked(func() {
		if b.data = append(b.data, p[:n]...); len(b.data) > maxMessage {
			err = errors.New("the answer is past the limit of 64 MiB")
		}
	})
	return n, err
}

// response finds the one response that a request's body or event stream may hold.
func (b *body) response() *jsonrpc.Response {
	decode := func(data []byte) *jsonrpc.Response {
		msg, _ := jsonrpc.DecodeMessage(data)
		response, _ := msg.(*jsonrpc.Response)
		return response
	}
	if !b.stream {
		return decode(b.data)
	}
	var event []byte
	for line := range bytes.Lines(b.data) {
		if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			event = append(event, data...)
		} else if len(bytes.TrimSpace(line)) == 0 {
			if response := decode(event); response != nil {
				return response
			}
			event = nil
		}
	}
	return decode(event)
}
