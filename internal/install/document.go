package install

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

const (
	bom   = "\uFEFF"
	blank = " \t\r\n"
)

// A document is a JSON file whose untouched parts keep every byte, and whose
// new parts follow its layout.
type document struct {
	bom  string
	root hujson.Value
	// newline and indent are empty in a file of one line.
	newline, indent string
	// unended means that the file lacks the newline which a last comment needs to parse.
	unended bool
}

func parseDocument(data []byte) (*document, error) {
	d := &document{newline: newlineOf(data), indent: "  "}
	data, marked := bytes.CutPrefix(data, []byte(bom))
	if marked {
		d.bom = bom
	}
	if len(bytes.TrimSpace(data)) == 0 {
		data = []byte("{}" + d.newline)
	}
	if d.unended = !bytes.HasSuffix(data, []byte("\n")); d.unended {
		data = slices.Concat(data, []byte("\n"))
	}
	var err error
	if d.root, err = hujson.Parse(data); err != nil {
		return nil, err
	}
	if o, ok := d.root.Value.(*hujson.Object); ok && len(o.Members) > 0 {
		before := o.Members[0].Name.BeforeExtra
		if i := bytes.LastIndexByte(before, '\n'); i < 0 {
			d.newline, d.indent = "", ""
		} else {
			line := before[i+1:]
			d.indent = string(line[:len(line)-len(bytes.TrimLeft(line, blank))])
		}
	}
	return d, nil
}

func newlineOf(data []byte) string {
	if bytes.Contains(data, []byte("\r\n")) {
		return "\r\n"
	}
	return "\n"
}

func (d *document) bytes() []byte {
	data := append([]byte(d.bom), d.root.Pack()...)
	if d.unended {
		return data[:len(data)-1]
	}
	return data
}

// member returns nil unless v is an object that has the name.
func member(v *hujson.Value, name string) *hujson.Value {
	if v == nil {
		return nil
	}
	if o, ok := v.Value.(*hujson.Object); ok {
		for i := range o.Members {
			if text(&o.Members[i].Name) == name {
				return &o.Members[i].Value
			}
		}
	}
	return nil
}

func items(v *hujson.Value) []hujson.Value {
	if v != nil {
		if a, ok := v.Value.(*hujson.Array); ok {
			return a.Elements
		}
	}
	return nil
}

func text(v *hujson.Value) string {
	if v != nil {
		if literal, ok := v.Value.(hujson.Literal); ok {
			return literal.String()
		}
	}
	return ""
}

func hasTrailingComma(v *hujson.Value) bool {
	if o, ok := v.Value.(*hujson.Object); ok && len(o.Members) > 0 {
		return o.Members[len(o.Members)-1].Value.AfterExtra != nil
	}
	all := items(v)
	return len(all) > 0 && all[len(all)-1].AfterExtra != nil
}

// ensure returns a member of object, which becomes empty if it is missing or null.
func (d *document) ensure(object *hujson.Value, name string, empty hujson.ValueTrimmed) *hujson.Value {
	v := member(object, name)
	if v == nil {
		return d.add(object, name, empty)
	}
	if v.Value.Kind() == 'n' {
		v.Value = empty
	}
	return v
}

func (d *document) set(object *hujson.Value, name string, value hujson.Literal) {
	d.ensure(object, name, value).Value = value
}

// add puts a value at the end of an object, or of an array, which takes no name.
func (d *document) add(parent *hujson.Value, name string, value hujson.ValueTrimmed) *hujson.Value {
	outer := d.newline + strings.Repeat(d.indent, depth(&d.root, parent))
	// Comments before the closing bracket stay with the value that they follow.
	lead := func(closing *hujson.Extra, first bool) hujson.Extra {
		if d.newline == "" {
			return nil
		}
		comments := bytes.TrimRight(*closing, blank)
		if *closing = (*closing)[len(comments):]; first {
			*closing = hujson.Extra(outer)
		}
		return slices.Concat(comments, []byte(outer+d.indent))
	}
	if o, ok := parent.Value.(*hujson.Object); ok {
		m := hujson.ObjectMember{
			Name:  hujson.Value{BeforeExtra: lead(&o.AfterExtra, len(o.Members) == 0), Value: hujson.String(name)},
			Value: hujson.Value{Value: value},
		}
		if d.newline != "" {
			m.Value.BeforeExtra = hujson.Extra(" ")
		}
		o.Members = append(o.Members, m)
		return &o.Members[len(o.Members)-1].Value
	}
	a := parent.Value.(*hujson.Array)
	a.Elements = append(a.Elements, hujson.Value{BeforeExtra: lead(&a.AfterExtra, len(a.Elements) == 0), Value: value})
	return &a.Elements[len(a.Elements)-1]
}

// depth returns how far below v the target is, or -1.
func depth(v, target *hujson.Value) int {
	if v == target {
		return 0
	}
	found := -1
	if o, ok := v.Value.(*hujson.Object); ok {
		for i := range o.Members {
			found = max(found, depth(&o.Members[i].Value, target))
		}
	}
	for i := range items(v) {
		found = max(found, depth(&items(v)[i], target))
	}
	if found < 0 {
		return -1
	}
	return found + 1
}

func removeMember(object *hujson.Value, name string) {
	o := object.Value.(*hujson.Object)
	i := slices.IndexFunc(o.Members, func(m hujson.ObjectMember) bool { return text(&m.Name) == name })
	if i < 0 {
		return
	}
	before := o.Members[i].Name.BeforeExtra
	switch o.Members = slices.Delete(o.Members, i, i+1); {
	case i < len(o.Members):
		handOn(before, &o.Members[i].Name.BeforeExtra)
	case i > 0:
		handOn(before, &o.AfterExtra)
		becomeLast(&o.Members[i-1].Value, &o.AfterExtra)
	default:
		handOn(before, &o.AfterExtra)
		tighten(&o.AfterExtra)
	}
}

func removeItem(array *hujson.Value, i int) {
	a := array.Value.(*hujson.Array)
	before := a.Elements[i].BeforeExtra
	switch a.Elements = slices.Delete(a.Elements, i, i+1); {
	case i < len(a.Elements):
		handOn(before, &a.Elements[i].BeforeExtra)
	case i > 0:
		handOn(before, &a.AfterExtra)
		becomeLast(&a.Elements[i-1], &a.AfterExtra)
	default:
		handOn(before, &a.AfterExtra)
		tighten(&a.AfterExtra)
	}
}

// handOn keeps the comments that stood before a removed value.
func handOn(before hujson.Extra, next *hujson.Extra) {
	comments := bytes.TrimRight(before, blank)
	if len(comments) > 0 && !bytes.HasPrefix(bytes.TrimLeft(*next, " \t\r"), []byte("\n")) {
		comments = before // a line comment needs its end
	}
	*next = slices.Concat(hujson.Extra(comments), *next)
}

// becomeLast moves what follows a value to the closing bracket; left where it
// is, it would be written with a comma.
func becomeLast(v *hujson.Value, closing *hujson.Extra) {
	*closing, v.AfterExtra = slices.Concat(v.AfterExtra, *closing), nil
}

func tighten(inside *hujson.Extra) {
	if len(bytes.TrimSpace(*inside)) == 0 {
		*inside = nil
	}
}
