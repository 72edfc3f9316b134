package inbox

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/display"
)

// mostBoxes is the number of arguments past which they are edited as one text.
const mostBoxes = 30

// The kinds of box.
const (
	boxText = "text" // a string, as it reads
	boxJSON = "json" // any one value
	boxAll  = "all"  // the whole object
)

// A box is a text area of the form. Name is a JSON string, which a form carries unharmed.
type box struct{ Name, Kind, Value string }

func (b box) Label() string {
	if b.Kind == boxAll {
		return "Arguments"
	}
	return display.Line(call.Text(json.RawMessage(b.Name)))
}

func (b box) Rows() int { return min(strings.Count(b.Value, "\n")+1+len(b.Value)/90, 24) }

type editPage struct {
	request
	Standing string
	Boxes    []box
	AsOne    bool
	Comment  string
}

func (v *visit) edit() error { return v.showEdit(nil, nil) }

// showEdit shows the boxes as they were typed, or if there are none, the call's.
func (v *visit) showEdit(boxes []box, refusal error) error {
	c, rights, err := v.load(v.subject)
	if err != nil {
		return err
	}
	bare := *c
	bare.Args, bare.Edit, bare.Output = nil, nil, nil
	p := editPage{request: v.requestOf(&bare, rights), Standing: standing(c, 300), Boxes: boxes, Comment: v.posted("comment")}
	if boxes == nil {
		if p.Boxes, err = boxesOf(c.Args, v.query("as") == "json"); err != nil {
			return err
		}
	} else if v.posted("digest") != c.Digest {
		p.Can.Approve = false // or a second try would overwrite an edit that was never seen
	}
	p.AsOne = p.Boxes[0].Kind == boxAll
	return v.render("edit", page{Title: "Edit " + shorten(p.Tool, 80), Live: v.callPath(c.ID), Refusal: refusal, Body: p})
}

// boxesOf offers a string as plain text only if a text area shows all of it and
// gives it back unchanged. In JSON, what is invisible is an escape.
func boxesOf(args json.RawMessage, asOne bool) ([]box, error) {
	var boxes []box
	dec := jsontext.NewDecoder(bytes.NewBuffer(args))
	if _, err := dec.ReadToken(); err != nil {
		return nil, err
	}
	for !asOne && dec.PeekKind() == '"' && len(boxes) <= mostBoxes {
		var b box
		for _, text := range []*string{&b.Name, &b.Value} {
			raw, err := dec.ReadValue()
			if err == nil {
				*text, err = visibleJSON(json.RawMessage(raw))
			}
			if err != nil {
				return nil, err
			}
		}
		b.Kind = boxJSON
		if text := call.Text(json.RawMessage(b.Value)); b.Value[0] == '"' && display.Text(text) == text {
			b.Kind, b.Value = boxText, text
		}
		boxes = append(boxes, b)
	}
	if len(boxes) > 0 && len(boxes) <= mostBoxes {
		return boxes, nil
	}
	all, err := visibleJSON(args)
	return []box{{Kind: boxAll, Value: all}}, err
}

func visibleJSON(value json.RawMessage) (string, error) {
	var text strings.Builder
	err := display.JSON(&text, value)
	return strings.TrimSuffix(text.String(), "\n"), err
}

// argsOf joins the boxes. Each must be one value, so that none can add an argument.
func argsOf(boxes []box) (json.RawMessage, error) {
	args := []byte("{")
	for i, b := range boxes {
		var value []byte
		var err error
		if b.Kind == boxText {
			value, err = jsontext.AppendQuote(nil, b.Value)
		} else {
			value, err = jsontext.AppendFormat(nil, []byte(b.Value))
		}
		if err != nil {
			return nil, call.Errorf(call.ErrInvalid, "the box %q is not valid JSON: %s",
				display.Start(b.Label(), 80), strings.TrimPrefix(err.Error(), "jsontext: "))
		}
		if b.Kind == boxAll {
			return value, nil
		}
		if i > 0 {
			args = append(args, ',')
		}
		if args, err = jsontext.AppendQuote(args, call.Text(json.RawMessage(b.Name))); err != nil {
			return nil, call.Errorf(call.ErrInvalid, "the name of an argument is not text")
		}
		args = append(append(args, ':'), value...)
	}
	return append(args, '}'), nil
}

func (v *visit) approveEdit() error {
	digest, err := v.shown()
	if err != nil {
		return err
	}
	names, kinds, values := v.r.PostForm["name"], v.r.PostForm["kind"], v.r.PostForm["value"]
	if len(values) == 0 || len(values) > mostBoxes || len(names) != len(values) || len(kinds) != len(values) {
		return call.Errorf(call.ErrInvalid, "the form is incomplete, so nothing was done")
	}
	boxes := make([]box, len(values))
	for i := range boxes {
		boxes[i] = box{names[i], kinds[i], typed(values[i])}
	}
	args, err := argsOf(boxes)
	if err == nil {
		_, err = v.gate.Decide(v.ctx, v.subject, call.Decision{Approved: true, Digest: digest, Args: args, Comment: v.comment()})
	}
	if err != nil {
		return v.showEdit(boxes, err)
	}
	return v.redirect(v.callPath(v.subject))
}
