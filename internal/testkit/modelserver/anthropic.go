package modelserver

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/sayso/sayso/model"
)

func anthropicAuthorized(h http.Header) bool {
	return hasKey(h) && h.Get("Anthropic-Version") != ""
}

type anthropicBlock struct {
	Type, Text, ID, Name string
	Thinking             *string
	Signature, Data      string
	Input                json.RawMessage
	Vendor               json.RawMessage `json:"x_vendor"`
	ToolUseID            string          `json:"tool_use_id"`
	IsError              bool            `json:"is_error"`
	Content              []anthropicBlock
}

func parseAnthropic(body []byte) (*conversation, error) {
	var req struct {
		Model     string
		Stream    bool
		MaxTokens int `json:"max_tokens"`
		System    []anthropicBlock
		Tools     []struct {
			Name, Description string
			Schema            json.RawMessage `json:"input_schema"`
		}
		Messages []struct {
			Role    string
			Content []anthropicBlock
		}
	}
	if err := json.Unmarshal(body, &req); err != nil {
		return nil, err
	}
	if req.MaxTokens < 1 {
		return nil, errors.New("max_tokens is required")
	}
	c := &conversation{model: req.Model, stream: req.Stream}
	var err error
	if c.system, err = anthropicText(req.System...); err != nil {
		return nil, fmt.Errorf("system: %w", err)
	}
	for _, t := range req.Tools {
		c.tools = append(c.tools, model.Tool(t))
	}
	for i, m := range req.Messages {
		switch {
		case len(m.Content) == 0:
			err = errors.New("content is empty")
		case m.Role == "user":
			err = c.addAnthropicUser(m.Content, i > 0 && req.Messages[i-1].Role == "assistant")
		case m.Role != "assistant":
			err = fmt.Errorf("unknown role %q", m.Role)
		case i < len(req.Messages)-1 && strings.HasSuffix(m.Content[len(m.Content)-1].Type, "thinking"):
			err = errors.New("the final block of an assistant message cannot be thinking")
		default:
			err = c.addAnthropicTurn(m.Content)
		}
		if err != nil {
			return nil, fmt.Errorf("messages.%d: %w", i, err)
		}
	}
	return c, nil
}

func anthropicText(blocks ...anthropicBlock) (text string, err error) {
	for _, b := range blocks {
		if b.Type != "text" || strings.TrimSpace(b.Text) == "" {
			return "", fmt.Errorf("expected text that is not blank, got a %q block", b.Type)
		}
		text += b.Text
	}
	return text, nil
}

func (c *conversation) addAnthropicUser(content []anthropicBlock, afterTurn bool) (err error) {
	for _, b := range content {
		var s step
		switch {
		case b.Type != "tool_result":
			s.user, err = anthropicText(b)
		case !afterTurn:
			err = errors.New("results must be in the message right after their calls")
		case b.IsError && len(b.Content) == 0:
			err = errors.New("content cannot be empty if is_error is true")
		default:
			s.resultID, s.result = b.ToolUseID, &model.Result{IsError: b.IsError}
			s.result.Text, err = anthropicText(b.Content...)
		}
		if err != nil {
			return err
		}
		c.steps = append(c.steps, s)
	}
	return nil
}

func (c *conversation) addAnthropicTurn(content []anthropicBlock) error {
	s := step{turn: &model.Turn{}}
	if strings.HasSuffix(content[0].Type, "thinking") {
		s.seal = content[0].Signature
		if len(content) < 3 || s.seal == "" ||
			content[0].Thinking == nil || *content[0].Thinking != thought(s.seal) || !keptVendor(content[0].Vendor) ||
			content[1].Type != "redacted_thinking" || content[1].Data != s.seal ||
			content[2].Thinking == nil || *content[2].Thinking != "" || content[2].Signature != s.seal {
			return errors.New("thinking blocks cannot be modified")
		}
		content = content[3:]
	}
	for _, b := range content {
		if b.Type == "tool_use" {
			if !word.MatchString(b.ID) {
				return fmt.Errorf("tool_use id %q is invalid", b.ID)
			}
			s.turn.Calls = append(s.turn.Calls, model.ToolCall{ID: b.ID, Name: b.Name, Args: string(b.Input)})
			continue
		}
		text, err := anthropicText(b)
		if err != nil {
			return err
		}
		s.turn.Text += text
	}
	c.steps = append(c.steps, s)
	return nil
}

func streamAnthropic(w events, turn *model.Turn, seal string) {
	w.send("message_start", object{"message": object{"id": "msg_1", "type": "message", "role": "assistant", "content": []any{}}})
	w.send("ping", object{})
	index := 0
	block := func(start object, deltas ...[]object) {
		w.send("content_block_start", object{"index": index, "content_block": start})
		for _, group := range deltas {
			for _, d := range group {
				w.send("content_block_delta", object{"index": index, "delta": d})
			}
		}
		w.send("content_block_stop", object{"index": index})
		index++
	}
	deltas := func(kind, field, text string) (all []object) {
		for _, p := range pieces(text) {
			all = append(all, object{"type": kind, field: p})
		}
		return all
	}
	signature := []object{{"type": "signature_delta", "signature": seal}}
	block(object{"type": "thinking", "thinking": "", "signature": "", "x_vendor": json.RawMessage(vendor)},
		deltas("thinking_delta", "thinking", thought(seal)), signature)
	block(object{"type": "redacted_thinking", "data": seal})
	block(object{"type": "thinking", "thinking": "", "signature": ""}, signature)
	block(object{"type": "text", "text": ""}, deltas("text_delta", "text", turn.Text))
	for _, c := range turn.Calls {
		block(object{"type": "tool_use", "id": c.ID, "name": c.Name, "input": object{}}, deltas("input_json_delta", "partial_json", c.Args))
	}
	other := "refusal"
	if turn.Stop == model.Paused {
		other = "pause_turn"
	}
	w.send("message_delta", object{"delta": object{"stop_reason": stopReason(turn, "end_turn", "tool_use", "max_tokens", other), "stop_details": nil}})
	w.send("message_stop", object{})
}
