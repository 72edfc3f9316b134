package openai

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/internal/wire"
)

// A chatReply collects a stream. The SDK's accumulator will not do: it drops
// vendor fields, which Gemini and DeepSeek demand back.
type chatReply struct {
	req     *model.Request
	message partial
	calls   []*chatCall
	byIndex map[string]*chatCall // the latest call with each index, or with none
	finish  string
}

type chatCall struct {
	id       string
	fields   partial
	function partial
}

func (r *chatReply) add(data string) error {
	var chunk struct {
		Choices []struct {
			Delta  wire.Object
			Finish string `json:"finish_reason"`
		}
	}
	if err := json.Unmarshal([]byte(data), &chunk); err != nil {
		return fmt.Errorf("unreadable event: %w", err)
	}
	if len(chunk.Choices) == 0 {
		return nil
	}
	choice := chunk.Choices[0]
	// A later "stop" does not undo an earlier "length".
	if choice.Finish != "" && (r.finish == "" || finished(r.finish)) {
		r.finish = choice.Finish
	}
	delta := choice.Delta
	if raw, ok := delta["tool_calls"]; ok {
		var pieces []wire.Object
		if err := json.Unmarshal(raw, &pieces); err != nil {
			return fmt.Errorf("unreadable tool calls: %w", err)
		}
		for _, piece := range pieces {
			if err := r.addCall(piece); err != nil {
				return err
			}
		}
		delete(delta, "tool_calls")
	}
	// A server may send a list of parts in place of text.
	var parts []struct{ Text string }
	if json.Unmarshal(delta["content"], &parts) == nil && parts != nil {
		var text strings.Builder
		for _, part := range parts {
			text.WriteString(part.Text)
		}
		delta.SetString("content", text.String())
	}
	r.message.add(delta)
	wire.Emit(r.req, delta.String("content"))
	return nil
}

func (r *chatReply) addCall(piece wire.Object) error {
	var f wire.Object
	if raw, ok := piece["function"]; ok {
		if err := json.Unmarshal(raw, &f); err != nil {
			return fmt.Errorf("unreadable tool call: %w", err)
		}
	}
	index, id := string(piece["index"]), piece.String("id")
	indexed := index != "" && index != "null"
	c := r.byIndex[index]
	// Some servers give no index, or the same one to every call. A name then
	// starts a call, unless it only repeats the one under way.
	if c == nil || f.String("name") != "" && (!indexed || id != "" && c.id != "" && id != c.id) {
		c = &chatCall{fields: partial{}, function: partial{}}
		r.calls = append(r.calls, c)
		r.byIndex[index] = c
	}
	c.id = cmp.Or(c.id, id)
	if f != nil {
		f.SetString("arguments", arguments(f))
		c.function.add(f)
	}
	for _, key := range []string{"index", "id", "function"} {
		delete(piece, key)
	}
	c.fields.add(piece)
	return nil
}

func finished(reason string) bool {
	return reason == "stop" || reason == "tool_calls" || reason == "eos" || reason == "eos_token"
}

func (r *chatReply) turn(tools *wire.Tools) (*model.Turn, error) {
	message := r.message.object()
	message.SetString("role", "assistant")
	if message["content"] == nil {
		message["content"] = wire.JSON(nil)
	}
	turn := &model.Turn{Format: chatFormat, Text: message.String("content")}
	var calls []wire.Object
	for _, c := range r.calls {
		call, f := c.fields.object(), c.function.object()
		call.SetString("id", c.id)
		call.SetString("type", "function") // llama.cpp wants it even when it left it out
		call["function"] = wire.JSON(f)
		calls = append(calls, call)
		turn.Calls = append(turn.Calls, model.ToolCall{ID: c.id, Name: tools.Real(f.String("name")), Args: f.String("arguments")})
	}
	if calls != nil {
		message["tool_calls"] = wire.JSON(calls)
	}
	turn.Raw = wire.JSON(message)

	switch refusal := message.String("refusal"); {
	case r.finish == "":
		return nil, wire.ErrEndedEarly
	case r.finish == "length", r.finish == "model_length":
		turn.Stop, turn.Detail = model.CutOff, r.finish
	case refusal != "":
		turn.Stop, turn.Detail = model.Refused, "refusal: "+refusal
	case !finished(r.finish):
		turn.Stop, turn.Detail = model.Refused, r.finish
	case r.finish == "tool_calls" && calls == nil:
		turn.Stop, turn.Detail = model.Refused, "tool_calls, with 0 tool calls"
	}
	return turn, nil
}

// A partial is a JSON object that arrives in pieces. Strings and lists grow,
// objects merge, and any other value replaces the one before.
type partial map[string]*field

type field struct {
	last   json.RawMessage
	text   wire.Text
	varies bool // the pieces of text differ
	list   []json.RawMessage
	object partial
}

func (p partial) add(delta wire.Object) {
	for key, piece := range delta {
		f := p[key]
		if f == nil {
			f = &field{last: piece, list: []json.RawMessage{}, object: partial{}}
			p[key] = f
		}
		if empty(piece) && (piece[0] == 'n' || !empty(f.last)) {
			continue
		}
		// The first byte says what the piece is, so these cannot fail.
		switch piece[0] {
		case '"':
			f.varies = f.varies || !empty(f.last) && !bytes.Equal(f.last, piece)
			f.text.Add(piece)
		case '[':
			var list []json.RawMessage
			_ = json.Unmarshal(piece, &list)
			f.list = append(f.list, list...)
		case '{':
			var object wire.Object
			_ = json.Unmarshal(piece, &object)
			f.object.add(object)
		}
		f.last = piece
	}
}

func empty(v json.RawMessage) bool {
	return string(v) == "null" || string(v) == `""`
}

// prose is the fields whose pieces are always parts of a longer text. In any
// other, a string that every piece repeats is a label, and is kept once.
var prose = map[string]bool{"content": true, "refusal": true, "reasoning": true, "reasoning_content": true, "arguments": true}

func (p partial) object() wire.Object {
	o := wire.Object{}
	for key, f := range p {
		switch kind := f.last[0]; {
		case kind == '"' && (f.varies || prose[key]):
			o[key] = f.text.JSON()
		case kind == '[':
			o[key] = wire.JSON(f.list)
		case kind == '{':
			o[key] = wire.JSON(f.object.object())
		default:
			o[key] = f.last
		}
	}
	return o
}
