package attention

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/life"
	"github.com/sayso/sayso/internal/ruleset"
	"github.com/sayso/sayso/policy"
)

const mostExamples = 5

// A Change is the calls to one tool whose verdict moves in one way.
type Change struct {
	Tool string        `json:"tool"`
	From policy.Action `json:"from"`
	To   policy.Action `json:"to"`
	// Rule is what now decides.
	Rule string `json:"rule"`
	// Loosened also covers an ask that now takes fewer or other people.
	Loosened bool `json:"loosened"`
	Calls    int  `json:"calls"`
	// Overruled counts the calls that a person denied or edited, and that would now run unasked.
	Overruled int       `json:"overruled"`
	Examples  []Example `json:"examples"`
}

// An Example is one call of a Change, overruled ones first.
type Example struct {
	ID        string `json:"id"`
	Call      string `json:"call"`
	Overruled bool   `json:"overruled"`
}

// A Replayed is what other rules would have done to the calls on record.
type Replayed struct {
	Calls int `json:"calls"`
	// Pruned counts calls that could not be judged, since their arguments are gone.
	Pruned int `json:"pruned"`
	// Damaged counts calls that could not be read.
	Damaged   int `json:"damaged"`
	Overruled int `json:"overruled"`
	// Changes has loosened verdicts first.
	Changes []*Change `json:"changes"`
}

// Replay judges every call by its own rules and by new ones. What the gate adds
// to a verdict, such as a grant or the repeat guard, is the same for both.
func Replay(ctx context.Context, g *sayso.Gate, rules *ruleset.Set, f call.Filter, progress func(calls int)) (*Replayed, error) {
	replayed := &Replayed{Changes: []*Change{}}
	type key struct {
		tool, rule string
		from, to   call.State
		loosened   bool
	}
	changes := map[key]*Change{}
	for c, err := range all(ctx, g, f, &replayed.Damaged) {
		if err != nil {
			return nil, err
		}
		if c.Pruned {
			replayed.Pruned++
			continue
		}
		replayed.Calls++
		progress(replayed.Calls)
		own, err := gate.RulesOf(ctx, g, c)
		if err != nil {
			return nil, err
		}
		before, after := own.Judge(inputOf(c)), rules.Judge(inputOf(c))
		k := key{c.Tool, strings.Join(after.Rules, ", "), before.State, after.State, looser(before.Verdict, after.Verdict)}
		if !k.loosened && !looser(after.Verdict, before.Verdict) {
			continue
		}
		if changes[k] == nil {
			changes[k] = &Change{Tool: c.Tool, From: before.Action, To: after.Action, Rule: k.rule, Loosened: k.loosened}
			replayed.Changes = append(replayed.Changes, changes[k])
		}
		if changes[k].add(c, after.State == call.Approved && (deniedByPerson(c) || c.Edit != nil)) {
			replayed.Overruled++
		}
	}
	rank := func(c *Change) int {
		if !c.Loosened {
			return 0
		}
		return 1 + min(c.Overruled, 1)
	}
	slices.SortStableFunc(replayed.Changes, func(a, b *Change) int { return cmp.Or(rank(b)-rank(a), b.Calls-a.Calls) })
	return replayed, nil
}

func (ch *Change) add(c *call.Call, overruled bool) bool {
	at := len(ch.Examples)
	if ch.Calls++; overruled {
		at = ch.Overruled
		ch.Overruled++
	}
	if at < mostExamples {
		args, _ := c.Proposed()
		ch.Examples = slices.Insert(ch.Examples, at, Example{c.ID, display.Summary(&call.Call{Tool: c.Tool, Args: args}, 100), overruled})
		ch.Examples = ch.Examples[:min(len(ch.Examples), mostExamples)]
	}
	return overruled
}

// looser reports whether after can let a call through that before could not.
func looser(before, after life.Verdict) bool {
	order := []call.State{call.Denied, call.Pending, call.Approved}
	if before.State != after.State {
		return slices.Index(order, after.State) > slices.Index(order, before.State)
	}
	return slices.ContainsFunc(before.Needs, func(old call.Need) bool {
		return !slices.ContainsFunc(after.Needs, func(n call.Need) bool { return implies(n, old) })
	})
}

// implies reports whether whoever meets a also meets b.
func implies(a, b call.Need) bool {
	within := len(b.Reviewers) == 0 || len(a.Reviewers) > 0 && !slices.ContainsFunc(slices.Concat(a.Reviewers, a.EscalateTo), func(name string) bool {
		return !slices.Contains(b.Reviewers, name) && !slices.Contains(b.EscalateTo, name)
	})
	return within && a.Approvals >= b.Approvals && (a.ExcludeRequester || !b.ExcludeRequester)
}
