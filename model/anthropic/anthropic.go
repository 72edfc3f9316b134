// Package anthropic adapts Anthropic's Messages API, with streaming and prompt
// caching. It takes no key, address or header from the environment or from disk.
package anthropic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/internal/wire"
)

const (
	format     = "anthropic-messages"
	maxNameLen = 128
)

// Options configures New.
type Options struct {
	// Model is the provider's name for the model. Required.
	Model string
	// APIKey is required, and is sent only to BaseURL.
	APIKey string
	// BaseURL is the address before /v1/messages. Default: https://api.anthropic.com.
	BaseURL string
	// MaxTokens limits one reply, thinking included. Default: 32,000.
	MaxTokens int
	// IdleTimeout ends a reply when the server sends nothing. Default: 5 minutes.
	IdleTimeout time.Duration
	// Timeout limits one reply, retries included. Default: 1 hour.
	Timeout time.Duration
}

type adapter struct {
	messages  sdk.MessageService
	model     string
	maxTokens int
}

// New returns a model that speaks the Messages API. It sends no request.
func New(o Options) (model.Model, error) {
	if o.APIKey == "" {
		return nil, errors.New("anthropic: no API key is given")
	}
	o.BaseURL = cmp.Or(o.BaseURL, "https://api.anthropic.com")
	// Unlike the SDK's client, a bare service loads no variables or profiles.
	messages := sdk.NewMessageService(
		option.WithBaseURL(o.BaseURL),
		option.WithAPIKey(o.APIKey),
		option.WithoutOpenTelemetry(),
		option.WithStreamIdleTimeout(0), // the endpoint has its own
	)
	a := &adapter{messages, o.Model, cmp.Or(o.MaxTokens, 32_000)}
	return wire.New("anthropic", wire.Options(o), maxNameLen, a.stream)
}

func (a *adapter) stream(ctx context.Context, client *wire.Client, req *model.Request, tools *wire.Tools) (*model.Turn, error) {
	params, err := a.params(req, tools)
	if err != nil {
		return nil, err
	}
	stream := a.messages.NewStreaming(ctx, params, option.WithHTTPClient(client))
	defer func() { _ = stream.Close() }()
	r := reply{req: req}
	for stream.Next() {
		event := stream.Current()
		if event.Type == "message_stop" {
			return r.turn(tools)
		}
		if err := r.add(event.RawJSON()); err != nil {
			return nil, err
		}
	}
	var failure *sdk.Error
	if errors.As(stream.Err(), &failure) {
		return nil, fmt.Errorf("the reply failed: %s", failure.RawJSON())
	}
	return nil, cmp.Or(stream.Err(), wire.ErrEndedEarly)
}
