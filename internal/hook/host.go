package hook

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/locate"
	"github.com/sayso/sayso/internal/paths"
)

// A Host is a coding agent that can ask a hook before it runs a tool.
type Host struct {
	// Name is its word on the command line, and its name as an agent.
	Name  string
	Title string
	// Event is its name for the moment before a tool runs.
	Event string
	// Timeout is how long it gives a hook unless its settings say otherwise.
	Timeout time.Duration

	// shells are the tools that run a command, and folderArg is their argument
	// that moves it out of the working folder.
	shells    []string
	folderArg string
	// searches, if set, returns the folders that one of its tools reads through.
	searches func(tool string, args map[string]any) []paths.Search
	// encode returns the reply to print, or nil for none.
	encode func(answer) any
	// accepts says why the host could not run edited arguments exactly.
	accepts func(tool string, proposed, edited map[string]any) error
}

// The hosts.
var (
	Claude = &Host{
		Name: "claude", Title: "Claude Code", Event: "PreToolUse", Timeout: 10 * time.Minute,
		shells: []string{"Bash", "PowerShell"}, searches: claudeSearches, encode: encodeClaude,
		accepts: func(string, map[string]any, map[string]any) error { return nil },
	}
	Codex = &Host{
		Name: "codex", Title: "Codex", Event: "PreToolUse", Timeout: 10 * time.Minute,
		shells: []string{"Bash"}, encode: encodeCodex, accepts: codexAccepts,
	}
	Gemini = &Host{
		Name: "gemini", Title: "Gemini CLI", Event: "BeforeTool", Timeout: time.Minute,
		shells: []string{"run_shell_command"}, folderArg: "dir_path", searches: geminiSearches,
		encode: encodeGemini, accepts: geminiAccepts,
	}
	Hosts = []*Host{Claude, Codex, Gemini}
)

// An answer is what a host is told, whatever its format. Its zero value denies.
type answer struct {
	run bool
	// vouched asks the host to skip its own prompt.
	vouched bool
	// input, if set, is what runs in place of the proposed arguments.
	input json.RawMessage
	// text is for the model.
	text string
	stop bool
}

type reply struct {
	Decision   string    `json:"decision,omitempty"`
	Reason     string    `json:"reason,omitempty"`
	Continue   *bool     `json:"continue,omitempty"`
	StopReason string    `json:"stopReason,omitempty"`
	Specific   *specific `json:"hookSpecificOutput,omitempty"`
}

type specific struct {
	Event        string          `json:"hookEventName"`
	Decision     string          `json:"permissionDecision,omitempty"`
	Reason       string          `json:"permissionDecisionReason,omitempty"`
	UpdatedInput json.RawMessage `json:"updatedInput,omitempty"`
	ToolInput    json.RawMessage `json:"tool_input,omitempty"`
	Context      string          `json:"additionalContext,omitempty"`
}

func (r reply) stopping(a answer) reply {
	if a.stop {
		r.Continue, r.StopReason = new(false), a.text
	}
	return r
}

func encodeClaude(a answer) any {
	s := &specific{Event: "PreToolUse", Decision: "allow", Reason: a.text, UpdatedInput: a.input}
	switch {
	case !a.run:
		s.Decision = "deny"
	case a.input != nil:
		s.Context = a.text // the reason for an allow does not reach the model
	case !a.vouched:
		return nil
	}
	return reply{Specific: s}.stopping(a)
}

// Codex counts a bare allow, and continue, as a failure of the hook.
func encodeCodex(a answer) any {
	a.vouched, a.stop = false, false
	return encodeClaude(a)
}

func encodeGemini(a answer) any {
	switch {
	case !a.run:
		return reply{Decision: "deny", Reason: a.text}.stopping(a)
	case a.input != nil:
		return reply{Decision: "allow", Specific: &specific{Event: "BeforeTool", ToolInput: a.input, Context: a.text}}
	case a.vouched:
		return reply{Decision: "allow"}
	}
	return nil
}

func codexAccepts(tool string, _, edited map[string]any) error {
	if _, ok := edited["command"].(string); (tool == "Bash" || tool == "apply_patch") && (!ok || len(edited) > 1) {
		return errors.New("it takes only the text of command")
	}
	return nil
}

// Some versions of Gemini CLI merge a hook's arguments into the model's and
// others replace them. Both give the same if none is removed.
func geminiAccepts(_ string, proposed, edited map[string]any) error {
	for name := range proposed {
		if _, ok := edited[name]; !ok {
			return fmt.Errorf("it could keep the removed argument %.80q", name)
		}
	}
	return nil
}

// checkEdit says why the host could not run exactly what a reviewer approved.
func (h *Host) checkEdit(c *call.Call) error {
	if c.Edit == nil {
		return nil
	}
	edited := locate.Decode(c.Args)
	err := h.accepts(c.Tool, locate.Decode(c.Edit.Args), edited)
	if len(edited) == 0 {
		err = errors.New("it could take no arguments to mean no change")
	} else if rounds(edited) {
		err = errors.New("it would round a number")
	}
	if err != nil {
		return fmt.Errorf("a human reviewer changed the arguments to %.4000s, which %s cannot run exactly: %w", c.Args, h.Title, err)
	}
	return nil
}

// rounds reports whether a value holds a number that would not survive a
// host's parser, which reads numbers as doubles.
func rounds(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		for _, child := range value {
			if rounds(child) {
				return true
			}
		}
	case []any:
		return slices.ContainsFunc(value, rounds)
	case json.Number:
		double, _ := value.Float64() // an overflow is infinite, which is no Rat
		written, ok := new(big.Rat).SetString(value.String())
		read, finite := new(big.Rat).SetString(strconv.FormatFloat(double, 'e', -1, 64))
		return !ok || !finite || written.Cmp(read) != 0
	}
	return false
}
