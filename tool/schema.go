package tool

import (
	"encoding"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

func schemaOf[In any]() (json.RawMessage, error) {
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
	if len(schema.Types) == 2 && schema.Types[0] == "null" { // a pointer
		schema.Type, schema.Types = schema.Types[1], nil
	}
	if schema.Type != "object" {
		return nil, fmt.Errorf("the input must be a plain struct or a map, not %s", reflect.TypeFor[In]())
	}
	return json.Marshal(schema)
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
