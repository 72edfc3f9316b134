package mcptool_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/tool/mcptool"
)

const schema = `{"type":"object","properties":{"id":{"type":"integer","maximum":9007199254740993}}}`

// TestMain makes the test binary an MCP server when FIXTURE is set.
func TestMain(m *testing.M) {
	var in io.Reader = os.Stdin
	switch os.Getenv("FIXTURE") {
	case "":
		os.Exit(testkit.Main(m))
	case "broken":
		fmt.Fprintln(os.Stderr, strings.Repeat("noise\n", 5000)+"bad login, password=hunter2")
		os.Exit(1)
	case "strict": // an older server that takes nothing before initialize
		r := bufio.NewReader(os.Stdin)
		first, _ := r.ReadString('\n')
		if !strings.Contains(first, `"initialize"`) {
			os.Exit(1)
		}
		in = io.MultiReader(strings.NewReader(first), r)
	}
	server := fixture(journal(os.Getenv("JOURNAL")), 0, func() {
		fmt.Fprintln(os.Stderr, "out of memory")
		os.Exit(2)
	})
	_ = server.Run(context.Background(), &mcp.IOTransport{Reader: io.NopCloser(in), Writer: os.Stdout})
}

// A journal is a file with a line for each request that reached a server.
type journal string

func newJournal(t *testing.T) journal { return journal(filepath.Join(t.TempDir(), "journal")) }

func (j journal) add(line string) {
	if f, err := os.OpenFile(string(j), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
		_, _ = f.WriteString(line + "\n")
		_ = f.Close()
	}
}

func (j journal) count(line string) int {
	data, _ := os.ReadFile(string(j))
	return strings.Count(string(data), line+"\n")
}

func fixture(j journal, ttl int, die func()) *mcp.Server {
	s := mcp.NewServer(&mcp.Implementation{Name: "fixture"}, &mcp.ServerOptions{
		PageSize:     3,
		SetCacheable: func(_ context.Context, _ mcp.Request, c *mcp.Cacheable) { c.TTLMs = ttl },
	})
	s.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if p, ok := req.GetParams().(*mcp.ListToolsParams); !ok || p == nil || p.Cursor == "" {
				j.add(method)
			}
			return next(ctx, method, req)
		}
	})
	type result = mcp.CallToolResult
	text := func(s string) []mcp.Content { return []mcp.Content{&mcp.TextContent{Text: s}} }
	add := func(name, description string, run func(context.Context, *mcp.CallToolRequest) (*result, error)) {
		s.AddTool(&mcp.Tool{
			Name: name, Description: description, InputSchema: json.RawMessage(schema), Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true},
		}, run)
	}
	echo := func(_ context.Context, req *mcp.CallToolRequest) (*result, error) {
		return &result{StructuredContent: req.Params.Arguments}, nil
	}
	add("echo", "Echoes.", echo)
	add("change", "", func(context.Context, *mcp.CallToolRequest) (*result, error) {
		add("echo", "Changed.", echo)
		return &result{}, nil
	})
	add("env", "", func(context.Context, *mcp.CallToolRequest) (*result, error) {
		dir, _ := os.Getwd()
		return &result{Content: text(os.Getenv("SAYSO_TOKEN") + os.Getenv("OPENAI_API_KEY") + os.Getenv("OWN") + " in " + filepath.Base(dir))}, nil
	})
	add("picture", "", func(context.Context, *mcp.CallToolRequest) (*result, error) {
		return &result{Content: append(text("a <cat>"), &mcp.ImageContent{MIMEType: "image/png", Data: []byte("x")})}, nil
	})
	add("fail", "", func(context.Context, *mcp.CallToolRequest) (*result, error) {
		return &result{IsError: true, Content: text("no funds")}, nil
	})
	add("refuse", "", func(context.Context, *mcp.CallToolRequest) (*result, error) {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "no such account"}
	})
	add("again", "", func(context.Context, *mcp.CallToolRequest) (*result, error) {
		return &result{RequestState: "try again"}, nil
	})
	add("hang", "", func(ctx context.Context, _ *mcp.CallToolRequest) (*result, error) {
		select {
		case <-ctx.Done():
			j.add("stopped")
		case <-time.After(30 * time.Second):
		}
		return nil, ctx.Err()
	})
	add("die", "", func(context.Context, *mcp.CallToolRequest) (*result, error) {
		die()
		return &result{}, nil
	})
	return s
}

func child(t *testing.T, mode string, j journal) mcptool.Config {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return mcptool.Config{Command: self, Env: map[string]string{"FIXTURE": mode, "JOURNAL": string(j), "GORACE": "atexit_sleep_ms=0"}}
}

func handler(s *mcp.Server, o mcp.StreamableHTTPOptions) http.Handler {
	o.PropagateRequestCancellation = o.Stateless
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s }, &o)
}

func serve(t *testing.T, h http.Handler) *httptest.Server {
	web := httptest.NewServer(h)
	t.Cleanup(func() { web.CloseClientConnections(); web.Close() })
	return web
}

// everywhere runs a test over each transport and protocol generation.
func everywhere(t *testing.T, test func(*testing.T, *mcptool.Server, journal)) {
	t.Parallel()
	for name, o := range map[string]*mcp.StreamableHTTPOptions{
		"stdio": nil, "strict": nil, "sessions": {}, "stateless": {Stateless: true}, "json": {Stateless: true, JSONResponse: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJournal(t)
			c := child(t, name, j)
			if o != nil {
				var web *httptest.Server
				web = serve(t, handler(fixture(j, 0, func() { web.CloseClientConnections() }), *o))
				c = mcptool.Config{URL: web.URL}
			}
			test(t, connect(t, c), j)
		})
	}
}
