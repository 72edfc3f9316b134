package testkit

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
)

// InMemory starts s on connections in memory, which only s.Client() can make.
// A goroutine that waits on one lets the fake time of testing/synctest pass,
// which a socket does not. It speaks the protocols of s.Config, without TLS.
func InMemory(s *httptest.Server) {
	l := &pipes{addr: s.Listener.Addr(), conns: make(chan net.Conn), closed: make(chan struct{})}
	_ = s.Listener.Close() // unused
	s.Listener = l
	s.Start()
	s.Client().Transport = &http.Transport{DialContext: l.dial, Protocols: s.Config.Protocols}
}

type pipes struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case l.conns <- far:
		return near, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipes) Close() error   { l.once.Do(func() { close(l.closed) }); return nil }
func (l *pipes) Addr() net.Addr { return l.addr }
