package ruleset

import (
	"github.com/sayso/sayso/policy"

	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/exact"
	"github.com/sayso/sayso/internal/life"
	"github.com/sayso/sayso/internal/paths"
	"github.com/sayso/sayso/internal/shell"
)

// An Input is a call as the rules see it.
type Input struct {
	Tool             string
	Args             json.RawMessage
	Agent, Requester string
	Scope            string
	// Paths, Links and Reach are as in [call.Request], and Question as in [call.Ledger].
	Paths    []string
	Links    map[string]string
	Reach    *call.Reach
	Question bool
	// Decoded, if set, is Args decoded with json.Number, and spares doing it again.
	Decoded map[string]any
}

// A Match is a rule that applies to a call.
type Match struct {
	Rule   string        `json:"rule"`
	Action policy.Action `json:"action"`
	Why    string        `json:"why"`
}

// A Judgement is what the rules say about a call.
type Judgement struct {
	life.Verdict
	// Action is the one that won.
	Action policy.Action
	// Matches lists every rule that applies, also those that lose.
	Matches []Match
	// Specific is set when a commands or paths pattern allows the call.
	Specific bool
	// Mentions is set when a command or search may reach a path of a deny or ask rule.
	Mentions bool
}

// Judge applies the rules to a call.
func (s *Set) Judge(in Input) Judgement {
	c := &candidate{Input: in}
	var j Judgement
	var matched, allowingCommands []*rule
	var notes []string
	named := false
	for _, r := range s.rules {
		if !r.names(in.Tool) {
			continue
		}
		named = true
		why, ok := r.match(c, r.matchPaths)
		switch {
		case !ok && why != "":
			notes = append(notes, quoteRule(r.Name)+" does not apply: "+why)
		case !ok:
		case r.Action == policy.Allow && len(r.commands) > 0:
			allowingCommands = append(allowingCommands, r)
		default:
			matched, j.Matches = append(matched, r), append(j.Matches, Match{r.Name, r.Action, why})
		}
	}
	for _, r := range c.allowedBy(allowingCommands) {
		matched, j.Matches = append(matched, r), append(j.Matches, Match{r.Name, policy.Allow, "its commands are allowed"})
	}

	action := policy.Allow
	for _, stricter := range []policy.Action{policy.Ask, policy.Deny} {
		if slices.ContainsFunc(matched, func(r *rule) bool { return r.Action == stricter }) {
			action = stricter
		}
	}
	var reasons []string
	for i, r := range matched {
		if r.Action != action {
			continue
		}
		j.Rules = append(j.Rules, r.Name)
		reasons = append(reasons, fmt.Sprintf("%s %s: %s", quoteRule(r.Name), verbs[action], j.Matches[i].Why))
		if action == policy.Ask {
			j.Needs = append(j.Needs, r.need())
		}
		j.Specific = j.Specific || action == policy.Allow && len(r.commands)+len(r.paths) > 0
	}
	if len(matched) == 0 {
		action, j.Rules, reasons = s.fallback.Action, []string{s.fallback.Name}, []string{"no rule names this tool"}
		if named {
			reasons[0] = "no rule matches this call"
		}
		reasons[0] += ", and the default " + verbs[action]
		if action == policy.Ask {
			j.Needs = []call.Need{s.fallback.need()}
		}
	}
	if action != policy.Allow {
		reasons = append(reasons, notes...)
	}
	j.Action, j.State, j.Reason = action, states[action], strings.Join(reasons, "; ")
	if action != policy.Ask {
		j.Cause = call.ByRule
	}
	if in.Question && (action == policy.Allow || len(matched) == 0) {
		j.Verdict, j.Specific = s.Hold(life.Verdict{State: call.Approved}, "the agent asks for approval"), false
		j.Action = policy.Ask
	}
	if j.Action != policy.Deny {
		if why := s.mentioned(c, matched); why != "" {
			j.Verdict, j.Action, j.Specific, j.Mentions = s.Hold(j.Verdict, why), policy.Ask, false, true
		}
	}
	return j
}

// mentioned returns why a command or search must ask: a further deny or ask rule
// would match if what it may reach were its paths. That is a guess, so it never denies.
func (s *Set) mentioned(c *candidate, matched []*rule) string {
	for _, r := range s.rules {
		if r.Action == policy.Allow || len(r.paths) == 0 || !r.names(c.Tool) || slices.Contains(matched, r) || c.script() == nil && c.Reach == nil {
			continue
		}
		if why, ok := r.match(c, r.matchMentions); ok {
			return fmt.Sprintf("it may touch a path of %s: %s", quoteRule(r.Name), strings.TrimSuffix(why, ", and "+r.When))
		}
	}
	return ""
}

// Hold makes a verdict ask, for a reason of the gate's own, unless it denies.
// An allowed call then waits for whomever the default names.
func (s *Set) Hold(v life.Verdict, reason string) life.Verdict {
	switch v.State {
	case call.Approved:
		return life.Verdict{State: call.Pending, Reason: reason, Rules: []string{s.fallback.Name}, Needs: []call.Need{s.fallback.need()}}
	case call.Pending:
		v.Reason = reason + "; " + v.Reason
	default:
	}
	return v
}

// Unplaced returns why a call cannot be judged without knowing the folder that
// its relative paths start in, or "" if no rule looks at one.
func (s *Set) Unplaced(tool string, args map[string]any) string {
	for _, r := range s.rules {
		if len(r.paths) == 0 || !r.names(tool) {
			continue
		}
		for _, name := range paths.Named(args, r.PathArgs) {
			if paths.Relative(name) {
				return fmt.Sprintf("%s looks at paths, and only the tool knows which folder %.200q is in", quoteRule(r.Name), name)
			}
		}
	}
	return ""
}

var (
	verbs  = map[policy.Action]string{policy.Allow: "allows", policy.Ask: "asks", policy.Deny: "denies"}
	states = map[policy.Action]call.State{policy.Allow: call.Approved, policy.Ask: call.Pending, policy.Deny: call.Denied}
)

func quoteRule(name string) string {
	if number, ok := strings.CutPrefix(name, "rule "); ok && strings.Trim(number, "0123456789") == "" {
		return name
	}
	return "rule " + strconv.Quote(name)
}

func (r *rule) names(tool string) bool {
	// A slash is no boundary in a tool's name, as it is to path.Match.
	flat := func(s string) string { return strings.ReplaceAll(s, "/", "\x00") }
	return len(r.Tools) == 0 || slices.ContainsFunc(r.Tools, func(glob string) bool {
		ok, _ := path.Match(flat(glob), flat(tool)) // compile checked the pattern
		return ok || glob == tool
	})
}

// match checks all but the commands of an allow rule, which are judged together
// with other rules'. Beside false, why is set only if the condition failed to evaluate.
func (r *rule) match(c *candidate, matchPaths func(*candidate) (string, bool)) (why string, ok bool) {
	var parts []string
	if len(r.commands) > 0 && r.Action != policy.Allow {
		i := slices.IndexFunc(r.commands, func(p *shell.Pattern) bool { return c.script() != nil && c.script().Matches(p) })
		if i < 0 {
			return "", false
		}
		parts = append(parts, "the command may run "+strconv.Quote(r.Commands[i]))
	}
	if len(r.paths) > 0 {
		why, ok := matchPaths(c)
		if !ok {
			return "", false
		}
		parts = append(parts, why)
	}
	if r.when != nil {
		holds, err := evalCondition(r.when, c.vars())
		switch {
		case err != nil:
			parts = append(parts, fmt.Sprintf("its condition (%s) cannot be evaluated: %.200v", r.When, err))
			if r.Action == policy.Allow {
				return parts[len(parts)-1], false
			}
		case !holds:
			return "", false
		default:
			parts = append(parts, r.When)
		}
	}
	return cmp.Or(strings.Join(parts, ", and "), "it names this tool"), true
}

