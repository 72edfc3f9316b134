package mcptool

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sayso/sayso/internal/display"
)

// startTimeout is generous because npx and uvx may download the server first.
const startTimeout = 2 * time.Minute

// A link is one connection to the server; for a command, one process.
type link struct {
	session *mcp.ClientSession
	stderr  tail
	dead    atomic.Bool
	ended   chan struct{} // closed when the session and its process are gone
	changes atomic.Int64  // counts the reasons to list the tools again
	deaf    atomic.Bool   // notifications no longer arrive
}

func dial(ctx context.Context, c Config) (*link, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, errors.New("no answer in 2 minutes"))
	defer cancel()
	l, err := dialVersion(ctx, c, "")
	if err != nil && ctx.Err() == nil && c.Command != "" {
		// Some older servers exit when the first request is not "initialize".
		l, err = dialVersion(ctx, c, "2025-11-25")
	}
	return l, err
}

func dialVersion(ctx context.Context, c Config, version string) (*link, error) {
	l := &link{ended: make(chan struct{})}
	client := mcp.NewClient(&mcp.Implementation{Name: "sayso", Version: "1"}, &mcp.ClientOptions{
		Capabilities:           &mcp.ClientCapabilities{},
		MultiRoundTrip:         &mcp.MultiRoundTripOptions{Disabled: true}, // it would send a call again
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { l.changes.Add(1) },
	})
	client.AddSendingMiddleware(l.sending)
	client.AddReceivingMiddleware(l.receiving)
	transport := c.transport(&l.stderr)
	if c.Command != "" {
		transport = &tap{transport: transport}
	}
	var err error
	if l.session, err = client.Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: version}); err != nil {
		return nil, l.explain(ctx, err)
	}
	go func() {
		_ = l.session.Wait()
		l.dead.Store(true)
		_ = l.session.Close()
		close(l.ended)
	}()
	return l, nil
}

func (l *link) sending(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		result, err := next(ctx, method, req)
		switch list, isList := result.(*mcp.ListToolsResult); {
		case method == "tools/call" && err != nil:
			// CallTool sends again on one error code; it must not see any.
			return nil, errors.New(err.Error())
		case method == "subscriptions/listen":
			l.deaf.Store(true)
			l.changes.Add(1)
		case isList && list != nil:
			list.TTLMs = 0 // the SDK's cache would answer with rounded numbers
		}
		return result, err
	}
}

func (l *link) receiving(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		if method == "notifications/subscriptions/acknowledged" {
			l.changes.Add(1) // a change before now went unannounced
		}
		return next(ctx, method, req)
	}
}

// drop has the next use connect anew. Calls under way may still finish.
func (l *link) drop() {
	l.dead.Store(true)
	go func() { _ = l.session.Close() }()
}

// explain adds the server's last words. Models read errors, so secrets are masked.
func (l *link) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	text := err.Error()
	if said := l.stderr.String(); said != "" {
		text = fmt.Sprintf("%s; its standard error ends with:\n%s", text, said)
	}
	text, _ = display.Mask(text)
	return &explained{text, err}
}

type explained struct {
	text  string
	cause error
}

func (e *explained) Error() string { return e.text }
func (e *explained) Unwrap() error { return e.cause }

// A tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	data []byte
	cut  bool
}

func (t *tail) Write(p []byte) (int, error) {
	const size = 2048
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.data = append(t.data, p...); len(t.data) > size {
		t.data, t.cut = t.data[len(t.data)-size:], true
	}
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := strings.TrimSpace(string(t.data))
	if _, rest, ok := strings.Cut(text, "\n"); ok && t.cut {
		return rest
	}
	return strings.ToValidUTF8(text, "")
}
