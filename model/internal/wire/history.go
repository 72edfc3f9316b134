package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sayso/sayso/model"
)

// ErrMismatch is a stored turn whose Raw and Calls disagree.
var ErrMismatch = errors.New("a stored turn does not hold the calls that it lists")

// A Step is either user text or a turn with the results of its calls.
type Step struct {
	User string // never blank; empty for a turn

	Text   string
	Calls  []Call
	Raw    json.RawMessage // only if it is in the adapter's own format
	Paused bool
}

// A Call is a tool call and its result, in a form that providers accept.
type Call struct {
	ID      string // unique in the history
	Name    string
	Args    string // a JSON object
	Result  string // never blank
	IsError bool
}

// FlaggedResult is the result for a protocol that has no flag for errors.
func (c Call) FlaggedResult() string {
	if c.IsError {
		return "Error: " + c.Result
	}
	return c.Result
}

// History prepares messages for a provider whose turns have the given format.
// A step never depends on what follows the next turn, so a longer history
// starts with the same bytes: prompt caches and signed thinking need that.
func History(messages []model.Message, format string, tools *Tools) ([]Step, error) {
	var steps []Step
	ids := map[string]bool{}
	for i := 0; i < len(messages); i++ {
		m := messages[i]
		switch {
		case len(m.Results) > 0:
			return nil, fmt.Errorf("message %d holds results, but follows no calls", i+1)
		case m.Results != nil: // none, after a turn without calls
			continue
		case m.Turn == nil:
			text := orElse(m.User, "(empty message)")
			// Some chat templates refuse two user messages in a row.
			if last := len(steps) - 1; last >= 0 && steps[last].User != "" {
				steps[last].User += "\n\n" + text
			} else {
				steps = append(steps, Step{User: text})
			}
			continue
		}

		turn := m.Turn
		step := Step{Text: turn.Text, Paused: turn.Stop == model.Paused}
		if turn.Format == format && len(turn.Raw) > 0 {
			step.Raw = turn.Raw
		}
		if len(turn.Calls) == 0 {
			// Providers refuse a turn with nothing in it, or only reasoning.
			if !Blank(turn.Text) || step.Paused && step.Raw != nil {
				steps = append(steps, step)
			}
			continue
		}
		if i++; i == len(messages) || len(messages[i].Results) != len(turn.Calls) {
			return nil, fmt.Errorf("the calls of message %d are not followed by one result each", i)
		}
		for n, c := range turn.Calls {
			id := c.ID
			if step.Raw == nil {
				id = "" // another provider's id may have a form that this one refuses
			}
			for next := len(ids); id == "" || ids[id]; next++ {
				id = fmt.Sprintf("c%08d", next) // Mistral takes only nine letters and digits
			}
			ids[id] = true
			result := messages[i].Results[n]
			step.Calls = append(step.Calls, Call{
				ID: id, Name: tools.Sent(c.Name), Args: Args(c.Args),
				Result: orElse(result.Text, "(no output)"), IsError: result.IsError,
			})
		}
		steps = append(steps, step)
	}
	return steps, nil
}

// maxDepth is far beyond what the gate accepts, and below what breaks parsers.
const maxDepth = 256

// Args is args if that is a JSON object, and otherwise "{}": a server that is
// sent broken arguments back fails every later request of the thread.
func Args(args string) string {
	dec := jsontext.NewDecoder(strings.NewReader(args))
	if dec.PeekKind() != '{' {
		return "{}"
	}
	for {
		if _, err := dec.ReadToken(); err != nil || dec.StackDepth() > maxDepth {
			return "{}"
		}
		if dec.StackDepth() == 0 {
			break
		}
	}
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return "{}"
	}
	return args
}

// Blank reports whether providers would take s for empty.
func Blank(s string) bool {
	return strings.TrimSpace(s) == ""
}

func orElse(s, placeholder string) string {
	if Blank(s) {
		return placeholder
	}
	return s
}

// Emit passes text, if there is any, to whoever listens to req.
func Emit(req *model.Request, text string) {
	if req.OnText != nil && text != "" {
		req.OnText(text)
	}
}
