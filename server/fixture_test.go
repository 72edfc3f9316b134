package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/store"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/internal/token"
	"github.com/sayso/sayso/internal/wire"
	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/scripted"
	"github.com/sayso/sayso/policy"
	"github.com/sayso/sayso/tool"
)

func TestMain(m *testing.M) { os.Exit(testkit.Main(m)) }

var rules = policy.Config{
	Reviewers: []policy.Reviewer{{Name: "dana", Groups: []string{"finance"}}, {Name: "fay", Groups: []string{"finance"}}, {Name: "omar"}},
	Default:   policy.Rule{Reviewers: []string{"finance"}},
	Rules: []policy.Rule{
		{Tools: []string{"look"}, Action: policy.Allow},
		{Name: "too much", Tools: []string{"pay"}, When: "has(args.cents) && args.cents > 1000", Action: policy.Deny},
	},
}

// A setup says how a fixture differs from the usual one.
type setup struct {
	location string
	model    model.Model
	// paying runs inside the pay tool.
	paying  func(ctx context.Context)
	opts    Options
	noAgent bool
	mount   func(*Server) http.Handler
	start   func(*httptest.Server)
}

type fixture struct {
	t      testing.TB
	gate   *sayso.Gate
	server *Server
	http   *httptest.Server
	clock  testkit.Clock
	log    lockedBuffer
	paid   atomic.Int64
	// stop ends Run and waits for it.
	stop func()

	bot, otherBot, dana, fay, omar string
}

type lockedBuffer struct {
	mu sync.Mutex
	bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.Buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.Buffer.String()
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func start(t testing.TB, s setup) *fixture {
	t.Helper()
	f := &fixture{t: t}
	if s.location == "" {
		s.location = testkit.SQLite(t)
	}
	f.gate = must(sayso.Open(t.Context(), s.location, sayso.Options{
		Rules: rules, Clock: f.clock.Now, MaxPending: 50, Logger: slog.New(slog.NewTextHandler(&f.log, nil)),
	}))
	if store.IsPostgres(s.location) && s.opts.AuditKey == "" {
		s.opts.AuditKey = filepath.Join(t.TempDir(), "key")
	}
	if s.model == nil {
		s.model = scripted.New(scripted.Call("pay", `{"cents":500}`), scripted.Say("Done."))
	}
	if !s.noAgent {
		s.opts.Agent = must(agent.New(f.gate, agent.Config{Model: s.model, Tools: []tool.Tool{{
			Name: "pay", Run: func(ctx context.Context, args json.RawMessage) (json.RawMessage, error) {
				if f.paid.Add(1); s.paying != nil {
					s.paying(ctx)
				}
				return args, ctx.Err()
			},
		}}}))
	}
	f.server = must(New(f.gate, s.opts))
	var handler http.Handler = f.server
	if s.mount != nil {
		handler = s.mount(f.server)
	}
	if s.start == nil {
		s.start = (*httptest.Server).Start
	}
	f.http = httptest.NewUnstartedServer(handler)
	s.start(f.http)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- f.server.Run(ctx) }()
	f.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("Run: %v", err)
		}
	})
	t.Cleanup(func() {
		f.stop()
		f.http.Close()
		_ = f.gate.Close() // some tests have closed it
	})
	f.bot, _ = f.token(token.Agent, "bot")
	f.otherBot, _ = f.token(token.Agent, "other")
	f.dana, _ = f.token(token.Reviewer, "dana")
	f.fay, _ = f.token(token.Reviewer, "fay")
	f.omar, _ = f.token(token.Reviewer, "omar")
	return f
}

func (f *fixture) token(kind token.Kind, name string) (secret string, revoke func()) {
	secret, made, err := token.Create(f.t.Context(), f.gate, kind, name, 0)
	if err != nil {
		f.t.Fatal(err)
	}
	return secret, func() {
		if err := token.Revoke(f.t.Context(), f.gate, made.ID); err != nil {
			f.t.Error(err)
		}
	}
}

type response struct {
	t      testing.TB
	status int
	header http.Header
	body   string
}

