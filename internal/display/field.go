package display

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sayso/sayso/call"
)

// Kind says how a field is best laid out.
type Kind string

// The kinds of field.
const (
	KindScalar  Kind = "scalar"  // one line: a number, true, false, null, or a string in quotes
	KindText    Kind = "text"    // a long string, without quotes
	KindCommand Kind = "command" // a shell command, without quotes
	KindJSON    Kind = "json"    // an object or an array
	KindDiff    Kind = "diff"    // a change; each line starts with its sign
)

// short is the most characters that a value may have to stay beside its name.
const short = 60

// A Field is one argument, or two that make a diff. Name and Text are safe text.
// Show any Text that has line breaks inside a frame that it cannot imitate.
type Field struct {
	Name string
	Kind Kind
	Text string
}

// A Row is one line of a field.
type Row struct {
	Text           string
	Added, Removed bool
}

// Rows returns the lines of the field.
func (f Field) Rows() []Row {
	rows := make([]Row, 0, strings.Count(f.Text, "\n")+1)
	diff := f.Kind == KindDiff
	for line := range strings.SplitSeq(f.Text, "\n") {
		rows = append(rows, Row{line, diff && strings.HasPrefix(line, "+"), diff && strings.HasPrefix(line, "-")})
	}
	return rows
}

// Fields lays out arguments in their own order, leaving nothing out.
func Fields(args json.RawMessage) []Field {
	if len(args) == 0 {
		return nil
	}
	all, ok := members(args, '{')
	if !ok {
		return []Field{{"(not a JSON object)", KindText, exact(string(args))}}
	}
	return appendFields(nil, "", all)
}

func appendFields(out []Field, prefix string, all []member) []Field {
	before, after := editPair(all)
	for i, m := range all {
		name := prefix + label(m.name)
		switch i {
		case before:
			text := diff(call.Text(m.value), call.Text(all[after].value), false)
			out = append(out, Field{name + " → " + all[after].name, KindDiff, text})
		case after:
		default:
			var edits [][]member
			if prefix == "" && m.name == "edits" {
				edits = editList(m.value)
			}
			for n, edit := range edits {
				out = appendFields(out, fmt.Sprintf("%s[%d].", name, n), edit)
			}
			if edits == nil {
				out = append(out, field(name, m))
			}
		}
	}
	return out
}

var editNames = map[string]string{
	"old_string": "new_string", "old_str": "new_str", "old_text": "new_text", "oldText": "newText", "oldString": "newString",
}

// editPair finds the two strings of a file edit, or returns -1 twice.
func editPair(all []member) (before, after int) {
	for i, m := range all {
		if want, ok := editNames[m.name]; ok && m.value[0] == '"' {
			for j, other := range all {
				if other.name == want && other.value[0] == '"' {
					return i, j
				}
			}
		}
	}
	return -1, -1
}

// editList returns nil unless value is an array of nothing but file edits.
func editList(value []byte) (edits [][]member) {
	items, _ := members(value, '[')
	for _, item := range items {
		edit, _ := members(item.value, '{')
		if i, _ := editPair(edit); i < 0 {
			return nil
		}
		edits = append(edits, edit)
	}
	return edits
}

func field(name string, m member) Field {
	switch m.value[0] {
	case '{', '[':
		return Field{name, KindJSON, exact(layout(m.value))}
	case '"':
	default:
		return Field{name, KindScalar, string(m.value)}
	}
	s := call.Text(m.value)
	key := strings.ToLower(m.name)
	switch {
	case isPatch(key, s):
		return Field{name, KindDiff, exact(s)}
	case s != "" && (key == "command" || key == "cmd" || key == "script"):
		return Field{name, KindCommand, exact(s)}
	case isLong(s):
		return Field{name, KindText, exact(s)}
	}
	return Field{name, KindScalar, `"` + Line(s) + `"`}
}

func isLong(s string) bool { return strings.Contains(s, "\n") || utf8.RuneCountInString(s) > short }

// isPatch goes by content only where the string is not a file's or a shell's.
func isPatch(key, s string) bool {
	return strings.Contains(s, "\n") &&
		(key == "patch" || key == "diff" || (key == "command" || key == "input") && strings.HasPrefix(s, "*** Begin Patch\n"))
}

func layout(value []byte) string {
	if len(value) <= short && !bytes.Contains(value, []byte(`\n`)) {
		return string(value)
	}
	return indent(value, maxIndent)
}

// label quotes any name that could be read as more than a name.
func label(name string) string {
	odd := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-' }
	if name == "" || strings.ContainsFunc(name, odd) {
		name = string(quote(name))
	}
	return Line(name)
}

// Summary returns the tool and its arguments as one safe line of at most width
// columns, ending in … if there is more. It is for lists, not for deciding.
func Summary(c *call.Call, width int) string {
	if width < 1 {
		return ""
	}
	line := label(c.Tool)
	all, _ := members(c.Args, '{')
	// More than any line of this width can show, however it is spelled.
	room := 32 * min(width, call.MaxArgs)
	more := false
	for _, m := range all {
		if more = more || len(line) > room; more {
			break
		}
		more = len(m.value) > room
		line += " " + label(m.name) + "=" + Line(strings.ToValidUTF8(string(m.value[:min(len(m.value), room)]), ""))
	}
	if !more && fit(line, width) == len(line) {
		return line
	}
	return line[:fit(line, width-1)] + "…"
}
