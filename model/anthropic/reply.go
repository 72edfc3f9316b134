package anthropic

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/internal/wire"
)

// A reply collects a stream. The SDK's accumulator will not do: it turns
// broken arguments into a valid {} and drops deltas that it does not know.
type reply struct {
	req         *model.Request
	blocks      []*openBlock
	stop        string
	explanation string
}

type openBlock struct {
	fields    wire.Object
	text      map[string]*wire.Text // the fields that arrive in pieces
	args      wire.Text
	citations []json.RawMessage
	closed    bool
}

func (r *reply) add(data string) error {
	var event struct {
		Type  string
		Index int
		Block wire.Object `json:"content_block"`
		Delta wire.Object
	}
	if err := json.Unmarshal([]byte(data), &event); err != nil {
		return fmt.Errorf("unreadable event: %w", err)
	}
	switch event.Type {
	case "content_block_start":
		if event.Index != len(r.blocks) || event.Block == nil {
			return fmt.Errorf("block %d of the reply is empty or out of order", event.Index)
		}
		r.blocks = append(r.blocks, &openBlock{fields: event.Block, text: map[string]*wire.Text{}})
		wire.Emit(r.req, event.Block.String("text"))
	case "content_block_delta", "content_block_stop":
		if event.Index < 0 || event.Index >= len(r.blocks) {
			return fmt.Errorf("block %d of the reply never started", event.Index)
		}
		b := r.blocks[event.Index]
		b.closed = event.Type == "content_block_stop"
		b.add(event.Delta)
		wire.Emit(r.req, event.Delta.String("text"))
	case "message_delta":
		r.stop = cmp.Or(event.Delta.String("stop_reason"), r.stop)
		var details wire.Object
		if json.Unmarshal(event.Delta["stop_details"], &details) == nil {
			r.explanation = cmp.Or(details.String("explanation"), details.String("category"), r.explanation)
		}
	}
	return nil
}

func (b *openBlock) add(delta wire.Object) {
	for key, piece := range delta {
		switch {
		case key == "type":
		case key == "partial_json":
			b.args.Add(piece)
		case key == "citation":
			b.citations = append(b.citations, piece)
		case piece[0] != '"':
			b.fields[key] = piece
		default:
			if b.text[key] == nil {
				b.text[key] = &wire.Text{}
				b.text[key].Add(b.fields[key])
			}
			b.text[key].Add(piece)
		}
	}
}

// finish completes the block's fields and returns its arguments as written.
func (b *openBlock) finish() (args string) {
	for key, text := range b.text {
		b.fields[key] = text.JSON()
	}
	if b.citations != nil {
		b.fields["citations"] = wire.JSON(b.citations)
	}
	args = cmp.Or(b.args.String(), string(b.fields["input"]))
	if args != "" || b.fields.String("type") == "tool_use" {
		b.fields["input"] = json.RawMessage(wire.Args(args))
	}
	return args
}

func (r *reply) turn(tools *wire.Tools) (*model.Turn, error) {
	turn := &model.Turn{Format: format}
	var text strings.Builder
	content := []wire.Object{}
	closed := true
	for _, b := range r.blocks {
		args := b.finish()
		content = append(content, b.fields)
		closed = closed && b.closed
		switch b.fields.String("type") {
		case "text":
			text.WriteString(b.fields.String("text"))
		case "tool_use":
			turn.Calls = append(turn.Calls, model.ToolCall{ID: b.fields.String("id"), Name: tools.Real(b.fields.String("name")), Args: args})
		}
	}
	turn.Text, turn.Raw = text.String(), wire.JSON(content)

	calls := len(turn.Calls) > 0
	switch stop := r.stop; {
	case stop == "max_tokens", stop == "model_context_window_exceeded":
		turn.Stop, turn.Detail = model.CutOff, stop
	case stop == "", !closed && stop != "refusal":
		return nil, wire.ErrEndedEarly
	case calls && stop == "tool_use", !calls && (stop == "end_turn" || stop == "stop_sequence"):
	case !calls && (stop == "pause_turn" || stop == "compaction"):
		turn.Stop, turn.Detail = model.Paused, stop
	case r.explanation != "":
		turn.Stop, turn.Detail = model.Refused, stop+": "+r.explanation
	default:
		turn.Stop, turn.Detail = model.Refused, fmt.Sprintf("%s, with %d tool calls", stop, len(turn.Calls))
	}
	return turn, nil
}
