// Package shell matches shell commands against patterns without running them.
package shell

import (
	"errors"
	"slices"
	"strings"
)

// A Script is a parsed command line. So far only bare words are understood;
// anything else is treated like a command that does not parse.
type Script struct {
	words  []string
	opaque bool
}

// Parse reads a command line.
func Parse(command string) *Script {
	return &Script{strings.Fields(command), strings.ContainsAny(command, ";&|<>()$`\\\"'{}*?[=\n")}
}

// FromArgv reads a command that is already split into words.
func FromArgv(argv []string) *Script { return Parse(Quote(argv)) }

// Quote returns a command line that parses back to argv.
func Quote(argv []string) string {
	out := slices.Clone(argv)
	for i, a := range out {
		if a == "" || strings.ContainsAny(a, ";&|<>()$`\\\"'{}*?[=\n\t #~") {
			out[i] = "'" + strings.ReplaceAll(a, "'", `'\''`) + "'"
		}
	}
	return strings.Join(out, " ")
}

// A Pattern is the words of one command; a final * is any further words.
type Pattern struct {
	words []string
	rest  bool
}

// Compile reads a pattern.
func Compile(pattern string) (*Pattern, error) {
	w := strings.Fields(pattern)
	if len(w) == 0 {
		return nil, errors.New("the pattern is empty")
	}
	if w[len(w)-1] == "*" {
		return &Pattern{w[:len(w)-1], true}, nil
	}
	return &Pattern{w, false}, nil
}

func (p *Pattern) fits(w []string) bool {
	if p.rest && len(w) > len(p.words) {
		w = w[:len(p.words)]
	}
	return slices.Equal(w, p.words)
}

// AllowedBy reports whether every command matches one of the patterns.
func (s *Script) AllowedBy(patterns []*Pattern) bool {
	return !s.opaque && len(s.words) > 0 && slices.ContainsFunc(patterns, s.Matches)
}

// Matches reports whether any command could match p.
func (s *Script) Matches(p *Pattern) bool { return s.opaque || p.fits(s.words) }

// Words returns the script's literal words.
func (s *Script) Words() []string { return s.words }

// Suggest returns a pattern to offer as a grant, or "". None is offered yet.
func (s *Script) Suggest() string { return "" }

// Grantable reports whether a grant may use the pattern. None may yet.
func (p *Pattern) Grantable() bool { return false }
