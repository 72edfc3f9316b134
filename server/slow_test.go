package server

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// raw sends the start of a request, and nothing more.
func (f *fixture) raw(secret, line, rest string) *net.TCPConn {
	conn := must(net.Dial("tcp", f.http.Listener.Addr().String())).(*net.TCPConn)
	f.t.Cleanup(func() { conn.Close() })
	must(fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n%s", line, secret, rest))
	return conn
}

func statusFrom(r io.Reader) int { return must(http.ReadResponse(bufio.NewReader(r), nil)).StatusCode }

func TestRefusalComesBeforeTheBody(t *testing.T) {
	t.Parallel()
	f := start(t, setup{patience: time.Hour})
	for _, c := range []struct {
		secret     string
		size, want int
	}{{"none", 100, 401}, {f.dana, 100, 403}, {f.bot, maxBody + 1, 413}} {
		if got := statusFrom(f.raw(c.secret, "POST /v1/calls", fmt.Sprintf("Content-Length: %d\r\n\r\n", c.size))); got != c.want {
			t.Errorf("status %d, want %d", got, c.want)
		}
	}
}

func TestBodyOfUnstatedLengthIsLimited(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	conn := f.raw(f.bot, "POST /v1/calls", fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s", 1<<30, strings.Repeat(" ", maxBody+8192)))
	if got := statusFrom(conn); got != 413 {
		t.Errorf("status %d", got)
	}
}

func TestStalledBodyLosesItsConnection(t *testing.T) {
	t.Parallel()
	f := start(t, setup{patience: 100 * time.Millisecond})
	for _, c := range [][3]string{{f.bot, "POST /v1/calls", "408"}, {"none", "POST /v1/calls", "401"}, {"none", "GET /healthz", ""}} {
		// Reading ends only when the server hangs up.
		if text, _ := io.ReadAll(f.raw(c[0], c[1], "Content-Length: 100\r\n\r\n{")); !strings.Contains(string(text), c[2]) {
			t.Errorf("%s: %s", c[1], text)
		}
	}
}

func TestClientThatDoesNotReadIsDropped(t *testing.T) {
	t.Parallel()
	closed := make(chan struct{}, 8)
	f := start(t, setup{patience: 50 * time.Millisecond, start: func(s *httptest.Server) {
		s.Config.ConnState = func(conn net.Conn, state http.ConnState) {
			if _ = conn.(*net.TCPConn).SetWriteBuffer(4096); state == http.StateClosed {
				closed <- struct{}{}
			}
		}
		s.Start()
	}})
	c := must(f.gate.Submit(t.Context(), requestOfSize(256<<10)))
	for _, path := range []string{"/v1/calls/" + c.ID, "/v1/events?after=0"} {
		_ = f.raw(f.dana, "GET "+path, "\r\n").SetReadBuffer(4096)
	}
	<-closed
	<-closed
}

func TestWaitingOutlastsTheTimeLimitsOfServerAndHost(t *testing.T) {
	t.Parallel()
	for _, http2 := range []bool{false, true} {
		f := start(t, setup{patience: 200 * time.Millisecond, start: func(s *httptest.Server) {
			s.EnableHTTP2, s.Config.ReadTimeout, s.Config.WriteTimeout = http2, 300*time.Millisecond, 300*time.Millisecond
			s.Config.IdleTimeout = time.Minute
			s.StartTLS()
		}})
		c := must(f.gate.Submit(t.Context(), requestOfSize(1)))
		events := f.stream(f.dana, "")
		f.do(f.dana, "GET /v1/calls/"+c.ID+"?wait=700ms", "").want(200, `"state":"pending"`)
		if f.approve(*c).want(200); events.next().Subject != c.ID {
			t.Errorf("the stream was cut (HTTP/2: %v)", http2)
		}
	}
}
