package mcpproxy

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/tool/mcptool"
)

// listen serves the proxy over HTTP. A request's path is its agent.
func (b *bench) listen() string {
	h := NewHandler(b.opts)
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.Answer(w, r, must(io.ReadAll(r.Body)), b.gate.As(call.Actor{Role: call.Agent, Name: r.URL.Path[1:]}), func() error { return nil })
	}))
	b.t.Cleanup(func() {
		_ = h.Run(b.t.Context()) // which has ended
		s.Close()
	})
	return s.URL
}

// post sends a sessionless request, and returns the body of the answer or "".
func post(ctx context.Context, url, method, params string) string {
	m := &message{ID: value("1"), Method: method, Params: as[object](value(params))}
	m.Params = m.Params.with("_meta", object{metaVersion: raw(sessionless), metaCapabilities: value("{}")}.encode())
	req := must(http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(string(m.line()))))
	req.Header = routingHeaders(m)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return ""
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return string(body)
}

func TestSessionlessRetryJoinsAfterAHangUp(t *testing.T) {
	b := parallelBench(t, "slow")
	url := b.listen()
	ctx, hangUp := context.WithCancel(t.Context())
	go post(ctx, url+"/a", "tools/call", slow)
	b.heard.take("tools/call")
	hangUp()
	post(t.Context(), url+"/a", "test/finish", "{}")
	running := must(b.gate.As(call.Actor{Role: call.Admin, Name: "root"}).List(t.Context(), call.Filter{})).Calls[0]
	contains(t, post(t.Context(), url+"/b", "tools/call", resume(running.ID)), "there is no request")
	contains(t, post(t.Context(), url+"/a", "tools/call", resume(running.ID)), "finished")
	b.expectCalls(call.Succeeded)
}

func TestRetryOnAnotherNodeKeepsTheToolRunning(t *testing.T) {
	b := parallelBench(t, "slow")
	b.opts.Grace = time.Second
	one, two := b.listen()+"/a", b.listen()+"/a"
	post(t.Context(), two, "tools/list", "{}")
	ctx, hangUp := context.WithCancel(t.Context())
	go post(ctx, one, "tools/call", slow)
	b.heard.take("tools/call")
	id := b.expectCalls(call.Running)[0].ID
	hangUp()
	answer := make(chan string)
	go func() {
		text := "not finished" // until the first node has noticed the hang-up
		for strings.Contains(text, "not finished") {
			text = post(t.Context(), two, "tools/call", resume(id))
		}
		answer <- text
	}()
	time.Sleep(b.opts.Grace * 3 / 2) // nothing marks a cancellation that does not happen
	post(t.Context(), one, "test/finish", "{}")
	contains(t, <-answer, "finished")
	b.expectCalls(call.Succeeded)
}

// sdkServer is a server of the official SDK over HTTP, whose tool answers with a header that it got.
func sdkServer(t *testing.T, stateless bool) (_ Server, runs *atomic.Int32, forget func()) {
	runs = new(atomic.Int32)
	server := mcp.NewServer(&mcp.Implementation{Name: "sdk", Version: "1"}, nil)
	schema := json.RawMessage(`{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`)
	server.AddTool(&mcp.Tool{Name: "deploy", InputSchema: schema}, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		runs.Add(1)
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint(r.Extra.Header.Get("X-Key"), " ", string(r.Params.Arguments))}}}, nil
	})
	s := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: stateless}))
	t.Cleanup(s.Close)
	return Server{Name: "sdk", Prefix: "sdk__", Config: mcptool.Config{URL: s.URL, Headers: map[string]string{"X-Key": "its own"}}}, runs, func() {
		for session := range server.Sessions() {
			_ = session.Close()
		}
	}
}

func TestOfficialGoClientRetriesOverHTTPOnBothRevisions(t *testing.T) {
	t.Parallel()
	for _, revision := range []string{"2025-11-25", sessionless} {
		t.Run(revision, func(t *testing.T) {
			server, runs, forget := sdkServer(t, revision == sessionless)
			b := newBench(t, testkit.SQLite(t))
			b.opts.Servers = []Server{server}
			client := mcp.NewClient(&mcp.Implementation{Name: "go", Version: "1"}, nil)
			session := must(client.Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: b.listen() + "/a"}, nil))
			defer session.Close()
			if got := session.InitializeResult().ProtocolVersion; got != revision {
				t.Fatalf("the client and the server agreed on %s", got)
			}
			must(session.ListTools(t.Context(), nil))
			deploy := func(ctx context.Context) (*mcp.CallToolResult, error) {
				return session.CallTool(ctx, &mcp.CallToolParams{Name: "sdk__deploy", Arguments: map[string]any{"region": "all"}})
			}
			ctx, giveUp := context.WithCancel(t.Context())
			go func() {
				<-b.held
				giveUp()
				held := <-b.held
				forget() // as a server may during a long wait
				b.decide(held, call.Decision{Approved: true, Args: []byte(`{"region":"Zürich"}`)})
			}()
			if _, err := deploy(ctx); err == nil {
				t.Fatal("the first try was answered")
			}
			// The server checks that the header for region fits the edited argument.
			contains(t, string(raw(must(deploy(t.Context())).Content)), `its own {\"region\":\"Zürich\"}`)
			if b.expectCalls(call.Succeeded); runs.Load() != 1 {
				t.Fatalf("%d runs", runs.Load())
			}
		})
	}
}

func TestSessionBelongsToItsAgent(t *testing.T) {
	url := parallelBench(t).listen()
	send := func(agent, session, body string) *http.Response {
		req := must(http.NewRequest(http.MethodPost, url+agent, strings.NewReader(body)))
		req.Header.Set(headerSession, session)
		resp := must(http.DefaultClient.Do(req))
		must(io.ReadAll(resp.Body))
		resp.Body.Close()
		return resp
	}
	session := send("/a", "", `{"id":1,"method":"initialize","params":`+hello+`}`).Header.Get(headerSession)
	for agent, want := range map[string]int{"/a": http.StatusOK, "/b": http.StatusNotFound} {
		if got := send(agent, session, `{"id":2,"method":"ping"}`).StatusCode; got != want {
			t.Errorf("agent %s got %d, want %d", agent, got, want)
		}
	}
}

func TestBrokenStreamOfAServerIsResumedAndNeverSentAgain(t *testing.T) {
	t.Parallel()
	for ending, want := range map[string]string{"id: 1\nretry: 1\ndata:\n\n": "the rest", "": "outcome unknown"} {
		var runs atomic.Int32
		s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			switch body := string(must(io.ReadAll(r.Body))); {
			case strings.Contains(body, "tools/call"):
				runs.Add(1)
				fmt.Fprint(w, ending)
			case r.Header.Get("Last-Event-ID") == "1":
				fmt.Fprint(w, "data: {\"id\":3,\r\ndata: \"result\":{\"text\":\"the rest\"}}\r\n\r\n")
			case r.Method == http.MethodGet:
				w.WriteHeader(http.StatusMethodNotAllowed)
			default:
				fmt.Fprint(w, `data: {"id":1,"result":{"tools":[{"name":"quick"}]}}`+"\n\n")
			}
		}))
		t.Cleanup(s.Close)
		b := newBench(t, testkit.SQLite(t))
		b.opts.Servers = []Server{{Name: "far", Config: mcptool.Config{URL: s.URL}}}
		if contains(t, b.connect().call(`{"name":"quick"}`), want); runs.Load() != 1 {
			t.Fatalf("%d runs", runs.Load())
		}
	}
}
