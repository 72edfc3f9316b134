package config

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	textencoding "golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sayso/sayso/internal/suggest"
)

const (
	maxFile = 1 << 20
	// maxValues bounds what aliases can multiply a file into.
	maxValues = 500_000
	maxNested = 64
)

// The library's own decoding guesses: it reads an empty value as none and 1.5
// as 1. Either could widen a rule, so the syntax tree is walked here.
type decoder struct {
	*Config
	anchors map[string]ast.Node
	values  int
}

func (c *Config) decode(data []byte, into reflect.Value) error {
	if len(data) > maxFile {
		return &Error{File: c.Path, Detail: "the file is past the limit of 1 MiB"}
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(textencoding.Nop.NewDecoder()), data)
	if err != nil {
		return &Error{File: c.Path, Detail: err.Error()}
	}
	data = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)))
	depth := 0
	for i, line := range bytes.Split(data, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return &Error{c.Path, i + 1, "the file is not UTF-8 text; save it as UTF-8"}
		}
		// The parser's cost grows with the square of the nesting.
		depth = max(0, depth+bytes.Count(line, []byte("["))+bytes.Count(line, []byte("{"))-bytes.Count(line, []byte("]"))-bytes.Count(line, []byte("}")))
		if depth > maxNested || bytes.Count(line, []byte("[")) > 1000 || bytes.Count(line, []byte("{")) > 5000 {
			return &Error{c.Path, i + 1, fmt.Sprintf("brackets nest deeper than the limit of %d", maxNested)}
		}
	}
	file, err := parser.ParseBytes(data, 0)
	if e, ok := errors.AsType[yaml.Error](err); ok && e.GetToken() != nil {
		return &Error{c.Path, e.GetToken().Position.Line, "this is not valid YAML: " + e.GetMessage()}
	} else if err != nil {
		return &Error{File: c.Path, Detail: "this is not valid YAML: " + err.Error()}
	}
	d, decoded := &decoder{Config: c, anchors: map[string]ast.Node{}}, false
	for _, doc := range file.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType || doc.Body.Type() == ast.CommentType {
			continue
		}
		if decoded {
			return &Error{c.Path, lineOf(doc.Body), "a second YAML document starts here; remove the --- before it"}
		}
		decoded, c.lines[""] = true, lineOf(doc.Body)
		if err := d.value("", doc.Body, into); err != nil {
			return err
		}
	}
	return nil
}

func lineOf(node ast.Node) int {
	if token := node.GetToken(); token != nil && token.Position != nil {
		return token.Position.Line
	}
	return 0
}

// resolve follows anchors and aliases.
func (d *decoder) resolve(key string, node ast.Node) (ast.Node, error) {
	if d.values++; d.values > maxValues {
		return nil, d.Mistake(key, "aliases make the file too large")
	}
	switch n := node.(type) {
	case *ast.AnchorNode:
		value, err := d.resolve(key, n.Value)
		d.anchors[n.Name.String()] = value
		return value, err
	case *ast.AliasNode:
		if n.Value != nil && d.anchors[n.Value.String()] != nil {
			return d.anchors[n.Value.String()], nil
		}
		return nil, d.Mistake(key, "YAML reads a value that starts with * as an alias; put it in quotes")
	case *ast.TagNode:
		return nil, d.Mistake(key, "YAML reads a value that starts with ! as a tag; put it in quotes")
	}
	return node, nil
}

func (d *decoder) value(key string, node ast.Node, v reflect.Value) error {
	node, err := d.resolve(key, node)
	if err != nil {
		return err
	}
	if node == nil || node.Type() == ast.NullType {
		// A section whose lines are all commented out is simply empty.
		if key != "reviewers" && !strings.ContainsAny(key, ".[") && v.Kind() != reflect.String {
			return nil
		}
		return d.Mistake(key, "the value is missing; give one (in quotes if it starts with ! or #), or remove the key")
	}
	if raw, ok := v.Addr().Interface().(*json.RawMessage); ok {
		*raw, err = d.json(key, node, nil, 0)
		return err
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return d.value(key, node, v.Elem())
	case reflect.Struct, reflect.Map:
		return d.mapping(key, node, v, map[string]bool{}, 0)
	case reflect.Slice:
		return d.list(key, node, v)
	default:
		return d.scalar(key, node, v)
	}
}

