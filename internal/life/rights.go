package life

import (
	"slices"
	"strings"
	"time"

	"github.com/sayso/sayso/call"
)

// mayDeny also covers resolving. A call that never asked is open to any reviewer.
func mayDeny(c *call.Call, a call.Actor) bool {
	return a.Role == call.Reviewer && (len(c.Needs) == 0 ||
		slices.ContainsFunc(c.Needs, func(n call.Need) bool { return n.Names(a.Name, a.Groups) }))
}

func mayApprove(c *call.Call, a call.Actor) bool {
	v := c.VoteOf(a)
	return a.Role == call.Reviewer && slices.ContainsFunc(c.Needs, func(n call.Need) bool { return n.Counts(v) })
}

// RightsOf returns the rights of a reviewer whose groups are already resolved.
func RightsOf(c *call.Call, a call.Actor) call.Rights {
	return call.Rights{
		Approve: c.State == call.Pending && mayApprove(c, a) && !voted(c, a.Name),
		Deny:    c.State == call.Pending && mayDeny(c, a),
		Resolve: c.State == call.Unknown && mayDeny(c, a),
	}
}

func voted(c *call.Call, name string) bool {
	return slices.ContainsFunc(c.Votes, func(v call.Vote) bool { return strings.EqualFold(v.By, name) })
}

// firstDue returns the need whose deadline comes first, the strictest of a
// tie, or -1 if none has a deadline.
func firstDue(needs []call.Need) int {
	strictness := func(n call.Need) int {
		switch {
		case n.OnTimeout == call.Abort:
			return 2
		case n.OnTimeout == call.Escalate && !n.Escalated:
			return 0
		default:
			return 1
		}
	}
	first := -1
	for i, n := range needs {
		if n.Deadline.IsZero() {
			continue
		}
		if first < 0 || n.Deadline.Before(needs[first].Deadline) ||
			n.Deadline.Equal(needs[first].Deadline) && strictness(n) > strictness(needs[first]) {
			first = i
		}
	}
	return first
}

// addNeeds appends the needs of rules that are not there yet, with their
// clocks started at now.
func addNeeds(needs, more []call.Need, now time.Time) []call.Need {
	needs = slices.Clone(needs)
	for _, n := range more {
		if slices.ContainsFunc(needs, func(have call.Need) bool { return have.Rule == n.Rule }) {
			continue
		}
		if n.TimeoutMS > 0 {
			n.Deadline = now.Add(millis(n.TimeoutMS))
		}
		needs = append(needs, n)
	}
	return needs
}

func millis(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }
