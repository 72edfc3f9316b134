// Package ruleset checks the rules of package policy, and judges calls by them.
package ruleset

import (
	"github.com/sayso/sayso/policy"

	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"cel.dev/cel-go/cel"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/paths"
	"github.com/sayso/sayso/internal/shell"
	"github.com/sayso/sayso/internal/suggest"
)

const defaultTimeout = policy.Timeout(24 * time.Hour)

// A Set is a checked Config, ready to judge calls. It never changes.
type Set struct {
	config   policy.Config
	text     []byte
	hash     string
	rules    []*rule
	fallback *rule
}

type rule struct {
	policy.Rule
	when     cel.Program
	commands []*shell.Pattern
	paths    []*paths.Glob
}

// New checks and compiles a Config. A mistake is an [*policy.Error].
func New(config policy.Config) (*Set, error) {
	if err := checkUnstorable("default", config.Default); err != nil {
		return nil, err
	}
	for i, r := range config.Rules {
		if err := checkUnstorable(fmt.Sprintf("rules[%d]", i), r); err != nil {
			return nil, err
		}
	}
	text, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(text)
	s := &Set{text: text, hash: hex.EncodeToString(sum[:16])}
	// A private copy, so that the caller cannot change the rules under their hash.
	if err := json.Unmarshal(text, &s.config); err != nil {
		return nil, err
	}
	if err := checkReviewers(config.Reviewers); err != nil {
		return nil, err
	}
	names := map[string]bool{"default": true}
	for i, r := range s.config.Rules {
		at := fmt.Sprintf("rules[%d]", i)
		r.Name = cmp.Or(r.Name, fmt.Sprintf("rule %d", i+1))
		if names[r.Name] {
			return nil, mistake(at+".name", fmt.Sprintf("the name %q is taken", r.Name))
		}
		names[r.Name] = true
		if err := checkSelection(at, s.config.Rules[i]); err != nil {
			return nil, err
		}
		compiled, err := compile(at, r)
		if err != nil {
			return nil, err
		}
		s.rules = append(s.rules, compiled)
	}
	d := s.config.Default
	if selects(d) || d.Name != "" || d.PathArgs != nil {
		return nil, mistake("default", "the default is for calls that no rule matches; it takes no name, tools, when, commands or paths")
	}
	d.Name, d.Action = "default", cmp.Or(d.Action, policy.Ask)
	if s.fallback, err = compile("default", d); err != nil {
		return nil, err
	}
	if len(config.Reviewers) > 0 {
		if err := s.SatisfiableBy(config.Reviewers); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Hash identifies the rules and reviewers.
func (s *Set) Hash() string { return s.hash }

// MarshalJSON returns the Config that the set was made from.
func (s *Set) MarshalJSON() ([]byte, error) { return s.text, nil }

// Reviewers returns the listed reviewers. Treat them as read-only.
func (s *Set) Reviewers() []policy.Reviewer { return s.config.Reviewers }

// Reviewer returns the listed reviewer of that name.
func (s *Set) Reviewer(name string) (policy.Reviewer, bool) {
	i := slices.IndexFunc(s.config.Reviewers, func(r policy.Reviewer) bool { return r.Name == name })
	if i < 0 {
		return policy.Reviewer{}, false
	}
	return s.config.Reviewers[i], true
}

// Naming returns the rules that can apply to a tool, and the default, with
// their names filled in.
func (s *Set) Naming(tool string) (rules []policy.Rule, fallback policy.Rule) {
	for _, r := range s.rules {
		if r.names(tool) {
			rules = append(rules, r.Rule)
		}
	}
	return rules, s.fallback.Rule
}

// NamesPathArgs reports whether a rule has path_args, and so needs a call's Links.
func (s *Set) NamesPathArgs() bool {
	return slices.ContainsFunc(s.rules, func(r *rule) bool { return len(r.PathArgs) > 0 })
}

func selects(r policy.Rule) bool {
	return len(r.Tools) > 0 || r.When != "" || len(r.Commands) > 0 || len(r.Paths) > 0
}

// checkUnstorable finds the mistakes that a trip through JSON would hide.
func checkUnstorable(at string, r policy.Rule) error {
	// An empty list would silently widen the rule.
	keys := []string{"tools", "commands", "paths", "reviewers"}
	for i, list := range [][]string{r.Tools, r.Commands, r.Paths, r.Reviewers} {
		if list != nil && len(list) == 0 {
			return mistake(at+"."+keys[i], "the list is empty; fill it or leave it out")
		}
	}
	if r.Timeout < 0 && r.Timeout != policy.Never {
		return mistake(at+".timeout", "the timeout cannot be negative")
	}
	return nil
}

func checkSelection(at string, r policy.Rule) error {
	asks := len(r.Reviewers)+len(r.EscalateTo)+len(r.Channels) > 0 ||
		r.Approvals != 0 || r.ExcludeRequester || r.Timeout != 0 || r.OnTimeout != ""
	switch {
	case !selects(r):
		return mistake(at, `the rule selects no calls; give it tools, when, commands or paths (tools: ["*"] is every tool)`)
	case r.Action == "":
		return mistake(at, "the rule has no action; use allow, ask or deny")
	case asks && (r.Action == policy.Allow || r.Action == policy.Deny):
		return mistake(at+".action", fmt.Sprintf("a rule with reviewers, approvals, a timeout or channels must ask, not %s", r.Action))
	case len(r.PathArgs) > 0 && len(r.Paths) == 0:
		return mistake(at+".path_args", "path_args needs paths")
	}
	return nil
}

func compile(at string, r policy.Rule) (*rule, error) {
	fail := func(key, format string, args ...any) (*rule, error) {
		return nil, mistake(at+"."+key, fmt.Sprintf(format, args...))
	}
	switch {
	case r.Action != policy.Allow && r.Action != policy.Ask && r.Action != policy.Deny:
		return fail("action", "unknown action %q; %s", r.Action, suggest.Hint(r.Action, policy.Allow, policy.Ask, policy.Deny))
	case !slices.Contains([]call.OnTimeout{"", call.Deny, call.Abort, call.Escalate}, r.OnTimeout):
		return fail("on_timeout", "unknown choice %q; %s", r.OnTimeout, suggest.Hint(r.OnTimeout, call.Deny, call.Escalate, call.Abort))
	case r.Approvals < 0:
		return fail("approvals", "approvals must be 1 or more")
	case r.OnTimeout == call.Escalate && len(r.EscalateTo) == 0:
		return fail("on_timeout", "escalate needs escalate_to")
	case r.OnTimeout != call.Escalate && len(r.EscalateTo) > 0:
		return fail("escalate_to", "escalate_to needs on_timeout: escalate")
	case r.OnTimeout != "" && r.Timeout == policy.Never:
		return fail("on_timeout", "on_timeout cannot happen with timeout: never")
	}
	c := &rule{Rule: r}
	for i, glob := range r.Tools {
		if _, err := path.Match(glob, ""); err != nil || strings.TrimSpace(glob) == "" {
			return fail(fmt.Sprintf("tools[%d]", i), "%q is not a tool name or pattern", glob)
		}
	}
	for i, text := range r.Commands {
		pattern, err := shell.Compile(text)
		if err != nil {
			return fail(fmt.Sprintf("commands[%d]", i), "%v", err)
		}
		c.commands = append(c.commands, pattern)
	}
	for i, text := range r.Paths {
		glob, err := paths.Compile(text)
		if err != nil {
			return fail(fmt.Sprintf("paths[%d]", i), "%v", err)
		}
		c.paths = append(c.paths, glob)
	}
	if r.When != "" {
		var err error
		if c.when, err = compileCondition(r.When); err != nil {
			return fail("when", "%v", err)
		}
	}
	return c, nil
}

func (r *rule) need() call.Need {
	n := call.Need{
		Rule: r.Name, Reviewers: r.Reviewers, Approvals: max(r.Approvals, 1), ExcludeRequester: r.ExcludeRequester,
		OnTimeout: r.OnTimeout, EscalateTo: r.EscalateTo, Channels: r.Channels,
	}
	if r.Timeout != policy.Never {
		n.TimeoutMS = max(time.Duration(cmp.Or(r.Timeout, defaultTimeout)).Milliseconds(), 1)
	}
	return n
}

func mistake(path, detail string) error { return &policy.Error{Path: path, Detail: detail} }