func (r *rule) matchPaths(c *candidate) (why string, ok bool) {
	resolved, written := c.files(r.PathArgs)
	folder := cmp.Or(c.Links["."], c.Scope)
	if r.Action == policy.Allow {
		outside := func(file string) bool {
			return !slices.ContainsFunc(r.paths, func(g *paths.Glob) bool { return g.Covers(folder, file) })
		}
		// The paths that a command touches cannot be told from its arguments.
		isShell := len(r.commands) == 0 && c.script() != nil
		return "its paths are allowed", !isShell && len(resolved) > 0 && !slices.ContainsFunc(resolved, outside)
	}
	for _, file := range slices.Concat(resolved, written) {
		if i := slices.IndexFunc(r.paths, func(g *paths.Glob) bool { return g.Touches(folder, file) }); i >= 0 {
			return fmt.Sprintf("%.300q is under %q", file, r.Paths[i]), true
		}
	}
	return "", false
}

func (r *rule) matchMentions(c *candidate) (why string, ok bool) {
	if c.mentions == nil {
		c.mentions = paths.Mentions(cmp.Or(c.Links["."], c.Scope), c.script(), c.Reach, c.Links)
	}
	for at := range c.mentions {
		m := &c.mentions[at]
		switch i := slices.IndexFunc(r.paths, func(g *paths.Glob) bool { return g.MayReach(m) }); {
		case i < 0:
		case m.Unlisted:
			return fmt.Sprintf("the files in %.300q were not all listed, and one may meet %q", m.Path, r.Paths[i]), true
		default:
			return fmt.Sprintf("%.300q meets %q", m.Path, r.Paths[i]), true
		}
	}
	return "", false
}

// A candidate parses each part of a call once, and only if a rule looks at it.
type candidate struct {
	Input
	variables map[string]any
	command   *shell.Script
	parsed    bool
	mentions  []paths.Mention
	found     map[string][2][]string // by path_args
}

func (c *candidate) args() map[string]any {
	if c.Decoded == nil && (exact.Decode(c.Args, &c.Decoded) != nil || c.Decoded == nil) {
		c.Decoded = map[string]any{} // conditions then fail safe
	}
	return c.Decoded
}

func (c *candidate) vars() map[string]any {
	if c.variables == nil {
		c.variables = map[string]any{"tool": c.Tool, "args": unrounded{}.NativeToValue(c.args()), "agent": c.Agent, "requester": c.Requester, "scope": c.Scope}
	}
	return c.variables
}

func (c *candidate) script() *shell.Script {
	if !c.parsed {
		c.command, c.parsed = shell.OfCall(c.Tool, c.args()), true
	}
	return c.command
}

// allowedBy returns the rules that together allow every command of the call.
func (c *candidate) allowedBy(rules []*rule) []*rule {
	if len(rules) == 0 || c.script() == nil {
		return nil
	}
	var all []*shell.Pattern
	for _, r := range rules {
		all = append(all, r.commands...)
	}
	if !c.script().AllowedBy(all) {
		return nil
	}
	return slices.DeleteFunc(rules, func(r *rule) bool { return !slices.ContainsFunc(r.commands, c.script().Matches) })
}

// files returns the call's paths as the caller resolved them, and as written.
func (c *candidate) files(extra []string) (resolved, written []string) {
	key := strings.Join(extra, "\x00")
	if found, ok := c.found[key]; ok {
		return found[0], found[1]
	}
	usual := map[string]bool{}
	if len(c.Paths) > 0 {
		resolved = slices.Clone(c.Paths)
		for _, name := range paths.Named(c.args(), nil) {
			usual[name] = true
		}
	}
	for _, name := range paths.Named(c.args(), extra) {
		lexical := paths.Lexical(c.Scope, name)
		written = append(written, lexical)
		if !usual[name] {
			resolved = append(resolved, cmp.Or(c.Links[name], paths.Lexical(cmp.Or(c.Links["."], c.Scope), name)))
		}
	}
	if c.found == nil {
		c.found = map[string][2][]string{}
	}
	c.found[key] = [2][]string{resolved, written}
	return resolved, written
}
