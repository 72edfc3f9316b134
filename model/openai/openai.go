// Package openai adapts OpenAI's Responses API, and the Chat Completions API
// that servers such as Ollama, vLLM, llama.cpp and Gemini offer. Both stream.
// It takes no key, address or header from the environment.
package openai

import (
	"cmp"
	"errors"
	"time"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/internal/wire"
)

const maxNameLen = 64

// Options configures New and NewCompatible.
type Options struct {
	// Model is the provider's name for the model. Required.
	Model string
	// APIKey is sent only to BaseURL. New requires it.
	APIKey string
	// BaseURL is the address before /responses or /chat/completions, and usually
	// ends in /v1. NewCompatible requires it; New defaults to https://api.openai.com/v1.
	BaseURL string
	// MaxTokens limits one reply, reasoning included. Default: the server's.
	MaxTokens int
	// IdleTimeout ends a reply when the server sends nothing. Default: 5 minutes.
	IdleTimeout time.Duration
	// Timeout limits one reply, retries included. Default: 1 hour.
	Timeout time.Duration
}

// New returns a model that speaks the Responses API and asks the provider to
// store nothing. It sends no request.
func New(o Options) (model.Model, error) {
	if o.APIKey == "" {
		return nil, errors.New("openai: no API key is given")
	}
	o.BaseURL = cmp.Or(o.BaseURL, "https://api.openai.com/v1")
	a := &responsesAdapter{responses.NewResponseService(o.service()...), o.Model, o.MaxTokens}
	return wire.New("openai", wire.Options(o), maxNameLen, a.stream)
}

// NewCompatible returns a model that speaks the Chat Completions API. It sends
// no request. For OpenAI itself use New: its current models refuse tools here.
func NewCompatible(o Options) (model.Model, error) {
	a := &chatAdapter{sdk.NewChatCompletionService(o.service()...), o.Model, o.MaxTokens}
	return wire.New("compatible", wire.Options(o), maxNameLen, a.stream)
}

// service returns options for a bare service, which unlike the SDK's client
// reads no OPENAI_ variables.
func (o Options) service() []option.RequestOption {
	return []option.RequestOption{option.WithBaseURL(o.BaseURL), option.WithAPIKey(o.APIKey)}
}

// function declares a tool in the fields that both APIs share.
func function(t model.Tool) wire.Object {
	f := wire.Object{"name": wire.JSON(t.Name), "parameters": t.Schema}
	if t.Description != "" {
		f.SetString("description", t.Description)
	}
	return f
}

// arguments is the text of a call's arguments. They should be a JSON string,
// but some servers send the object itself.
func arguments(f wire.Object) string {
	if raw := f["arguments"]; len(raw) > 0 && raw[0] != '"' && string(raw) != "null" {
		return string(raw)
	}
	return f.String("arguments")
}

// repair gives a stored call a name and arguments that the server accepts.
func repair(f wire.Object, c wire.Call) {
	f.SetString("name", c.Name)
	f.SetString("arguments", wire.Args(arguments(f)))
}
