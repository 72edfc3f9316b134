package openai

import (
	"context"
	"encoding/json"
	"fmt"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/param"

	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/internal/wire"
)

const chatFormat = "openai-chat"

type chatAdapter struct {
	service   sdk.ChatCompletionService
	model     string
	maxTokens int
}

func (a *chatAdapter) stream(ctx context.Context, client *wire.Client, req *model.Request, tools *wire.Tools) (*model.Turn, error) {
	params, err := a.params(req, tools)
	if err != nil {
		return nil, err
	}
	stream := a.service.NewStreaming(ctx, params, option.WithHTTPClient(client))
	defer func() { _ = stream.Close() }()
	r := chatReply{req: req, message: partial{}, byIndex: map[string]*chatCall{}}
	for stream.Next() {
		if err := r.add(stream.Current().RawJSON()); err != nil {
			return nil, err
		}
	}
	if err := stream.Err(); err != nil {
		return nil, err
	}
	return r.turn(tools)
}

func (a *chatAdapter) params(req *model.Request, tools *wire.Tools) (sdk.ChatCompletionNewParams, error) {
	p := sdk.ChatCompletionNewParams{Model: a.model}
	if a.maxTokens != 0 {
		// Not every compatible server knows its successor, max_completion_tokens.
		p.SetExtraFields(map[string]any{"max_tokens": a.maxTokens})
	}
	if req.System != "" {
		p.Messages = append(p.Messages, sdk.SystemMessage(req.System))
	}
	for _, t := range tools.List {
		tool := map[string]any{"type": "function", "function": function(t)}
		p.Tools = append(p.Tools, param.Override[sdk.ChatCompletionToolUnionParam](wire.JSON(tool)))
	}

	steps, err := wire.History(req.Messages, chatFormat, tools)
	if err != nil {
		return p, err
	}
	for _, step := range steps {
		if step.User != "" {
			p.Messages = append(p.Messages, sdk.UserMessage(step.User))
			continue
		}
		var message json.RawMessage
		if step.Raw == nil {
			message = rebuiltMessage(step)
		} else if message, err = storedMessage(step); err != nil {
			return p, err
		}
		p.Messages = append(p.Messages, param.Override[sdk.ChatCompletionMessageParamUnion](message))
		for _, c := range step.Calls {
			p.Messages = append(p.Messages, sdk.ToolMessage(c.FlaggedResult(), c.ID))
		}
	}
	return p, nil
}

func rebuiltMessage(step wire.Step) json.RawMessage {
	message := map[string]any{"role": "assistant", "content": nil}
	if !wire.Blank(step.Text) {
		message["content"] = step.Text
	}
	var calls []any
	for _, c := range step.Calls {
		calls = append(calls, map[string]any{"type": "function", "id": c.ID, "function": map[string]string{"name": c.Name, "arguments": c.Args}})
	}
	if calls != nil {
		message["tool_calls"] = calls
	}
	return wire.JSON(message)
}

// storedMessage is a server's own turn as it came, except for what it would refuse.
func storedMessage(step wire.Step) (json.RawMessage, error) {
	if len(step.Calls) == 0 {
		return step.Raw, nil
	}
	var message wire.Object
	var calls []wire.Object
	if err := json.Unmarshal(step.Raw, &message); err != nil {
		return nil, fmt.Errorf("a stored turn is damaged: %w", err)
	}
	if json.Unmarshal(message["tool_calls"], &calls) != nil || len(calls) != len(step.Calls) {
		return nil, wire.ErrMismatch
	}
	for i, c := range calls {
		var f wire.Object
		if json.Unmarshal(c["function"], &f) != nil || f == nil {
			return nil, wire.ErrMismatch
		}
		repair(f, step.Calls[i])
		c["function"] = wire.JSON(f)
		c.SetString("id", step.Calls[i].ID)
	}
	message["tool_calls"] = wire.JSON(calls)
	return wire.JSON(message), nil
}
