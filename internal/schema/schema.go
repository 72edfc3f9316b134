// Package schema checks a call's arguments against its tool's JSON Schema.
package schema

import (
	"encoding/json"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/exact"
)

// A Schema is ready to check arguments.
type Schema struct {
	resolved *jsonschema.Resolved
	outline  *outline
}

// Compile reads a schema. It loads nothing from elsewhere, and leaves to the
// tool the keywords that cannot be checked here.
func Compile(text json.RawMessage) (*Schema, error) {
	unusable := func(err error) (*Schema, error) {
		return nil, call.Errorf(call.ErrInvalid, "the tool's schema cannot be used: %.300v", err)
	}
	var tree any
	if err := exact.Decode(text, &tree); err != nil {
		return unusable(err)
	}
	outline := (&reader{root: tree, read: map[uintptr]*outline{}}).outline(tree)
	text, err := json.Marshal(tree)
	if err != nil {
		return unusable(err)
	}
	var root jsonschema.Schema
	if err := json.Unmarshal(text, &root); err != nil {
		return unusable(err)
	}
	if strings.Contains(root.Schema, "/draft-0") {
		root.Schema = "http://json-schema.org/draft-07/schema#"
	} else {
		root.Schema = ""
	}
	resolved, err := root.Resolve(nil)
	if err != nil {
		return unusable(err)
	}
	return &Schema{resolved, outline}, nil
}

// Check validates decoded arguments, whose numbers are json.Number.
func (s *Schema) Check(args map[string]any) error {
	if _, err := new(survey).value(args, []*outline{s.outline}); err != nil {
		return err
	}
	if err := s.resolved.Validate(args); err != nil {
		detail := err.Error()
		if len(detail) > 600 { // it quotes the value
			detail = strings.ToValidUTF8(detail[:300]+" … "+detail[len(detail)-300:], "")
		}
		return call.Errorf(call.ErrInvalid, "the arguments do not fit the tool's schema: %s", detail)
	}
	return nil
}
