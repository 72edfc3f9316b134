package shell

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// A word is what can be known of a shell word before it is expanded.
type word struct {
	// text has no quotes. It has ${NAME} for a variable and ${?} for a substitution.
	text string
	// shape is the literal pieces of the value, with any text between them.
	// It is nil when the value is text.
	shape   []string
	unknown bool // it depends on a variable, a substitution or input
	many    bool // it may become any number of words
}

var (
	anyWord  = word{text: "${?}", shape: []string{"", ""}, unknown: true}
	anyWords = word{text: "${?}", shape: []string{"", ""}, unknown: true, many: true}
)

// literal reports whether the word is its text, but for a leading ~.
func (w word) literal() bool { return !w.unknown && !w.many }

// couldBe reports whether expansion could give value.
func (w word) couldBe(value string) bool {
	if w.text == value || w.shape == nil {
		return w.text == value
	}
	rest, ok := strings.CutPrefix(value, w.shape[0])
	last := len(w.shape) - 1
	for i := 1; ok && i < last; i++ {
		_, rest, ok = strings.Cut(rest, w.shape[i])
	}
	return ok && strings.HasSuffix(rest, w.shape[last])
}

// program returns the name of the program that the word runs, without its
// folder, and folded as the file systems of macOS and Windows do.
func (w word) program() (name string, known bool) {
	name = w.text
	if w.shape != nil {
		if name = w.shape[len(w.shape)-1]; !strings.Contains(name, "/") {
			return "", false
		}
	}
	name = strings.TrimPrefix(path.Base(name), "=") // zsh looks =name up in PATH
	return strings.TrimSuffix(strings.ToLower(name), ".exe"), true
}

func texts(words []word) []string {
	out := make([]string, len(words))
	for i, w := range words {
		out[i] = w.text
	}
	return out
}

// fields records a word, reads the commands inside it and returns it with its
// braces expanded.
func (r *reader) fields(n *syntax.Word) []word {
	start := len(r.words)
	if braced := *n; !syntax.SplitBraces(&braced) {
		r.words = append(r.words, flatten(n.Parts, unquoted))
	} else {
		size := int(n.End().Offset()-n.Pos().Offset()) + wordCost
		for alt, err := range expand.BracesSeq(nil, &braced) {
			if err != nil || !r.spend(size) {
				r.opaque = true
				break
			}
			// The shell drops an empty alternative unless it is quoted.
			if slices.ContainsFunc(alt.Parts, func(part syntax.WordPart) bool {
				lit, ok := part.(*syntax.Lit)
				return !ok || lit.Value != ""
			}) {
				r.words = append(r.words, flatten(alt.Parts, unquoted))
			}
		}
	}
	out := slices.Clip(r.words[start:])
	r.within(n)
	return out
}

func (r *reader) within(n *syntax.Word) {
	for _, part := range n.Parts {
		syntax.Walk(part, r.visit)
	}
}

// quoting is the context that decides what a backslash or a * means.
type quoting int

const (
	unquoted quoting = iota
	inQuotes
	inHeredoc
	verbatim
)

// gap stands for any text in a shape under construction. Scripts hold no NUL.
const gap = "\x00"

type flattener struct {
	word
	textBuf, shapeBuf strings.Builder
	bracket           int  // one past the offset in shapeBuf of the first unquoted [
	splits            bool // an unknown part is cut into words
}

func flatten(parts []syntax.WordPart, mode quoting) word {
	var f flattener
	f.parts(parts, mode)
	f.text = f.textBuf.String()
	shape := f.shapeBuf.String()
	if end := strings.LastIndex(shape, "]"); f.bracket > 0 && end >= f.bracket {
		shape, f.many = shape[:f.bracket-1]+gap+shape[end+1:], true
	}
	if len(parts) > 0 && mode == unquoted && strings.HasPrefix(shape, "~") {
		if lit, ok := parts[0].(*syntax.Lit); ok && !strings.HasPrefix(lit.Value, `\`) {
			end := strings.IndexByte(shape+"/", '/')
			shape = "/" + gap + shape[end:]
		}
	}
	switch {
	case f.splits:
		f.shape, f.many = anyWords.shape, true
	case strings.Contains(shape, gap):
		f.shape = strings.Split(shape, gap)
	}
	return f.word
}

func (f *flattener) parts(parts []syntax.WordPart, mode quoting) {
	for _, part := range parts {
		switch p := part.(type) {
		case *syntax.Lit:
			f.lit(p.Value, mode)
		case *syntax.SglQuoted:
			value, err := expand.Literal(nil, &syntax.Word{Parts: []syntax.WordPart{p}})
			if err != nil {
				f.hole("?", true)
			}
			f.add(value, value)
		case *syntax.DblQuoted:
			f.parts(p.Parts, inQuotes)
		case *syntax.ParamExp:
			name := "?"
			if p.Param != nil {
				name = p.Param.Value
			}
			list := name == "@" || p.Index != nil || p.Excl || p.Exp != nil && p.Exp.Word != nil && p.Exp.Word.Lit() == ""
			f.hole(name, mode == unquoted || list)
		case *syntax.ExtGlob:
			f.add("*", gap)
			f.many = true
		case *syntax.CmdSubst:
			f.hole("?", mode == unquoted)
		default:
			f.hole("?", false)
		}
	}
}

func (f *flattener) lit(s string, mode quoting) {
	for i := 0; i < len(s); i++ {
		c := s[i : i+1]
		switch {
		case c == `\` && i+1 < len(s) && escapes(s[i+1], mode):
			i++
			c = s[i : i+1]
		case mode == unquoted && (c == "*" || c == "?"):
			f.add(c, gap)
			f.many = true
			continue
		case mode == unquoted && c == "[" && f.bracket == 0:
			f.bracket = f.shapeBuf.Len() + 1
		}
		f.add(c, c)
	}
}

// escapes reports whether a backslash before c is removed.
func escapes(c byte, mode quoting) bool {
	special := c == '$' || c == '`' || c == '\\'
	return mode == unquoted || mode == inQuotes && (special || c == '"') || mode == inHeredoc && special
}

func (f *flattener) add(text, shape string) {
	f.textBuf.WriteString(text)
	f.shapeBuf.WriteString(shape)
}

func (f *flattener) hole(name string, splits bool) {
	f.add("${"+name+"}", gap)
	f.unknown = true
	f.splits = f.splits || splits
}
