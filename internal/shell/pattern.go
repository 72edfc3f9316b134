package shell

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A Pattern is the words of one simple command. A final * stands for any
// further words, or none.
type Pattern struct {
	words []string
	rest  bool

	// For Matches, the words are sorted by kind.
	name     string
	options  []string
	operands []string
}

// Compile reads a pattern, which is quoted like a shell command.
func Compile(pattern string) (*Pattern, error) {
	p, err := compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("command pattern %q %w", pattern, err)
	}
	return p, nil
}

func compile(pattern string) (*Pattern, error) {
	file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(pattern), "")
	if err != nil {
		return nil, fmt.Errorf("does not parse: %w", err)
	}
	if len(file.Stmts) == 0 {
		return nil, errors.New("is empty")
	}
	st := file.Stmts[0]
	call, simple := st.Cmd.(*syntax.CallExpr)
	switch cmd := st.Cmd.(type) {
	case *syntax.DeclClause:
		if rest, ok := strings.CutPrefix(strings.TrimSpace(pattern), cmd.Variant.Value); ok {
			return compile(`\` + cmd.Variant.Value + rest) // read it as plain words
		}
	case *syntax.TimeClause:
		return nil, errors.New("starts with time, which is looked through; name the command after it")
	}
	switch {
	case len(st.Redirs) > 0:
		return nil, errors.New("has a redirect; a pattern is only a command's words")
	case !simple || len(file.Stmts) > 1 || st.Negated || st.Background:
		return nil, errors.New("is not one simple command; give each command its own pattern")
	case len(call.Assigns) > 0:
		return nil, errors.New("starts with an assignment; a pattern is only a command's words")
	case len(st.Comments)+len(file.Last) > 0:
		return nil, errors.New("has a comment; quote the # to mean the character")
	}

	p := &Pattern{}
	args := call.Args
	if args[len(args)-1].Lit() == "*" {
		p.rest, args = true, args[:len(args)-1]
	}
	for i, arg := range args {
		w := flatten(arg.Parts, unquoted)
		switch {
		case w.unknown:
			return nil, errors.New("has a variable or substitution, whose value cannot be known")
		case w.many:
			return nil, fmt.Errorf("has a wildcard in %q; only a final * on its own is one, as in \"git log *\"", w.text)
		case syntax.SplitBraces(arg):
			return nil, errors.New("has braces; give each alternative its own pattern")
		case i == 0:
			var known bool
			if p.name, known = w.program(); !known || w.text == "" {
				return nil, errors.New("names no program")
			}
		case isOption(w):
			p.options = append(p.options, splitOption(p.name, w.text)...)
		default:
			p.operands = append(p.operands, w.text)
		}
		p.words = append(p.words, w.text)
	}
	return p, nil
}

// AllowedBy reports whether the script runs something, and only commands that
// match one of the patterns word for word. A command that another launches
// needs a pattern too, unless the launcher's pattern spells it out. So
// must the pattern spell out a well-known option that launches one.
func (s *Script) AllowedBy(patterns []*Pattern) bool {
	if s.opaque || s.barred || len(s.top) == 0 {
		return false
	}
	for _, c := range s.top {
		if !c.allowedBy(patterns, 0) {
			return false
		}
	}
	return true
}

// allowedBy takes the number of leading words that an outer pattern has spelled out.
func (c *command) allowedBy(patterns []*Pattern, spelled int) bool {
	allowed := spelled > 0
	for _, p := range patterns {
		if p.fits(c.words) {
			allowed, spelled = true, max(spelled, len(p.words))
		}
	}
	if !allowed || spelled > 0 && c.launchesFrom(spelled) { // a bare * covers everything
		return false
	}
	for _, in := range c.inner {
		left := spelled - in.at
		if in.text && left > 0 {
			left = math.MaxInt
		}
		if in.guessed && left <= 0 || !in.allowedBy(patterns, left) {
			return false
		}
	}
	return true
}

func (p *Pattern) fits(words []word) bool {
	if p.rest && len(words) > len(p.words) {
		words = words[:len(p.words)]
	}
	return slices.EqualFunc(words, p.words, func(w word, text string) bool { return w.literal() && w.text == text })
}

// Suggest returns a pattern to offer as a grant for the script, such as
// "go test *", or "" unless it is one plain command that a grant may cover.
func (s *Script) Suggest() string {
	if len(s.all) != 1 {
		return ""
	}
	c := s.all[0]
	n := 1
	if suites[c.name] || builders[c.name] {
		n = 2
		if len(c.words) > 2 && (c.words[1].text == "run" || c.words[1].text == "compose" || nestedSuites[c.name]) {
			n = 3
		}
	}
	if len(c.words) < n || slices.ContainsFunc(c.words[:n], isOption) {
		return ""
	}
	text := Quote(texts(c.words[:n])) + " *"
	if p, err := Compile(text); err != nil || !p.Grantable() || !s.AllowedBy([]*Pattern{p}) {
		return ""
	}
	return text
}

// Grantable reports whether a grant may use the pattern. It may not if the
// pattern is a bare *, names a shell, an interpreter or a launcher, or leaves
// open the subcommand of a program such as git.
func (p *Pattern) Grantable() bool {
	if len(p.words) == 0 {
		return false
	}
	name := p.name
	if stem := strings.TrimRight(name, "0123456789.-"); stem != "" {
		name = stem // python3.13
	}
	_, wraps := wrappers[name]
	subcommands, runs := runners[name]
	switch {
	case wraps, shells[name], unreadable[name], interpreters[name], assigners[name],
		name == "source", name == ".", name == "find", name == "trap", runs && subcommands == nil:
		return false
	case runs && slices.ContainsFunc(p.operands, func(w string) bool { return subcommands[w] }):
		return false
	case (suites[name] || runs) && p.rest && (len(p.words) == 1 || len(p.operands) == 0 || p.words[1] != p.operands[0]):
		return false
	}
	return name != "go" || len(p.operands) == 0 || p.operands[0] != "run"
}
