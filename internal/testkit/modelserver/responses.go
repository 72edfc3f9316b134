package modelserver

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sayso/sayso/model"
)

type responsesItem struct {
	Type, Role, ID, Phase string
	Name, Arguments       string
	CallID                string `json:"call_id"`
	Output                *string
	Content               json.RawMessage
	Encrypted             string          `json:"encrypted_content"`
	Vendor                json.RawMessage `json:"x_vendor"`
}

func parseResponses(body []byte) (*conversation, error) {
	var req struct {
		Model, Instructions string
		Stream              bool
		Store               *bool
		Include             []string
		Tools               []struct {
			Type, Name, Description string
			Strict                  *bool
			Parameters              json.RawMessage
		}
		Input []responsesItem
	}
	if err := json.Unmarshal(body, &req); err != nil {
		return nil, err
	}
	if req.Store == nil || *req.Store || !slices.Contains(req.Include, "reasoning.encrypted_content") {
		return nil, errors.New("this server stores nothing: set store to false and include reasoning.encrypted_content")
	}
	c := &conversation{model: req.Model, stream: req.Stream, system: req.Instructions}
	for _, t := range req.Tools {
		if t.Type != "function" || t.Strict == nil {
			return nil, fmt.Errorf("tool %q needs type function and an explicit strict", t.Name)
		}
		c.tools = append(c.tools, model.Tool{Name: t.Name, Description: t.Description, Schema: t.Parameters})
	}
	for i, item := range req.Input {
		if item.Type == "reasoning" && (i == len(req.Input)-1 || req.Input[i+1].ID == "" || req.Input[i+1].Type == "reasoning") {
			return nil, fmt.Errorf("input[%d]: reasoning was provided without its required following item", i)
		}
		if err := c.addResponsesItem(item); err != nil {
			return nil, fmt.Errorf("input[%d]: %w", i, err)
		}
	}
	return c, nil
}

func (c *conversation) addResponsesItem(item responsesItem) error {
	var text string
	if item.Content != nil && json.Unmarshal(item.Content, &text) != nil {
		var parts []struct{ Text string }
		if err := json.Unmarshal(item.Content, &parts); err != nil {
			return err
		}
		for _, p := range parts {
			text += p.Text
		}
	}
	switch {
	case item.Role == "user":
		c.steps = append(c.steps, step{user: text})
		return nil
	case item.Type == "function_call_output" && item.Output != nil:
		c.steps = append(c.steps, flagged(item.CallID, *item.Output))
		return nil
	case item.Type == "reasoning":
		if item.Encrypted == "" || !keptVendor(item.Vendor) {
			return fmt.Errorf("item %q not found: items are not persisted when store is false", item.ID)
		}
		c.steps = append(c.steps, step{turn: &model.Turn{}, seal: item.Encrypted})
		return nil
	}

	if len(c.steps) == 0 || c.steps[len(c.steps)-1].turn == nil {
		c.steps = append(c.steps, step{turn: &model.Turn{}})
	}
	s := c.steps[len(c.steps)-1]
	switch {
	case item.ID != "" && s.seal == "":
		return fmt.Errorf("item %q was provided without its required reasoning item", item.ID)
	case item.Type == "function_call":
		s.turn.Calls = append(s.turn.Calls, model.ToolCall{ID: item.CallID, Name: item.Name, Args: item.Arguments})
	case item.Role != "assistant":
		return fmt.Errorf("invalid item of type %q", item.Type)
	case s.seal != "" && item.Phase == "":
		return errors.New("the message lost its phase")
	default:
		s.turn.Text += text
	}
	return nil
}

func streamResponses(w events, turn *model.Turn, seal string) {
	w.send("response.created", object{"response": object{"id": "resp_1", "status": "in_progress", "error": nil}})
	index := 0
	item := func(start, final object, deltaKind, text string) {
		start["id"] = fmt.Sprintf("item_%s_%d", seal[:12], index)
		w.send("response.output_item.added", object{"output_index": index, "item": start})
		for _, p := range pieces(text) {
			w.send(deltaKind, object{"output_index": index, "item_id": start["id"], "delta": p})
		}
		maps.Copy(start, final)
		w.send("response.output_item.done", object{"output_index": index, "item": start})
		index++
	}
	item(object{"type": "reasoning", "summary": []any{}, "encrypted_content": "unfinished"},
		object{"encrypted_content": seal, "x_vendor": json.RawMessage(vendor)}, "", "")
	if turn.Text != "" {
		phase := "final_answer"
		if len(turn.Calls) > 0 {
			phase = "commentary"
		}
		item(object{"type": "message", "role": "assistant", "phase": phase, "content": []any{}},
			object{"status": "completed", "content": []object{{"type": "output_text", "text": turn.Text, "annotations": []any{}}}},
			"response.output_text.delta", turn.Text)
	}
	for _, c := range turn.Calls {
		item(object{"type": "function_call", "call_id": c.ID, "name": c.Name, "arguments": ""},
			object{"status": "completed", "arguments": c.Args}, "response.function_call_arguments.delta", c.Args)
	}
	if reason := stopReason(turn, "", "", "max_output_tokens", "content_filter"); reason != "" {
		w.send("response.incomplete", object{"response": object{"status": "incomplete", "incomplete_details": object{"reason": reason}}})
		return
	}
	w.send("response.completed", object{"response": object{"status": "completed", "error": nil, "incomplete_details": nil}})
}
