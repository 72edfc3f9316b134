package anthropic

import (
	"encoding/json"
	"fmt"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"

	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/internal/wire"
)

type block = sdk.ContentBlockParamUnion

func (a *adapter) params(req *model.Request, tools *wire.Tools) (sdk.MessageNewParams, error) {
	// One breakpoint follows the end of the thread. The other, after tools and
	// system prompt, lets a new thread reuse what all threads share.
	cache := sdk.NewCacheControlEphemeralParam()
	p := sdk.MessageNewParams{Model: a.model, MaxTokens: int64(a.maxTokens), CacheControl: cache}
	for _, t := range tools.List {
		tool := &sdk.ToolParam{Name: t.Name, InputSchema: param.Override[sdk.ToolInputSchemaParam](t.Schema)}
		if t.Description != "" {
			tool.Description = sdk.String(t.Description)
		}
		p.Tools = append(p.Tools, sdk.ToolUnionParam{OfTool: tool})
	}
	if !wire.Blank(req.System) {
		p.System = []sdk.TextBlockParam{{Text: req.System, CacheControl: cache}}
	} else if len(p.Tools) > 0 {
		p.Tools[len(p.Tools)-1].OfTool.CacheControl = cache
	}

	steps, err := wire.History(req.Messages, format, tools)
	if err != nil {
		return p, err
	}
	var user []block // results, then any text that follows them
	flush := func() {
		if user != nil {
			p.Messages = append(p.Messages, sdk.NewUserMessage(user...))
			user = nil
		}
	}
	for _, step := range steps {
		if step.User != "" {
			user = append(user, sdk.NewTextBlock(step.User))
			continue
		}
		flush()
		content, err := assistant(step)
		if err != nil {
			return p, err
		}
		p.Messages = append(p.Messages, sdk.NewAssistantMessage(content...))
		for _, c := range step.Calls {
			user = append(user, sdk.NewToolResultBlock(c.ID, c.Result, c.IsError))
		}
	}
	flush()
	return p, nil
}

// assistant is the content of a past turn. The API's own turn goes back as it
// came, except for what the API would refuse.
func assistant(step wire.Step) ([]block, error) {
	var content []block
	if step.Raw == nil {
		if !wire.Blank(step.Text) {
			content = append(content, sdk.NewTextBlock(step.Text))
		}
		for _, c := range step.Calls {
			content = append(content, sdk.NewToolUseBlock(c.ID, json.RawMessage(c.Args), c.Name))
		}
		return content, nil
	}

	var stored []wire.Object
	if err := json.Unmarshal(step.Raw, &stored); err != nil {
		return nil, fmt.Errorf("a stored turn is damaged: %w", err)
	}
	calls := step.Calls
	for _, b := range stored {
		switch b.String("type") {
		case "text":
			if wire.Blank(b.String("text")) {
				continue
			}
		case "tool_use":
			if len(calls) == 0 {
				return nil, wire.ErrMismatch
			}
			b.SetString("id", calls[0].ID)
			b.SetString("name", calls[0].Name)
			calls = calls[1:]
		}
		content = append(content, param.Override[block](wire.JSON(b)))
	}
	if len(calls) > 0 {
		return nil, wire.ErrMismatch
	}
	return content, nil
}