func (d *decoder) list(key string, node ast.Node, v reflect.Value) error {
	items := []ast.Node{node}
	if list, ok := node.(*ast.SequenceNode); ok {
		items = list.Values
	} else if v.Type().Elem().Kind() != reflect.String {
		return d.Mistake(key, "it must be a list; start each entry with a dash")
	} else if text, _ := textOf(node); strings.Contains(text, ",") {
		return d.Mistake(key, "it must be a list; write [%s]", text)
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		at := fmt.Sprintf("%s[%d]", key, i)
		if item != nil {
			d.lines[at] = lineOf(item)
		}
		if err := d.value(at, item, v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

// mapping fills a struct or a map, leaving out the keys that are taken already.
func (d *decoder) mapping(key string, node ast.Node, v reflect.Value, taken map[string]bool, merges int) error {
	m, ok := node.(*ast.MappingNode)
	if !ok || merges > maxNested {
		return d.Mistake(key, "it must be keys with values, as in key: value")
	}
	var merged []ast.Node
	for _, pair := range m.Values {
		if pair.Key.IsMergeKey() {
			merged = append(merged, pair.Value)
			continue
		}
		name, _ := textOf(pair.Key)
		at := strings.TrimPrefix(key+"."+name, ".")
		if taken[name] {
			continue
		}
		taken[name], d.lines[at] = true, lineOf(pair.Key)
		if err := d.member(at, name, pair.Value, v); err != nil {
			return err
		}
	}
	for _, node := range merged {
		node, err := d.resolve(key, node)
		if err == nil {
			err = d.mapping(key, node, v, taken, merges+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) member(at, name string, node ast.Node, v reflect.Value) error {
	if v.Kind() == reflect.Map {
		if v.IsNil() {
			v.Set(reflect.MakeMap(v.Type()))
		}
		item := reflect.New(v.Type().Elem()).Elem()
		err := d.value(at, node, item)
		v.SetMapIndex(reflect.ValueOf(name), item)
		return err
	}
	fields := map[string][]int{}
	for _, f := range reflect.VisibleFields(v.Type()) {
		if tag, _, _ := strings.Cut(f.Tag.Get("json"), ","); tag != "" && tag != "-" {
			fields[tag] = f.Index
		}
	}
	if fields[name] == nil {
		return &Error{d.Path, d.lines[at], fmt.Sprintf("unknown key %q; %s", name, suggest.Hint(name, slices.Sorted(maps.Keys(fields))...))}
	}
	return d.value(at, node, v.FieldByIndex(fields[name]))
}

// textOf returns a scalar as it was written, so that 007 and no stay text.
func textOf(node ast.Node) (string, bool) {
	switch n := node.(type) {
	case *ast.StringNode:
		return n.Value, true
	case *ast.LiteralNode:
		return n.Value.Value, true
	case ast.ScalarNode:
		return n.GetToken().Value, true
	}
	return "", false
}

func (d *decoder) scalar(key string, node ast.Node, v reflect.Value) error {
	text, ok := textOf(node)
	if !ok {
		return d.Mistake(key, "it must be a single value; put it in quotes if it holds a colon or brackets")
	}
	if text = d.expand(key, text); d.unset[key] != nil && v.Kind() != reflect.String {
		if strings.Contains(key, ".") {
			return nil // whatever uses its section reports it
		}
		return d.unset[key]
	}
	switch target := v.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		if err := target.UnmarshalText([]byte(text)); err != nil {
			return d.Mistake(key, "%v", err)
		}
	case *time.Duration:
		var err error
		if *target, err = time.ParseDuration(text); err != nil || *target <= 0 {
			return d.Mistake(key, "%q is not a duration such as 30s, 15m or 2h", text)
		}
	case *int:
		var err error
		if *target, err = strconv.Atoi(text); err != nil || *target < 1 {
			return d.Mistake(key, "%q is not a whole number of 1 or more", text)
		}
	case *bool:
		if *target, ok = map[string]bool{"true": true, "yes": true, "false": false, "no": false}[strings.ToLower(text)]; !ok {
			return d.Mistake(key, "%q is not true or false", text)
		}
	default:
		if strings.TrimSpace(text) == "" && isPolicy(key) {
			return d.Mistake(key, "the value is empty; give one, or remove the key")
		}
		if err := d.checkPattern(key, text); err != nil {
			return err
		}
		v.SetString(text)
	}
	return nil
}

func isPolicy(key string) bool {
	return strings.HasPrefix(key, "rules") || strings.HasPrefix(key, "default") || strings.HasPrefix(key, "reviewers")
}

var (
	patternKey = regexp.MustCompile(`^rules\[\d+\]\.(tools|commands|paths|path_args)\[`)
	typeset    = regexp.MustCompile(`^[“”„‘’«].*[“”‘’»]$`)
	notInAName = regexp.MustCompile(`[\pZ\pC,|(){}]`)
)

// checkPattern refuses what was meant as a pattern but would match nothing,
// which in a rule that asks or denies lets calls through.
func (d *decoder) checkPattern(key, text string) error {
	switch list := patternKey.FindStringSubmatch(key); {
	case list == nil:
	case typeset.MatchString(text):
		return d.Mistake(key, "%s is in curly quotes; use straight ones", text)
	case list[1] == "tools" && notInAName.MatchString(text):
		return d.Mistake(key, "%q holds %+q; list tools one by one, as in [Write, Edit], or write ? if that is really in the name", text, notInAName.FindString(text))
	}
	return nil
}

var variable = regexp.MustCompile(`\$\{([A-Za-z_][A-Za-z0-9_]*)(:-[^}]*)?\}`)

// secretKey matches the keys whose values let their holder act as sayso.
var secretKey = regexp.MustCompile(`^(smtp\.password|slack\.(bot|app)_token|channels\..*\.secret|oidc\.client_secret)$`)

// expand replaces ${NAME} and ${NAME:-default}. Rules are left as written: they
// must mean the same in every process.
func (d *decoder) expand(key, text string) string {
	if d.literal || isPolicy(key) || key == "agent.system" {
		return text
	}
	return variable.ReplaceAllStringFunc(text, func(reference string) string {
		parts := variable.FindStringSubmatch(reference)
		if secretKey.MatchString(key) {
			d.SecretVariables = append(d.SecretVariables, parts[1])
		}
		value, set := os.LookupEnv(parts[1])
		if value == "" && parts[2] != "" {
			return parts[2][2:]
		}
		if !set {
			d.unset[key] = d.Mistake(key, "the variable %s is not set", parts[1])
		}
		return value
	})
}
