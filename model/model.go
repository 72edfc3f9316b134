// Package model is what the agent needs from a language model. Its
// subpackages adapt providers, and model/scripted stands in for one in tests.
package model

import (
	"context"
	"encoding/json"
)

// A Model produces the next turn of a conversation. It must be safe for
// concurrent use and must not change the request.
type Model interface {
	Generate(ctx context.Context, req *Request) (*Turn, error)
}

// A Request is a conversation so far. System and Tools never change within a
// thread, and Messages only grows.
type Request struct {
	System   string
	Tools    []Tool
	Messages []Message
	// OnText, if set, receives the reply's text as it arrives.
	OnText func(text string)
}

// A Tool is what the model is told about a tool. Name can be any text; an
// adapter maps it to a name that its provider accepts, and back.
type Tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Schema      json.RawMessage `json:"schema"`
}

// A Message is one step of a conversation; exactly one field is set. A turn
// with calls is always followed by a message with one result for each, in the
// same order. A turn may be followed by another turn (after Paused), and user
// text may follow results or other user text.
type Message struct {
	User    string
	Turn    *Turn
	Results []Result
}

// A Turn is one reply of the model.
type Turn struct {
	Text  string     `json:"text,omitempty"`
	Calls []ToolCall `json:"calls,omitempty"`
	// Stop says why the reply ended. Only a Complete turn is acted on.
	Stop Stop `json:"stop,omitempty"`
	// Detail is the provider's own word on a reply that is not Complete.
	Detail string `json:"detail,omitempty"`
	// Raw is the reply in the provider's own form, named by Format. An adapter
	// replays Raw unchanged when Format is its own, and otherwise rebuilds the
	// turn from Text and Calls.
	Format string          `json:"format,omitempty"`
	Raw    json.RawMessage `json:"raw,omitempty"`
}

// Stop is the reason a reply ended.
type Stop string

// The ways a reply can end.
const (
	Complete Stop = ""        // a final answer, or calls to make
	Paused   Stop = "paused"  // the provider wants the turn sent back, to go on with it
	CutOff   Stop = "cut_off" // out of tokens; the turn is discarded
	Refused  Stop = "refused" // a refusal or an unknown reason; the turn is discarded
)

// A ToolCall is the model's wish to run a tool.
type ToolCall struct {
	// ID only pairs a result with its request. It may be empty or repeated.
	ID   string `json:"id,omitempty"`
	Name string `json:"name"`
	// Args is the text that the model wrote, which may not be valid JSON.
	Args string `json:"args,omitempty"`
}

// A Result answers the ToolCall at the same position of the turn before it.
type Result struct {
	Text    string `json:"text"`
	IsError bool   `json:"is_error,omitempty"`
}
