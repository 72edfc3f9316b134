package attention

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/locate"
	"github.com/sayso/sayso/internal/shell"
	"github.com/sayso/sayso/policy"
)

// Words are all that is known of what a tool does, so they only ever hold a
// proposal back, or let hasty approvals count for one that reads.
var (
	readingWords = strings.Fields(`get list read search lookup look find show describe view check status stat
		count inspect grep glob ls cat head tail pwd wc diff log`)
	riskyWords = strings.Fields(`delete del remove rm rmdir drop destroy purge erase wipe truncate kill terminate reset revoke
		pay payment refund transfer charge buy sell wire send email mail post publish push deploy release merge
		write edit update set put patch insert alter create add move mv rename install grant chmod chown cancel
		exec execute run eval sql query shell bash fetch curl wget`)
	// verbArguments name arguments that choose what a tool does.
	verbArguments = []string{"action", "method", "op", "operation", "verb", "mode"}
	word          = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`)
)

func mentions(text string, words []string) bool {
	return slices.ContainsFunc(word.FindAllString(text, -1), func(w string) bool { return slices.Contains(words, strings.ToLower(w)) })
}

// A kind is the calls that one narrow rule could allow.
type kind struct {
	kindKey
	approved, hasty int
	// vetoed is set by any call that a person refused or that looks risky.
	vetoed bool
	// folder holds every path of the calls, if they have any.
	folder string
	// without names the verb arguments that other calls to its tool have.
	without []string
}

type kindKey struct{ tool, command, verbArgument, verb string }

type kinds map[kindKey]*kind

// classify returns a call's kind, unless no pattern fits its command, and
// whether it looks risky.
func classify(c *call.Call) (key kindKey, risky, ok bool) {
	proposed, _ := c.Proposed()
	args, key := locate.Decode(proposed), kindKey{tool: c.Tool}
	if script := shell.OfCall(c.Tool, args); script != nil {
		key.command = script.Suggest()
		risky = slices.ContainsFunc(script.Words(), func(w string) bool { return mentions(w, riskyWords) && !strings.ContainsAny(w, "/.") })
		return key, risky, key.command != ""
	}
	for _, name := range verbArguments {
		if verb, ok := args[name].(string); ok && len(verb) < 40 {
			key.verbArgument, key.verb = name, verb
			break
		}
	}
	risky = mentions(c.Tool+" "+key.verb, riskyWords) || c.Ledger.Question
	for name, value := range args {
		text, _ := value.(string)
		first, rest, _ := strings.Cut(strings.TrimSpace(text[:min(len(text), 80)]), " ")
		risky = risky || rest != "" && mentions(first, riskyWords) // such as a SQL statement
		risky = risky || value == true && mentions(name, riskyWords)
	}
	return key, risky, true
}

// holds reports whether a call that the kind's rule lets through is what the rule is meant for.
func (k *kind) holds(c *call.Call) bool {
	key, risky, ok := classify(c)
	return !risky && !deliberate(c) && (k.command != "" || ok && key == k.kindKey)
}

// deliberate reports whether a call needed more than anyone's yes, by a rule or the default.
func deliberate(c *call.Call) bool {
	return slices.ContainsFunc(c.Needs, func(n call.Need) bool { return len(n.Reviewers) > 0 || n.Approvals > 1 || n.ExcludeRequester })
}

// add counts a call that asked toward its kind, which it returns, or nil.
func (ks kinds) add(c *call.Call) *kind {
	if len(c.Needs) == 0 || c.Pruned {
		return nil
	}
	key, risky, ok := classify(c)
	if !ok {
		return nil
	}
	if ks[key] == nil {
		ks[key] = &kind{kindKey: key}
	}
	k := ks[key]
	k.vetoed = k.vetoed || risky || c.Edit != nil || deniedByPerson(c)
	if approvedByPeople(c) {
		k.approved++
		k.cover(c.Paths)
	}
	return k
}

func (k *kind) cover(paths []string) {
	for _, p := range paths {
		if k.folder == "" {
			k.folder = path.Dir(p)
		}
		for !strings.HasPrefix(p, k.folder+"/") && path.Dir(k.folder) != k.folder {
			k.folder = path.Dir(k.folder)
		}
	}
}

func (k *kind) worthARule() bool {
	reads := mentions(k.tool+" "+k.verb, readingWords)
	if k.command != "" {
		reads = mentions(k.command, readingWords)
	}
	// Fewer than three levels would be all of a disk or of someone's home.
	narrow := k.folder == "" || strings.Count(k.folder, "/") >= 3 && !strings.ContainsAny(k.folder, `*?[]{}\`)
	// What a model wrote must not widen, or hide anything in, a rule that someone will paste.
	text := k.tool + k.verb + k.command + k.folder
	plain := !strings.ContainsAny(k.tool, `*?[\ ,|(){}`) && display.Line(text) == text
	return k.approved >= fewest && !k.vetoed && narrow && plain && (reads || 2*k.hasty < k.approved)
}

// condition is the CEL that picks the kind's calls out from its tool's, or "".
func (k *kind) condition() string {
	if k.verbArgument == "" {
		var parts []string
		for _, name := range verbArguments {
			if slices.Contains(k.without, name) {
				parts = append(parts, "!has(args."+name+")")
			}
		}
		return strings.Join(parts, " && ")
	}
	return "has(args." + k.verbArgument + ") && args." + k.verbArgument + " == " + strconv.Quote(k.verb)
}

func (k *kind) rule() policy.Rule {
	r := policy.Rule{Name: strings.TrimSpace("routine " + k.tool + " " + k.verb + k.command), Tools: []string{k.tool}, When: k.condition(), Action: policy.Allow}
	if k.command != "" {
		r.Commands = []string{k.command}
	} else if k.folder != "" {
		r.Paths = []string{k.folder + "/**"}
	}
	return r
}
