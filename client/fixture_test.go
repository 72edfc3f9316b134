package client

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/internal/token"
	"github.com/sayso/sayso/policy"
	"github.com/sayso/sayso/server"
)

const maxPending = 16

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func open(t *testing.T, clock *testkit.Clock) *sayso.Gate {
	g := must(sayso.Open(t.Context(), testkit.SQLite(t), sayso.Options{
		Agent: "bot", Clock: clock.Now, MaxPending: maxPending, Logger: slog.New(slog.DiscardHandler),
		Rules: policy.Config{Rules: []policy.Rule{
			{Tools: []string{"look"}, Action: policy.Allow},
			{Tools: []string{"wipe"}, Action: policy.Deny},
			{Tools: []string{"wire"}, Action: policy.Ask, Approvals: 2},
		}},
	}))
	t.Cleanup(func() { g.Close() })
	return g
}

// serve starts a server, behind a middleware if one is given.
func serve(t *testing.T, g *sayso.Gate, between func(http.Handler) http.Handler) *httptest.Server {
	var handler http.Handler = must(server.New(g, server.Options{Prefix: "/gate", AuditKey: filepath.Join(t.TempDir(), "key")}))
	if between != nil {
		handler = between(handler)
	}
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return s
}

func connect(t *testing.T, g *sayso.Gate, s *httptest.Server, kind token.Kind, name string) *Client {
	secret, _, err := token.Create(t.Context(), g, kind, name, 0)
	if err != nil {
		t.Fatal(err)
	}
	return must(New(s.URL+"/gate/", secret))
}

// A world is one gate as an agent and two reviewers reach it.
type world struct {
	bot, dana, fay sayso.Service
	clock          *testkit.Clock
}

func remote(t *testing.T, between func(http.Handler) http.Handler) world {
	clock := new(testkit.Clock)
	g := open(t, clock)
	s := serve(t, g, between)
	return world{connect(t, g, s, token.Agent, "bot"), connect(t, g, s, token.Reviewer, "dana"), connect(t, g, s, token.Reviewer, "fay"), clock}
}

// everywhere runs a test on a local gate, over HTTP, and over HTTP with the first answer to each write lost.
func everywhere(t *testing.T, test func(t *testing.T, w world)) {
	t.Parallel()
	t.Run("local", func(t *testing.T) {
		t.Parallel()
		clock := new(testkit.Clock)
		g := open(t, clock)
		test(t, world{g, g.As(call.Actor{Role: call.Reviewer, Name: "dana"}), g.As(call.Actor{Role: call.Reviewer, Name: "fay"}), clock})
	})
	t.Run("remote", func(t *testing.T) { t.Parallel(); test(t, remote(t, nil)) })
	t.Run("lossy", func(t *testing.T) { t.Parallel(); test(t, remote(t, loseFirstAnswers)) })
}

// first waits for the first call.
func (w world) first(ctx context.Context) *call.Call {
	for after := int64(0); ; {
		for _, e := range must(w.dana.Events(ctx, call.EventFilter{After: after, Wait: true})) {
			if after = e.Seq; e.Type == call.EventRequested {
				return must(w.dana.Get(ctx, e.Subject))
			}
		}
	}
}

func wantKind(t *testing.T, err, kind error) call.Error {
	t.Helper()
	e, ok := errors.AsType[*call.Error](err)
	if !ok || !errors.Is(e.Kind, kind) {
		t.Fatalf("got %v, want %v", err, kind)
	}
	return *e
}
