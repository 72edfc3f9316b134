package modelserver

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sayso/sayso/model"
)

// mintedID starts the id of a call that the server made up. A turn with such
// a call is known to be its own, and must bring its seal back.
const mintedID = "call_srv"

// A conversation is a request in terms that all protocols share.
type conversation struct {
	model  string
	stream bool
	system string
	tools  []model.Tool
	steps  []step
}

// A step is user text, a turn, or one result.
type step struct {
	user     string
	turn     *model.Turn
	seal     string // what the turn carried as its signature or encrypted reasoning
	result   *model.Result
	resultID string
}

// flagged is a result in a protocol with no flag for errors.
func flagged(id, text string) step {
	text, isError := strings.CutPrefix(text, "Error: ")
	return step{resultID: id, result: &model.Result{Text: text, IsError: isError}}
}

var word = regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)

// check applies the rules that all protocols share. It returns the request for
// the model, and a digest of everything that a reply's seal is bound to.
func (c *conversation) check(maxNameLen int) (req model.Request, prefix string, err error) {
	req = model.Request{System: c.system, Tools: c.tools}
	if c.model == "" || !c.stream || len(c.steps) == 0 {
		return req, "", errors.New("a model, stream: true and at least one message are required")
	}
	badName := func(name string) bool { return !word.MatchString(name) || len(name) > maxNameLen }
	prefix = digest(c.system)
	names := map[string]bool{}
	for _, t := range c.tools {
		if badName(t.Name) || names[t.Name] {
			return req, "", fmt.Errorf("tool name %q is invalid or repeated", t.Name)
		}
		names[t.Name] = true
		if !acceptableSchema(t.Schema) {
			return req, "", fmt.Errorf("the schema of %s must have type object and properties, and no top-level allOf, anyOf or oneOf", t.Name)
		}
		prefix = digest(prefix, t.Name, t.Description, canonical(string(t.Schema)))
	}

	ids := map[string]bool{}
	var open []model.ToolCall // calls that still need a result
	for i, s := range c.steps {
		switch {
		case s.result != nil:
			if len(open) == 0 || open[0].ID != s.resultID {
				return req, "", fmt.Errorf("step %d: unexpected result for call %q", i, s.resultID)
			}
			open = open[1:]
			if req.Messages[len(req.Messages)-1].Turn != nil {
				req.Messages = append(req.Messages, model.Message{})
			}
			last := &req.Messages[len(req.Messages)-1]
			last.Results = append(last.Results, *s.result)
			prefix = digest(prefix, s.resultID, s.result.Text, fmt.Sprint(s.result.IsError))
		case len(open) > 0:
			return req, "", fmt.Errorf("step %d: call %q must get its result first", i, open[0].ID)
		case s.turn == nil:
			if strings.TrimSpace(s.user) == "" {
				return req, "", fmt.Errorf("step %d: user text is empty", i)
			}
			req.Messages = append(req.Messages, model.Message{User: s.user})
			prefix = digest(prefix, s.user)
		default:
			for _, call := range s.turn.Calls {
				switch {
				case call.ID == "" || ids[call.ID]:
					return req, "", fmt.Errorf("step %d: call id %q is missing or repeated", i, call.ID)
				case badName(call.Name):
					return req, "", fmt.Errorf("step %d: tool name %q is invalid", i, call.Name)
				case canonical(call.Args) == "":
					return req, "", fmt.Errorf("step %d: arguments must be a JSON object", i)
				case s.seal == "" && strings.HasPrefix(call.ID, mintedID):
					return req, "", fmt.Errorf("step %d: the turn's reasoning was not sent back", i)
				}
				ids[call.ID] = true
			}
			want := seal(prefix, s.turn)
			if s.seal != "" && s.seal != want {
				return req, "", fmt.Errorf("step %d: invalid signature: the turn, or what came before it, has changed", i)
			}
			req.Messages = append(req.Messages, model.Message{Turn: s.turn})
			open, prefix = s.turn.Calls, digest(want, s.seal)
		}
	}
	if len(open) > 0 {
		return req, "", fmt.Errorf("call %q has no result", open[0].ID)
	}
	return req, prefix, nil
}

func acceptableSchema(schema json.RawMessage) bool {
	var s map[string]json.RawMessage
	return json.Unmarshal(schema, &s) == nil && string(s["type"]) == `"object"` && s["properties"] != nil &&
		s["allOf"] == nil && s["anyOf"] == nil && s["oneOf"] == nil
}

// seal stands in for a signature, binding a turn to all that came before it.
// It leaves out what a client may have to repair: ids, names, blank text and
// broken arguments.
func seal(prefix string, turn *model.Turn) string {
	parts := []string{prefix, strings.TrimSpace(turn.Text)}
	for _, c := range turn.Calls {
		parts = append(parts, cmp.Or(canonical(c.Args), "{}"))
	}
	return digest(parts...)
}

// thought is the readable reasoning that goes with a seal.
func thought(seal string) string {
	return "Is <a> & \"b\" so? ✓ " + seal
}

func digest(parts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

// canonical evens out spacing and escapes, but not numbers or the order of
// keys. It returns "" for anything but a JSON object.
func canonical(text string) string {
	out, err := jsontext.AppendFormat(nil, []byte(text), jsontext.PreserveRawStrings(false))
	if err != nil || out[0] != '{' {
		return ""
	}
	return string(out)
}

// vendor is a field that no SDK knows, with a number that float64 would change.
const vendor = `{"n":9007199254740993}`

func keptVendor(raw json.RawMessage) bool {
	return canonical(string(raw)) == vendor
}

// stopReason picks a protocol's word for the end of a turn. A Detail is sent as it is.
func stopReason(turn *model.Turn, done, calls, cutOff, other string) string {
	switch {
	case turn.Detail != "":
		return turn.Detail
	case turn.Stop == model.CutOff:
		return cutOff
	case turn.Stop != model.Complete:
		return other
	case len(turn.Calls) > 0:
		return calls
	}
	return done
}
