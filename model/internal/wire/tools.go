package wire

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/sayso/sayso/model"
)

// Tools is a thread's tools as a provider accepts them. The same list always
// gives the same names, so nothing has to be remembered between requests.
type Tools struct {
	// List has the provider's names and schemas, in the order given.
	List   []model.Tool
	maxLen int
	sent   map[string]string // by real name
	real   map[string]string // by sent name
}

// newTools maps tools to names of at most maxLen characters. A name that is
// already acceptable is never changed, nor given to another tool.
func newTools(tools []model.Tool, maxLen int) (*Tools, error) {
	t := &Tools{maxLen: maxLen, sent: map[string]string{}, real: map[string]string{}}
	for _, tool := range tools {
		if t.acceptable(tool.Name) == tool.Name {
			t.sent[tool.Name], t.real[tool.Name] = tool.Name, tool.Name
		}
	}
	for _, tool := range tools {
		name := t.Sent(tool.Name)
		t.sent[tool.Name], t.real[name] = name, tool.Name
		schema, err := objectSchema(tool.Schema)
		if err != nil {
			return nil, fmt.Errorf("the schema of tool %q is not a JSON object: %w", tool.Name, err)
		}
		t.List = append(t.List, model.Tool{Name: name, Description: tool.Description, Schema: schema})
	}
	return t, nil
}

// Sent is the provider's name for a tool. A name that the model made up
// becomes one that is acceptable and no tool's.
func (t *Tools) Sent(name string) string {
	if sent, ok := t.sent[name]; ok {
		return sent
	}
	base := t.acceptable(name)
	sent := base
	for n := 2; ; n++ {
		if _, taken := t.real[sent]; !taken {
			return sent
		}
		suffix := "_" + strconv.Itoa(n)
		sent = base[:min(len(base), t.maxLen-len(suffix))] + suffix
	}
}

// Real undoes Sent. A name that is no tool's comes back as it is.
func (t *Tools) Real(sent string) string {
	if name, ok := t.real[sent]; ok {
		return name
	}
	return sent
}

var notInName = regexp.MustCompile(`[^a-zA-Z0-9_-]`)

func (t *Tools) acceptable(name string) string {
	name = notInName.ReplaceAllString(name, "_")
	// Gemini wants a letter or an underscore first.
	if name == "" || strings.ContainsAny(name[:1], "0123456789-") {
		name = "_" + name
	}
	return name[:min(len(name), t.maxLen)]
}

// objectSchema gives a schema the top level that providers insist on: one
// such tool would otherwise fail every request. Keywords that they refuse
// there move into the description, where the model can still read them.
func objectSchema(schema json.RawMessage) (json.RawMessage, error) {
	var o Object
	if len(schema) > 0 && string(schema) != "true" {
		if err := json.Unmarshal(schema, &o); err != nil {
			return nil, err
		}
	}
	if o == nil {
		o = Object{}
	}
	o.SetString("type", "object")
	if p := string(o["properties"]); p == "" || p == "null" {
		o["properties"] = json.RawMessage("{}")
	}
	moved := Object{}
	for _, key := range []string{"allOf", "anyOf", "oneOf", "not", "enum"} {
		if v, ok := o[key]; ok {
			moved[key] = v
			delete(o, key)
		}
	}
	if len(moved) > 0 {
		o.SetString("description", strings.TrimSpace(o.String("description")+"\nThe arguments must also match: "+string(JSON(moved))))
	}
	return JSON(o), nil
}
