package schema

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

// Derive returns the JSON Schema of a struct or a map, as encoding/json reads it.
func Derive[In any]() (json.RawMessage, error) {
	known := map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[json.Number](): {Type: "number"},
		reflect.TypeFor[big.Int]():     {Type: "integer"},
		reflect.TypeFor[time.Time]():   {Type: "string", Format: "date-time"},
		reflect.TypeFor[[]byte]():      {Types: []string{"null", "string"}, ContentEncoding: "base64"},
	}
	noteCustom(reflect.TypeFor[In](), known, map[reflect.Type]bool{})
	schema, err := jsonschema.For[In](&jsonschema.ForOptions{TypeSchemas: known})
	if err != nil {
		return nil, err
	}
	align(reflect.TypeFor[In](), schema, known)
	if len(schema.Types) == 2 && schema.Types[0] == "null" { // a pointer or a map
		schema.Type, schema.Types = schema.Types[1], nil
	}
	if schema.Type != "object" {
		return nil, fmt.Errorf("the input must be a plain struct or a map, not %s", reflect.TypeFor[In]())
	}
	return json.Marshal(schema)
}

// align corrects a derived schema where it differs from encoding/json.
func align(t reflect.Type, s *jsonschema.Schema, known map[reflect.Type]*jsonschema.Schema) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch kind := t.Kind(); {
	case s == nil:
	case known[t] != nil:
		if len(s.Types) == 1 { // a pointer to a value of any shape is not only null
			s.Types = nil
		}
	case kind == reflect.Map:
		s.Type, s.Types = "", []string{"null", "object"}
		align(t.Elem(), s.AdditionalProperties, known)
	case kind == reflect.Slice || kind == reflect.Array:
		align(t.Elem(), s.Items, known)
	case kind == reflect.Struct:
		for _, field := range reflect.VisibleFields(t) {
			tag := strings.Split(field.Tag.Get("json"), ",")
			if property := s.Properties[cmp.Or(tag[0], field.Name)]; property != nil && field.IsExported() {
				align(field.Type, property, known)
				if slices.Contains(tag[1:], "string") {
					quoted(property)
				}
			}
		}
	}
}

// quoted makes a scalar's schema that of its ",string" form.
func quoted(s *jsonschema.Schema) {
	kind := &s.Type
	if len(s.Types) > 0 {
		kind = &s.Types[len(s.Types)-1]
	}
	if *kind == "integer" || *kind == "number" || *kind == "boolean" {
		*kind, s.Minimum, s.Maximum = "string", nil, nil
	}
}

// noteCustom finds the types that decode themselves, such as a decimal or a
// UUID, whose Go fields say nothing about their JSON.
func noteCustom(t reflect.Type, known map[reflect.Type]*jsonschema.Schema, seen map[reflect.Type]bool) {
	if seen[t] || known[t] != nil {
		return
	}
	seen[t] = true
	switch p, kind := reflect.PointerTo(t), t.Kind(); {
	case p.Implements(reflect.TypeFor[json.Unmarshaler]()):
		known[t] = &jsonschema.Schema{}
	case p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		known[t] = &jsonschema.Schema{Type: "string"}
	case kind == reflect.Struct:
		for field := range t.Fields() {
			noteCustom(field.Type, known, seen)
		}
	case kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Array || kind == reflect.Map:
		noteCustom(t.Elem(), known, seen)
	}
}
