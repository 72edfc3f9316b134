package display

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sayso/sayso/call"
)

// Changes returns a diff for each argument that differs. The order of keys is
// no difference; the spelling of a number is.
func Changes(before, after json.RawMessage) []Field {
	olds, _ := members(before, '{')
	news, _ := members(after, '{')
	left := make(map[string][]byte, len(olds))
	for _, m := range olds {
		left[m.name] = m.value
	}
	var out []Field
	for _, m := range news {
		was, ok := left[m.name]
		delete(left, m.name)
		switch {
		case !ok:
			out = append(out, Field{label(m.name) + " (added)", KindDiff, signed("+ ", readable(m.value, m.value))})
		case !bytes.Equal(sorted(was), sorted(m.value)):
			out = append(out, Field{label(m.name), KindDiff, diff(readable(was, m.value), readable(m.value, was), true)})
		}
	}
	for _, m := range olds {
		if _, ok := left[m.name]; ok {
			out = append(out, Field{label(m.name) + " (removed)", KindDiff, signed("- ", readable(m.value, m.value))})
		}
	}
	return out
}

func sorted(value []byte) []byte {
	out, _ := jsontext.AppendFormat(nil, value, jsontext.ReorderRawObjects(true)) // members are valid
	return out
}

// readable drops a string's quotes only when it is compared with another string.
func readable(value, other []byte) string {
	if value[0] == '"' && other[0] == '"' && (isLong(call.Text(value)) || isLong(call.Text(other))) {
		return call.Text(value)
	}
	return layout(sorted(value))
}

// diff returns safe text. Unless brief, it holds every line of both sides.
func diff(before, after string, brief bool) string {
	const context = 3
	a, b := strings.Split(before, "\n"), strings.Split(after, "\n")
	var parts []string
	add := func(sign string, lines []string) {
		if len(lines) > 0 {
			parts = append(parts, signed(sign, strings.Join(lines, "\n")))
		}
	}
	same := func(lines []string) {
		if skip := len(lines) - 2*context; brief && skip > 1 {
			add("  ", lines[:context])
			parts = append(parts, fmt.Sprintf("  %s%d unchanged lines%s", markOpen, skip, markClose))
			lines = lines[context+skip:]
		}
		add("  ", lines)
	}
	at := 0
	// DiffLines bounds its search, so its time is linear.
	for _, d := range lcs.DiffLines(a, b) {
		same(a[at:d.Start])
		add("- ", a[d.Start:d.End])
		add("+ ", b[d.ReplStart:d.ReplEnd])
		at = d.End
	}
	same(a[at:])
	return strings.Join(parts, "\n")
}

func signed(sign, text string) string { return sign + strings.ReplaceAll(exact(text), "\n", "\n"+sign) }
