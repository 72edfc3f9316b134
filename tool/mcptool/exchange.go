package mcptool

import (
	"context"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// An exchange records one request as the wire saw it. The SDK decodes numbers
// as float64, and its errors do not say whether the request left.
type exchange struct {
	mu       sync.Mutex
	sent     bool // the server may have received it
	status   int  // of its POST
	response *jsonrpc.Response
	bodies   []*body // over HTTP the response is in one of these

	cancelled chan struct{} // closed by told
	told      func()        // says that the server has been told of a cancellation
}

type exchangeKey struct{}

func record(ctx context.Context) (context.Context, *exchange) {
	x := &exchange{cancelled: make(chan struct{})}
	x.told = sync.OnceFunc(func() { close(x.cancelled) })
	return context.WithValue(ctx, exchangeKey{}, x), x
}

func exchangeOf(ctx context.Context) *exchange {
	x, _ := ctx.Value(exchangeKey{}).(*exchange)
	return x
}

func (x *exchange) locked(f func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	f()
}

// outcome returns the server's response, or nil.
func (x *exchange) outcome() (response *jsonrpc.Response, sent bool, status int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, b := range x.bodies {
		if x.response == nil {
			x.response = b.response()
		}
	}
	return x.response, x.sent, x.status
}

// A tap fills in exchanges over stdio. HTTP is tapped lower down, in [remote],
// because a wrapper would hide methods that the SDK needs on that connection.
type tap struct {
	transport mcp.Transport
	mcp.Connection
	waiting sync.Map // request id to *exchange
}

func (t *tap) Connect(ctx context.Context) (_ mcp.Connection, err error) {
	t.Connection, err = t.transport.Connect(ctx)
	return t, err
}

func (t *tap) Write(ctx context.Context, msg jsonrpc.Message) error {
	x := exchangeOf(ctx)
	if req, ok := msg.(*jsonrpc.Request); ok && req.IsCall() && x != nil {
		if err := ctx.Err(); err != nil {
			return err
		}
		x.locked(func() { x.sent = true })
		t.waiting.Store(req.ID, x)
		context.AfterFunc(ctx, func() { t.waiting.Delete(req.ID) })
		// Only closing frees a write to a server that has stopped reading. It ends
		// the other calls too, so a write that is just finishing gets a moment.
		written := make(chan struct{})
		defer close(written)
		defer context.AfterFunc(ctx, func() {
			if !briefly(written) {
				_ = t.Close()
			}
		})()
	} else if x != nil {
		defer x.told()
	}
	return t.Connection.Write(ctx, msg)
}

func (t *tap) Read(ctx context.Context) (jsonrpc.Message, error) {
	msg, err := t.Connection.Read(ctx)
	if response, ok := msg.(*jsonrpc.Response); ok {
		if found, ok := t.waiting.LoadAndDelete(response.ID); ok {
			x := found.(*exchange)
			x.locked(func() { x.response = response })
		}
	}
	return msg, err
}
