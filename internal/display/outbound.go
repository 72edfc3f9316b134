package display

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sort"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sayso/sayso/call"
)

// MinLimit is the smallest limit that [Outbound] keeps to.
const MinLimit = 2000

const cutMark = markOpen + "cut" + markClose

// Outbound returns the view for what leaves the machine: secrets are masked, and
// its strings together hold at most limit bytes, the longest giving way first.
// previous is the denied attempt to compare with, or nil.
func Outbound(c, previous *call.Call, limit int) View {
	c, hid := MaskCall(c)
	v := Of(c)
	if previous != nil {
		before, _ := MaskJSON(previous.Args)
		v.SinceDenied = Changes(before, c.Args)
	}
	v.Masked = hid
	v.cut(max(limit, MinLimit))
	return v
}

func (v *View) cut(limit int) {
	texts := []*string{
		&v.ID, &v.Tool, &v.Status, &v.Who, &v.Scope, &v.Context, &v.Reason, &v.Due, &v.EditedBy, &v.Output.Name, &v.Output.Text,
	}
	for _, list := range []*[]string{&v.Paths, &v.Needs, &v.Votes} {
		if len(*list) > 10 {
			*list, v.Cut = append((*list)[:9], cutMark), true
		}
		for i := range *list {
			texts = append(texts, &(*list)[i])
		}
	}
	for _, list := range []*[]Field{&v.Fields, &v.Edited, &v.SinceDenied} {
		if len(*list) > 20 {
			more := fmt.Sprintf("%s%d more%s", markOpen, len(*list)-19, markClose)
			*list, v.Cut = append((*list)[:19], Field{more, KindScalar, cutMark}), true
		}
		for i := range *list {
			texts = append(texts, &(*list)[i].Name, &(*list)[i].Text)
		}
	}
	// The most that any one string may keep. MinLimit leaves each room for cutMark.
	most := sort.Search(limit, func(n int) bool {
		total := len(v.Digest)
		for _, t := range texts {
			total += min(len(*t), n+1)
		}
		return total > limit
	})
	for _, t := range texts {
		if len(*t) > most {
			*t, v.Cut = (*t)[:whole(*t, max(most-len(cutMark), 0))]+cutMark, true
		}
	}
}

// MaskCall returns a copy of the call with secrets masked wherever users, models
// and tools can put them, and whether there were any. The copy is raw, not safe text.
func MaskCall(c *call.Call) (*call.Call, bool) {
	m, found := *c, false
	m.Ledger = call.Ledger{}
	m.Paths, m.Votes = slices.Clone(c.Paths), slices.Clone(c.Votes)
	values := []*json.RawMessage{&m.Args, &m.Output}
	if c.Edit != nil {
		m.Edit = new(*c.Edit)
		values = append(values, &m.Edit.Args)
	}
	for _, value := range values {
		var hid bool
		*value, hid = MaskJSON(*value)
		found = found || hid
	}
	texts := []*string{&m.Tool, &m.Scope, &m.Conversation, &m.Agent, &m.Requester, &m.Reason, &m.Key, &m.Context, &m.Comment}
	for i := range m.Paths {
		texts = append(texts, &m.Paths[i])
	}
	for i := range m.Votes {
		texts = append(texts, &m.Votes[i].Comment)
	}
	// The message quotes edited arguments, which only MaskJSON reads rightly.
	parts := []string{c.Message}
	if c.Edit != nil && len(c.Args) > 0 {
		parts = strings.Split(c.Message, string(c.Args))
	}
	for i := range parts {
		texts = append(texts, &parts[i])
	}
	for _, text := range texts {
		var hid bool
		*text, hid = Mask(*text)
		found = found || hid
	}
	m.Message = strings.Join(parts, string(m.Args))
	return &m, found
}

// MaskJSON is [Mask] for a JSON value. It also masks all that lies under a key
// named like a secret, and leaves the rest, numbers included, as it is.
func MaskJSON(value json.RawMessage) (json.RawMessage, bool) {
	if len(value) == 0 {
		return value, false
	}
	var out []byte
	var done int
	var key, previous string // previous is the string value just before, in this object or array
	dec := jsontext.NewDecoder(bytes.NewBuffer(value), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	replace := func(raw []byte, with string) {
		end := int(dec.InputOffset())
		out, done = append(append(out, value[done:end-len(raw)]...), quote(with)...), end
	}
	for renamed := 0; ; {
		in, n := dec.StackIndex(dec.StackDepth())
		isKey, kind := in == '{' && n%2 == 0, dec.PeekKind()
		secret := !isKey && in == '{' && (secretName(key) || strings.EqualFold(key, "value") && secretName(previous))
		var raw []byte
		var err error
		if kind == '"' || secret {
			raw, err = dec.ReadValue()
		} else {
			_, err = dec.ReadToken()
		}
		if err == io.EOF && done == 0 { //nolint:errorlint // the decoder returns it bare
			return value, false
		} else if err == io.EOF { //nolint:errorlint // as above
			return append(out, value[done:]...), true
		} else if err != nil {
			return quote(masked), true
		}
		text := call.Text(raw)
		clean, hid := Mask(text)
		switch {
		case secret && !slices.Contains([]string{"true", "false", "null", `""`, "{}", "[]"}, string(raw)),
			in == '[' && kind == '"' && !hid && flagTakesSecret(previous, text):
			replace(raw, masked)
		case hid && isKey:
			renamed++
			replace(raw, fmt.Sprintf("%s #%d", clean, renamed))
		case hid:
			replace(raw, clean)
		}
		if isKey {
			key = text
		} else {
			previous = text
		}
	}
}

// flagTakesSecret covers a command given as a list of words.
func flagTakesSecret(flag, value string) bool {
	if !strings.HasPrefix(flag, "-") || strings.Contains(flag, "=") {
		return false
	}
	_, hid := Mask(flag + " " + value)
	return hid
}
