package ruleset

import (
	"github.com/sayso/sayso/policy"

	"fmt"
	"slices"
	"strings"

	"github.com/sayso/sayso/internal/suggest"
)

// checkReviewers makes sure that each identity leads to one person, who
// therefore has one vote.
func checkReviewers(reviewers []policy.Reviewer) error {
	taken := map[[2]string]bool{}
	for i, r := range reviewers {
		at := fmt.Sprintf("reviewers[%d]", i)
		if strings.TrimSpace(r.Name) == "" {
			return mistake(at, "a reviewer needs a name")
		}
		for _, id := range [][2]string{{"name", r.Name}, {"email", r.Email}, {"slack", r.Slack}} {
			folded := [2]string{id[0], strings.ToLower(id[1])}
			if id[1] != "" && taken[folded] {
				return mistake(at+"."+id[0], fmt.Sprintf("%q belongs to another reviewer already", id[1]))
			}
			taken[folded] = true
		}
	}
	for i, r := range reviewers {
		for j, group := range r.Groups {
			if taken[[2]string{"name", strings.ToLower(group)}] {
				return mistake(fmt.Sprintf("reviewers[%d].groups[%d]", i, j), fmt.Sprintf("%q names both a group and a reviewer", group))
			}
		}
	}
	return nil
}

// SatisfiableBy returns an [*policy.Error] for a rule that these people could never
// satisfy. [New] does this for the Config's own reviewers.
func (s *Set) SatisfiableBy(reviewers []policy.Reviewer) error {
	var known []string
	for _, r := range reviewers {
		known = append(append(known, r.Name), r.Groups...)
	}
	slices.Sort(known)
	known = slices.Compact(known)
	for i, r := range append(slices.Clip(s.rules), s.fallback) {
		at := "default"
		if r != s.fallback {
			at = fmt.Sprintf("rules[%d]", i)
		}
		for _, list := range []struct {
			key   string
			names []string
		}{{"reviewers", r.Reviewers}, {"escalate_to", r.EscalateTo}} {
			for j, name := range list.names {
				if !slices.Contains(known, name) {
					return mistake(
						fmt.Sprintf("%s.%s[%d]", at, list.key, j),
						fmt.Sprintf("no reviewer or group under reviewers is called %q; %s", name, suggest.Hint(name, known...)),
					)
				}
			}
		}
		need, able := r.need(), 0
		need.Escalated = true
		for _, person := range reviewers {
			if need.Names(person.Name, person.Groups) {
				able++
			}
		}
		if able < need.Approvals {
			return mistake(at+".approvals", fmt.Sprintf("it takes %d approvals, but only %d of the reviewers could give one", need.Approvals, able))
		}
	}
	return nil
}
