package openai

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/responses"

	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/internal/wire"
)

const responsesFormat = "openai-responses"

type responsesAdapter struct {
	service   responses.ResponseService
	model     string
	maxTokens int
}

func (a *responsesAdapter) stream(ctx context.Context, client *wire.Client, req *model.Request, tools *wire.Tools) (*model.Turn, error) {
	params, err := a.params(req, tools)
	if err != nil {
		return nil, err
	}
	stream := a.service.NewStreaming(ctx, params, option.WithHTTPClient(client))
	defer func() { _ = stream.Close() }()
	r := responsesReply{req: req, tools: tools, items: map[int]wire.Object{}, speaking: -1}
	for stream.Next() {
		if turn, err := r.add(stream.Current().RawJSON()); turn != nil || err != nil {
			return turn, err
		}
	}
	return nil, cmp.Or(stream.Err(), wire.ErrEndedEarly)
}

func (a *responsesAdapter) params(req *model.Request, tools *wire.Tools) (responses.ResponseNewParams, error) {
	p := responses.ResponseNewParams{
		Model:   a.model,
		Store:   sdk.Bool(false),
		Include: []responses.ResponseIncludable{responses.ResponseIncludableReasoningEncryptedContent},
	}
	if req.System != "" {
		p.Instructions = sdk.String(req.System)
	}
	if a.maxTokens != 0 {
		p.MaxOutputTokens = sdk.Int(int64(a.maxTokens))
	}
	for _, t := range tools.List {
		f := function(t)
		f.SetString("type", "function")
		f["strict"] = wire.JSON(false) // strict mode would make optional arguments required
		p.Tools = append(p.Tools, param.Override[responses.ToolUnionParam](wire.JSON(f)))
	}

	steps, err := wire.History(req.Messages, responsesFormat, tools)
	if err != nil {
		return p, err
	}
	type item = map[string]string
	add := func(v any) {
		p.Input.OfInputItemList = append(p.Input.OfInputItemList, param.Override[responses.ResponseInputItemUnionParam](wire.JSON(v)))
	}
	for _, step := range steps {
		switch {
		case step.User != "":
			add(item{"role": "user", "content": step.User})
		case step.Raw != nil:
			stored, err := storedItems(step)
			if err != nil {
				return p, err
			}
			for _, s := range stored {
				add(s)
			}
		default:
			if !wire.Blank(step.Text) {
				add(item{"role": "assistant", "content": step.Text})
			}
			for _, c := range step.Calls {
				add(item{"type": "function_call", "call_id": c.ID, "name": c.Name, "arguments": c.Args})
			}
		}
		for _, c := range step.Calls {
			add(item{"type": "function_call_output", "call_id": c.ID, "output": c.FlaggedResult()})
		}
	}
	return p, nil
}

// storedItems is the API's own turn as it came, except for what it would refuse.
func storedItems(step wire.Step) ([]wire.Object, error) {
	var items []wire.Object
	if err := json.Unmarshal(step.Raw, &items); err != nil {
		return nil, fmt.Errorf("a stored turn is damaged: %w", err)
	}
	calls := step.Calls
	for _, item := range items {
		if item.String("type") != "function_call" {
			continue
		}
		if len(calls) == 0 {
			return nil, wire.ErrMismatch
		}
		item.SetString("call_id", calls[0].ID)
		repair(item, calls[0])
		calls = calls[1:]
	}
	if len(calls) > 0 {
		return nil, wire.ErrMismatch
	}
	// Reasoning is accepted only with the item that it led to.
	for len(items) > 0 && items[len(items)-1].String("type") == "reasoning" {
		items = items[:len(items)-1]
	}
	return items, nil
}

// A responsesReply collects a stream. It keeps each item as its "done" event
// gave it, since only that has the final encrypted reasoning.
type responsesReply struct {
	req      *model.Request
	tools    *wire.Tools
	items    map[int]wire.Object // by position; nil until done
	speaking int                 // the position of the last text, or -1
}

// add takes one event, and returns the turn once that is the last.
func (r *responsesReply) add(data string) (*model.Turn, error) {
	var event struct {
		Type     string
		Index    int `json:"output_index"`
		Item     wire.Object
		Delta    json.RawMessage
		Message  string
		Response struct {
			Status     string
			Output     []wire.Object
			Error      struct{ Message string }
			Incomplete struct{ Reason string } `json:"incomplete_details"`
		}
	}
	if err := json.Unmarshal([]byte(data), &event); err != nil {
		return nil, fmt.Errorf("unreadable event: %w", err)
	}
	switch res := event.Response; event.Type {
	case "response.output_item.added":
		r.items[event.Index] = nil
	case "response.output_item.done":
		r.items[event.Index] = event.Item
	case "response.output_text.delta":
		if r.speaking >= 0 && r.speaking != event.Index {
			wire.Emit(r.req, "\n\n")
		}
		r.speaking = event.Index
		wire.Emit(r.req, wire.String(event.Delta))
	case "error", "response.failed":
		return nil, fmt.Errorf("the reply failed: %s", cmp.Or(event.Message, res.Error.Message, data))
	case "response.completed", "response.incomplete":
		if len(r.items) == 0 { // the server announced no items on the way
			r.items = maps.Collect(slices.All(res.Output))
		}
		status := cmp.Or(res.Incomplete.Reason, res.Status)
		if event.Type == "response.completed" && (status == "completed" || status == "") {
			return r.turn(model.Complete, "")
		}
		if status == "max_output_tokens" {
			return r.turn(model.CutOff, status)
		}
		return r.turn(model.Refused, cmp.Or(status, "incomplete"))
	}
	return nil, nil
}

func (r *responsesReply) turn(stop model.Stop, detail string) (*model.Turn, error) {
	turn := &model.Turn{Format: responsesFormat, Stop: stop, Detail: detail}
	items := []wire.Object{}
	var texts []string
	for _, i := range slices.Sorted(maps.Keys(r.items)) {
		item := r.items[i]
		if item == nil {
			if stop == model.Complete {
				return nil, wire.ErrEndedEarly
			}
			continue
		}
		items = append(items, item)
		if item.String("status") == "incomplete" && turn.Stop == model.Complete {
			turn.Stop, turn.Detail = model.CutOff, "incomplete "+item.String("type")
		}
		switch item.String("type") {
		case "function_call":
			turn.Calls = append(turn.Calls, model.ToolCall{ID: item.String("call_id"), Name: r.tools.Real(item.String("name")), Args: arguments(item)})
		case "message":
			var parts []struct{ Type, Text, Refusal string }
			if err := json.Unmarshal(item["content"], &parts); err != nil {
				return nil, fmt.Errorf("unreadable message: %w", err)
			}
			var text strings.Builder
			for _, part := range parts {
				text.WriteString(part.Text)
				if part.Type == "refusal" {
					turn.Stop, turn.Detail = model.Refused, "refusal: "+part.Refusal
				}
			}
			if text.Len() > 0 {
				texts = append(texts, text.String())
			}
		}
	}
	turn.Text, turn.Raw = strings.Join(texts, "\n\n"), wire.JSON(items)
	if r.speaking < 0 { // the server sent its text only in whole items
		wire.Emit(r.req, turn.Text)
	}
	return turn, nil
}
