package life

import (
	"slices"
	"time"

	"github.com/sayso/sayso/call"
)

// Due returns when time alone will next change the call, or zero.
func Due(c *call.Call) time.Time {
	switch c.State {
	case call.Pending:
		return c.Deadline
	case call.Approved:
		return c.Updated.Add(call.ApprovalLife)
	case call.Running:
		return c.Ledger.LeaseUntil
	default:
		return time.Time{}
	}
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
