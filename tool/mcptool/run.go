package mcptool

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sayso/sayso/internal/exact"
	"github.com/sayso/sayso/tool"
)

// run calls the server's tool name, if that is still what t describes.
func (s *Server) run(ctx context.Context, t tool.Tool, name string, args json.RawMessage) (json.RawMessage, error) {
	s.calls.RLock()
	defer s.calls.RUnlock()
	ctx, cancel := s.bound(ctx)
	defer cancel()
	l, tools, err := s.current(ctx)
	if err == nil && l.forgotten(ctx) {
		l.drop()
		l, tools, err = s.current(ctx)
	}
	if err != nil {
		return nil, notSent(err)
	}
	if !slices.ContainsFunc(tools, func(now tool.Tool) bool {
		return now.Name == t.Name && now.Definition().Hash() == t.Definition().Hash()
	}) {
		return nil, notSent(fmt.Errorf("MCP server %s has changed or removed the tool", s.name))
	}
	if len(args) == 0 {
		args = json.RawMessage("{}")
	}

	ctx, x := record(ctx)
	_, err = l.session.CallTool(ctx, &mcp.CallToolParams{Name: name, Arguments: args})
	response, sent, status := x.outcome()
	if response != nil && response.Error == nil {
		return result(response.Result)
	}
	err = cmp.Or(err, errors.New("its answer could not be read"))
	if response != nil {
		l.changes.Add(1) // a common cause is a list that has gone stale
		err = response.Error
	} else if ctx.Err() == nil {
		l.drop()
		briefly(l.ended) // for the last of its standard error
	} else if sent {
		briefly(x.cancelled) // or a Close could overtake the notice, and the tool would go on
	}
	switch {
	case !sent:
		return nil, notSent(fmt.Errorf("MCP server %s: %w", s.name, l.explain(ctx, err)))
	case status >= 400 && status < 500 && status != http.StatusRequestTimeout, response != nil && !gaveUp(err, status):
		return nil, fmt.Errorf("MCP server %s answered with an error: %w", s.name, err)
	}
	return nil, fmt.Errorf("%w: no result came from MCP server %s: %w", tool.ErrUnknown, s.name, l.explain(ctx, err))
}

func briefly(done <-chan struct{}) (inTime bool) {
	select {
	case <-done:
		return true
	case <-time.After(500 * time.Millisecond):
		return false
	}
}

// notSent does not wrap err: a time-out before the start is no unknown outcome.
func notSent(err error) error { return errors.New("the call was not sent: " + err.Error()) }

// gaveUp reports whether an error says that a relay lost sight of the real server.
func gaveUp(err error, status int) bool {
	const requestTimeout, connectionClosed = -32001, -32000 // as the TypeScript SDK has them
	e, ok := errors.AsType[*jsonrpc.Error](err)
	return status >= 500 ||
		ok && (e.Code == requestTimeout || e.Code == connectionClosed && strings.Contains(e.Message, "Connection closed"))
}

// forgotten reports whether the server has dropped our HTTP session, as it may
// during a long wait for approval. A call could not be repeated to find out.
func (l *link) forgotten(ctx context.Context) bool {
	if l.session.ID() == "" {
		return false
	}
	ctx, x := record(ctx)
	err := l.session.Ping(ctx, nil)
	response, _, status := x.outcome()
	return err != nil && ctx.Err() == nil && (response == nil || status >= 400)
}

// result returns structured content if there is any, and else the text.
func result(raw json.RawMessage) (json.RawMessage, error) {
	var r struct {
		Content           []json.RawMessage
		StructuredContent json.RawMessage
		IsError           bool
		ResultType        string
	}
	if err := json.Unmarshal(raw, &r); err != nil {
		return nil, fmt.Errorf("%w: the server's result is malformed: %w", tool.ErrUnknown, err)
	}
	parts := make([]string, len(r.Content))
	for i, block := range r.Content {
		parts[i] = text(block)
	}
	all := strings.Join(parts, "\n")
	switch {
	case r.ResultType == "input_required":
		return nil, errors.New("the tool asked for more input, which sayso's agent cannot give")
	case r.ResultType != "" && r.ResultType != "complete":
		return nil, fmt.Errorf("%w: the server's result is of the unknown type %q", tool.ErrUnknown, r.ResultType)
	case r.IsError:
		return nil, errors.New(cmp.Or(all, string(r.StructuredContent), "the tool failed and gave no reason"))
	case !isNull(r.StructuredContent):
		return r.StructuredContent, nil
	}
	return exact.Encode(all)
}

// text words a content block. Base64 would only fill a model's context.
func text(block json.RawMessage) string {
	var b struct {
		Type, Text, MIMEType string
		Resource             struct{ URI, Text, Blob string }
	}
	switch err := json.Unmarshal(block, &b); {
	case err != nil:
	case b.Type == "text":
		return b.Text
	case b.Type == "image", b.Type == "audio":
		return fmt.Sprintf("[%s content (%s) is left out]", b.Type, b.MIMEType)
	case b.Resource.Blob != "":
		return fmt.Sprintf("[the binary content of %s is left out]", b.Resource.URI)
	}
	return string(block)
}
