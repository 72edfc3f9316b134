package server

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/mcpproxy"
	"github.com/sayso/sayso/internal/serving"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/scripted"
)

// inFakeTime is for tests of time limits. Their servers start with [testkit.InMemory].
func inFakeTime(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	synctest.Test(t, test)
}

// raw sends the start of a request, and nothing more.
func (f *fixture) raw(secret, line, rest string) net.Conn {
	conn := must(f.http.Client().Transport.(*http.Transport).DialContext(f.t.Context(), "", ""))
	f.t.Cleanup(func() { conn.Close() })
	// The server may answer before it has read it all.
	go fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n%s", line, secret, rest)
	return conn
}

func TestRefusalComesBeforeTheEndOfTheBody(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		f := start(t, setup{start: testkit.InMemory})
		sized := func(n int) string { return fmt.Sprintf("Content-Length: %d\r\n\r\n", n) }
		for _, c := range []struct {
			secret, rest string
			want         int
		}{
			{"none", sized(100), 401}, {f.dana, sized(100), 403}, {f.bot, sized(maxBody + 1), 413},
			{f.bot, fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s", 1<<30, strings.Repeat(" ", maxBody+8192)), 413},
		} {
			began := time.Now()
			got := must(http.ReadResponse(bufio.NewReader(f.raw(c.secret, "POST /v1/calls", c.rest)), nil)).StatusCode
			if got != c.want || time.Since(began) >= serving.Patience {
				t.Errorf("status %d after %s, want %d at once", got, time.Since(began), c.want)
			}
		}
	})
}

func TestStalledBodyLosesItsConnection(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		f := start(t, setup{start: testkit.InMemory})
		for _, c := range [][3]string{{f.bot, "POST /v1/calls", "408"}, {"none", "POST /v1/calls", "401"}, {"none", "GET /healthz", ""}} {
			conn := f.raw(c[0], c[1], "Content-Length: 100\r\n\r\n{")
			_ = conn.SetReadDeadline(time.Now().Add(2 * serving.Patience))
			if text, err := io.ReadAll(conn); err != nil || !strings.Contains(string(text), c[2]) {
				t.Errorf("%s: %v, %s", c[1], err, text)
			}
		}
	})
}

func TestClientThatStopsReadingIsDropped(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		var closed atomic.Int32
		opts := Options{Internal: serving.Extras{MCP: mcpproxy.NewHandler(mcpproxy.Options{})}}
		f := start(t, setup{opts: opts, start: func(s *httptest.Server) {
			s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
				if state == http.StateClosed {
					closed.Add(1)
				}
			}
			testkit.InMemory(s)
		}})
		dropped := func(when string) {
			if time.Sleep(2 * serving.Patience); closed.Swap(0) != 1 {
				t.Errorf("not dropped %s", when)
			}
		}
		c := must(f.gate.Submit(t.Context(), requestOfSize(256<<10)))
		f.raw(f.dana, "GET /v1/calls/"+c.ID, "\r\n")
		dropped("at an answer")
		const note = `{"jsonrpc":"2.0","method":"notifications/initialized"}`
		f.raw(f.bot, "POST /mcp", fmt.Sprintf("Mcp-Protocol-Version: 2099-01-01\r\nContent-Length: %d\r\n\r\n%s", len(note), note))
		dropped("at an answer with no body")
		must(f.raw(f.dana, "GET /v1/events?after=0", "\r\n").Read(make([]byte, 4096)))
		dropped("at an event")
		must(f.raw(f.dana, "GET /v1/events", "\r\n").Read(make([]byte, 4096)))
		f.stop()
		dropped("at the end of a stream")
	})
}

// A deafConn stops reading when told to, until its test ends.
type deafConn struct {
	net.Conn
	deaf *atomic.Bool
	end  <-chan struct{}
}

func (c deafConn) Read(p []byte) (int, error) {
	if c.deaf.Load() {
		<-c.end
	}
	return c.Conn.Read(p)
}

func TestHTTP2ClientThatStopsReadingIsDropped(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		var deaf, closed atomic.Bool
		f := start(t, setup{noAgent: true, start: func(s *httptest.Server) {
			s.Config = serving.HTTP(s.Config.Handler)
			s.Config.Protocols = new(http.Protocols)
			s.Config.Protocols.SetUnencryptedHTTP2(true)
			s.Config.ConnState = func(_ net.Conn, state http.ConnState) { closed.Store(state == http.StateClosed) }
			testkit.InMemory(s)
		}})
		transport := f.http.Client().Transport.(*http.Transport)
		dial := transport.DialContext
		transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			return deafConn{must(dial(ctx, network, address)), &deaf, t.Context().Done()}, nil
		}
		f.stream(f.dana, "")
		deaf.Store(true)
		must(f.gate.Submit(t.Context(), requestOfSize(256<<10)))
		if time.Sleep(90 * time.Second); !closed.Load() {
			t.Error("the connection is still open")
		}
	})
}

type slowModel struct{}

func (slowModel) Generate(context.Context, *model.Request) (*model.Turn, error) {
	time.Sleep(3 * time.Minute)
	return new(scripted.Say("At last.")), nil
}

func TestWaitingOutlastsTheTimeLimitsOfServerAndHost(t *testing.T) {
	for name, speak := range map[string]func(*http.Protocols, bool){"HTTP1": (*http.Protocols).SetHTTP1, "HTTP2": (*http.Protocols).SetUnencryptedHTTP2} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T) {
				var slow atomic.Bool
				signIn := func(*http.Request) (call.Actor, bool) {
					if slow.Swap(false) {
						time.Sleep(3 * serving.Patience) // a gap between two writes is not the client's fault
					}
					return call.Actor{Role: call.Reviewer, Name: "dana"}, true
				}
				f := start(t, setup{model: slowModel{}, opts: Options{Authenticate: signIn}, start: func(s *httptest.Server) {
					s.Config.ReadTimeout, s.Config.WriteTimeout, s.Config.Protocols = time.Second, time.Second, new(http.Protocols)
					speak(s.Config.Protocols, true)
					testkit.InMemory(s)
				}})
				c := must(f.gate.Submit(t.Context(), requestOfSize(1)))
				events, next := f.stream("", ""), make(chan call.Event)
				go func() { next <- events.next() }()
				slow.Store(true)
				f.do(f.dana, "GET /v1/calls/"+c.ID+"?wait=3m", "").want(200, `"state":"pending"`)
				if f.approve(*c).want(200); (<-next).Subject != c.ID {
					t.Error("the stream was cut")
				}
				f.do(f.bot, "POST /thread", `{"message":"hello"}`).want(200, "At last.")
				f.do("", "GET /", "", "Sayso-After", "99999", "Sayso-Wait", "1").want(204)
			})
		})
	}
}
