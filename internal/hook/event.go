package hook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/exact"
	"github.com/sayso/sayso/internal/paths"
)

// maxInput leaves room beside the arguments for the host's other fields.
const maxInput = call.MaxArgs + 1<<20

// errOtherEvent means that the caller may not understand this host's denial.
var errOtherEvent = errors.New("the hook is set up for another host or event")

// An event is a host's question. The hosts agree on these fields.
type event struct {
	Name      string         `json:"hook_event_name"`
	Session   string         `json:"session_id"`
	Cwd       string         `json:"cwd"`
	Tool      string         `json:"tool_name"`
	Input     jsontext.Value `json:"tool_input"`
	AgentID   string         `json:"agent_id"`
	AgentType string         `json:"agent_type"`
}

func (h *Host) read(in io.Reader) (*event, error) {
	data, err := io.ReadAll(io.LimitReader(in, maxInput+1))
	if err != nil {
		return nil, fmt.Errorf("read the hook's input: %w", err)
	}
	if len(data) > maxInput {
		// A host that cannot finish writing may count the hook as failed, and run the tool.
		_, _ = io.CopyN(io.Discard, in, 64*maxInput)
		return nil, errors.New("the call is too large; the limit on arguments is 4 MiB")
	}
	e := new(event)
	switch err := jsonv2.Unmarshal(data, e); {
	case err != nil:
		return nil, fmt.Errorf("the hook's input is not valid: %w", err)
	case e.Name != "" && !strings.EqualFold(e.Name, h.Event):
		return nil, fmt.Errorf("%w: `hook %s` answers %s, not %.80q", errOtherEvent, h.Name, h.Event, e.Name)
	case e.Tool == "":
		return nil, errors.New("the hook's input has no tool_name")
	case e.Input.Kind() != '{':
		return nil, errors.New("the hook's input has no object in tool_input")
	}
	return e, nil
}

// split returns the arguments that identify the call, and apart from them the
// description of a command, which a model rewords with each try.
func (h *Host) split(e *event) (args json.RawMessage, description string, err error) {
	args, err = exact.Freeze(e.Input)
	if err != nil || !slices.Contains(h.shells, e.Tool) {
		return args, "", err
	}
	var kept [][]byte
	dec := jsontext.NewDecoder(bytes.NewReader(args))
	for _, err = dec.ReadToken(); err == nil && dec.PeekKind() != '}'; {
		var name, value jsontext.Value
		if name, err = dec.ReadValue(); err != nil {
			break
		}
		name = name.Clone()
		if value, err = dec.ReadValue(); string(name) == `"description"` && value.Kind() == '"' {
			description = call.Text(json.RawMessage(value))
		} else {
			kept = append(kept, slices.Concat(name, []byte(":"), value))
		}
	}
	return slices.Concat([]byte("{"), bytes.Join(kept, []byte(",")), []byte("}")), description, err
}

// folder returns where the call acts, with links followed.
func (h *Host) folder(e *event, args map[string]any) string {
	dir := ""
	if h.folderArg != "" && slices.Contains(h.shells, e.Tool) {
		dir, _ = args[h.folderArg].(string)
	}
	return paths.Resolve(e.Cwd, cmp.Or(dir, "."))
}

// context tells the reviewer who asks. The model's own words come last, so
// that they cannot pass for that.
func (h *Host) context(e *event, description string) string {
	text := "Asked by " + h.Title
	if e.AgentID != "" {
		text = fmt.Sprintf("Asked by the sub-agent %.200q (%.200s) of %s", cmp.Or(e.AgentType, "unnamed"), e.AgentID, h.Title)
	} else if e.AgentType != "" {
		text = fmt.Sprintf("Asked by the agent %.200q of %s", e.AgentType, h.Title)
	}
	if description != "" {
		text += fmt.Sprintf(". The model's description: %.2000s", description)
	}
	return text
}
