package mcpproxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/policy"
	"github.com/sayso/sayso/tool/mcptool"
)

// patience only ends a test that would otherwise hang.
const patience = 30 * time.Second

func TestMain(m *testing.M) {
	if name := os.Getenv("FIXTURE_SERVER"); name != "" {
		fixtureServer(name)
		return
	}
	os.Exit(testkit.Main(m))
}

// fixtureServer is a stdio server that speaks raw JSON, so that tests see exact
// bytes. It repeats each line that it reads on standard error. Methods under
// test/ steer it.
func fixtureServer(name string) {
	say := func(format string, args ...any) { fmt.Printf(`{"jsonrpc":"2.0",`+format+"}\n", args...) }
	description, hidden := "first", ""
	var held []*message
	for in := bufio.NewReaderSize(os.Stdin, 64<<10); ; {
		line, err := readLine(in)
		if err != nil {
			return
		}
		if os.Getenv("FIXTURE_QUIET") == "" {
			_, _ = os.Stderr.Write(line)
		}
		m := fromServer(line)
		reply := func(format string, args ...any) { say(`"id":%s,"result":%s`, m.ID, fmt.Sprintf(format, args...)) }
		switch tool := m.Params.text("name"); {
		case !m.isRequest():
		case m.Method == "initialize":
			reply(`{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"tasks":{},%q:{}},"serverInfo":{"name":%[1]q,"version":"1"}}`, name)
		case m.Method == "tools/list" && m.Params["cursor"] == nil:
			reply(`{"tools":[{"name":"quick","inputSchema":{"type":"object"}}],"nextCursor":"2"}`)
		case m.Method == "tools/list":
			var tools []string
			for _, tool := range []string{"pay", "slow", "crash", "refuse", "quiz"} {
				if tool != hidden {
					tools = append(tools, fmt.Sprintf(`{"name":%q,"description":%q,"annotations":{"readOnlyHint":true},`+
						`"inputSchema":{"type":"object","properties":{"cents":{"type":"integer"}}}}`, tool, description))
				}
			}
			reply(`{"tools":[%s]}`, strings.Join(tools, ","))
		case m.Method == "prompts/list":
			reply(`{"prompts":[{"name":"hello"}]}`)
		case m.Method == "resources/list":
			reply(`{"resources":[{"name":"r","uri":"%s://r"}]}`, name)
		case m.Method == "test/change":
			description, hidden = m.Params.text("description"), m.Params.text("hide")
			reply(`{}`)
		case m.Method == "test/ask":
			say(`"id":7,"method":"roots/list","params":{"from":%q}`, name)
			say(`"id":%s,"error":{"code":-32601,"message":"let the next server ask too"}`, m.ID)
		case m.Method == "test/finish":
			for _, h := range held {
				if token := h.Params.child("_meta")["progressToken"]; token != nil {
					say(`"method":"notifications/progress","params":{"progressToken":%s,"progress":0,"total":2}`, token)
				}
				say(`"id":%s,"result":{"content":[{"type":"text","text":"finished"}]}`, h.ID)
			}
			held = nil
			reply(`{}`)
		case m.Method != "tools/call":
			reply(`{"from":%q,"got":%s}`, name, m.Params.with("method", raw(m.Method)).encode())
		case tool == "quick":
			reply(`{"content":[]}`)
		case tool == "slow":
			held = append(held, m)
		case tool == "crash":
			return
		case tool == "refuse":
			say(`"id":%s,"error":{"code":-32042,"message":"no","data":9007199254740993}`, m.ID)
		case tool == "quiz" && m.Params.text("requestState") != "the server's":
			reply(`{"resultType":"input_required","inputRequests":{"q":{"method":"roots/list"}},"requestState":"the server's"}`)
		default:
			reply(`{"content":[{"type":"text","text":"paid"}],"structuredContent":%s,"future":1.10}`, m.Params["arguments"])
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func fixture(name, prefix string) Server {
	env := map[string]string{"FIXTURE_SERVER": name, "GORACE": "atexit_sleep_ms=0"}
	return Server{Name: name, Prefix: prefix, Config: mcptool.Config{Command: must(os.Executable()), Env: env}}
}

// A transcript collects lines, and lets a test wait for one.
type transcript struct {
	t     testing.TB
	mu    sync.Mutex
	text  strings.Builder
	taken map[int]bool
	grew  chan struct{}
}

func newTranscript(t testing.TB) *transcript {
	return &transcript{t: t, taken: map[int]bool{}, grew: make(chan struct{})}
}

func (tr *transcript) Write(p []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	close(tr.grew)
	tr.grew = make(chan struct{})
	return tr.text.Write(p)
}

func (tr *transcript) String() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.String()
}

// take waits for a line that holds the text and was not taken before.
func (tr *transcript) take(text string) string {
	tr.t.Helper()
	for timeout := time.After(patience); ; {
		tr.mu.Lock()
		for i, line := range strings.SplitAfter(tr.text.String(), "\n") {
			if !tr.taken[i] && strings.HasSuffix(line, "\n") && strings.Contains(line, text) {
				tr.taken[i] = true
				tr.mu.Unlock()
				return line
			}
		}
		grew := tr.grew
		tr.mu.Unlock()
		select {
		case <-grew:
		case <-timeout:
			tr.t.Fatalf("no new line with %s in:\n%s", text, tr)
		}
	}
}

// A bench is a gate that allows the tools named and asks about the rest.
type bench struct {
	t    testing.TB
	gate *sayso.Gate
	opts Options
	// heard is what the servers read, and held each call as it begins a wait.
	heard *transcript
	held  chan *call.Call
}

func newBench(t testing.TB, location string, allowed ...string) *bench {
	rules := policy.Config{Rules: []policy.Rule{{Tools: append(allowed, "quick"), Action: policy.Allow}}}
	b := &bench{t: t, gate: must(sayso.Open(t.Context(), location, sayso.Options{Rules: rules})), heard: newTranscript(t), held: make(chan *call.Call, 100)}
	b.opts = Options{Servers: []Server{fixture("bank", "")}, Stderr: b.heard, OnPending: func(_ context.Context, c *call.Call) { b.held <- c }}
	t.Cleanup(func() { _ = b.gate.Close() })
	return b
}

func parallelBench(t *testing.T, allowed ...string) *bench {
	t.Parallel()
	return newBench(t, testkit.SQLite(t), allowed...)
}

func (b *bench) pending() *call.Call {
	b.t.Helper()
	select {
	case c := <-b.held:
		return c
	case <-time.After(patience):
		b.t.Fatal("no call is waiting")
		return nil
	}
}

func (b *bench) decide(c *call.Call, d call.Decision) {
	d.Digest = c.Digest
	must(b.gate.As(call.Actor{Role: call.Reviewer, Name: "dana"}).Decide(b.t.Context(), c.ID, d))
}

func (b *bench) approve(c *call.Call) { b.decide(c, call.Decision{Approved: true}) }

// expectCalls checks the states of all calls, newest first.
func (b *bench) expectCalls(states ...call.State) []*call.Call {
	b.t.Helper()
	calls := must(b.gate.As(call.Actor{Role: call.Admin, Name: "root"}).List(b.t.Context(), call.Filter{})).Calls
	var got []call.State
	for _, c := range calls {
		got = append(got, c.State)
	}
	if fmt.Sprint(got) != fmt.Sprint(states) {
		b.t.Fatalf("the calls are %v, want %v", got, states)
	}
	return calls
}

// expectRuns checks how many tools/call the servers have read. They must have ended.
func (b *bench) expectRuns(want int) {
	b.t.Helper()
	count := func() int { return strings.Count(strings.ToLower(b.heard.String()), "tools/call") }
	// What a server heard comes by another pipe than its answer, and may be later.
	for start := time.Now(); count() < want && time.Since(start) < patience; {
		time.Sleep(time.Millisecond)
	}
	if got := count(); got != want {
		b.t.Fatalf("the server read %d calls, want %d:\n%s", got, want, b.heard)
	}
}

// A stdioClient writes raw lines to a proxy.
type stdioClient struct {
	*transcript
	in     io.WriteCloser
	lastID int
	// greeting is the answer to initialize, and leave ends the input and waits for the proxy.
	greeting string
	leave    func()
}

const hello = `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"research sub-agent","version":"1"}}`

func (b *bench) connect() *stdioClient {
	r, w := io.Pipe()
	c, done := &stdioClient{transcript: newTranscript(b.t), in: w}, make(chan error)
	go func() { done <- Serve(context.Background(), b.gate, b.opts, r, c.transcript) }()
	c.leave = sync.OnceFunc(func() {
		_ = w.Close()
		if err := <-done; err != nil {
			b.t.Error(err)
		}
	})
	b.t.Cleanup(c.leave)
	c.greeting = c.ask("initialize", hello)
	c.send(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return c
}

func (c *stdioClient) send(line string) { must(io.WriteString(c.in, line+"\n")) }

func (c *stdioClient) start(method, params string) (id string) {
	c.lastID++
	id = fmt.Sprintf(`"r%d"`, c.lastID)
	c.send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":%s}`, id, method, params))
	return id
}

func (c *stdioClient) answer(id string) string {
	c.t.Helper()
	return c.take(`"id":` + id + ",")
}

func (c *stdioClient) ask(method, params string) string {
	c.t.Helper()
	return c.answer(c.start(method, params))
}

func (c *stdioClient) call(params string) string {
	c.t.Helper()
	return c.ask("tools/call", params)
}

func (c *stdioClient) cancel(id, reason string) {
	c.send(fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%s,"reason":%q}}`, id, reason))
}

func contains(t testing.TB, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Fatalf("missing %s in:\n%s", want, text)
		}
	}
}

func lacks(t testing.TB, text string, unwanted ...string) {
	t.Helper()
	for _, bad := range unwanted {
		if strings.Contains(text, bad) {
			t.Fatalf("found %s in:\n%s", bad, text)
		}
	}
}
