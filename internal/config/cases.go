package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/exact"
	"github.com/sayso/sayso/internal/suggest"
	"github.com/sayso/sayso/policy"
)

// A Case is a call with the verdict that the rules should give it.
type Case struct {
	Name      string          `json:"name"`
	Tool      string          `json:"tool"`
	Args      json.RawMessage `json:"args"`
	Agent     string          `json:"agent"`
	Requester string          `json:"requester"`
	Scope     string          `json:"scope"`
	Expect    policy.Action   `json:"expect"`
	// Line is where the case starts in its file.
	Line int `json:"-"`
}

// Check freezes the arguments, and reports a mistake in the case.
func (c *Case) Check() (err error) {
	if c.Tool == "" {
		return errors.New("the tool is missing")
	}
	if a := c.Expect; a != "" && a != policy.Allow && a != policy.Ask && a != policy.Deny {
		return fmt.Errorf("%q is no verdict to expect; %s", a, suggest.Hint(a, policy.Allow, policy.Ask, policy.Deny))
	}
	c.Args, err = exact.Freeze(c.Args)
	return err
}

// ParseCases reads a YAML or JSON list of cases.
func ParseCases(path string, data []byte) ([]Case, error) {
	var cases []Case
	file := &Config{Path: path, lines: map[string]int{}, literal: true}
	if err := file.decode(data, reflect.ValueOf(&cases).Elem()); err != nil {
		return nil, err
	}
	if len(cases) == 0 {
		return nil, &Error{File: path, Detail: "there are no cases in it"}
	}
	for i := range cases {
		key := fmt.Sprintf("[%d]", i)
		if cases[i].Line = file.lines[key]; cases[i].Expect == "" {
			return nil, file.Mistake(key, "expect is missing; give allow, ask or deny")
		}
		if err := cases[i].Check(); err != nil {
			return nil, file.Mistake(key, "%v", err)
		}
	}
	return cases, nil
}

// json appends a node as JSON, with its numbers as they were written.
func (d *decoder) json(key string, node ast.Node, out []byte, depth int) ([]byte, error) {
	node, err := d.resolve(key, node)
	if err != nil {
		return nil, err
	}
	if depth > call.MaxDepth {
		return nil, d.Mistake(key, "it nests too deeply")
	}
	quoted := func(node ast.Node) []byte {
		text, _ := textOf(node)
		value, _ := exact.Encode(text) // a string always encodes
		return value
	}
	switch n := node.(type) {
	case nil, *ast.NullNode:
		return append(out, "null"...), nil
	case *ast.MappingNode:
		out = append(out, '{')
		for i, pair := range n.Values {
			out = append(append(append(out, ","[:min(i, 1)]...), quoted(pair.Key)...), ':')
			if out, err = d.json(key, pair.Value, out, depth+1); err != nil {
				return nil, err
			}
		}
		return append(out, '}'), nil
	case *ast.SequenceNode:
		out = append(out, '[')
		for i, item := range n.Values {
			if out, err = d.json(key, item, append(out, ","[:min(i, 1)]...), depth+1); err != nil {
				return nil, err
			}
		}
		return append(out, ']'), nil
	}
	text, _ := textOf(node)
	if isQuoted := node.GetToken().Indicator == token.QuotedScalarIndicator; !isQuoted && node.Type() != ast.LiteralType && jsontext.Value(text).IsValid() {
		return append(out, text...), nil // a number, true or false
	}
	return append(out, quoted(node)...), nil
}
