package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/exact"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/tool"
)

// The intents by which the model addresses people.
const (
	// AskUser pauses the thread for a person's text.
	AskUser = "request_more_information"
	// AskManager is a call that always asks, and whose only effect is the answer.
	AskManager = "request_approval_from_manager"
	// Done is the model's plain final text. A further message continues the thread.
	Done = "done_for_now"
)

func isIntent(name string) bool { return name == AskUser || name == AskManager || name == Done }

var messageSchema = json.RawMessage(
	`{"type":"object","properties":{"message":{"type":"string","minLength":1}},"required":["message"],"additionalProperties":false}`)

var (
	askUser = tool.Tool{
		Name: AskUser, Schema: messageSchema,
		Description: "Ask the user a question and wait for the answer. Use it when you cannot go on without one.",
	}
	askManager = tool.Tool{
		Name: AskManager, Schema: messageSchema,
		Description: "Ask a manager to approve a plan, and wait for yes or no. It runs nothing. " +
			"Other tools ask for approval by themselves when they need it.",
	}
)

func managerAnswer(c *call.Call) (json.RawMessage, error) {
	if c.Comment != "" {
		return exact.Encode("approved by " + c.DecidedBy + ". Their comment: " + c.Comment)
	}
	return exact.Encode("approved by " + c.DecidedBy)
}

// lookup returns a tool as it is now. It fails if a source that might have the
// tool cannot be asked.
func (e *engine) lookup(ctx context.Context, name string) (t tool.Tool, found bool, err error) {
	if name == AskManager {
		return askManager, true, nil
	}
	if t, ok := e.tools[name]; ok {
		return t, true, nil
	}
	var errs []error
	for _, source := range e.config.Sources {
		tools, err := source.Tools(ctx)
		if i := slices.IndexFunc(tools, func(t tool.Tool) bool { return t.Name == name }); i >= 0 && err == nil {
			return tools[i], true, nil
		}
		errs = append(errs, err)
	}
	return t, false, errors.Join(errs...)
}

// A prompt is frozen for each thread: providers bind a model's reasoning to it.
type prompt struct {
	System string       `json:"system"`
	Tools  []model.Tool `json:"tools"`
}

var prompts = gate.Document[*prompt]{Kind: "prompt", Compile: func(value json.RawMessage) (p *prompt, err error) {
	err = json.Unmarshal(value, &p)
	return p, err
}}

// promptMemo holds the hash of a prompt that cannot change.
type promptMemo struct{ hash atomic.Pointer[string] }

// keepPrompt stores today's prompt and returns its hash.
func (a *Agent) keepPrompt(ctx context.Context) (string, error) {
	if hash := a.prompts.hash.Load(); hash != nil {
		return *hash, nil
	}
	tools := slices.Clone(a.config.Tools)
	for _, source := range a.config.Sources {
		more, err := source.Tools(ctx)
		if err != nil {
			return "", call.Errorf(call.ErrUnavailable, "list the tools: %v", err)
		}
		tools = append(tools, more...)
	}
	p, names := prompt{System: a.config.System}, map[string]bool{Done: true}
	for _, t := range append(tools, askUser, askManager) {
		if names[t.Name] {
			return "", fmt.Errorf("two tools are called %q", t.Name)
		}
		names[t.Name] = true
		schema := json.RawMessage(cmp.Or(string(t.Schema), `{"type":"object"}`))
		p.Tools = append(p.Tools, model.Tool{Name: t.Name, Description: t.Description, Schema: schema})
	}
	text, err := json.Marshal(p)
	if err != nil {
		return "", fmt.Errorf("a tool's schema is not JSON: %w", err)
	}
	sum := sha256.Sum256(text)
	hash := hex.EncodeToString(sum[:16])
	if _, err := prompts.Keep(ctx, a.gate, hash, json.RawMessage(text)); err != nil {
		return "", err
	}
	if len(a.config.Sources) == 0 {
		a.prompts.hash.Store(&hash)
	}
	return hash, nil
}
