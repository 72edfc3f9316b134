package display

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// maxIndent keeps the size of indented JSON in proportion to its input.
const maxIndent = 8

// JSON writes v as indented JSON that is safe on a terminal: control and
// invisible characters are \u escapes, so the value is unchanged.
func JSON(w io.Writer, v any) error { return writeJSON(w, v, maxIndent) }

// JSONLine is [JSON] on one line, for streams of values.
func JSONLine(w io.Writer, v any) error { return writeJSON(w, v, 0) }

func writeJSON(w io.Writer, v any, levels int) error {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		return err
	}
	out := make([]byte, 0, buf.Len())
	for _, r := range indent(buf.Bytes(), levels) {
		if r == '\n' || !hidden(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	_, err := w.Write(out)
	return err
}

// indent lays out compact JSON. What lies deeper than levels stays on one line.
func indent(compact []byte, levels int) string {
	out := make([]byte, 0, len(compact))
	depth, quoted := 0, false
	newline := func(depth int) {
		out = append(out, '\n')
		for range depth {
			out = append(out, "  "...)
		}
	}
	for i := 0; i < len(compact); i++ {
		b := compact[i]
		switch {
		case quoted && b == '\\', !quoted && (b == '{' || b == '[') && (compact[i+1] == '}' || compact[i+1] == ']'):
			out = append(out, b, compact[i+1])
			i++
			continue
		case quoted || b == '"':
			out, quoted = append(out, b), quoted != (b == '"')
			continue
		case b == '{' || b == '[':
			depth++
		case b == '}' || b == ']':
			if depth--; depth < levels {
				newline(depth)
			}
		}
		out = append(out, b)
		if depth <= levels && (b == '{' || b == '[' || b == ',') {
			newline(depth)
		} else if depth <= levels && b == ':' {
			out = append(out, ' ')
		}
	}
	return string(out)
}

// A member is a name and its compact value. An array's members have no name.
type member struct {
	name  string
	value []byte
}

// members returns what an object or array holds, in order, if data is of that kind.
func members(data []byte, kind jsontext.Kind) ([]member, bool) {
	data, err := jsontext.AppendFormat(nil, data)
	if err != nil || data[0] != byte(kind) {
		return nil, false
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(data))
	_, _ = dec.ReadToken() // here and below: data has just been found valid
	var out []member
	for dec.PeekKind() != '}' && dec.PeekKind() != ']' {
		var m member
		if kind == '{' {
			name, _ := dec.ReadToken()
			m.name = name.String()
		}
		value, _ := dec.ReadValue()
		m.value = bytes.Clone(value)
		out = append(out, m)
	}
	return out, true
}

func quote(s string) []byte {
	out, _ := jsontext.AppendQuote(nil, s) // invalid UTF-8 is replaced
	return out
}
