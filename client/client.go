// Package client uses a sayso server in place of a local database.
//
//	gate, err := client.New("https://sayso.example.com", token)
//	refund := sayso.Wrap(gate, "refund", issueRefund)
//
// A client repeats a request that got no answer, in a way that cannot act twice,
// and gives up after a few seconds with [call.ErrUnavailable]. Only waiting goes
// on for as long as its context. An answer that is not plainly the gate's is an error.
package client

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/internal/loopback"
)

// A Client acts for the holder of one token. It is safe for concurrent use.
type Client struct {
	base, token string
	http        *http.Client
	plain       bool
	// patience bounds one attempt at a small request; half of it, the time in which more are made.
	patience time.Duration
}

var _ sayso.Service = (*Client)(nil)

// An Option changes how a client connects.
type Option func(*Client)

// WithHTTPClient sends requests through h, except that no redirect is followed.
func WithHTTPClient(h *http.Client) Option { return func(c *Client) { c.http = h } }

// AllowPlainHTTP permits an http:// URL beyond loopback, where anyone on the way
// can read the token and forge an approval. It is for a network that is private.
func AllowPlainHTTP() Option { return func(c *Client) { c.plain = true } }

// ErrPlainHTTP is New's refusal of an http:// URL beyond loopback.
var ErrPlainHTTP = errors.New("plain HTTP beyond this machine would expose the token and the gate's answers; use https")

// New returns a client of the server at a URL, which may have a path. It makes
// no request. The token may be empty if the server has another sign-in.
func New(serverURL, token string, opts ...Option) (*Client, error) {
	c := &Client{token: strings.TrimSpace(token), patience: 5 * time.Second}
	for _, opt := range opts {
		opt(c)
	}
	// The URL stays out of the error, in case it holds a password.
	u, err := url.Parse(strings.TrimSpace(serverURL))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.ForceQuery || u.Fragment != "" {
		return nil, errors.New("the server's URL must look like https://sayso.example.com, with no user or query")
	}
	if strings.ContainsFunc(c.token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("the token holds a space or a character that no token has")
	}
	if u.Scheme == "http" && !loopback.Is(u.Hostname()) && !c.plain {
		return nil, fmt.Errorf("%s: %w", u.Host, ErrPlainHTTP)
	}
	h := http.Client{Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 128, IdleConnTimeout: 50 * time.Second,
		TLSHandshakeTimeout: c.patience, HTTP2: &http.HTTP2Config{SendPingTimeout: 15 * time.Second},
	}}
	if c.http != nil {
		h = *c.http
	}
	h.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	c.base, c.http = strings.TrimRight(u.String(), "/"), &h
	return c, nil
}

// Close closes idle connections. The client can still be used.
func (c *Client) Close() error {
	c.http.CloseIdleConnections()
	return nil
}
