package modelserver

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/sayso/sayso/model"
)

func chatAuthorized(h http.Header) bool {
	return h["Authorization"] == nil || hasKey(h)
}

type chatMessage struct {
	Role       string
	Content    *string
	Reasoning  *string         `json:"reasoning_content"`
	Seal       string          `json:"x_seal"`
	Vendor     json.RawMessage `json:"x_vendor"`
	ToolCallID string          `json:"tool_call_id"`
	ToolCalls  []struct {
		ID, Type string
		Index    *int
		Function struct{ Name, Arguments string }
		Extra    struct {
			Google struct {
				Signature string `json:"thought_signature"`
			}
		} `json:"extra_content"`
	} `json:"tool_calls"`
}

func parseChat(body []byte) (*conversation, error) {
	var req struct {
		Model  string
		Stream bool
		Tools  []struct {
			Function struct {
				Name, Description string
				Schema            json.RawMessage `json:"parameters"`
			}
		}
		Messages []chatMessage
	}
	if err := json.Unmarshal(body, &req); err != nil {
		return nil, err
	}
	if req.Tools != nil && len(req.Tools) == 0 {
		return nil, errors.New("tools must not be an empty list")
	}
	c := &conversation{model: req.Model, stream: req.Stream}
	for _, t := range req.Tools {
		c.tools = append(c.tools, model.Tool(t.Function))
	}
	for i, m := range req.Messages {
		var err error
		switch {
		case i > 0 && m.Role != "tool" && m.Role == req.Messages[i-1].Role:
			err = errors.New("roles must alternate")
		case len(m.ToolCalls) == 0 && (m.Content == nil || *m.Content == ""):
			err = errors.New("content is empty")
		case m.Role == "assistant":
			err = c.addChatTurn(m)
		case m.ToolCalls != nil:
			err = errors.New("only the assistant calls tools")
		case m.Role == "system" && i == 0:
			c.system = *m.Content
		case m.Role == "user":
			c.steps = append(c.steps, step{user: *m.Content})
		case m.Role == "tool":
			c.steps = append(c.steps, flagged(m.ToolCallID, *m.Content))
		default:
			err = fmt.Errorf("unexpected role %q", m.Role)
		}
		if err != nil {
			return nil, fmt.Errorf("messages[%d]: %w", i, err)
		}
	}
	return c, nil
}

func (c *conversation) addChatTurn(m chatMessage) error {
	s := step{turn: &model.Turn{}, seal: m.Seal}
	if m.Content != nil {
		s.turn.Text = *m.Content
	}
	if s.seal != "" {
		switch {
		case m.Reasoning == nil || *m.Reasoning != chatReasoning(s.turn, s.seal):
			return errors.New("reasoning_content must be passed back")
		case !keptVendor(m.Vendor):
			return errors.New("x_vendor must be passed back")
		case len(m.ToolCalls) > 0 && m.ToolCalls[0].Extra.Google.Signature != s.seal:
			return errors.New("the function call is missing a thought_signature")
		}
	}
	for _, call := range m.ToolCalls {
		if call.Type != "function" || call.Index != nil {
			return errors.New("a tool call needs type function, and no index")
		}
		s.turn.Calls = append(s.turn.Calls, model.ToolCall{ID: call.ID, Name: call.Function.Name, Args: call.Function.Arguments})
	}
	c.steps = append(c.steps, s)
	return nil
}

// chatReasoning is empty for a turn without text, and must come back even so.
func chatReasoning(turn *model.Turn, seal string) string {
	if turn.Text == "" {
		return ""
	}
	return thought(seal)
}

func streamChat(w events, turn *model.Turn, seal string) {
	send := func(delta object, finish any) {
		w.send("", object{"id": "chat_1", "object": "chat.completion.chunk", "choices": []object{{"index": 0, "delta": delta, "finish_reason": finish}}})
	}
	send(object{"role": "assistant", "content": nil, "reasoning_content": "", "x_seal": seal, "x_vendor": json.RawMessage(vendor)}, nil)
	for _, p := range pieces(chatReasoning(turn, seal)) {
		send(object{"content": nil, "reasoning_content": p}, nil)
	}
	for _, p := range pieces(turn.Text) {
		send(object{"content": p, "reasoning_content": nil, "x_seal": seal}, nil)
	}
	for i, c := range turn.Calls {
		start := object{"index": i, "id": c.ID, "function": object{"name": c.Name, "arguments": ""}}
		if i == 0 {
			start["extra_content"] = object{"google": object{"thought_signature": seal}}
		}
		send(object{"tool_calls": []object{start}}, nil)
		for _, p := range pieces(c.Args) {
			send(object{"tool_calls": []object{{"index": i, "function": object{"arguments": p}}}}, nil)
		}
	}
	send(object{}, stopReason(turn, "stop", "tool_calls", "length", "content_filter"))
	w.send("", object{"choices": []any{}, "usage": object{"total_tokens": 1}})
	_, _ = fmt.Fprint(w.w, "data: [DONE]\n\n")
}
