// Package tool describes what an agent can run, and makes tools of Go functions.
package tool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/exact"
	"github.com/sayso/sayso/internal/schema"
)

// ErrUnknown is wrapped in the error of a tool that cannot tell whether it had
// its effect. The call becomes unknown instead of failed.
var ErrUnknown = errors.New("outcome unknown")

// A Tool is something that an agent can ask to run.
type Tool struct {
	Name        string
	Description string
	// Schema is the JSON Schema of the arguments, which are always an object.
	Schema json.RawMessage
	// Annotations are hints for the reviewer. They allow nothing.
	Annotations json.RawMessage
	// Scope is where the tool acts, such as the name of its MCP server. An absolute
	// path is the folder in which its relative paths start.
	Scope string
	// Timeout, if set, replaces the agent's time limit for this tool.
	Timeout time.Duration
	// Run gets the approved arguments and returns a JSON value.
	Run func(ctx context.Context, args json.RawMessage) (json.RawMessage, error)
}

// Definition returns what a reviewer is shown about the tool.
func (t Tool) Definition() call.Definition {
	return call.Definition{Description: t.Description, Schema: t.Schema, Annotations: t.Annotations}
}

// A Source offers tools that can change, such as those of an MCP server. It is
// asked often, so it should answer from memory while nothing has changed.
type Source interface {
	Tools(ctx context.Context) ([]Tool, error)
}

// Func makes a tool of a function whose input is a struct or a map. The schema
// follows In's json tags: a field is required unless it has omitempty or
// omitzero, and a jsonschema tag describes it. Func panics if In has no schema.
func Func[In, Out any](name, description string, fn func(context.Context, In) (Out, error)) Tool {
	derived, err := schema.Derive[In]()
	if err != nil {
		panic(fmt.Sprintf("tool %s: %v", name, err))
	}
	return Tool{
		Name: name, Description: description, Schema: derived,
		Run: func(ctx context.Context, args json.RawMessage) (json.RawMessage, error) {
			return exact.Invoke(ctx, args, fn)
		},
	}
}

type callIDKey struct{}

// CallID returns the id of the gated call that ctx belongs to, or "". Pass it
// to outside services as an idempotency key.
func CallID(ctx context.Context) string {
	id, _ := ctx.Value(callIDKey{}).(string)
	return id
}

// WithCallID returns a context for which [CallID] gives id, as a test of a tool may need.
func WithCallID(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, callIDKey{}, id)
}