// request takes a method and a path, then pairs of a header and its value.
func (f *fixture) request(ctx context.Context, secret, line, body string, headers ...string) *http.Request {
	method, path, _ := strings.Cut(line, " ")
	r := must(http.NewRequestWithContext(ctx, method, f.http.URL+path, strings.NewReader(body)))
	if secret != "" {
		r.Header.Set("Authorization", "Bearer "+secret)
	}
	for i := 0; i < len(headers); i += 2 {
		if r.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			r.Host = headers[i+1]
		}
	}
	return r
}

func (f *fixture) do(secret, line, body string, headers ...string) response {
	resp := must(f.http.Client().Do(f.request(f.t.Context(), secret, line, body, headers...)))
	defer resp.Body.Close()
	r := response{t: f.t, status: resp.StatusCode, header: resp.Header}
	if resp.Header.Get("Content-Type") != eventStream {
		r.body = string(must(io.ReadAll(resp.Body)))
	}
	return r
}

func (f *fixture) later(secret, line, body string) <-chan response {
	answer := make(chan response, 1)
	go func() { answer <- f.do(secret, line, body) }()
	return answer
}

// want checks the status, the form of an error, and that the body holds each text.
func (r response) want(status int, texts ...string) response {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("status %d, want %d: %.500s", r.status, status, r.body)
	}
	if status >= 400 {
		if p := r.problem(); r.header.Get("Content-Type") != wire.ProblemJSON || p.Status != status || p.Detail == "" || p.Code == "" {
			r.t.Fatalf("not a problem: %s %.500s", r.header.Get("Content-Type"), r.body)
		}
	}
	for _, text := range texts {
		if !strings.Contains(r.body, text) {
			r.t.Fatalf("no %s in %.1500s", text, r.body)
		}
	}
	return r
}

func decode[T any](r response) (v T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.body), &v); err != nil {
		r.t.Fatalf("%v: %.500s", err, r.body)
	}
	return v
}

func (r response) problem() wire.Problem { r.t.Helper(); return decode[wire.Problem](r) }
func (r response) call() call.Call       { r.t.Helper(); return decode[call.Call](r.want(200)) }
func (r response) thread() wire.Thread   { r.t.Helper(); return decode[wire.Thread](r) }

func (f *fixture) submit(body string) call.Call {
	f.t.Helper()
	return f.do(f.bot, "POST /v1/calls", body).call()
}

func (f *fixture) approve(c call.Call) response {
	return f.do(f.dana, "POST /v1/calls/"+c.ID+"/decision", `{"approved":true,"digest":"`+c.Digest+`"}`)
}

func (f *fixture) state(id string) call.State {
	f.t.Helper()
	return f.do(f.dana, "GET /v1/calls/"+id, "").call().State
}

func (f *fixture) startThread() wire.Thread {
	f.t.Helper()
	return f.do(f.bot, "POST /thread", `{"message":"pay"}`).want(200).thread()
}

func responseURL(t wire.Thread) string {
	var data struct {
		URL string `json:"response_url"`
	}
	_ = json.Unmarshal(t.Events[len(t.Events)-1].Data, &data) // text has none
	return data.URL
}

// holds tells a test when a request has begun to wait, which is when it lifts its write deadline.
type holds chan struct{}

func (h holds) mount(s *Server) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.ServeHTTP(holdWriter{w, h}, r) })
}

type holdWriter struct {
	http.ResponseWriter
	holds holds
}

func (w holdWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w holdWriter) SetWriteDeadline(t time.Time) error {
	if t.IsZero() {
		select {
		case w.holds <- struct{}{}:
		default:
		}
	}
	return http.NewResponseController(w.ResponseWriter).SetWriteDeadline(t)
}

const (
	yes = `{"type":"approval","approved":true}`
	pay = `{"tool":"pay","args":{"cents":500}}`
)

var errModel = errors.New("the model is overloaded")

func withLocalAddr(ctx context.Context, addr net.Addr) context.Context {
	return context.WithValue(ctx, http.LocalAddrContextKey, addr)
}

func requestOfSize(n int) call.Request {
	return call.Request{Tool: "send", Args: []byte(`{"text":"` + strings.Repeat("x", n) + `"}`)}
}
