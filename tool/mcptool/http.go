package mcptool

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// A recorder notes in a call's exchange what was sent and what came back.
type recorder struct{ next http.RoundTripper }

func (r recorder) RoundTrip(req *http.Request) (*http.Response, error) {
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
	resp, err := r.next.RoundTrip(req.WithContext(ctx))
	if err != nil {
		return nil, err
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
