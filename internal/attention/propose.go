package attention

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goccy/go-yaml"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/ruleset"
	"github.com/sayso/sayso/policy"
)

const mostProposals = 10

// A Proposal is a rule that would spare people some asking.
type Proposal struct {
	Rule policy.Rule `json:"rule"`
	// Replaces holds new forms of asking rules, which would otherwise beat it.
	Replaces []policy.Rule `json:"replaces,omitempty"`
	// YAML is all of that, to go under rules.
	YAML string `json:"yaml"`
	// Approved and Unanswered count the reported calls that would not have asked.
	// No call on record that a person denied would have been allowed.
	Approved   int `json:"approved"`
	Unanswered int `json:"unanswered"`
}

func (ks kinds) propose(ctx context.Context, gate Lister, rules *ruleset.Set, since time.Time) ([]Proposal, error) {
	for _, k := range ks {
		if plain := ks[kindKey{tool: k.tool}]; plain != nil && k.verbArgument != "" {
			plain.without = append(plain.without, k.verbArgument)
		}
	}
	candidates := slices.DeleteFunc(slices.Collect(maps.Values(ks)), func(k *kind) bool { return !k.worthARule() })
	slices.SortFunc(candidates, func(a, b *kind) int { return cmp.Or(b.approved-a.approved, cmp.Compare(a.rule().Name, b.rule().Name)) })
	proposals := []Proposal{}
	for _, k := range candidates[:min(len(candidates), mostProposals)] {
		p, changed := k.draft(rules)
		if changed == nil {
			continue
		}
		safe, err := p.try(ctx, gate, k, rules, changed, since)
		if err != nil {
			return nil, err
		}
		if safe && p.Approved >= fewest {
			proposals = append(proposals, p)
		}
	}
	return proposals, nil
}

// draft returns the proposal and the rules with it applied, or nil for those.
func (k *kind) draft(rules *ruleset.Set) (Proposal, *ruleset.Set) {
	p := Proposal{Rule: k.rule()}
	var config policy.Config
	if text, err := rules.MarshalJSON(); err != nil || json.Unmarshal(text, &config) != nil {
		return p, nil
	}
	naming, _ := rules.Naming(k.tool)
	for i, r := range config.Rules {
		name := cmp.Or(r.Name, fmt.Sprint("rule ", i+1))
		// A rule with conditions or particular reviewers was thought about; it stays.
		plain := r.When == "" && len(r.Commands)+len(r.Paths)+len(r.Reviewers) == 0 && r.Approvals <= 1 && !r.ExcludeRequester
		if r.Action != policy.Ask || !plain || k.command != "" || k.folder != "" ||
			!slices.ContainsFunc(naming, func(n policy.Rule) bool { return n.Name == name }) {
			continue
		}
		r.Name, r.When = name, "tool != "+strconv.Quote(k.tool)
		if k.condition() != "" {
			r.When += " || !(" + k.condition() + ")"
		}
		config.Rules[i], p.Replaces = r, append(p.Replaces, r)
	}
	config.Rules = append(config.Rules, p.Rule)
	changed, err := ruleset.New(config)
	if err != nil {
		return p, nil
	}
	p.YAML = ruleYAML(p.Rule)
	for _, r := range p.Replaces {
		p.YAML += "# Asking beats allowing, so this goes in place of " + display.Line(strconv.Quote(r.Name)) + ":\n" + ruleYAML(r)
	}
	return p, changed
}

func ruleYAML(r policy.Rule) string {
	text, _ := json.Marshal([]policy.Rule{r}) // a Set has done the same
	converted, _ := yaml.JSONToYAML(text)
	return strings.TrimRight(string(converted), "\n") + "\n"
}

// try counts what the changed rules would have done in the period, and reports
// whether they hold every refusal on record, however old.
func (p *Proposal) try(ctx context.Context, gate Lister, k *kind, rules, changed *ruleset.Set, since time.Time) (safe bool, err error) {
	damaged := 0
	for _, filter := range []call.Filter{{Tool: k.tool, State: call.Denied}, {Tool: k.tool, Since: since}} {
		for c, err := range all(ctx, gate, filter, &damaged) {
			if err != nil {
				return false, err
			}
			refused := deniedByPerson(c) || c.Edit != nil
			if refused && c.Pruned {
				return false, nil // nobody can tell any more
			}
			if len(c.Needs) == 0 || changed.Judge(inputOf(c)).State != call.Approved {
				continue
			}
			switch {
			case refused:
				return false, nil
			case filter.State != "" || rules.Judge(inputOf(c)).State == call.Approved:
			case !k.holds(c):
				return false, nil
			case approvedByPeople(c):
				p.Approved++
			default:
				p.Unanswered++
			}
		}
	}
	return damaged == 0, nil // a damaged call may be a refusal
}

// inputOf returns a call as its agent proposed it.
func inputOf(c *call.Call) ruleset.Input {
	args, _ := c.Proposed()
	return ruleset.Input{
		Tool: c.Tool, Args: args, Agent: c.Agent, Requester: c.Requester, Scope: c.Scope, Paths: c.Paths, Question: c.Ledger.Question,
	}
}
