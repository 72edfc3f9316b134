package schema

import (
	"encoding/json"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/exact"
)

// An outline says which schemas a schema may apply to a value and its parts.
type outline struct {
	same, items, others []*outline
	// anyMember may apply to a member, declared or not.
	anyMember  []*outline
	properties map[string]*outline
	folded     map[string]string // the names of properties, by their folded form
	cost       int
}

// A reader outlines a decoded schema, and adapts it on the way.
type reader struct {
	root any
	read map[uintptr]*outline // by the identity of the schema's map
}

func (r *reader) outline(schema any) *outline {
	node, _ := schema.(map[string]any)
	identity := reflect.ValueOf(node).Pointer()
	if o, ok := r.read[identity]; ok {
		return o
	}
	o := &outline{properties: map[string]*outline{}, folded: map[string]string{}}
	r.read[identity] = o
	adapt(node)
	ref, _ := node["$ref"].(string)
	if target := r.follow(ref); target != nil {
		o.same = append(o.same, r.outline(target))
	} else {
		delete(node, "$ref")
	}
	properties, _ := node["properties"].(map[string]any)
	for name, property := range properties {
		o.properties[name], o.folded[exact.FoldKey(name)] = r.outline(property), name
	}
	o.same = slices.Concat(o.same, r.under(node, "allOf", "anyOf", "oneOf", "not", "if", "then", "else"), r.named(node, "dependentSchemas", "dependencies"))
	o.items = r.under(node, "items", "prefixItems", "additionalItems", "contains", "unevaluatedItems")
	o.others = r.under(node, "additionalProperties")
	o.anyMember = append(r.under(node, "propertyNames", "unevaluatedProperties"), r.named(node, "patternProperties")...)
	r.named(node, "$defs", "definitions")
	choices, _ := node["enum"].([]any)
	required, _ := node["required"].([]any)
	o.cost = 1 + (len(choices)+len(required)+len(properties))/8
	return o
}

// under outlines the keywords that hold a schema or a list of them.
func (r *reader) under(node map[string]any, keywords ...string) (found []*outline) {
	for _, keyword := range keywords {
		if list, ok := node[keyword].([]any); ok {
			for _, schema := range list {
				found = append(found, r.outline(schema))
			}
		} else if node[keyword] != nil {
			found = append(found, r.outline(node[keyword]))
		}
	}
	return found
}

// named outlines the keywords that hold schemas by name.
func (r *reader) named(node map[string]any, keywords ...string) (found []*outline) {
	for _, keyword := range keywords {
		schemas, _ := node[keyword].(map[string]any)
		for _, schema := range schemas {
			found = append(found, r.outline(schema))
		}
	}
	return found
}

var unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")

// follow returns what a reference such as #/$defs/name leads to, or nil for any other kind.
func (r *reader) follow(ref string) any {
	ref, _ = url.PathUnescape(ref)
	steps := strings.Split(ref, "/")
	if steps[0] != "#" {
		return nil
	}
	at := r.root
	for _, step := range steps[1:] {
		object, _ := at.(map[string]any)
		list, _ := at.([]any)
		at = object[unescapePointer.Replace(step)]
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(list) {
			at = list[i]
		}
	}
	return at
}

// mostWork bounds one check, in applications of a schema to a small value. A
// few lines of schema that refer to each other can otherwise take for ever.
const mostWork = 3_000_000

var errTooCostly = call.Errorf(call.ErrTooLarge, "checking the arguments against the tool's schema is past the limit of %d steps", mostWork)

// A survey goes over the arguments before the validator does, and adds up the
// most work that it could have. It also refuses a key that is a declared
// property in another case: rules would miss it, and a decoder that ignores
// case would still pass it to the tool.
type survey struct{ work int }

// value returns about how many bytes the value has.
func (s *survey) value(value any, schemas []*outline) (size int, err error) {
	schemas = slices.Clip(schemas)
	for i := 0; i < len(schemas); i++ {
		if s.work += schemas[i].cost + len(schemas[i].same); s.work > mostWork {
			return 0, errTooCostly
		}
		schemas = append(schemas, schemas[i].same...)
	}
	switch value := value.(type) {
	case string:
		size = len(value)
	case json.Number:
		size = len(value)
	case []any:
		size, err = s.items(value, schemas)
	case map[string]any:
		size, err = s.members(value, schemas)
	}
	// Each schema may match a pattern against the value, or quote it in an error.
	if s.work += len(schemas) * (size / 64); err == nil && s.work > mostWork {
		err = errTooCostly
	}
	return size + 2, err
}

func (s *survey) items(list []any, schemas []*outline) (size int, err error) {
	var items []*outline
	for _, o := range schemas {
		if s.work += len(o.items); s.work > mostWork {
			return 0, errTooCostly
		}
		items = append(items, o.items...)
	}
	for _, item := range list {
		n, err := s.value(item, items)
		if err != nil {
			return 0, err
		}
		size += n
	}
	return size, nil
}

func (s *survey) members(object map[string]any, schemas []*outline) (size int, err error) {
	for key, member := range object {
		var applied []*outline
		declared := false
		for _, o := range schemas {
			if s.work += 1 + len(o.anyMember); s.work > mostWork {
				return 0, errTooCostly
			}
			if applied = append(applied, o.anyMember...); o.properties[key] != nil {
				applied, declared = append(applied, o.properties[key]), true
			} else {
				applied = append(applied, o.others...)
			}
		}
		if !declared {
			folded := exact.FoldKey(key)
			for _, o := range schemas {
				if name, ok := o.folded[folded]; ok {
					return 0, call.Errorf(call.ErrInvalid, "the argument %.80q differs from the declared %q only in case", key, name)
				}
			}
		}
		n, err := s.value(member, applied)
		if err != nil {
			return 0, err
		}
		size += len(key) + n
	}
	return size, nil
}
