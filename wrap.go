package sayso

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/exact"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/locate"
	"github.com/sayso/sayso/internal/schema"
	"github.com/sayso/sayso/tool"
)

// What a wrapped function's [*Error] matches, with errors.Is.
var (
	// ErrDenied: a person or a rule said no. The function did not run.
	ErrDenied = errors.New("denied")
	// ErrExpired: nobody answered in time. The function did not run.
	ErrExpired = errors.New("expired")
	// ErrCancelled: the request was withdrawn. The function did not run.
	ErrCancelled = errors.New("cancelled")
	// ErrPending: there is no outcome yet. Call again with the same key.
	ErrPending = errors.New("pending")
	// ErrFailed: the function returned an error in an earlier attempt, or panicked.
	ErrFailed = errors.New("failed")
	// ErrUnknown: the function started, and may or may not have had its effect.
	// It will not be started again; a person must check, and resolve the call.
	ErrUnknown = tool.ErrUnknown
)

// An Error says why a wrapped function has no result, in words fit for a model.
type Error struct{ Call *call.Call }

func (e *Error) Error() string { return e.Call.Outcome() }

// Unwrap returns the Err value for the call's state.
func (e *Error) Unwrap() error {
	return cmp.Or(map[call.State]error{
		call.Denied: ErrDenied, call.Expired: ErrExpired, call.Cancelled: ErrCancelled, call.Failed: ErrFailed, call.Unknown: ErrUnknown,
	}[e.Call.State], ErrPending)
}

// CallOptions describe one call of a wrapped function; see [With].
type CallOptions struct {
	// Key names the call among those of its function, such as "order-A7".
	// Calling again with it, also after a restart, runs the function once or
	// returns the stored outcome.
	Key string
	// NoWait returns ErrPending in place of waiting for people. It needs a Key.
	NoWait bool
	// Conversation bounds the repeat guard. The default is one for the process.
	Conversation string
	// Requester is the person whom the call acts for.
	Requester string
	// Context tells the reviewer what the user wanted.
	Context string
	// Scope is the folder in which the function takes relative paths to start.
	// Without it, such a path asks if a rule for the function has paths.
	Scope string
}

type optionsKey struct{}

// With returns a context that gives its options to wrapped functions.
func With(ctx context.Context, opts CallOptions) context.Context {
	return context.WithValue(ctx, optionsKey{}, opts)
}

var processConversation = sync.OnceValue(rand.Text)

// Wrap returns fn behind the gate, as the tool called name. In must be a struct
// or a map. fn gets what the reviewer saw: the input after a trip through JSON,
// with any edit. [tool.CallID] gives it an idempotency key.
func Wrap[In, Out any](gate Service, name string, fn func(context.Context, In) (Out, error)) func(context.Context, In) (Out, error) {
	derived, fits := inputSchema[In]()
	return func(ctx context.Context, in In) (out Out, err error) {
		opts, _ := ctx.Value(optionsKey{}).(CallOptions)
		a := Attempt{Request: call.Request{
			Tool: name, Requester: opts.Requester, Context: opts.Context,
			Conversation: cmp.Or(opts.Conversation, processConversation()), FolderUnknown: opts.Scope == "",
		}}
		if opts.Scope != "" {
			if a.Request.Scope, err = filepath.Abs(opts.Scope); err != nil {
				return out, fmt.Errorf("the scope of %s: %w", name, err)
			}
		}
		if a.Request.Args, err = exact.Encode(in); err != nil {
			return out, call.Errorf(call.ErrInvalid, "the input of %s is not JSON: %v", name, err)
		}
		args := locate.Decode(a.Request.Args)
		a.Request.Schema = derived
		a.Request.Paths, a.Request.Links = resolve(gate, a.Request.Scope, args)
		a.Request.Reach = locate.Reach(name, a.Request.Scope, args)
		a.Recheck = func(_ context.Context, c *call.Call) (call.Claim, error) {
			paths, links := resolve(gate, a.Request.Scope, locate.Decode(c.Args))
			return call.Claim{Definition: a.Request.Definition().Hash(), Paths: paths, Links: links}, nil
		}
		if opts.Key != "" {
			a.Request.Key = name + "/" + opts.Key
		}
		if opts.NoWait {
			if a.Wait = NoWait; opts.Key == "" {
				return out, call.Errorf(call.ErrInvalid, "NoWait needs a Key, to find the call again")
			}
		}
		ran, fnErr := false, error(nil)
		a.Tool = func(ctx context.Context, c *call.Call) (json.RawMessage, error) {
			opts.Key, opts.NoWait, opts.Scope = "", false, "" // they are not for the calls that fn makes
			return exact.Invoke(With(ctx, opts), c.Args, func(ctx context.Context, in In) (Out, error) {
				out, fnErr = fn(ctx, in)
				ran = true
				return out, fnErr
			})
		}
		c, err := Run(ctx, gate, a)
		if errors.Is(err, call.ErrInvalid) && !errors.Is(err, ErrUnknown) && !fits(args) {
			a.Request.Schema = nil
			c, err = Run(ctx, gate, a)
		}
		switch {
		case err != nil:
			return out, errors.Join(err, fnErr)
		case ran && c.State != call.Unknown:
			return out, fnErr
		case c.State != call.Succeeded && fnErr != nil:
			return out, fmt.Errorf("%w (%w)", &Error{c}, fnErr)
		case c.State != call.Succeeded:
			return out, &Error{c}
		case c.Pruned:
			return out, call.Errorf(call.ErrNotFound, "%s ran as call %s, but its result has been pruned", name, c.ID)
		case len(c.Output) > 0:
			if err := exact.Decode(c.Output, &out); err != nil {
				return out, fmt.Errorf("%s ran as call %s, but its stored result does not fit: %w", name, c.ID, err)
			}
		}
		return out, nil
	}
}

// resolve follows the paths in a call's arguments from the scope, or else from
// the working folder. Only a local gate can tell that its rules need no links.
func resolve(service Service, scope string, args map[string]any) (paths []string, links map[string]string) {
	local, ok := service.(*Gate)
	return locate.Resolve(scope, args, !ok || gate.Rules(local).NamesPathArgs())
}

// inputSchema gives the schema that edits of an input must fit. The input
// itself is valid by its type, so one that does not fit goes without a schema,
// and an edit of it is checked only when it is decoded.
func inputSchema[In any]() (derived json.RawMessage, fits func(args map[string]any) bool) {
	var compiled *schema.Schema
	derived, err := schema.Derive[In]()
	if err == nil {
		compiled, err = schema.Compile(derived)
	}
	if err != nil {
		derived = nil
	}
	return derived, func(args map[string]any) bool { return err != nil || compiled.Check(args) == nil }
}
