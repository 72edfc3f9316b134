// Package schema checks a call's arguments against its tool's JSON Schema.
package schema

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/tool"
)

// A Schema is ready to check arguments.
type Schema struct{ resolved *jsonschema.Resolved }

// Compile reads a schema. It loads nothing from elsewhere.
func Compile(text json.RawMessage) (*Schema, error) {
	unusable := func(err error) (*Schema, error) {
		return nil, call.Errorf(call.ErrInvalid, "the tool's schema cannot be used: %.300v", err)
	}
	var tree any
	if err := tool.Decode(text, &tree); err != nil {
		return unusable(err)
	}
	dropForeignPatterns(tree)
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
	return &Schema{resolved}, nil
}

// dropForeignPatterns leaves to the tool the patterns that Go cannot compile,
// such as the look-aheads that zod writes for an e-mail address.
func dropForeignPatterns(node any) {
	switch node := node.(type) {
	case map[string]any:
		if pattern, ok := node["pattern"].(string); ok {
			if _, err := regexp.Compile(pattern); err != nil {
				delete(node, "pattern")
			}
		}
		for _, child := range node {
			dropForeignPatterns(child)
		}
	case []any:
		for _, child := range node {
			dropForeignPatterns(child)
		}
	}
}

// Check validates decoded arguments, whose numbers are json.Number.
func (s *Schema) Check(args map[string]any) error {
	if err := s.checkCase(args, s.alternatives(s.resolved.Schema(), nil)); err != nil {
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

// checkCase refuses a key that is a declared property in another case: rules
// would miss it, and a decoder that ignores case would still pass it to the tool.
func (s *Schema) checkCase(value any, schemas []*jsonschema.Schema) error {
	if len(schemas) == 0 {
		return nil
	}
	switch value := value.(type) {
	case []any:
		var items []*jsonschema.Schema
		for _, schema := range schemas {
			items = s.alternatives(schema.Items, items)
		}
		for _, item := range value {
			if err := s.checkCase(item, items); err != nil {
				return err
			}
		}
	case map[string]any:
		for key, child := range value {
			var declared, extra []*jsonschema.Schema
			for _, schema := range schemas {
				declared = s.alternatives(schema.Properties[key], declared)
				extra = s.alternatives(schema.AdditionalProperties, extra)
			}
			if len(declared) == 0 {
				if name := nearProperty(key, schemas); name != "" {
					return call.Errorf(call.ErrInvalid, "the argument %.80q differs from the declared %q only in case", key, name)
				}
				declared = extra
			}
			if err := s.checkCase(child, declared); err != nil {
				return err
			}
		}
	}
	return nil
}

func nearProperty(key string, schemas []*jsonschema.Schema) string {
	key = call.FoldKey(key)
	for _, schema := range schemas {
		for name := range schema.Properties {
			if call.FoldKey(name) == key {
				return name
			}
		}
	}
	return ""
}

// alternatives appends a schema and those that it refers to for the same value.
func (s *Schema) alternatives(schema *jsonschema.Schema, list []*jsonschema.Schema) []*jsonschema.Schema {
	for _, have := range list {
		if have == schema {
			return list
		}
	}
	if schema == nil {
		return list
	}
	list = append(list, schema)
	root := s.resolved.Schema()
	if name, ok := strings.CutPrefix(schema.Ref, "#/$defs/"); ok {
		list = s.alternatives(root.Defs[name], list)
	} else if name, ok := strings.CutPrefix(schema.Ref, "#/definitions/"); ok {
		list = s.alternatives(root.Definitions[name], list)
	} else if schema.Ref == "#" {
		list = s.alternatives(root, list)
	}
	for _, group := range [][]*jsonschema.Schema{schema.AllOf, schema.AnyOf, schema.OneOf} {
		for _, alternative := range group {
			list = s.alternatives(alternative, list)
		}
	}
	return list
}
